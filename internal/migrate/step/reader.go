package step

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
)

const (
	// cacheBytes bounds the JSON of what a step keeps of its lookups and lists. Decoded, it takes several times that.
	cacheBytes = 16 << 20
	// entryBytes is what an entry costs besides its objects, so that misses are bounded too.
	entryBytes = 512
)

// reader answers lookup and list for one step. Each answer is fetched once, however many ask at the same time,
// and those that were used longest ago are dropped first.
type reader struct {
	run *run

	mu      sync.Mutex
	kinds   map[question]func() (store.Collection, error)
	answers map[question]*list.Element
	recent  list.List
	bytes   int
}

type question struct {
	apiVersion, kind, namespace string
	// name is that of a lookup, and selector that of a list.
	name, selector string
	list           bool
}

type answer struct {
	question question
	fetch    func() ([]object.Object, error)
	bytes    int
}

func newReader(r *run) *reader {
	return &reader{run: r, kinds: map[question]func() (store.Collection, error){}, answers: map[question]*list.Element{}}
}

// Lookup implements transform.Reader.
func (r *reader) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (object.Object, error) {
	found, err := r.ask(ctx, question{apiVersion: apiVersion, kind: kind, namespace: namespace, name: name})
	switch {
	case len(found) > 0:
		return found[0], nil
	case errors.Is(err, store.ErrUnknown):
		return nil, fault.Refusedf("lookup finds no %s in these files, which are not the whole cluster. Pass the file that holds it", r.describe(kind, namespace, name))
	}
	return nil, err
}

// describe leaves out a name that an expression may have made from a Secret's value.
func (r *reader) describe(kind, namespace, name string) string {
	if r.run.jq.Secret {
		return kind
	}
	return object.Name(kind, namespace, name)
}

// List implements transform.Reader.
func (r *reader) List(ctx context.Context, apiVersion, kind, namespace, selector string) ([]object.Object, error) {
	return r.ask(ctx, question{apiVersion: apiVersion, kind: kind, namespace: namespace, selector: selector, list: true})
}

func (r *reader) ask(ctx context.Context, q question) ([]object.Object, error) {
	r.mu.Lock()
	element, known := r.answers[q]
	if known {
		r.recent.MoveToFront(element)
	} else {
		a := &answer{question: q}
		a.fetch = sync.OnceValues(func() ([]object.Object, error) {
			objects, bytes, err := r.fetch(ctx, q)
			r.account(a, bytes+entryBytes)
			for _, obj := range objects {
				r.run.Findings.Hidden.AddSecret(obj)
			}
			if err != nil && r.run.jq.Secret && kube.Code(err) != 0 {
				err = redact.Reword(err, fmt.Sprintf("reading %s failed with status %d; the details are withheld, as the step reads a Secret", q.kind, kube.Code(err)))
			}
			return objects, err
		})
		element = r.recent.PushFront(a)
		r.answers[q] = element
	}
	r.mu.Unlock()
	return element.Value.(*answer).fetch()
}

func (r *reader) account(a *answer, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if element := r.answers[a.question]; element == nil || element.Value != a {
		return // Dropped while it was being fetched.
	}
	a.bytes, r.bytes = bytes, r.bytes+bytes
	for r.bytes > 2*cacheBytes && r.recent.Len() > 1 {
		oldest := r.recent.Remove(r.recent.Back()).(*answer)
		delete(r.answers, oldest.question)
		r.bytes -= oldest.bytes
	}
}

func (r *reader) fetch(ctx context.Context, q question) (objects []object.Object, bytes int, err error) {
	c, err := r.kind(ctx, q)
	if c == nil {
		return nil, 0, err
	}
	if !q.list {
		item, err := c.Lookup(ctx, q.namespace, q.name)
		if !item.Exists() {
			return nil, 0, err
		}
		if item.APIVersion() != q.apiVersion {
			return nil, 0, fault.Refusedf("lookup asks for %s at %s, but it is written for %s, and only a cluster can convert it. Give it at that version",
				item, q.apiVersion, item.APIVersion())
		}
		return []object.Object{item.Object}, len(item.Raw), nil
	}
	query := store.Query{APIVersions: []string{q.apiVersion}, Kind: q.kind, Namespace: q.namespace, Position: r.run.Position}
	if query.Labels, err = labels.Parse(q.selector); err != nil {
		return nil, 0, fault.Refusedf("list was given a label selector that is not valid")
	}
	if q.namespace == "" {
		query.Scope.Only = r.run.Scope.Only
	}
	var mu sync.Mutex
	err = store.All(ctx, c.List(query), "", func(_ context.Context, item kube.Item) error {
		mu.Lock()
		defer mu.Unlock()
		objects, bytes = append(objects, item.Object), bytes+len(item.Raw)
		if bytes > cacheBytes {
			return fault.Fatalf("list of %s holds more than %d MiB. Narrow it by namespace or label, or use lookup", q.kind, cacheBytes>>20)
		}
		return nil
	})
	slices.SortFunc(objects, func(a, b object.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Name(), b.Name()))
	})
	if err != nil {
		return nil, 0, err
	}
	return objects, bytes, nil
}

// kind opens a kind once. It returns nil for one that is not installed, which has no objects.
func (r *reader) kind(ctx context.Context, q question) (store.Collection, error) {
	q = question{apiVersion: q.apiVersion, kind: q.kind}
	r.mu.Lock()
	if r.kinds[q] == nil {
		r.kinds[q] = sync.OnceValues(func() (store.Collection, error) {
			c, err := r.run.Store.Open(ctx, store.Query{APIVersions: []string{q.apiVersion}, Kind: q.kind})
			if unserved, ok := errors.AsType[*store.Unserved](err); ok {
				return nil, fault.Fatalf("an expression reads %s at %s, but %s. Read it at a served version", q.kind, q.apiVersion, unserved.Error())
			}
			if errors.Is(err, store.ErrAbsent) {
				r.run.Findings.Warn("absent-kind", r.run.Position, "", fmt.Sprintf("an expression reads %s %s, which is not installed, and so finds nothing. Check the spelling", q.apiVersion, q.kind))
				return nil, nil
			}
			return c, err
		})
	}
	open := r.kinds[q]
	r.mu.Unlock()
	return open()
}
