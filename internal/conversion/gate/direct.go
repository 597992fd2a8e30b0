package gate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Direct is the route to a conversion webhook that does not pass the API server. It is safe for concurrent use.
type Direct struct {
	dial    func(context.Context) (*webhook.Client, error)
	timeout time.Duration
	// grace is how long the webhook may be out of our reach, while the API server does reach it, before that counts
	// as having no route. A NetworkPolicy may well admit the API server alone.
	grace time.Duration

	mu     sync.Mutex
	client *webhook.Client
	// noRoute is the last failure, once the grace has run out. The next dial is due at redialAt.
	noRoute  error
	redialAt time.Time
	// restUntil spares probes, which can do without the route, a failure each.
	restUntil time.Time
}

// NewDirect dials nothing.
func NewDirect(env *Env, def *crd.Definition, safety Safety) *Direct {
	const grace = 10 * time.Second
	dial := func(ctx context.Context) (*webhook.Client, error) {
		return webhook.Dial(ctx, def, webhook.Routes{URL: safety.WebhookURL, InPod: env.InPod, Server: env.Client})
	}
	d := &Direct{dial: dial, timeout: env.Client.WaitTimeout(), grace: min(grace, env.Client.WaitTimeout()/2)}
	if env.Routes != nil {
		shared, _ := env.Routes.LoadOrStore(def.Name+" "+safety.WebhookURL, d)
		d, _ = shared.(*Direct)
	}
	return d
}

// Probe returns a probe that converts variants of a live object to a version. With no route, none has a result.
func (d *Direct) Probe(ctx context.Context, client *kube.Client, def *crd.Definition, to string, live object.Object) compare.Probe {
	const rest = 5 * time.Second
	return func(objs []object.Object) ([]object.Object, error) {
		d.mu.Lock()
		resting := time.Now().Before(d.restUntil)
		d.mu.Unlock()
		none := make([]object.Object, len(objs))
		if resting {
			return none, nil
		}
		var results []object.Object
		failure, err := d.Do(ctx, ViaServer(ctx, client, def, live), func(hook *webhook.Client) (err error) {
			results, err = hook.ConvertEach(ctx, objs, def.APIVersion(to))
			return err
		})
		if failure == nil && err == nil {
			return results, nil
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.restUntil = time.Now().Add(rest)
		return none, err
	}
}

// ViaServer returns the argument of Do that has the API server convert a live object.
// Whichever version that is stored in, a read at one of two converts it.
func ViaServer(ctx context.Context, client *kube.Client, def *crd.Definition, live object.Object) func() error {
	return func() error {
		served := def.Served()
		for _, version := range served[:min(len(served), 2)] {
			if _, err := client.Get(ctx, kube.ResourceOf(def, version), live.Namespace(), live.Name()); err != nil && !fault.OneObject(err) {
				return err
			}
		}
		return nil
	}
}

// Do calls use with the webhook's client, and waits out an outage. failure says why the webhook gave no result,
// and err that the wait itself failed. viaServer has the API server convert something, which waits for as long as
// the webhook is down for everyone.
func (d *Direct) Do(ctx context.Context, viaServer func() error, use func(*webhook.Client) error) (failure, err error) {
	const tries = 3
	for range tries {
		var client *webhook.Client
		if client, failure, err = d.connect(ctx, viaServer); client == nil {
			break
		}
		if failure = use(client); !errors.Is(failure, webhook.ErrUnreachable) {
			break
		}
		d.mu.Lock()
		if d.client == client {
			d.client = nil
		}
		d.mu.Unlock()
		// The API server's proxy is never dialled, so an outage behind it is waited out here.
		if viaServer != nil {
			if err = viaServer(); err != nil {
				break
			}
		}
	}
	return failure, cmp.Or(context.Cause(ctx), err)
}

func (d *Direct) connect(ctx context.Context, viaServer func() error) (client *webhook.Client, failure, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client != nil || time.Now().Before(d.redialAt) {
		return d.client, d.noRoute, nil
	}
	deadline := time.Now().Add(d.grace)
	err = kube.Await(ctx, d.timeout, nil, func() error {
		start := time.Now()
		d.client, failure = d.dial(ctx)
		_, isNetwork := errors.AsType[net.Error](failure)
		if !isNetwork && !errors.Is(failure, io.EOF) || d.noRoute != nil || start.After(deadline) {
			// A dial that times out holds every worker up, so it may take only a small share of the time.
			d.noRoute, d.redialAt = failure, time.Now().Add(5*time.Since(start))
			if failure == nil {
				d.redialAt = time.Time{}
			}
			return nil
		}
		start = time.Now()
		if err := viaServer(); err != nil {
			return err
		}
		deadline = deadline.Add(time.Since(start))
		return kube.NotYet(failure)
	})
	return d.client, failure, err
}
