// Package cluster is the store whose objects are on an API server.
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

// Store is a store.Cluster for one step.
type Store struct {
	Writes *write.Env
	// Scope is that of the run. Nothing is created outside it.
	Scope store.Scope
	// Proven, if set, reports an object whose conversion needs no proof.
	Proven func(object.Key) bool
}

// Env implements store.Cluster.
func (s *Store) Env() *gate.Env { return &s.Writes.Env }

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, q store.Query) (store.Collection, error) {
	c, err := s.Collection(ctx, q)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Collection is Open.
func (s *Store) Collection(ctx context.Context, q store.Query) (*Collection, error) {
	if q.CRD != nil {
		r := kube.ResourceOf(q.CRD, object.Version(q.APIVersions[0]))
		return s.collection(r, q, func() (*write.Writer, error) {
			return write.OpenDefined(ctx, s.Writes, r, q.CRD, q.OldVersions, q.Safety)
		}), nil
	}
	r, err := Resolve(ctx, s.Writes.Client, q.APIVersions, q.Kind)
	if err != nil {
		return nil, err
	}
	if !r.Namespaced && q.Namespace != "" {
		return nil, fault.Fatalf("%s has no namespace. Leave %q out", r.Kind, q.Namespace)
	}
	return s.collection(r, q, func() (*write.Writer, error) { return write.Open(ctx, s.Writes, r, q.Safety) }), nil
}

func (s *Store) collection(r kube.Resource, q store.Query, open func() (*write.Writer, error)) *Collection {
	return &Collection{Query: q, Writer: sync.OnceValues(open), store: s, resource: r, versions: map[string]*Collection{}}
}

// NamespacedKinds implements store.Store.
func (s *Store) NamespacedKinds(ctx context.Context) ([]kube.Resource, error) {
	return NamespacedKinds(ctx, s.Writes.Client)
}

// Await implements store.Cluster.
func (s *Store) Await(ctx context.Context, _ string, _ *store.Selection, poll func() error) error {
	return s.Writes.Client.Await(ctx, poll)
}

// Trimmed implements store.Cluster. The server shows all that was done.
func (s *Store) Trimmed(string, *crd.Definition) (bool, error) { return false, nil }
