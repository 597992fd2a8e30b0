package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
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
		return fault.Refusedf("migration %d (%s) kept no journal, as it did not run with `undo: true`. Write a migration that reverses it, or apply a backup", version, h[i].entry.Name)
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

// scopeOf keeps to the namespaces that were written in, if they are few: the permissions may reach no further.
func scopeOf(r *state.Reversal, entry state.Entry) store.Scope {
	const few = 20
	if r.Namespaces[""] || len(r.Namespaces) > few && len(entry.Scope) == 0 {
		return store.Scope{}
	}
	return store.Scope{Only: slices.Sorted(maps.Keys(r.Namespaces))}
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
	if err := s.requireUndo(ctx, list, entry); err != nil {
		return err
	}
	// From the first revert on, the migration is no longer applied, and its steps are no longer done.
	entry.State, entry.Error, entry.Covered = report.Failed, fmt.Sprintf("an undo was begun and not finished. Finish it: upgrade undo %d", version), nil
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
		outcome, err := s.revert(ctx, r, entry)
		result.Steps = append(result.Steps, outcome)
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
		return fault.Refusedf("migration %d (%s) made %s, but its journal is gone. Restore the Secrets %s-journal-%d-* in %s, or apply a backup",
			entry.Version, entry.Name, fault.Count(changed, "change"), s.Home.Name, entry.Version, s.Home.Namespace)
	}
	s.Findings.Error("partial-journal", fmt.Sprintf("migration %d (%s)", entry.Version, entry.Name), "", fmt.Sprintf(
		"its journal holds only %d of its %d changes, and the others are not reverted. It ran without `undo: true` for a time, "+
			"or one of the journal's Secrets was deleted. Revert the rest from a backup, or with a new migration", recorded, changed))
	return nil
}

func (s *session) requireUndo(ctx context.Context, list []*state.Reversal, entry state.Entry) error {
	resolver := newDiscoverer(ctx, s.Client)
	var needed []rbac.Permission
	for _, r := range list {
		for _, resource := range resolver.Kind([]string{r.APIVersion}, r.Kind) {
			for _, namespace := range scopeOf(r, entry).Namespaces(resource, "") {
				needed = append(needed, rbac.On(resource.GroupResource(), namespace, "", "get", "list", "patch")...)
				if r.Status && resource.HasStatus {
					needed = append(needed, rbac.On(resource.Status(), namespace, "", "patch")...)
				}
			}
		}
	}
	if resolver.err != nil {
		return resolver.err
	}
	return s.require(ctx, rbac.Minimal(needed), rbac.Escalations(needed)...)
}

func (s *session) revert(ctx context.Context, r *state.Reversal, entry state.Entry) (result report.Step, err error) {
	live, start := s.store(task{}), time.Now()
	if r.Confidential {
		ctx = redact.Withhold(ctx, &s.Findings.Hidden)
	}
	var tally fault.Tally
	defer func() {
		result = tally.Step(s.Findings, start)
		result.Verb, result.Target, result.State = "undo", r.Kind, report.Applied
		if err != nil {
			result.State = report.Failed
		}
	}()
	c, err := live.Open(ctx, store.Query{APIVersions: []string{r.APIVersion}, Kind: r.Kind, Scope: scopeOf(r, entry),
		Rewrite: true, Safety: s.StorageOptions.Safety})
	if _, unserved := errors.AsType[*store.Unserved](err); unserved {
		return result, fault.Refusedf("its changes were made at %s, but %s. Serve that version again", r.APIVersion, err.Error())
	}
	if errors.Is(err, store.ErrAbsent) {
		return result, nil // The objects went with their CRD.
	}
	if err != nil {
		return result, err
	}
	schema, err := c.Schema(ctx)
	if err != nil {
		return result, err
	}
	isJournalled := func(_ context.Context, obj object.Object) (bool, error) { return len(r.Fields[obj.UID()]) > 0, nil }
	selection := store.Selection{Collection: c, Label: "undoing " + r.Kind, Tally: &tally, Where: isJournalled}
	err = store.Mutate(ctx, selection, store.Mutator{
		HandOver: true,
		Change: func(_ context.Context, obj object.Object) (object.Object, error) {
			after, left := state.Reverted(obj, r.Fields[obj.UID()], schema.ListType)
			for _, path := range left {
				s.Findings.Warn("changed-since", obj.String(), path,
					"this was changed after the migration, so it was left as it is")
			}
			return after, nil
		},
		Write: func(ctx context.Context, req store.Request) (kube.Item, error) {
			// What came along with the change may be the work of admission, and then comes back.
			own, _ := state.Reverted(req.Base.Object, state.WithoutImplied(r.Fields[req.Base.UID()]), schema.ListType)
			req.Edit = &write.Edit{}
			for _, change := range object.Diff(own, req.After) {
				req.Edit.Incidental = append(req.Edit.Incidental, change.Path.Pattern())
			}
			return c.Write(ctx, req)
		},
	})
	return result, cmp.Or(err, tally.Err())
}
