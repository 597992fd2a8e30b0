package offline

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// Test runs the test cases at the root of fsys, which is where the set was loaded from. dir is the path to show for it.
// crds, if any, are those of the next release. The report has Migrations, Cases and Findings, also with an error.
func Test(ctx context.Context, set spec.Set, fsys fs.FS, dir string, crds []*crd.Definition) (report.Report, error) {
	run := &testRun{set: set, fsys: fsys, dir: dir}
	run.next = newRelease(crds, set, &run.findings)
	run.report.Migrations = []report.Migration{}
	err := run.all(ctx)
	run.report.Findings = run.findings.List()
	return run.report, err
}

type testRun struct {
	set      spec.Set
	fsys     fs.FS
	dir      string
	next     release
	cases    []testCase
	findings fault.Findings
	report   report.Report
}

// testCase is a case with its files read and its params bound.
type testCase struct {
	spec.Case
	bound       *spec.Migration
	given, want []object.Object
}

func (r *testRun) all(ctx context.Context) error {
	if err := r.load(); err != nil {
		return err
	}
	failed := 0
	for _, m := range r.set {
		outcome := r.untested(m)
		for _, c := range r.cases {
			if c.Migration != m {
				continue
			}
			result := c.run(ctx, &outcome)
			if result.State == report.Passed && c.Refused == "" {
				r.replay(ctx, c)
				if problems := r.problemsOf(ctx, c); len(problems) > 0 {
					result.State, result.Message = report.Failed, "the CRDs would refuse its result:\n"+strings.Join(problems, "\n")
				}
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if result.State == report.Failed {
				failed++
			}
			if outcome.Ran = true; outcome.State != report.Failed {
				outcome.State = result.State
			}
			r.report.Cases = append(r.report.Cases, result)
		}
		r.report.Migrations = append(r.report.Migrations, outcome)
	}
	if failed > 0 {
		return fault.Refusedf("%d of %s failed. Correct the migration, or what the case wants", failed, fault.Count(len(r.cases), "test case"))
	}
	return nil
}

// untested returns a migration's outcome before its cases run, and says what they will not cover.
func (r *testRun) untested(m *spec.Migration) report.Migration {
	for _, warning := range m.Warnings {
		r.findings.Add(warning)
	}
	outcome := pending(m)
	outcome.State = report.Skipped
	testable := false
	for i := range m.Steps {
		outcome.Steps[i].State = report.Skipped
		if s := &m.Steps[i]; step.NeedsCluster(s) {
			r.findings.Info("step-skipped", s.Position, "", fmt.Sprintf("%s needs a cluster, so no test case runs it", s.Verb))
		} else {
			testable = true
		}
	}
	if testable && !slices.ContainsFunc(r.cases, func(c testCase) bool { return c.Migration == m }) {
		r.findings.Info("no-cases", m.File, "", "it is valid, but has no test cases. They go in a file of the same name that ends in .test.yaml")
	}
	return outcome
}

func (r *testRun) load() error {
	cases, err := spec.LoadCases(r.fsys, r.dir, r.set)
	if err != nil {
		return err
	}
	for _, loaded := range cases {
		c := testCase{Case: loaded}
		if c.bound, err = c.Migration.Bind(c.Params); err != nil {
			return fmt.Errorf("%s: with this case's params: %w", c.Position, err)
		}
		if c.given, err = r.read(c.Position, c.Given); err != nil {
			return err
		}
		if c.want = c.given; c.Want.Set {
			if c.want, err = r.read(c.Position, c.Want); err != nil {
				return err
			}
		}
		r.cases = append(r.cases, c)
	}
	return nil
}

func (r *testRun) read(position string, from spec.Objects) ([]object.Object, error) {
	objects := from.Inline
	if from.File != "" {
		data, err := fs.ReadFile(r.fsys, from.File)
		if err != nil {
			return nil, fault.Usagef("%s: %w. Name a file of manifests", position, err)
		}
		found, err := yamlfile.ParseObjects(filepath.Join(r.dir, from.File), data)
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			objects = append(objects, f.Object)
		}
	}
	seen := map[object.Key]bool{}
	for _, obj := range objects {
		if seen[obj.Key()] {
			return nil, fault.Usagef("%s: the case has %s twice, which no cluster can. Remove or rename one", position, obj)
		}
		seen[obj.Key()] = true
	}
	return asStored(objects), nil
}

// isWanted reports whether an error is the refusal that the case wants. A part of the file's name does not show that.
func (c testCase) isWanted(err error) bool {
	text := err.Error()
	if !strings.Contains(c.Refused, filepath.Base(c.bound.File)) {
		text = strings.ReplaceAll(text, c.bound.File, "")
	}
	return strings.Contains(text, c.Refused)
}

// run runs the case, and adds its counts to total.
func (c testCase) run(ctx context.Context, total *report.Migration) report.Case {
	fail := func(diff, format string, args ...any) report.Case {
		return report.Case{File: c.File, Name: c.Name, State: report.Failed, Message: fmt.Sprintf(format, args...), Diff: diff}
	}
	objects := memory.OfCase(c.given)
	diff := func(fromName, toName string, from []object.Object) string {
		return yamlfile.DiffObjects(fromName, toName, canonical(from), canonical(objects.Objects()), objects.Secrets.Hider())
	}
	outcome, err := apply(ctx, c.bound, objects)
	for i, s := range outcome.Steps {
		sum := &total.Steps[i]
		sum.Matched, sum.Changed, sum.Failed = sum.Matched+s.Matched, sum.Changed+s.Changed, sum.Failed+s.Failed
		if s.State == report.Applied || s.State == report.Failed {
			sum.State = report.Applied
		}
	}
	switch {
	case c.Refused == "" && err != nil:
		return fail("", "refused: %v", err)
	case c.Refused != "" && err == nil:
		return fail(diff("given", "got", c.given), "not refused, though the case wants a refusal with %q", c.Refused)
	case c.Refused != "" && !c.isWanted(err):
		return fail("", "refused, but not with %q: %v", c.Refused, err)
	case c.Refused != "":
		return report.Case{File: c.File, Name: c.Name, State: report.Passed}
	}
	got := objects.Objects()
	if !slices.EqualFunc(canonical(c.want), canonical(got), func(a, b object.Object) bool { return object.Equal(a, b) }) {
		if !c.Want.Set {
			return fail(diff("given", "got", c.want), "the objects changed, and a case without want expects no change")
		}
		return fail(diff("want", "got", c.want), "the objects differ from those wanted")
	}
	const why = "A run that is killed starts again, so a migration must leave its own result alone"
	objects.Written = nil
	if _, err := apply(ctx, c.bound, objects); err != nil {
		return fail("", "a second run is refused: %v\n%s", err, why)
	}
	if len(objects.Written) > 0 {
		return fail(diff("first run", "second run", got), "a second run writes %s. %s", objects.Written[0], why)
	}
	return report.Case{File: c.File, Name: c.Name, State: report.Passed}
}
