// Package neighbours runs each verb on many kinds beside admission, operators, users and quotas, and judges the
// result by the markers that etcd holds. A seed fixes the kind, the verb, the neighbours and when they act.
package neighbours

import (
	"flag"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/testenv"
)

var (
	seeds     = flag.Int("seeds", 7, "how many seeds to run")
	firstSeed = flag.Int("first-seed", 1, "the seed to start from")
)

const (
	seedsAtOnce = 8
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
