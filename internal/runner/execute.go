package runner

import (
	"context"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/internal/write"
	"github.com/upgrade/upgrade/pkg/report"
)

// task is one step, and what its command adds to it.
type task struct {
	env  step.Env
	step *spec.Step
	// veto, if set, is the error with which each write fails.
	veto error
	// journal, if set, gets a line for each update. index is the step's, in its migration.
	journal *state.Journal
	index   int
	// isSettled says that the caller has waited out --settle.
	isSettled bool
}

// store returns the cluster as one step is to write to it: each Mutation goes to the backup and the journal first.
func (s *session) store(t task) cluster.Store {
	env := &write.Env{DryRunEach: t.journal != nil}
	env.Walker = kube.Walker{Client: s.client, Progress: s.Progress}
	env.Findings, env.InPod, env.Written = s.Findings, s.InPod, &s.written
	env.Accept, env.Draft, env.Routes = s.Accept, s.Draft, &sync.Map{}
	env.Record = func(ctx context.Context, m object.Mutation) (err error) {
		if !m.FollowUp {
			err = t.veto
		}
		if err == nil && s.backup != nil {
			err = s.backup.Record(m)
		}
		if err == nil && t.journal != nil {
			line := state.Edit{Step: t.index, Hash: t.step.Hash, Confidential: t.env.Confidential}
			if t.step.Verb != spec.VerbEdit {
				line.Verb = string(t.step.Verb)
			}
			for i := 0; t.step.Move != nil && i < len(t.step.Move.Children); i++ {
				line.Children = append(line.Children, state.Type(t.step.Move.Children[i]))
			}
			err = t.journal.RecordMutation(ctx, line, m)
		}
		return err
	}
	env.Outcome = func(ctx context.Context, m object.Mutation, landed bool) {
		if s.backup != nil && !landed {
			s.backup.Retract(m)
		}
		if t.journal == nil {
			return
		}
		// An undo cannot always tell from the object that a write was not made, so that is saved at once.
		if t.journal.NoteOutcome(m, landed); !landed {
			t.journal.Flush(ctx)
		}
	}
	env.SaveOutcomes = func(ctx context.Context) {
		if t.journal != nil {
			t.journal.Flush(ctx)
		}
	}
	return cluster.Store{Writes: env, Scope: t.env.Scope}
}

// cluster returns the store for work that is no step of a migration.
func (s *session) cluster() store.Cluster {
	live := s.store(task{})
	if s.Plan != nil {
		return s.Plan.Over(live, false)
	}
	return &live
}

// execute runs a step on the cluster, or on the plan.
func (s *session) execute(ctx context.Context, t task) (report.Step, error) {
	env, live := t.env, s.store(t)
	env.Findings, env.Home, env.OneOff, env.BackedUp, env.Job = s.Findings, s.Home, s.OneOff, s.backup != nil, s.Job
	env.Storage = storageversion.Options{Safety: gate.Safety{WebhookURL: s.StorageOptions.WebhookURL}, Strict: s.Strict}

	if s.Plan != nil {
		planned := s.Plan.Over(live, env.Confidential)
		env.Store, env.Cluster, env.Replace = planned, planned, replace.InPlan
		result, err := step.Execute(ctx, env, t.step)
		planned.Describe(&result)
		return result, err
	}

	env.Store, env.Cluster, env.Replace = &live, &live, replace.OnCluster(s.Home)
	if !t.isSettled {
		env.Storage.Settle = s.StorageOptions.Settle
	}
	if s.ledger != nil && t.veto == nil {
		env.Storage.Checkpoints = s.ledger
	}
	result, err := step.Execute(ctx, env, t.step)
	if t.journal != nil && ctx.Err() == nil {
		t.journal.Flush(ctx)
	}
	if result.State != report.Skipped || !t.step.Verb.Replaces() {
		return result, err
	}
	// A step cannot be skipped while an earlier run's intent record holds one of its objects.
	// One outside --object-namespace has no permission to read the records, and has left none.
	if err := state.CheckFinished(ctx, s.client, s.Home, t.step.Match.Kind); err != nil && !kube.IsForbidden(err) {
		result.State = report.Failed
		return result, step.Blame(t.step, err)
	}
	return result, nil
}

// withBackup may be called within itself.
func (r *Runner) withBackup(work func() error) (err error) {
	if r.Backup == "" || r.backup != nil || r.Plan != nil {
		return work()
	}
	if r.backup, err = state.OpenBackup(r.Backup, r.Home); err != nil {
		return err
	}
	defer func() { r.backup = nil }()
	return fault.Join(work(), r.backup.Close())
}
