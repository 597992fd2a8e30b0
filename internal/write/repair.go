package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// repairTime is how long a repair may outlast a signal. It fits in a pod's default grace period.
const repairTime = 15 * time.Second

// resolveMismatch deals with a server whose copy of a proven object differs from it, so that the next try passes.
func (w *Writer) resolveMismatch(ctx context.Context, base kube.Item, dryRun bool) error {
	if w.gate == nil || w.Resource.APIVersion != w.gate.storage.APIVersion {
		return staleCacheError(w.Resource)
	}
	w.gate.staleCache.Store(true)
	fresh, err := w.gate.prove(ctx, base.Namespace(), base.Name(), nil)
	if err != nil {
		return err
	}
	// A dry-run converts afresh, so the cache is not what it met.
	if !kube.SameRevision(fresh, base) || dryRun {
		return kube.ErrConflict
	}
	cached, err := w.env.Client.GetCached(ctx, w.Resource, base.Namespace(), base.Name())
	if err != nil {
		return err
	}
	if !kube.SameRevision(cached, fresh) || object.Equal(cached.Object, fresh.Object) {
		return kube.ErrConflict
	}
	// Two views of one revision differ, so the object is not stored at the storage version. With a single old
	// version it is stored in that one, whose cache holds the truth: a write there converts afresh.
	if len(w.gate.served) != 1 || len(w.gate.unserved) > 0 {
		return staleCacheError(w.Resource)
	}
	if err := w.gate.checkSteady(ctx, fresh, "stale cache"); err != nil {
		return err
	}
	if _, err := w.touch(ctx, kube.ResourceOf(w.def, w.gate.served[0]), fresh, false); err != nil {
		return err
	}
	return kube.ErrConflict
}

// touch stores an object again with no change, through a request that cannot erase managedFields: an apply fails
// where a patch would erase them. It cannot test what is stored, so that is checked afterwards against proven.
func (w *Writer) touch(ctx context.Context, via kube.Resource, proven kube.Item, status bool) (kube.Item, error) {
	if err := w.announce(ctx, proven, proven.Object); err != nil {
		return kube.Item{}, err
	}
	ctx, cancel := Outlast(ctx)
	defer cancel()
	// The uid keeps an apply from creating the object if it has been deleted.
	metadata := map[string]any{"name": proven.Name(), "uid": proven.UID(), "resourceVersion": proven.ResourceVersion()}
	kind, patch := types.ApplyPatchType, object.JSON(object.Object{"apiVersion": via.APIVersion, "kind": via.Kind, "metadata": metadata})
	if len(proven.ManagedFields()) == 0 { // An apply would start tracking owners, and a patch has none to erase.
		kind, patch = types.JSONPatchType, jsonPatch(proven, nil, false)
	}
	written, err := w.env.Client.Patch(ctx, via, proven.Object, kind, patch, kube.Write{Status: status})
	if err != nil {
		return kube.Item{}, w.env.failed(proven.Object, w.env.Client.Explain(ctx, via, proven.Object, err))
	}
	if via.APIVersion != w.Resource.APIVersion {
		stored, err := w.env.Client.Get(ctx, w.Resource, proven.Namespace(), proven.Name())
		if err != nil || !kube.SameRevision(stored, written) {
			return stored, err
		}
		written = stored
	}
	if lost := w.rules.Lost(proven.Object, written.Object); len(lost) > 0 {
		return written, w.putBack(ctx, proven.Object, written, "storing it again dropped "+compare.Paths(lost))
	}
	return written, nil
}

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
	changes := slices.DeleteFunc(object.Diff(written.Object, original), func(change object.Change) bool { return object.IsAssigned(change.Path) })
	current := written
	for _, status := range []bool{false, true} {
		part := slices.DeleteFunc(slices.Clone(changes), func(change object.Change) bool { return w.IsStatus(change) != status })
		if len(part) == 0 {
			continue
		}
		var err error
		if current, err = w.amend(ctx, current, status, func(obj object.Object) object.Object {
			reverted, _ := obj.Rebase(part)
			return reverted
		}); errors.Is(err, kube.ErrGone) {
			return fault.Fatalf("%s. Someone has deleted it since. Check the webhooks for this kind, then run again", harm)
		} else if err != nil {
			return fault.Fatalf("%s, and putting it back failed: %s. Restore the object from a backup", harm, err.Error())
		}
	}
	if lost := w.rules.Lost(original, current.Object); len(lost) > 0 {
		return fault.Fatalf("%s, and the server does not take %s back. Restore the object from a backup", harm, compare.Paths(lost))
	}
	if err := w.handBack(ctx, original, current); err != nil && !errors.Is(err, kube.ErrGone) {
		return fault.Fatalf("%s. The values were put back, but not who owns them: %s", harm, err.Error())
	}
	return fault.Fatalf("%s. It was put back as it was. Check the webhooks for this kind, then run again", harm)
}

