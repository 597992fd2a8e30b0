package kube

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	firstLimit = 8
	leastLimit = 2
	// tolerated is how much queueing a run may cause in the server before it backs off.
	tolerated = 50 * time.Millisecond
)

// limiter bounds the requests in flight. The bound grows while latency stays near the best seen,
// shrinks when it does not, and halves on 429.
type limiter struct {
	most int

	mu       sync.Mutex
	limit    int
	inFlight int
	queue    []chan struct{}
	// A window is as many answers as the limit, and ends in one decision.
	answers   int
	total     time.Duration
	saturated bool
	throttled bool
	best      time.Duration
}

func newLimiter(most int) *limiter { return &limiter{most: most, limit: min(firstLimit, most)} }

func (l *limiter) acquire(ctx context.Context) error {
	turn := make(chan struct{})
	l.mu.Lock()
	l.queue = append(l.queue, turn)
	l.admit()
	l.mu.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.queue, turn); i >= 0 {
		l.queue = slices.Delete(l.queue, i, i+1)
	} else {
		l.inFlight--
		l.admit()
	}
	return context.Cause(ctx)
}

func (l *limiter) admit() {
	for len(l.queue) > 0 && l.inFlight < l.limit {
		close(l.queue[0])
		l.queue = l.queue[1:]
		l.inFlight++
	}
	l.saturated = l.saturated || l.inFlight >= l.limit
}

func (l *limiter) release(took time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight--
	defer l.admit()
	switch {
	case Code(err) == http.StatusTooManyRequests:
		// The requests that were in flight beside this one meet the same queue, so they count once.
		if !l.throttled {
			l.resize(l.limit / 2)
			l.throttled = true
		}
	case err != nil: // A failure is often quick, and says nothing of the time that work takes.
	default:
		l.total += took
		if l.answers++; l.answers >= max(l.limit, firstLimit) {
			l.decide(l.total / time.Duration(l.answers))
		}
	}
}

func (l *limiter) decide(mean time.Duration) {
	// At the least limit the delay is not ours, so it becomes the measure.
	if l.best == 0 || mean < l.best || l.limit <= leastLimit {
		l.best = mean
	}
	switch {
	case mean > max(2*l.best, l.best+tolerated):
		l.resize(l.limit - max(l.limit/8, 1))
	case l.saturated && !l.throttled:
		l.resize(l.limit + max(l.limit/8, 1))
	default:
		l.resize(l.limit)
	}
	l.throttled = false
}

func (l *limiter) resize(limit int) {
	l.limit = min(max(limit, leastLimit), l.most)
	l.answers, l.total, l.saturated = 0, 0, false
}
