package verify

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/sweep"
	"github.com/upgrade/upgrade/internal/webhook"
)

// serverTries bounds the smaller objects that go through the API server and admission, for each version.
const serverTries = 120

// server is the route through the API server. A dry-run at one version is converted to the storage version
// and back, so that is the one trip it can make. It is safe for concurrent use, once host is set.
type server struct {
	def    *crd.Definition
	client *kube.Client
	// host is a live object. A create drops a status that is a subresource, so a generated one is tried on this.
	host object.Object
	// flaky is a failure that did not happen again.
	flaky atomic.Pointer[webhook.Error]
}

// ask makes a request at a version, and waits out outages. The error is a failure, a rejection, or ends the check.
func (s *server) ask(ctx context.Context, version string, request func(*kube.Client) error) error {
	return s.client.Await(ctx, func() error {
		err := request(s.client.Once())
		switch code := kube.Code(err); {
		case code == 0 || code == http.StatusTooManyRequests:
			return err
		case kube.Says(err, "conversion webhook for"):
			if cause := webhook.Relayed(err.Error()); cause != nil {
				return failure{cause: cause, to: version}
			}
			return kube.NotYet(down{err})
		case kube.Says(err, "failed calling webhook") && kube.Says(err, ": EOF", "stream error"):
			// An admission webhook crashed on the object. Waiting would not help.
			return rejection{errors.New(err.Error())}
		case fault.OneObject(err) || kube.IsConflict(err):
			return rejection{err}
		}
		return err
	})
}

// insist is ask for a failure that counts only if it happens again: a connection is also cut when a pod goes away.
func (s *server) insist(ctx context.Context, version string, from origin, request func(*kube.Client) error) error {
	const tries = 3
	var last *webhook.Error
	for try := 1; ; try++ {
		err := s.ask(ctx, version, request)
		f, failed := errors.AsType[failure](err)
		if err == nil && last != nil {
			s.flaky.Store(last)
		}
		if !failed || try == tries || from == fromSchema && f.cause.Kind != webhook.Crashed {
			return err
		}
		last = f.cause
	}
}

func (s *server) get(ctx context.Context, version string, ref object.Object) (obj object.Object, err error) {
	err = s.insist(ctx, version, fromCluster, func(client *kube.Client) error {
		item, err := client.Get(ctx, s.def.Resource(version), ref.Namespace(), ref.Name())
		obj = item.Object
		return err
	})
	return obj, err
}

func (s *server) dryPatch(ctx context.Context, version string, from origin, ref object.Object, kind types.PatchType, patch []byte, status bool) (obj object.Object, err error) {
	err = s.insist(ctx, version, from, func(client *kube.Client) error {
		item, err := client.Patch(ctx, s.def.Resource(version), ref, kind, patch, kube.Write{DryRun: true, Status: status})
		obj = item.Object
		return err
	})
	return obj, err
}

func (s *server) dryCreate(ctx context.Context, obj object.Object) (created object.Object, err error) {
	version := object.Version(obj.APIVersion())
	create := func(client *kube.Client) error {
		item, err := client.Create(ctx, s.def.Resource(version), obj, kube.Write{DryRun: true})
		created = item.Object
		return err
	}
	// A sample often has the name of a live object.
	if err = s.insist(ctx, version, fromSchema, create); kube.IsConflict(err) {
		obj = obj.With(object.Keys("metadata", "name"), obj.Name()+"-verify")
		err = s.insist(ctx, version, fromSchema, create)
	}
	return created, err
}

// dryRun returns the part of an object that could be sent, and what the server would answer after storing it.
func (s *server) dryRun(ctx context.Context, obj object.Object) (sent, back object.Object, err error) {
	version := object.Version(obj.APIVersion())
	status, hasStatus := obj["status"]
	if !hasStatus || !s.def.Resource(version).HasStatus {
		back, err = s.dryCreate(ctx, obj)
		return obj, back, err
	}
	sent = obj.Without(statusPath)
	if back, err = s.dryCreate(ctx, sent); err != nil || s.host == nil {
		return sent, back, err
	}
	patch := object.JSON([]map[string]any{{"op": "add", "path": "/status", "value": status}})
	patched, err := s.dryPatch(ctx, version, fromSchema, s.host, types.JSONPatchType, patch, true)
	if kube.IsNotFound(err) {
		return sent, back, nil // The host was deleted meanwhile.
	}
	if after, has := patched["status"]; has {
		back = back.With(statusPath, after)
	}
	return obj, back, err
}

