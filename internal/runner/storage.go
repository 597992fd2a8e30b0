package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// MigrateStorage is the storage step alone, on everything in Storage: with no files, no ledger and no lock.
// Two at once are safe, as each write has a precondition.
func (r *Runner) MigrateStorage(ctx context.Context) error {
	r.OneOff, r.Home.Name = true, ""
	return r.Run(ctx)
}

func (s *session) retireOptions(overlay *store.Overlay) storageversion.Options {
	opts := s.StorageOptions
	opts.Strict = s.Strict
	if overlay != nil {
		opts.Plan = overlay
	} else if s.book != nil {
		opts.Checkpoints = s.book
	}
	return opts
}

// targets returns what Storage names, each once.
func (r *Runner) targets(ctx context.Context, client *kube.Client) ([]storageversion.Target, error) {
	var all []storageversion.Target
	for _, pattern := range r.Storage {
		found, err := storageversion.Find(ctx, client, pattern, r.Optional || r.Phase == spec.Pre)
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
func (r *Runner) storageNeeded(ctx context.Context) (bool, error) {
	targets, err := r.targets(ctx, r.Client)
	if err != nil {
		return false, err
	}
	var clean []report.Step
	for _, target := range targets {
		// What is refused is reported with its target, when the others have had their turn.
		if needed, err := target.Needed(ctx, r.Client, r.StorageOptions); needed || fault.OneObject(err) {
			return true, nil
		} else if err != nil {
			return false, fmt.Errorf("%s: %w", target, err)
		}
		if r.OneOff && len(r.Set) == 0 { // The command `storage`, which someone may have run to retire this very version.
			r.Findings.Info("nothing-to-retire", target.String(), "", fmt.Sprintf("%s is the storage version, and the only one in use. "+
				"To retire %[1]s itself, first apply a CRD that lists it beside a newer version, and stores that", target.Resource.Version()))
		}
		clean = append(clean, report.Step{Verb: string(spec.VerbStorage), Target: target.String(), State: report.Skipped})
	}
	r.Report.Storage = clean
	return false, nil
}

// storage retires the old versions of each target. One that is refused does not hold up the others.
func (s *session) storage(ctx context.Context, overlay *store.Overlay) error {
	targets, err := s.targets(ctx, s.client)
	if err != nil {
		return err
	}
	s.Report.Storage = nil
	var refused []error
	for _, target := range targets {
		env, start := s.newEnv(), time.Now()
		if overlay != nil {
			env.Planned = overlay.Has
		}
		var tally fault.Tally
		err := target.Run(ctx, env, s.retireOptions(overlay), &tally)
		result := tally.Step(s.Findings, start)
		result.Verb, result.Target, result.State = string(spec.VerbStorage), target.String(), stateOf(env, err)
		s.Report.Storage = append(s.Report.Storage, result)
		if err == nil {
			continue
		}
		if err = fmt.Errorf("storage %s: %w", target, err); fault.ExitCode(err) != fault.ExitRefused {
			return fault.Join(append(refused, err)...)
		}
		refused = append(refused, err)
	}
	return fault.Join(refused...)
}

func stateOf(env *write.Env, err error) report.State {
	switch {
	case err != nil:
		return report.Failed
	case env.Mode == write.Write:
		return report.Applied
	case env.AnyUnchecked():
		return report.Unchecked
	}
	return report.Planned
}
