package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Query selects objects of one kind.
type Query struct {
	// A cluster uses the first of APIVersions that it serves. Files match any.
	APIVersions []string
	Kind        string
	// Each of these is empty, or nil, for "any".
	Namespace, Name string
	Labels          labels.Selector
	Scope           Scope

	// Rewrite says that the objects will be written or copied, so conversion must be proven first.
	Rewrite bool
	gate.Safety
	// CRD, if set, spares discovery, and OldVersions then replaces what it says of stored versions.
	CRD         *crd.Definition
	OldVersions []string
	// Position is the step that asks, for findings.
	Position string
}

// Selects reports whether an object of the kind is among those requested.
func (q Query) Selects(obj object.Object) bool {
	return (q.Namespace == "" || q.Namespace == obj.Namespace()) && (q.Name == "" || q.Name == obj.Name()) &&
		q.Scope.Has(obj.Namespace()) && (q.Labels == nil || q.Labels.Matches(labels.Set(obj.Labels())))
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

// ErrNotServed is wrapped by the error of OpenServed.
var ErrNotServed = errors.New("the cluster does not serve")

// OpenServed opens one version of a kind that a step cannot do without.
func OpenServed(ctx context.Context, s Store, apiVersion, kind string, q Query) (Collection, error) {
	q.APIVersions, q.Kind = []string{apiVersion}, kind
	c, err := s.Open(ctx, q)
	if _, unserved := errors.AsType[*Unserved](err); unserved || errors.Is(err, ErrAbsent) {
		return nil, fault.Fatalf("%w %s %s: %s. Install its CRD first, or correct the migration", ErrNotServed, apiVersion, kind, err.Error())
	}
	return c, err
}
