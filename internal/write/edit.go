package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// ErrUnchanged says that the server would store an edited object just as it is now, so that nothing was written.
var ErrUnchanged = errors.New("the edit changes nothing that the server stores")

// Edit is what a change does not show of the edit that made it. An edit that gives a whole value meets, in the next run,
// that value with the server's defaults in it. It then seems to remove those, and they come back.
type Edit struct {
	// Sets holds the places that get a whole value, and Removes those that are to go.
	Sets, Removes []object.Path
	// Opaque says that jq or Go code takes part, which may do either anywhere.
	Opaque bool
	// Again, if set, does to an object what the next run would.
	Again func(context.Context, object.Object) (object.Object, error)
}

// mayComeBack reports a removal that was not asked for by name.
func (e *Edit) mayComeBack(change object.Change) bool {
	return e != nil && change.Removed && change.Path[0].Key != "metadata" && !e.Names(change)
}

// Names reports whether the edit removes the very place of a change. A pattern above it may stand for other items of a list.
func (e *Edit) Names(change object.Change) bool {
	return slices.ContainsFunc(e.Removes, func(path object.Path) bool { return len(path) == len(change.Path) && change.Path.HasPrefix(path) })
}

// leftOut reports a field that goes only because a new value above it lacks it.
func (e *Edit) leftOut(change object.Change) bool {
	return e.mayComeBack(change) && change.Path[:len(change.Path)-1].Under(e.Sets)
}

// isUndoneIn reports whether an answer has the old value in every changed place.
func (u update) isUndoneIn(answer object.Object) bool {
	return !slices.ContainsFunc(u.changes, func(change object.Change) bool {
		value, found := answer.Get(change.Path)
		return found == change.Added || !object.Equal(value, change.Old)
	})
}

// unmet lists the changes that an answer does not show. doubtful holds those that the edit may not have meant.
func (w *Writer) unmet(u update, answer object.Object) (unmet, doubtful []object.Leaf) {
	all, typed := w.unignored(u.changes), w.def == nil
	meant := slices.DeleteFunc(slices.Clone(all), u.edit.leftOut)
	if unmet = (compare.Tolerance{Typed: typed}).Unmet(meant, answer); len(unmet) > 0 {
		if u.edit != nil && u.edit.Opaque && u.isUndoneIn(answer) && len((compare.Tolerance{Typed: typed}).Unmet(slices.DeleteFunc(meant, u.edit.mayComeBack), answer)) == 0 {
			return nil, unmet
		}
		return unmet, nil
	}
	if w.mutated && len(meant) < len(all) { // What comes back may be a webhook's work, and no default.
		return nil, (compare.Tolerance{Typed: typed}).Unmet(all, answer)
	}
	return nil, nil
}

// checkOutcome holds an edit to what the server would store: that must differ from what is there, and must settle.
func (w *Writer) checkOutcome(ctx context.Context, u update, expected object.Object) error {
	if u.edit == nil || len(u.changes) == 0 {
		return nil
	}
	if _, doubtful := w.unmet(u, expected); len(doubtful) > 0 {
		w.env.Findings.Warn("comes-back", u.base.String(), doubtful[0].Path.Pattern().String(), "the edit takes this out, and a default or a webhook puts it back")
	}
	// The server may take a field for an instruction and change another, as with a Secret's stringData.
	if len(u.dropped) == 0 && u.isUndoneIn(expected) && object.Equal(compare.Content(u.base.Object), compare.Content(expected)) {
		return ErrUnchanged
	}
	if u.edit.Again == nil || w.safety.Unverified || object.Equal(compare.Content(u.sent), compare.Content(expected)) {
		return nil
	}
	const unsettled = "the edit does not settle on its result as the server stores it, with defaults and what admission adds"
	again, err := u.edit.Again(ctx, expected)
	if fault.OneObject(err) {
		return fmt.Errorf("%s: %w", unsettled, err)
	}
	if err != nil {
		return err
	}
	if unmet, _ := w.unmet(update{changes: object.Diff(expected, again), edit: u.edit}, expected); len(unmet) > 0 {
		return fault.Refusedf("%s: a resumed run would change %s again. Write the defaults out, or leave migrated objects alone with where",
			unsettled, compare.Paths(unmet))
	}
	return nil
}
