// Package roundtrip has the API server convert a live object, and writes nothing.
package roundtrip

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Patcher sends a merge patch of one object as a dry-run, to its status subresource if status is set.
type Patcher func(patch []byte, status bool) (object.Object, error)

// Through returns a view of an object as it would read after a write that changes nothing. The server converts
// the view to the storage version and back. The patch applies only to the view's own revision.
func Through(r kube.Resource, view object.Object, dryRun Patcher) (object.Object, error) {
	patch := object.JSON(unchanged(view))
	back, err := dryRun(patch, false)
	if !r.HasStatus || !isRejected(err) {
		return back, err
	}
	// The status subresource converts the same way, but most admission and validation pass it by.
	back, statusErr := dryRun(patch, true)
	switch {
	case kube.IsForbidden(statusErr):
		return nil, fmt.Errorf("%w. The permission to patch %s would let it be checked that way instead", err, r.Status())
	case isRejected(statusErr):
		return nil, err
	}
	return back, statusErr
}

// isRejected reports a refusal by admission or validation, which says nothing of conversion.
func isRejected(err error) bool {
	return fault.OneObject(err) && !errors.Is(err, kube.ErrGone) && !kube.IsConversion(err) && webhook.KindOf(err) == 0
}

// Stale returns the watch cache's view of an object if that is of the same revision as a fresh one and differs from it.
// The cache keeps what the webhook answered when it was filled, and lists and real writes use it.
func Stale(ctx context.Context, client *kube.Client, r kube.Resource, fresh object.Object) (object.Object, error) {
	cached, err := client.GetCached(ctx, r, fresh.Namespace(), fresh.Name())
	if err != nil || !Differs(cached.Object, fresh) {
		return nil, err
	}
	return cached.Object, nil
}

// Differs reports whether two views of one revision, at one version, came from conversions that differ.
func Differs(a, b object.Object) bool {
	return kube.SameRevision(kube.Item{Object: a}, kube.Item{Object: b}) && !object.Equal(a, b)
}

// Probe returns a probe that has the API server convert variants of a live object there and back. It is for where
// the webhook cannot be asked. A variant that validation or admission refuses has no result.
func Probe(ctx context.Context, client *kube.Client, r kube.Resource, view object.Object) compare.Probe {
	return func(variants []object.Object) ([]object.Object, error) {
		results := make([]object.Object, len(variants))
		for i, variant := range variants {
			changes := object.DiffFields(compare.Content(view), compare.Content(variant))
			if len(r.SplitStatus(changes)) > 1 {
				continue
			}
			patch := unchanged(view)
			for _, change := range changes {
				patch = patch.With(change.Path, change.New)
			}
			answer, err := client.Once().Patch(ctx, r, view, types.MergePatchType, object.JSON(patch),
				kube.Write{DryRun: true, Status: slices.ContainsFunc(changes, r.IsStatus)})
			switch {
			case kube.IsConflict(err), kube.IsNotFound(err):
				return nil, kube.ErrConflict
			case err != nil && kube.Code(err) == 0:
				return nil, err
			}
			results[i] = answer.Object
		}
		return results, nil
	}
}

// unchanged is a merge patch that applies only to a view's own revision.
// Clearing managedFields spares the conversions that updating them would take.
func unchanged(view object.Object) object.Object {
	return object.Object{"metadata": map[string]any{
		"uid": view.UID(), "resourceVersion": view.ResourceVersion(), "managedFields": []any{map[string]any{}},
	}}
}
