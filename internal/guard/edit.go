package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/loss"
	"github.com/upgrade/upgrade/internal/object"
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
	return e != nil && change.Removed && change.Path[0].Key != "metadata" && !change.Path.Under(e.Removes)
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

// unmet lists the changes that an answer does not show. excused holds those that an opaque edit may not have meant.
func (w *Writer) unmet(u update, answer object.Object) (unmet, excused []object.Leaf) {
	changes := slices.DeleteFunc(w.unignored(u.changes), u.edit.leftOut)
	unmet = loss.Unmet(changes, answer, w.def == nil)
	if len(unmet) > 0 && u.edit != nil && u.edit.Opaque && u.isUndoneIn(answer) &&
		len(loss.Unmet(slices.DeleteFunc(changes, u.edit.mayComeBack), answer, w.def == nil)) == 0 {
		return nil, unmet
	}
	return unmet, nil
}

// checkOutcome holds an edit to what the server would store: that must differ from what is there, and must settle.
func (w *Writer) checkOutcome(ctx context.Context, u update, expected object.Object) error {
	if u.edit == nil || len(u.changes) == 0 {
		return nil
	}
	if len(u.dropped) == 0 && u.isUndoneIn(expected) {
		if _, excused := w.unmet(u, expected); len(excused) > 0 {
			w.env.Findings.Warn("comes-back", u.base.String(), excused[0].Path.Pattern().String(),
				"the edit takes this out, and a default or a webhook puts it back, so the object stays as it is")
		}
		return ErrUnchanged
	}
	if u.edit.Again == nil || w.safety.Unverified || object.Equal(loss.Content(u.sent), loss.Content(expected)) {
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
			unsettled, loss.Paths(unmet))
	}
	return nil
}
