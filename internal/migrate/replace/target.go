package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

var errInTheWay = errors.New("another object is in the way")

// create makes the replacement, or takes the one that is there if it is ours or holds all that ours would.
func (r *replacement) create(ctx context.Context) error {
	// A quota is given back by a controller, some time after the delete.
	const releaseTime = 20 * time.Second
	start := time.Now()
	err := r.Env.Client.Await(ctx, func() error {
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
	created, err := r.To.Create(ctx, r.Replacement)
	r.Adopted = false
	// The server looks at the name last. So the repeat of a create that landed may be refused for any reason,
	// such as the address that the first took.
	if taken := errors.Is(err, kube.ErrExists); taken || fault.OneObject(err) {
		refusal := err
		created, err = r.To.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name())
		switch {
		case err != nil:
			return err
		case !created.Exists() && taken:
			return fault.Retryf("%s came and went while it was being created", r.Replacement)
		case !created.Exists():
			return refusal
		}
		if r.Adopted = !isOurs(created.Object); r.Adopted {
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
	return len(notOurs(managedfields.Entries(obj))) < len(managedfields.Entries(obj))
}

func notOurs(entries []object.Object) []object.Object {
	return slices.DeleteFunc(entries, func(entry object.Object) bool { return entry.Text("manager") == kube.Manager })
}

// onReplacement writes what change makes of the replacement. If someone has deleted that, it stays deleted.
func (r *replacement) onReplacement(ctx context.Context, status bool, change func(object.Object) object.Object) error {
	read := func() (kube.Item, error) { return r.To.Get(ctx, r.Replacement.Namespace(), r.Replacement.Name()) }
	item, err := read()
	if err != nil || !item.Exists() {
		return err
	}
	return kube.RetryOnConflict(ctx, item, read, func(item kube.Item) error {
		after := change(item.Object)
		if item.UID() != r.ReplacementUID || object.Equal(after, item.Object) {
			return nil
		}
		written, err := r.To.Overwrite(ctx, item, after, status)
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
	return r.onReplacement(ctx, true, func(obj object.Object) object.Object {
		if r.Adopted || slices.ContainsFunc(managedfields.Entries(obj), func(entry object.Object) bool { return entry.Text("subresource") == "status" }) {
			return obj.Union(status)
		}
		return obj.With(object.Keys("status"), status["status"])
	})
}

// carry makes changes to a replacement that already exists.
func (r *replacement) carry(ctx context.Context, changes []object.Change) error {
	for _, status := range []bool{false, true} {
		part := slices.DeleteFunc(slices.Clone(changes), func(change object.Change) bool { return r.To.IsStatus(change) != status })
		if len(part) == 0 {
			continue
		}
		err := r.onReplacement(ctx, status, func(obj object.Object) object.Object {
			rebased, left := obj.Rebase(part)
			for _, path := range left {
				r.Env.Findings.Warn("changed-twice", obj.String(), path.String(), "both the original and its copy were changed here during the move. The copy's value was kept")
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
	var owned object.Object
	if r.moves() {
		var err error
		if owned, _, err = r.movedOwners(r.Replacement); err != nil {
			return err
		}
	} else {
		owned = r.To.Relabelled(r.Replacement, anyVersion)
	}
	entries := managedfields.Entries(owned)
	return r.onReplacement(ctx, false, func(obj object.Object) object.Object {
		return managedfields.With(obj, managedfields.Merged(slices.Concat(entries, notOurs(managedfields.Entries(obj)))))
	})
}

func anyVersion(string) bool { return true }

// movedOwners takes managedFields to the kind that objects move to, which can convert no version of the old one.
// dead holds the owned paths that it lacks.
func (h *Handover) movedOwners(obj object.Object) (moved object.Object, dead []object.Path, err error) {
	if obj, err = managedfields.Follow(obj, h.Renamed); err != nil {
		return nil, nil, err
	}
	return managedfields.Relabeller{To: h.To.Resource.APIVersion, Schema: h.To.Schema(), Stale: anyVersion}.Apply(obj)
}
