package write

import (
	"context"
	"hash/maphash"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
)

// passed remembers what has passed a dry-run: revisions, shapes of change, and the traits of objects.
// The zero value is ready to use, and it is safe for concurrent use.
type passed struct {
	mu     sync.Mutex
	hashes map[uint64]bool
	asked  int
	// running is read-locked during the dry-runs of the first objects, and of every so many.
	running sync.RWMutex
}

var seed = maphash.MakeSeed()

func hashOf(text string) uint64 { return maphash.String(seed, text) }

func (p *passed) add(hashes ...uint64) {
	const most = 200_000
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hashes == nil {
		p.hashes = map[uint64]bool{}
	}
	for i := 0; i < len(hashes) && len(p.hashes) < most; i++ {
		p.hashes[hashes[i]] = true
	}
}

func (p *passed) has(hashes ...uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, hash := range hashes {
		if !p.hashes[hash] {
			return false
		}
	}
	return true
}

// sample calls dryRun for an object that is to have one though no admission is listed: it is one of the first or of
// every so many, or has a trait that no object had which passed.
func (p *passed) sample(traits []uint64, dryRun func() error) error {
	const first, every = 40, 50
	p.mu.Lock()
	p.asked++
	due := p.asked <= first || p.asked%every == 0
	p.mu.Unlock()
	if due {
		p.running.RLock()
		defer p.running.RUnlock()
		return dryRun()
	}
	if p.has(traits...) {
		return nil
	}
	p.running.Lock() // Those on their way may have the same traits.
	known := p.has(traits...)
	p.running.Unlock()
	if known {
		return nil
	}
	return dryRun()
}

// traitsOf returns what admission most often goes by: the kind of request, the namespace, and which fields there are.
func traitsOf(request string, obj object.Object) []uint64 {
	type step struct {
		above uint64
		key   string
	}
	traits := []uint64{hashOf(request + " in " + obj.Namespace())}
	var visit func(at uint64, value any)
	visit = func(at uint64, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, below := range value {
				if key != "managedFields" {
					traits = append(traits, maphash.Comparable(seed, step{at, key}))
					visit(traits[len(traits)-1], below)
				}
			}
		case []any:
			for _, item := range value {
				visit(at, item)
			}
		}
	}
	visit(hashOf(request), map[string]any(obj))
	return traits
}

// FirstAlone runs work one at a time until it has succeeded once, so that what no dry-run shows harms one object
// and not all that are in flight. The zero value is ready to use.
type FirstAlone struct {
	once         sync.Once
	turn, proven chan struct{}
}

// Do calls work. If that says that it did harm, no more is begun: the other callers wait for their context to end.
func (f *FirstAlone) Do(ctx context.Context, work func() (harmed bool, err error)) error {
	f.once.Do(func() { f.turn, f.proven = make(chan struct{}, 1), make(chan struct{}) })
	select {
	case <-f.proven:
		_, err := work()
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case f.turn <- struct{}{}:
	}
	harmed, err := work()
	if err == nil {
		close(f.proven)
	} else if !harmed {
		<-f.turn
	}
	return err
}
