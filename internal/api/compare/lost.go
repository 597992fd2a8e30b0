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

// Probe shows what becomes of objects that were made up to ask: by a conversion, or by an edit.
// A result is nil where there is none to be had.
type Probe func(objs []object.Object) ([]object.Object, error)

// Lost lists the data of before that after does not hold, either in its place or where it was renamed to.
func (t Tolerance) Lost(before, after object.Object) (lost []object.Leaf) {
	t.EachLost(before, after, func(leaf object.Leaf, _ object.Path) { lost = append(lost, leaf) })
	return lost
}

// EachLost visits the leaves of Lost, each with the place where after would hold it.
func (t Tolerance) EachLost(before, after object.Object, visit func(leaf object.Leaf, place object.Path)) {
	object.EachMissing(Content(before), after, func(leaf object.Leaf, place object.Path) {
		if (!t.isEmpty(leaf) || t.isFilledIn(leaf, after, place)) && !leaf.Path.Under(t.Ignore) && !t.isKept(leaf, after, place) {
			visit(leaf, place)
		}
	})
	for _, leaf := range object.FilledLists(Content(before), after) {
		if !leaf.Path.Under(t.Ignore) {
			visit(leaf, leaf.Path)
		}
	}
}

// Vanished lists the empty strings, lists and maps of before that after lacks. They are no loss in themselves,
// but a default may take their place under another name.
func (t Tolerance) Vanished(before, after object.Object) (vanished []object.Leaf) {
	object.EachMissing(Content(before), after, func(leaf object.Leaf, place object.Path) {
		if len(leaf.Path) > 1 && !inMetadata(leaf.Path) && object.IsEmpty(leaf.Value, object.EmptyString|object.EmptyCollection) && !leaf.Path.Under(t.Ignore) {
			moved, _ := place.Renamed(t.Renamed)
			if now, _ := after.Get(moved); !object.Equal(now, leaf.Value) {
				vanished = append(vanished, leaf)
			}
		}
	})
	return vanished
}

// isFilledIn reports an empty string or list in whose place there is, or will by default be, something else.
func (t Tolerance) isFilledIn(leaf object.Leaf, after object.Object, place object.Path) bool {
	now, there := after.Get(place)
	if !there {
		now = t.Schema.DefaultAt(leaf.Path)
	}
	return object.IsEmpty(leaf.Value, object.EmptyString|object.EmptyList) && !object.IsEmpty(now, object.OmitEmpty)
}

// isKept reports whether after has a leaf in another spelling at its place, or where that was renamed to.
func (t Tolerance) isKept(leaf object.Leaf, after object.Object, place object.Path) bool {
	if value, _ := after.Get(place); !inMetadata(place) && (t.IsRespelled(leaf, value) || isSameDocument(leaf.Value, value)) {
		return true
	}
	// The items of a list that is renamed have no twins, and so are looked for where they stood.
	return slices.ContainsFunc([]object.Path{place, leaf.Path}, func(from object.Path) bool {
		moved, renamed := from.Renamed(t.Renamed)
		value, found := after.Get(moved)
		return renamed && found && (object.Holds(value, leaf.Value) || t.IsRespelled(leaf, value))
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
