package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/state"
)

// replacement is one object on its way. Each stage looks at the cluster first, so it can start from any record.
type replacement struct {
	*Handover
	state.Intent
	slot    *state.Slot
	resumed bool
	// settled says that the record is no longer needed, though run failed.
	settled bool
}

func (r *replacement) save(ctx context.Context) error { return r.slot.Save(ctx, r.Intent) }

func (r *replacement) run(ctx context.Context) error {
	if r.Deleting {
		if err := r.recallDelete(ctx); err != nil {
			return err
		}
	}
	// A copy comes first, so that children go from one owner to the next and are never without.
	if r.moves() && !r.Deleting {
		if err := r.copy(ctx); err != nil {
			return err
		}
	}
	if r.moves() || r.ReplacementUID == "" {
		if err := r.deleteOriginal(ctx); err != nil {
			return r.giveUp(ctx, err)
		}
		if err := r.release(ctx); err != nil {
			return err
		}
	}
	var refusal error
	if r.ReplacementUID == "" {
		err := r.create(ctx)
		if r.settled = isNamespaceGone(err, r.Original.Namespace()); r.settled {
			r.Env.Findings.Warn("deleted-meanwhile", r.Original.String(), "", "its namespace was deleted while it was being replaced, so it was not created again")
			return kube.ErrGone
		}
		if fault.OneObject(err) && !errors.Is(err, errInTheWay) {
			refusal, r.Replacement = err, r.Original.Unassigned()
			err = r.create(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := r.complete(ctx); err != nil || refusal == nil {
		return err
	}
	r.settled = true
	return fmt.Errorf("its replacement was refused, so it was created again as it was: %w", refusal)
}

// recallDelete deals with an earlier run's delete that has not landed, so that the original is anyone's to keep again.
// That delete may still be on its way, and would then pass for someone else's. Giving the finalizers back changes
// the resourceVersion, which its precondition notices.
func (r *replacement) recallDelete(ctx context.Context) error {
	_, err := r.onOriginal(ctx, func(item kube.Item) error {
		if item.Terminating() {
			return nil
		}
		if hasFinalizer(item.Object, hold) {
			if _, err := r.From.Overwrite(ctx, item, withFinalizers(item.Object, r.ownFinalizers(item.Object)), false); err != nil {
				return err
			}
		}
		return r.markDeleting(ctx, false)
	})
	return err
}

// readOriginal returns the original, which does not exist once another object has its name.
func (r *replacement) readOriginal(ctx context.Context) (kube.Item, error) {
	item, err := r.From.Get(ctx, r.Original.Namespace(), r.Original.Name())
	if item.UID() != r.Original.UID() {
		item = kube.Item{}
	}
	return item, err
}

// onOriginal calls work on the original until there is no conflict, and reports whether it was still there.
func (r *replacement) onOriginal(ctx context.Context, work func(kube.Item) error) (found bool, err error) {
	read := func() (kube.Item, error) {
		found = false
		return r.readOriginal(ctx)
	}
	item, err := read()
	if err != nil || !item.Exists() {
		return false, err
	}
	err = kube.RetryOnConflict(ctx, item, read, func(item kube.Item) error {
		err := work(item)
		found = !errors.Is(err, kube.ErrGone)
		return err
	})
	return found, err
}

func (r *replacement) copy(ctx context.Context) error {
	original, err := r.readOriginal(ctx)
	if err != nil || !original.Exists() || original.Terminating() {
		return err // deleteOriginal deals with that.
	}
	target, err := r.To.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name())
	if err != nil {
		return err
	}
	if r.ReplacementUID == "" && !target.Exists() && original.ResourceVersion() != r.Original.ResourceVersion() {
		err := r.checkSelected(ctx, original.Object)
		if r.settled = fault.OneObject(err); err != nil {
			return err
		}
	}
	if r.ReplacementUID == "" || target.UID() != r.ReplacementUID {
		if err := r.create(ctx); err != nil {
			r.settled = fault.OneObject(err)
			return err
		}
	}
	if err := r.copyStatus(ctx); err != nil || r.Adopt == nil {
		return err
	}
	return r.Adopt(ctx, r.Original, r.Replacement.With(object.Keys("metadata", "uid"), r.ReplacementUID))
}

var (
	// errDeletedByOthers says that someone else deleted the original before we did.
	errDeletedByOthers = errors.New("someone else deleted it")
	// errPassedOver says that someone has changed the original so that the step would leave it alone.
	errPassedOver = fault.Refusedf("it is no longer to be replaced")
)

func (r *replacement) deleteOriginal(ctx context.Context) error {
	found, err := r.onOriginal(ctx, func(item kube.Item) (err error) {
		if item.Terminating() {
			if r.Deleting {
				return nil
			}
			return errDeletedByOthers
		}
		if err := r.refresh(ctx, item.Object); err != nil {
			return err
		}
		// On a second try the copy was looked at a moment ago, and nothing must slow the delete: see swapFinalizers.
		firstTry := !hasFinalizer(item.Object, hold)
		if item, err = r.swapFinalizers(ctx, item); err != nil {
			return err
		}
		if err := r.markDeleting(ctx, true); err != nil {
			return err
		}
		if r.moves() && firstTry {
			if err := r.checkCopy(ctx); err != nil {
				return cmp.Or(r.markDeleting(ctx, false), err)
			}
		}
		err = r.From.Delete(ctx, item.Object, metav1.DeletePropagationOrphan)
		if kube.Code(err) != 0 && kube.Code(err) < 500 && !kube.MayHaveWritten(err) {
			if err := r.markDeleting(ctx, false); err != nil {
				return err
			}
		}
		return err
	})
	if err == nil && !found && !r.Deleting {
		return errDeletedByOthers
	}
	return err
}

// checkCopy refuses to delete an original that is the only one of the two again.
func (r *replacement) checkCopy(ctx context.Context) error {
	item, err := r.To.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name())
	if err == nil && (item.UID() != r.ReplacementUID || item.Terminating()) {
		return fault.Refusedf("someone deleted its copy at %s, so it was kept. If a GitOps tool prunes that, migrate Git first", r.Replacement.APIVersion())
	}
	return err
}

// swapFinalizers leaves the original with our finalizer alone. Its controller may put its own back,
// until the delete, whose precondition notices that.
func (r *replacement) swapFinalizers(ctx context.Context, item kube.Item) (kube.Item, error) {
	if object.Equal(finalizers(item.Object), []any{hold}) {
		return item, nil
	}
	// A controller that has done so once is quicker than saving a record, so the delete must follow at once.
	if hasFinalizer(item.Object, hold) {
		if err := r.markDeleting(ctx, true); err != nil {
			return item, err
		}
	}
	item, err := r.From.Update(ctx, item, withFinalizers(item.Object, []any{hold}))
	if err == nil {
		err = checkSwapped(item.Object)
	}
	if err != nil {
		return item, cmp.Or(r.markDeleting(ctx, false), err)
	}
	return item, nil
}

func (r *replacement) markDeleting(ctx context.Context, deleting bool) error {
	if r.Deleting == deleting {
		return nil
	}
	r.Deleting = deleting
	return r.save(ctx)
}

// giveUp leaves the original as it was found, where we have not deleted it and never will.
func (r *replacement) giveUp(ctx context.Context, cause error) error {
	deleted := errors.Is(cause, errDeletedByOthers)
	if r.Deleting || !deleted && !fault.OneObject(cause) {
		return cause
	}
	_, err := r.onOriginal(ctx, func(item kube.Item) error {
		if !hasFinalizer(item.Object, hold) {
			return nil
		}
		list := r.ownFinalizers(item.Object)
		if item.Terminating() { // It can take no finalizer back.
			list = slices.DeleteFunc(slices.Clone(finalizers(item.Object)), func(name any) bool { return name == hold })
			if skipped := finalizers(r.Original); len(skipped) > 0 {
				r.Env.Findings.Warn("finalizers-skipped", item.String(), finalizersPath.String(),
					fmt.Sprintf("someone deleted it while its finalizers %v were off. Clean up what they stand for", skipped))
			}
		}
		_, err := r.From.Overwrite(ctx, item, withFinalizers(item.Object, list), false)
		return err
	})
	if err == nil && !deleted {
		err = r.restoreOwners(ctx)
	}
	switch {
	case err != nil:
		return err
	case !deleted:
		r.settled = !r.moves()
		return cause
	case r.moves():
		if err := r.dropCopy(ctx); err != nil {
			return err
		}
	}
	r.settled = true
	return kube.ErrGone
}

// restoreOwners gives the original's finalizers back to their managers. The write that put them back made them ours.
func (r *replacement) restoreOwners(ctx context.Context) error {
	_, err := r.onOriginal(ctx, func(item kube.Item) (err error) {
		entries := managedfields.Merged(slices.Concat(managedfields.Entries(r.Original), notOurs(managedfields.Entries(item.Object))))
		if len(finalizers(r.Original)) > 0 && len(entries) > 0 && slices.Contains(managedfields.Of(item.Object, finalizersPath), kube.Manager) {
			_, err = r.From.Overwrite(ctx, item, managedfields.With(item.Object, entries), false)
		}
		return err
	})
	return err
}

// dropCopy follows a delete of the original that came in the middle of a move. After a kill, much time may have
// passed and the copy may be in use, so it is kept.
func (r *replacement) dropCopy(ctx context.Context) error {
	item, err := r.To.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name())
	if err != nil || !item.Exists() || r.Adopted {
		return err
	}
	if r.resumed {
		r.Env.Findings.Warn("copy-kept", item.String(), "", "the original was deleted while its move was interrupted. The copy was kept; delete it if it is not wanted")
		if r.ReplacementUID == "" && isOurs(item.Object) {
			r.ReplacementUID = item.UID()
		}
		return r.complete(ctx)
	}
	if item.UID() != r.ReplacementUID {
		return nil
	}
	// Nothing tells whether that delete was meant to take the children along.
	r.Env.Findings.Warn("deleted-meanwhile", r.Original.String(), "", "someone deleted it during its move, so its copy was deleted too. Its children were kept; delete them if they are not wanted")
	err = r.To.Delete(ctx, item.Without(object.Keys("metadata", "resourceVersion")), metav1.DeletePropagationOrphan)
	if errors.Is(err, kube.ErrGone) {
		return nil
	}
	return err
}

