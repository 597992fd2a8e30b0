package gate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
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
}

// NewDirect dials nothing.
func NewDirect(env *Env, def *crd.Definition, safety Safety) *Direct {
	const grace = 10 * time.Second
	dial := func(ctx context.Context) (*webhook.Client, error) {
		return webhook.Dial(ctx, def, safety.WebhookURL, env.InPod)
	}
	return &Direct{dial: dial, timeout: env.Client.WaitTimeout(), grace: min(grace, env.Client.WaitTimeout()/2)}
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
