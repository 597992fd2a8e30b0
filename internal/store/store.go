// Package store is where the steps find objects: one small interface, and its form for a cluster,
// real or planned.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// Store holds objects.
type Store interface {
	// Open returns the objects of one kind. A cluster fails with ErrAbsent or *Unserved if it does not serve it.
	Open(ctx context.Context, req Request) (Collection, error)
	// NamespacedKinds returns every kind that a namespace can hold, each at one version.
	NamespacedKinds(ctx context.Context) ([]kube.Resource, error)
}

// Collection is the objects of one kind that a Request selects. It is safe for concurrent use.
//
// A write fails with guard.ErrConflict or guard.ErrGone if the object is no longer as it was read.
type Collection interface {
	// Resource describes the kind. Only a cluster knows more of it than its name.
	Resource() kube.Resource
	// Walk calls visit for each selected object, maybe many at once. It passes each error, its own on one object
	// or that of visit, through tally.Absorb. Objects created meanwhile are not visited.
	Walk(ctx context.Context, label string, tally *fault.Tally, visit kube.Visit) error
	// Get returns an object, selected or not. One that is absent is no error.
	Get(ctx context.Context, namespace, name string) (kube.Item, error)
	// Create fails with guard.ErrExists if the name is taken. source is the object that obj was made from.
	Create(ctx context.Context, obj, source object.Object) error
	// Update may fail with guard.ErrUnchanged, unless edit is nil.
	Update(ctx context.Context, base kube.Item, after object.Object, edit *write.Edit) error
	Delete(ctx context.Context, item kube.Item, propagation metav1.DeletionPropagation) error
	// Replacer prepares to put new objects, with new uids, in the place of these. It first finishes what an
	// earlier run left half done, and returns how many objects that was.
	Replacer(ctx context.Context, how Replacement) (replace Replace, resumed int, err error)
}

// Replacement says how objects are replaced.
type Replacement struct {
	// Into takes the new objects. It comes from the same Store, and is the Collection itself for a recreate.
	Into Collection
	// Selects and Build are called if the original changes on the way: is it still to be replaced, and by what?
	Selects func(ctx context.Context, original object.Object) (bool, error)
	Build   func(ctx context.Context, original object.Object) (object.Object, error)
	// Renamed holds the fields that Build moves.
	Renamed []object.Rename
	// Edit, if set, is what Build does in a recreate. With it, Replace may fail with guard.ErrUnchanged.
	Edit *write.Edit
	// Adopt, if not nil, is to be called while both exist, with the new object's uid set.
	Adopt func(ctx context.Context, original, replacement object.Object) error
}

// Replace puts next in the place of original, and leaves the original's children in being.
// It refuses if another object has next's name and lacks any of its fields.
type Replace func(ctx context.Context, original kube.Item, next object.Object) error

// Versioned is a Collection whose objects have a schema, and a view at each served version.
type Versioned interface {
	// Schema may be nil.
	Schema(ctx context.Context) (*crd.Schema, error)
	// At prepares an edit of a matched object that is to be written at another apiVersion. It returns where to write,
	// the base of that write, and the content to edit.
	At(ctx context.Context, matched kube.Item, apiVersion string) (into Collection, base kube.Item, content object.Object, err error)
}

// Request selects objects.
type Request struct {
	// APIVersions has at least one entry. A cluster uses the first that it serves; files match any.
	APIVersions []string
	Kind        string
	// Each of these is empty, or nil, for "any".
	Namespace, Name string
	Labels          labels.Selector
	Scope           Scope
	// Rewrite says that the objects will be written or copied, so conversion must be proven first.
	Rewrite bool
	write.Safety
}

// Selects reports whether an object of the kind is among those requested.
func (r Request) Selects(obj object.Object) bool {
	return (r.Namespace == "" || r.Namespace == obj.Namespace()) && (r.Name == "" || r.Name == obj.Name()) &&
		r.Scope.Has(obj.Namespace()) && (r.Labels == nil || r.Labels.Matches(labels.Set(obj.Labels())))
}

// Scope limits a run to some namespaces. The zero value is the whole cluster.
type Scope struct {
	// Only is empty for all. If it is not, objects with no namespace are outside.
	Only []string
	// Except holds namespaces that an earlier run has covered.
	Except []string
}

// Has reports whether a namespace is in the scope.
func (s Scope) Has(namespace string) bool {
	return (len(s.Only) == 0 || slices.Contains(s.Only, namespace)) && !slices.Contains(s.Except, namespace)
}

// Namespaces returns those in which to list a resource, given the one that a match names. "" stands for all.
func (s Scope) Namespaces(r kube.Resource, named string) []string {
	list := []string{named}
	if !r.Namespaced {
		list = []string{""}
	} else if named == "" && len(s.Only) > 0 {
		list = slices.Clone(s.Only)
	}
	return slices.DeleteFunc(list, func(namespace string) bool { return !s.Has(namespace) })
}

// ErrAbsent says that the cluster has no such kind, at any version.
var ErrAbsent = errors.New("the kind is not installed")

// Unserved says that the cluster has a kind, but at none of the requested versions.
type Unserved struct {
	// Served holds the apiVersions at which it is served.
	Served []string
}

func (u *Unserved) Error() string {
	return fmt.Sprintf("it is served only at %s", strings.Join(u.Served, ", "))
}

// First returns the name of one selected object that passes a test, or "".
func First(ctx context.Context, c Collection, test func(object.Object) bool) (string, error) {
	var tally fault.Tally
	err := c.Walk(ctx, "", &tally, func(_ context.Context, item kube.Item) error {
		if test == nil || test(item.Object) {
			return found(item.String())
		}
		return nil
	})
	if name, ok := errors.AsType[found](err); ok {
		return string(name), nil
	}
	return "", fault.Join(err, tally.Err())
}

type found string

func (f found) Error() string { return "found " + string(f) }
