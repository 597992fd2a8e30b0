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

// watch is the context of one evaluation. gojq calls Done before each instruction, so the limits are checked
// on the evaluation's own goroutine, however busy the machine is. No try catches the end of a context.
type watch struct {
	context.Context
	site  Site
	input map[string]any
	limit time.Duration
	start time.Time
	// reading is set during a read. The caller, which keeps the time, looks at that and sets expired.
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

	// maxHeap leaves room for what other goroutines take meanwhile. An evaluation that works this long
	// on a small object, having read nothing, is most likely the cause itself, and gets less.
	suspectInstructions = 1_000_000
	maxHeapOfSuspect    = 64 << 20
	smallWeight         = 256 << 10
)

func (w *watch) isSmall() bool {
	return !w.hasRead && (&scale{smallWeight, true}).weigh(w.input, 0) == nil
}

// Done returns a closed channel once the evaluation must end, and nil before.
func (w *watch) Done() <-chan struct{} {
	if w.instructions++; w.instructions%instructionsPerCheck == 0 && w.err == nil {
		if err := w.check(); err != nil {
			_ = w.halt(err)
		}
	}
	return w.halted
}

// Err returns why the evaluation must end.
func (w *watch) Err() error { return w.err }

// halt ends the evaluation before its next instruction, and returns err.
func (w *watch) halt(err error) error {
	if w.err == nil {
		w.err, w.halted = err, make(chan struct{})
		close(w.halted)
	}
	return err
}

func (w *watch) timedOut() error { return w.site.stopped(fmt.Errorf("ran for more than %s", w.limit)) }

func (w *watch) check() error {
	spent := time.Since(w.start)
	if spent < w.nextLook {
		return nil
	}
	w.nextLook = spent + lookInterval
	switch {
	case w.Context.Err() != nil:
		return context.Cause(w.Context)
	case w.expired.Load():
		return w.timedOut()
	}
	return w.checkHeap()
}

// checkHeap goes by the growth of the whole heap, as Go keeps no account for one goroutine.
func (w *watch) checkHeap() error {
	size := heapSize()
	if w.baseline == 0 || size < w.baseline {
		w.baseline = size
	}
	limit := int64(maxHeap)
	if w.instructions > suspectInstructions && w.isSmall() {
		limit = maxHeapOfSuspect
	}
	if size-w.baseline < limit {
		return nil
	}
	// Garbage does not count. The margin keeps a heap just under the limit from being collected without end.
	runtime.GC()
	if size = heapSize(); size-w.baseline > limit*3/4 {
		return w.site.stopped(fmt.Errorf("took about %d MiB of memory", limit>>20))
	}
	return nil
}

func heapSize() int64 {
	sample := [1]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample[:])
	return int64(sample[0].Value.Uint64())
}

// pause keeps the time and the memory of a read out of the account, until the function that it returns is called.
func (w *watch) pause() (resume func()) {
	w.reading.Store(true)
	w.hasRead = true
	var before int64
	if w.baseline != 0 {
		before = heapSize()
	}
	return func() {
		if before != 0 {
			w.baseline += max(heapSize()-before, 0)
		}
		w.reading.Store(false)
	}
}
