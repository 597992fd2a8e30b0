package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

func movePermissions(a Access, s *spec.Step) []rbac.Permission {
	namespace, name := s.Match.Namespace, s.Match.Name
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		list = slices.Concat(list, a.toRewrite(r, namespace, name), a.on(r, namespace, name, "delete", "watch"), a.Home.IntentPermissions(),
			a.toLookBeforeDeleting(r, namespace, name))
	}
	if len(list) == 0 {
		return nil
	}
	for _, r := range a.resolve(s.Move.To) {
		// The copy is deleted again if the original is, in the middle of its move.
		list = slices.Concat(list, a.on(r, namespace, name, "get", "create", "patch", "delete"), a.onStatus(r, namespace, name), a.toWrite(r))
	}
	for _, r := range a.resolve(childKinds(s)...) {
		list = slices.Concat(list, a.toRewrite(r, namespace, ""), a.toChangeOwners(r, namespace, ""), a.toBlockDeletion(a.resolve(s.Move.To), namespace))
	}
	return list
}

// childKinds returns the kinds that may hold a child. One of the moved kind may itself have moved already.
func childKinds(s *spec.Step) []spec.Kind {
	kinds := s.Move.Children
	if slices.ContainsFunc(kinds, func(kind spec.Kind) bool { return isMatched(s, kind) }) {
		kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind spec.Kind) bool { return kind == s.Move.To })
		return slices.Insert(kinds, 0, s.Move.To)
	}
	return kinds
}

func isMatched(s *spec.Step, kind spec.Kind) bool {
	return kind.Kind == s.Match.Kind &&
		slices.ContainsFunc(s.Match.APIVersions, func(apiVersion string) bool { return object.Group(apiVersion) == object.Group(kind.APIVersion) })
}

func (r *run) move(ctx context.Context) error {
	if err := r.moveObjects(ctx); err != nil || !r.HelmReleases || r.Cluster == nil {
		return err
	}
	return r.moveInReleases(ctx)
}

func (r *run) moveObjects(ctx context.Context) error {
	m, err := r.open(ctx, true)
	if m == nil {
		return err
	}
	m.mayBeGone = true
	into, err := r.openKind(ctx, r.Move.To, store.Query{Safety: r.safety()})
	if errors.Is(err, store.ErrNotServed) {
		// On a new install, the target's version may have been removed since, and there is nothing to move.
		if name, listErr := store.First(ctx, m.Collection, nil); listErr != nil || name != "" {
			return cmp.Or(listErr, err)
		}
		r.skipped = true
		return nil
	}
	if err != nil {
		return err
	}
	children := sync.OnceValues(func() (family, error) { return r.findChildren(ctx) })
	how := replace.Spec{
		Into: into,
		Build: func(ctx context.Context, original object.Object) (object.Object, error) {
			next := original.Unassigned().With(object.Keys("apiVersion"), r.Move.To.APIVersion).With(object.Keys("kind"), r.Move.To.Kind)
			return r.editReplacement(ctx, next)
		},
		Reparent: func(ctx context.Context, handover replace.Handover) error {
			found, err := children()
			if err != nil {
				return err
			}
			return found.reparent(ctx, handover)
		},
	}
	for _, kind := range childKinds(r.Step) {
		how.Children = append(how.Children, schema.GroupKind{Group: object.Group(kind.APIVersion), Kind: kind.Kind})
	}
	if r.Edit != nil {
		how.Renamed = r.Edit.Renames()
	}
	batch, err := r.replacer(ctx, m, how)
	if err != nil {
		return err
	}
	err = r.each(ctx, m, func(ctx context.Context, item kube.Item) error {
		if err := checkNotTerminating(item.Object); err != nil {
			return err
		}
		next, err := how.Build(ctx, item.Object)
		if err != nil {
			return err
		}
		// Every child must be known before the first original goes.
		if _, err := children(); err != nil {
			return err
		}
		r.warnOfGit(object.Mutation{Before: item.Object})
		if err = batch.Replace(ctx, item, next); errors.Is(err, write.ErrUnchanged) {
			return nil
		}
		return r.count(err)
	})
	return batch.Finish(err)
}

// family maps the uid of each owner of the moved kind to its children.
type family map[string][]child

type child struct {
	kind            store.Collection
	namespace, name string
}

func (r *run) findChildren(ctx context.Context) (family, error) {
	var mu sync.Mutex
	found := family{}
	var copies store.Collection
	// An owner that has no namespace may have children in those that an earlier run covered.
	query := store.Query{Namespace: r.Match.Namespace, Scope: store.Scope{Only: r.Scope.Only}, Rewrite: true,
		Safety: gate.Safety{Unverified: r.Unverified, WebhookURL: r.Env.Storage.WebhookURL}}
	for _, kind := range childKinds(r.Step) {
		c, err := r.openKind(ctx, kind, query)
		if err != nil {
			return nil, err
		}
		holders := []store.Collection{c}
		if kind == r.Move.To {
			copies = c
		} else if isMatched(r.Step, kind) {
			holders = append(holders, copies)
		}
		err = store.All(ctx, c, "finding children among "+kind.Kind, func(_ context.Context, item kube.Item) error {
			mu.Lock()
			defer mu.Unlock()
			for _, owner := range item.Owners() {
				if owner.Kind() != r.Match.Kind {
					continue
				}
				for _, holder := range holders {
					found[owner.Text("uid")] = append(found[owner.Text("uid")], child{holder, item.Namespace(), item.Name()})
				}
			}
			return nil
		})
		if err != nil {
			return nil, fault.Fatal(err)
		}
	}
	return found, nil
}

func (f family) reparent(ctx context.Context, h replace.Handover) error {
	for i, c := range f[h.Original.UID()] {
		if i > 0 && h.Between != nil {
			if err := h.Between(); err != nil {
				return err
			}
		}
		reparent := store.Mutator{
			HandOver: true,
			Change: func(_ context.Context, obj object.Object) (object.Object, error) {
				return reparented(obj, h.From, h.To), nil
			},
			Write: func(ctx context.Context, req store.Request) (kube.Item, error) {
				req.DryRun = h.DryRun
				written, err := c.kind.Write(ctx, req)
				if err == nil && h.Handed != nil {
					h.Handed(req.Base, written)
				}
				return written, err
			},
		}
		if err := store.MutateOne(ctx, c.kind, c.namespace, c.name, reparent); err != nil {
			return fmt.Errorf("handing over its child %s: %w", object.Name(c.kind.Resource().Kind, c.namespace, c.name), err)
		}
	}
	return nil
}

func reparented(obj, original, replacement object.Object) object.Object {
	for i, owner := range obj.Owners() {
		if owner.Text("uid") != original.UID() || owner.Text("name") != original.Name() {
			continue
		}
		path := object.Keys("metadata", "ownerReferences").Index(i)
		obj = obj.With(path.Key("apiVersion"), replacement.APIVersion()).With(path.Key("kind"), replacement.Kind())
		if replacement.UID() != "" {
			obj = obj.With(path.Key("uid"), replacement.UID())
		}
	}
	return obj
}
