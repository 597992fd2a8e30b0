package store

import (
	"context"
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
	return fault.Refusedf("it was written, but conversion keeps %s in another form, so that is still there at %s. "+
		"Remove the field in an earlier step, or `ignore` the path", compare.Paths(kept), h.APIVersion)
}

// hiddenRemovals compares what the edit does to the matched object with what it does to the view that it is written on.
// It refuses an edit that needs a value which it removes and that view lacks.
func (m Mutator) hiddenRemovals(ctx context.Context, matched, converted object.Mutation) (Hidden, error) {
	hidden := Hidden{APIVersion: matched.Before.APIVersion()}
	for _, gone := range unshownRemovals(matched, converted.Before) {
		without, err := m.Convert(ctx, matched.Before.Without(gone))
		if err != nil {
			return hidden, err
		}
		// What the value is needed for, conversion must have done. If it is needed at all, it lives on there.
		needed, named := object.Diff(without, matched.After), gone.Under(m.Removed)
		needed = slices.DeleteFunc(needed, func(change object.Change) bool { return isUnset(change.Old) && isUnset(change.New) })
		for _, change := range needed {
			written, _ := converted.After.Get(change.Path)
			viewed, _ := converted.Before.Get(change.Path)
			was, _ := matched.Before.Get(change.Path)
			// The gate proves a value that is not removed by name, so conversion may spell that in its own way.
			if !object.Holds(written, change.New) && (written != nil || !object.IsEmpty(change.New, object.OmitEmpty)) && (named || object.Equal(was, viewed)) {
				return hidden, fault.Refusedf("the edit would not set %s, as it is made at %s, which does not show %s. "+
					"Set that in an earlier step, with `ignore` for what conversion drops", change.Path, converted.After.APIVersion(), gone)
			}
		}
		if value, _ := matched.Before.Get(gone); named && len(needed) == 0 {
			hidden.Leaves = append(hidden.Leaves, object.Leaves(gone, value)...)
		}
	}
	return hidden, nil
}

func isUnset(value any) bool { return object.IsEmpty(value, object.Null|object.EmptyCollection) }

// unshownRemovals returns the fields that an edit takes out, and of which a view lacks something.
func unshownRemovals(edit object.Mutation, view object.Object) (fields []object.Path) {
	for _, leaf := range object.Missing(compare.Content(edit.Before), edit.After) {
		if _, shown := view.Get(leaf.Path); shown || leaf.Path.Under(fields) {
			continue
		}
		for n := range leaf.Path {
			if _, stays := edit.After.Get(leaf.Path[:n+1]); !stays {
				fields = append(fields, slices.Clip(leaf.Path[:n+1]))
				break
			}
		}
	}
	return fields
}
