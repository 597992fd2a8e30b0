package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store/plan"
	"github.com/upgrade/upgrade/pkg/report"
)

// position is a step of one of the migrations that are due. The one after the last stands for --storage.
type position struct{ migration, step int }

func (p position) isBefore(other position) bool {
	return cmp.Or(p.migration-other.migration, p.step-other.step) < 0
}

// planFrom comes before each step of a run. Under PlanFirst it plans as far ahead as a plan can see, unless it has done
// so for this step already, and refuses what would fail.
func (s *session) planFrom(ctx context.Context, todo agenda, from position) (err error) {
	if !s.PlanFirst || s.Plan != nil || from.isBefore(s.planned) {
		return nil
	}
	ahead := &Runner{Options: s.Options, Client: s.client, Findings: &fault.Findings{}, Report: &report.Report{}}
	ahead.Plan = &plan.Plan{Mode: plan.Auto}
	ahead.written.Store(s.written.Load())
	s.planned, err = ahead.newSession().planAhead(ctx, todo, from)
	if err = cmp.Or(err, ahead.checkStrict()); err == nil {
		return nil
	}
	// After a plan that passes, the run finds the same again.
	s.Findings.Adopt(ahead.Findings.List())
	outcome := "nothing was written"
	if from != (position{}) || s.written.Load() || slices.ContainsFunc(s.Report.Route, func(stage report.Stage) bool { return stage.State == report.Applied }) {
		outcome = "nothing more was written"
	}
	return fmt.Errorf("%w\nThat is what --plan-first found, so %s", ahead.Findings.Hidden.ScrubError(err), outcome)
}

// planAhead returns the first step of which it cannot tell.
func (s *session) planAhead(ctx context.Context, todo agenda, from position) (_ position, err error) {
	isUnsure := func(at position, writes bool, err error) bool {
		return at != from && s.Plan.IsBlind(writes) && fault.ExitCode(err) == fault.ExitRefused
	}
	var secrets redact.Flow
	for n, i := range todo.due {
		a := s.newAttempt(todo, n, &secrets)
		if a.entry, err = resume(a.Migration, todo.history[i].entry, s.ObjectNamespaces); err != nil {
			return from, err
		}
		for j := range a.Steps {
			t, at, next := a.task(j), position{n, j}, position{n, j + 1}
			if at.isBefore(from) || a.entry.Steps[j].Done {
				continue
			}
			// Only a run can finish a replacement that was interrupted, and a plan would refuse its objects.
			isUnfinished := t.step.Verb.Replaces() && state.CheckFinished(ctx, s.client, s.Home, t.step.Match.Kind) != nil
			if isUnfinished {
				return next, nil
			}
			switch result, err := s.execute(ctx, t); {
			case isUnsure(at, t.step.Assert == nil || result.Failed == 0, err):
				s.Findings = &fault.Findings{}
				return at, nil
			case err != nil:
				return from, err
			case t.step.Wait != nil && result.State == report.Unchecked:
				return next, nil
			}
		}
	}
	last := position{migration: len(todo.due)}
	if err = s.storage(ctx); isUnsure(last, true, err) {
		s.Findings = &fault.Findings{}
		return last, nil
	}
	return position{last.migration, 1}, err
}
