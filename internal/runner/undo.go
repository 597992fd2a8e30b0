package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/restore"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// Undo reverts a migration from its journal. It needs no files.
func (r *Runner) Undo(ctx context.Context, version uint64) error {
	h, err := r.readHistory(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(h, func(s standing) bool { return s.version() == version })
	switch {
	case i < 0:
		return fault.Refusedf("migration %d has not run, so there is nothing to undo. `upgrade status` lists those that have", version)
	case !h[i].entry.Undo || h[i].entry.By == "baseline":
		return fault.Refusedf("migration %d (%s) kept no journal, as it did not run with `undo: true`. Write a migration that reverses it, or `upgrade restore` a backup", version, h[i].entry.Name)
	}
	for _, later := range h[i+1:] {
		if later.entry.State != report.Undone {
			r.Findings.Warn("later-migration", fmt.Sprintf("migration %d (%s)", later.entry.Version, later.entry.Name), "",
				"it ran after the one being undone, and may rely on it")
		}
	}
	if err := r.checkStrict(); err != nil {
		return err
	}
	if err := r.require(ctx, slices.Concat(r.Home.LockPermissions(), r.Home.WritePermissions(), r.Home.JournalPermissions(version, "get", "delete"))); err != nil {
		return err
	}
	r.Worked = true
	return r.withBackup(func() error {
		return r.locked(ctx, func(ctx context.Context, s *session) error { return s.undo(ctx, version) })
	})
}

func (s *session) undo(ctx context.Context, version uint64) error {
	entry := s.ledger.Entry(version)
	if entry.State == "" {
		return fault.Refusedf("migration %d has just been marked pending, so there is nothing to undo", version)
	}
	journal, err := state.OpenJournal(ctx, s.client, s.Home, version)
	if err != nil {
		return err
	}
	s.Report.Migrations = []report.Migration{{Version: version, Name: entry.Name, Phase: entry.Phase, State: entry.State, Steps: []report.Step{}}}
	result := &s.Report.Migrations[0]
	if entry.State == report.Undone { // A kill may have left some of the journal.
		return journal.Remove(ctx)
	}
	edits, err := journal.Edits()
	if err != nil {
		return err
	}
	list := state.Reversals(edits)
	if err := s.checkJournal(list, entry); err != nil {
		return err
	}
	undoer := restore.NewUndoer(s.restorer(), edits, list, len(entry.Scope) > 0)
	if err := s.checkUndo(ctx, undoer, entry); err != nil {
		return err
	}
	// From the first revert on, the migration is no longer applied, and its steps are no longer done.
	entry.State, entry.Error, entry.Covered = report.Failed, fmt.Sprintf("%s. Finish it: upgrade undo %d", undoBegun, version), nil
	for i := range entry.Steps {
		entry.Steps[i].Done = false
	}
	s.ledger.Set(entry)
	if len(list) > 0 {
		if err := s.ledger.Save(ctx); err != nil {
			return err
		}
	}
	result.Ran, result.State = true, report.Failed
	// A step that is reverted must not be reverted again once the one before it has begun to be: it would take
	// that one's work for someone else's change, or put back a field that it has removed.
	for _, r := range entry.Unreverted(list) {
		outcomes, err := undoer.Undo(ctx, r)
		result.Steps = append(result.Steps, outcomes...)
		if err != nil {
			return fmt.Errorf("undoing step %d of migration %d: %w", r.Step+1, version, err)
		}
		entry.Reversed++
		s.ledger.Set(entry)
		if err := s.ledger.Save(ctx); err != nil {
			return err
		}
	}
	entry.State, entry.Error, entry.FinishedAt, entry.Reverted, entry.Reversed = report.Undone, "", now(), 0, 0
	s.ledger.Set(entry)
	if err := s.ledger.Save(ctx); err != nil {
		return err
	}
	result.State = report.Undone
	return journal.Remove(ctx)
}

// checkJournal compares a journal with the ledger's count of changes, which is never too high.
func (s *session) checkJournal(list []*state.Reversal, entry state.Entry) error {
	changed, recorded := 0, 0
	for _, step := range entry.Steps {
		changed += step.Changed
	}
	for _, r := range list {
		recorded += r.Records
	}
	if recorded >= changed {
		return nil
	}
	if recorded == 0 {
		return fault.Refusedf("migration %d (%s) made %s, but its journal is gone. Restore the Secrets %s-journal-%d-* in %s, or `upgrade restore` a backup",
			entry.Version, entry.Name, fault.Count(changed, "change"), s.Home.Name, entry.Version, s.Home.Namespace)
	}
	s.Findings.Error("partial-journal", fmt.Sprintf("migration %d (%s)", entry.Version, entry.Name), "", fmt.Sprintf(
		"its journal holds only %d of its %d changes, and the others are not reverted. It ran without `undo: true` for a time, "+
			"or one of the journal's Secrets was deleted. Revert the rest from a backup, or with a new migration", recorded, changed))
	return nil
}

const undoBegun = "an undo was begun and not finished"

// checkUndo refuses, before any write, an undo that lacks permissions, or that would meet an object in the middle of its replacement.
func (s *session) checkUndo(ctx context.Context, undoer *restore.Undoer, entry state.Entry) error {
	resolver := newDiscoverer(ctx, s.Client)
	needed := undoer.Permissions(step.Access{Resolver: resolver, Home: s.Home})
	if resolver.err != nil {
		return resolver.err
	}
	if err := s.require(ctx, rbac.Minimal(needed), rbac.Escalations(needed)...); err != nil {
		return err
	}
	for _, begun := range entry.Steps {
		if spec.Verb(begun.Verb).Replaces() && !begun.Done && !strings.HasPrefix(entry.Error, undoBegun) {
			if err := state.CheckFinished(ctx, s.client, s.Home, begun.Target); err != nil {
				return err
			}
		}
	}
	return nil
}
