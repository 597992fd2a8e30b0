package write

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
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

// checkLocally refuses an update that is too large, or that the schema would undo.
func (u update) checkLocally() error {
	if u.mixed {
		return fault.Refusedf("the edit changes both status and the rest, which takes two writes that cannot be atomic. Split it into two steps")
	}
	if u.Original == nil {
		if err := checkShown(u.Base.Object, u.tolerance); err != nil {
			return err
		}
	}
	if len(u.changes) == 0 {
		return nil
	}
	// One that is over the limit already shows that this cluster's is higher.
	if size := len(u.Base.Raw) + growth(u.changes); size > maxStoredBytes && len(u.Base.Raw) <= maxStoredBytes {
		return fault.Refusedf("the edit would make it about %d bytes, too large for etcd, which stores at most 1.5 MiB. "+
			"Make the object or the edit smaller", size)
	}
	stored, err := u.underSchema()
	if err != nil || u.tolerance.Schema == nil {
		return err
	}
	if unmet, _ := u.unmet(u.differences(stored), stored); len(unmet) > 0 {
		return schemaUndoes(u.After, unmet)
	}
	return nil
}

// CheckShown refuses an object of which the server hides a part at this version. A write at any would drop that.
func (w *Writer) CheckShown(obj object.Object) error { return checkShown(obj, w.tolerance) }

func checkShown(obj object.Object, t compare.Tolerance) error {
	if path := t.Schema.MistypedMap(obj, t.Ignore...); path != nil {
		return fault.Refusedf("%s has the wrong type for %s, so the server hides what it holds, and a write would drop that. %s. "+
			"To let it go, `ignore` the path", path, obj.APIVersion(), crd.UntypeFirst)
	}
	return nil
}

func schemaUndoes(obj object.Object, unmet []object.Leaf) error {
	return fault.Refusedf("the schema of %s would undo the change to %s, by a default or by pruning. "+
		"Take it out of the edit",
		obj.APIVersion(), compare.Paths(unmet))
}

// underSchema returns After pruned and defaulted, and refuses if pruning drops data.
func (u update) underSchema() (object.Object, error) {
	pruned := u.tolerance.Schema.Prune(u.After)
	if lost := u.tolerance.Lost(u.After, pruned); len(lost) > 0 {
		return nil, fault.Refusedf("the schema of %s has no %s, so the server would drop it. Check the path, and that the new CRD is installed",
			u.After.APIVersion(), compare.Paths(lost))
	}
	return u.tolerance.Schema.Default(pruned), nil
}

// validate is the local stand-in for the server's validation. What was already invalid is let pass, as servers do.
func (p *Prediction) validate(ctx context.Context) error {
	known := map[string]bool{}
	if p.Base.Exists() {
		for _, problem := range p.tolerance.Schema.Validate(ctx, p.Base.Object) {
			known[problem.Error()] = true
		}
	}
	for _, problem := range p.tolerance.Schema.Validate(ctx, p.Expected) {
		switch {
		case known[problem.Error()]:
		case redact.Withheld(ctx):
			return fault.Refusedf("the schema refuses %s: %s", problem.Field, problem.Type)
		default:
			return fault.Refusedf("the schema refuses it: %s", problem.Error())
		}
	}
	return nil
}
