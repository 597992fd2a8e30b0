package ready

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Target is one object to wait for.
type Target struct {
	text, name string
	// word is the kind as typed, in lower case: a singular or a plural.
	word, group string
	// resource is zero for a custom kind, until a CRD or discovery says what it is.
	resource kube.Resource
	// definesClusterKind says that the target is a CRD whose objects are known to have no namespace.
	definesClusterKind bool
}

// builtIn lists the kinds that need no group, with kubectl's short names.
var builtIn = []struct{ apiVersion, kind, short string }{
	{"apps/v1", "Deployment", "deploy"},
	{"apps/v1", "StatefulSet", "sts"},
	{"apps/v1", "DaemonSet", "ds"},
	{"apps/v1", "ReplicaSet", "rs"},
	{"batch/v1", "Job", ""},
	{"v1", "Pod", "po"},
	{"v1", "Service", "svc"},
	{"v1", "ConfigMap", "cm"},
	{"v1", "Secret", ""},
	{"v1", "ServiceAccount", "sa"},
	{"v1", "PersistentVolumeClaim", "pvc"},
	{"v1", "Namespace", "ns"},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd"},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "crds"},
}

var (
	pods          = kube.Guess("v1", "Pod")
	versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?\.`)
)

// ParseTarget reads KIND/NAME as kubectl does: deployment/x, deploy/x, crd/x, certificate.cert-manager.io/x.
func ParseTarget(text string) (Target, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind = strings.ToLower(kind)
	if len(validation.IsDNS1123Subdomain(kind)) > 0 || name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/%*? \t\n") {
		return Target{}, fault.Usagef("--wait-for %q is not KIND/NAME. Write it as in deployment/operator or crd/widgets.example.com; "+
			"the namespace is that of --namespace", text)
	}
	word, group, _ := strings.Cut(kind, ".")
	target := Target{text: text, name: name, word: word, group: versionPrefix.ReplaceAllString(group, "")}
	for _, known := range builtIn {
		r := kube.Guess(known.apiVersion, known.kind)
		if (word == known.short || target.names(r)) && (target.group == "" || target.group == r.Group()) {
			target.resource = r
		}
	}
	if target.isCRD() && !strings.Contains(name, ".") {
		return Target{}, fault.Usagef("--wait-for %q: a CRD's name is its plural and its group, as in crd/widgets.example.com", text)
	}
	return target, nil
}

// String returns the target as it was typed.
func (t Target) String() string { return t.text }

// Guessed reports whether Permissions can only guess the target's plural and scope.
func (t Target) Guessed() bool { return t.resource.Plural == "" }

// Ungrouped reports whether only a cluster can say which group is meant. Permissions has nothing for such a target.
func (t Target) Ungrouped() bool { return t.Guessed() && t.group == "" }

// Among returns the target with its kind resolved by the first of the CRDs that it names.
func (t Target) Among(definitions []*crd.Definition) Target {
	for _, d := range definitions {
		if r := kube.ResourceOf(d, d.Storage()); t.Guessed() && t.names(r) && (t.group == "" || t.group == r.Group()) {
			t.resource = r
		} else if t.isCRD() && t.name == d.Name {
			t.definesClusterKind = !r.Namespaced
		}
	}
	return t
}

func (t Target) names(r kube.Resource) bool {
	return t.word == r.Plural || t.word == strings.ToLower(r.Kind)
}

func (t Target) isCRD() bool { return t.resource.GroupKind() == kube.CRDs.GroupKind() }

// Permissions returns what Wait needs. It asks no cluster.
func Permissions(namespace string, targets []Target) []rbac.Permission {
	var list []rbac.Permission
	for _, t := range targets {
		r := t.resource
		switch {
		case t.Ungrouped():
			continue
		case t.Guessed():
			r = kube.Guess(t.group+"/v1", t.word)
		}
		scope := ""
		if r.Namespaced {
			scope = namespace
		}
		list = append(list, rbac.On(r.GroupResource(), scope, t.name, "get")...)
		if hasPods(r) {
			list = append(list, rbac.On(pods.GroupResource(), namespace, "", "list")...)
		}
		if t.isCRD() {
			plural, group, _ := strings.Cut(t.name, ".")
			custom := kube.Resource{APIVersion: group + "/v1", Plural: plural}.GroupResource()
			list = append(list, rbac.On(custom, "", "", "get", "list")...)
			if !t.definesClusterKind {
				scope = namespace
			}
			list = append(list, rbac.Optional(rbac.On(custom, scope, "", "create"))...)
		}
	}
	return list
}

// resolve asks the cluster which resource a custom kind is.
func (t Target) resolve(ctx context.Context, client *kube.Client) (kube.Resource, error) {
	if !t.Guessed() {
		return t.resource, nil
	}
	if t.Ungrouped() {
		return t.search(ctx, client)
	}
	served, err := client.DiscoverGroup(ctx, t.group)
	if err != nil {
		return kube.Resource{}, err
	}
	if i := slices.IndexFunc(served, t.names); i >= 0 {
		return served[i], nil
	}
	return kube.Resource{}, kube.NotYet(fmt.Errorf("the cluster serves no %s in the group %s", t.word, t.group))
}

// search looks for the kind in every group.
func (t Target) search(ctx context.Context, client *kube.Client) (kube.Resource, error) {
	groups, err := client.Groups(ctx)
	if err != nil {
		return kube.Resource{}, err
	}
	var found []kube.Resource
	var outage error
	for _, group := range groups {
		// An aggregated API that is down matters only if no other group has the kind.
		served, err := client.Once().DiscoverGroup(ctx, group)
		if i := slices.IndexFunc(served, t.names); i >= 0 {
			found = append(found, served[i])
		} else if err != nil {
			outage = err
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return kube.Resource{}, fault.Usagef("more than one group has this kind. Name the group, as in %s.%s/%s",
			t.word, object.Group(found[len(found)-1].APIVersion), t.name)
	case outage != nil:
		return kube.Resource{}, outage
	}
	return kube.Resource{}, fault.Usagef("the cluster has no kind %q. Check it with `kubectl api-resources`, "+
		"or write KIND.GROUP/NAME to wait for a kind that is yet to be installed", t.word)
}
