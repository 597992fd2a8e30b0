package verify

import (
	"context"
	"net/http"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// serverTries bounds the smaller objects that go through the API server and admission, for each version.
const serverTries = 120

// server is the route through the API server. A dry-run at one version is converted to the storage version
// and back, so that is the one round trip it can make. It is safe for concurrent use, once statusHost is set.
type server struct {
	def    *crd.Definition
	client *kube.Client
	// statusHost is a live object. A create ignores status where that is a subresource,
	// so a generated status is sent as a dry-run patch of this object.
	statusHost object.Object
	// flaky is a failure that did not happen again.
	flaky atomic.Pointer[webhook.Error]
}

// request is one call of the API server, on the CRD's resource at some version.
type request func(*kube.Client, kube.Resource) (kube.Item, error)

// ask makes a request at a version, and waits out outages. The error is a failure, a rejection, or ends the check.
func (s *server) ask(ctx context.Context, version string, send request) (obj object.Object, err error) {
	err = s.client.Await(ctx, func() error {
		item, err := send(s.client.Once(), kube.ResourceOf(s.def, version))
		obj = item.Object
		switch code := kube.Code(err); {
		case code == 0 || code == http.StatusTooManyRequests:
			return err
		case kube.Says(err, "conversion webhook for"):
			if cause := webhook.Relayed(err.Error()); cause != nil {
				return failure{cause, direction{to: version}}
			}
			return kube.NotYet(down{err})
		case kube.Says(err, "failed calling webhook") && kube.Says(err, ": EOF", "stream error"):
			// An admission webhook crashed on the object. Waiting would not help.
			return rejection{fault.Refusedf("%s", err.Error())}
		case fault.OneObject(err) || kube.IsConflict(err):
			return rejection{err}
		}
		return err
	})
	return obj, err
}

// askAndConfirm repeats a request whose conversion fails, and returns the failure only if it persists.
// A crash of the webhook looks the same as a connection that was cut because its pod went away.
func (s *server) askAndConfirm(ctx context.Context, version string, from origin, send request) (object.Object, error) {
	const tries = 3
	var last *webhook.Error
	for try := 1; ; try++ {
		obj, err := s.ask(ctx, version, send)
		f, failed := asFailure(err)
		if err == nil && last != nil {
			s.flaky.Store(last)
		}
		if !failed || try == tries || from == fromSchema && f.cause.Kind != webhook.Crashed {
			return obj, err
		}
		last = f.cause
	}
}

func (s *server) get(ctx context.Context, version string, ref object.Object) (object.Object, error) {
	return s.askAndConfirm(ctx, version, fromCluster, func(client *kube.Client, r kube.Resource) (kube.Item, error) {
		return client.Get(ctx, r, ref.Namespace(), ref.Name())
	})
}

func (s *server) dryPatch(ctx context.Context, version string, from origin, ref object.Object,
	kind types.PatchType, patch []byte, status bool,
) (object.Object, error) {
	return s.askAndConfirm(ctx, version, from, func(client *kube.Client, r kube.Resource) (kube.Item, error) {
		return client.Patch(ctx, r, ref, kind, patch, kube.Write{DryRun: true, Status: status})
	})
}

func (s *server) dryCreate(ctx context.Context, obj object.Object) (object.Object, error) {
	version := versionOf(obj)
	create := func(client *kube.Client, r kube.Resource) (kube.Item, error) {
		return client.Create(ctx, r, obj, kube.Write{DryRun: true})
	}
	created, err := s.askAndConfirm(ctx, version, fromSchema, create)
	// A sample often has the name of a live object.
	if kube.IsConflict(err) {
		obj = obj.With(namePath, obj.Name()+"-verify")
		return s.askAndConfirm(ctx, version, fromSchema, create)
	}
	return created, err
}

// dryRun returns the part of an object that could be sent, and what the server would answer after storing it.
func (s *server) dryRun(ctx context.Context, obj object.Object) (sent, back object.Object, err error) {
	version := versionOf(obj)
	status, hasStatus := obj["status"]
	if !hasStatus || !kube.ResourceOf(s.def, version).HasStatus {
		back, err = s.dryCreate(ctx, obj)
		return obj, back, err
	}
	sent = obj.Without(statusPath)
	if back, err = s.dryCreate(ctx, sent); err != nil || s.statusHost == nil {
		return sent, back, err
	}
	patch := object.JSON([]map[string]any{{"op": "add", "path": "/status", "value": status}})
	patched, err := s.dryPatch(ctx, version, fromSchema, s.statusHost, types.JSONPatchType, patch, true)
	if kube.IsNotFound(err) {
		return sent, back, nil // The host was deleted meanwhile.
	}
	if after, has := patched["status"]; has {
		back = back.With(statusPath, after)
	}
	return obj, back, err
}

// roundTrip converts an object by a dry-run. to must be the storage version.
func (s *server) roundTrip(ctx context.Context, obj object.Object, to string) (roundTrip, error) {
	sent, back, err := s.dryRun(ctx, obj)
	t := roundTrip{direction: direction{versionOf(obj), to}, original: sent, back: back}
	t.dryRuns = func(variants []object.Object) ([]object.Object, error) {
		results := make([]object.Object, len(variants))
		for i, variant := range variants {
			switch _, back, err := s.dryRun(ctx, variant.Unassigned().Without(managedfields.Path)); {
			case err == nil:
				results[i] = back
			case !rejected(err) && webhook.KindOf(err) == 0:
				return nil, err
			}
		}
		return results, nil
	}
	if s.def.Serves(to) {
		t.control = func() (before, after object.Object, err error) {
			return s.dryRun(ctx, s.def.Schema(to).Prune(sent.With(object.Keys("apiVersion"), s.def.APIVersion(to))))
		}
	}
	return t, err
}
