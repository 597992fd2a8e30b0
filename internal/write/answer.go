package write

import (
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// update is a Request, and what its answer is held to. Its methods send nothing.
type update struct {
	Request
	// sent is After as it goes out, and changes what differs in it from Base apart from managedFields.
	sent    object.Object
	changes []object.Change
	// dropped holds the managedFields entries that the caller removes or relabels.
	dropped []object.Object
	// status says that the write goes to the status subresource, and mixed that it also has changes that cannot.
	status, mixed bool

	tolerance compare.Tolerance
	mutated   bool
}

func (w *Writer) newUpdate(req Request) update {
	u := update{Request: req, sent: req.After, tolerance: w.tolerance, mutated: w.Mutated}
	if !req.Base.Exists() || req.After == nil {
		return u
	}
	all := object.Diff(req.Base.Object, req.After)
	u.status, u.mixed = slices.ContainsFunc(all, w.Resource.IsStatus), len(w.Resource.SplitStatus(all)) > 1
	u.changes = slices.DeleteFunc(all, func(change object.Change) bool { return change.Path.HasPrefix(managedfields.Path) })
	u.dropped = managedfields.Except(managedfields.Entries(req.Base.Object), managedfields.Entries(req.After))
	return u
}

// unmet lists the changes that an answer does not show. doubtful holds those that the edit may not have meant.
func (u update) unmet(answer object.Object) (unmet, doubtful []object.Leaf) {
	meant := slices.DeleteFunc(slices.Clone(u.changes), u.Edit.leftOut)
	unmet = u.tolerance.Unmet(meant, answer)
	switch {
	case len(unmet) == 0 && u.mutated && len(meant) < len(u.changes): // What comes back may be a webhook's work, and no default.
		return nil, u.tolerance.Unmet(u.changes, answer)
	case len(unmet) > 0 && u.Edit != nil && u.Edit.Opaque && u.isUndoneIn(answer):
		if named := slices.DeleteFunc(meant, u.Edit.mayComeBack); len(u.tolerance.Unmet(named, answer)) == 0 {
			return nil, unmet
		}
	}
	return unmet, nil
}

// isUndoneIn reports whether an answer has the old value in every changed place.
func (u update) isUndoneIn(answer object.Object) bool {
	return !slices.ContainsFunc(u.changes, func(change object.Change) bool {
		value, found := answer.Get(change.Path)
		return found == change.Added || !object.Equal(value, change.Old)
	})
}

// checkValues refuses an answer that lacks a change, or from which something else has gone.
func (u update) checkValues(answer object.Object) error {
	if unmet, _ := u.unmet(answer); len(unmet) > 0 {
		return fault.Refusedf("the server drops or overrides the change to %s.\n"+
			"Check the path, and any mutating webhook for this kind", compare.Paths(unmet))
	}
	var changed []object.Path
	for _, change := range u.changes {
		changed = append(changed, change.Path)
	}
	lost := slices.DeleteFunc(u.tolerance.Lost(u.sent, answer), func(leaf object.Leaf) bool {
		// A real change may make the server update other values, such as who last modified the object.
		_, present := answer.Get(leaf.Path)
		return leaf.Path.Under(changed) || present && len(changed) > 0
	})
	if len(lost) == 0 {
		return nil
	}
	err := &gate.LossError{Code: "admission-loss", Object: u.Base.String(), Lost: lost,
		What: "writing it makes the server drop or change",
		Cure: "Check the mutating and conversion webhooks for this kind. If that is meant to happen, `ignore` the path"}
	if len(changed) > 0 { // The loss may come of this object's change, so the others go on.
		return fault.Refusedf("%s", err.Error())
	}
	return err
}

// checkManagedFields refuses an answer that still has an entry which the write was to remove or relabel. The server
// ignores an empty list. And where it fails to update the entries, later releases keep the old ones, and answer 200.
func (u update) checkManagedFields(answer object.Object) error {
	dropped := u.dropped
	if len(u.changes) > 0 { // A change brings our own entry back.
		dropped = managedfields.Without(dropped, kube.Manager)
	}
	if len(managedfields.Except(dropped, managedfields.Entries(answer))) == len(dropped) {
		return nil
	}
	cure := "Check the conversion and mutating webhooks for this kind"
	if len(u.sent.ManagedFields()) == 0 {
		cure = "To remove every entry, set it to [{}]"
	} else if path := u.tolerance.Schema.Mistyped(u.sent); path != nil {
		cure = fmt.Sprintf("Correct %s, which has the wrong type for %s", path, u.sent.APIVersion())
	}
	return fault.Refusedf("the server ignores the change to %s. %s", managedfields.Path, cure)
}

// asStored returns the changed object with each changed value as the server will hold it, and the fields that the server
// adds to a built-in object along with them. The object may not be valid with those alone left, as a Deployment is not
// that has the strategy Recreate and a rolling update's limits.
func (u update) asStored(expected object.Object) (after object.Object, implied []object.Change) {
	after = u.Base.Apply(u.changes)
	for _, change := range u.changes {
		if value, ok := expected.Get(change.Path); ok {
			after = after.With(change.Path, value)
		} else if change.Path[len(change.Path)-1].Is == object.IsKey {
			after = after.Without(change.Path)
		}
	}
	if !u.tolerance.Typed || u.mutated {
		return after, nil
	}
	return after, slices.DeleteFunc(object.Diff(after, expected), func(more object.Change) bool {
		return !more.Added || more.Path[0].Key == "metadata" || (more.Path[0].Key == "status") != u.status
	})
}
