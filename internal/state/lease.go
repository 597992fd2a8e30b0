package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// DefaultTTL is how long the lock outlives a runner that was killed.
const DefaultTTL = 15 * time.Second

// ErrLockLost stops all writes. The runner may take the lock again, and must then read the ledger again.
var ErrLockLost = errors.New("the lock was lost")

func (h Home) lockName() string { return h.Name + "-lock" }

// LockPermissions are those that Acquire needs.
func (h Home) LockPermissions() []rbac.Permission {
	return rbac.On(kube.Leases.GroupResource(), h.Namespace, h.lockName(), "get", "create", "update")
}

// NewHolder returns a name for one runner: its host or pod, and a random part.
func NewHolder() string {
	host, _ := os.Hostname()
	return host + "_" + strings.ToLower(rand.Text()[:8])
}

// Lock is a held Lease. client-go's leader election will not do: it retries a 403 for ever,
// fences nothing, and releases before the work has stopped.
type Lock struct {
	client *kube.Client
	holder string
	ttl    time.Duration
	// lease belongs to the goroutine that renews it, until that has ended.
	lease object.Object
	// safeUntil is well before another runner may take the lock, so that writes in flight land first.
	safeUntil atomic.Pointer[time.Time]

	lost    context.Context
	lose    context.CancelCauseFunc
	stopped chan struct{}
}

