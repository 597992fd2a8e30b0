package write

import (
	"fmt"
	"slices"
	"time"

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
	// source is the object whose managedFields tell who gave the values: a replacement's own say only that we did.
	source object.Object
	// derived holds the places whose values the server works out from the change.
	derived []object.Path

	tolerance compare.Tolerance
	mutated   bool
	// varying holds the places to which conversion may give another value each time.
	varying []object.Path
}

func (w *Writer) newUpdate(req Request) update {
	u := update{Request: req, sent: req.After, tolerance: w.tolerance, mutated: w.Mutated, source: req.Base.Object, varying: w.varying}
	if req.Original != nil {
		u.source = req.Original
	}
	if req.After == nil {
		return u
	}
	if !req.Base.Exists() {
		u.sent, u.mutated = w.Creatable(w.Schema.Prune(req.After)), w.MutatedOnCreate
		if req.Original != nil {
			u.Original = w.Creatable(req.Original)
		}
		return u
	}
	all := object.Diff(req.Base.Object, req.After)
	u.status, u.mixed = slices.ContainsFunc(all, w.Resource.IsStatus), len(w.Resource.SplitStatus(all)) > 1
	u.changes = slices.DeleteFunc(all, func(change object.Change) bool {
		return change.Path.HasPrefix(managedfields.Path) || req.OwnersOnly && change.Path.HasPrefix(managedfields.LastApplied)
	})
	u.dropped = managedfields.Except(managedfields.Entries(req.Base.Object), managedfields.Entries(req.After))
	return u
}

// redeclares reports a write that changes the last-applied annotation.
func (u update) redeclares() bool {
	before, _ := u.Base.Get(managedfields.LastApplied)
	after, _ := u.sent.Get(managedfields.LastApplied)
	return before != after
}

// mendsType reports a write to an object that holds a value of another type than its schema now has.
// The server cannot work out who changes what in such an object, and erases its managedFields.
func (u update) mendsType() bool { return u.tolerance.Schema.Mistyped(u.Base.Object) != nil }

func (u update) differences(answer object.Object) compare.Differences {
	if !u.Base.Exists() {
		return u.tolerance.Answer(u.Original, u.sent, answer)
	}
	found := u.tolerance.Answer(u.Base.Object, u.sent, answer)
	found.Overwritten = slices.DeleteFunc(found.Overwritten, func(leaf object.Leaf) bool { return slices.ContainsFunc(u.varying, leaf.Path.Matches) })
	if u.Original != nil {
		since := u.tolerance.Answer(u.Original, u.sent, answer)
		found.Back = append(found.Back, since.Back...)
		// An annotation that is back at the original's value is no stamp, but a change that was undone.
		for _, leaf := range since.Unmet {
			was, had := u.Original.Get(leaf.Path)
			if now, _ := answer.Get(leaf.Path); had && leaf.Path.HasPrefix(compare.Annotations) && object.Equal(was, now) {
				found.Unmet = append(found.Unmet, leaf)
			}
		}
	}
	return found
}

// unmet lists the changes that an answer does not show. doubtful holds those that the edit may not have meant.
func (u update) unmet(found compare.Differences, answer object.Object) (unmet, doubtful []object.Leaf) {
	unmet = found.Unmet
	undone := len(found.Back) > 0 && len(unmet) == 0 && u.isUndoneIn(answer)
	for _, change := range found.Back {
		leaf := object.Leaf{Path: change.Path, Value: change.Old}
		switch {
		case u.Edit != nil && change.Path.Under(u.Edit.Incidental):
		case u.Edit.leftOut(change), u.Edit.mayComeBack(change) && u.isInRebuiltList(change.Path):
			if u.mutated { // It may be a webhook's work, and no default.
				doubtful = append(doubtful, leaf)
			}
		case u.Edit.mayComeBack(change) && (undone || !u.Base.Exists()):
			doubtful = append(doubtful, leaf)
		default:
			unmet = append(unmet, leaf)
		}
	}
	return unmet, doubtful
}

