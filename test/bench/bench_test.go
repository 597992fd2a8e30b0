// Package bench measures the built binary beside simpler programs that check nothing. Each measurement has a
// control plane and objects of its own. docs/performance.md has the method and the figures.
package bench

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
)

var (
	repeats = flag.Int("repeats", 3, "measurements of each kind, of which the median is reported")
	scale   = flag.Float64("scale", 1, "multiplies every number of objects, for a quick look")
)

// measured is one run of one contender.
type measured struct {
	took time.Duration
	// Each of these is 0 where it was not measured.
	peakMiB      float64
	webhookCalls int
	requests     int
	// neighbour is another client's latency during the run, and idle before it.
	neighbour, idle latencies
}

// contender does the work on a fixture.
type contender struct {
	name string
	// objects, if not 0, replaces the work's number for a contender that is too slow for it.
	objects int
	run     func(*fixture) measured
}

var table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)

func TestMain(m *testing.M) {
	flag.Parse()
	remove := func() {}
	if flag.Lookup("test.bench").Value.String() != "" {
		var err error
		if remove, err = testenv.BuildOnce(); err != nil {
			log.Fatal(err)
		}
	}
	code := m.Run()
	remove()
	_ = table.Flush()
	os.Exit(code)
}

// compare measures the contenders in turn, several times over, so that a drift in the machine hits all alike.
func compare(b *testing.B, work shape, contenders ...contender) {
	results := make([][]measured, len(contenders))
	shapes := make([]shape, len(contenders))
	for range *repeats {
		for i, c := range contenders {
			if shapes[i] = work; c.objects != 0 {
				shapes[i].objects = c.objects
			}
			shapes[i].objects = max(int(float64(shapes[i].objects)**scale), 1)
			b.Run(c.name, func(b *testing.B) {
				result := c.run(newFixture(b, shapes[i]))
				results[i] = append(results[i], result)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(result.took.Seconds(), "s")
			})
		}
	}
	for i, c := range contenders {
		if len(results[i]) > 0 {
			fmt.Fprintf(table, "%s\t%s\t%s\n", strings.TrimPrefix(b.Name(), "Benchmark"), c.name, summary(shapes[i].objects, results[i]))
		}
	}
}

func median(results []measured, of func(measured) float64) float64 {
	var values []float64
	for _, result := range results {
		values = append(values, of(result))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func summary(objects int, results []measured) string {
	slices.SortFunc(results, func(a, b measured) int { return int(a.took - b.took) })
	seconds := median(results, func(m measured) float64 { return m.took.Seconds() })
	text := fmt.Sprintf("%d objects\t%.3f s (%.3f to %.3f)\t%.0f/s\t", objects, seconds, results[0].took.Seconds(), results[len(results)-1].took.Seconds(), float64(objects)/seconds)
	for _, figure := range []struct {
		format string
		of     func(measured) float64
	}{
		{"%.0f MiB at peak; ", func(m measured) float64 { return m.peakMiB }},
		{"%.2f webhook calls each; ", func(m measured) float64 { return float64(m.webhookCalls) / float64(objects) }},
		{"%.0f requests", func(m measured) float64 { return float64(m.requests) }},
		{", %.1f each; ", func(m measured) float64 { return float64(m.requests) / float64(objects) }},
		{"neighbour's median %.1f ms", func(m measured) float64 { return m.neighbour.percentile(50) }},
		{" (idle %.1f)", func(m measured) float64 { return m.idle.percentile(50) }},
		{", 99th percentile %.1f ms", func(m measured) float64 { return m.neighbour.percentile(99) }},
		{" (idle %.1f)", func(m measured) float64 { return m.idle.percentile(99) }},
	} {
		if value := median(results, figure.of); value > 0 {
			text += fmt.Sprintf(figure.format, value)
		}
	}
	return strings.TrimSuffix(text, "; ")
}

func BenchmarkStorage(b *testing.B) {
	compare(b, shape{objects: 10_000, newVersion: true, neighbour: true},
		contender{name: "floor", run: floor},
		contender{name: "upgrade", run: upgradeStorage},
		contender{name: "baseline", objects: 2000, run: baseline},
	)
}

func BenchmarkKubernetesMigrator(b *testing.B) {
	compare(b, shape{objects: 4000, newVersion: true, migrator: true}, contender{name: "kube-controller-manager", run: kubernetesMigrator})
}

func BenchmarkWebhook(b *testing.B) {
	compare(b, shape{objects: 10_000, newVersion: true, webhook: true},
		contender{name: "floor", objects: 2000, run: floor},
		contender{name: "upgrade", run: upgradeStorage},
	)
}

func BenchmarkEdit(b *testing.B) {
	compare(b, shape{objects: 10_000}, contender{name: "bare patches", run: barePatches}, contender{name: "upgrade", run: upgradeEdit})
}

func BenchmarkRoundTrip20ms(b *testing.B) {
	compare(b, shape{objects: 2000, newVersion: true, roundTrip: 20 * time.Millisecond},
		contender{name: "baseline", objects: 500, run: baseline},
		contender{name: "upgrade", run: upgradeStorage},
	)
}

func BenchmarkLargeObjects(b *testing.B) {
	compare(b, shape{objects: 500, newVersion: true, bytes: 1_000_000}, contender{name: "upgrade", run: upgradeStorage})
}

func BenchmarkNothingPending(b *testing.B) {
	compare(b, shape{objects: 1}, contender{name: "upgrade, 200 migrations", run: upgradeNothing})
}

func BenchmarkManyObjects(b *testing.B) {
	compare(b, shape{objects: 100_000, newVersion: true}, contender{name: "floor", run: floor}, contender{name: "upgrade", run: upgradeStorage})
}

func BenchmarkKilledHalfway(b *testing.B) {
	compare(b, shape{objects: 100_000, newVersion: true}, contender{name: "upgrade, second run", run: upgradeResumed})
}
