package write

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// update is one write, checked as far as can be done locally.
type update struct {
	base kube.Item
	// sent is the object as it goes out, and changes what differs in it apart from managedFields.
	sent    object.Object
	changes []object.Change
	// dropped holds the managedFields entries that the caller removes or relabels.
	dropped []object.Object
	options kube.Write
	// edit is nil for a change of our own.
	edit *Edit
}

// Update turns base into after, and returns what the server stored. base must come from Proven or Get.
// If the two are equal it stores the object again. Outside the mode Write, it returns what would be stored.
func (w *Writer) Update(ctx context.Context, base kube.Item, after object.Object) (kube.Item, error) {
	return w.Edit(ctx, base, after, nil)
}

// Edit is Update for a change that a user's edit made. Unless edit is nil, it may fail with ErrUnchanged.
func (w *Writer) Edit(ctx context.Context, base kube.Item, after object.Object, edit *Edit) (kube.Item, error) {
	u, err := w.prepare(ctx, base, after, edit)
	if err != nil {
		return kube.Item{}, err
	}
	expected := kube.Item{Object: w.schema.Default(u.sent)}
	if shape := shapeOf(u.changes); w.env.Mode != Write || w.needsRehearsal(u, shape) {
		if expected, err = w.rehearse(ctx, u, expected); err != nil {
			return expected, err
		}
		w.remember(shape)
	}
	if err := w.checkOutcome(ctx, u, expected.Object); err != nil || w.env.Mode != Write {
		return expected, err
	}
	stored := asStored(u, expected.Object)
	if err := w.announce(ctx, base, stored, w.implied(u, stored, expected.Object)...); err != nil {
		return kube.Item{}, err
	}
	written, err := w.commit(ctx, u)
	switch {
	case err != nil:
		return written, w.env.failed(base.Object, err)
	case written.Terminating() && len(written.List("metadata", "finalizers")) == 0:
		return written, nil // That write let the object go.
	}
	if managedfields.Erased(u.sent, written.Object) {
		if written, err = w.restoreOwners(ctx, u.sent, written); err != nil {
			return written, err
		}
	}
	if harm := w.judge(u, written.Object); harm != nil {
		return written, w.putBack(ctx, base.Object, written, strings.SplitN(harm.Error(), "\n", 2)[0])
	}
	return written, w.checkDropped(u, written.Object)
}

// Change reads an object, updates it to what change makes of it, and reports whether that differed.
func (w *Writer) Change(ctx context.Context, namespace, name string, change func(object.Object) object.Object) (changed bool, err error) {
	read := func() (kube.Item, error) { return w.Get(ctx, namespace, name) }
	item, err := read()
	if err != nil || !item.Exists() {
		return false, err
	}
	err = kube.RetryOnConflict(ctx, item, read, func(item kube.Item) (err error) {
		if after := change(item.Object); !object.Equal(after, item.Object) {
			_, err = w.Update(ctx, item, after)
			changed = err == nil || kube.MayHaveWritten(err)
		}
		return err
	})
	return changed, err
}

// Overwrite is Update with its precondition but none of its checks, for an object that we have just created
// or are about to delete.
func (w *Writer) Overwrite(ctx context.Context, base kube.Item, after object.Object, status bool) (kube.Item, error) {
	return send(ctx, w.env.Client, w.Resource, base, after, false, kube.Write{Status: status})
}

// Mutated reports whether admission may change this resource's updates.
func (w *Writer) Mutated() bool { return w.mutated }

// Touch stores an object again through its status subresource, which few admission webhooks watch.
// It cannot relabel managedFields.
func (w *Writer) Touch(ctx context.Context, base kube.Item) (kube.Item, error) {
	if w.env.Mode == Write {
		return w.touch(ctx, w.Resource, base, true)
	}
	_, err := w.env.Rehearse(w.safety, base.String(), func() error {
		_, err := send(ctx, w.env.Client, w.Resource, base, base.Object, false, kube.Write{DryRun: true, Status: true})
		return err
	})
	return base, err
}

// IsStatus reports whether a change must go to the status subresource.
func (w *Writer) IsStatus(change object.Change) bool {
	return w.Resource.HasStatus && change.Path[0].Key == "status"
}

// CheckEdit makes those checks of Edit that take no write, not even a dry-run.
func (w *Writer) CheckEdit(ctx context.Context, base kube.Item, after object.Object, edit *Edit) error {
	u, err := w.newUpdate(base, after, edit)
	if err != nil {
		return err
	}
	return w.checkOutcome(ctx, u, w.schema.Default(u.sent))
}