// trip is the route's method. to is the storage version.
func (s *server) trip(ctx context.Context, obj object.Object, to string) (trip, error) {
	sent, back, err := s.dryRun(ctx, obj)
	t := trip{from: object.Version(obj.APIVersion()), to: to, original: sent, back: back}
	t.control = func() (before, after object.Object) {
		if !s.def.Serves(to) {
			return nil, nil
		}
		before, after, err := s.dryRun(ctx, s.def.Schema(to).Prune(sent.With(object.Keys("apiVersion"), s.def.APIVersion(to))))
		if err != nil {
			return nil, nil
		}
		return before, after
	}
	return t, err
}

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
// One that cuts every connection is taken for down: that is also how a proxy acts while its pod starts.
func (c *checker) awaitWebhook(ctx context.Context) error {
	pairs := c.serverPairs()
	if len(pairs) == 0 || len(c.source(pairs[0].from).objects) == 0 {
		return nil
	}
	source := c.source(pairs[0].from)
	whole := source.objects[0]
	defer c.server.flaky.Store(nil)
	return c.server.client.Await(ctx, func() (err error) {
		for _, obj := range []object.Object{source.Keep(whole, nil), whole} {
			_, err = c.server.dryCreate(ctx, obj)
			f, failed := errors.AsType[failure](err)
			if !failed && !rejected(err) {
				return err
			}
			if !failed || !f.cause.Cut {
				return nil
			}
		}
		return kube.NotYet(down{err})
	})
}

// throughServer sends generated objects and samples through dry-runs.
func (c *checker) throughServer(ctx context.Context, samples []object.Object) error {
	for _, way := range c.serverPairs() {
		if err := c.findHost(ctx, way.from); err != nil {
			return err
		}
		accepted, err := c.generated(ctx, c.timed(c.server.trip), way, serverTries)
		if err != nil {
			return err
		}
		if err := c.sendSamples(ctx, c.server.trip, samples, way); err != nil {
			return err
		}
		if len(accepted) == 0 || accepted[0]["spec"] == nil {
			continue
		}
		// This is the one partial object that a dry-run can send, where the schema does not require a spec.
		bare := accepted[0].Without(specPath).Without(statusPath)
		_, err = c.server.dryCreate(ctx, bare)
		if f, failed := errors.AsType[failure](err); failed {
			c.filePartial(f, specPath, bare)
		} else if err != nil && !rejected(err) {
			return err
		}
	}
	return nil
}

// timed notes how long the quickest trip of a route takes. The slowest may have waited out an outage.
func (c *checker) timed(via route) route {
	return func(ctx context.Context, obj object.Object, to string) (trip, error) {
		start := time.Now()
		t, err := via(ctx, obj, to)
		if took := time.Since(start); err == nil && (c.tally.quickest == 0 || took < c.tally.quickest) {
			c.tally.quickest = took
		}
		return t, err
	}
}

// findHost looks for a live object that converts, and whose status can be written at a version.
func (c *checker) findHost(ctx context.Context, version string) error {
	s := c.server
	if s.host = nil; !c.def.Resource(version).HasStatus {
		return nil
	}
	for _, namespace := range c.namespaces() {
		var first kube.Item
		err := s.ask(ctx, version, func(client *kube.Client) (err error) {
			first, err = sweep.First(ctx, client, sweep.Query{Resource: c.def.Resource(version), Namespace: namespace, MetadataOnly: true})
			return err
		})
		if err == nil && first.Exists() {
			if _, err = s.dryPatch(ctx, version, fromSchema, first.Object, types.MergePatchType, []byte("{}"), true); err == nil {
				s.host = first.Object
				return nil
			}
		}
		if err != nil && !rejected(err) && webhook.KindOf(err) == 0 {
			return err
		}
	}
	c.tally.noHost = true
	return nil
}

func (c *checker) namespaces() []string {
	if len(c.opts.Namespaces) == 0 {
		return []string{""}
	}
	return c.opts.Namespaces
}
