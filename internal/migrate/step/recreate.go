package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// adoptedBySelector maps each workload to the kind that it finds again, by its selector, once recreated.
var adoptedBySelector = map[schema.GroupKind]spec.Kind{
	{Group: "apps", Kind: "StatefulSet"}: {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "DaemonSet"}:   {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "ReplicaSet"}:  {APIVersion: "v1", Kind: "Pod"},
	{Group: "apps", Kind: "Deployment"}:  {APIVersion: "apps/v1", Kind: "ReplicaSet"},
}

func recreatePermissions(a Access, s *spec.Step) []rbac.Permission {
	namespace, name := s.Match.Namespace, s.Match.Name
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		list = slices.Concat(list, a.toRewrite(r, namespace, name), a.on(r, namespace, name, "create", "delete", "watch"), a.Home.IntentPermissions())
		if !kube.IsBuiltIn(r.Group()) {
			list = append(list, a.onStatus(r, namespace, name)...)
		}
		if kind, ok := adoptedBySelector[r.GroupKind()]; ok {
			for _, adopted := range a.resolve(kind) {
				list = append(list, a.on(adopted, namespace, "", "list")...)
			}
		}
	}
	return list
}

func (r *run) recreate(ctx context.Context) error {
	m, err := r.openReplaced(ctx)
	if m == nil {
		return err
	}
	if err := r.checkPaths(ctx, m.Collection); err != nil {
		return err
	}
	how := store.Replacement{Into: m.Collection, Build: func(ctx context.Context, original object.Object) (object.Object, error) {
		next, err := r.editReplacement(ctx, original)
		return next.Unassigned(), err
	}}
	// What jq removes and an update puts back, such as a Service's address, may be the very reason to recreate.
	sets, removes, _ := r.Edit.Places()
	how.Edit = &write.Edit{Sets: sets, Removes: removes}
	replace, err := r.replacer(ctx, m, how)
	if err != nil {
		return err
	}
	return r.each(ctx, m, r.label(), &r.tally, func(ctx context.Context, item kube.Item) error {
		next, err := how.Build(ctx, item.Object)
		if err != nil || object.Equal(next, item.Unassigned()) {
			return err
		}
		if err := r.checkReplaceable(item.Object); err != nil {
			return err
		}
		if err := r.checkWorkload(ctx, item.Object, next); err != nil {
			return err
		}
		if err = replace(ctx, item, next); errors.Is(err, write.ErrUnchanged) {
			return nil
		}
		r.warnOfGit(item.Unassigned(), next)
		return r.done(item.Object, next, err)
	})
}

// checkWorkload refuses a selector that would not find the workload's pods again, and warns of a rollout.
func (r *run) checkWorkload(ctx context.Context, before, next object.Object) error {
	kind, isWorkload := adoptedBySelector[before.GroupKind()]
	if !isWorkload || r.Mode == Files {
		return nil
	}
	if r.onCluster() && !object.Equal(before.Map("spec", "template"), next.Map("spec", "template")) &&
		next.Text("spec", "updateStrategy", "type") != "OnDelete" && before.Kind() != "ReplicaSet" {
		r.Findings.Warn("pods-will-roll", before.String(), ".spec.template",
			"the edit changes the pod template, so the controller will replace the pods by its update strategy once it has adopted them")
	}
	var wanted metav1.LabelSelector
	if json.Unmarshal(object.JSON(next.Map("spec", "selector")), &wanted) != nil {
		return fault.Refusedf(".spec.selector is not a label selector. Correct the edit")
	}
	selector, err := metav1.LabelSelectorAsSelector(&wanted)
	if err != nil {
		return fault.Refusedf(".spec.selector is not valid: %w", err)
	}
	owned, err := r.openKind(ctx, kind, store.Request{Namespace: before.Namespace()})
	if err != nil {
		return err
	}
	stray, err := store.First(ctx, owned, func(obj object.Object) bool {
		isOwned := slices.ContainsFunc(obj.Owners(), func(owner object.Object) bool {
			return owner.Kind() == before.Kind() && owner.Text("name") == before.Name()
		})
		idle := obj.Terminating() || object.Equal(obj.Map("spec")["replicas"], int64(0))
		return isOwned && !idle && !selector.Matches(labels.Set(obj.Labels()))
	})
	if stray != "" {
		return fault.Refusedf("its new selector does not match %s, which would be left without an owner. Label that in an earlier step", stray)
	}
	if err != nil {
		return fmt.Errorf("checking its new selector: %w", err)
	}
	return nil
}
