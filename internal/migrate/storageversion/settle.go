package storageversion

import (
	"context"
	"fmt"
	"time"

	"github.com/upgrade/upgrade/internal/kube"
)

// SettleTime returns when no write can store an old version any more. A request keeps the storage version
// that it began with, and can turn an object that was already rewritten back.
func (t Target) SettleTime(ctx context.Context, client *kube.Client, wait time.Duration) time.Time {
	if t.Def == nil || wait <= 0 {
		return time.Time{}
	}
	if changed := t.Def.VersionsChanged(); !changed.IsZero() {
		wait -= client.Age(ctx, changed)
	}
	return time.Now().Add(wait)
}

// AwaitSettled returns at a SettleTime.
func AwaitSettled(ctx context.Context, client *kube.Client, until time.Time) error {
	left := time.Until(until)
	if left <= 0 {
		return nil
	}
	client.Log.Info("letting writes that began before the storage version changed finish", "for", left.Round(time.Second))
	return kube.Sleep(ctx, left)
}

func (t Target) settle(ctx context.Context, client *kube.Client, until time.Time) error {
	if err := AwaitSettled(ctx, client, until); err != nil {
		return err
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
