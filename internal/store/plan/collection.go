package plan

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
)

// Collection is a store.Collection on a cluster, seen as the earlier steps would have left it.
type Collection struct {
	Live *cluster.Collection

	store *Store
	// local says that an earlier step made or changed the kind's CRD, so the server cannot judge its objects.
	// unborn says that the server does not have the kind at all.
	local, unborn bool
}

func (c *Collection) overlay() *overlay { return &c.store.plan.overlay }

func (c *Collection) over(live *cluster.Collection) *Collection {
	return &Collection{Live: live, store: c.store, local: c.local, unborn: c.unborn}
}

// Resource implements store.Collection.
func (c *Collection) Resource() kube.Resource { return c.Live.Resource() }

// Schema implements store.Collection.
func (c *Collection) Schema(ctx context.Context) (*crd.Schema, error) { return c.Live.Schema(ctx) }

// Admit implements store.Collection.
func (c *Collection) Admit(obj, source object.Object) (object.Object, error) {
	return c.Live.Admit(obj, source)
}

// List implements store.Collection.
func (c *Collection) List(q store.Query) store.Collection {
	return c.over(c.Live.List(q).(*cluster.Collection))
}

func namespaceKey(name string) object.Key {
	return object.Key{GroupKind: schema.GroupKind{Kind: "Namespace"}, Name: name}
}

// view returns an object as the earlier steps left it, given how the cluster has it.
func (c *Collection) view(key object.Key, onCluster kube.Item) (kube.Item, error) {
	if namespace, ok := c.overlay().get(namespaceKey(key.Namespace)); ok && namespace.content == nil {
		return kube.Item{}, nil
	}
	entry, ok := c.overlay().get(key)
	if !ok {
		return onCluster, nil
	}
	obj := entry.decode()
	if obj == nil || obj.APIVersion() == c.Resource().APIVersion {
		return kube.Item{Object: obj, Raw: entry.content}, nil
	}
	w, err := c.Live.Writer()
	if err != nil {
		return kube.Item{}, err
	}
	if converted, ok := w.Convert(obj); ok {
		return kube.Item{Object: converted, Raw: object.JSON(converted)}, nil
	}
	c.store.plan.isBlind.Store(true)
	c.store.leaveUnchecked(obj.String(),
		"an earlier step changes it at another version, which only the server could convert, so this step saw it without that change")
	return onCluster, nil
}

// Walk implements store.Collection.
func (c *Collection) Walk(ctx context.Context, s store.Selection, visit kube.Visit) error {
	kind := c.Resource().GroupKind()
	touched, incomplete := c.overlay().state(kind)
	if incomplete {
		c.store.plan.isBlind.Store(true)
		c.store.leaveUnchecked(kind.Kind, "earlier steps change more objects than a plan can remember, so this step saw some without those changes")
	}
	created := c.overlay().keys(kind, isCreated)
	see := func(ctx context.Context, key object.Key, onCluster kube.Item) error {
		entry, written := c.overlay().get(key)
		var item kube.Item
		var err error
		if written && s.Preview != nil { // It is only to be stored again, which needs no conversion of its content.
			item.Object = entry.decode()
		} else {
			item, err = c.view(key, onCluster)
		}
		if err != nil || !item.Exists() || !c.Live.Query.Selects(item.Object) || written && !s.Admits(item) {
			return err
		}
		return visit(ctx, item)
	}
	listed := s
	if s.Filter != nil { // What the server lists says nothing of an object that an earlier step wrote.
		listed.Filter = func(item kube.Item) (matched, wanted bool) {
			if c.overlay().has(item.Key()) {
				return false, true
			}
			return s.Filter(item)
		}
	}
	if !c.unborn {
		err := c.Live.WalkListed(ctx, listed, !touched, func(ctx context.Context, item kube.Item) error {
			if entry, _ := c.overlay().get(item.Key()); entry.created {
				return nil
			}
			return see(ctx, item.Key(), item)
		})
		if err != nil {
			return err
		}
	}
	for _, key := range created {
		if err := s.Tally.Absorb(object.Name(key.Kind, key.Namespace, key.Name), see(ctx, key, kube.Item{})); err != nil {
			return err
		}
	}
	return nil
}

// Get implements store.Collection.
func (c *Collection) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	return c.read(ctx, namespace, name, c.Live.Get)
}

// Lookup implements store.Collection.
func (c *Collection) Lookup(ctx context.Context, namespace, name string) (kube.Item, error) {
	return c.read(ctx, namespace, name, c.Live.Lookup)
}

func (c *Collection) read(ctx context.Context, namespace, name string, get func(context.Context, string, string) (kube.Item, error)) (item kube.Item, err error) {
	// With no namespace, get sends no request.
	if !c.unborn || c.Resource().Namespaced && namespace == "" {
		if item, err = get(ctx, namespace, name); err != nil {
			return item, err
		}
	}
	return c.view(c.Live.Key(namespace, name), item)
}

// At implements store.Collection.
func (c *Collection) At(ctx context.Context, matched kube.Item, apiVersion string) (store.Collection, kube.Item, object.Object, error) {
	into := c.over(c.Live.Version(ctx, apiVersion))
	if !c.overlay().has(matched.Key()) {
		_, base, content, err := c.Live.At(ctx, matched, apiVersion)
		return into, base, content, err
	}
	base, err := into.Get(ctx, matched.Namespace(), matched.Name())
	if err == nil && !base.Exists() {
		err = kube.ErrGone
	}
	return into, base, base.Union(matched.Object), err
}
