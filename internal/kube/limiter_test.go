package kube

import (
	"net/http"
	"testing"
	"time"
)

// drive keeps the limiter full for some answers, from a server that takes latency(requests in flight).
func drive(t *testing.T, l *limiter, answers int, latency func(inFlight int) time.Duration) {
	t.Helper()
	for range answers {
		for l.inFlight < l.limit {
			if err := l.acquire(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		l.release(latency(l.inFlight), nil)
	}
}

func TestConcurrencyGrowsWhileLatencyHolds(t *testing.T) {
	l := newLimiter(DefaultConcurrency)
	drive(t, l, 2000, func(int) time.Duration { return 20 * time.Millisecond })
	if l.limit != DefaultConcurrency {
		t.Errorf("the limit is %d", l.limit)
	}
}

func TestConcurrencyStopsWhereItOnlyAddsQueueing(t *testing.T) {
	const each = 5 * time.Millisecond
	l := newLimiter(DefaultConcurrency)
	drive(t, l, 5000, func(inFlight int) time.Duration { return time.Duration(inFlight) * each })
	if most := firstLimit + int(tolerated/each) + 3; l.limit < firstLimit || l.limit > most {
		t.Errorf("the limit is %d, want %d to %d", l.limit, firstLimit, most)
	}
}

func TestConcurrencyFallsOnSlowAnswersAndRecoversIfTheyAreNotItsDoing(t *testing.T) {
	l := newLimiter(DefaultConcurrency)
	drive(t, l, 2000, func(int) time.Duration { return 5 * time.Millisecond })
	least := l.limit
	drive(t, l, 5000, func(int) time.Duration {
		least = min(least, l.limit)
		return time.Second
	})
	if least != leastLimit || l.limit != DefaultConcurrency {
		t.Errorf("the limit fell to %d and ended at %d", least, l.limit)
	}
}

func TestABurstOf429HalvesConcurrencyOnce(t *testing.T) {
	l := newLimiter(DefaultConcurrency)
	drive(t, l, 2000, func(int) time.Duration { return time.Millisecond })
	throttled := &Error{}
	throttled.status.Code = http.StatusTooManyRequests
	for range 10 {
		l.release(time.Millisecond, throttled)
	}
	if l.limit != DefaultConcurrency/2 {
		t.Errorf("the limit is %d", l.limit)
	}
}
