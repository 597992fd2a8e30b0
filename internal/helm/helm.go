// Package helm knows what Helm keeps in a cluster: the marks on the objects that it owns, and its records of releases.
// A record also holds the release's values, which this package never decodes.
package helm

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// The marks.
const (
	NameAnnotation      = "meta.helm.sh/release-name"
	NamespaceAnnotation = "meta.helm.sh/release-namespace"
	ManagedByLabel      = "app.kubernetes.io/managed-by"
	// KeepAnnotation with the value "keep" stops Helm from deleting an object.
	KeepAnnotation = "helm.sh/resource-policy"
	// HookAnnotation takes an object out of the release's manifest.
	HookAnnotation = "helm.sh/hook"
)

// ID names a release. The zero value is none.
type ID struct{ Namespace, Name string }

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// OwnerOf returns the release that has an object among its templates, or had.
func OwnerOf(obj object.Object) ID {
	return ID{obj.Text("metadata", "annotations", NamespaceAnnotation), obj.Text("metadata", "annotations", NameAnnotation)}
}

// Release is one revision of a release.
type Release struct {
	ID
	Chart string
	// ServerSide says that Helm applies it on the server, as Helm 4 does for a new release.
	ServerSide bool
	// Objects are those of its manifest. One with no namespace is in that of the release, if its kind has any.
	Objects []object.Object
	// Jobs has the names of its hooks that are Jobs.
	Jobs []string
}

// Find returns the object of the manifest that has a kind and a name, or nil.
func (r Release) Find(kind, name string) object.Object {
	if i := slices.IndexFunc(r.Objects, func(obj object.Object) bool { return obj.Kind() == kind && obj.Name() == name }); i >= 0 {
		return r.Objects[i]
	}
	return nil
}
