// Package store is where steps find objects: the interface that a cluster, a plan and memory share,
// and the one loop that changes the objects of any of them.
package store

import (
	"context"
	"errors"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// Store holds objects.
type Store interface {
	// Open returns the objects of one kind. A cluster fails with ErrAbsent or *Unserved if it does not serve it.
	Open(ctx context.Context, q Query) (Collection, error)
	// NamespacedKinds returns every kind that a namespace can hold, each at one version.
	NamespacedKinds(ctx context.Context) ([]kube.Resource, error)
}

// Cluster is a Store that has an API server behind it, as `wait` and `storage` need.
type Cluster interface {
	Store
	// Env has the client to read with.
	Env() *gate.Env
	// Await calls poll for as long as its error is passing. gone, if set, holds the objects whose going is awaited.
	Await(ctx context.Context, position string, gone *Selection, poll func() error) error
	// Trimmed reports whether an earlier step has left the named CRD with one stored version, though the server
	// does not show that. It fails with ErrUnknown if one has given it another spec than live, which may be nil.
	Trimmed(name string, live *crd.Definition) (bool, error)
	// Trim records that all objects of a CRD are stored at its storage version.
	Trim(ctx context.Context, def *crd.Definition) error
}

// ErrUnknown says that the store holds only a part of the truth, and cannot tell.
var ErrUnknown = errors.New("the store cannot tell")

// Collection is the objects that a Query selects. It is safe for concurrent use.
type Collection interface {
	// Resource describes the kind. Only a cluster knows more of it than its name.
	Resource() kube.Resource
	// Schema may be nil.
	Schema(ctx context.Context) (*crd.Schema, error)
	// Walk calls visit for each object that the selection admits, maybe many at once. It passes each error, its own
	// on one object or that of visit, through the selection's Tally. Objects created meanwhile are not visited.
	Walk(ctx context.Context, s Selection, visit kube.Visit) error
	// Get returns an object, selected or not. One that is absent is no error.
	Get(ctx context.Context, namespace, name string) (kube.Item, error)
	// Write creates, updates or deletes one object.
	Write(ctx context.Context, req Request) (kube.Item, error)
	// At prepares an edit of a matched object that sets another apiVersion. It returns where to write, the base
	// of that write, and the content to edit. into is nil if the edit can be written as it is.
	At(ctx context.Context, matched kube.Item, apiVersion string) (into Collection, base kube.Item, content object.Object, err error)
	// Admit returns an object that an expression made from source in the form in which it is created here, or refuses it.
	Admit(obj, source object.Object) (object.Object, error)
	// Lookup and List serve the functions of those names in expressions. Lookup may fail with ErrUnknown.
	// List gives another Query of the same kind.
	Lookup(ctx context.Context, namespace, name string) (kube.Item, error)
	List(q Query) Collection
}

// ErrNoNamespace is Admit's refusal of a namespaced object that has none.
var ErrNoNamespace = fault.Refusedf("it has no namespace. Set .metadata.namespace in the jq")

// Request is a write, and what a store may want to know of where it came from.
type Request struct {
	write.Request
	// Source is the object that After was made from.
	Source object.Object
	// Rewrite says that the content stays as it is, and that the point is to store it again.
	Rewrite bool
	// Reapply, if set, does to an object what the next run would.
	Reapply Func
	// Hidden is looked for after the write.
	Hidden Hidden
	// DryRun asks a cluster only whether the write would pass. It is for no other store.
	DryRun bool
}

// Func makes of an object what it is to become. It returns an equal one to leave it alone.
type Func func(context.Context, object.Object) (object.Object, error)
