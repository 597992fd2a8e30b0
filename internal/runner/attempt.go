package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

// attempt is one try at one migration.
type attempt struct {
	*session
	*spec.Migration
	// todo has it as its nth.
	todo   agenda
	n      int
	result *report.Migration
	// overtaken is a lower post migration that is still pending, which forbids this one to change anything.
	overtaken *spec.Migration
	// provisional says that overtaken may yet give this one something to change, so that it must run again in its turn.
	provisional bool
	secrets     *redact.Flow

	entry   state.Entry
	journal *state.Journal
	// stopped says that the failure was more than refused objects.
	stopped bool
}

func (s *session) newAttempt(todo agenda, n int, secrets *redact.Flow) *attempt {
	a := &attempt{session: s, Migration: todo.bound[n], todo: todo, n: n, secrets: secrets}
	if s.Phase == spec.Pre {
		a.overtaken = todo.history.overtaken(todo.due[n])
		writes := slices.ContainsFunc(a.Steps, func(s spec.Step) bool { return s.Wait == nil && s.Assert == nil })
		a.provisional = a.overtaken != nil && todo.history.isUpgrade() && writes
	}
	return a
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func (a *attempt) run(ctx context.Context, last state.Entry) (err error) {
	a.stopped = true
	if a.entry, err = resume(a.Migration, last, a.ObjectNamespaces); err != nil {
		return err
	}
	if err := a.checkAbandoned(ctx, last, a.entry.Steps); err != nil {
		return err
	}
	a.entry.StartedAt = now()
	// What this command did before it lost the lock is in the ledger by now, and is to be counted with the rest.
	retaken := a.result.Ran
	*a.result = history{{Migration: a.Migration, entry: a.entry, state: report.Running}}.report()[0]
	a.result.Ran = true
	if !retaken {
		for i := range a.result.Steps {
			if a.result.Steps[i].State != report.Applied {
				a.result.Steps[i].Changed = 0
			}
		}
	}
	if a.Plan == nil && a.OneOff {
		a.Client.Log.Info("migrating", "file", a.File)
	} else if a.Plan == nil {
		a.Client.Log.Info("migrating", "version", a.Version, "name", a.Name)
	}

	if err = a.save(ctx); err == nil {
		err = a.steps(ctx)
	}
	a.entry.State, a.entry.FinishedAt = report.Applied, now()
	if err == nil && a.provisional && a.ledger != nil {
		return a.postpone(ctx, last)
	}
	if err != nil {
		a.entry.State, a.entry.Error, a.entry.FinishedAt = report.Failed, err.Error(), time.Time{}
		for i := range a.entry.Steps {
			// They found nothing to change, but the migration that was overtaken may yet give them something.
			a.entry.Steps[i].Done = a.entry.Steps[i].Done && a.overtaken == nil
		}
	}
	// Progress is saved also after a signal or a timeout, if that can be done quickly.
	if ctx.Err() != nil || fault.ExitCode(err) == fault.ExitRetry {
		const lastWords = 4 * time.Second
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
	}
	if saveErr := a.save(ctx); err == nil && saveErr != nil {
		a.entry.State, err = report.Failed, saveErr
	}
	a.conclude(err)
	return err
}

// postpone puts the ledger back as it was, for the post phase to run the migration in order.
func (a *attempt) postpone(ctx context.Context, last state.Entry) error {
	a.result.State = report.Pending
	a.Findings.Info("postponed", a.File, "", fmt.Sprintf("it has nothing to change yet, and stays pending so that it runs again after %s", a.overtaken.File))
	a.ledger.Remove(a.Version)
	if last.State != "" {
		a.ledger.Set(last)
	}
	return a.ledger.Save(ctx)
}

func (a *attempt) conclude(err error) {
	a.result.State, a.result.FinishedAt = a.entry.State, a.entry.FinishedAt
	if err != nil {
		const longest = 4000
		a.result.Error = fault.Cut(err.Error(), longest)
		return
	}
	if a.Plan == nil {
		return
	}
	a.result.State, a.result.FinishedAt = report.Planned, time.Time{}
	for _, s := range a.result.Steps {
		if s.State == report.Unchecked {
			a.result.State = report.Unchecked
		}
	}
}

func (a *attempt) save(ctx context.Context) error {
	if a.ledger == nil {
		return nil
	}
	entry := a.entry
	if entry.State == report.Applied {
		entry.Params = nil // Only a resumed migration needs them, and a short value can be guessed from its hash.
	}
	a.ledger.Set(entry)
	return a.ledger.Save(ctx)
}

func (a *attempt) steps(ctx context.Context) (err error) {
	if a.Undo && a.ledger != nil {
		if a.journal, err = state.OpenJournal(ctx, a.client, a.Home, a.Version); err != nil {
			return err
		}
	}
	var errs fault.Collector
	for i := range a.Steps {
		// A step that is done may have copied a Secret's value too.
		t, recorded := a.task(i), &a.entry.Steps[i]
		if recorded.Done {
			continue
		}
		if err := a.planFrom(ctx, a.todo, position{a.n, i}); err != nil {
			return err
		}
		result, err := a.execute(ctx, t)
		recorded.Done, recorded.Matched, recorded.Failed = err == nil, result.Matched, result.Failed
		recorded.Changed += result.Changed
		result.Changed += a.result.Steps[i].Changed
		a.result.Steps[i] = result
		// A plan goes on past refused objects, so that one reading shows all that would fail.
		if !errs.Add(err) || err != nil && (a.Plan == nil || result.Failed == 0) {
			return errs.Err()
		}
		if i < len(a.Steps)-1 && a.overtaken == nil {
			if err := a.save(ctx); err != nil {
				return err
			}
		}
	}
	a.stopped = false
	return errs.Err()
}

func (a *attempt) task(index int) task {
	dir := a.Dir
	if a.OneOff {
		dir = ""
	} else if a.InPod { // The advice is for a checkout, where the folder has another name.
		dir = "MIGRATIONS"
	}
	t := task{step: &a.Steps[index], journal: a.journal, index: index, env: step.Env{
		Migration: a.Migration, Scope: store.Scope{Only: a.ObjectNamespaces, Except: a.entry.Covered},
		GitAdvice: step.GitAdvice(a.Migration, dir), Confidential: step.FollowSecrets(a.secrets, a.Migration, &a.Steps[index]),
	}}
	if a.overtaken != nil {
		t.veto = fault.Fatalf("it would change objects while the lower post migration %s is pending. "+
			"Run that first, with the release that is installed now: upgrade run --to %d", a.overtaken.File, a.overtaken.Version)
	}
	return t
}
