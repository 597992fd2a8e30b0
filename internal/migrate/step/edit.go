package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

func editPermissions(a Access, s *spec.Step) []rbac.Permission {
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		// Also an edit of status alone patches the main resource: to prove conversion, and to mend managedFields.
		list = append(list, a.toRewrite(r, s.Match.Namespace, s.Match.Name)...)
		if s.Says("ownerReferences") {
			list = append(list, a.toChangeOwners(r, s.Match.Namespace, s.Match.Name)...)
		}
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
	err = store.Mutate(ctx, r.selection(m, r.label(), &r.tally), store.Mutator{
		Edit: r.editPlaces(), Removed: m.query.Removed,
		Done: r.warnOfGit, HandOver: true,
		Redo: func(ctx context.Context, obj object.Object) (object.Object, error) {
			return r.Edit.Apply(ctx, r.jq, obj)
		},
		Change: func(ctx context.Context, obj object.Object) (object.Object, error) {
			return r.Edit.Settled(ctx, r.jq, r.Match.Where, obj)
		},
		Convert: func(ctx context.Context, obj object.Object) (object.Object, error) {
			if r.Migration.Undo {
				return nil, fault.Fatalf("an edit that sets .apiVersion cannot be undone. Take `undo: true` out of the migration")
			}
			return r.Edit.Settled(ctx, r.jq, nil, obj)
		},
		Reapply: func(ctx context.Context, stored object.Object) (object.Object, error) {
			if stored.APIVersion() != m.Resource().APIVersion { // Only the server could say how the match sees it.
				return stored, nil
			}
			if selected, err := r.selects(ctx, m, stored); err != nil || !selected {
				return stored, err
			}
			return r.Edit.Apply(ctx, r.jq, stored)
		},
	})
	if err != nil {
		return err
	}
	return r.checkNamed(ctx, m, &r.tally)
}

func (r *run) editPlaces() *write.Edit {
	sets, removes, opaque := r.Edit.Places()
	return &write.Edit{Sets: sets, Removes: removes, Opaque: opaque}
}

// checkPaths warns of a literal path that the schema lacks, since an edit that reads one silently does nothing.
func (r *run) checkPaths(ctx context.Context, c store.Collection) error {
	if r.Edit == nil {
		return nil
	}
	paths := r.Edit.Paths()
	// An edit that changes the version speaks of two schemas.
	if slices.ContainsFunc(paths, func(path object.Path) bool { return path.HasPrefix(object.Keys("apiVersion")) }) {
		return nil
	}
	schema, err := c.Schema(ctx)
	for _, path := range paths {
		if !schema.Has(path) {
			r.Findings.Warn("unknown-path", r.Position, path.String(),
				fmt.Sprintf("the schema of %s %s has no such field. Check the spelling", c.Resource().APIVersion, c.Resource().Kind))
		}
	}
	return err
}
