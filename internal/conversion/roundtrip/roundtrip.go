// Package roundtrip has the API server convert a live object, and writes nothing.
package roundtrip

import (
	"context"
	"errors"
	"fmt"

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
	// Clearing managedFields spares the conversions that updating them would take.
	patch := object.JSON(map[string]any{"metadata": map[string]any{
		"uid": view.UID(), "resourceVersion": view.ResourceVersion(), "managedFields": []any{map[string]any{}},
	}})
	back, err := dryRun(patch, false)
	if !r.HasStatus || !isRejected(err) {
		return back, err
	}
	// The status subresource converts the same way, but most admission and validation pass it by.
	back, statusErr := dryRun(patch, true)
	switch {
	case kube.IsForbidden(statusErr):
		return nil, fmt.Errorf("%w. The right to patch %s would let it be checked that way instead", err, r.Status())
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
