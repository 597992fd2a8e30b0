package storageversion

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// unchanged reads the CRD again, and fails unless its storage version cannot have changed since the run read it.
// To change it and change it back takes two generations.
func (t Target) unchanged(ctx context.Context, client *kube.Client) (*crd.Definition, error) {
	now, err := client.CRD(ctx, t.Def.Name)
	if err != nil {
		return nil, err
	}
	if now == nil || now.UID != t.Def.UID || now.Storage() != t.Def.Storage() || now.Generation > t.Def.Generation+1 {
		return nil, fault.Retryf("CRD %s changed during the rewrite, so objects may be stored in any version. storedVersions was left as it is. Run again", t)
	}
	return now, nil
}

// trim records that only the storage version is in use. The server does not check that claim.
func (t Target) trim(ctx context.Context, env *write.Env) error {
	if len(t.Def.OldStored()) == 0 {
		return nil
	}
	if err := env.Announce(ctx, nil, nil); err != nil {
		return err
	}
	return env.Client.Await(ctx, func() error {
		now, err := t.unchanged(ctx, env.Client)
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
			return fmt.Errorf("trimming storedVersions of %s: %w", t, err)
		}
		env.Client.Log.Info("trimmed storedVersions", "crd", t.String(), "to", now.Storage())
		return nil
	})
}
