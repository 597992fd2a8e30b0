package step

import (
	"context"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
)

// This file is the key helmReleases.

func (r *run) rewriteReleases(ctx context.Context, mappings []releases.Mapping) error {
	job := helm.ID{Namespace: r.Home.Namespace, Name: r.Job}
	return releases.Rewriter{Cluster: r.Cluster, Scope: r.Scope, Mappings: mappings, Tally: &r.tally, Job: job}.Rewrite(ctx)
}

// moveInReleases follows a move. An object that has not moved, whatever the reason, stays as it is in its release too.
func (r *run) moveInReleases(ctx context.Context) error {
	into, err := r.openKind(ctx, r.Move.To, store.Query{})
	if errors.Is(err, store.ErrNotServed) && r.skipped {
		return nil
	}
	if err != nil {
		return err
	}
	schema, err := into.Schema(ctx)
	if err != nil {
		return err
	}
	from, err := r.Store.Open(ctx, store.Query{APIVersions: r.Match.APIVersions, Kind: r.Match.Kind})
	if unserved, ok := errors.AsType[*store.Unserved](err); ok {
		from, err = r.Store.Open(ctx, store.Query{APIVersions: unserved.Served, Kind: r.Match.Kind})
	}
	isAbsent := errors.Is(err, store.ErrAbsent)
	if err != nil && !isAbsent {
		return err
	}
	var oldSchema *crd.Schema
	if !isAbsent {
		if oldSchema, err = from.Schema(ctx); err != nil {
			return err
		}
	}
	r.skipped = false
	query := store.Query{Namespace: r.Match.Namespace, Name: r.Match.Name, Labels: r.Match.Labels, Scope: r.Scope}
	convert := func(ctx context.Context, manifest object.Object) (object.Object, error) {
		if !isMatched(r.Step, spec.Kind{APIVersion: manifest.APIVersion(), Kind: manifest.Kind()}) {
			return manifest, nil
		}
		// Helm adds a label, and a controller may add others. So where the copy exists, that it does is the answer.
		moved, err := into.Get(ctx, manifest.Namespace(), manifest.Name())
		if err != nil || !moved.Exists() && !query.Selects(manifest) {
			return manifest, err
		}
		if !isAbsent {
			if left, err := from.Get(ctx, manifest.Namespace(), manifest.Name()); err != nil || left.Exists() {
				return manifest, err
			}
		}
		return releases.AsStored(ctx, manifest, oldSchema, schema, func(ctx context.Context, obj object.Object) (_ object.Object, err error) {
			next := obj.With(object.Keys("apiVersion"), r.Move.To.APIVersion).With(object.Keys("kind"), r.Move.To.Kind)
			if slices.Contains(r.Match.APIVersions, obj.APIVersion()) {
				if next, err = r.editReplacement(ctx, next); err != nil {
					return nil, err
				}
			}
			return releases.Fit(next, schema, r.Ignore)
		})
	}
	return r.rewriteReleases(ctx, []releases.Mapping{{Kind: r.Match.Kind, Convert: convert}})
}
