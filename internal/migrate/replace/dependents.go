package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// dependent is an object that named an original as its owner when its kind was listed.
type dependent struct {
	resource        kube.Resource
	namespace, name string
}

func (d dependent) String() string { return object.Name(d.resource.Kind, d.namespace, d.name) }

// dependents finds the children of the objects of one kind, among all kinds that the run may list. No step declares
// a permission for that, so it says what it could not look at.
type dependents struct {
	client   *kube.Client
	findings *fault.Findings
	owner    kube.Resource
	// wide says that the step reaches every namespace.
	wide bool

	kinds memo[struct{}, []kube.Resource]
	// byOwner is by namespace, with "" for all, and then by the owner's uid.
	byOwner    memo[string, map[string][]dependent]
	namespaces atomic.Int32
}

// lookTimeout is how long a kind or a group may fail to answer before it counts as not seen.
const lookTimeout = 5 * time.Second

func (d *dependents) of(ctx context.Context, owner object.Object) ([]dependent, error) {
	// For more than a few namespaces, one list of each kind costs less than one in each.
	const few = 3
	namespace := owner.Namespace()
	found, err := d.byOwner.get(namespace, func() (map[string][]dependent, error) {
		if namespace == "" || !d.wide || d.namespaces.Add(1) <= few {
			return d.list(ctx, namespace)
		}
		return d.byOwner.get("", func() (map[string][]dependent, error) { return d.list(ctx, "") })
	})
	return found[owner.UID()], err
}

func (d *dependents) list(ctx context.Context, namespace string) (map[string][]dependent, error) {
	client := d.client.WithWaitTimeout(lookTimeout)
	kinds, err := d.kinds.get(struct{}{}, func() ([]kube.Resource, error) { return d.discover(ctx, client) })
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var unseen []string
	found := map[string][]dependent{}
	var group errgroup.Group
	group.SetLimit(min(client.Concurrency(), 8))
	for _, kind := range kinds {
		group.Go(kube.Safely(func() error {
			err := kube.Each(ctx, client, kube.Query{Resource: kind, Namespace: namespace, MetadataOnly: true}, func(item kube.Item) error {
				mu.Lock()
				defer mu.Unlock()
				for _, owner := range item.Owners() {
					if uid := owner.Text("uid"); owner.Kind() == d.owner.Kind {
						found[uid] = append(found[uid], dependent{kind, item.Namespace(), item.Name()})
					}
				}
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil && !kube.IsNotFound(err) {
				unseen = append(unseen, kind.GroupResource().String())
			}
			return nil
		}))
	}
	err = cmp.Or(group.Wait(), context.Cause(ctx))
	if err == nil {
		d.report(unseen)
	}
	for _, children := range found {
		slices.SortFunc(children, func(a, b dependent) int { return strings.Compare(a.String(), b.String()) })
	}
	return found, err
}

// discover returns the kinds that can hold a child, each at the preferred version, where the garbage collector writes.
func (d *dependents) discover(ctx context.Context, client *kube.Client) (kinds []kube.Resource, err error) {
	kinds, err = client.PersistentKinds(ctx)
	if missed, ok := errors.AsType[*kube.Undiscovered](err); ok {
		var unseen []string
		for _, group := range missed.Groups {
			unseen = append(unseen, "the group "+group)
		}
		d.report(unseen)
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(kinds, func(r kube.Resource) bool {
		return r.Kind == kube.Events.Kind && r.IsBuiltIn() || !r.Namespaced && d.owner.Namespaced
	}), nil
}

func (d *dependents) report(unseen []string) {
	if len(unseen) == 0 {
		return
	}
	const named = 3
	// The core kinds come first, as they are the most likely children.
	slices.SortFunc(unseen, func(a, b string) int {
		return cmp.Or(strings.Count(a, ".")-strings.Count(b, "."), strings.Compare(a, b))
	})
	names := strings.Join(unseen[:min(len(unseen), named)], ", ")
	if len(unseen) > named {
		names += fmt.Sprintf(" and %d more", len(unseen)-named)
	}
	d.findings.Info("children-unchecked", d.owner.Kind, "", names+" could not be listed. "+
		"A child there is collected if an operator adopts it "+
		"again while its owner is being deleted. Stop the operator first, or grant `list` on the kinds that it creates")
}
