package kube

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/upgrade/upgrade/internal/fault"
)

// workingBytes bounds the JSON of the objects being worked on. Each takes several times its size meanwhile.
const workingBytes = 6 << 20

// Progress starts a Meter for a walk. It may be nil.
type Progress func(label string) Meter

// Meter shows how far one walk has got. Its methods are called from many goroutines.
type Meter interface {
	// SetTotal gives the number of objects, once it is known.
	SetTotal(total int)
	// Done counts one object.
	Done()
	// Close is the last call.
	Close()
}

type noMeter struct{}

func (noMeter) SetTotal(int) {}
func (noMeter) Done()        {}
func (noMeter) Close()       {}

// Visit works on one object. An error ends the walk; see Tally for going on past a refusal.
type Visit func(ctx context.Context, item Item) error

// Walker walks lists on one cluster.
type Walker struct {
	Client   *Client
	Progress Progress
}

// Walk calls visit for every object that the query selects, many at once. It returns when all calls have.
// The label says what the walk does; without one it shows no progress.
func (w Walker) Walk(ctx context.Context, label string, query Query, visit Visit) error {
	return w.WalkInOrder(ctx, label, query, func(context.Context, Item) (Visit, error) { return visit, nil })
}

// WalkInOrder is Walk with a first stage, which sees the objects one at a time in the list's order
// and returns the work to do on each, or nil.
func (w Walker) WalkInOrder(ctx context.Context, label string, query Query, prepare func(context.Context, Item) (Visit, error)) error {
	meter := Meter(noMeter{})
	if w.Progress != nil && label != "" {
		meter = w.Progress(label)
	}
	defer meter.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(w.Client.Concurrency() + 1)
	memory := semaphore.NewWeighted(workingBytes)
	// The group keeps only its first error, and the visits under way may do harm after that one.
	var mu sync.Mutex
	var damage fault.Collector
	start := func(raw []byte) error {
		weight := int64(min(len(raw), workingBytes))
		if memory.Acquire(ctx, weight) != nil {
			return context.Cause(ctx)
		}
		item, err := query.Resource.Item(raw)
		if err != nil {
			return err
		}
		visit, err := prepare(ctx, item)
		if visit == nil || err != nil {
			memory.Release(weight)
			meter.Done()
			return err
		}
		group.Go(Safely(func() error {
			defer meter.Done()
			defer memory.Release(weight)
			err := visit(ctx, item)
			if fault.IsDamage(err) {
				mu.Lock()
				defer mu.Unlock()
				damage.Add(err)
			}
			return err
		}))
		return nil
	}
	// A list that fails lets the visits under way finish, so that every object seen has been handled.
	var listErr error
	group.Go(Safely(func() error {
		for pager := NewPager(w.Client, query); !pager.Done(); {
			page, err := pager.Next(ctx)
			if err != nil {
				listErr = err
				break
			}
			meter.SetTotal(pager.Total())
			for i, raw := range page {
				page[i] = nil
				if err := start(raw); err != nil {
					return err
				}
			}
		}
		return nil
	}))
	err := group.Wait()
	return cmp.Or(damage.Err(), err, listErr)
}

// Safely turns a panic in a goroutine into an error, so that the lock is still released
// and the sidecar still told to quit.
func Safely(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("internal error, please report it: %v\n%s", cause, debug.Stack())
			}
		}()
		return work()
	}
}
