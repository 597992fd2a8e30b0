package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// dial opens the direct route. It waits for the webhook if the user gave --webhook-url.
// Otherwise the route is optional, and the check goes on without it if the webhook cannot be reached.
func (c *checker) dial(ctx context.Context) error {
	client, asked := c.server.client, c.opts.WebhookURL != ""
	routes := webhook.Routes{URL: c.opts.WebhookURL, InPod: c.opts.InPod, Server: client}
	var hook *webhook.Client
	err := client.Await(ctx, func() error {
		// The caBundle may have been injected or replaced since the CRD was read.
		def, err := client.CRD(ctx, c.def.Name)
		if err != nil {
			return err
		}
		if def == nil {
			return crd.NoMatch(c.def.Name)
		}
		if hook, err = webhook.Dial(ctx, def, routes); asked && errors.Is(err, webhook.ErrUnreachable) {
			return kube.NotYet(down{err})
		}
		return err
	})
	if errors.Is(err, webhook.ErrUnreachable) {
		c.tally.noDirect = err
		return nil
	}
	if err != nil {
		return err
	}
	route := &direct{def: c.def, hook: hook, await: client.Await}
	if !asked {
		route.await = func(ctx context.Context, call func() error) error {
			const restart = 30 * time.Second
			if route.slowest == 0 {
				return call() // It has never answered, and may accept only the API server.
			}
			return kube.Await(ctx, min(client.WaitTimeout(), restart), nil, call)
		}
	}
	c.direct = route

	// cert-manager and its kind renew with a third of the lifetime left. At a fifth, renewal has failed.
	const month = 30 * 24 * time.Hour
	if cert := hook.Certificate; cert != nil && time.Until(cert.NotAfter) < min(cert.NotAfter.Sub(cert.NotBefore)/5, month) {
		c.notef(report.Warning, certExpiring, "the certificate of the webhook of %s (%s) expires at %s. Renew it",
			c.kind(), c.def.Webhook(), cert.NotAfter.UTC().Format(time.RFC3339))
	}
	return nil
}

// withoutDirect gives up the direct route if err says that it is down and the user did not ask for it.
// The API server then shows whether the webhook itself is.
func (c *checker) withoutDirect(err error) error {
	cause, isDown := errors.AsType[down](err)
	if !isDown || c.opts.WebhookURL != "" {
		return err
	}
	if c.direct.slowest > 0 {
		c.notef(report.Warning, directLost, "the webhook of %s stopped answering direct calls: %s. "+
			"See in its log whether an object made it exit", c.kind(), cause)
	}
	c.direct, c.tally.noDirect = nil, cause
	return nil
}

// directly runs the checks of the direct route that need no cluster.
func (c *checker) directly(ctx context.Context, samples []object.Object) error {
	for _, way := range c.pairs() {
		accepted, err := c.generated(ctx, c.direct.roundTrip, way, directTries)
		if err != nil {
			return err
		}
		if err := c.sendSamples(ctx, c.direct.roundTrip, samples, way); err != nil {
			return err
		}
		// Where no generated object passes, a sample is the model for the others.
		for _, obj := range samples {
			if len(accepted) == 0 && versionOf(obj) == way.from {
				if _, err := c.direct.roundTrip(ctx, obj, way.to); err == nil {
					accepted = append(accepted, obj)
				}
			}
		}
		if len(accepted) == 0 {
			continue
		}
		if err := c.checkBatch(ctx, accepted, way); err != nil {
			return err
		}
		if err := c.checkEdits(ctx, accepted, way); err != nil {
			return err
		}
		if err := (&partials{checker: c, way: way}).check(ctx, accepted); err != nil {
			return err
		}
	}
	return nil
}

// checkBatch sends objects together that passed one by one. A large one and a small one take turns,
// to show a webhook that keeps something of one object for the next.
func (c *checker) checkBatch(ctx context.Context, accepted []object.Object, way direction) error {
	var batch, alone []object.Object
	for i := range 2 * min(len(accepted), 3) {
		obj := accepted[i%len(accepted)]
		obj = withServerMetadata(obj.With(namePath, fmt.Sprintf("%s-%d", obj.Name(), 9-i)))
		answers, err := c.direct.review(ctx, way.to, obj)
		if webhook.KindOf(err) != 0 {
			continue
		} else if err != nil {
			return err
		}
		batch, alone = append(batch, obj), append(alone, answers[0].Object)
	}
	if len(batch) == 0 {
		return nil
	}
	who := subjectOf(fromSchema, batch[0])
	answers, err := c.direct.review(ctx, way.to, batch...)
	if f, failed := asFailure(err); failed {
		f.cause.Cause = "in a review of several objects, " + f.cause.Cause
		c.recordFailure(f, who, nil)
		return nil
	} else if err != nil {
		return err
	}
	for i, answer := range answers {
		// Annotations are left out, as they may hold the time.
		single, together := alone[i].Without(compare.Annotations), answer.Object.Without(compare.Annotations)
		if object.Holds(single, together) && object.Holds(together, single) {
			continue // At most the order of a list differs.
		}
		again, err := c.direct.review(ctx, way.to, batch[i])
		if err != nil || !object.Equal(single, again[0].Object.Without(compare.Annotations)) {
			continue // It differs from call to call.
		}
		path := object.Diff(single, together)[0].Path.Pattern()
		c.record(problem{severity: report.Error, code: batchDiffers, direction: way, path: path, message: fmt.Sprintf(
			"converting %s from %s to %s gives another %s in a review of several objects than alone. Decode each object into a new value",
			a(c.kind()), way.from, way.to, path)}, who)
		break
	}
	return nil
}

// directLive converts live objects of one version to each of the others and back, in batches.
func (c *checker) directLive(ctx context.Context, objs []object.Object) error {
	for _, way := range c.pairs() {
		if c.direct == nil || len(objs) == 0 || way.from != versionOf(objs[0]) {
			continue
		}
		if err := c.withoutDirect(c.directBatch(ctx, objs, way.to)); err != nil {
			return err
		}
	}
	return nil
}

// directBatch halves a batch that fails, to find the objects at fault.
func (c *checker) directBatch(ctx context.Context, objs []object.Object, to string) error {
	const enough = 20
	if c.tally.liveFailures >= enough {
		return nil
	}
	roundTrips, err := c.direct.roundTrips(ctx, to, objs...)
	f, failed := asFailure(err)
	switch {
	case failed && len(objs) > 1:
		c.tally.liveFailures++
		before := c.tally.liveFailures
		for _, half := range [][]object.Object{objs[:len(objs)/2], objs[len(objs)/2:]} {
			if err := c.directBatch(ctx, half, to); err != nil {
				return err
			}
		}
		if c.tally.liveFailures > before {
			c.tally.liveFailures-- // The objects at fault are counted, so the batch need not be.
		}
		return nil
	case failed:
		c.tally.liveFailures++
		c.recordFailure(f, subjectOf(fromCluster, objs[0]), c.culprits.in(objs[0], to, f))
		return nil
	}
	for _, t := range roundTrips {
		c.tally.liveDirect[t.original.Key()] = true
		if _, err := c.recordRoundTrip(t, fromCluster); err != nil {
			return err
		}
	}
	return err
}
