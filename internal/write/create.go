package write

import (
	"context"
	"fmt"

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

// Lacks lists what an existing object lacks of one that is to be created.
func (w *Writer) Lacks(want, have object.Object) []object.Leaf {
	return w.tolerance.Lacks(w.Creatable(want), have)
}

// predictCreate finds out whether the server would store all of an object. kube.ErrExists comes only after validation
// and admission have passed.
func (w *Writer) predictCreate(ctx context.Context, p *Prediction, depth Depth) (err error) {
	if p.Expected, err = p.underSchema(); err != nil {
		return err
	}
	if size := len(object.JSON(p.After)); size > maxStoredBytes {
		return fault.Refusedf("it would be %d bytes, and etcd stores at most 1.5 MiB. Make it smaller", size)
	}
	if depth == SchemaOnly {
		return p.validate(ctx)
	}
	answer, err := w.dryRun(ctx, p)
	if err != nil || answer == nil {
		return err
	}
	if lacking := w.Lacks(w.Schema.Prune(p.After), answer); len(lacking) > 0 {
		return fault.Refusedf("the server would drop or override %s. Check the path, and any mutating webhook for this kind", compare.Paths(lacking))
	}
	p.Expected = answer
	return nil
}

// sendCreate leaves out status where that is a subresource.
func (w *Writer) sendCreate(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	created, err := w.env.Client.Create(ctx, w.Resource, w.Creatable(w.Schema.Prune(p.After)), kube.Write{DryRun: dryRun, Strict: true})
	if kube.IsConflict(err) {
		err = fmt.Errorf("%w: %w", kube.ErrExists, err)
	}
	return created, err
}
