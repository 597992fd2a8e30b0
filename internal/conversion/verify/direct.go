package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
)

// direct is the route that sends ConversionReviews to the webhook itself.
type direct struct {
	def  *crd.Definition
	hook *webhook.Client
	// await, if set, waits out an outage.
	await func(context.Context, func() error) error
	// slowest is the longest that an answer took. It is zero until there was one.
	slowest time.Duration
}

// call makes a call of the webhook, and waits out an outage if the route does so.
func (d *direct) call(ctx context.Context, send func() error) error {
	once := func() error {
		err := send()
		if errors.Is(err, webhook.ErrUnreachable) {
			return kube.NotYet(down{err})
		}
		return err
	}
	if d.await == nil {
		return once()
	}
	return d.await(ctx, once)
}

func (d *direct) probe(ctx context.Context, to string) compare.Probe {
	return func(variants []object.Object) (results []object.Object, err error) {
		err = d.call(ctx, func() (err error) {
			results, err = d.hook.ConvertEach(ctx, variants, d.def.APIVersion(to))
			return err
		})
		return results, err
	}
}

func (d *direct) review(ctx context.Context, to string, objs ...object.Object) (answers []webhook.Answer, err error) {
	once := func() error {
		return d.call(ctx, func() (err error) {
			start := time.Now()
			if answers, err = d.hook.Review(ctx, objs, d.def.APIVersion(to)); !errors.Is(err, webhook.ErrUnreachable) {
				d.slowest = max(d.slowest, time.Since(start), 1)
			}
			return err
		})
	}
	// A connection is also cut when a pod goes away, so a crash counts only if it happens again.
	if err = once(); webhook.KindOf(err) == webhook.Crashed {
		err = once()
	}
	if cause, ok := errors.AsType[*webhook.Error](err); ok {
		return nil, failure{cause, direction{versionOf(objs[0]), to}}
	}
	return answers, err
}

func (d *direct) roundTrip(ctx context.Context, obj object.Object, to string) (roundTrip, error) {
	roundTrips, err := d.roundTrips(ctx, to, obj)
	if err != nil {
		return roundTrip{}, err
	}
	return roundTrips[0], nil
}

// roundTrips converts objects of one version there and back, in one review each way.
func (d *direct) roundTrips(ctx context.Context, to string, objs ...object.Object) ([]roundTrip, error) {
	from := versionOf(objs[0])
	asked := make([]object.Object, len(objs))
	for i, obj := range objs {
		asked[i] = withServerMetadata(obj)
	}
	there, err := d.review(ctx, to, asked...)
	if err != nil {
		return nil, err
	}
	// Defaults are filled in when an object is read from etcd or sent by a client, and so before it is converted back.
	converted := make([]object.Object, len(objs))
	for i, answer := range there {
		converted[i] = d.def.Schema(to).Default(answer.Object)
	}
	back, err := d.review(ctx, from, converted...)
	if err != nil {
		return nil, err
	}
	roundTrips := make([]roundTrip, len(objs))
	for i := range roundTrips {
		t := roundTrip{direction: direction{from, to}, original: asked[i], converted: converted[i],
			back: back[i].Object, sent: there[i].Sent, probe: d.probe(ctx, to)}
		if wasPruned(there[i]) {
			// If the webhook refuses what it made itself, the loss is put down to the webhook.
			if again, err := d.review(ctx, from, there[i].Restored); err == nil {
				t.unpruned, t.prunedBy = again[0].Restored, to
			}
		} else if wasPruned(back[i]) {
			t.unpruned, t.prunedBy = back[i].Restored, from
		}
		roundTrips[i] = t
	}
	return roundTrips, nil
}

func wasPruned(answer webhook.Answer) bool {
	pruned := object.Missing(answer.Restored, answer.Object)
	return slices.ContainsFunc(pruned, func(leaf object.Leaf) bool { return leaf.Value != nil })
}

// withServerMetadata gives an object that no server has seen the metadata of a stored one.
func withServerMetadata(obj object.Object) object.Object {
	if obj.UID() != "" {
		return obj
	}
	const created = "2021-02-03T04:05:06Z"
	for key, value := range map[string]any{
		"uid":             fmt.Sprintf("%08x-0000-4000-8000-000000000000", crc32.ChecksumIEEE([]byte(obj.Name()))),
		"resourceVersion": "7", "generation": int64(3), "creationTimestamp": created,
		"finalizers": []any{canary},
		"ownerReferences": []any{map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "00000000-0000-4000-8000-000000000001",
		}},
		"managedFields": []any{map[string]any{
			"manager": kube.Manager, "operation": "Update", "apiVersion": obj.APIVersion(), "time": created,
			"fieldsType": "FieldsV1", "fieldsV1": map[string]any{"f:spec": map[string]any{}},
		}},
	} {
		if _, has := obj.Map("metadata")[key]; !has {
			obj = obj.With(object.Keys("metadata", key), value)
		}
	}
	return obj
}
