// Package step runs one step of a migration over a store. Each verb is one file and one line of the table here,
// and declares the permissions that it needs.
package step

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

type verb struct {
	run         func(*run, context.Context) error
	permissions func(Access, *spec.Step) []rbac.Permission
	// needsCluster marks a verb that files and test cases skip.
	needsCluster bool
}

var verbs = map[spec.Verb]verb{
	spec.VerbEdit:     {run: (*run).edit, permissions: editPermissions},
	spec.VerbCreate:   {run: (*run).create, permissions: createPermissions},
	spec.VerbDelete:   {run: (*run).delete, permissions: deletePermissions},
	spec.VerbMove:     {run: (*run).move, permissions: movePermissions},
	spec.VerbRecreate: {run: (*run).recreate, permissions: recreatePermissions},
	spec.VerbAssert:   {run: (*run).assert, permissions: readPermissions},
	spec.VerbWait:     {run: (*run).wait, permissions: readPermissions, needsCluster: true},
	spec.VerbStorage:  {run: (*run).storage, permissions: storagePermissions, needsCluster: true},
}

// Env is what a step runs in.
type Env struct {
	Store store.Store
	// Replace is how Store moves and recreates objects.
	Replace replace.Method
	// Cluster is Store again, for the steps that need one. Without it they are skipped.
	Cluster store.Cluster
	// Migration is the one that the step belongs to, with its params bound.
	Migration *spec.Migration
	Scope     store.Scope
	Findings  *fault.Findings
	// Storage holds the settings of the run that a storage step adds its keys to.
	Storage storageversion.Options
	// Targets, if set, is what a storage step works on. Its CRD is then only a name for it.
	Targets []storageversion.Target
	// Home holds the run's own records, which no match reaches.
	Home state.Home
	// Confidential is what FollowSecrets said of the step.
	Confidential bool
	// OneOff says that no ledger is kept, and BackedUp that objects are saved before they change.
	OneOff, BackedUp bool
	// GitAdvice, if set, says how to migrate manifests. It ends each warning that a GitOps tool will undo a change.
	GitAdvice string
	// Override, if set, is Go code in the place of the step's expressions.
	Override *Override
	// Job is the name of the one that the run is in, if any.
	Job string
}

// Override lets a delete, a move or a recreate take back another step.
type Override struct {
	// Selects takes the place of `where`, and Edit that of the edit. A delete has none.
	Selects func(object.Object) bool
	Edit    store.Func
}

// run is one step at work.
type run struct {
	Env
	*spec.Step
	tally fault.Tally
	jq    jq.Env
	// skipped qualifies a success.
	skipped bool
	// from and to are those of the result.
	from []string
	to   string
}

// Target names what a step works on.
func Target(s *spec.Step) string {
	if s.Storage != nil {
		return s.Storage.CRD
	}
	return s.Match.Kind
}

// Pending returns the result of a step that has not run.
func Pending(s *spec.Step) report.Step {
	return report.Step{Name: s.Name, Verb: string(s.Verb), Target: Target(s), State: report.Pending}
}

// Title names a step for people: "edit Widget (spelling)".
func Title(s report.Step) string {
	title := s.Verb + " " + s.Target
	if len(s.From) > 0 {
		title += " from " + strings.Join(s.From, ",") + " to " + s.To
	}
	if s.Name != "" {
		title += " (" + s.Name + ")"
	}
	return title
}

// NeedsCluster reports a step that files and test cases skip.
func NeedsCluster(s *spec.Step) bool { return verbs[s.Verb].needsCluster }

// Execute runs a step. The result is complete also when it fails.
func Execute(ctx context.Context, env Env, s *spec.Step) (report.Step, error) {
	r := &run{Env: env, Step: s, skipped: NeedsCluster(s) && env.Cluster == nil}
	r.jq = jq.Env{Params: env.Migration.Params, Reader: newReader(r), Secret: env.Confidential}
	if env.Confidential {
		ctx = redact.Withhold(ctx, &env.Findings.Hidden)
	}
	if s.RetryDenied > 0 {
		ctx = kube.RetryDenied(ctx, s.RetryDenied)
	}
	start := time.Now()
	var err error
	if !r.skipped {
		err = verbs[s.Verb].run(r, ctx)
	}
	if err == nil {
		err = r.tally.Err()
	}
	if err == nil && env.Cluster != nil && r.tally.Changed.Load() > 0 {
		s.Accept.ReportUnmatched(env.Findings)
	}

	result := r.tally.Step(env.Findings, start)
	result.Name, result.Verb, result.Target, result.State = s.Name, string(s.Verb), Target(s), report.Applied
	if result.From, result.To = r.from, r.to; err != nil {
		result.State = report.Failed
	} else if r.skipped {
		result.State = report.Skipped
	}
	return result, Blame(s, env.Findings.Hidden.ScrubError(err))
}

// Blame puts the step in front of its error, which may be nil.
func Blame(s *spec.Step, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", Title(Pending(s)), err)
	if s.Position == "" { // A flag made the step.
		return err
	}
	return fmt.Errorf("%s: %w", s.Position, err)
}

// count counts a write if it succeeded, and returns its error.
func (r *run) count(err error) error {
	if err == nil {
		r.tally.Changed.Add(1)
	}
	return err
}

// openKind opens a kind that a step writes to, which must be served.
func (r *run) openKind(ctx context.Context, kind spec.Kind, q store.Query) (store.Collection, error) {
	q.Position = r.Position
	return store.OpenServed(ctx, r.Store, kind.APIVersion, kind.Kind, q)
}
