package runner

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/migrate/restore"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// Restore puts back what a backup holds. It takes a lock only to recreate an object.
func (r *Runner) Restore(ctx context.Context, all []state.Saved) error {
	for _, saved := range all {
		if r.Home.Name == "" && saved.Home.Name != "" {
			r.Home = saved.Home
		}
	}
	if r.OneOff = true; r.Home.Name != "" {
		if err := r.Home.Validate(); err != nil {
			return err
		}
	}
	s := r.newSession()
	if err := r.Wait(ctx); err != nil {
		return err
	}
	resolver := newDiscoverer(ctx, r.Client)
	needed := rbac.Minimal(restore.Permissions(resolver, all))
	if resolver.err != nil {
		return resolver.err
	}
	if err := r.require(ctx, needed); err != nil {
		return err
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	restorer := s.restorer()
	if r.Plan == nil {
		restorer.Execute = func(ctx context.Context, recreate *spec.Step, env step.Env) (result report.Step, err error) {
			err = r.locked(ctx, func(ctx context.Context, s *session) (err error) {
				result, err = s.restorer().Execute(ctx, recreate, env)
				return err
			})
			return result, err
		}
	}
	r.Worked = true
	return r.withBackup(func() (err error) {
		if err := restorer.Resume(ctx, r.Home); err != nil {
			return err
		}
		r.Report.Restored, err = restorer.Restore(ctx, all)
		return err
	})
}

func (s *session) restorer() *restore.Restorer {
	return &restore.Restorer{
		Cluster: s.cluster(), Safety: s.StorageOptions.Safety, MayRecreate: s.Home.Name != "", IsPlan: s.Plan != nil,
		Execute: func(ctx context.Context, opposite *spec.Step, env step.Env) (report.Step, error) {
			env.Migration = &spec.Migration{}
			return s.execute(ctx, task{step: opposite, env: env})
		},
	}
}
