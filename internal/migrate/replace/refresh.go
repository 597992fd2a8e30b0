package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/write"
)

// ownFinalizers returns the finalizers that the original would have without us.
func (r *replacement) ownFinalizers(current object.Object) []any {
	if !hasFinalizer(current, hold) && !current.Terminating() {
		return finalizers(current)
	}
	list := slices.Clone(finalizers(r.Original))
	for _, name := range finalizers(current) {
		if name != hold && name != metav1.FinalizerOrphanDependents && !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list
}

// withOwnFinalizers returns a revision of the original as it would be without our delete.
func (r *replacement) withOwnFinalizers(revision object.Object) object.Object {
	return withFinalizers(revision, r.ownFinalizers(revision)).Without(object.Keys("metadata", "deletionTimestamp"))
}

// changes lists what differs between two objects in what a replacement carries over.
func (r *replacement) changes(before, after object.Object) []object.Change {
	if r.from.Resource.IsBuiltIn() && r.from.Resource.HasStatus {
		before, after = before.Without(statusPath), after.Without(statusPath)
	}
	return object.DiffFields(compare.Written(before), compare.Written(after))
}

// overlay makes later changes in an object, item by item where it can. Where they collide, the later stays.
func overlay(obj object.Object, changes []object.Change, lists object.ListTypes) object.Object {
	for i := range changes {
		if rebased, left := obj.Rebase(changes[i:i+1], lists); len(left) == 0 {
			obj = rebased
		} else {
			obj = obj.Apply(changes[i : i+1])
		}
	}
	return obj
}

// see takes a revision of the original as dealt with. Where it differs from the record, that is nobody's change.
func (r *replacement) see(revision object.Object) {
	r.LastSeen = nil
	if len(r.changes(r.Original, revision)) > 0 {
		r.LastSeen = revision
	}
}

// othersChanges lists what others have written to the original since it was last seen. The garbage collector takes
// its finalizer off at the preferred version and through admission, and what that write loses is nobody's change.
func (r *replacement) othersChanges(ctx context.Context, current object.Object) ([]object.Change, error) {
	last := r.Original
	if r.LastSeen != nil {
		last = r.LastSeen
	}
	changes := r.changes(last, r.withOwnFinalizers(current))
	if len(changes) == 0 || !current.Terminating() {
		return changes, nil
	}
	revisions, err := r.env.Client.WritesAfter(ctx, r.from.Resource, last, current.ResourceVersion())
	if len(revisions) > 0 && revisions[len(revisions)-1].ResourceVersion() == current.ResourceVersion() {
		changes = nil
		for _, revision := range revisions {
			if !hasFinalizer(last, metav1.FinalizerOrphanDependents) || hasFinalizer(revision.Object, metav1.FinalizerOrphanDependents) {
				changes = append(changes, r.changes(r.withOwnFinalizers(last), r.withOwnFinalizers(revision.Object))...)
			}
			last = revision.Object
		}
	} else {
		changes = slices.DeleteFunc(changes, func(change object.Change) bool {
			onlyLoses := change.Removed || !change.Added && object.Holds(change.Old, change.New) &&
				len(object.JSON(change.New)) < len(object.JSON(change.Old))
			if onlyLoses && err == nil {
				r.Findings.Warn("late-change", current.String(), change.Path.String(),
					"the original lost a value here after its delete, "+
						"and the server no longer knows whether anyone meant that. Its replacement keeps the value")
			}
			return onlyLoses
		})
	}
	return changes, err
}

// refresh carries what others have written to the original into the replacement.
func (r *replacement) refresh(ctx context.Context, latest object.Object) error {
	held, seen := hasFinalizer(latest, hold) || r.resumed, r.withOwnFinalizers(latest)
	current := seen
	if latest.Terminating() || r.LastSeen != nil {
		byOthers, err := r.othersChanges(ctx, latest)
		if err != nil {
			return err
		}
		current = managedfields.With(overlay(r.Original, byOthers, r.from.Schema.ListType), managedfields.Entries(latest)).
			With(object.Keys("metadata", "resourceVersion"), latest.ResourceVersion())
	}
	changes := r.changes(r.Original, current)
	if len(changes) == 0 || lacks(carryingOver) {
		return nil
	}
	if held { // Taking the finalizers off took their owners' entries with them.
		current = managedfields.With(current, mergedEntries(r.Original, current))
	}
	next, err := r.rebuild(ctx, current)
	// Where it is too late to turn back, the change counts as made after the migration, and stays as it was made.
	if fault.OneObject(err) && r.Deleting || errors.Is(err, errPassedOver) && r.moves() {
		next, err = managedfields.With(overlay(r.Replacement, changes, r.to.Schema.ListType), managedfields.Entries(current)), nil
	}
	if err != nil {
		return err
	}
	// The change reaches the replacement by a write that the server would prune without a word.
	if _, err := r.to.Predict(ctx, write.Request{After: next}, write.SchemaOnly); err != nil {
		if !r.Deleting {
			return fmt.Errorf("it has changed meanwhile, and %w", err)
		}
		r.Findings.Warn("late-change", current.String(), "", "it was changed after its delete, and its replacement may lack that change: "+err.Error())
	}
	// The copy comes before the record, so that a kill between them repeats this.
	if r.ReplacementUID != "" {
		if err := r.carry(ctx, r.changes(r.Replacement, next)); err != nil {
			return err
		}
	}
	r.Original, r.Replacement = current, next
	r.see(seen)
	return r.save(ctx)
}

func (r *replacement) rebuild(ctx context.Context, current object.Object) (object.Object, error) {
	if err := r.checkSelected(ctx, current); err != nil {
		return nil, err
	}
	return r.Build(ctx, current)
}

// checkSelected returns errPassedOver if the step would leave the original alone as it is now.
func (r *replacement) checkSelected(ctx context.Context, current object.Object) error {
	if selected, err := r.Selects(ctx, current); err != nil || !selected {
		return cmp.Or(err, errPassedOver)
	}
	return nil
}