func (w *Writer) newUpdate(base kube.Item, after object.Object, edit *Edit) (update, error) {
	all := object.Diff(base.Object, after)
	u := update{base: base, sent: after, edit: edit}
	u.changes = slices.DeleteFunc(slices.Clone(all), func(change object.Change) bool { return change.Path.HasPrefix(managedfields.Path) })
	u.dropped = managedfields.Except(managedfields.Entries(base.Object), managedfields.Entries(after))
	u.options = kube.Write{Status: slices.ContainsFunc(all, w.IsStatus), Strict: len(u.changes) > 0}
	if u.options.Status && slices.ContainsFunc(all, func(change object.Change) bool { return !w.IsStatus(change) }) {
		return u, fault.Refusedf("the edit changes both status and the rest, which takes two writes that cannot be atomic. Split it into two steps")
	}
	if len(u.changes) == 0 {
		return u, nil
	}
	// One that is over the limit already shows that this cluster's is higher.
	if size := len(base.Raw) + growth(u.changes); size > maxStoredBytes && len(base.Raw) <= maxStoredBytes {
		return u, fault.Refusedf("the edit would make it about %d bytes, too large for etcd, which stores at most 1.5 MiB. Make the object or the edit smaller", size)
	}
	return u, w.checkLocally(u)
}

func (w *Writer) prepare(ctx context.Context, base kube.Item, after object.Object, edit *Edit) (update, error) {
	u, err := w.newUpdate(base, after, edit)
	if err != nil {
		return u, err
	}
	if w.detours() {
		if err := w.checkDetour(ctx, base, after); err != nil {
			return u, err
		}
	} else if w.def != nil && !u.options.Status && len(u.changes) > 0 {
		u.sent = w.Relabelled(after, w.def.Retired)
	}
	return u, nil
}

// Relabelled moves the managedFields entries of stale versions to this one, unless that would cost them a field.
//
// Entries at other versions are converted on every write, and erased if that fails. Relabelling them in the same write
// prevents it, where they own nothing that this version lacks. With no webhook no path can mean another, and the
// conversion fails on any field that the old version lacks.
func (w *Writer) Relabelled(obj object.Object, stale func(version string) bool) object.Object {
	if w.def == nil {
		return obj
	}
	relabelled, dead, err := managedfields.Relabeller{To: w.Resource.APIVersion, Schema: w.schema, Stale: stale}.Apply(obj)
	costless := !w.def.HasWebhook() || len(dead) == 0 && w.schema != nil
	// Entries of a version that the CRD lacks would be erased for certain.
	if err == nil && (costless || namesUnlisted(w.def, obj)) {
		return relabelled
	}
	return obj
}

func (w *Writer) send(ctx context.Context, u update, dryRun bool) (kube.Item, error) {
	u.options.DryRun = dryRun
	answer, err := send(ctx, w.env.Client, w.Resource, u.base, u.sent, w.exact() && !w.isPlanned(u.base), u.options)
	if errors.Is(err, errMismatch) {
		err = w.resolveMismatch(ctx, u.base, dryRun)
	}
	return answer, err
}

// asStored returns the changed object with each changed value as the server will hold it.
func asStored(u update, expected object.Object) object.Object {
	after := u.base.Apply(u.changes)
	for _, change := range u.changes {
		if value, ok := expected.Get(change.Path); ok {
			after = after.With(change.Path, value)
		} else if change.Path[len(change.Path)-1].Is == object.IsKey {
			after = after.Without(change.Path)
		}
	}
	return after
}

// implied lists the fields that the server adds to a built-in object along with a change. It may not be valid with those
// alone left, as a Deployment is not that has the strategy Recreate and a rolling update's limits.
func (w *Writer) implied(u update, after, expected object.Object) []object.Change {
	if w.def != nil || w.mutated || !w.env.Journalled {
		return nil
	}
	return slices.DeleteFunc(object.Diff(after, expected), func(more object.Change) bool {
		return !more.Added || more.Path[0].Key == "metadata" || w.IsStatus(more) != u.options.Status
	})
}

func namesUnlisted(def *crd.Definition, obj object.Object) bool {
	return slices.ContainsFunc(managedfields.Entries(obj), func(entry object.Object) bool { return !def.Lists(object.Version(entry.APIVersion())) })
}
