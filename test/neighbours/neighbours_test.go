// Package neighbours runs each verb on many kinds beside admission, operators, users and quotas, and judges the
// result by the markers that etcd holds. A seed fixes the kind, the verb, the neighbours and when they act.
package neighbours

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/testenv"
)

var (
	seeds     = flag.Int("seeds", 7, "how many seeds to run")
	firstSeed = flag.Int("first-seed", 1, "the seed to start from")
)

const (
	seedsAtOnce = 6
	// seedsForCoverage is how many seeds must meet every kind, verb and neighbour.
	seedsForCoverage = 100
)

func TestNoNeighbourMakesAMigrationLoseAValue(t *testing.T) {
	p := startPlane(t)
	total := summary{covered: map[string]int{}, classes: map[class][]scenario{}}
	var running errgroup.Group
	running.SetLimit(seedsAtOnce)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		running.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				s := newScenario(seed)
				t.Log(s)
				violations, results := play(p, &testenv.Env{Cluster: p.Cluster, T: t}, s)
				total.add(s, violations)
				for _, v := range violations {
					t.Errorf("%s: %s", v.class, v.detail)
				}
				if t.Failed() {
					t.Logf("%s\n%v", s.migration(fmt.Sprint("seed-", seed)), results)
				}
			})
			return nil
		})
	}
	_ = running.Wait() // each seed fails its own subtest
	t.Log(total.String())
	for _, topic := range allTopics() {
		if total.seeds >= seedsForCoverage && total.covered[topic] == 0 {
			t.Errorf("no seed had the %s", topic)
		}
	}
}

// summary counts what the seeds covered and what they found.
type summary struct {
	mu      sync.Mutex
	seeds   int
	covered map[string]int
	classes map[class][]scenario
}

const hiddenTopic = "neighbour: admission is hidden"

func topics(kind string, v verb, neighbours ...neighbour) []string {
	all := []string{"kind: " + kind, "verb: " + string(v)}
	for _, n := range neighbours {
		all = append(all, "neighbour: "+n.String())
	}
	return all
}

func allTopics() []string {
	all := []string{hiddenTopic}
	for _, p := range pairings {
		for _, k := range p.kinds {
			for _, v := range p.verbs {
				all = append(all, topics(k.kind, v, p.neighbour)...)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *summary) add(s scenario, violations []violation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seeds++
	for _, topic := range topics(s.kindName(), s.verb, s.neighbours...) {
		m.covered[topic]++
	}
	if s.hidden && s.admission().on != "" {
		m.covered[hiddenTopic]++
	}
	seen := map[class]bool{}
	for _, v := range violations {
		if !seen[v.class] {
			seen[v.class] = true
			m.classes[v.class] = append(m.classes[v.class], s)
		}
	}
}

func (m *summary) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d seeds covered:\n", m.seeds)
	for _, topic := range allTopics() {
		fmt.Fprintf(&text, "%5d  %s\n", m.covered[topic], topic)
	}
	fmt.Fprintf(&text, "and found %d classes of violation, in this many seeds:\n", len(m.classes))
	for _, c := range slices.Sorted(maps.Keys(m.classes)) {
		fmt.Fprintf(&text, "%5d  %s\n", len(m.classes[c]), c)
		causes := map[string][]int{}
		for _, s := range m.classes[c] {
			cause := fmt.Sprintf("%s; %s", s.verb, s.neighbours[0])
			causes[cause] = append(causes[cause], s.seed)
		}
		for _, cause := range slices.Sorted(maps.Keys(causes)) {
			fmt.Fprintf(&text, "         %s: seeds %v\n", cause, slices.Sorted(slices.Values(causes[cause])))
		}
	}
	return text.String()
}
