package store

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Hidden is what an edit removes at one version, and the version of its write does not show.
type Hidden struct {
	APIVersion string
	Leaves     []object.Leaf
}

// Check refuses an object that still has one of the values as it reads after the write, other than by default.
func (h Hidden) Check(view object.Object, schema *crd.Schema, ignore []object.Path) error {
	kept := slices.DeleteFunc(slices.Clone(h.Leaves), func(leaf object.Leaf) bool {
		value, _ := view.Get(leaf.Path)
		byDefault, _ := schema.Default(view.Without(leaf.Path)).Get(leaf.Path)
		return !object.Equal(value, leaf.Value) || object.Equal(value, byDefault) || object.IsEmpty(value, object.OmitEmpty) || leaf.Path.Under(ignore)
	})
	if len(kept) == 0 {
		return nil
	}
	return fault.Refusedf("conversion keeps %s in another form, so it is still there at %s. "+
		"Remove the field in an earlier step, or `ignore` the path", compare.Paths(kept), h.APIVersion)
}

// hiddenRemovals compares what an edit does to the matched object with what it does to the view that it is written on.
// It refuses an edit that needs a value which it removes and that view lacks. removed is that of the Mutator.
func hiddenRemovals(matched, converted object.Mutation, removed []object.Path) (Hidden, error) {
	hidden := Hidden{APIVersion: matched.Before.APIVersion()}
	gone := slices.DeleteFunc(object.Missing(compare.Content(matched.Before), matched.After), func(leaf object.Leaf) bool {
		_, stays := matched.After.Get(leaf.Path)
		_, shown := converted.Before.Get(leaf.Path)
		return stays || shown
	})
	if len(gone) == 0 {
		return hidden, nil
	}
	carried := false
	for _, leaf := range object.Missing(compare.Content(matched.After), matched.Before) {
		was, _ := matched.Before.Get(leaf.Path)
		viewed, _ := converted.Before.Get(leaf.Path)
		written, _ := converted.After.Get(leaf.Path)
		switch {
		case !object.Equal(was, viewed): // Conversion has put a value there, maybe the very one.
			carried = true
		case !object.Equal(written, leaf.Value) && !object.IsEmpty(leaf.Value, object.OmitEmpty):
			return hidden, fault.Refusedf("the edit would not set %s, as it is made at %s, which does not show %s. "+
				"Set that in an earlier step, with `ignore` for what conversion drops", leaf.Path, converted.After.APIVersion(), compare.Paths(gone))
		}
	}
	if !carried {
		hidden.Leaves = slices.DeleteFunc(gone, func(leaf object.Leaf) bool { return !leaf.Path.Under(removed) })
	}
	return hidden, nil
}
