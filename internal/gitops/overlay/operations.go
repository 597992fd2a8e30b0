package overlay

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
)

// migratedOperations returns a JSON 6902 patch that leads from one migrated state to the next, and whether it has found one.
// current is what other objects have made of old so far.
func migratedOperations(old []any, current any, before, after state, stateOf func(object.Object) state) (any, bool) {
	if leadsTo(current, before.new, after.new) {
		return current, true
	}
	operations, at := []any{}, before
	for _, item := range old {
		operation, _ := item.(map[string]any)
		patched, _ := kustomize.Apply([]any{item}, at.old) // All of them together have applied.
		next := stateOf(patched)
		chosen := []any{renamedOperation(operation, after.renames)}
		// Halfway, an object may be one that the migration refuses.
		if next.new != nil && !leadsTo(chosen, at.new, next.new) {
			if chosen = []any{item}; !leadsTo(chosen, at.new, next.new) {
				chosen = operationsFor(object.Diff(at.new, next.new), operation["op"] == "add")
			}
		}
		var err error
		if next.new, err = kustomize.Apply(append([]any{}, chosen...), at.new); err != nil {
			return current, false
		}
		operations, at = append(operations, chosen...), next
	}
	return operations, object.Equal(at.new, after.new)
}

// renamedOperation maps the paths of an operation, and the keys inside its value.
func renamedOperation(operation object.Object, renames []object.Rename) map[string]any {
	for _, key := range []string{"path", "from"} {
		if operation.Text(key) == "" {
			continue
		}
		from := kustomize.ParsePointer(operation.Text(key))
		to := from.RenamedInTurn(renames)
		operation = operation.With(object.Keys(key), kustomize.Pointer(to))
		if value, has := operation["value"]; has && key == "path" {
			part := withRenames(object.Object{}.With(kustomize.FirstItems(from), value), renames)
			if value, has := part.Get(kustomize.FirstItems(to)); has {
				operation = operation.With(object.Keys("value"), value)
			}
		}
	}
	return operation
}

// operationsFor returns those that make some changes. With mayBeAbsent, a key is set by "add", which takes either.
func operationsFor(changes []object.Change, mayBeAbsent bool) (operations []any) {
	for _, change := range changes {
		was, _ := change.Old.([]any)
		is, _ := change.New.([]any)
		operation := map[string]any{"op": "replace", "path": kustomize.Pointer(change.Path), "value": change.New}
		if i := extraItem(was, is); change.Old != nil && i >= 0 {
			if operation["op"], operation["value"] = "add", is[i]; i == len(was) {
				i = kustomize.Last
			}
			operation["path"] = kustomize.Pointer(change.Path.Index(i))
		} else if i := extraItem(is, was); change.New != nil && i >= 0 {
			operation = map[string]any{"op": "remove", "path": kustomize.Pointer(change.Path.Index(i))}
		} else if change.Removed {
			operation = map[string]any{"op": "remove", "path": operation["path"]}
		} else if change.Added || mayBeAbsent && change.Path[len(change.Path)-1].Is == object.IsKey {
			operation["op"] = "add"
		}
		operations = append(operations, operation)
	}
	return operations
}

// extraItem returns the index of the one item by which a list is longer than another, or -1.
func extraItem(short, long []any) int {
	if len(long) != len(short)+1 {
		return -1
	}
	i := 0
	for i < len(short) && object.Equal(short[i], long[i]) {
		i++
	}
	if !slices.EqualFunc(short[i:], long[i+1:], object.Equal) {
		return -1
	}
	return i
}
