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
	gone := unshownRemovals(matched, converted.Before)
	named := slices.DeleteFunc(slices.Clone(gone), func(path object.Path) bool { return !path.Under(m.Removed) })
	if err := m.checkNeeds(ctx, matched, converted, named, true); err != nil {
		return hidden, err
	}
	if len(gone) > len(named) {
		if err := m.checkNeeds(ctx, matched, converted, gone, false); err != nil {
			return hidden, err
		}
	}
	for _, path := range named {
		needs, err := m.needs(ctx, matched, path)
		if err != nil {
			return hidden, err
		}
		// A value that was needed lives on in what conversion made of it.
		if value, _ := matched.Before.Get(path); len(needs) == 0 {
			hidden.Leaves = append(hidden.Leaves, object.Leaves(path, value)...)
		}
	}
	return hidden, nil
}

// checkNeeds refuses if conversion has not done what the edit needs some fields for. The gate proves those that are
// not removed by name, so conversion may spell their values in its own way.
func (m Mutator) checkNeeds(ctx context.Context, matched, converted object.Mutation, fields []object.Path, named bool) error {
	needs, err := m.needs(ctx, matched, fields...)
	for _, change := range needs {
		written, _ := converted.After.Get(change.Path)
		viewed, _ := converted.Before.Get(change.Path)
		was, _ := matched.Before.Get(change.Path)
		done := object.Holds(written, change.New) || written == nil && object.IsEmpty(change.New, object.OmitEmpty)
		if !done && (named || object.Equal(was, viewed)) {
			var leaves []object.Leaf
			for _, path := range fields {
				leaves = append(leaves, object.Leaf{Path: path})
			}
			return fault.Refusedf("the edit would not set %s, as it is made at %s, which does not show %s. "+
				"Set that in an earlier step, with `ignore` for what conversion drops", change.Path, converted.After.APIVersion(), compare.Paths(leaves))
		}
	}
	return err
}

// needs returns the part of an edit's result that comes out otherwise if the object lacks some fields.
func (m Mutator) needs(ctx context.Context, edit object.Mutation, fields ...object.Path) ([]object.Change, error) {
	if len(fields) == 0 {
		return nil, nil
	}
	lacking := edit.Before
	for _, path := range slices.Backward(fields) {
		lacking = lacking.Without(path)
	}
	result, err := m.Convert(ctx, lacking)
	if fault.OneObject(err) { // It cannot do without them, so all that it does may need them.
		result, err = lacking, nil
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(object.Diff(result, edit.After), func(change object.Change) bool { return isUnset(change.Old) && isUnset(change.New) }), nil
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
