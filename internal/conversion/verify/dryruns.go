package verify

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
)

// serverPairs are the conversions that a dry-run shows.
func (c *checker) serverPairs() []direction {
	var pairs []direction
	for _, version := range c.def.Served() {
		if version != c.def.Storage() {
			pairs = append(pairs, direction{version, c.def.Storage()})
		}
	}
	return pairs
}

// awaitWebhook returns once the API server gets answers from the webhook, if a dry-run gets that far.
// A webhook that cuts every connection counts as down, not as crashing, since a proxy does so while its pod starts.
func (c *checker) awaitWebhook(ctx context.Context) error {
	pairs := c.serverPairs()
	if len(pairs) == 0 || len(c.source(pairs[0].from).objects) == 0 {
		return nil
	}
	source := c.source(pairs[0].from)
	whole := source.objects[0]
	defer c.server.flaky.Store(nil)
	isUp := false
	return c.server.client.Await(ctx, func() (err error) {
		for _, obj := range []object.Object{source.Keep(whole, nil), whole} {
			_, err = c.server.dryCreate(ctx, obj)
			f, failed := asFailure(err)
			if !failed && !rejected(err) {
				return err
			}
			if !failed || !f.cause.Cut || isUp {
				return nil
			}
		}
		isUp = c.answers(ctx, whole.Without(specPath).Without(statusPath), pairs[0].to)
		return kube.NotYet(down{err})
	})
}

// answers reports whether the webhook converts an object when it is called directly, where no schema requires a field.
func (c *checker) answers(ctx context.Context, obj object.Object, to string) bool {
	hook, err := webhook.Dial(ctx, c.def, webhook.Routes{URL: c.opts.WebhookURL, InPod: c.opts.InPod, Server: c.server.client})
	if err != nil {
		return false
	}
	defer hook.Close()
	_, err = hook.Review(ctx, []object.Object{obj}, c.def.APIVersion(to))
	return err == nil
}

// throughServer sends generated objects and samples through dry-runs.
func (c *checker) throughServer(ctx context.Context, samples []object.Object) error {
	for _, way := range c.serverPairs() {
		if err := c.findStatusHost(ctx, way.from); err != nil {
			return err
		}
		accepted, err := c.generated(ctx, c.dryRunRoundTrip, way, serverTries)
		if err != nil {
			return err
		}
		if err := c.sendSamples(ctx, c.dryRunRoundTrip, samples, way); err != nil {
			return err
		}
		if len(accepted) == 0 || accepted[0]["spec"] == nil {
			continue
		}
		// This is the one partial object that a dry-run can send, where the schema does not require a spec.
		bare := accepted[0].Without(specPath).Without(statusPath)
		_, err = c.server.dryCreate(ctx, bare)
		if f, failed := asFailure(err); failed {
			c.recordPartial(ctx, f, specPath, bare)
		} else if err != nil && !rejected(err) {
			return err
		}
	}
	return nil
}

// dryRunRoundTrip is the route through the API server, where a loss is checked against the direct route.
func (c *checker) dryRunRoundTrip(ctx context.Context, obj object.Object, to string) (roundTrip, error) {
	start := time.Now()
	t, err := c.server.roundTrip(ctx, obj, to)
	// The quickest round trip tells the webhook's speed. The slowest may have waited out an outage.
	if took := time.Since(start); err == nil && (c.tally.quickest == 0 || took < c.tally.quickest) {
		c.tally.quickest = took
	}
	return c.withDirectBack(ctx, t), err
}

func (c *checker) withDirectBack(ctx context.Context, t roundTrip) roundTrip {
	if c.direct != nil && t.back != nil {
		t.probe = c.direct.probe(ctx, t.to)
		t.directBack = func() object.Object {
			again, _ := c.direct.roundTrip(ctx, t.original, t.to) // If this fails, the loss is still reported.
			return again.back
		}
	}
	return t
}

// findStatusHost looks for a live object that converts, and whose status can be written at a version.
func (c *checker) findStatusHost(ctx context.Context, version string) error {
	s := c.server
	if s.statusHost = nil; !kube.ResourceOf(c.def, version).HasStatus {
		return nil
	}
	for _, namespace := range orAll(c.opts.Namespaces) {
		first, err := s.ask(ctx, version, func(client *kube.Client, r kube.Resource) (kube.Item, error) {
			return kube.First(ctx, client, kube.Query{Resource: r, Namespace: namespace, MetadataOnly: true})
		})
		if err == nil && first != nil {
			_, err = s.dryPatch(ctx, version, fromSchema, first, types.MergePatchType, []byte("{}"), true)
			if err == nil {
				s.statusHost = first
				return nil
			}
		}
		if err != nil && !rejected(err) && webhook.KindOf(err) == 0 {
			return err
		}
	}
	c.tally.noStatusHost = true
	return nil
}
