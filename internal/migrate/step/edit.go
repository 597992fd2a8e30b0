package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

func editPermissions(a Access, s *spec.Step) []rbac.Permission {
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		// Also an edit of status alone patches the main resource: to prove conversion, and to mend managedFields.
		list = append(list, a.toRewrite(r, s.Match.Namespace, s.Match.Name)...)
		if s.Edit.MayTouchStatus() {
			list = append(list, a.onStatus(r, s.Match.Namespace, s.Match.Name)...)
		}
	}
	return list
}

func (r *run) edit(ctx context.Context) error {
	m, err := r.open(ctx, true)
	if m == nil {
		return err
	}
	if err := r.checkPaths(ctx, m.Collection); err != nil {
		return err
	}
	edit := &write.Edit{Again: func(ctx context.Context, stored object.Object) (object.Object, error) {
		if stored.APIVersion() != m.Resource().APIVersion { // Only the server could say how the match sees it.
			return stored, nil
		}
		if selected, err := r.selects(ctx, m, stored); err != nil || !selected {
			return stored, err
		}
		return r.Edit.Apply(ctx, r.jq, stored)
	}}
	edit.Sets, edit.Removes, edit.Opaque = r.Edit.Places()
	return r.each(ctx, m, r.label(), &r.tally, func(ctx context.Context, item kube.Item) error {
		after, err := r.Edit.Settled(ctx, r.jq, r.Match.Where, item.Object)
		if err != nil {
			return err
		}
		into, base, before := m.Collection, item, item.Object
		if versioned, ok := m.Collection.(store.Versioned); ok && after.APIVersion() != item.APIVersion() {
			if r.Migration.Undo {
				return fault.Fatalf("an edit that sets .apiVersion cannot be undone. Take `undo: true` out of the migration")
			}
			if into, base, before, err = versioned.At(ctx, item, after.APIVersion()); err != nil {
				return err
			}
			if after, err = r.Edit.Settled(ctx, r.jq, nil, before); err != nil {
				return err
			}
		}
		if r.Mode == Files {
			after = r.keepStatus(before, after)
		}
		if object.Equal(before, after) {
			return nil
		}
		if err = into.Update(ctx, base, after, edit); errors.Is(err, write.ErrUnchanged) {
			return nil
		}
		r.warnOfGit(before, after)
		return r.done(before, after, err)
	})
}

// keepStatus takes back what an edit did to status, which manifests do not set.
func (r *run) keepStatus(before, after object.Object) object.Object {
	status, had := before["status"]
	if object.Equal(status, after["status"]) {
		return after
	}
	r.Findings.Info("status-skipped", r.Position, "", "changes to status are not made in files")
	if !had {
		return after.Without(object.Keys("status"))
	}
	return after.With(object.Keys("status"), status)
}

// checkPaths warns of a literal path that the schema lacks, since an edit that reads one silently does nothing.
func (r *run) checkPaths(ctx context.Context, c store.Collection) error {
	versioned, ok := c.(store.Versioned)
	paths := r.Edit.Paths()
	// An edit that changes the version speaks of two schemas.
	if !ok || slices.ContainsFunc(paths, func(path object.Path) bool { return path.HasPrefix(object.Keys("apiVersion")) }) {
		return nil
	}
	schema, err := versioned.Schema(ctx)
	for _, path := range paths {
		if !schema.Has(path) {
			r.Findings.Warn("unknown-path", r.Position, path.String(),
				fmt.Sprintf("the schema of %s %s has no such field. Check the spelling", c.Resource().APIVersion, c.Resource().Kind))
		}
	}
	return err
}
