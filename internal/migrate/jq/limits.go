package jq

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
)

// The limits of one evaluation on one object. docs/migrations.md lists them.
const (
	maxSource  = 64 << 10
	maxTime    = 10 * time.Second
	maxHeap    = 256 << 20
	maxText    = 8 << 20
	maxItems   = 1_000_000
	maxBits    = 4096
	maxMatches = 200_000
	maxCreated = 10_000
	maxPlaces  = 200_000
	maxReads   = 10_000
	// maxDepth is where the API server's JSON decoder gives up.
	maxDepth = 10_000
	// maxWeight bounds a value that is written out or yielded: its text, and nodeWeight for each value in it.
	maxWeight  = 32 << 20
	nodeWeight = 16
	// maxWalked bounds the values in one that is only compared, such as a whole result of list.
	maxWalked = 10_000_000
)

// stopped is the error for passing a limit. It ends the step, as every other object would pay the same price.
func (s Site) stopped(limit error) error {
	return fault.Fatal(s.refusef("stopped, as it %v; look for a loop or a recursion that does not end, or a value that keeps growing", limit))
}

// limits is the context of one evaluation, and enforces its limits.
// gojq calls Done before each instruction, so they are checked on the evaluation's own goroutine,
// however busy the host is. jq's try cannot catch the end of a context.
type limits struct {
	context.Context
	site  Site
	input map[string]any
	limit time.Duration
	start time.Time
	// reading is set during lookup and list, whose time does not count. run keeps the time, and sets expired.
	reading, expired atomic.Bool

	instructions uint
	hasRead      bool
	nextLook     time.Duration
	// baseline is the least size of the heap since the evaluation turned out slow, and 0 until then.
	baseline int64
	err      error
	halted   chan struct{}
}

const (
	instructionsPerCheck = 8
	lookInterval         = time.Millisecond

	// The heap also grows by what other goroutines allocate, so maxHeap is generous. An evaluation that runs this
	// many instructions on a small object, and has read nothing, most likely causes the growth, so its limit is lower.
	suspectInstructions = 1_000_000
	maxHeapOfSuspect    = 64 << 20
	smallWeight         = 256 << 10
)

func (l *limits) isSmall() bool {
	return !l.hasRead && (&scale{smallWeight, true}).weigh(l.input, 0) == nil
}

// Done returns a closed channel once the evaluation must end, and nil before.
func (l *limits) Done() <-chan struct{} {
	if l.instructions++; l.instructions%instructionsPerCheck == 0 && l.err == nil {
		if err := l.check(); err != nil {
			_ = l.halt(err)
		}
	}
	return l.halted
}

// Err returns why the evaluation must end.
func (l *limits) Err() error { return l.err }

// halt ends the evaluation before its next instruction, and returns err.
func (l *limits) halt(err error) error {
	if l.err == nil {
		l.err, l.halted = err, make(chan struct{})
		close(l.halted)
	}
	return err
}

func (l *limits) timedOut() error { return l.site.stopped(fmt.Errorf("ran for more than %s", l.limit)) }

func (l *limits) check() error {
	spent := time.Since(l.start)
	if spent < l.nextLook {
		return nil
	}
	l.nextLook = spent + lookInterval
	switch {
	case l.Context.Err() != nil:
		return context.Cause(l.Context)
	case l.expired.Load():
		return l.timedOut()
	}
	return l.checkHeap()
}

// checkHeap goes by the growth of the whole heap, as Go keeps no account for one goroutine.
func (l *limits) checkHeap() error {
	size := heapSize()
	if l.baseline == 0 || size < l.baseline {
		l.baseline = size
	}
	limit := int64(maxHeap)
	if l.instructions > suspectInstructions && l.isSmall() {
		limit = maxHeapOfSuspect
	}
	if size-l.baseline < limit {
		return nil
	}
	// Garbage does not count. The margin keeps a heap just under the limit from being collected without end.
	runtime.GC()
	if size = heapSize(); size-l.baseline > limit*3/4 {
		return l.site.stopped(fmt.Errorf("took about %d MiB of memory", limit>>20))
	}
	return nil
}

func heapSize() int64 {
	sample := [1]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample[:])
	return int64(sample[0].Value.Uint64())
}

// pause keeps the time and the memory of a read out of the account, until the function that it returns is called.
func (l *limits) pause() (resume func()) {
	l.reading.Store(true)
	l.hasRead = true
	var before int64
	if l.baseline != 0 {
		before = heapSize()
	}
	return func() {
		if before != 0 {
			l.baseline += max(heapSize()-before, 0)
		}
		l.reading.Store(false)
	}
}
