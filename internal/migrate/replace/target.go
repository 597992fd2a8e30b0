package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/write"
)

func (r *replacement) readReplacement(ctx context.Context) (kube.Item, error) {
	return r.to.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name())
}

func (r *replacement) createCopy(ctx context.Context) error {
	original, err := r.readOriginal(ctx)
	if err != nil || !original.Exists() || original.Terminating() {
		return cmp.Or(err, errDeletedByOthers)
	}
	r.knownOriginal = known{original}
	var target kube.Item
	hasChanged := original.ResourceVersion() != r.Original.ResourceVersion()
	if r.ReplacementUID != "" || hasChanged {
		target, err = r.readReplacement(ctx)
	}
	if err != nil || r.ReplacementUID != "" && target.UID() == r.ReplacementUID {
		return err
	}
	if r.ReplacementUID == "" && !target.Exists() && hasChanged {
		err = r.checkSelected(ctx, original.Object)
	}
	if err == nil {
		err = r.create(ctx)
	}
	if fault.OneObject(err) {
		return redact.Reword(fmt.Errorf("%w: %w", errNotCopied, err), err.Error())
	}
	return err
}

func (r *replacement) asOwner() object.Object {
	return r.Replacement.With(object.Keys("metadata", "uid"), r.ReplacementUID)
}

// withdrawCopy takes back a move that was refused before its delete. The copy goes as the original would have:
// with its finalizers off, so that its controller cleans nothing up, and as Orphan.
func (r *replacement) withdrawCopy(ctx context.Context) error {
	if err := r.takeChildrenBack(ctx); err != nil || r.Adopted {
		return err
	}
	read := func() (kube.Item, error) { return r.readReplacement(ctx) }
	return r.env.Client.Await(ctx, func() error {
		return kube.Reread(ctx, read, func(item kube.Item) (err error) {
			if item.UID() != r.ReplacementUID {
				return nil
			}
			// Someone else may have deleted it. The garbage collector then finishes what they asked for.
			kept := slices.DeleteFunc(slices.Clone(finalizers(item.Object)), func(name any) bool {
				return !item.Terminating() || name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
			})
			if len(kept) < len(finalizers(item.Object)) {
				item, err = r.to.Write(ctx, write.Request{Base: item, After: withFinalizers(item.Object, kept), FollowUp: true, Unpredicted: true})
			}
			if !item.Terminating() && (err == nil || errors.Is(err, write.ErrNotWhole)) {
				if len(finalizers(item.Object)) > 0 {
					return checkSwapped(item.Object)
				}
				req := orphaningDelete(item)
				req.FollowUp = true
				_, err = r.to.Write(ctx, req)
			}
			return cmp.Or(err, kube.NotYet(errors.New("its copy has not gone yet")))
		})
	})
}

func (r *replacement) createReplacement(ctx context.Context) error {
	err := r.create(ctx)
	if !isNamespaceGone(err, r.Original.Namespace()) {
		return err
	}
	r.Findings.Warn("deleted-meanwhile", r.Original.String(), "",
		"its namespace was deleted while it was being replaced, so it was not created again")
	return errNamespaceGone
}

func (r *replacement) createOriginal(ctx context.Context) error {
	r.Replacement = r.Original.Unassigned()
	return r.create(ctx)
}

// deleteCopy follows a delete of the original that came in the middle of a move. After a kill, much time may have
// passed and the copy may be in use, so it is kept.
func (r *replacement) deleteCopy(ctx context.Context) error {
	item, err := r.readReplacement(ctx)
	if err != nil || !item.Exists() || r.Adopted {
		return err
	}
	if r.resumed {
		r.Findings.Warn("copy-kept", item.String(), "", "the original was deleted while its move was interrupted. The copy was kept; delete it if it is not wanted")
		if r.ReplacementUID == "" && r.mayBeOurs(item.Object) && r.to.CheckCreated(r.request(), item.Object) == nil {
			r.ReplacementUID = item.UID()
		}
		return r.complete(ctx)
	}
	if item.UID() != r.ReplacementUID {
		return nil
	}
	// Nothing tells whether that delete was meant to take the children along.
	r.Findings.Warn("deleted-meanwhile", r.Original.String(), "", "someone deleted it during its move, so its copy was deleted too. The children that the copy had were kept; delete them if they are not wanted")
	_, err = r.to.Write(ctx, orphaningDelete(kube.Item{Object: item.Without(object.Keys("metadata", "resourceVersion"))}))
	if errors.Is(err, kube.ErrGone) {
		return nil
	}
	return err
}

