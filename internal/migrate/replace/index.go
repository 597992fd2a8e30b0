package replace

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

// memo loads a value once for each key, so that a list is read once for a step and not for each object.
// The zero value is ready to use, and it is safe for concurrent use.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	loads map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, load func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.loads == nil {
		m.loads = map[K]func() (V, error){}
	}
	if m.loads[key] == nil {
		m.loads[key] = sync.OnceValues(load)
	}
	loaded := m.loads[key]
	m.mu.Unlock()
	return loaded()
}

// index lists a kind in a namespace, and files the name and the labels of each object under the keys that it has.
func (s Spec) index(ctx context.Context, apiVersion, kind, namespace string, keysOf func(object.Object) []string) (map[string][]object.Object, error) {
	objects, err := store.OpenServed(ctx, s.Store, apiVersion, kind, store.Query{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	filed := map[string][]object.Object{}
	err = store.All(ctx, objects, "", func(_ context.Context, item kube.Item) error {
		metadata := map[string]any{"namespace": namespace, "name": item.Name(), "labels": item.Map("metadata")["labels"]}
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keysOf(item.Object) {
			filed[key] = append(filed[key], object.Object{"kind": kind, "metadata": metadata})
		}
		return nil
	})
	for _, list := range filed {
		slices.SortFunc(list, func(a, b object.Object) int { return strings.Compare(a.Name(), b.Name()) })
	}
	return filed, err
}
