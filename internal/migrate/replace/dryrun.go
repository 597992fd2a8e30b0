package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// dryRun finds out whether the server would take each write of a replacement, as far as a dry-run can tell.
// It returns what would be stored.
func (r *replacer) dryRun(ctx context.Context, original kube.Item, next object.Object) (object.Object, error) {
	if r.Edit != nil && original.Exists() && r.hasAlready(ctx, original, next) {
		return nil, write.ErrUnchanged
	}
	stored, err := r.dryRunCreate(ctx, original, next)
	if err != nil {
		return nil, err
	}
	if r.keepsStatus(next) {
		for _, problem := range r.to.Schema.Validate(ctx, r.to.Schema.Default(next)) {
			if path, err := object.ParsePath("." + problem.Field); err == nil && path[0].Key == "status" {
				return nil, fault.Refusedf("the schema of %s refuses its %s (%s). Change that in the edit", next.APIVersion(), path, problem.Type)
			}
		}
	}
	if !original.Exists() {
		return stored, nil
	}
	r.warnOfDeadPaths(original.Object)
	held, err := r.from.Predict(ctx, holding(original), write.DryRun)
	if err == nil {
		err = checkSwapped(held.Expected)
	}
	if err == nil {
		_, err = r.from.Predict(ctx, orphaningDelete(original), write.DryRun)
	}
	return stored, err
}

func isService(obj object.Object) bool { return obj.GroupKind() == schema.GroupKind{Kind: "Service"} }

// hasAlready dry-runs the change as an update, to see whether the object has it in the server's spelling.
func (r *replacer) hasAlready(ctx context.Context, original kube.Item, next object.Object) bool {
	changes := object.Diff(original.Unassigned(), next)
	// An update may take over from the old object what a create would not have: a Service keeps its addresses so.
	if slices.ContainsFunc(changes, func(change object.Change) bool {
		return change.Removed && (isService(next) || r.from.Mutated || r.Edit.Names(change) && !object.Equal(change.Old, map[string]any{}))
	}) {
		return false
	}
	_, err := r.from.Predict(ctx, write.Request{Base: original, After: original.Apply(changes), Edit: r.Edit}, write.DryRun)
	return errors.Is(err, write.ErrUnchanged)
}

func (r *replacer) dryRunCreate(ctx context.Context, original kube.Item, next object.Object) (object.Object, error) {
	p, err := r.to.Predict(ctx, write.Request{After: next}, write.DryRun)
	stored := p.Expected
	// The server allocates a Service's ports and addresses before it validates, and the original still has its own.
	if !r.moves() && isService(next) && kube.IsAllocated(err) {
		_, err = r.to.Predict(ctx, write.Request{After: withoutAllocations(next, original)}, write.DryRun)
	}
	switch {
	case errors.Is(err, kube.ErrExists) && r.moves():
		existing, err := r.to.Get(ctx, next.Namespace(), next.Name())
		if err != nil || !existing.Exists() {
			return stored, err
		}
		return existing.Object, r.differs(next, existing.Object)
	case err == nil, errors.Is(err, kube.ErrExists):
	case !r.moves() && (isOverQuota(err) || !isService(next) && kube.IsAllocated(err)): // Admission says these, after validation.
	default:
		return nil, fmt.Errorf("its replacement would be refused: %w", err)
	}
	return stored, nil
}

// allocations returns where a Service has ports and addresses that no other may have.
func allocations(service object.Object) []object.Path {
	paths := []object.Path{object.Keys("spec", "healthCheckNodePort")}
	if service.Text("spec", "clusterIP") != "None" {
		paths = append(paths, object.Keys("spec", "clusterIP"), object.Keys("spec", "clusterIPs"))
	}
	for i := range service.List("spec", "ports") {
		paths = append(paths, object.Keys("spec", "ports").Index(i).Key("nodePort"))
	}
	return paths
}

// withoutAllocations leaves those out of a Service that the original has; all, if that is not on the cluster.
func withoutAllocations(next object.Object, original kube.Item) object.Object {
	for _, path := range allocations(next) {
		wanted, isSet := next.Get(path)
		if isSet && (!original.Exists() || slices.ContainsFunc(allocations(original.Object), func(held object.Path) bool {
			value, _ := original.Get(held)
			return object.Equal(value, wanted)
		})) {
			next = next.Without(path)
		}
	}
	return next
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

// differs refuses an object that is in the way of a replacement.
func (r *replacer) differs(next, existing object.Object) error {
	if existing.Terminating() {
		return fault.Refusedf("%s %s is in the way, and is being deleted. Run again when it has gone", existing.APIVersion(), existing)
	}
	if lacking := r.to.Lacks(next, existing); len(lacking) > 0 {
		return fault.Refusedf("%s %s exists already and differs in %s. Delete it or make it match", existing.APIVersion(), existing, compare.Paths(lacking))
	}
	return nil
}

// keepsStatus reports whether status takes a write of its own. Controllers rebuild that of built-in kinds.
func (r *replacer) keepsStatus(next object.Object) bool {
	return r.to.Resource.HasStatus && !kube.IsBuiltIn(r.to.Resource.Group()) && len(next.Map("status")) > 0
}
