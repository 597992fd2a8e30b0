package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// preview is what the dry-runs of a replacement have shown.
type preview struct {
	stored object.Object
	// exists says that a move's target is there already, and is the same as its copy would be.
	exists bool
	// requested is what a quota that ended the dry-run says the create asks of it.
	requested kube.Amounts
}

// dryRun finds out whether the server would take each write of a replacement whole, as far as a dry-run can tell.
// original does not exist if the server does not have it as the step does.
func (r *replacer) dryRun(ctx context.Context, original kube.Item, next object.Object) (preview, error) {
	if !r.moves() && original.Exists() && r.hasAlready(ctx, original, next) {
		return preview{}, write.ErrUnchanged
	}
	shown, err := r.dryRunCreate(ctx, original, next)
	if err == nil && r.keepsStatus(next) {
		err = r.dryRunStatus(ctx, original, next)
	}
	if err != nil || !original.Exists() {
		return shown, err
	}
	r.warnOfDeadPaths(original.Object)
	err = r.onLatest(ctx, original, func(item kube.Item) error {
		held, err := r.from.Predict(ctx, holding(item), write.DryRun)
		return cmp.Or(checkSwapped(held.Expected), err)
	})
	if err == nil {
		anyRevision := kube.Item{Object: original.Without(object.Keys("metadata", "resourceVersion"))}
		_, err = r.from.Predict(ctx, orphaningDelete(anyRevision), write.DryRun)
	}
	if err == nil {
		err = r.checkOrphaning(ctx, original.Object)
	}
	if err == nil && !r.moves() {
		err = r.reserveQuota(ctx, original.Object, shown)
	}
	return shown, err
}

// onLatest repeats one dry-run after a conflict. A busy object would never stand still for all of them together,
// and what has changed in it is carried over later.
func (r *replacer) onLatest(ctx context.Context, original kube.Item, dryRun func(kube.Item) error) error {
	reread := func() (kube.Item, error) {
		item, err := r.from.Get(ctx, original.Namespace(), original.Name())
		if err == nil && (item.UID() != original.UID() || item.Terminating()) {
			err = kube.ErrConflict // The step looks at it again.
		}
		return item, err
	}
	return kube.RetryOnConflict(ctx, original, reread, dryRun)
}

// dryRunStatus asks the server only in a recreate. A move's copy gets its status before the original is touched.
func (r *replacer) dryRunStatus(ctx context.Context, original kube.Item, next object.Object) error {
	created := r.to.Schema.Default(r.to.Creatable(next))
	atCreate := r.to.Schema.ValidateUpdate(ctx, created, created)
	for _, problem := range r.to.Schema.ValidateUpdate(ctx, r.to.Schema.Default(next), created) {
		if slices.ContainsFunc(atCreate, func(known *field.Error) bool { return known.Error() == problem.Error() }) {
			continue
		}
		what := "status together with the rest"
		if strings.HasPrefix(problem.Field, "status") {
			what = "." + problem.Field
		}
		return fault.Refusedf("the schema of %s refuses its %s on a new object (%s). Change that in the edit", next.APIVersion(), what, problem.Type)
	}
	if r.moves() || !original.Exists() {
		return nil
	}
	changes := object.DiffFields(original.Object, original.With(statusPath, next["status"]))
	err := r.onLatest(ctx, original, func(item kube.Item) error {
		after := overlay(item.Object, changes, r.from.Schema.ListType)
		if len(changes) > 0 && len(r.from.Schema.ValidateUpdate(ctx, after, item.Object)) > 0 {
			after = item.Object // The new status goes only with the new object.
		}
		req := write.Request{Base: item, After: after, Edit: r.laterEdit(), Touch: object.Equal(after, item.Object), FollowUp: true}
		_, err := r.from.Predict(ctx, req, write.DryRun)
		return err
	})
	if errors.Is(err, write.ErrUnchanged) {
		return nil
	}
	if fault.OneObject(err) {
		return fmt.Errorf("its status could not be copied: %w", err)
	}
	return err
}

func isService(obj object.Object) bool { return obj.GroupKind() == Service }

// hasAlready dry-runs the change as an update, to see whether the object has it in the server's spelling.
func (r *replacer) hasAlready(ctx context.Context, original kube.Item, next object.Object) bool {
	changes := object.Diff(original.Unassigned(), next)
	// An update may take over from the old object what a create would not have: a Service keeps its addresses so.
	if slices.ContainsFunc(changes, func(change object.Change) bool {
		return change.Removed && (isService(next) || r.from.Mutated || r.Edit.Names(change) && !object.Equal(change.Old, map[string]any{}))
	}) {
		return false
	}
	// What jq removes and an update puts back may be the very reason to recreate.
	edit := &write.Edit{Sets: r.Edit.Sets, Removes: r.Edit.Removes}
	return errors.Is(r.onLatest(ctx, original, func(item kube.Item) error {
		_, err := r.from.Predict(ctx, write.Request{Base: item, After: item.Apply(changes), Edit: edit}, write.DryRun)
		return err
	}), write.ErrUnchanged)
}

