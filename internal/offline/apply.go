package offline

import (
	"context"

	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/pkg/report"
)

// pending returns the outcome of a migration that has not run.
func pending(m *spec.Migration) report.Migration {
	outcome := report.Migration{Version: m.Version, Name: m.Name, Description: m.Description, Phase: string(m.Phase), State: report.Pending}
	for i := range m.Steps {
		outcome.Steps = append(outcome.Steps, report.Step{Verb: string(m.Steps[i].Verb), Target: step.Target(&m.Steps[i]), State: report.Pending})
	}
	return outcome
}

// apply runs a bound migration on each of the stores, and adds up the counts.
func apply(ctx context.Context, m *spec.Migration, stores ...*memory) (report.Migration, error) {
	outcome := pending(m)
	outcome.Ran, outcome.State = true, report.Applied
	for i := range m.Steps {
		s, total := &m.Steps[i], &outcome.Steps[i]
		for _, objects := range stores {
			near := objects.secrets.follow(m, s)
			result, err := step.Execute(ctx, step.Env{Mode: objects.mode, Store: objects, Migration: m, Findings: objects.findings, Confidential: near}, s)
			total.State = result.State
			total.Matched += result.Matched
			total.Changed += result.Changed
			total.Failed += result.Failed
			if err != nil {
				outcome.State, outcome.Error = report.Failed, err.Error()
				return outcome, err
			}
		}
	}
	return outcome, nil
}
