package write

import (
	"context"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// Backup keeps objects as they were before their first write.
type Backup interface {
	// Save takes the views of one object, the oldest first, and whether it is about to be deleted.
	Save(views []object.Object, going bool) error
	// Retract says that someone else changed this revision of an object before our write of it could land.
	Retract(obj object.Object)
}

// failed notes the error of a write that was announced, and returns it.
func (e *Env) failed(base object.Object, err error) error {
	if e.Backup != nil && errors.Is(err, kube.ErrConflict) && !kube.MayHaveWritten(err) {
		e.Backup.Retract(base)
	}
	return err
}

// Announce calls Backup and Before, if this write is real.
func (e *Env) Announce(ctx context.Context, before, after object.Object) error {
	return e.announce(ctx, before, after, nil, func() ([]object.Object, error) { return []object.Object{before}, nil })
}

// announce is Env.Announce for an update. What the write drops or moves may show only at an older version,
// so a backup gets that view first.
func (w *Writer) announce(ctx context.Context, base kube.Item, after object.Object, implied ...object.Change) error {
	return w.env.announce(ctx, base.Object, after, implied, func() ([]object.Object, error) { return w.fullerViews(ctx, base) })
}

// announce asks for the views of before only if there is a backup, as they may cost requests.
func (e *Env) announce(ctx context.Context, before, after object.Object, implied []object.Change, viewsOfBefore func() ([]object.Object, error)) error {
	if e.Forbid != nil || e.Mode != Write {
		return e.Forbid
	}
	if e.Backup != nil && before != nil {
		views, err := viewsOfBefore()
		if err == nil {
			err = e.Backup.Save(views, after == nil)
		}
		if err != nil {
			return err
		}
	}
	if e.Before == nil {
		return nil
	}
	return e.Before(ctx, before, after, implied)
}

// fullerViews returns the views of an object that together hold all that can be read of it.
func (w *Writer) fullerViews(ctx context.Context, base kube.Item) ([]object.Object, error) {
	if w.def == nil {
		return []object.Object{base.Object}, nil
	}
	var views []object.Object
	needsBase := true
	for _, version := range w.def.OldStored() {
		// The gate has shown that a webhook drops nothing but what is ignored.
		mayHoldMore := len(w.safety.Ignore) > 0
		if !w.def.HasWebhook() {
			mayHoldMore = len(dropped(w.def, version, w.Resource.Version(), Safety{})) > 0
		}
		if !mayHoldMore || version == w.Resource.Version() || !w.def.Serves(version) {
			continue
		}
		view, err := w.viewAt(ctx, version, base)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(compare.Tolerance{}.Lost(view.Object, base.Object), func(leaf object.Leaf) bool {
			return !w.def.HasWebhook() || leaf.Path.Under(w.safety.Ignore)
		}) {
			views = append(views, view.Object)
			needsBase = needsBase && len(compare.Tolerance{}.Lost(base.Object, view.Object)) > 0
		}
	}
	if needsBase {
		views = append(views, base.Object)
	}
	return views, nil
}
