package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

// attempt is one try at one migration.
type attempt struct {
	*session
	*spec.Migration
	result  *report.Migration
	overlay *store.Overlay
	// overtaken is a lower post migration that is still pending, which forbids this one to change anything.
	overtaken *spec.Migration
	// provisional says that overtaken may yet give this one something to change, so that it must run again in its turn.
	provisional bool
	// confidential says of each step whether it may meet a Secret's value.
	confidential []bool

	entry   state.Entry
	journal *state.Journal
	// stopped says that the failure was more than refused objects.
	stopped bool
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
	if a.overlay == nil && a.OneOff {
		a.Client.Log.Info("migrating", "file", a.File)
	} else if a.overlay == nil {
		a.Client.Log.Info("migrating", "version", a.Version, "name", a.Name)
	}

	if err = a.save(ctx); err == nil {
		err = a.steps(ctx)
	}
	a.entry.State, a.entry.FinishedAt = report.Applied, now()
	if err == nil && a.provisional && a.overlay == nil && a.book != nil {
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
	if a.book.Remove(a.Version); last.State != "" {
		a.book.Set(last)
	}
	return a.book.Save(ctx)
}

func (a *attempt) conclude(err error) {
	a.result.State, a.result.FinishedAt = a.entry.State, a.entry.FinishedAt
	if err != nil {
		const longest = 4000
		a.result.Error = fault.Cut(err.Error(), longest)
		return
	}
	if a.overlay == nil {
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
	if a.book == nil || a.overlay != nil {
		return nil
	}
	entry := a.entry
	if entry.State == report.Applied {
		entry.Params = nil // Only a resumed migration needs them, and a short value can be guessed from its hash.
	}
	a.book.Set(entry)
	return a.book.Save(ctx)
}

func (a *attempt) steps(ctx context.Context) (err error) {
	if a.Undo && a.book != nil && a.overlay == nil {
		if a.journal, err = state.OpenJournal(ctx, a.client, a.Home, a.Version); err != nil {
			return err
		}
	}
	var refused []error
	for i := range a.Steps {
		recorded := &a.entry.Steps[i]
		if recorded.Done {
			continue
		}
		result, err := step.Execute(ctx, a.stepEnv(i), &a.Steps[i])
		recorded.Done, recorded.Matched, recorded.Failed = err == nil, result.Matched, result.Failed
		recorded.Changed += result.Changed
		result.Changed += a.result.Steps[i].Changed
		a.result.Steps[i] = result
		if refused = append(refused, err); err != nil && (a.overlay == nil || result.Failed == 0 || fault.ExitCode(err) != fault.ExitRefused) {
			return fault.Join(refused...)
		}
		if i < len(a.Steps)-1 && a.overtaken == nil {
			if err := a.save(ctx); err != nil {
				return err
			}
		}
	}
	a.stopped = false
	return fault.Join(refused...)
}

func (a *attempt) stepEnv(index int) step.Env {
	env := a.newEnv()
	env.Journalled = a.journal != nil
	if a.overtaken != nil {
		env.Forbid = fault.Fatalf("it would change objects while the lower post migration %s is pending. "+
			"Run that first, with the release that is installed now: upgrade run --to %d", a.overtaken.File, a.overtaken.Version)
	}
	env.Before = func(ctx context.Context, before, after object.Object, implied []object.Change) error {
		if a.journal == nil || before == nil || after == nil {
			return nil
		}
		edit := journalled(index, before, after, implied...)
		edit.Confidential = a.confidential[index]
		if err := a.journal.Record(ctx, edit); err != nil {
			return fmt.Errorf("journalling its change: %w", err)
		}
		return nil
	}
	mode := step.Run
	if a.overlay != nil {
		mode, env.Planned = step.Plan, a.overlay.Has
	}
	dir := a.Dir
	if a.OneOff {
		dir = ""
	} else if a.InPod { // The advice is for a checkout, where the folder has another name.
		dir = "MIGRATIONS"
	}
	return step.Env{
		Mode: mode, Store: store.Cluster{Env: env, Home: a.Home, Overlay: a.overlay}, Migration: a.Migration,
		Scope: store.Scope{Only: a.ObjectNamespaces, Except: a.entry.Covered}, Findings: a.Findings,
		Storage: a.retireOptions(a.overlay), MaxChanges: a.MaxChanges, Dir: dir, Confidential: a.confidential[index],
	}
}
