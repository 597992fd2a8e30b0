// Package soak runs a set that uses every verb under seeded faults, until it exits 0, and judges the result by etcd.
// A seed fixes the faults and their odds. Which request meets which still depends on timing.
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
)

var (
	seeds     = flag.Int("seeds", 3, "how many seeds to run")
	firstSeed = flag.Int("first-seed", 1, "the seed to start from")
)

// waveSize is how many seeds share a control plane, and so its restarts.
const waveSize = 20

var everyFault = []string{"request dropped", "answer dropped", "delay", "429", "500", "410", "concurrent edit", "concurrent delete",
	"concurrent re-create", "API server restart", "webhook restart", "SIGKILL", "SIGTERM", "SIGSTOP", "second runner"}

func TestFaultsLeaveTheEndStateOfOneCleanRun(t *testing.T) {
	total := map[string]int{}
	for first := *firstSeed; first < *firstSeed+*seeds; first += waveSize {
		count := min(waveSize, *firstSeed+*seeds-first)
		t.Run(fmt.Sprintf("seeds %d to %d", first, first+count-1), func(t *testing.T) {
			for _, s := range wave(t, "", first, count) {
				if len(s.violations) > 0 {
					t.Errorf("seed %d:\n  %s\n%s", s.seed, strings.Join(s.violations, "\n  "), strings.Join(s.runs, "\n"))
				}
				for fault, n := range s.injected {
					total[fault] += n
				}
			}
		})
	}
	t.Logf("%d seeds met these faults: %v", *seeds, total)
	for _, fault := range everyFault {
		if *seeds >= waveSize && total[fault] == 0 {
			t.Errorf("no seed met the fault %q", fault)
		}
	}
}

// wave runs some seeds at once on a new control plane, whose API server is killed once on the way.
// binary is empty for the real program.
func wave(t *testing.T, binary string, first, count int) []*scenario {
	env := testenv.Private(t, testenv.Options{})
	if binary == "" {
		var err error
		if binary, err = env.Binary(); err != nil {
			t.Fatal(err)
		}
	}
	scenarios := make([]*scenario, count)
	for i := range scenarios {
		scenarios[i] = newScenario(env, binary, first+i)
	}
	stopCollector, err := env.StartControllers(t.Context(), testenv.GarbageCollector)
	if err != nil {
		t.Fatal(err)
	}

	var running sync.WaitGroup
	for _, s := range scenarios {
		running.Go(func() { s.play(t.Context()) })
	}
	// The restart comes at a point in the work rather than in time, so that it is met on any machine.
	restartAt, done := 20+rand.New(rand.NewPCG(uint64(first), 0)).IntN(300), make(chan struct{})
	go func() { running.Wait(); close(done) }()
	for waiting := true; waiting && scenarios[0].requestCount() < restartAt; {
		select {
		case <-done:
			waiting = false
		case <-time.After(20 * time.Millisecond):
		}
	}
	// A collector that lost its watches would take up to half a minute to notice.
	stopCollector()
	env.RestartAPIServer()
	scenarios[0].count("API server restart")
	env.Controllers(testenv.GarbageCollector)
	<-done
	return scenarios
}
