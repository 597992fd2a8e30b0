// Package loss decides what a conversion or a write lost. It is pure, and may import crd and object.
package loss

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/object"
)

// The parts of metadata that a conversion can change. The API server puts back all the others.
var (
	Labels      = object.Keys("metadata", "labels")
	Annotations = object.Keys("metadata", "annotations")
)

// Rules say what does not count as lost.
type Rules struct {
	// Ignore covers what the user lets go.
	Ignore []object.Path
	// Renamed says where the new version keeps a field of the old one.
	Renamed []object.Rename
	// Schema is that of the object before. It tells an empty map, which holds nothing,
	// from an empty struct such as `selfSigned: {}`, which says something by being there.
	Schema *crd.Schema
}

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

// Between lists the data of before that after does not hold, either in its place or where it was renamed to.
func (r Rules) Between(before, after object.Object) []object.Leaf {
	lost := r.missing(before, after)
	// An item that has moved is found only if it is unchanged, so one that has also lost an empty string takes a second look.
	if slices.ContainsFunc(lost, func(leaf object.Leaf) bool {
		return slices.ContainsFunc(leaf.Path, func(segment object.Segment) bool { return segment.Is == object.IsIndex })
	}) {
		sorted, _ := aligned(map[string]any(before), map[string]any(after)).(map[string]any)
		if fewer := r.missing(before, sorted); len(fewer) < len(lost) {
			return fewer
		}
	}
	return lost
}

func (r Rules) missing(before, after object.Object) []object.Leaf {
	return slices.DeleteFunc(object.Missing(Content(before), after), func(leaf object.Leaf) bool {
		if r.isEmpty(leaf) || leaf.Path.Under(r.Ignore) {
			return true
		}
		if value, _ := after.Get(leaf.Path); !leaf.Path.HasPrefix(object.Keys("metadata")) && r.isRespelled(leaf, value) {
			return true
		}
		moved, renamed := leaf.Path.Renamed(r.Renamed)
		value, found := after.Get(moved)
		return renamed && found && (object.Holds(value, leaf.Value) || r.isRespelled(leaf, value))
	})
}

// Stored lists what is lost when an object is stored as converted. back is converted, converted back.
//
// A field is kept if converted holds it, or else if it comes back: the webhook then keeps it in some other form.
// The same goes for an annotation, which may be a stash or stand for a field. A label must be in converted
// itself, since selectors see only that.
func (r Rules) Stored(original, converted, back object.Object) []object.Leaf {
	gone := map[string]bool{}
	for _, leaf := range (Rules{Schema: r.Schema}).Between(original, back) {
		gone[leaf.Path.String()] = true
	}
	return slices.DeleteFunc(r.Between(original, converted), func(leaf object.Leaf) bool {
		return !leaf.Path.HasPrefix(Labels) && !gone[leaf.Path.String()]
	})
}

func (r Rules) isRespelled(leaf object.Leaf, now any) bool {
	_, wasText := leaf.Value.(string)
	return respelled(leaf.Value, now) && (wasText || !r.Schema.TellsNumbersFromText(leaf.Path))
}

// isEmpty reports a leaf that holds no data, and that a Go struct with omitempty drops.
func (r Rules) isEmpty(leaf object.Leaf) bool {
	inMetadata := leaf.Path.HasPrefix(object.Keys("metadata"))
	switch value := leaf.Value.(type) {
	case map[string]any:
		return len(leaf.Path) <= 1 || inMetadata || r.Schema.IsMap(leaf.Path)
	case []any:
		return true
	case string:
		// A label, another map entry or a list's item with an empty value is still there.
		return value == "" && !inMetadata && leaf.Path[len(leaf.Path)-1].Is == object.IsKey && !r.Schema.IsMap(leaf.Path[:len(leaf.Path)-1])
	}
	return leaf.Value == nil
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
