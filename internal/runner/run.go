package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// Run waits, checks its rights, verifies conversion, takes the lock, migrates and retires old versions.
// With DryRun set it is a plan, which takes no lock and writes nothing.
func (r *Runner) Run(ctx context.Context) error {
	if err := r.checkRun(); err != nil {
		return err
	}
	s, todo, err := r.look(ctx)
	if kube.IsForbidden(err) {
		return r.explainForbidden(ctx, err)
	}
	if err != nil {
		return err
	}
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
	if r.DryRun != write.Write {
		return s.plan(ctx, todo)
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	return r.withBackup(func() error {
		if r.OneOff && r.Home.Name == "" {
			return s.work(ctx, todo, nil)
		}
		return r.locked(ctx, func(ctx context.Context, s *session) error {
			// Another runner may have done the work while this one waited.
			todo, err := s.agenda()
			if err != nil {
				return err
			}
			return s.work(ctx, todo, nil)
		})
	})
}

func (r *Runner) checkRun() error {
	if len(r.Set)+len(r.Verify)+len(r.Storage) == 0 {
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
		case r.DryRun == write.Write && slices.ContainsFunc(m.Steps, func(s spec.Step) bool { return s.Verb.Replaces() }):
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
	s = &session{Runner: r, client: r.Client}
	if !r.OneOff {
		if s.book, err = state.Read(ctx, r.Client, r.Home); err != nil {
			return nil, todo, err
		}
	}
	if todo, err = s.agenda(); err != nil {
		return nil, todo, err
	}
	todo.history.warn(r.Findings)
	r.warnOfAbandoned(todo.history)
	if r.Worked = len(todo.due) > 0 || todo.baselined; !r.Worked {
		r.Worked, err = r.storageNeeded(ctx)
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
	if s.book != nil {
		if !s.book.HasHistory() {
			for _, m := range s.Set {
				if m.Version <= s.Baseline {
					s.book.Set(countedAsApplied(m, "baseline", nil))
					todo.baselined = true
				}
			}
		}
		entries = s.book.Entries()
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

// work runs the migrations that are due, and then Storage. overlay is set in a plan.
func (s *session) work(ctx context.Context, todo agenda, overlay *store.Overlay) error {
	if todo.baselined && overlay == nil {
		if err := s.book.Save(ctx); err != nil {
			return err
		}
	}
	var refused []error
	confidential := step.Confidential{}
	for n, i := range todo.due {
		a := attempt{session: s, Migration: todo.bound[n], result: &s.Report.Migrations[i], overlay: overlay}
		for j := range a.Steps {
			a.confidential = append(a.confidential, confidential.Follow(&a.Steps[j]))
		}
		if s.Phase == spec.Pre {
			a.overtaken = todo.history.overtaken(i)
			a.provisional = a.overtaken != nil && todo.history.isUpgrade() && slices.ContainsFunc(a.Steps, func(s spec.Step) bool { return s.Wait == nil && s.Assert == nil })
		}
		err := a.run(ctx, todo.history[i].entry)
		// A plan goes on past refused objects, so that one reading shows all that would fail.
		if err != nil && (overlay == nil || a.stopped) {
			return fault.Join(append(refused, err)...)
		}
		refused = append(refused, err)
	}
	return fault.Join(append(refused, s.storage(ctx, overlay))...)
}

func (s *session) plan(ctx context.Context, todo agenda) error {
	overlay := &store.Overlay{}
	if err := s.work(ctx, todo, overlay); err != nil || !s.ExitCode {
		return err
	}
	// A one-off file is always pending, so only what it would change counts.
	steps := slices.Clone(s.Report.Storage)
	for _, m := range s.Report.Migrations {
		steps = append(steps, m.Steps...)
	}
	if s.OneOff && !overlay.Trims() && !slices.ContainsFunc(steps, func(result report.Step) bool { return result.Changed > 0 }) {
		return nil
	}
	return fault.Refusedf("there is work to do, and --exit-code is set. `upgrade run` does it")
}
