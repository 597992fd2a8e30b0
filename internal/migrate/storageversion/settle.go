package storageversion

import (
	"context"
	"fmt"
	"time"

	"github.com/upgrade/upgrade/internal/kube"
)

// settleTime returns when no write can store an old version any more. A request keeps the storage version
// that it began with, and can turn an object that was already rewritten back.
func (t Target) settleTime(ctx context.Context, client *kube.Client, opts Options) time.Time {
	if t.Def == nil || opts.Settle <= 0 {
		return time.Time{}
	}
	wait := opts.Settle
	if changed := t.Def.VersionsChanged(); !changed.IsZero() {
		wait -= client.Age(ctx, changed)
	}
	return time.Now().Add(wait)
}

func (t Target) settle(ctx context.Context, client *kube.Client, until time.Time) error {
	if left := time.Until(until); left > 0 {
		client.Log.Info("letting writes that began before the storage version changed finish", "crd", t.String(), "for", left.Round(time.Second))
		if err := kube.Sleep(ctx, left); err != nil {
			return err
		}
	}
	return client.Await(ctx, func() error {
		served, found, err := client.Find(ctx, t.Resource.APIVersion, t.Resource.Kind)
		if err != nil || found && (served.StorageHash == "" || served.IsStorage()) {
			return err
		}
		if _, err := client.RereadCRD(ctx, t.Def); err != nil {
			return err
		}
		return kube.NotYet(fmt.Errorf("the API server does not store %s at %s yet", t, t.Resource.Version()))
	})
}
