// Package compare decides what a conversion lost, whether an answer shows what was sent, and whether two objects
// are the same. It is pure.
package compare

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// The parts of metadata that a conversion can change. The API server puts back all the others.
var (
	Labels      = object.Keys("metadata", "labels")
	Annotations = object.Keys("metadata", "annotations")
)

// Content returns the part of an object that a conversion can lose.
func Content(obj object.Object) object.Object {
	content := obj.Without(object.Keys("metadata")).Without(object.Keys("apiVersion")).Without(object.Keys("kind"))
	for _, path := range []object.Path{Labels, Annotations} {
		if value, ok := obj.Get(path); ok {
			content = content.With(path, value)
		}
	}
	return content
}

// Lost lists the data of before that after does not hold, either in its place or where it was renamed to.
func (t Tolerance) Lost(before, after object.Object) (lost []object.Leaf) {
	object.EachMissing(Content(before), after, func(leaf object.Leaf, place object.Path) {
		if !t.isEmpty(leaf) && !leaf.Path.Under(t.Ignore) && !t.isKept(leaf, after, place) {
			lost = append(lost, leaf)
		}
	})
	return lost
}

// isKept reports whether after has a leaf in another spelling at its place, or where that was renamed to.
func (t Tolerance) isKept(leaf object.Leaf, after object.Object, place object.Path) bool {
	if value, _ := after.Get(place); !inMetadata(place) && t.isRespelled(leaf, value) {
		return true
	}
	moved, renamed := place.Renamed(t.Renamed)
	value, found := after.Get(moved)
	return renamed && found && (object.Holds(value, leaf.Value) || t.isRespelled(leaf, value))
}

// Stored lists what is lost when an object is stored as converted. back is converted, converted back.
//
// A field is kept if converted holds it, or else if it comes back: the webhook then keeps it in some other form.
// The same goes for an annotation, which may be a stash or stand for a field. A label must be in converted
// itself, since selectors see only that.
func (t Tolerance) Stored(original, converted, back object.Object) []object.Leaf {
	gone := map[string]bool{}
	for _, leaf := range (Tolerance{Schema: t.Schema}).Lost(original, back) {
		gone[leaf.Path.String()] = true
	}
	return slices.DeleteFunc(t.Lost(original, converted), func(leaf object.Leaf) bool {
		return !leaf.Path.HasPrefix(Labels) && !gone[leaf.Path.String()]
	})
}

// Paths lists the places of leaves for a message: the first few, and never their values.
func Paths(leaves []object.Leaf) string {
	const most = 5
	var paths []string
	for _, leaf := range leaves[:min(len(leaves), most)] {
		paths = append(paths, leaf.Path.String())
	}
	if len(leaves) > most {
		paths = append(paths, "more")
	}
	if last := len(paths) - 1; last > 0 {
		return strings.Join(paths[:last], ", ") + " and " + paths[last]
	}
	return strings.Join(paths, "")
}
