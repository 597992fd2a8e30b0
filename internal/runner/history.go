package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/version"
	"github.com/upgrade/upgrade/pkg/report"
)

// standing is where one migration stands. Migration is nil for one that only the ledger knows.
type standing struct {
	*spec.Migration
	entry state.Entry
	state report.State
}

// open reports whether a run would still take the migration up.
func (s standing) open() bool {
	return s.state == report.Pending || s.state == report.Failed || s.state == report.Running
}

// history is a set and its ledger, side by side.
type history []standing

// assess lays the ledger's entries beside the set, for a run in some namespaces or, with none, the whole cluster.
func assess(set spec.Set, entries []state.Entry, scope []string) history {
	var h history
	for _, m := range set {
		s := standing{Migration: m, state: report.Pending}
		if i := slices.IndexFunc(entries, func(e state.Entry) bool { return e.Version == m.Version }); i >= 0 {
			s.entry = entries[i]
		}
		sameSteps := slices.EqualFunc(m.Steps, s.entry.Steps, func(a spec.Step, b state.StepEntry) bool { return a.Hash == b.Hash })
		switch applied := s.entry.AppliedIn(scope); {
		case applied && sameSteps:
			s.state = report.Applied
		case applied:
			s.state = report.Changed
		case s.entry.State != "" && s.entry.State != report.Applied:
			s.state = s.entry.State
		}
		h = append(h, s)
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(set, func(m *spec.Migration) bool { return m.Version == entry.Version }) {
			h = append(h, standing{entry: entry, state: report.Unknown})
		}
	}
	if len(entries) > 0 { // One-off files keep the order in which they were named.
		slices.SortStableFunc(h, func(a, b standing) int { return cmp.Compare(a.version(), b.version()) })
	}
	return h
}

func (s standing) version() uint64 {
	if s.Migration == nil {
		return s.entry.Version
	}
	return s.Version
}

// due returns the indexes of the migrations that a run takes up, in order.
func (h history) due(phase spec.Phase, to uint64) []int {
	var due []int
	for i, s := range h {
		if s.open() && (to == 0 || s.Version <= to) && (phase != spec.Pre || s.Phase == spec.Pre) {
			due = append(due, i)
		}
	}
	return due
}

// overtaken returns a post migration below h[i] that is still open, or nil.
func (h history) overtaken(i int) *spec.Migration {
	for _, s := range h[:i] {
		if s.open() && s.Phase != spec.Pre {
			return s.Migration
		}
	}
	return nil
}

// isUpgrade tells an install on which a post migration has been applied from a new one.
func (h history) isUpgrade() bool {
	return slices.ContainsFunc(h, func(s standing) bool {
		return s.entry.State == report.Applied && s.entry.Phase != string(spec.Pre)
	})
}

// warn reports what is odd in the history. None of it fails a run: a customer's hook has no one to mend it.
func (h history) warn(findings *fault.Findings) {
	for i, s := range h {
		switch {
		case s.state == report.Unknown:
			findings.Warn("unknown-migration", fmt.Sprintf("migration %d (%s)", s.entry.Version, s.entry.Name), "",
				"the ledger has it but this set does not, as after a rollback. Its changes are still in the cluster")
		case s.state == report.Changed:
			findings.Warn("changed-migration", s.File, "", fmt.Sprintf(
				"it differs from what was applied, and is not run again. Put the change in a new migration, or accept it: upgrade mark applied %d", s.Version))
		case s.state == report.Undone:
			findings.Info("undone-migration", s.File, "", fmt.Sprintf("it was undone, and is left alone until: upgrade mark pending %d", s.Version))
		case s.open():
			for _, warning := range s.Warnings {
				findings.Add(warning)
			}
			// A pre migration rightly runs ahead of the post ones below it.
			if s.entry.State == "" && slices.ContainsFunc(h[i+1:], func(later standing) bool {
				return later.entry.State == report.Applied && (later.entry.Phase != string(spec.Pre) || s.Phase == spec.Pre)
			}) {
				findings.Warn("out-of-order", s.File, "", "it is pending though a higher migration is applied, so it runs out of order")
			}
		}
	}
}

