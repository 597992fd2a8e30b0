package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/pkg/report"
)

// MigrateStorage runs a storage step for each resource in Storage, with no files, no ledger and no lock.
// Two at once are safe, as each write has a precondition.
func (r *Runner) MigrateStorage(ctx context.Context) (err error) {
	r.Home.Name = ""
	if err := r.Validate(); err != nil {
		return err
	}
	if err = r.Wait(ctx); err == nil {
		r.Storage, err = r.fullNames(ctx, r.Storage, func(kube.Resource) bool { return true })
	}
	s := r.newSession()
	if err == nil {
		r.Worked, err = r.storageNeeded(ctx, r.explainNothingToDo)
	}
	if kube.IsForbidden(err) {
		return r.explainForbidden(ctx, err)
	}
	if err != nil || !r.Worked {
		return err
	}
	if err := r.preflight(ctx, nil); err != nil {
		return err
	}
	if r.Plan != nil {
		return s.storage(ctx)
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	return r.withBackup(func() error { return s.storage(ctx) })
}

// explainNothingToDo is for someone who may have run `storage` to retire the storage version itself.
func (r *Runner) explainNothingToDo(target storageversion.Target) {
	r.Findings.Info("nothing-to-retire", target.String(), "", fmt.Sprintf("%s is the storage version, and the only one in use. "+
		"To retire %[1]s itself, first apply a CRD that lists it beside a newer version, and stores that", target.Resource.Version()))
}

// storageStep returns the step that the flags stand for, on the resources that a name or a glob matches.
func (o Options) storageStep(pattern string) *spec.Step {
	flags := o.StorageOptions
	return &spec.Step{Verb: spec.VerbStorage, Ignore: flags.Ignore, Unverified: flags.Unverified, Storage: &spec.Storage{
		CRD: pattern, Version: flags.Version, Renamed: flags.Renamed, Children: flags.Children, ViaStatus: flags.ViaStatus, Force: flags.Force,
	}}
}

// targets returns what Storage names, each once.
func (r *Runner) targets(ctx context.Context) ([]storageversion.Target, error) {
	var all []storageversion.Target
	for _, pattern := range r.Storage {
		found, err := storageversion.Find(ctx, r.Client, pattern, r.Optional || r.Phase == spec.Pre)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			r.Findings.Info("absent-crd", pattern, "", "nothing of that name is installed, so there is nothing to rewrite")
		}
		for _, target := range found {
			if !slices.ContainsFunc(all, func(t storageversion.Target) bool { return t.String() == target.String() }) {
				all = append(all, target)
			}
		}
	}
	return all, nil
}

// storageNeeded reports whether Storage has anything to write. If not, it says so in the report.
// It calls clean for each target that it finds to need nothing.
func (r *Runner) storageNeeded(ctx context.Context, clean func(storageversion.Target)) (bool, error) {
	targets, err := r.targets(ctx)
	if err != nil {
		return false, err
	}
	var skipped []report.Step
	for _, target := range targets {
		// What is refused is reported with its target, when the others have had their turn.
		if needed, err := target.Needed(ctx, r.Client, r.StorageOptions); needed || fault.OneObject(err) {
			return true, nil
		} else if err != nil {
			return false, fmt.Errorf("%s: %w", target, err)
		}
		clean(target)
		skipped = append(skipped, report.Step{Verb: string(spec.VerbStorage), Target: target.String(), State: report.Skipped})
	}
	r.Report.Storage = skipped
	return false, nil
}

// storage runs a storage step for each target. One that is refused does not hold up the others.
func (s *session) storage(ctx context.Context) error {
	targets, err := s.targets(ctx)
	if err != nil {
		return err
	}
	s.Report.Storage = nil
	var errs fault.Collector
	var mappings []releases.Mapping
	for _, target := range targets {
		result, err := s.execute(ctx, s.storageTask(target))
		s.Report.Storage = append(s.Report.Storage, result)
		if !errs.Add(err) {
			return errs.Err()
		}
		if err == nil && s.StorageOptions.HelmReleases {
			mappings = append(mappings, target.ForReleases(s.cluster().Env(), s.StorageOptions.Safety)...)
		}
	}
	if len(mappings) > 0 {
		result, err := s.rewriteReleases(ctx, mappings)
		s.Report.Storage = append(s.Report.Storage, result)
		errs.Add(err)
	}
	return errs.Err()
}

func (s *session) storageTask(target storageversion.Target) task {
	return task{step: s.storageStep(target.String()), env: step.Env{Migration: &spec.Migration{}, Targets: []storageversion.Target{target}}}
}

// rewriteReleases comes once for all CRDs, so that no record is written twice.
func (s *session) rewriteReleases(ctx context.Context, mappings []releases.Mapping) (report.Step, error) {
	var tally fault.Tally
	start := time.Now()
	err := releases.Rewriter{Cluster: s.cluster(), Mappings: mappings, Tally: &tally, Job: helm.ID{Namespace: s.Home.Namespace, Name: s.Job}}.Rewrite(ctx)
	return s.concluded(tally.Step(s.Findings, start), string(spec.VerbStorage), "Helm releases", cmp.Or(err, tally.Err()))
}

// concluded completes the result of work that is no step of a migration.
func (s *session) concluded(result report.Step, verb, target string, err error) (report.Step, error) {
	result.Verb, result.Target, result.State = verb, target, report.Applied
	if err != nil {
		result.State = report.Failed
	} else if s.Plan != nil {
		result.State = report.Planned
	}
	return result, err
}
