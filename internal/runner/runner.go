// Package runner carries out the commands that work on a cluster, and leaves their results as data.
// It prints nothing.
package runner

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store/plan"
	"github.com/upgrade/upgrade/pkg/report"
)

// Options say what to do. Each command reads those that concern it.
type Options struct {
	Home state.Home
	Set  spec.Set
	// Dir is where Set came from, for messages. OneOff says that it came from named files, and has no ledger.
	Dir    string
	OneOff bool
	// NamespaceWasGiven says that Home has its namespace from the user, and not from the pod.
	NamespaceWasGiven bool

	Params map[string]string
	// Phase is post if empty. To and Baseline are 0 for none.
	Phase            spec.Phase
	To, Baseline     uint64
	ObjectNamespaces []string

	// Verify and Storage are CRD names or globs. Optional lets one match nothing.
	Verify, Storage []string
	Optional        bool
	VerifyOptions   verify.Options
	StorageOptions  storageversion.Options
	WaitFor         []ready.Target
	// Accept holds for Verify, for Storage and for every step. Draft, if set, gathers what it does not cover.
	Accept verdict.Accepted
	Draft  *verdict.Draft

	// CRDs, if set, are those of the release, to which a run takes the cluster around its migrations.
	CRDs *check.Input
	// PlanFirst has a run write nothing unless all that it can plan would pass.
	PlanFirst bool

	// Backup is a file to append objects to before they are changed.
	Backup string
	// Strict makes warnings fail, and ExitCode pending changes.
	Strict, ExitCode bool
	// Plan, if set, takes the place of the cluster for every write.
	Plan *plan.Plan

	LockTTL time.Duration
	InPod   bool
	// Job is the name of the one that this process runs in, if any.
	Job      string
	Progress kube.Progress
	// ExtraPermissions are the caller's own, to be checked with the others.
	ExtraPermissions []rbac.Permission
}

// Validate checks what can be checked with no cluster.
func (o Options) Validate() error {
	for _, namespace := range o.ObjectNamespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fault.Usagef("--object-namespace %q is not the name of a namespace", namespace)
		}
	}
	if o.Phase != "" && o.Phase != spec.Pre && o.Phase != spec.Post {
		return fault.Usagef("--phase is pre or post, not %q", o.Phase)
	}
	if len(o.ObjectNamespaces) > 0 && len(o.Storage) > 0 {
		return fault.Usagef("--storage rewrites the objects of every namespace, so it cannot go with --object-namespace")
	}
	if len(o.ObjectNamespaces) > 0 && o.CRDs != nil {
		return fault.Usagef("--apply-crds concerns the objects of every namespace, so it cannot go with --object-namespace")
	}
	if o.OneOff && o.To+o.Baseline > 0 {
		return fault.Usagef("--to and --baseline need a ledger, which `run FILE...` does not keep. Name just the files to run")
	}
	return o.Set.CheckParams(o.Params)
}

// Runner carries out one command.
type Runner struct {
	Options
	Client *kube.Client
	// Findings and Report fill as the command goes, and are complete whether or not it fails.
	Findings *fault.Findings
	Report   *report.Report
	// Worked says that the command had something to do.
	Worked bool

	backup *state.Backup
	// written says that a user's object has been written.
	written atomic.Bool
}

// Conclude completes a report from the outcome of its command, and returns the error that stands.
func Conclude(result *report.Report, findings *fault.Findings, strict bool, err error) error {
	switch {
	case err != nil:
	case findings.Has(report.Error):
		err = fault.Refusedf("the findings hold errors")
	case strict && findings.Has(report.Warning):
		err = errStrict()
	}
	result.Findings, result.OK, result.ExitCode, result.Error = findings.List(), err == nil, fault.ExitCode(err), ""
	if err != nil {
		const longest = 16 << 10
		result.Error = fault.Cut(err.Error(), longest)
	}
	if result.Migrations == nil {
		result.Migrations = []report.Migration{}
	}
	return err
}

// checkStrict ends a command on the warnings so far, while it has yet to write.
func (r *Runner) checkStrict() error {
	if r.Strict && r.Findings.Has(report.Warning) {
		return errStrict()
	}
	return nil
}

func errStrict() error { return fault.Refusedf("there are warnings, and --strict is set") }

// Wait returns once the API server, and everything in WaitFor, is ready.
func (r *Runner) Wait(ctx context.Context) error {
	if err := r.Client.WaitReady(ctx); err != nil {
		return err
	}
	return ready.Wait(ctx, r.Client, r.Home.Namespace, r.WaitFor)
}

// session is a stretch of work with one view of the ledger, under one hold of the lock if it writes.
type session struct {
	*Runner
	// client stops writing when the lock is lost.
	client *kube.Client
	// ledger is nil where no ledger is kept: for one-off files, for `storage`, and in a plan.
	ledger *state.Ledger
	// planned is the first step that PlanFirst has not vouched for.
	planned position
}

// newSession begins work that holds no lock. From here on, no client of a plan can write.
func (r *Runner) newSession() *session {
	if r.Plan != nil {
		r.Client = r.Client.DryRunOnly()
	}
	return &session{Runner: r, client: r.Client}
}

// locked runs work under the lock. If the lock is lost, as in an outage, it takes it again and starts work anew
// from the ledger as that is then. One-off files have no ledger, and would start from their first step, so they stop.
func (r *Runner) locked(ctx context.Context, work func(context.Context, *session) error) error {
	const mostRetakes = 20
	holder := state.NewHolder()
	for retakes := 0; ; retakes++ {
		lock, err := state.Acquire(ctx, r.Client, r.Home, holder, cmp.Or(r.LockTTL, state.DefaultTTL))
		if err != nil {
			return err
		}
		again := false
		func() {
			held, cancel := lock.While(ctx)
			defer cancel()
			defer func() {
				if again {
					lock.Abandon()
				} else {
					lock.Release(ctx)
				}
			}()
			err = r.holding(held, lock, holder, work)
			lost := errors.Is(err, state.ErrLockLost) || fault.ExitCode(err) == fault.ExitRetry && lock.Fence() != nil
			again = lost && !fault.IsDamage(err) && !r.OneOff && ctx.Err() == nil && retakes < mostRetakes
		}()
		if !again {
			return err
		}
		r.Client.Log.Warn("lost the lock; taking it again", "cause", err.Error())
		r.Findings.Forget("object-refused") // Each is tried again.
	}
}

func (r *Runner) holding(ctx context.Context, lock *state.Lock, holder string, work func(context.Context, *session) error) (err error) {
	s := &session{Runner: r, client: r.Client.Fenced(lock.Fence)}
	if !r.OneOff {
		if s.ledger, err = state.Read(ctx, s.client, r.Home); err != nil {
			return err
		}
		s.ledger.Claim(holder)
	}
	return work(ctx, s)
}
