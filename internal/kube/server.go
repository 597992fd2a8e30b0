package kube

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// serverState is what the answers so far say about the server.
type serverState struct {
	skew     atomic.Int64 // its Date header minus our clock
	accepted atomic.Bool  // it has taken our credentials
	down     atomic.Bool  // the last connection was refused
	backAt   atomic.Pointer[time.Time]
	loggedAt atomic.Pointer[time.Time]
	// crowdedAt is when an urgent request was throttled, until one gets through.
	crowdedAt atomic.Pointer[time.Time]
}

func (s *serverState) answered(req Request, response *http.Response) {
	now := time.Now()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		s.skew.Store(int64(date.Sub(now)))
	}
	if response.StatusCode < http.StatusMultipleChoices && req.Path != readyPath { // That is open to anyone.
		s.accepted.Store(true)
	}
	if s.down.Load() {
		s.backAt.Store(&now)
		s.down.Store(false)
	}
}

// starting reports whether the server came back moments ago. It listens before it has loaded
// its RBAC rules and CRDs, and until then it may answer 403 or 404 untruly.
func (s *serverState) starting() bool {
	const loading = 5 * time.Second
	back := s.backAt.Load()
	return back != nil && time.Since(*back) < loading
}

func (s *serverState) noteUrgent(err error) {
	if now := time.Now(); Code(err) == http.StatusTooManyRequests {
		s.crowdedAt.Store(&now)
	} else {
		s.crowdedAt.Store(nil)
	}
}

// giveWay holds an ordinary request back while an urgent one waits to be tried again. Under a tight priority level
// our own requests take every seat, and the lock would never be renewed.
func (s *serverState) giveWay(ctx context.Context) error {
	const longest, glance = 3 * time.Second, 20 * time.Millisecond
	for at := s.crowdedAt.Load(); at != nil && time.Since(*at) < longest; at = s.crowdedAt.Load() {
		if err := Sleep(ctx, glance); err != nil {
			return err
		}
	}
	return nil
}
