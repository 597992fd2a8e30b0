package write

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
)

// maxStoredBytes is etcd's default limit on a request, less room for the key and for our own managedFields entry.
// A dry-run does not check it, and the server's answer to an object just over it is to erase managedFields.
const maxStoredBytes = 1536<<10 - 4<<10

// growth is how many bytes the changes add, counting each new key again for the entry that will own it.
func growth(changes []object.Change) int {
	bytes := 0
	for _, change := range changes {
		key := len(change.Path[len(change.Path)-1].Key)
		if !change.Added {
			bytes -= key + len(object.JSON(change.Old))
		}
		if !change.Removed {
			bytes += 2*key + len(object.JSON(change.New)) + len(`"":,"f:":{},`)
		}
	}
	return bytes
}

// checkLocally refuses a change that the schema would undo.
func (w *Writer) checkLocally(u update) error {
	pruned, err := w.prune(u.sent)
	if err != nil {
		return err
	}
	if unmet, _ := w.unmet(u, w.schema.Default(pruned)); w.schema != nil && len(unmet) > 0 {
		return fault.Refusedf("the schema of %s would undo the change to %s, by a default or by pruning. Take it out of the edit",
			w.Resource.APIVersion, compare.Paths(unmet))
	}
	return nil
}

// prune returns an object as the schema keeps it, and refuses one from which that drops data.
func (w *Writer) prune(obj object.Object) (object.Object, error) {
	pruned := w.schema.Prune(obj)
	if lost := w.rules.Lost(obj, pruned); len(lost) > 0 {
		return nil, fault.Refusedf("the schema of %s has no %s, so the server would drop it. Check the path, and that the new CRD is installed",
			w.Resource.APIVersion, compare.Paths(lost))
	}
	return pruned, nil
}

func (w *Writer) unignored(changes []object.Change) []object.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change object.Change) bool { return change.Path.Under(w.safety.Ignore) })
}

// validate is the local stand-in for the server's validation. What was already invalid is let pass, as servers do.
func (w *Writer) validate(ctx context.Context, before, after object.Object) error {
	if after == nil {
		return nil
	}
	known := map[string]bool{}
	if before != nil {
		for _, problem := range w.schema.Validate(ctx, before) {
			known[problem.Error()] = true
		}
	}
	for _, problem := range w.schema.Validate(ctx, after) {
		if !known[problem.Error()] {
			if redact.Withheld(ctx) {
				return fault.Refusedf("the schema refuses %s: %s", problem.Field, problem.Type)
			}
			return fault.Refusedf("the schema refuses it: %s", problem.Error())
		}
	}
	return nil
}

// judge checks an answer: every change is in it, and nothing else has gone.
func (w *Writer) judge(u update, answer object.Object) error {
	if unmet, _ := w.unmet(u, answer); len(unmet) > 0 {
		return fault.Refusedf("the server drops or overrides the change to %s.\nCheck the path, and any mutating webhook for this kind", compare.Paths(unmet))
	}
	var changed []object.Path
	for _, change := range u.changes {
		changed = append(changed, change.Path)
	}
	lost := slices.DeleteFunc(w.rules.Lost(u.sent, answer), func(leaf object.Leaf) bool {
		// A real change may make the server update other values, such as who last modified the object.
		_, present := answer.Get(leaf.Path)
		return leaf.Path.Under(changed) || present && len(changed) > 0
	})
	if len(lost) == 0 {
		return nil
	}
	e := &lossError{finding: "admission-loss", name: u.base.String(), lost: lost, what: "writing it makes the server drop or change",
		cure: "Check the mutating and conversion webhooks for this kind. If that is meant to happen, `ignore` the path"}
	if len(changed) > 0 {
		return fault.Refusedf("%s", e.Error())
	}
	return e
}

// checkDropped refuses an answer that still has an entry which the write was to remove or relabel. The server ignores
// an empty list. And where it fails to update the entries, later releases keep the old ones, and answer 200.
func (w *Writer) checkDropped(u update, answer object.Object) error {
	dropped := u.dropped
	if len(u.changes) > 0 { // A change brings our own entry back.
		dropped = slices.DeleteFunc(slices.Clone(dropped), func(entry object.Object) bool { return entry.Text("manager") == kube.Manager })
	}
	if len(managedfields.Except(dropped, managedfields.Entries(answer))) == len(dropped) {
		return nil
	}
	cure := "Check the conversion and mutating webhooks for this kind"
	if len(u.sent.ManagedFields()) == 0 {
		cure = "To remove every entry, set it to [{}]"
	} else if path := w.schema.Mistyped(u.sent); path != nil {
		cure = fmt.Sprintf("Correct %s, which has the wrong type for %s", path, w.Resource.APIVersion)
	}
	return fault.Refusedf("the server ignores the change to %s. %s", managedfields.Path, cure)
}
