package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
)

// repairTime is how long a repair may outlast a signal. It fits in a pod's default grace period.
const repairTime = 15 * time.Second

// Outlast returns a context that ends repairTime after ctx does.
func Outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	return outlastBy(ctx, repairTime)
}

func outlastBy(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(d, func() { cancel(context.Cause(ctx)) }) })
	return longer, func() { stop(); cancel(nil) }
}

// putBack reverts a write that did harm which no check foresaw, and returns the error that stops the step.
func (w *Writer) putBack(ctx context.Context, original object.Object, written kube.Item, harm string) error {
	ctx, cancel := Outlast(ctx)
	defer cancel()
	changes := slices.DeleteFunc(object.DiffFields(written.Object, original), func(change object.Change) bool {
		return object.IsAssigned(change.Path)
	})
	current := written
	for _, part := range w.Resource.SplitStatus(changes) {
		var err error
		current, err = w.amend(ctx, current, func(obj object.Object) object.Object {
			reverted, _ := obj.Rebase(part, w.Schema.ListType)
			return reverted
		})
		if errors.Is(err, kube.ErrGone) {
			return fault.Fatalf("%s. Someone has deleted it since. Check the webhooks for this kind, then run again", harm)
		}
		if err != nil {
			return fault.Damagef("%s, and putting it back failed: %s. Restore the object from a backup", harm, err.Error())
		}
	}
	found := w.tolerance.Answer(original, original, current.Object)
	if lost := slices.Concat(found.Dropped, withoutStamps(found.Overwritten, original)); len(lost) > 0 {
		// There may be no other copy of them.
		for i := 0; i < min(len(lost), 100) && !original.IsSecret() && !redact.Withheld(ctx); i++ {
			w.env.Client.Log.Error("a value was lost", "object", original.String(), "path", lost[i].Path.String(), "value", string(object.Readable(lost[i].Value)))
		}
		return fault.Damagef("%s, and the server does not take %s back. Restore the object from a backup", harm, compare.Paths(lost))
	}
	if err := w.handBack(ctx, original, current); err != nil && !errors.Is(err, kube.ErrGone) {
		return fault.Damagef("%s. The values were put back, but not who owns them: %s", harm, err.Error())
	}
	return fault.Fatalf("%s. It was put back as it was. Check the webhooks for this kind, then run again", harm)
}

// handBack returns the fields that a revert took over to their managers, unless somebody has changed the object since.
func (w *Writer) handBack(ctx context.Context, original object.Object, current kube.Item) error {
	entries := managedfields.Entries(original)
	if len(entries) == 0 || object.Equal(original.ManagedFields(), current.ManagedFields()) {
		return nil
	}
	current, err := w.amend(ctx, current, func(obj object.Object) object.Object {
		if !object.Equal(compare.Content(obj), compare.Content(original)) {
			return obj
		}
		return managedfields.With(obj, entries)
	})
	if err == nil && managedfields.Erased(original, current.Object) {
		_, err = w.restoreManagedFields(ctx, original, current)
	}
	return err
}

// amend makes one write of a repair, and returns the last view of the object for the caller to judge. It fails with
// kube.ErrGone if someone has deleted that.
func (w *Writer) amend(ctx context.Context, item kube.Item, change func(object.Object) object.Object) (kube.Item, error) {
	uid, outcome := item.UID(), kube.ErrGone
	reread := func() (kube.Item, error) { return w.env.Client.Get(ctx, w.Resource, item.Namespace(), item.Name()) }
	err := kube.RetryOnConflict(ctx, item, reread, func(current kube.Item) error {
		if current.UID() != uid {
			return kube.ErrGone
		}
		var err error
		written := current
		if after := change(current.Object); !object.Equal(after, current.Object) {
			status := slices.ContainsFunc(object.Diff(current.Object, after), w.Resource.IsStatus)
			written, err = w.patch(ctx, current, after, false, kube.Write{Status: status})
		}
		if err == nil {
			item, outcome = written, nil
		}
		return err
	})
	return item, cmp.Or(err, outcome)
}

// restoreManagedFields puts back the managedFields that the server erased because a conversion failed during a write.
// They hold only while the webhook works. Relabelled they need no conversion, so that is the last resort.
func (w *Writer) restoreManagedFields(ctx context.Context, sent object.Object, written kube.Item) (kube.Item, error) {
	const tries = 8
	step := ctx
	ctx, cancel := Outlast(ctx)
	defer cancel()
	entries := managedfields.Entries(sent)
	for try, last := 0, false; !last; try++ {
		// Once the step is stopped, time is short.
		last = try == tries || try > 0 && step.Err() != nil
		if last {
			all := managedfields.Relabeller{To: w.Resource.APIVersion, Schema: w.Schema, Stale: func(string) bool { return true }, Renamed: w.safety.Renamed}
			relabelled, _, err := all.Apply(sent)
			if err != nil {
				return written, fault.Refusedf("%w", err)
			}
			entries = managedfields.Entries(relabelled)
			w.env.Findings.Warn("managed-fields-relabelled", sent.String(), "", fmt.Sprintf(
				"conversion failed during the write, so all managedFields were relabelled to %s to keep them", w.Resource.Version()))
		}
		var err error
		written, err = w.amend(ctx, written, func(obj object.Object) object.Object {
			return managedfields.With(obj, append(slices.Clone(entries), managedfields.Entries(obj)...))
		})
		if err == nil && len(written.ManagedFields()) > 0 || errors.Is(err, kube.ErrGone) {
			return written, err
		}
		if err = fault.Join(err, kube.Pause(ctx)); err != nil {
			return written, fault.Damagef("the server erased its managedFields, and putting them back failed: %s", err.Error())
		}
	}
	return written, fault.Damagef("the server erased its managedFields and does not take them back. Check that the object fits the schema")
}
