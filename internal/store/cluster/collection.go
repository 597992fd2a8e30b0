package cluster

import (
	"context"
	"sync"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// Collection is a store.Collection on a cluster.
type Collection struct {
	Query store.Query
	// Writer is opened on first use, as it takes permissions that a read does not.
	Writer func() (*write.Writer, error)

	store    *Store
	resource kube.Resource

	mu       sync.Mutex
	versions map[string]*Collection
}

// Resource implements store.Collection.
func (c *Collection) Resource() kube.Resource { return c.resource }

// Env is what the writes of the step share.
func (c *Collection) Env() *write.Env { return c.store.Writes }

// Schema implements store.Collection.
func (c *Collection) Schema(context.Context) (*crd.Schema, error) {
	w, err := c.Writer()
	if err != nil {
		return nil, err
	}
	return w.Schema, nil
}

// Walk implements store.Collection.
func (c *Collection) Walk(ctx context.Context, s store.Selection, visit kube.Visit) error {
	return c.WalkListed(ctx, s, true, func(ctx context.Context, item kube.Item) error {
		if !c.Query.Selects(item.Object) {
			return nil
		}
		return visit(ctx, item)
	})
}

// WalkListed visits at least the selected objects. Without byLabel it lists regardless of labels.
// If they are to be rewritten, all of them are proven before the first is visited.
func (c *Collection) WalkListed(ctx context.Context, s store.Selection, byLabel bool, visit kube.Visit) error {
	var reader gate.Reader = c.plain()
	var preview kube.Visit
	if c.Query.Rewrite {
		w, err := c.Writer()
		if err != nil {
			return err
		}
		reader, preview, byLabel = w.Reader, previewer(w, s), byLabel && !w.ByWebhook
	}
	var lists []kube.Query
	for _, namespace := range c.Query.Scope.Namespaces(c.resource, c.Query.Namespace) {
		list := kube.Query{Resource: c.resource, Namespace: namespace, Name: c.Query.Name}
		if byLabel && c.Query.Labels != nil {
			list.Labels = c.Query.Labels.String()
		}
		lists = append(lists, list)
	}

	skip := func(item kube.Item) bool {
		return !c.Query.Scope.Has(item.Namespace()) || c.isProven(item.Key()) || !s.Wants(item)
	}
	for _, list := range lists {
		if err := reader.Check(ctx, list, skip, preview); err != nil {
			return err
		}
	}
	if s.Checked != nil {
		if err := s.Checked(ctx); err != nil {
			return err
		}
	}

	for _, list := range lists {
		list.MetadataOnly = s.MetadataOnly
		err := reader.Walk(ctx, s.Label, list, func(ctx context.Context, listed kube.Item) (err error) {
			if !c.Query.Scope.Has(listed.Namespace()) || !s.Admits(listed) {
				return nil
			}
			item := listed
			if s.MetadataOnly {
				item, err = c.Get(ctx, listed.Namespace(), listed.Name())
			} else if !c.isProven(listed.Key()) {
				item, err = reader.Proven(ctx, listed)
			}
			if err == nil && item.Exists() {
				err = visit(ctx, item)
			}
			return s.Tally.Absorb(listed.String(), err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func previewer(w *write.Writer, s store.Selection) kube.Visit {
	if s.Preview == nil || !w.Gated() && !w.Mutated && !s.PreviewAll {
		return nil
	}
	return func(ctx context.Context, item kube.Item) error {
		req, err := s.Preview(ctx, item)
		if req == nil || err != nil {
			return err
		}
		return w.Preview(ctx, *req)
	}
}

func (c *Collection) plain() gate.Plain { return gate.Plain{Env: c.store.Env(), Resource: c.resource} }

func (c *Collection) isProven(key object.Key) bool {
	return c.store.Proven != nil && c.store.Proven(key)
}

// Key returns the key of the object that has a name.
func (c *Collection) Key(namespace, name string) object.Key {
	if !c.resource.Namespaced {
		namespace = ""
	}
	return object.Key{GroupKind: c.resource.GroupKind(), Namespace: namespace, Name: name}
}

// Get implements store.Collection.
func (c *Collection) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	if !c.Query.Rewrite || c.isProven(c.Key(namespace, name)) {
		return c.plain().Get(ctx, namespace, name)
	}
	w, err := c.Writer()
	if err != nil {
		return kube.Item{}, err
	}
	return w.Get(ctx, namespace, name)
}

// Lookup implements store.Collection.
func (c *Collection) Lookup(ctx context.Context, namespace, name string) (kube.Item, error) {
	if c.resource.Namespaced && namespace == "" {
		return kube.Item{}, fault.Refusedf("lookup was given no namespace, and a %s has one. Pass it as the third argument", c.resource.Kind)
	}
	return c.Get(ctx, namespace, name)
}

// List implements store.Collection.
func (c *Collection) List(q store.Query) store.Collection {
	if !c.resource.Namespaced {
		q.Namespace, q.Scope = "", store.Scope{}
	}
	return c.store.collection(c.resource, q, c.Writer)
}

// At implements store.Collection.
func (c *Collection) At(ctx context.Context, matched kube.Item, apiVersion string) (store.Collection, kube.Item, object.Object, error) {
	into := c.Version(ctx, apiVersion)
	w, err := c.Writer()
	if err == nil {
		err = w.CheckShown(matched.Object)
	}
	if err == nil {
		w, err = into.Writer()
	}
	if err != nil {
		return nil, kube.Item{}, nil, err
	}
	base, content, err := w.Widen(ctx, matched)
	return into, base, content, err
}

// Version returns the same objects at another version.
func (c *Collection) Version(ctx context.Context, apiVersion string) *Collection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.versions[apiVersion] == nil {
		r := c.resource
		r.APIVersion = apiVersion
		c.versions[apiVersion] = c.store.collection(r, c.Query, func() (*write.Writer, error) {
			w, err := c.Writer()
			if err != nil {
				return nil, err
			}
			return w.At(ctx, apiVersion)
		})
	}
	return c.versions[apiVersion]
}
