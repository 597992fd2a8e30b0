package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// Rehearse finds out whether the server would take each write of a replacement, as far as a dry-run can tell.
// It returns what would be stored.
func (h *Handover) Rehearse(ctx context.Context, original kube.Item, next object.Object) (object.Object, error) {
	if h.Edit != nil && original.Exists() && h.hasAlready(ctx, original, next) {
		return nil, write.ErrUnchanged
	}
	stored, err := h.rehearseCreate(ctx, original, next)
	if err != nil {
		return nil, err
	}
	if h.keepsStatus(next) {
		for _, problem := range h.To.Schema().Validate(ctx, h.To.Schema().Default(next)) {
			if path, err := object.ParsePath("." + problem.Field); err == nil && path[0].Key == "status" {
				return nil, fault.Refusedf("the schema of %s refuses its %s (%s). Change that in the edit", next.APIVersion(), path, problem.Type)
			}
		}
	}
	if !original.Exists() {
		return stored, nil
	}
	h.warnOfDeadPaths(original.Object)
	held, err := h.From.Foresee(ctx, original, withFinalizers(original.Object, []any{hold}), nil)
	if err == nil {
		err = checkSwapped(held)
	}
	if err != nil {
		return nil, err
	}
	return stored, h.From.RehearseDelete(ctx, original.Object, metav1.DeletePropagationOrphan)
}

func isService(obj object.Object) bool { return obj.GroupKind() == schema.GroupKind{Kind: "Service"} }

// hasAlready dry-runs the change as an update, to see whether the object has it in the server's spelling.
func (h *Handover) hasAlready(ctx context.Context, original kube.Item, next object.Object) bool {
	changes := object.Diff(original.Unassigned(), next)
	// An update may take over from the old object what a create would not have: a Service keeps its addresses so.
	if slices.ContainsFunc(changes, func(change object.Change) bool {
		return change.Removed && (isService(next) || h.From.Mutated() || h.Edit.Names(change) && !object.Equal(change.Old, map[string]any{}))
	}) {
		return false
	}
	_, err := h.From.Foresee(ctx, original, original.Apply(changes), h.Edit)
	return errors.Is(err, write.ErrUnchanged)
}

func (h *Handover) rehearseCreate(ctx context.Context, original kube.Item, next object.Object) (object.Object, error) {
	stored, err := h.To.RehearseCreate(ctx, next)
	// The server allocates a Service's ports and addresses before it validates, and the original still has its own.
	if !h.moves() && isService(next) && kube.IsAllocated(err) {
		_, err = h.To.RehearseCreate(ctx, withoutAllocations(next, original))
	}
	switch {
	case errors.Is(err, kube.ErrExists) && h.moves():
		existing, err := h.To.Get(ctx, next.Namespace(), next.Name())
		if err != nil || !existing.Exists() {
			return stored, err
		}
		return existing.Object, h.differs(next, existing.Object)
	case err == nil, errors.Is(err, kube.ErrExists):
	case !h.moves() && (isOverQuota(err) || !isService(next) && kube.IsAllocated(err)): // Admission says these, after validation.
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
func (h *Handover) warnOfDeadPaths(original object.Object) {
	if !h.moves() {
		return
	}
	others := slices.DeleteFunc(managedfields.Entries(original), func(entry object.Object) bool { return entry.APIVersion() == original.APIVersion() })
	_, dead, _ := h.movedOwners(managedfields.With(original, others))
	for _, path := range dead {
		from := h.From.Resource.GroupResource()
		h.Env.Findings.Warn("unmapped-owned-path", from.String(), path.String(), fmt.Sprintf(
			"a manager owns this path at another version, and %s lacks it, so nobody will own the field that took its place. "+
				"If conversion moves its value, first run: upgrade storage %s --renamed '%s=NEW'", h.To.Resource.APIVersion, from, path))
	}
}
