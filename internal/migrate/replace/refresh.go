package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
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

// refresh carries what others have written to the original into the replacement.
func (r *replacement) refresh(ctx context.Context, current object.Object) error {
	content := func(obj object.Object) object.Object {
		if kube.IsBuiltIn(r.from.Resource.Group()) && r.from.Resource.HasStatus {
			obj = obj.Without(object.Keys("status"))
		}
		return obj.Unassigned().Without(managedfields.Path)
	}
	held := hasFinalizer(current, hold) || r.resumed
	current = withFinalizers(current, r.ownFinalizers(current)).Without(object.Keys("metadata", "deletionTimestamp"))
	changes := object.Diff(content(r.Original), content(current))
	if len(changes) == 0 || lacks(carryingOver) {
		return nil
	}
	if held { // Taking the finalizers off took their owners' entries with them.
		current = managedfields.With(current, mergedEntries(r.Original, current))
	}
	next, err := r.rebuild(ctx, current)
	// Where it is too late to turn back, the change counts as made after the migration, and stays as it was made.
	if fault.OneObject(err) && r.Deleting || errors.Is(err, errPassedOver) && r.moves() {
		next, err = managedfields.With(r.Replacement.Apply(changes), managedfields.Entries(current)), nil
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
		if err := r.carry(ctx, object.Diff(content(r.Replacement), content(next))); err != nil {
			return err
		}
	}
	r.Original, r.Replacement = current, next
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
