package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/crds/apply"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/pkg/report"
)

// Apply takes the cluster's CRDs to those of the input. With Plan set it only checks, and reports the route.
// It takes no lock: each write of a CRD has a precondition.
func (r *Runner) Apply(ctx context.Context, input check.Input, release string) error {
	r.Home.Name = ""
	if err := r.Validate(); err != nil {
		return err
	}
	if err := r.Wait(ctx); err != nil {
		return err
	}
	until := apply.Whole
	if r.Phase == spec.Pre {
		until = apply.BeforeRelease
	}
	return r.applyCRDs(ctx, journey{Checker: check.Checker{Input: input, Release: helm.ID{Name: release}}, until: until, alwaysChecks: true})
}

// journey is one go at the CRDs.
type journey struct {
	check.Checker
	until apply.Phase
	// isReleased is that of the Applier.
	isReleased bool
	// alwaysChecks runs the check also where no CRD changes.
	alwaysChecks bool
	// beforeWrites, if set, comes after the check has passed. If it reports that it has written, all is worked out anew.
	beforeWrites func(context.Context) (wrote bool, err error)
}

func (r *Runner) applyCRDs(ctx context.Context, j journey) error {
	s := r.newSession()
	a := &apply.Applier{Env: s.cluster().Env(), Input: j.Input, Until: j.until, IsReleased: j.isReleased,
		Safety: r.StorageOptions.Safety, Settle: r.StorageOptions.Settle, HelmReleases: r.StorageOptions.HelmReleases,
		Releases: s.rewriteReleases}
	a.Check = func(ctx context.Context) error {
		checker := j.Checker
		checker.Routes = a.Checks()
		err := r.check(ctx, checker)
		r.Findings.Forget(check.Migrations) // This very command runs them.
		return err
	}
	a.Storage = func(ctx context.Context, target storageversion.Target) (report.Step, error) {
		t := s.storageTask(target)
		t.isSettled = true
		return s.execute(ctx, t)
	}
	// What an earlier go has left for later is worked out again.
	done := slices.DeleteFunc(r.Report.Route, func(stage report.Stage) bool { return stage.State == report.Pending })
	defer func() { r.Report.Route = slices.Concat(done, a.Report()) }()
	if err := a.Plan(ctx); err != nil || !a.HasWork() && !j.alwaysChecks {
		return err
	}
	for _, before := range []func() error{
		func() error { return a.Check(ctx) },
		func() error { return r.require(ctx, a.Permissions()) },
		r.checkStrict,
	} {
		if err := before(); err != nil {
			return err
		}
	}
	if j.beforeWrites != nil {
		if wrote, err := j.beforeWrites(ctx); err != nil || wrote {
			return err
		}
	}
	if err := a.Prove(ctx); err != nil || r.Plan != nil || !a.HasWork() {
		return err
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	r.Worked = true
	return r.withBackup(func() error {
		if r.backup != nil {
			a.Backup = r.backup.Record
		}
		return a.Run(ctx)
	})
}

// runAroundCRDs is a run that also applies the release's CRDs: after the pre migrations, which need the present ones,
// and as far as the post migrations need. Old versions go only after those.
func (r *Runner) runAroundCRDs(ctx context.Context) error {
	return r.withBackup(func() error {
		isPre := r.Phase == spec.Pre
		if err := r.beginRoute(ctx, isPre, true); err != nil || isPre {
			return err
		}
		if err := r.migrateAgain(ctx); err != nil {
			return err
		}
		return r.applyCRDs(ctx, journey{Checker: check.Checker{Input: *r.CRDs}, until: apply.Whole, isReleased: true})
	})
}

func (r *Runner) beginRoute(ctx context.Context, isPre, runsPre bool) (err error) {
	var h history
	if len(r.Set) > 0 && !r.OneOff {
		h, err = r.readHistory(ctx)
	} else {
		err = r.Wait(ctx)
	}
	if err != nil {
		return err
	}
	if r.Report.Migrations == nil {
		r.Report.Migrations = h.report()
	}
	j := journey{Checker: check.Checker{Input: *r.CRDs, Pending: r.pending(h)}, until: apply.BeforeMigrations, isReleased: !isPre, alwaysChecks: isPre}
	if isPre {
		j.Input, j.until = j.Input.AsInCRDsFolder(), apply.BeforeRelease
	}
	ranPre := false
	j.beforeWrites = func(ctx context.Context) (bool, error) {
		if !runsPre || len(h.due(spec.Pre, r.To)) == 0 {
			return false, nil
		}
		all := r.Options
		defer func() { r.Options = all }()
		r.Phase, r.Verify, r.Storage, ranPre = spec.Pre, nil, nil, true
		return true, r.migrateAgain(ctx)
	}
	if err := r.applyCRDs(ctx, j); err != nil || !ranPre {
		return err
	}
	return r.beginRoute(ctx, isPre, false)
}

// migrateAgain is migrate for a command that may have worked already, and may have no migration.
func (r *Runner) migrateAgain(ctx context.Context) error {
	if len(r.Set)+len(r.Verify)+len(r.Storage) == 0 {
		return nil
	}
	worked := r.Worked
	defer func() { r.Worked = r.Worked || worked }()
	return r.migrate(ctx)
}
