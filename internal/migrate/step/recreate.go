package step

import (
	"context"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/write"
)

func recreatePermissions(a Access, s *spec.Step) []rbac.Permission {
	namespace, name := s.Match.Namespace, s.Match.Name
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		list = slices.Concat(list, a.toRewrite(r, namespace, name), a.on(r, namespace, name, "create", "delete", "watch"), a.Home.IntentPermissions())
		if !r.IsBuiltIn() {
			list = append(list, a.onStatus(r, namespace, name)...)
		}
		list = append(list, a.toLookBeforeDeleting(r, namespace, name)...)
		if r.Namespaced {
			list = append(list, rbac.Rare(a.on(kube.ResourceQuotas, namespace, "", "list"))...)
		}
		if kind, ok := replace.AdoptedBySelector[r.GroupKind()]; ok {
			for _, adopted := range a.resolve(kind) {
				list = append(list, a.on(adopted, namespace, "", "list")...)
			}
		}
	}
	return list
}

func (r *run) recreate(ctx context.Context) error {
	m, err := r.open(ctx, true)
	if m == nil {
		return err
	}
	if err := r.checkPaths(ctx, m.Collection); err != nil {
		return err
	}
	how := replace.Spec{Into: m.Collection, Build: func(ctx context.Context, original object.Object) (object.Object, error) {
		next, err := r.editReplacement(ctx, original)
		return next.Unassigned().FoldStringData(), err
	}}
	batch, err := r.replacer(ctx, m, how)
	if err != nil {
		return err
	}
	err = r.each(ctx, m, func(ctx context.Context, item kube.Item) error {
		next, err := how.Build(ctx, item.Object)
		if err != nil || object.Equal(next, item.Unassigned()) {
			return err
		}
		if err := checkNotTerminating(item.Object); err != nil {
			return err
		}
		if err = batch.Replace(ctx, item, next); errors.Is(err, write.ErrUnchanged) {
			return nil
		}
		r.warnOfGit(object.Mutation{Before: item.Unassigned(), After: next})
		return r.count(err)
	})
	return batch.Finish(err)
}