// report describes each migration as the ledger has it.
func (h history) report() []report.Migration {
	list := make([]report.Migration, len(h))
	for i, s := range h {
		list[i] = report.Migration{Version: s.version(), Name: s.entry.Name, Phase: s.entry.Phase, State: s.state,
			Steps: []report.Step{}, Error: s.entry.Error, FinishedAt: s.entry.FinishedAt}
		steps := s.entry.Steps
		if s.Migration != nil {
			list[i].Name, list[i].Description, list[i].Phase = s.Name, s.Description, string(s.Phase)
			if s.state == report.Pending {
				steps = newEntry(s.Migration).Steps
			}
		}
		for _, recorded := range steps {
			state := report.Pending
			switch {
			case recorded.Done:
				state = report.Applied
			case s.state == report.Failed && !slices.ContainsFunc(list[i].Steps, func(earlier report.Step) bool { return earlier.State == report.Failed }):
				state = report.Failed
			}
			list[i].Steps = append(list[i].Steps, report.Step{Name: stepName(s.Migration, recorded.Hash), Verb: recorded.Verb, Target: recorded.Target, State: state,
				Matched: recorded.Matched, Changed: recorded.Changed, Failed: recorded.Failed})
		}
	}
	return list
}

// stepName returns the name that a recorded step has in its file now. m may be nil.
func stepName(m *spec.Migration, hash string) string {
	for i := 0; m != nil && i < len(m.Steps); i++ {
		if m.Steps[i].Hash == hash {
			return m.Steps[i].Name
		}
	}
	return ""
}

// newEntry is the record of a migration that has not begun.
func newEntry(m *spec.Migration) state.Entry {
	entry := state.Entry{Version: m.Version, Name: m.Name, Phase: string(m.Phase), Undo: m.Undo, Tool: version.String()}
	for i := range m.Steps {
		entry.Steps = append(entry.Steps, state.StepEntry{Hash: m.Steps[i].Hash, Verb: string(m.Steps[i].Verb), Target: step.Target(&m.Steps[i])})
	}
	return entry
}

// countedAsApplied is the record of a migration that is taken as applied without running.
func countedAsApplied(m *spec.Migration, by string, scope []string) state.Entry {
	entry := newEntry(m)
	entry.State, entry.By, entry.Scope = report.Applied, by, scope
	for i := range entry.Steps {
		entry.Steps[i].Done = true
	}
	return entry
}

// resume returns the record with which a bound migration starts or goes on. Steps that an interrupted attempt
// finished stay done, if they are unchanged and that attempt had the same scope.
func resume(m *spec.Migration, last state.Entry, scope []string) (state.Entry, error) {
	entry := newEntry(m)
	entry.State, entry.Params, entry.Scope = report.Running, m.ParamHashes(), scope
	entry.Covered, _ = last.Finished()
	entry.Attempts, entry.Undo = last.Attempts+1, entry.Undo || last.Undo
	if last.State != report.Running && last.State != report.Failed {
		return entry, nil
	}
	// A corrected migration may declare more params, or fewer.
	for _, name := range slices.Sorted(maps.Keys(last.Params)) {
		if hash, declared := entry.Params[name]; declared && hash != last.Params[name] {
			return entry, fault.Refusedf("migration %s was begun with other params, so its objects could end up with a mix of both. "+
				"Give the same value for %s, or start it over: upgrade mark pending %d", m, name, m.Version)
		}
	}
	if !slices.Equal(last.Scope, scope) {
		return entry, nil
	}
	earlier := slices.Clone(last.Steps)
	for i := range entry.Steps {
		if j := slices.IndexFunc(earlier, func(s state.StepEntry) bool { return s.Hash == entry.Steps[i].Hash }); j >= 0 {
			entry.Steps[i] = earlier[j]
			earlier = slices.Delete(earlier, j, j+1)
		}
	}
	return entry, nil
}
