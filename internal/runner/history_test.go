package runner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// removing is a migration with a step for each key.
func removing(keys ...string) string {
	text := "steps:\n"
	for _, key := range keys {
		text += "  - {match: {apiVersion: v1, kind: ConfigMap}, edit: [{remove: .data." + key + "}]}\n"
	}
	return text
}

// setOf numbers the migrations from 1.
func setOf(t *testing.T, texts ...string) spec.Set {
	t.Helper()
	files := fstest.MapFS{}
	for i, text := range texts {
		files[fmt.Sprintf("%d_m.yaml", i+1)] = &fstest.MapFile{Data: []byte(text)}
	}
	set, err := spec.Load(files, "migrations", spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestWhatIsPending(t *testing.T) {
	set := setOf(t, removing("a"), "phase: pre\n"+removing("b"), removing("c"))
	in := func(version int, state report.State, scope ...string) state.Entry {
		entry := countedAsApplied(set[version-1], "", scope)
		entry.State = state
		return entry
	}
	widened, edited := in(1, report.Applied, "b"), in(1, report.Applied)
	widened.Covered, edited.Steps[0].Hash = []string{"a"}, "other"

	for name, test := range map[string]struct {
		entries  []state.Entry
		scope    []string
		phase    spec.Phase
		to       uint64
		due      []uint64
		findings []string
	}{
		"all, with no ledger":         {due: []uint64{1, 2, 3}},
		"up to a version":             {to: 2, due: []uint64{1, 2}},
		"only pre in the pre phase":   {phase: spec.Pre, due: []uint64{2}},
		"failed and killed ones":      {entries: []state.Entry{in(1, report.Applied), in(2, report.Failed), in(3, report.Running)}, due: []uint64{2, 3}},
		"not an undone one":           {entries: []state.Entry{in(1, report.Undone)}, due: []uint64{2, 3}, findings: []string{"undone-migration"}},
		"not a changed one":           {entries: []state.Entry{edited}, due: []uint64{2, 3}, findings: []string{"changed-migration"}},
		"not one of a later release":  {entries: []state.Entry{{Version: 9, State: report.Failed}}, due: []uint64{1, 2, 3}, findings: []string{"unknown-migration"}},
		"one below an applied post":   {entries: []state.Entry{in(2, report.Applied), in(3, report.Applied)}, due: []uint64{1}, findings: []string{"out-of-order"}},
		"one below an applied pre":    {entries: []state.Entry{in(2, report.Applied)}, due: []uint64{1, 3}},
		"not in a narrower scope":     {entries: []state.Entry{in(1, report.Applied)}, scope: []string{"a"}, to: 1},
		"not where scopes add up":     {entries: []state.Entry{widened}, scope: []string{"a", "b"}, to: 1},
		"again in another namespace":  {entries: []state.Entry{widened}, scope: []string{"a", "c"}, to: 1, due: []uint64{1}},
		"again for the whole cluster": {entries: []state.Entry{widened}, to: 1, due: []uint64{1}},
	} {
		t.Run(name, func(t *testing.T) {
			h := assess(set, test.entries, test.scope)
			var due []uint64
			for _, i := range h.due(test.phase, test.to) {
				due = append(due, h[i].Version)
			}
			var findings fault.Findings
			var codes []string
			h.warn(&findings)
			for _, finding := range findings.List() {
				codes = append(codes, finding.Code)
			}
			if !slices.Equal(due, test.due) || !slices.Equal(codes, test.findings) {
				t.Errorf("got %v with %v, want %v with %v", due, codes, test.due, test.findings)
			}
		})
	}
}

func TestWhichStepsAResumedMigrationSkips(t *testing.T) {
	bound := func(text, param string) *spec.Migration {
		m, err := setOf(t, "params: {p: null}\n"+text)[0].Bind(map[string]string{"p": param})
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	first, err := resume(bound(removing("a", "b", "c"), "same"), state.Entry{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	first.Steps[0].Done, first.Steps[1].Done = true, true

	for name, test := range map[string]struct {
		last         report.State
		steps, param string
		scope        []string
		// want has the done steps in capitals.
		want string
	}{
		"finished ones, after a kill":    {report.Running, "a b c", "same", nil, "A B c"},
		"finished ones, after a failure": {report.Failed, "a b c", "same", nil, "A B c"},
		"not one that was changed":       {report.Failed, "a x c", "same", nil, "A x c"},
		"those that only moved":          {report.Failed, "x a b c", "same", nil, "x A B c"},
		"one of two that are alike":      {report.Failed, "a b a", "same", nil, "A B a"},
		"none in another scope":          {report.Failed, "a b c", "same", []string{"shop"}, "a b c"},
		"none of an attempt that ended":  {report.Applied, "a b c", "other", nil, "a b c"},
		"it refuses other params":        {report.Failed, "a b c", "other", nil, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			last, keys := first, strings.Fields(test.steps)
			last.State = test.last
			entry, err := resume(bound(removing(keys...), test.param), last, test.scope)
			for i, s := range entry.Steps {
				if s.Done {
					keys[i] = strings.ToUpper(keys[i])
				}
			}
			if fault.ExitCode(err) == fault.ExitRefused {
				keys = []string{"refused"}
			}
			if got := strings.Join(keys, " "); got != test.want || entry.Attempts != 2 {
				t.Errorf("got %q in attempt %d, want %q in attempt 2", got, entry.Attempts, test.want)
			}
		})
	}
}