// Acquire takes the lock of a set. It waits for another holder as long as the client's waitTimeout lasts.
func Acquire(ctx context.Context, client *kube.Client, home Home, holder string, ttl time.Duration) (*Lock, error) {
	l := &Lock{client: client.Urgent(), holder: holder, ttl: ttl, stopped: make(chan struct{})}
	var seen string
	var seenAt time.Time
	err := client.Await(ctx, func() error {
		item, err := l.client.Get(ctx, kube.Leases, home.Namespace, home.lockName())
		if err != nil {
			return err
		}
		if !item.Exists() {
			item.Object = home.blank(kube.Leases, home.lockName())
		}
		if item.ResourceVersion() != seen {
			seen, seenAt = item.ResourceVersion(), time.Now()
		}
		// A lease that we have watched stand still for its whole term has expired, whatever the clocks say.
		if held := holding(ctx, client, item.Object); held != nil && held.Holder != holder && time.Since(seenAt) < term(item.Object) {
			return kube.NotYetOr(fmt.Errorf("%s is held by %s since %s", item.Object, held.Holder, held.Since.Format(time.RFC3339)), "Wait for that runner, or stop it")
		}
		l.lease = item.With(object.Keys("spec", "acquireTime"), l.now())
		if err = l.renew(ctx); kube.IsConflict(err) || kube.Passing(err) {
			return kube.NotYet(err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("taking the lock: %w", err)
	}
	l.lost, l.lose = context.WithCancelCause(context.WithoutCancel(ctx))
	go l.keep()
	return l, nil
}

// Holder returns who holds the lock of a set, or nil.
func Holder(ctx context.Context, client *kube.Client, home Home) (*report.Lock, error) {
	item, err := client.Get(ctx, kube.Leases, home.Namespace, home.lockName())
	if err != nil {
		return nil, fmt.Errorf("reading the lock: %w", err)
	}
	return holding(ctx, client, item.Object), nil
}

func term(lease object.Object) time.Duration {
	seconds, _ := lease.Map("spec")["leaseDurationSeconds"].(int64)
	return time.Duration(seconds) * time.Second
}

// holding returns who holds a lease that has not expired. The holder's clock may be wrong, so the time at which
// the server saw the last renewal counts too.
func holding(ctx context.Context, client *kube.Client, lease object.Object) *report.Lock {
	held := &report.Lock{Holder: lease.Text("spec", "holderIdentity")}
	held.Since, _ = time.Parse(time.RFC3339, lease.Text("spec", "acquireTime"))
	held.RenewedAt, _ = time.Parse(time.RFC3339, lease.Text("spec", "renewTime"))
	renewed, expiry := kube.LastWritten(lease), term(lease)+time.Second
	if held.RenewedAt.After(renewed) {
		renewed = held.RenewedAt
	}
	if held.Holder == "" || time.Since(renewed) > expiry && client.Age(ctx, renewed) > expiry {
		return nil
	}
	return held
}

func (l *Lock) now() string { return l.client.Now().UTC().Format(metav1.RFC3339Micro) }

// renew makes one try, so that the time it records is that of the request that landed.
func (l *Lock) renew(ctx context.Context) error {
	start := time.Now()
	written, err := put(ctx, l.client.Once(), kube.Leases, l.lease.
		With(object.Keys("spec", "holderIdentity"), l.holder).
		With(object.Keys("spec", "renewTime"), l.now()).
		With(object.Keys("spec", "leaseDurationSeconds"), int64((l.ttl+time.Second-1)/time.Second)))
	if err == nil {
		until := start.Add(l.ttl * 3 / 4)
		l.lease = written.Object
		l.safeUntil.Store(&until)
	}
	return err
}

// keep renews the lease until it is released or lost.
func (l *Lock) keep() {
	defer close(l.stopped)
	for kube.Sleep(l.lost, l.ttl/6) == nil {
		late := errors.New("the API server did not answer in time")
		ctx, cancel := context.WithDeadlineCause(l.lost, *l.safeUntil.Load(), late)
		err := kube.Await(ctx, l.ttl, nil, func() error {
			// Each try is short, so that one that hangs leaves time for another.
			try, cancel := context.WithTimeoutCause(ctx, l.ttl/3, kube.NotYet(late))
			defer cancel()
			return l.holding(try, l.renew)
		})
		cancel()
		if err != nil {
			l.lose(fault.Retryf("%w: %s", ErrLockLost, err.Error()))
		}
	}
}

// holding runs a write of the lease. After a conflict it reads the lease, and asks for another try if that is still ours.
func (l *Lock) holding(ctx context.Context, write func(context.Context) error) error {
	err := write(ctx)
	if !kube.IsConflict(err) {
		return err
	}
	item, readErr := l.client.Once().Get(ctx, kube.Leases, l.lease.Namespace(), l.lease.Name())
	if readErr != nil {
		return readErr
	}
	if other := item.Text("spec", "holderIdentity"); other != l.holder {
		return fmt.Errorf("%q took it", other)
	}
	l.lease = item.Object
	return kube.NotYet(err)
}

// Fence fails once the lock can no longer be relied on. It reads the clock itself,
// as a process that was paused may reach a write before it reaches its timers.
func (l *Lock) Fence() error {
	if time.Now().After(*l.safeUntil.Load()) {
		l.lose(fault.Retryf("%w: it was not renewed in time", ErrLockLost))
	}
	return context.Cause(l.lost)
}

// While returns a context that also ends when the lock is lost.
func (l *Lock) While(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.lost, func() { cancel(context.Cause(l.lost)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Abandon stops renewing the lease, and leaves it as it is for the same holder to take again.
func (l *Lock) Abandon() {
	l.lose(fault.Retryf("%w: it was given up", ErrLockLost))
	<-l.stopped
}

// Release frees the lock, also after ctx has ended. If it cannot, the lease expires by itself.
func (l *Lock) Release(ctx context.Context) {
	const waitTimeout = 4 * time.Second
	l.Abandon()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), waitTimeout)
	defer cancel()
	err := kube.Await(ctx, waitTimeout, nil, func() error {
		return l.holding(ctx, func(ctx context.Context) error {
			_, err := l.client.Once().Update(ctx, kube.Leases, l.lease.Without(object.Keys("spec", "holderIdentity")))
			return err
		})
	})
	if err != nil {
		l.client.Log.Debug("the lock was not released", "cause", err.Error())
	}
}
