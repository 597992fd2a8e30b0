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
	"github.com/upgrade/upgrade/internal/write"
)

// recallDelete deals with an earlier run's delete that has not landed, so that the original is anyone's to keep again.
// That delete may still be on its way, and would then pass for someone else's. Giving the finalizers back changes
// the resourceVersion, which its precondition notices.
func (r *replacement) recallDelete(ctx context.Context) error {
	_, err := r.onOriginal(ctx, func(item kube.Item) error {
		if item.Terminating() {
			return nil
		}
		if hasFinalizer(item.Object, hold) {
			if err := r.followUp(ctx, item, withFinalizers(item.Object, r.ownFinalizers(item.Object))); err != nil {
				return err
			}
		}
		return r.markDeleting(ctx, false)
	})
	return err
}

// readOriginal returns the original, which does not exist once another object has its name.
func (r *replacement) readOriginal(ctx context.Context) (kube.Item, error) {
	item, err := r.from.Get(ctx, r.Original.Namespace(), r.Original.Name())
	if item.UID() != r.Original.UID() {
		item = kube.Item{}
	}
	return item, err
}

// onOriginal calls work on the original until there is no conflict, and reports whether it was still there.
func (r *replacement) onOriginal(ctx context.Context, work func(kube.Item) error) (found bool, err error) {
	read := func() (kube.Item, error) {
		found = false
		return r.knownOriginal.or(func() (kube.Item, error) { return r.readOriginal(ctx) })
	}
	err = kube.Reread(ctx, read, func(item kube.Item) error {
		err := work(item)
		found = !errors.Is(err, kube.ErrGone)
		return err
	})
	return found, err
}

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
		r.see(r.withOwnFinalizers(item.Object)) // Admission may have stamped that write.
		if err := r.markDeleting(ctx, true); err != nil {
			return err
		}
		if r.moves() && firstTry {
			if err := r.checkCopy(ctx); err != nil {
				return cmp.Or(r.markDeleting(ctx, false), err)
			}
		}
		// What others write from here on is looked for after this revision.
		r.Original = r.Original.With(object.Keys("metadata", "resourceVersion"), item.ResourceVersion())
		_, err = r.from.Write(ctx, orphaningDelete(item))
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
	item, err := r.readReplacement(ctx)
	if err == nil && (item.UID() != r.ReplacementUID || item.Terminating()) {
		return fault.Refusedf("someone deleted its copy at %s, so it was kept. If a GitOps tool prunes that, migrate Git first", r.Replacement.APIVersion())
	}
	r.knownReplacement = known{item}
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
	item, err := r.from.Write(ctx, holding(item))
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
	err := r.save(ctx)
	if fault.OneObject(err) { // The record says what it said.
		r.Deleting = !deleting
	}
	return err
}

// restoreFinalizers leaves the original as it was found, where we have not deleted it and never will.
func (r *replacement) restoreFinalizers(ctx context.Context) error {
	_, err := r.onOriginal(ctx, func(item kube.Item) error {
		if !hasFinalizer(item.Object, hold) {
			return nil
		}
		list := r.ownFinalizers(item.Object)
		if item.Terminating() { // It can take no finalizer back.
			list = slices.DeleteFunc(slices.Clone(finalizers(item.Object)), func(name any) bool { return name == hold })
			if skipped := finalizers(r.Original); len(skipped) > 0 {
				r.Findings.Warn("finalizers-skipped", item.String(), finalizersPath.String(),
					fmt.Sprintf("someone deleted it while its finalizers %v were off. Clean up what they stand for", skipped))
			}
		}
		return r.followUp(ctx, item, withFinalizers(item.Object, list))
	})
	if err != nil || len(finalizers(r.Original)) == 0 {
		return err
	}
	// That write made the finalizers ours, so they go back to their managers.
	_, err = r.onOriginal(ctx, func(item kube.Item) error {
		entries := mergedEntries(r.Original, item.Object)
		if item.Terminating() || len(entries) == 0 || !slices.Contains(managedfields.Of(item.Object, finalizersPath), kube.Manager) {
			return nil
		}
		return r.followUp(ctx, item, managedfields.With(item.Object, entries))
	})
	return err
}

func (r *replacement) followUp(ctx context.Context, original kube.Item, after object.Object) error {
	_, err := r.from.Write(ctx, write.Request{Base: original, After: after, FollowUp: true, Unpredicted: true})
	return err
}

// release lets the original go, once the garbage collector has taken its children's references off.
func (r *replacement) release(ctx context.Context) error {
	if err := r.awaitOrphaning(ctx); err != nil {
		return err
	}
	var seen object.Object
	err := r.env.Client.Await(ctx, func() error {
		hasGone := false
		_, err := r.onOriginal(ctx, func(item kube.Item) error {
			if err := r.refresh(ctx, item.Object); err != nil {
				return err
			}
			seen = item.Object
			if !hasFinalizer(item.Object, hold) {
				return nil
			}
			answer, err := r.from.Write(ctx, write.Request{Base: item, After: withFinalizers(item.Object, nil), FollowUp: true, Unpredicted: true})
			// A custom resource goes with its last finalizer.
			hasGone = err == nil && r.from.CRD != nil && answer.Terminating() && len(finalizers(answer.Object)) == 0
			return err
		})
		if err != nil || hasGone {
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
	later, err := r.env.Client.WritesAfter(ctx, r.from.Resource, seen, "")
	if err != nil || len(later) == 0 {
		return err
	}
	return r.refresh(ctx, later[len(later)-1].Object)
}

// hold is our finalizer.
const hold = "upgrade.github.io/upgrade-replacing"

var finalizersPath = object.Keys("metadata", "finalizers")

func finalizers(obj object.Object) []any { return obj.List("metadata", "finalizers") }

func hasFinalizer(obj object.Object, name string) bool {
	return slices.Contains(finalizers(obj), any(name))
}

func withFinalizers(obj object.Object, list []any) object.Object {
	if len(list) == 0 {
		return obj.Without(finalizersPath)
	}
	return obj.With(finalizersPath, list)
}

// holding is the write that swaps the original's finalizers for ours.
func holding(original kube.Item) write.Request {
	return write.Request{Base: original, After: withFinalizers(original.Object, []any{hold})}
}

func orphaningDelete(item kube.Item) write.Request {
	return write.Request{Base: item, Propagation: metav1.DeletePropagationOrphan}
}
