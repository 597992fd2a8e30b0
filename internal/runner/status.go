package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// readHistory waits for the API server, and lays the ledger beside the set.
func (r *Runner) readHistory(ctx context.Context) (history, error) {
	if err := r.Home.Validate(); err != nil {
		return nil, err
	}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	r.ObjectNamespaces = sorted(r.ObjectNamespaces)
	if err := r.Wait(ctx); err != nil {
		return nil, err
	}
	ledger, err := state.Read(ctx, r.Client, r.Home)
	if err != nil {
		return nil, err
	}
	if !ledger.HasHistory() {
		r.Findings.Info("no-ledger", "ConfigMap "+r.Home.Namespace+"/"+r.Home.LedgerName(), "", "nothing has run under this name yet. If something should have, check --name and -n")
	}
	return assess(r.Set, ledger.Entries(), r.ObjectNamespaces), nil
}

// Status reports where each migration stands, and who holds the lock. With no set it shows the ledger as it is.
func (r *Runner) Status(ctx context.Context) error {
	h, err := r.readHistory(ctx)
	if err != nil {
		return err
	}
	if len(r.Set) > 0 {
		h.warn(r.Findings)
		r.warnOfAbandoned(h)
	}
	r.Report.Migrations = r.shown(h)
	if r.Report.Lock, err = state.Holder(ctx, r.Client, r.Home); err != nil {
		return err
	}
	open := 0
	for _, m := range r.Report.Migrations {
		if (standing{state: m.State}).open() {
			open++
		}
	}
	if r.ExitCode && open > 0 {
		return fault.Refusedf("%s still to run, and --exit-code is set", fault.Count(open, "migration"))
	}
	return nil
}

// shown is the history for a report. With no set to compare with, no entry is unknown.
func (r *Runner) shown(h history) []report.Migration {
	for i := range h {
		if len(r.Set) == 0 {
			h[i].state = h[i].entry.State
		}
	}
	return h.report()
}

// Mark records migrations as applied, or forgets them so that they are pending. It changes no object.
func (r *Runner) Mark(ctx context.Context, state report.State, versions []uint64) error {
	h, err := r.readHistory(ctx)
	if err != nil {
		return err
	}
	marked := map[uint64]*spec.Migration{}
	for _, version := range versions {
		i := slices.IndexFunc(h, func(s standing) bool { return s.version() == version })
		if i < 0 || state == report.Applied && h[i].Migration == nil {
			return fault.Usagef("%s has no migration %d. Check the number, and --dir", r.Dir, version)
		}
		marked[version] = h[i].Migration
	}
	r.Worked = true
	return r.locked(ctx, func(ctx context.Context, s *session) error {
		for version, m := range marked {
			// Either mark would take from the ledger the one sign that an object is half replaced.
			last := s.ledger.Entry(version)
			if err := s.checkAbandoned(ctx, last, nil); err != nil {
				return err
			}
			if state != report.Applied {
				s.ledger.Remove(version)
				continue
			}
			entry := countedAsApplied(m, "mark", r.ObjectNamespaces)
			// By this count, undo tells a journal that is gone from one that was never needed.
			for _, step := range last.Steps {
				entry.Steps[0].Changed += step.Changed
			}
			var everywhere bool
			if entry.Covered, everywhere = last.Finished(); everywhere {
				entry.Scope = nil
			}
			entry.FinishedAt, entry.Undo = now(), last.Undo
			s.ledger.Set(entry)
		}
		if err := s.ledger.Save(ctx); err != nil {
			return err
		}
		r.Report.Migrations = r.shown(assess(r.Set, s.ledger.Entries(), r.ObjectNamespaces))
		return nil
	})
}
