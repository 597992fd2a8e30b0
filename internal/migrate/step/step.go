// Package step runs one step of a migration over a store. Each verb is one file and one line of the table here,
// and declares the rights that it needs.
package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

type verb struct {
	run    func(*run, context.Context) error
	rights func(Access, *spec.Step) []rbac.Permission
	// needsCluster marks a verb that files and test cases skip.
	needsCluster bool
}

var verbs = map[spec.Verb]verb{
	spec.VerbEdit:     {run: (*run).edit, rights: editPermissions},
	spec.VerbCreate:   {run: (*run).create, rights: createPermissions},
	spec.VerbDelete:   {run: (*run).delete, rights: deletePermissions},
	spec.VerbMove:     {run: (*run).move, rights: movePermissions},
	spec.VerbRecreate: {run: (*run).recreate, rights: recreatePermissions},
	spec.VerbAssert:   {run: (*run).assert, rights: readPermissions},
	spec.VerbWait:     {run: (*run).wait, rights: readPermissions, needsCluster: true},
	spec.VerbStorage:  {run: (*run).storage, rights: storagePermissions, needsCluster: true},
}

// Mode says what the store stands for.
type Mode int

// The modes.
const (
	// Run and Plan are on a cluster, and their Store is a store.Cluster.
	Run Mode = iota
	Plan
	// Files are a part of a cluster: a named object may be elsewhere, and status is not theirs to set.
	Files
	// Test is a test case, whose objects are all there are.
	Test
)

// Env is what a step runs in.
type Env struct {
	Mode  Mode
	Store store.Store
	// Migration is the one that the step belongs to, with its params bound.
	Migration *spec.Migration
	Scope     store.Scope
	Findings  *fault.Findings
	// Storage holds the settings of the run that a storage step adds its keys to.
	Storage storageversion.Options
	// MaxChanges is how many distinct differences to report. With 0, none are kept.
	MaxChanges int
	// Dir is where the migrations are, for advice. It is empty for one-off files.
	Dir string
	// Confidential says that the step may meet a Secret's value though it touches no Secret.
	Confidential bool
}

// run is one step at work.
type run struct {
	Env
	*spec.Step
	tally   fault.Tally
	jq      jq.Env
	changes changes
	// skipped and unchecked qualify a success.
	skipped, unchecked bool
}

// Target names what a step works on.
func Target(s *spec.Step) string {
	if s.Storage != nil {
		return s.Storage.CRD
	}
	return s.Match.Kind
}

// NeedsCluster reports a step that files and test cases skip.
func NeedsCluster(s *spec.Step) bool { return verbs[s.Verb].needsCluster }

// Execute runs a step. The result is complete also when it fails.
func Execute(ctx context.Context, env Env, s *spec.Step) (report.Step, error) {
	r := &run{Env: env, Step: s, changes: changes{most: env.MaxChanges}}
	r.jq = jq.Env{Params: env.Migration.Params, Reader: newReader(r), Secret: env.Confidential || touchesSecrets(s)}
	if r.changes.masked = r.jq.Secret; r.jq.Secret {
		ctx = redact.Withhold(ctx, &env.Findings.Hidden)
	}
	if s.RetryDenied > 0 {
		ctx = kube.RetryDenied(ctx, s.RetryDenied)
	}

	start := time.Now()
	var err error
	if verb := verbs[s.Verb]; verb.needsCluster && !r.onCluster() {
		r.skipped = true
	} else if err = verb.run(r, ctx); err == nil {
		err = r.tally.Err()
	}
	result := r.tally.Step(env.Findings, start)
	result.Verb, result.Target, result.State = string(s.Verb), Target(s), r.state(err)
	result.Changes, result.Removed = r.changes.list()
	if err = r.Findings.Hidden.ScrubStep(&result, err); err != nil && s.Position != "" {
		err = fmt.Errorf("%s: %s %s: %w", s.Position, s.Verb, Target(s), err)
	}
	return result, err
}

func (r *run) onCluster() bool { return r.Mode == Run || r.Mode == Plan }

func (r *run) cluster() store.Cluster { return r.Store.(store.Cluster) }

func (r *run) state(err error) report.State {
	switch {
	case err != nil:
		return report.Failed
	case r.skipped:
		return report.Skipped
	case r.Mode != Plan:
		return report.Applied
	case r.unchecked || r.cluster().Env.AnyUnchecked():
		return report.Unchecked
	}
	return report.Planned
}

// done counts and records a write if it succeeded, and returns its error.
func (r *run) done(before, after object.Object, err error) error {
	if err == nil && r.Mode == Plan {
		err = r.cluster().Env.Forbid
	}
	if err == nil {
		r.changes.add(before, after)
		r.tally.Changed.Add(1)
	}
	return err
}

var errNotServed = errors.New("the cluster does not serve")

// openKind opens a kind that a step writes to, which must be served.
func (r *run) openKind(ctx context.Context, kind spec.Kind, req store.Request) (store.Collection, error) {
	req.APIVersions, req.Kind = []string{kind.APIVersion}, kind.Kind
	c, err := r.Store.Open(ctx, req)
	if _, unserved := errors.AsType[*store.Unserved](err); unserved || errors.Is(err, store.ErrAbsent) {
		return nil, fault.Fatalf("%w %s %s: %s. Install its CRD first, or correct the migration", errNotServed, kind.APIVersion, kind.Kind, err.Error())
	}
	return c, err
}