// handBack returns the fields that a revert took over to their managers, unless somebody has changed the object since.
func (w *Writer) handBack(ctx context.Context, original object.Object, current kube.Item) error {
	entries := managedfields.Entries(original)
	if len(entries) == 0 || object.Equal(original.ManagedFields(), current.ManagedFields()) {
		return nil
	}
	current, err := w.amend(ctx, current, false, func(obj object.Object) object.Object {
		if !object.Equal(compare.Content(obj), compare.Content(original)) {
			return obj
		}
		return managedfields.With(obj, entries)
	})
	if err == nil && managedfields.Erased(original, current.Object) {
		_, err = w.restoreOwners(ctx, original, current)
	}
	return err
}

// amend makes an unchecked write for a repair, and returns the last view of the object. It fails with kube.ErrGone
// if someone has deleted that.
func (w *Writer) amend(ctx context.Context, item kube.Item, status bool, change func(object.Object) object.Object) (kube.Item, error) {
	uid, outcome := item.UID(), kube.ErrGone
	reread := func() (kube.Item, error) { return w.env.Client.Get(ctx, w.Resource, item.Namespace(), item.Name()) }
	err := kube.RetryOnConflict(ctx, item, reread, func(current kube.Item) error {
		if current.UID() != uid {
			return kube.ErrGone
		}
		written, err := w.Overwrite(ctx, current, change(current.Object), status)
		if err == nil {
			item, outcome = written, nil
		}
		return err
	})
	return item, cmp.Or(err, outcome)
}

// commit really sends an update. Where the server must convert managedFields, and so may erase them, the outcome
// has to be seen: also when the step is stopped meanwhile, or when the answer is lost.
func (w *Writer) commit(ctx context.Context, u update) (kube.Item, error) {
	if w.def == nil || !slices.ContainsFunc(managedfields.Entries(u.sent), func(entry object.Object) bool { return entry.APIVersion() != w.Resource.APIVersion }) {
		return w.send(ctx, u, false)
	}
	if ctx.Err() != nil {
		return kube.Item{}, context.Cause(ctx)
	}
	const answerTime = 3 * time.Second
	sending, cancel := outlastBy(ctx, answerTime)
	defer cancel()
	written, err := w.send(sending, u, false)
	if code := kube.Code(err); err == nil || code/100 == 4 && !kube.MayHaveWritten(err) {
		return written, err
	}
	reading, cancel := outlastBy(ctx, answerTime)
	defer cancel()
	// One try: a read that the webhook fails is of an object that was not stored again.
	now, readErr := w.env.Client.Once().Get(reading, w.Resource, u.base.Namespace(), u.base.Name())
	if readErr == nil && now.UID() == u.base.UID() && managedfields.Erased(u.sent, now.Object) {
		if _, err := w.restoreOwners(ctx, u.sent, now); err != nil {
			return now, err
		}
	}
	return written, err
}

// restoreOwners puts back the managedFields that the server erased because a conversion failed during a write.
// They hold only while the webhook works. Relabelled they need no conversion, so that is the last resort.
func (w *Writer) restoreOwners(ctx context.Context, sent object.Object, written kube.Item) (kube.Item, error) {
	const tries = 8
	step := ctx
	ctx, cancel := Outlast(ctx)
	defer cancel()
	entries := managedfields.Entries(sent)
	for try, last := 0, false; !last; try++ {
		// Once the step is stopped, time is short.
		if last = try == tries || try > 0 && step.Err() != nil; last {
			all := managedfields.Relabeller{To: w.Resource.APIVersion, Schema: w.schema, Stale: func(string) bool { return true }, Renamed: w.safety.Renamed}
			relabelled, _, err := all.Apply(sent)
			if err != nil {
				return written, fault.Refusedf("%w", err)
			}
			entries = managedfields.Entries(relabelled)
			w.env.Findings.Warn("managed-fields-relabelled", sent.String(), "", fmt.Sprintf(
				"conversion failed during the write, so all managedFields were relabelled to %s to keep them", w.Resource.Version()))
		}
		var err error
		written, err = w.amend(ctx, written, false, func(obj object.Object) object.Object {
			return managedfields.With(obj, append(slices.Clone(entries), managedfields.Entries(obj)...))
		})
		if err == nil && len(written.ManagedFields()) > 0 || errors.Is(err, kube.ErrGone) {
			return written, err
		}
		if err = fault.Join(err, kube.Pause(ctx)); err != nil {
			return written, fault.Fatalf("the server erased its managedFields, and putting them back failed: %s", err.Error())
		}
	}
	return written, fault.Fatalf("the server erased its managedFields and does not take them back. Check that the object fits the schema")
}

// staleCacheError is for a watch cache that holds another conversion than the webhook gives now.
func staleCacheError(r kube.Resource) error {
	return fault.Fatalf("the API server's cache holds an outdated conversion of it, which a write would store. "+
		"Change anything in the spec of CRD %s (a description will do) or restart the API server, then run again", r.GroupResource())
}
