package offline

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store/memory"
)

// replay runs the whole set over a case's objects, then over its own output, and warns of what that changes.
// A cluster sees the same when its ledger is lost, and a new install when old migrations meet new objects.
func (r *testRun) replay(ctx context.Context, c testCase) {
	objects := c.given
	var ran spec.Set
	for _, m := range r.set {
		bound, err := m.Bind(r.paramsFor(m, c))
		if err != nil {
			r.findings.Info("not-replayed", m.File, "", "no test case gives its required params, so the replay of the set leaves it out")
			continue
		}
		// A case has the objects for one migration. Another may rightly refuse them, and then has no part in the replay.
		trial := memory.OfCase(objects)
		if _, err := apply(ctx, bound, trial); err == nil {
			objects, ran = trial.Objects(), append(ran, bound)
		}
	}
	const advice = "That would happen on a cluster that lost its ledger. Give the step a `where` that migrated objects do not meet"
	again := memory.OfCase(objects)
	for _, m := range ran {
		_, err := apply(ctx, m, again)
		switch {
		case err != nil:
			r.findings.Warn("replay-refused", c.Position, "", fmt.Sprintf("replayed over the output of the whole set, migration %s refuses: %v\n%s", m, err, advice))
		case len(again.Written) > 0:
			r.findings.Warn("replay-changes", c.Position, "", fmt.Sprintf("replayed over the output of the whole set, migration %s changes %s. %s", m, again.Written[0], advice))
		default:
			continue
		}
		return
	}
}

// paramsFor returns the case's params, and for the required ones that it lacks, those of the migration's own first case.
func (r *testRun) paramsFor(m *spec.Migration, c testCase) map[string]string {
	params := map[string]string{}
	for _, own := range r.cases {
		if own.Migration == m {
			maps.Copy(params, own.Params)
			maps.DeleteFunc(params, func(name, _ string) bool { return m.Declared[name] != nil })
			break
		}
	}
	maps.Copy(params, c.Params)
	return params
}

// problemsOf returns what the next release holds against a case's objects. It meets them after the later migrations too.
func (r *testRun) problemsOf(ctx context.Context, c testCase) (problems []string) {
	objects := c.given
	for _, m := range r.set[slices.Index(r.set, c.Migration):] {
		trial := memory.OfCase(objects)
		if bound, err := m.Bind(r.paramsFor(m, c)); err == nil && len(r.next.defs) > 0 {
			if _, err := apply(ctx, bound, trial); err == nil {
				objects = trial.Objects()
			}
		}
	}
	for _, obj := range objects {
		for _, problem := range r.next.problems(ctx, obj) {
			problems = append(problems, fmt.Sprintf("%s: %s: %s", obj, problem.path, problem.text))
		}
	}
	return problems
}
