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
)

// Creatable returns the part of an object that a create stores.
func (w *Writer) Creatable(obj object.Object) object.Object {
	obj = obj.Unassigned().Without(managedfields.Path)
	if w.Resource.HasStatus {
		obj = obj.Without(object.Keys("status"))
	}
	return obj
}

// Lacks lists what an existing object lacks of a wanted one.
func (w *Writer) Lacks(want, have object.Object) []object.Leaf {
	return slices.DeleteFunc((compare.Tolerance{Typed: w.def == nil}).Lacks(want, have), func(leaf object.Leaf) bool { return leaf.Path.Under(w.safety.Ignore) })
}

// ValidateCreate checks an object against the schema alone, and returns it as it would be stored.
func (w *Writer) ValidateCreate(ctx context.Context, obj object.Object) (object.Object, error) {
	expected, err := w.checkCreate(obj)
	if err != nil {
		return nil, err
	}
	return expected, w.validate(ctx, nil, expected)
}

func (w *Writer) checkCreate(obj object.Object) (object.Object, error) {
	pruned, err := w.prune(obj)
	if err != nil {
		return nil, err
	}
	if size := len(object.JSON(obj)); size > maxStoredBytes {
		return nil, fault.Refusedf("it would be %d bytes, and etcd stores at most 1.5 MiB. Make it smaller", size)
	}
	return w.schema.Default(pruned), nil
}

// RehearseCreate finds out, as far as a dry-run can, whether the server would store all of an object.
// It returns what would be stored. kube.ErrExists comes only after validation and admission have passed.
func (w *Writer) RehearseCreate(ctx context.Context, obj object.Object) (object.Object, error) {
	expected, err := w.checkCreate(obj)
	if err != nil {
		return nil, err
	}
	obj = w.Creatable(w.schema.Prune(obj))
	var answer kube.Item
	ran, err := w.env.Rehearse(w.safety, obj.String(), func() (err error) {
		answer, err = w.env.Client.Create(ctx, w.Resource, obj, kube.Write{DryRun: true, Strict: true})
		return err
	})
	switch {
	case kube.IsConflict(err):
		return expected, kube.ErrExists
	case err != nil:
		return expected, err
	case !ran:
		return expected, w.validate(ctx, nil, expected)
	}
	if lacking := w.Lacks(obj, answer.Object); len(lacking) > 0 {
		return nil, fault.Refusedf("the server would drop or override %s. Check the path, and any mutating webhook for this kind", compare.Paths(lacking))
	}
	return answer.Object, nil
}

// Create really creates an object, without its status where that is a subresource. Rehearse it first.
func (w *Writer) Create(ctx context.Context, obj object.Object) (kube.Item, error) {
	if err := w.env.Announce(ctx, nil, obj); err != nil {
		return kube.Item{}, err
	}
	created, err := w.env.Client.Create(ctx, w.Resource, w.Creatable(w.schema.Prune(obj)), kube.Write{Strict: true})
	if kube.IsConflict(err) {
		return created, fmt.Errorf("%w: %w", kube.ErrExists, err)
	}
	return created, err
}
