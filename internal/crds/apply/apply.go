// Package apply takes a cluster's CRDs to those of another release, forward or back, by a route that loses nothing.
package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	helmreleases "github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// Applier takes the CRDs of one input along their routes. Call Plan, then Prove, then Run.
type Applier struct {
	Env   *gate.Env
	Input check.Input
	Until Phase
	// IsReleased says that the release is known to be applied, so that its webhook is waited for.
	IsReleased   bool
	Safety       gate.Safety
	Settle       time.Duration
	HelmReleases bool

	// Check runs the check again, Storage a storage step with no wait of its own, and Releases rewrites Helm's records.
	Check    func(context.Context) error
	Storage  func(context.Context, storageversion.Target) (report.Step, error)
	Releases func(context.Context, []helmreleases.Mapping) (report.Step, error)
	// Backup, if set, saves an object.
	Backup func(object.Mutation) error

	routes []*route
	// down has the webhooks that have been waited for in vain.
	down map[string]bool
	// isCommitted says that something has been written which cannot be taken back.
	isCommitted bool
}

// route is one CRD on its way.
type route struct {
	facts
	name      string
	manifest  check.Manifest
	installer check.Installer
	// first is the live CRD as it was found, and now as it was last written. Both are nil for a new one.
	first, now, wanted *crd.Definition
	isUnlisted         bool
	hasNone            bool
	// stages are those to come, and later those of a later phase.
	stages, later []stage
	done          []report.Stage
	// switchedFrom is the CRD before its last switch of the storage version by this process.
	switchedFrom *crd.Definition
	hasFailed    bool
}

func (r *route) isAt(a action) bool {
	return !r.hasFailed && len(r.stages) > 0 && r.stages[0].action == a
}

func (r *route) report(s stage, state report.State) report.Stage {
	return report.Stage{CRD: r.name, Action: string(s.action), Detail: s.String(), State: state}
}

// conclude ends the stage at hand.
func (r *route) conclude(state report.State, changed int, err error) error {
	result := r.report(r.stages[0], state)
	if result.Changed, r.hasFailed = changed, err != nil; err != nil {
		result.State, err = report.Failed, fmt.Errorf("CRD %s: %w", r.name, err)
	}
	r.stages, r.done = r.stages[1:], append(r.done, result)
	return err
}

// Report returns every stage, with those that were not reached as pending.
func (a *Applier) Report() (stages []report.Stage) {
	for _, r := range a.routes {
		stages = append(stages, r.done...)
		for _, s := range slices.Concat(r.stages, r.later) {
			stages = append(stages, r.report(s, report.Pending))
		}
	}
	return stages
}

// HasWork reports whether Run would write, or a CRD has no route.
func (a *Applier) HasWork() bool {
	return slices.ContainsFunc(a.routes, func(r *route) bool { return len(r.stages) > 0 || r.hasNone || r.needsHandover() })
}

func (r *route) needsHandover() bool { return r.now != nil && r.entriesFor(objectOf(r.now)) != nil }

// Permissions returns all that a route to a CRD may need. None reaches another CRD.
func Permissions(def *crd.Definition) []rbac.Permission {
	return slices.Concat(toWrite(def.Name, true), storageversion.Permissions(kube.ResourceOf(def, def.Storage()), false))
}

func toWrite(name string, isNew bool) []rbac.Permission {
	list := rbac.On(kube.CRDs.GroupResource(), "", name, "get", "patch")
	if isNew { // Unlike a create, a server-side apply that creates is authorized by name.
		create := list[0]
		create.Verb = "create"
		list = append(list, create)
	}
	return list
}

// Permissions returns what the planned routes need.
func (a *Applier) Permissions() (list []rbac.Permission) {
	for _, r := range a.routes {
		for _, s := range r.stages {
			switch {
			case s.action.writesCRD():
				list = append(list, toWrite(r.name, r.first == nil)...)
			case s.action == rewrite:
				list = append(list, storageversion.Permissions(kube.ResourceOf(s.def, s.def.Storage()), false)...)
			case s.action == releases:
				list = slices.Concat(list, helmreleases.Permissions(store.Scope{}), write.AdmissionPermissions())
			}
		}
	}
	return rbac.Minimal(list)
}

