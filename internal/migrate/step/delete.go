package step

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

func deletePermissions(a Access, s *spec.Step) []rbac.Permission {
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		own := a.on(r, s.Match.Namespace, s.Match.Name, "get", "list", "delete")
		list = append(list, own...)
		var contents []kube.Resource
		namespace := ""
		switch {
		case s.Delete.WithContents || len(own) == 0:
		case r.GroupKind() == namespaceKind:
			contents, namespace = slices.DeleteFunc(a.Resolver.Namespaced(), isIncidental), s.Match.Name
		case r.GroupKind() == kube.CRDs.GroupKind() && s.Match.Name != "":
			contents = a.Resolver.Pattern(s.Match.Name)
		}
		for _, inside := range contents {
			look := a.on(inside, namespace, "", "list")
			// No chart can know every kind that its users install. The step refuses if it must look and may not.
			if r.GroupKind() == namespaceKind && !inside.IsBuiltIn() {
				look = rbac.Optional(look)
			}
			list = append(list, look...)
		}
	}
	return list
}

func (r *run) delete(ctx context.Context) error {
	m, err := r.open(ctx, false)
	if m == nil {
		return err
	}
	m.mayBeGone = true
	return r.each(ctx, m, func(ctx context.Context, item kube.Item) error {
		if item.Terminating() {
			return nil
		}
		if item.GroupKind() == namespaceKind && item.Name() == r.Home.Namespace && r.Home.Name != "" {
			return fault.Refusedf("it holds the ledger and the lock of this run. Leave it out of the match")
		}
		if !r.Delete.WithContents {
			if err := r.checkEmpty(ctx, item.Object); err != nil {
				return err
			}
		} else if r.BackedUp {
			r.Findings.Warn("contents-not-saved", item.String(), "", "--backup saves it, but not the objects that go with it. Save those yourself, or delete them in an earlier step")
		}
		r.warnOfGit(object.Mutation{Before: item.Object})
		_, err := m.Write(ctx, store.Request{Request: write.Request{Base: item, Propagation: metav1.DeletionPropagation(r.Delete.Propagation)}})
		return r.count(err)
	})
}

// checkEmpty refuses a Namespace or a CRD that would take objects along.
func (r *run) checkEmpty(ctx context.Context, obj object.Object) error {
	wayOut := "set `withContents: true` in the delete"
	if r.Override != nil {
		wayOut = "delete it by hand"
	}
	var queries []store.Query
	switch obj.GroupKind() {
	case namespaceKind:
		kinds, err := r.Store.NamespacedKinds(ctx)
		if err != nil {
			return err
		}
		for _, kind := range slices.DeleteFunc(kinds, isIncidental) {
			queries = append(queries, store.Query{APIVersions: []string{kind.APIVersion}, Kind: kind.Kind, Namespace: obj.Name()})
		}
	case kube.CRDs.GroupKind():
		query := store.Query{Kind: obj.Text("spec", "names", "kind")}
		for _, value := range obj.List("spec", "versions") {
			if version, _ := value.(map[string]any); version["served"] != false {
				query.APIVersions = append(query.APIVersions, obj.Text("spec", "group")+"/"+object.Object(version).Text("name"))
			}
		}
		queries = append(queries, query)
	}
	for _, query := range queries {
		c, err := r.Store.Open(ctx, query)
		if errors.Is(err, store.ErrAbsent) {
			continue
		}
		var name string
		if err == nil {
			name, err = store.First(ctx, c, func(inside object.Object) bool { return !isDefaultObject(inside, obj) })
		}
		switch {
		case err != nil && len(query.APIVersions) == 0:
			return fault.Refusedf("it serves no version, so whether it still holds objects cannot be seen. Serve one, or %s", wayOut)
		case kube.IsForbidden(err):
			return fault.Refusedf("whether it still holds a %s cannot be seen without the permission to list them. Grant that, or %s", query.Kind, wayOut)
		case err != nil:
			return err
		case name != "":
			return fault.Refusedf("it still holds objects, such as %s, which would be deleted with it. Delete or move them first, or %s", name, wayOut)
		}
	}
	return nil
}
