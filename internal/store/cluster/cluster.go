package store

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/write"
)

// Cluster is a Store for one step on a cluster.
type Cluster struct {
	Env *write.Env
	// Home keeps the intent records.
	Home state.Home
	// Overlay is set in a plan, and takes the writes in the cluster's place.
	Overlay *Overlay
}

// Open implements Store.
func (c Cluster) Open(ctx context.Context, req Request) (Collection, error) {
	if c.Overlay != nil {
		return c.openPlanned(ctx, req)
	}
	return c.openLive(ctx, req)
}

func (c Cluster) openLive(ctx context.Context, req Request) (*live, error) {
	r, err := Resolve(ctx, c.Env.Client, req.APIVersions, req.Kind)
	if err != nil {
		return nil, err
	}
	if !r.Namespaced && req.Namespace != "" {
		return nil, fault.Fatalf("%s has no namespace. Leave %q out", r.Kind, req.Namespace)
	}
	return c.collection(r, req, func() (*write.Writer, error) { return write.Open(ctx, c.Env, r, req.Safety) }), nil
}

func (c Cluster) collection(r kube.Resource, req Request, open func() (*write.Writer, error)) *live {
	return &live{Cluster: c, resource: r, req: req, writer: sync.OnceValues(open), versions: map[string]*live{}}
}

// Narrow opens another selection of a kind that is open already, and on a cluster spares its discovery.
func Narrow(ctx context.Context, s Store, open Collection, req Request) (Collection, error) {
	switch c := open.(type) {
	case *live:
		return c.collection(c.resource, req, c.writer), nil
	case *planned:
		return &planned{live: c.collection(c.resource, req, c.writer), local: c.local, unborn: c.unborn}, nil
	}
	return s.Open(ctx, req)
}

// NamespacedKinds implements Store.
func (c Cluster) NamespacedKinds(ctx context.Context) ([]kube.Resource, error) {
	return NamespacedKinds(ctx, c.Env.Client)
}

// NamespacedKinds returns every kind that a namespace of a cluster can hold, each at its preferred version.
func NamespacedKinds(ctx context.Context, client *kube.Client) ([]kube.Resource, error) {
	groups, err := client.Groups(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []kube.Resource
	for _, group := range groups {
		resources, err := client.DiscoverGroup(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if r.Namespaced && r.Persistent && !slices.ContainsFunc(kinds, func(k kube.Resource) bool { return k.GroupKind() == r.GroupKind() }) {
				kinds = append(kinds, r)
			}
		}
	}
	return kinds, nil
}

// live is a Collection on a cluster.
type live struct {
	Cluster
	resource kube.Resource
	req      Request
	// writer is opened on first use, as it takes rights that a read does not.
	writer func() (*write.Writer, error)

	mu       sync.Mutex
	versions map[string]*live
}

func (l *live) Resource() kube.Resource { return l.resource }

func (l *live) Walk(ctx context.Context, label string, tally *fault.Tally, visit kube.Visit) error {
	return l.walk(ctx, label, tally, true, func(ctx context.Context, item kube.Item) error {
		if !l.req.Selects(item.Object) {
			return nil
		}
		return visit(ctx, item)
	})
}

// walk visits at least the selected objects. Without byLabel it lists regardless of labels.
func (l *live) walk(ctx context.Context, label string, tally *fault.Tally, byLabel bool, visit kube.Visit) error {
	var writer *write.Writer
	if l.req.Rewrite {
		var err error
		if writer, err = l.writer(); err != nil {
			return err
		}
		byLabel = byLabel && writer.ListsTruly()
	}
	var queries []kube.Query
	for _, namespace := range l.req.Scope.Namespaces(l.resource, l.req.Namespace) {
		query := kube.Query{Resource: l.resource, Namespace: namespace, Name: l.req.Name}
		if byLabel && l.req.Labels != nil {
			query.Labels = l.req.Labels.String()
		}
		queries = append(queries, query)
	}
	outside := func(item kube.Item) bool { return !l.req.Scope.Has(item.Namespace()) }
	walk := l.Env.Walk
	if writer != nil {
		walk = writer.Walk
		for _, query := range queries {
			if err := writer.Gate(ctx, query, outside, nil); err != nil {
				return err
			}
		}
	}
	for _, query := range queries {
		err := walk(ctx, label, query, func(ctx context.Context, listed kube.Item) (err error) {
			if outside(listed) {
				return nil
			}
			item := listed
			if writer != nil {
				item, err = writer.Proven(ctx, listed)
			}
			if err == nil && item.Exists() {
				err = visit(ctx, item)
			}
			return tally.Absorb(listed.String(), err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *live) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	if !l.req.Rewrite {
		return l.Env.Client.Get(ctx, l.resource, namespace, name)
	}
	writer, err := l.writer()
	if err != nil {
		return kube.Item{}, err
	}
	return writer.Get(ctx, namespace, name)
}

func (l *live) Create(ctx context.Context, obj, _ object.Object) error {
	writer, err := l.writer()
	if err == nil {
		_, err = writer.RehearseCreate(ctx, obj)
	}
	if err == nil {
		_, err = writer.Create(ctx, obj)
	}
	return err
}

func (l *live) Update(ctx context.Context, base kube.Item, after object.Object, edit *write.Edit) error {
	writer, err := l.writer()
	if err == nil {
		_, err = writer.Edit(ctx, base, after, edit)
	}
	return err
}

func (l *live) Delete(ctx context.Context, item kube.Item, propagation metav1.DeletionPropagation) error {
	return write.Deleter(l.Env, l.resource).Delete(ctx, item.Object, propagation)
}

func (l *live) handover(into *live, how Replacement) (*replace.Handover, error) {
	from, err := l.writer()
	if err != nil {
		return nil, err
	}
	to, err := into.writer()
	return &replace.Handover{Env: l.Env, From: from, To: to, Selects: how.Selects, Build: how.Build, Renamed: how.Renamed, Edit: how.Edit, Adopt: how.Adopt}, err
}

func (l *live) Replacer(ctx context.Context, how Replacement) (Replace, int, error) {
	h, err := l.handover(how.Into.(*live), how)
	if err != nil {
		return nil, 0, err
	}
	slots, err := state.Slots(ctx, l.Env.Client, l.Home)
	if err != nil {
		return nil, 0, err
	}
	resumed, err := h.Resume(ctx, slots)
	return h.Replace, resumed, err
}

func (l *live) Schema(context.Context) (*crd.Schema, error) {
	writer, err := l.writer()
	if err != nil {
		return nil, err
	}
	return writer.Schema(), nil
}

func (l *live) At(ctx context.Context, matched kube.Item, apiVersion string) (Collection, kube.Item, object.Object, error) {
	into := l.at(ctx, apiVersion)
	writer, err := into.writer()
	if err != nil {
		return nil, kube.Item{}, nil, err
	}
	base, content, err := writer.Widened(ctx, matched)
	return into, base, content, err
}

func (l *live) at(ctx context.Context, apiVersion string) *live {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.versions[apiVersion] == nil {
		r := l.resource
		r.APIVersion = apiVersion
		l.versions[apiVersion] = l.collection(r, l.req, func() (*write.Writer, error) {
			writer, err := l.writer()
			if err != nil {
				return nil, err
			}
			return writer.At(ctx, apiVersion)
		})
	}
	return l.versions[apiVersion]
}