// create makes the replacement, or takes the one that is there if it is ours or as good.
func (r *replacement) create(ctx context.Context) error {
	// A quota is given back by a controller, some time after the delete.
	const releaseTime = 20 * time.Second
	start := time.Now()
	err := r.env.Client.Await(ctx, func() error {
		err := r.createOnce(ctx)
		if !r.moves() && isStillHeld(err) && time.Since(start) < releaseTime {
			return kube.NotYet(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.save(ctx)
}

// isStillHeld reports a refusal that the original may cause, by the address or the quota that it has.
func isStillHeld(err error) bool {
	_, overQuota := kube.ExceededQuota(err)
	return overQuota || kube.IsAllocated(err)
}

// isNamespaceGone reports a create that failed as its namespace is deleted, or about to be.
func isNamespaceGone(err error, namespace string) bool {
	return !kube.IsDenied(err) && kube.Says(err, fmt.Sprintf("namespaces %q not found", namespace), "in namespace "+namespace+" because it is being terminated")
}

func (r *replacement) request() write.Request {
	req := r.creating(r.Original, r.Replacement)
	req.FollowUp, req.Unpredicted = true, true
	return req
}

func (r *replacement) createOnce(ctx context.Context) error {
	created, err := r.to.Write(ctx, r.request())
	r.knownReplacement.wrote(r.to, created, err)
	// The server looks at the name last. So the repeat of a create that landed may be refused for any reason,
	// such as the address that the first took.
	taken := errors.Is(err, kube.ErrExists)
	if !taken && !fault.OneObject(err) {
		if err == nil || errors.Is(err, write.ErrNotWhole) {
			r.ReplacementUID, r.Adopted, r.Lacking, r.StatusCopied = created.UID(), false, err != nil, false
			return nil
		}
		return err
	}
	refusal := err
	existing, err := r.readReplacement(ctx)
	switch {
	case err != nil:
		return err
	case !existing.Exists() && taken:
		return fault.Retryf("%s came and went while it was being created", r.Replacement)
	case !existing.Exists():
		return refusal
	}
	ours := (r.resumed || kube.MayHaveWritten(refusal)) && r.mayBeOurs(existing.Object)
	if r.moves() {
		ours, err = r.recogniseCopy(ctx, existing.Object, ours)
	} else {
		err = r.recogniseReplacement(existing.Object, ours)
	}
	if fault.OneObject(err) {
		return redact.Reword(fmt.Errorf("%w: %w", errInTheWay, err), err.Error())
	}
	if err == nil {
		r.ReplacementUID, r.Adopted, r.StatusCopied = existing.UID(), !ours, false
	}
	return err
}

// recogniseCopy takes an object as our own copy if it may be that, and holds all that the record says was sent.
// Anyone else's must be the same.
func (r *replacement) recogniseCopy(ctx context.Context, existing object.Object, mayBeOurs bool) (ours bool, err error) {
	p, err := r.to.Predict(ctx, r.creating(r.Original, r.Replacement), write.DryRun)
	if err != nil && !errors.Is(err, kube.ErrExists) && !fault.OneObject(err) {
		return false, err
	}
	reordered := compare.Tolerance{Schema: r.to.Schema}.Answer(nil, p.Expected, existing).Reordered
	if mayBeOurs && len(reordered) == 0 && r.to.CheckCreated(r.request(), existing) == nil {
		return true, nil
	}
	return false, r.checkSame(r.Replacement, p.Expected, existing)
}

// recogniseReplacement takes an object that holds all that a recreate would create. The original has gone by now.
func (r *replacement) recogniseReplacement(existing object.Object, ours bool) error {
	err := r.to.CheckCreated(r.request(), existing)
	switch {
	case ours: // What it lacks after someone else has written to it may be their doing.
		r.Lacking = err != nil && len(managedfields.Without(managedfields.Entries(existing), kube.Manager)) == 0
	case existing.Terminating() || err != nil:
		return r.checkSame(r.Replacement, r.Replacement, existing)
	}
	return nil
}

// mayBeOurs reports whether the record allows that an object came of a create of ours whose answer was not saved:
// the name was free, and no uid is known. Its managedFields can only rule that out.
func (r *replacement) mayBeOurs(obj object.Object) bool {
	entries := managedfields.Entries(obj)
	onlyOthers := len(entries) > 0 && len(managedfields.Without(entries, kube.Manager)) == len(entries)
	return r.ReplacementUID == "" && !r.Adopted && !onlyOthers && !obj.Terminating()
}
