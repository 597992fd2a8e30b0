package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	target, err := r.readReplacement(ctx)
	if err != nil || r.ReplacementUID != "" && target.UID() == r.ReplacementUID {
		return err
	}
	if r.ReplacementUID == "" && !target.Exists() && original.ResourceVersion() != r.Original.ResourceVersion() {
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

// adoptChildren first gives the copy its status, so that it is whole when its children name it.
func (r *replacement) adoptChildren(ctx context.Context) error {
	if err := r.copyStatus(ctx); err != nil {
		return err
	}
	return r.adopt(ctx, r.Original, r.Replacement.With(object.Keys("metadata", "uid"), r.ReplacementUID))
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
		if r.ReplacementUID == "" && isOurs(item.Object) {
			r.ReplacementUID = item.UID()
		}
		return r.complete(ctx)
	}
	if item.UID() != r.ReplacementUID {
		return nil
	}
	// Nothing tells whether that delete was meant to take the children along.
	r.Findings.Warn("deleted-meanwhile", r.Original.String(), "", "someone deleted it during its move, so its copy was deleted too. Its children were kept; delete them if they are not wanted")
	_, err = r.to.Write(ctx, orphaningDelete(kube.Item{Object: item.Without(object.Keys("metadata", "resourceVersion"))}))
	if errors.Is(err, kube.ErrGone) {
		return nil
	}
	return err
}

// create makes the replacement, or takes the one that is there if it is ours or holds all that ours would.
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
func isStillHeld(err error) bool { return kube.IsAllocated(err) || isOverQuota(err) }

func isOverQuota(err error) bool { return kube.Says(err, "exceeded quota") }

// isNamespaceGone reports a create that failed as its namespace is deleted, or about to be.
func isNamespaceGone(err error, namespace string) bool {
	return !kube.IsDenied(err) && kube.Says(err, fmt.Sprintf("namespaces %q not found", namespace), "in namespace "+namespace+" because it is being terminated")
}

func (r *replacement) createOnce(ctx context.Context) error {
	created, err := r.to.Write(ctx, write.Request{After: r.Replacement, FollowUp: true})
	r.Adopted = false
	// The server looks at the name last. So the repeat of a create that landed may be refused for any reason,
	// such as the address that the first took.
	if taken := errors.Is(err, kube.ErrExists); taken || fault.OneObject(err) {
		refusal := err
		created, err = r.readReplacement(ctx)
		switch {
		case err != nil:
			return err
		case !created.Exists() && taken:
			return fault.Retryf("%s came and went while it was being created", r.Replacement)
		case !created.Exists():
			return refusal
		}
		r.Adopted = !isOurs(created.Object)
		if r.Adopted {
			if err := r.differs(r.Replacement, created.Object); err != nil {
				return fmt.Errorf("%w: %w", errInTheWay, err)
			}
		}
	}
	if err == nil {
		r.ReplacementUID = created.UID()
	}
	return err
}

// isOurs reports whether we created an object: a create makes its manager the owner of every field.
func isOurs(obj object.Object) bool {
	entries := managedfields.Entries(obj)
	return len(managedfields.Without(entries, kube.Manager)) < len(entries)
}

// mergedEntries returns the managedFields of saved, and those that others have on the object now.
func mergedEntries(saved, now object.Object) []object.Object {
	others := managedfields.Without(managedfields.Entries(now), kube.Manager)
	return managedfields.Merged(slices.Concat(managedfields.Entries(saved), others))
}

// onReplacement writes what change makes of the replacement. If someone has deleted that, it stays deleted.
func (r *replacement) onReplacement(ctx context.Context, change func(object.Object) object.Object) error {
	read := func() (kube.Item, error) { return r.readReplacement(ctx) }
	return kube.Reread(ctx, read, func(item kube.Item) error {
		after := change(item.Object)
		if item.UID() != r.ReplacementUID || object.Equal(after, item.Object) {
			return nil
		}
		written, err := r.to.Write(ctx, write.Request{Base: item, After: after, FollowUp: true})
		if err == nil && managedfields.Erased(after, written.Object) {
			return fmt.Errorf("the server erased its managedFields, as it does when a conversion fails: %w", kube.ErrConflict)
		}
		return err
	})
}

// copyStatus gives the replacement the original's status. What its controller has written since is newer, and stays.
func (r *replacement) copyStatus(ctx context.Context) error {
	if !r.keepsStatus(r.Replacement) {
		return nil
	}
	status := object.Object{"status": r.Replacement["status"]}
	return r.onReplacement(ctx, func(obj object.Object) object.Object {
		if r.Adopted || slices.ContainsFunc(managedfields.Entries(obj), func(entry object.Object) bool { return entry.Text("subresource") == "status" }) {
			return obj.Union(status)
		}
		return obj.With(object.Keys("status"), status["status"])
	})
}

// carry makes changes to a replacement that already exists.
func (r *replacement) carry(ctx context.Context, changes []object.Change) error {
	for _, part := range r.to.Resource.SplitStatus(changes) {
		err := r.onReplacement(ctx, func(obj object.Object) object.Object {
			rebased, left := obj.Rebase(part)
			for _, path := range left {
				r.Findings.Warn("changed-twice", obj.String(), path.String(), "both the original and its copy were changed here during the move. The copy's value was kept")
			}
			return rebased
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// complete gives the replacement what a create cannot: its status, and the owners of its fields.
func (r *replacement) complete(ctx context.Context) error {
	if !r.moves() || !r.Deleting {
		if err := r.copyStatus(ctx); err != nil {
			return err
		}
	}
	if r.Adopted || len(managedfields.Entries(r.Replacement)) == 0 {
		return nil
	}
	owned := r.to.Relabel(r.Replacement, anyVersion)
	if r.moves() {
		var err error
		if owned, _, err = r.movedEntries(r.Replacement); err != nil {
			return err
		}
	}
	return r.onReplacement(ctx, func(obj object.Object) object.Object { return managedfields.With(obj, mergedEntries(owned, obj)) })
}

func anyVersion(string) bool { return true }

// movedEntries takes managedFields to the kind that objects move to, which can convert no version of the old one.
// dead holds the owned paths that it lacks.
func (r *replacer) movedEntries(obj object.Object) (moved object.Object, dead []object.Path, err error) {
	if obj, err = managedfields.Follow(obj, r.Renamed); err != nil {
		return nil, nil, err
	}
	return managedfields.Relabeller{To: r.to.Resource.APIVersion, Schema: r.to.Schema, Stale: anyVersion}.Apply(obj)
}