// creating is the write that makes a replacement.
func (r *replacer) creating(original, next object.Object) write.Request {
	req := write.Request{After: next, Edit: r.Edit, Original: object.Object{}}
	// A built-in kind leaves out values that a custom one keeps, so all that it is sent counts as new.
	if original != nil && (kube.IsBuiltIn(original.GroupKind().Group) || !kube.IsBuiltIn(next.GroupKind().Group)) {
		req.Original = withoutGenerated(original, next)
	}
	return req
}

func (r *replacer) dryRunCreate(ctx context.Context, original kube.Item, next object.Object) (preview, error) {
	p, err := r.to.Predict(ctx, r.creating(original.Object, next), write.DryRun)
	shown := preview{stored: p.Expected}
	// The server allocates a Service's ports and addresses before it validates, and the original still has its own.
	if !r.moves() && isService(next) && kube.IsAllocated(err) {
		p, err = r.to.Predict(ctx, r.creating(original.Object, withoutAllocations(next, original)), write.DryRun)
	}
	quota, overQuota := kube.ExceededQuota(err)
	switch {
	case r.moves() && (overQuota || errors.Is(err, kube.ErrExists)):
		existing, readErr := r.to.Get(ctx, next.Namespace(), next.Name())
		if existing.Exists() {
			return preview{stored: existing.Object, exists: true}, r.checkSame(next, shown.stored, existing.Object)
		}
		if readErr != nil || !overQuota {
			return shown, readErr
		}
	case overQuota:
		shown.requested = quota.Requested
		return shown, cmp.Or(r.checkQuota(ctx, original.Object, shown, quota), r.checkUnseen(p))
	case err == nil:
		return shown, nil
	case errors.Is(err, kube.ErrExists), !r.moves() && !isService(next) && kube.IsAllocated(err): // Admission says that, after validation.
		if !p.Shown {
			r.Findings.Info("unchecked", next.String(), "", unseenCreate+", as no other name is valid")
		}
		return shown, nil
	}
	return preview{}, fmt.Errorf("its replacement would be refused: %w", err)
}

const unseenCreate = "what a create would store cannot be seen while the original exists"

// checkUnseen deals with a recreate whose dry-run a quota has ended.
func (r *replacer) checkUnseen(p *write.Prediction) error {
	const why = unseenCreate + ", as a quota is full"
	if r.to.MutatedOnCreate && !r.Unverified {
		return fault.Refusedf("%s, and a mutating webhook or policy may change it. Make room for one more, "+
			"or accept the risk with `unverified: true`", why)
	}
	r.Findings.Info("unchecked", p.After.String(), "", why)
	return nil
}

// checkSwapped refuses an original that has more than our finalizer after the very write that swapped them.
func checkSwapped(held object.Object) error {
	back := slices.DeleteFunc(slices.Clone(finalizers(held)), func(name any) bool { return name == hold })
	if len(back) == 0 {
		return nil
	}
	return fault.Refusedf("admission puts the finalizers %v back, so a controller would clean up what its replacement needs. "+
		"Remove that mutating webhook or policy first", back)
}

// warnOfDeadPaths reports what managers own at another version of the original, and the new kind has no place for.
func (r *replacer) warnOfDeadPaths(original object.Object) {
	if !r.moves() {
		return
	}
	others := slices.DeleteFunc(managedfields.Entries(original), func(entry object.Object) bool { return entry.APIVersion() == original.APIVersion() })
	_, dead, _ := r.movedEntries(managedfields.With(original, others))
	for _, path := range dead {
		from := r.from.Resource.GroupResource()
		r.Findings.Warn("unmapped-owned-path", from.String(), path.String(), fmt.Sprintf(
			"a manager owns this path at another version, and %s lacks it, so nobody will own the field that took its place. "+
				"If conversion moves its value, first run: upgrade storage %s --renamed '%s=NEW'", r.to.Resource.APIVersion, from, path))
	}
}

// checkSame refuses an object that has the name of a copy, unless it is the same as that would be: as it is sent,
// or as a dry-run showed it. One that has no status yet gets the original's.
func (r *replacer) checkSame(next, shown, existing object.Object) error {
	if existing.Terminating() {
		return fault.Refusedf("%s %s is in the way, and is being deleted. Run again when it has gone", existing.APIVersion(), existing)
	}
	status := r.to.Schema.Default(next)["status"]
	if r.to.Resource.HasStatus && (r.to.Resource.IsBuiltIn() || object.Equal(existing["status"], r.to.Schema.Default(r.to.Creatable(next))["status"])) {
		status = existing["status"]
	}
	differing := compare.Differing(r.to.Schema.Default(next).With(statusPath, status), existing)
	if len(differing) == 0 || len(compare.Differing(shown.With(statusPath, status), existing)) == 0 {
		return nil
	}
	return fault.Refusedf("%s %s exists already and differs in %s. "+
		"Delete it or make it the same", existing.APIVersion(), existing, compare.Paths(differing))
}

// keepsStatus reports whether the replacement has a status that takes a write of its own.
func (r *replacer) keepsStatus(next object.Object) bool {
	return r.to.Resource.KeepsStatus() && len(next.Map("status")) > 0
}
