package jq

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Edit is a list of operations.
type Edit struct {
	operations  []Operation
	readsSecret bool
}

// NewEdit makes an edit that applies the operations in order.
func NewEdit(operations ...Operation) *Edit {
	return &Edit{operations, slices.ContainsFunc(operations, func(op Operation) bool { return op.readsSecret })}
}

// Apply runs each operation once. The result may share maps and lists with obj and with other results.
func (e *Edit) Apply(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
	return e.apply(ctx, env, obj, func(object.Object) {})
}

// apply passes to see the result of each operation.
func (e *Edit) apply(ctx context.Context, env Env, obj object.Object, see func(object.Object)) (object.Object, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	env.Secret = env.Secret || e.readsSecret || obj.IsSecret()
	for _, op := range e.operations {
		result, err := op.apply(ctx, env, obj)
		// Where a jq operation lost the object altogether, that says more than a null in what it made.
		if result != nil && !object.SameMap(obj, result) {
			if err := checkIdentity(op.site, obj, result); err != nil {
				return nil, err
			}
		}
		if err != nil {
			return nil, err
		}
		see(result)
		obj = result
	}
	return obj, nil
}

// Settled is Apply, and refuses a result that the edit would change again, unless where no longer holds of it.
// where may be nil. If nothing changes, the result is obj itself.
func (e *Edit) Settled(ctx context.Context, env Env, where *Condition, obj object.Object) (object.Object, error) {
	result, err := e.Apply(ctx, env, obj)
	if err != nil {
		return nil, err
	}
	if object.SameMap(obj, result) || object.Equal(obj, result) {
		return obj, nil
	}
	env.Secret = env.Secret || e.readsSecret
	if where != nil {
		if matches, err := where.Test(ctx, env, result); err != nil {
			return nil, onOwnResult(err)
		} else if !matches {
			return result, nil
		}
	}
	var stages []object.Object
	again, err := e.apply(ctx, env, result, func(after object.Object) { stages = append(stages, after) })
	if err != nil {
		return nil, onOwnResult(err)
	}
	if object.SameMap(result, again) || object.Equal(result, again) {
		return result, nil
	}
	path := object.Diff(result, again)[0].Path
	was, had := result.Get(path)
	culprit := slices.IndexFunc(stages, func(after object.Object) bool {
		is, has := after.Get(path)
		return had != has || !object.Equal(was, is)
	})
	return nil, e.operations[culprit].site.refusef("the edit does not settle: applied to its own result, "+
		"it changes %s again, so a resumed run would too. "+
		"Make it leave migrated objects alone, with a condition or with where", path)
}

// onOwnResult explains a refusal on the second pass, whose input is not the object that the user can see.
func onOwnResult(err error) error {
	if !fault.OneObject(err) {
		return err
	}
	return fmt.Errorf("the edit does not settle, as it fails on its own result: %w", err)
}

// Paths lists what set, default, rename and remove name, each as far as it is literal. An index counts as "[]".
func (e *Edit) Paths() []object.Path {
	var paths []object.Path
	seen := map[string]bool{}
	for _, op := range e.operations {
		for _, path := range op.places {
			if text := path.String(); op.named && len(path) > 0 && !seen[text] {
				paths, seen[text] = append(paths, slices.Clone(path)), true
			}
		}
	}
	return paths
}

// Places lists where the edit puts a whole value and what it removes, each as far as it is literal.
// opaque says that jq or Go code may do either elsewhere.
func (e *Edit) Places() (sets, removes []object.Path, opaque bool) {
	for _, op := range e.operations {
		sets, removes, opaque = append(sets, op.sets...), append(removes, op.removes...), opaque || !op.named
	}
	return sets, removes, opaque
}

// RemovedOnConversion lists what the edit removes from every object, if it also sets .apiVersion by name.
func (e *Edit) RemovedOnConversion() (removed []object.Path) {
	sets, _, _ := e.Places()
	if !slices.ContainsFunc(sets, func(path object.Path) bool { return path.HasPrefix(object.Keys("apiVersion")) }) {
		return nil
	}
	var moved []object.Path
	for _, op := range e.operations {
		// jq may copy the value before it is removed, and would find none at a version that lacks it.
		if !op.named {
			break
		}
		if len(op.sets) > 0 { // So would a rename.
			moved = append(moved, op.removes...)
		}
		for _, path := range op.removesAll {
			if !slices.ContainsFunc(moved, func(from object.Path) bool { return from.HasPrefix(path) || path.HasPrefix(from) }) {
				removed = append(removed, path)
			}
		}
	}
	return removed
}

// Renames lists the renames between paths of keys and "[]".
func (e *Edit) Renames() []object.Rename {
	var renames []object.Rename
	for _, op := range e.operations {
		renames = append(renames, op.renames...)
	}
	return renames
}

// MayTouchStatus is false only if the edit cannot change .status.
func (e *Edit) MayTouchStatus() bool {
	for _, op := range e.operations {
		for _, path := range op.places {
			if len(path) == 0 || path[0].Is != object.IsKey || path[0].Key == "status" {
				return true
			}
		}
	}
	return false
}

// SetsOnlyVersion reports an edit that gives .apiVersion a value, and does nothing else.
func (e *Edit) SetsOnlyVersion() bool {
	return !slices.ContainsFunc(e.operations, func(op Operation) bool {
		return len(op.places) != 1 || !slices.Equal(op.places[0], object.Keys("apiVersion"))
	})
}

// VersionAfter returns the apiVersion that the edit gives an object that is only a type and a name.
// An operation that fails on so little is passed over.
func (e *Edit) VersionAfter(ctx context.Context, env Env, stub object.Object) string {
	for _, op := range e.operations {
		if result, err := op.apply(ctx, env, stub); err == nil && result.APIVersion() != "" {
			stub = result
		}
	}
	return stub.APIVersion()
}

// Vacated lists the places that no object has after the edit: those of a rename, and of a remove with no filter.
func (e *Edit) Vacated() (places []object.Path) {
	for _, op := range e.operations {
		places = append(places, op.removesAll...)
		for _, rename := range op.renames {
			places = append(places, rename.From)
		}
		// It may fill one again, as a rename into itself does.
		for _, set := range op.sets {
			places = slices.DeleteFunc(places, set.HasPrefix)
		}
	}
	return places
}

// Removed lists what remove names, each as far as it is literal.
func (e *Edit) Removed() (places []object.Path) {
	for _, op := range e.operations {
		if len(op.sets) == 0 {
			places = append(places, op.removes...)
		}
	}
	return places
}
