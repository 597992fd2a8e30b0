package write

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	admissionGroup   = "admissionregistration.k8s.io"
	mutatingWebhooks = "mutatingwebhookconfigurations"
	mutatingPolicies = "mutatingadmissionpolicies"
)

// AdmissionPermissions let a run learn that nothing mutates a resource, and so spare a dry-run for each object.
func AdmissionPermissions() []rbac.Permission {
	return rbac.Optional(slices.Concat(
		rbac.On(schema.GroupResource{Group: admissionGroup, Resource: mutatingWebhooks}, "", "", "list"),
		rbac.On(schema.GroupResource{Group: admissionGroup, Resource: mutatingPolicies}, "", "", "list")))
}

// mayMutate reports whether an admission webhook or policy may change updates of a resource.
// Without the permission to look, it may.
func mayMutate(ctx context.Context, client *kube.Client, r kube.Resource) (bool, error) {
	served, err := client.DiscoverGroup(ctx, admissionGroup)
	if err != nil {
		return false, err
	}
	found := false
	for _, plural := range []string{mutatingWebhooks, mutatingPolicies} {
		i := slices.IndexFunc(served, func(r kube.Resource) bool { return r.Plural == plural })
		if i < 0 {
			continue
		}
		err := kube.Each(ctx, client, kube.Query{Resource: served[i]}, func(item kube.Item) error {
			rules := item.List("spec", "matchConstraints", "resourceRules")
			for _, hook := range item.List("webhooks") {
				rules = append(rules, asObject(hook).List("rules")...)
			}
			found = found || slices.ContainsFunc(rules, func(rule any) bool { return matchesUpdate(asObject(rule), r) })
			return nil
		})
		if kube.IsForbidden(err) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return found, nil
}

// matchesUpdate errs toward yes: it ignores versions, selectors and subresources.
func matchesUpdate(rule object.Object, r kube.Resource) bool {
	has := func(key, want string) bool {
		return slices.ContainsFunc(rule.List(key), func(value any) bool {
			text, _ := value.(string)
			text, _, _ = strings.Cut(text, "/")
			return text == want || text == "*"
		})
	}
	return has("apiGroups", r.Group()) && has("resources", r.Plural) && has("operations", "UPDATE")
}

func asObject(value any) object.Object {
	content, _ := value.(map[string]any)
	return content
}
