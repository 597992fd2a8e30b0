package kube

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/upgrade/upgrade/internal/fault"
)

type notYet struct {
	error
	cure string
}

func (n notYet) Unwrap() error { return n.error }

// NotYet marks an error as passing, so that Await tries again.
func NotYet(err error) error { return notYet{error: err} }

// NotYetOr is NotYet with a cure, which is told only on giving up. Until then it would alarm a run that is healthy.
func NotYetOr(err error, cure string) error { return notYet{err, cure} }

func withCure(err error) error {
	if pending, ok := errors.AsType[notYet](err); ok && pending.cure != "" {
		return fmt.Errorf("%w. %s", err, pending.cure)
	}
	return err
}

// gaveUp ends a wait. It stops an outer wait from starting the same one again.
type gaveUp struct{ error }

func (g gaveUp) Unwrap() error { return g.error }

// Passing reports whether err may go away by itself.
func Passing(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // The outermost mark decides, so the chain is walked by hand.
		case gaveUp:
			return false
		case notYet:
			return true
		case *Error:
			return err.passing
		}
	}
	return false
}

// newBackOff is the one schedule of waits: exponential, with jitter, and with no end of its own.
func newBackOff() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMultiplier(1.6),
		backoff.WithMaxInterval(3*time.Second),
		backoff.WithMaxElapsedTime(0),
	)
}

// Await calls try until it succeeds, fails with an error that is not passing, or the timeout runs out.
// Giving up, at the timeout or because ctx ended, names the last real cause.
// waiting, if not nil, is told of each passing error.
func Await(ctx context.Context, timeout time.Duration, waiting func(error), try func() error) error {
	var schedule backoff.BackOff
	var last error
	start, refusals := time.Now(), 0
	for {
		err := try()
		if err != nil && ctx.Err() != nil && last != nil {
			return stopped(ctx, last)
		}
		if !Passing(err) {
			return err
		}
		answer, answered := errors.AsType[*Error](err)
		if answered && answer.tries > 0 {
			if refusals++; refusals >= answer.tries {
				answer.passing = false
				return err
			}
		}
		left := timeout - time.Since(start)
		if left <= 0 {
			return gaveUp{fault.Retryf("gave up after %s: %w", timeout, withCure(err))}
		}
		if schedule == nil {
			schedule = newBackOff()
		}
		pause := schedule.NextBackOff()
		if answered && answer.retryAfter > 0 {
			pause = max(pause, answer.retryAfter+rand.N(answer.retryAfter/2))
		}
		if last = err; waiting != nil {
			waiting(err)
		}
		if Sleep(ctx, min(pause, left)) != nil {
			return stopped(ctx, last)
		}
	}
}

func stopped(ctx context.Context, last error) error {
	return gaveUp{fault.Retryf("%w; it was waiting on this: %s", context.Cause(ctx), withCure(last).Error())}
}

// Await is the package's Await with the client's timeout, and with what it waits on in the log.
func (c *Client) Await(ctx context.Context, try func() error) error {
	return Await(ctx, c.waitTimeout, c.logWait, try)
}

func (c *Client) retry(ctx context.Context, try func() error) error {
	if c.once {
		return try()
	}
	return c.Await(ctx, try)
}

// logWait writes one line every few seconds, however many requests are waiting.
func (c *Client) logWait(err error) {
	const interval = 5 * time.Second
	now, last := time.Now(), c.server.loggedAt.Load()
	if (last == nil || now.Sub(*last) > interval) && c.server.loggedAt.CompareAndSwap(last, &now) {
		c.Log.Info("waiting", "cause", err.Error())
	}
}

// Sleep waits for d, or returns the reason why ctx ended.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// Pause waits for a short, random time, which lets writers that keep colliding fall out of step.
func Pause(ctx context.Context) error { return Sleep(ctx, rand.N(100*time.Millisecond)) }

type retryDeniedKey struct{}

// RetryDenied makes the writes under ctx try n more times when admission denies them.
func RetryDenied(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, retryDeniedKey{}, n)
}