// Prove does all that can be done to show that the routes are sound, short of a write.
func (a *Applier) Prove(ctx context.Context) error {
	var errs fault.Collector
	for _, r := range a.routes {
		if !errs.Add(a.dryRun(ctx, r)) {
			return errs.Err()
		}
		// A proof does not depend on Helm's records, which may come first.
		if i := slices.IndexFunc(r.stages, func(s stage) bool { return s.action != releases }); i > 0 && r.stages[i].action.isReversible() {
			last := slices.IndexFunc(r.stages, func(s stage) bool { return s.action == prove })
			r.stages = slices.Concat(r.stages[i:last+1], r.stages[:i], r.stages[last+1:])
		}
	}
	errs.Add(a.take(ctx, prove))
	return errs.Err()
}

// Run takes the stages. The same stage of all CRDs comes before the next, so that they share their waits, and so that
// all can be turned back while any proof is outstanding.
func (a *Applier) Run(ctx context.Context) error {
	var errs fault.Collector
	for _, r := range a.routes {
		if err := a.backUpIgnored(ctx, r); err != nil {
			return fmt.Errorf("CRD %s: %w", r.name, err)
		}
	}
	for _, r := range a.routes {
		if r.needsHandover() && !errs.Add(a.handOver(ctx, r)) {
			return errs.Err()
		}
	}
	for {
		i := slices.IndexFunc(actions, func(next action) bool {
			return slices.ContainsFunc(a.routes, func(r *route) bool { return r.isAt(next) })
		})
		if i < 0 {
			return errs.Err()
		}
		a.isCommitted = a.isCommitted || !actions[i].isReversible()
		err := a.take(ctx, actions[i])
		if err != nil && !a.isCommitted {
			return a.turnBack(ctx, err)
		}
		if !errs.Add(err) {
			return errs.Err()
		}
	}
}

// take does one action for every route that is at it.
func (a *Applier) take(ctx context.Context, next action) (err error) {
	routes := slices.DeleteFunc(slices.Clone(a.routes), func(r *route) bool { return !r.isAt(next) })
	var shared report.Step
	switch next {
	case recheck:
		err = a.Check(ctx)
	case releases:
		shared, err = a.Releases(ctx, a.mappings(routes))
	case rewrite:
		if err := a.settle(ctx, routes); err != nil {
			return err
		}
	default:
	}
	if next == recheck || next == releases {
		for _, r := range routes {
			_ = r.conclude(report.Applied, shared.Changed, err) // It is not one CRD's.
			shared.Changed = 0
		}
		return err
	}
	var errs fault.Collector
	for _, r := range routes {
		if !errs.Add(r.conclude(a.takeOne(ctx, r, r.stages[0]))) {
			break
		}
	}
	return errs.Err()
}

func (a *Applier) takeOne(ctx context.Context, r *route, s stage) (_ report.State, changed int, err error) {
	switch s.action {
	case prove:
		return a.prove(ctx, r, s)
	case rewrite, relabel:
		return a.rewrite(ctx, r, s)
	case dropWebhook:
		a.note(report.Warning, "webhook-dropped", r, fault.Advice{What: fmt.Sprintf("its conversion webhook (%s) does not answer, so objects are taken as they are stored", r.now.Webhook()),
			Why: "No field is lost, but a value that the webhook would have changed stays as it is"})
	case switchStorage:
		r.switchedFrom = r.now
	default:
	}
	a.Env.Client.Log.Info("changing a CRD", "crd", r.name, "to", s.String())
	return report.Applied, 0, a.write(ctx, r, s.def, s.action == finish)
}

// turnBack follows a failure that came before anything was stored anew.
func (a *Applier) turnBack(ctx context.Context, cause error) error {
	ctx, cancel := write.Outlast(ctx)
	defer cancel()
	for _, r := range a.routes {
		if r.first == nil || sameSpec(r.first, r.now) {
			continue
		}
		if err := a.write(ctx, r, r.first, false); err != nil {
			return fault.Join(cause, fmt.Errorf("CRD %s could not be put back as it was: %w", r.name, err))
		}
		for i := range r.done {
			if action(r.done[i].Action).writesCRD() {
				r.done[i].State = report.Undone
			}
		}
	}
	return fmt.Errorf("%w\nThe CRDs are as they were", cause)
}
