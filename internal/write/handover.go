package write

import (
	"context"
	"errors"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// handOver follows an edit. The server gives every field that a write changes to the writer, whatever managedFields
// that sends, so only a write that changes nothing else can give them on.
func (w *Writer) handOver(ctx context.Context, p *Prediction, written kube.Item) (kube.Item, error) {
	if len(p.changes) == 0 || !object.Equal(p.Base.ManagedFields(), p.After.ManagedFields()) { // The edit names the owners itself.
		return written, nil
	}
	ctx, cancel := Outlast(ctx)
	defer cancel()
	before := managedfields.FollowOwners(managedfields.With(p.source, managedfields.Entries(p.sent)), written.Object)
	reshape := managedfields.Reshape{Before: before, After: written.Object, From: w.Schema, To: w.Schema}
	if p.Redo != nil {
		reshape.Probe = func(objs []object.Object) ([]object.Object, error) {
			results := make([]object.Object, len(objs))
			for i, obj := range objs {
				if result, err := p.Redo(ctx, obj); err == nil { // An edit may well refuse a value that is made up.
					results[i] = result
				}
			}
			return results, nil
		}
	}
	handover, err := reshape.Edited(kube.Manager)
	if handover != nil {
		w.env.SaveOutcomes(ctx)
		uid := written.UID()
		reread := func() (kube.Item, error) { return w.env.Client.Get(ctx, w.Resource, p.Base.Namespace(), p.Base.Name()) }
		err = kube.RetryOnConflict(ctx, written, reread, func(current kube.Item) error {
			after, err := handover.Apply(current.Object)
			if err != nil || current.UID() != uid || object.Equal(after, current.Object) {
				return err
			}
			stored, err := w.Write(ctx, Request{Base: current, After: after, OwnersOnly: true, FollowUp: true, Unpredicted: true})
			if err == nil {
				written = stored
			}
			return err
		})
	}
	return written, w.warnIfKept(written, err)
}

// revokeCredit follows a write that was to change only who owns what. The server credits its writer with each default
// that the stored object lacked, and a field that we own keeps its parent from being removed.
func (w *Writer) revokeCredit(ctx context.Context, p *Prediction, written kube.Item) (kube.Item, error) {
	credit := managedfields.Credited(p.sent, written.Object)
	if credit == nil {
		return written, nil
	}
	ctx, cancel := Outlast(ctx)
	defer cancel()
	written, err := w.amend(ctx, written, credit.Revoke)
	if err == nil && managedfields.Erased(p.sent, written.Object) {
		written, err = w.restoreManagedFields(ctx, p.sent, written)
	}
	return written, w.warnIfKept(written, err)
}

// warnIfKept fails only on harm. The first write has landed, and another run would find nothing to do.
func (w *Writer) warnIfKept(written kube.Item, err error) error {
	if errors.Is(err, ErrNotWhole) || fault.IsDamage(err) {
		return err
	}
	if err != nil && !errors.Is(err, kube.ErrGone) {
		w.env.Findings.Warn("ownership-kept", written.String(), "", "it is stored, but the write that hands the changed fields on to their managers failed: "+
			fault.Cut(err.Error(), 300)+". They belong to `upgrade`, so an apply that leaves one out does not remove it")
	}
	return nil
}
