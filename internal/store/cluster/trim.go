package cluster

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// Trim implements store.Cluster. The server does not check the claim.
func (s *Store) Trim(ctx context.Context, def *crd.Definition) error {
	if len(def.OldStored()) == 0 {
		return nil
	}
	// It is no user's object, so there is nothing to keep, but a run that may not write stops here.
	env := s.Writes
	if err := env.Record(ctx, object.Mutation{}); err != nil {
		return err
	}
	env.Written.Store(true)
	return env.Client.Await(ctx, func() error {
		now, err := env.Client.RereadCRD(ctx, def)
		if err != nil || len(now.OldStored()) == 0 {
			return err
		}
		patch := object.Object{
			"metadata": map[string]any{"name": now.Name, "resourceVersion": now.ResourceVersion},
			"status":   map[string]any{"storedVersions": []any{now.Storage()}},
		}
		_, err = env.Client.Patch(ctx, kube.CRDs, patch, types.MergePatchType, object.JSON(patch), kube.Write{Status: true})
		if kube.IsConflict(err) {
			return kube.NotYet(err)
		}
		if err != nil {
			return fmt.Errorf("trimming storedVersions of %s: %w", def.Name, err)
		}
		env.Client.Log.Info("trimmed storedVersions", "crd", def.Name, "to", now.Storage())
		return nil
	})
}