// release lets the original go, once the garbage collector has taken its children's references off.
func (r *replacement) release(ctx context.Context) error {
	var seen object.Object
	err := r.Env.Client.Await(ctx, func() error {
		_, err := r.onOriginal(ctx, func(item kube.Item) error {
			if hasFinalizer(item.Object, metav1.FinalizerOrphanDependents) {
				return kube.NotYet(errors.New("the garbage collector has not released its children. Check that kube-controller-manager runs"))
			}
			if err := r.refresh(ctx, item.Object); err != nil {
				return err
			}
			if seen = item.Object; hasFinalizer(item.Object, hold) {
				if _, err := r.From.Overwrite(ctx, item, withFinalizers(item.Object, nil), false); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		// A Pod, for one, outlives its finalizers.
		if item, err := r.readOriginal(ctx); err != nil || !item.Exists() {
			return err
		}
		return kube.NotYet(errors.New("it has not gone yet"))
	})
	if err != nil || seen == nil {
		return err
	}
	// The server checks the resourceVersion of the write that takes the last finalizer off, and then deletes by uid
	// alone. So another write can land in between, and only a watch tells of it.
	last, err := r.Env.Client.LastWrite(ctx, r.From.Resource, seen)
	if err != nil || !last.Exists() {
		return err
	}
	return r.refresh(ctx, last.Object)
}
