package fault

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxNamed   = 10
	maxRefusal = 1000
)

// Tally counts the objects of a walk, and keeps the first refusals. It is safe for concurrent use.
type Tally struct {
	Matched, Changed, Failed atomic.Int64

	mu    sync.Mutex
	named []refusal
	// anyBusy says that an object failed only because others kept changing it.
	anyBusy atomic.Bool
}

// refusal says why one object failed.
type refusal struct{ Object, Message string }

// Absorb counts an error that fails the named object alone, and returns nil so that the walk goes on.
// Any other error comes back with the name in front.
func (t *Tally) Absorb(name string, err error) error {
	if err == nil {
		return nil
	}
	if IsBusy(err) {
		t.anyBusy.Store(true)
	} else if !OneObject(err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	t.Failed.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	// Sorted, so that which ones are named does not depend on timing.
	at := sort.Search(len(t.named), func(i int) bool { return t.named[i].Object > name })
	t.named = slices.Insert(t.named, at, refusal{name, Cut(err.Error(), maxRefusal)})
	t.named = t.named[:min(len(t.named), maxNames)]
	return nil
}

// refusals returns the first refusals, by name.
func (t *Tally) refusals() []refusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.named[:min(len(t.named), maxNamed)])
}

// Step returns the counts of a walk that began at start. It records the first refusals as findings, and the others that have their causes.
func (t *Tally) Step(findings *Findings, start time.Time) report.Step {
	first := t.refusals()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, one := range t.named {
		if slices.ContainsFunc(first, func(named refusal) bool { return named.Message == one.Message }) {
			findings.Error("object-refused", one.Object, "", one.Message)
		}
	}
	return report.Step{Matched: int(t.Matched.Load()), Changed: int(t.Changed.Load()), Failed: int(t.Failed.Load()),
		Seconds: time.Since(start).Round(time.Millisecond).Seconds()}
}

// Err counts the refusals and names the first, those with one cause together. It is nil if there were none.
func (t *Tally) Err() error {
	named, failed := t.refusals(), int(t.Failed.Load())
	errorf := Refusedf
	if t.anyBusy.Load() {
		errorf = Busyf
	}
	switch failed {
	case 0:
		return nil
	case 1:
		return errorf("%s: %s", named[0].Object, named[0].Message)
	}
	var causes []string
	objects := map[string][]string{}
	for _, one := range named {
		if objects[one.Message] == nil {
			causes = append(causes, one.Message)
		}
		objects[one.Message] = append(objects[one.Message], one.Object)
	}
	var text strings.Builder
	for _, cause := range causes {
		fmt.Fprintf(&text, "\n  %s: %s", strings.Join(objects[cause], ", "), cause)
	}
	if failed > len(named) {
		fmt.Fprintf(&text, "\n  and %d more", failed-len(named))
	}
	return errorf("%d objects were refused:%s", failed, text.String())
}