// isInRebuiltList reports a field of an item whose list gets another length. Such a list is most often written anew.
func (u update) isInRebuiltList(path object.Path) bool {
	return slices.ContainsFunc(u.changes, func(change object.Change) bool {
		return len(path) > len(change.Path) && path.HasPrefix(change.Path)
	})
}

// isUndoneIn reports whether an answer has the old value in every changed place.
func (u update) isUndoneIn(answer object.Object) bool {
	return !slices.ContainsFunc(u.changes, func(change object.Change) bool {
		value, found := answer.Get(change.Path)
		return found == change.Added || !object.Equal(value, change.Old)
	})
}

// withoutStamps leaves out the values of an object in which admission notes who last wrote it, and when.
// A label that no manager owns is such a value, as admission acts after the server has worked out the owners.
func withoutStamps(leaves []object.Leaf, obj object.Object) []object.Leaf {
	return slices.DeleteFunc(slices.Clone(leaves), func(leaf object.Leaf) bool {
		text, _ := leaf.Value.(string)
		_, err := time.Parse(time.RFC3339, text)
		return err == nil || leaf.Path.HasPrefix(compare.Annotations) ||
			leaf.Path.HasPrefix(compare.Labels) && len(obj.ManagedFields()) > 0 && !isOwned(obj, leaf.Path)
	})
}

func isOwned(obj object.Object, path object.Path) bool {
	return slices.ContainsFunc(managedfields.Entries(obj), func(entry object.Object) bool { return managedfields.Names(entry, path) })
}

// judge is checkValues, and also warns of a list that has another order.
func (w *Writer) judge(u *update, answer object.Object) error {
	found := u.differences(answer)
	err := u.checkValues(found, answer)
	found.Reordered = slices.DeleteFunc(found.Reordered, func(path object.Path) bool { return path.Under(w.variation.Loose()) })
	for i := 0; i < len(found.Reordered) && err == nil; i++ {
		w.env.Findings.Warn("list-reordered", u.After.String(), found.Reordered[i].Pattern().String(),
			"the server stores this list in another order. If that does no harm, `ignore` the path")
	}
	return err
}

// checkValues refuses an answer that lacks a change, or from which something else has gone.
func (u update) checkValues(found compare.Differences, answer object.Object) error {
	if unmet, _ := u.unmet(found, answer); len(unmet) > 0 {
		return fault.Refusedf("the server drops or overrides the change to %s.\n"+
			"Check the path, its default, and any mutating webhook for this kind", compare.Paths(unmet))
	}
	overwritten, onlyStores := found.Overwritten, u.Base.Exists() && len(u.changes) == 0 && !u.FollowUp
	if !onlyStores {
		overwritten = slices.DeleteFunc(withoutStamps(overwritten, u.source), func(leaf object.Leaf) bool {
			return leaf.Path.Under(u.derived)
		})
	}
	lost := slices.Concat(found.Dropped, overwritten)
	if len(lost) == 0 {
		return nil
	}
	err := &gate.LossError{Code: "admission-loss", Object: u.After.String(), Lost: lost,
		What: "writing it makes the server drop or change",
		Cure: "Check the mutating and conversion webhooks for this kind. If that is meant to happen, `ignore` the path"}
	if !onlyStores { // The loss may come of this object's change, so the others go on.
		return fault.Refusedf("%s", err.Error())
	}
	return err
}

// checkManagedFields refuses an answer that still has an entry which the write was to remove or relabel. The server
// ignores an empty list. And where it fails to update the entries, later releases keep the old ones, and answer 200.
func (u update) checkManagedFields(answer object.Object) error {
	dropped := u.dropped
	if len(u.changes) > 0 || u.OwnersOnly && u.redeclares() { // A change brings our own entry back.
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
	after = u.tolerance.AsStored(u.Base.Object, u.Base.Apply(u.changes), expected)
	if !u.tolerance.Typed {
		return after, nil
	}
	return after, slices.DeleteFunc(object.Diff(after, expected), func(more object.Change) bool {
		return !more.Added || more.Path[0].Key == "metadata" || (more.Path[0].Key == "status") != u.status
	})
}
