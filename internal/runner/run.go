package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// Run waits, checks its permissions, verifies conversion, takes the lock, migrates, and then runs Storage.
// With Plan set it is a plan, which takes no lock and writes nothing.
func (r *Runner) Run(ctx context.Context) error {
	if err := r.checkRun(); err != nil {
		return err
	}
	if r.CRDs != nil {
		return r.runAroundCRDs(ctx)
	}
	return r.migrate(ctx)
}

func (r *Runner) migrate(ctx context.Context) error {
	s, todo, err := r.look(ctx)
	if kube.IsForbidden(err) {
		return r.explainForbidden(ctx, err)
	}
	if err != nil {
		return err
	}
	r.warnOfNamespaceFlag(ctx, todo.bound)
	if err := r.checkStrict(); err != nil {
		return err
	}
	if r.Worked || len(r.Verify) > 0 {
		if err := r.preflight(ctx, todo.bound); err != nil {
			return err
		}
	}
	if err := r.verify(ctx, todo.bound); err != nil || !r.Worked {
		return err
	}
	if r.Plan != nil {
		s.ledger = nil
		if err := s.work(ctx, todo); err != nil {
			return err
		}
		return r.checkExitCode()
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	return r.withBackup(func() error {
		if r.OneOff && r.Home.Name == "" {
			return s.work(ctx, todo)
		}
		return r.locked(ctx, func(ctx context.Context, s *session) error {
			// Another runner may have done the work while this one waited.
			todo, err := s.agenda()
			if err != nil {
				return err
			}
			return s.work(ctx, todo)
		})
	})
}

func (r *Runner) checkRun() error {
	if len(r.Set)+len(r.Verify)+len(r.Storage) == 0 && r.CRDs == nil {
		return fault.Usagef("%s holds no migration. Check --dir: a file is named like 0001_name.yaml", r.Dir)
	}
	if len(r.VerifyOptions.Samples) > 0 && len(r.Verify) == 0 {
		return fault.Usagef("--sample gives objects to --verify. Name their CRD with that")
	}
	if err := r.Validate(); err != nil {
		return err
	}
	r.ObjectNamespaces = sorted(r.ObjectNamespaces)
	if !r.OneOff || r.Home.Name != "" {
		return r.Home.Validate()
	}
	for _, m := range r.Set {
		switch {
		case m.Undo:
			r.Findings.Warn("no-journal", m.File, "", "a one-off run keeps no journal, so it cannot be undone. Use --backup")
		case r.Plan == nil && slices.ContainsFunc(m.Steps, func(s spec.Step) bool { return s.Verb.Replaces() }):
			return fault.Usagef("%s replaces objects, and saves each in a Secret meanwhile. Give --name and -n, which say where", m.File)
		}
	}
	return nil
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// look waits for the cluster and finds out what there is to do. It only reads.
func (r *Runner) look(ctx context.Context) (s *session, todo agenda, err error) {
	if err := r.Wait(ctx); err != nil {
		return nil, todo, err
	}
	s = r.newSession()
	if !r.OneOff {
		if s.ledger, err = state.Read(ctx, r.Client, r.Home); err != nil {
			return nil, todo, err
		}
	}
	if todo, err = s.agenda(); err != nil {
		return nil, todo, err
	}
	todo.history.warn(r.Findings)
	r.warnOfAbandoned(todo.history)
	r.Worked = len(todo.due) > 0 || todo.baselined
	if !r.Worked {
		r.Worked, err = r.storageNeeded(ctx, func(storageversion.Target) {})
	}
	return s, todo, err
}

// agenda is what a run has to do.
type agenda struct {
	history history
	// due indexes history, and bound holds those migrations with their params.
	due   []int
	bound spec.Set
	// baselined says that the ledger has entries that are not saved yet.
	baselined bool
}

func (s *session) agenda() (todo agenda, err error) {
	var entries []state.Entry
	if s.ledger != nil {
		if !s.ledger.HasHistory() {
			for _, m := range s.Set {
				if m.Version <= s.Baseline {
					s.ledger.Set(countedAsApplied(m, "baseline", nil))
					todo.baselined = true
				}
			}
		}
		entries = s.ledger.Entries()
	}
	todo.history = assess(s.Set, entries, s.ObjectNamespaces)
	todo.due = todo.history.due(s.Phase, s.To)
	s.updateReport(todo.history)

	var errs []error
	for _, i := range todo.due {
		m, err := todo.history[i].Bind(s.Params)
		if err == nil {
			err = step.CheckScope(m, s.ObjectNamespaces)
		}
		errs, todo.bound = append(errs, err), append(todo.bound, m)
	}
	return todo, fault.Join(errs...)
}

// updateReport shows the history, and keeps the results of what this command has already finished.
func (s *session) updateReport(h history) {
	earlier := s.Report.Migrations
	s.Report.Migrations = h.report()
	for i, now := range s.Report.Migrations {
		if j := slices.IndexFunc(earlier, func(m report.Migration) bool { return m.Ran && m.Version == now.Version }); j >= 0 && !s.OneOff {
			if s.Report.Migrations[i].Ran = true; earlier[j].State == report.Applied && now.State == report.Applied {
				s.Report.Migrations[i] = earlier[j]
			}
		}
	}
}

// work runs the migrations that are due, and then Storage.
func (s *session) work(ctx context.Context, todo agenda) error {
	if err := s.planFrom(ctx, todo, position{}); err != nil {
		return err
	}
	if todo.baselined && s.ledger != nil {
		if err := s.ledger.Save(ctx); err != nil {
			return err
		}
	}
	var errs fault.Collector
	var secrets redact.Flow
	for n, i := range todo.due {
		a := s.newAttempt(todo, n, &secrets)
		a.result = &s.Report.Migrations[i]
		err := a.run(ctx, todo.history[i].entry)
		if !errs.Add(err) || err != nil && (s.Plan == nil || a.stopped) {
			return errs.Err()
		}
	}
	if err := s.planFrom(ctx, todo, position{migration: len(todo.due)}); err != nil {
		return err
	}
	errs.Add(s.storage(ctx))
	return errs.Err()
}

// checkExitCode fails a plan that has found work, if that was asked for.
func (r *Runner) checkExitCode() error {
	if !r.ExitCode {
		return nil
	}
	// A one-off file is always pending, so only what it would change counts.
	steps := slices.Clone(r.Report.Storage)
	for _, m := range r.Report.Migrations {
		steps = append(steps, m.Steps...)
	}
	if r.OneOff && !r.Plan.Trims() && !slices.ContainsFunc(steps, func(result report.Step) bool { return result.Changed > 0 }) {
		return nil
	}
	return fault.Refusedf("there is work to do, and --exit-code is set. `upgrade run` does it")
}
