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

// mutators is what the lists of mutating webhooks and policies say of one resource. They do not show all:
// Kubernetes 1.37 can load more from files.
type mutators struct {
	onCreate, onUpdate bool
	// unknown says that the lists may not be read.
	unknown bool
}

func listMutators(ctx context.Context, client *kube.Client, r kube.Resource) (found mutators, err error) {
	served, err := client.DiscoverGroup(ctx, admissionGroup)
	if err != nil {
		return found, err
	}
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
			for _, rule := range rules {
				found.onCreate = found.onCreate || matches(asObject(rule), r, "CREATE")
				found.onUpdate = found.onUpdate || matches(asObject(rule), r, "UPDATE")
			}
			return nil
		})
		if kube.IsForbidden(err) {
			found.unknown = true
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

// matches errs toward yes: it ignores versions, selectors and subresources.
func matches(rule object.Object, r kube.Resource, operation string) bool {
	has := func(key, want string) bool {
		return slices.ContainsFunc(rule.List(key), func(value any) bool {
			text, _ := value.(string)
			text, _, _ = strings.Cut(text, "/")
			return text == want || text == "*"
		})
	}
	return has("apiGroups", r.Group()) && has("resources", r.Plural) && has("operations", operation)
}

func asObject(value any) object.Object {
	content, _ := value.(map[string]any)
	return content
}
