// Package offline runs migrations with no cluster: over manifests on disk, and over test cases.
// The steps are those of a real run, on a store in memory.
package offline

import (
	"context"

	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/pkg/report"
)

// pending returns the outcome of a migration that has not run.
func pending(m *spec.Migration) report.Migration {
	outcome := report.Migration{Version: m.Version, Name: m.Name, Description: m.Description, Phase: string(m.Phase), State: report.Pending}
	for i := range m.Steps {
		outcome.Steps = append(outcome.Steps, step.Pending(&m.Steps[i]))
	}
	return outcome
}

// execute runs a step on a store, and adds its counts to total.
func execute(ctx context.Context, m *spec.Migration, s *spec.Step, method replace.Method, objects *memory.Store, total *report.Step) (report.Step, error) {
	env := step.Env{Store: objects, Replace: method, Migration: m, Findings: objects.Findings}
	env.Confidential = step.FollowSecrets(objects.Secrets, m, s)
	result, err := step.Execute(ctx, env, s)
	if total.State != report.Failed {
		total.State = result.State
	}
	total.Matched += result.Matched
	total.Changed += result.Changed
	total.Failed += result.Failed
	return result, err
}

// apply runs a bound migration on the objects of a test case.
func apply(ctx context.Context, m *spec.Migration, objects *memory.Store) (report.Migration, error) {
	outcome := pending(m)
	outcome.Ran, outcome.State = true, report.Applied
	for i := range m.Steps {
		if _, err := execute(ctx, m, &m.Steps[i], replace.InCase, objects, &outcome.Steps[i]); err != nil {
			outcome.State, outcome.Error = report.Failed, err.Error()
			return outcome, err
		}
	}
	return outcome, nil
}
