// Package rbac describes what a command may do on a cluster, so that the preflight and the generated
// RBAC come from one list.
package rbac

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Permission is one verb on one resource.
type Permission struct {
	// Resource may name a subresource, as in "widgets/status".
	Group, Resource, Verb string
	// Namespace is empty for a permission over the whole cluster, and Name for one over every object.
	Namespace, Name string
	// Optional marks a permission without which the command is slower or says less, but is still correct.
	Optional bool
	// Rare marks an optional permission that only some objects call for. Its lack is reported there, and not before.
	Rare bool
	// ForOwners marks a permission that only a cluster with the admission plugin OwnerReferencesPermissionEnforcement asks for.
	ForOwners bool
}

// On returns the verbs on a resource. The name is dropped for create, which RBAC cannot limit by name.
func On(resource schema.GroupResource, namespace, name string, verbs ...string) []Permission {
	list := make([]Permission, len(verbs))
	for i, verb := range verbs {
		list[i] = Permission{Group: resource.Group, Resource: resource.Resource, Verb: verb, Namespace: namespace, Name: name}
		if verb == "create" {
			list[i].Name = ""
		}
	}
	return list
}

// Optional returns the permissions, marked as optional.
func Optional(list []Permission) []Permission {
	list = slices.Clone(list)
	for i := range list {
		list[i].Optional = true
	}
	return list
}

// Rare returns the permissions, marked as rare.
func Rare(list []Permission) []Permission {
	list = Optional(list)
	for i := range list {
		list[i].Rare = true
	}
	return list
}

// ForOwners returns the permissions, marked so.
func ForOwners(list []Permission) []Permission {
	list = slices.Clone(list)
	for i := range list {
		list[i].ForOwners = true
	}
	return list
}

func (r Permission) covers(other Permission) bool {
	return r.Group == other.Group && r.Resource == other.Resource && r.Verb == other.Verb &&
		(r.Namespace == "" || r.Namespace == other.Namespace) && (r.Name == "" || r.Name == other.Name) &&
		(!r.Optional || other.Optional) && (!r.Rare || other.Rare) && (!r.ForOwners || other.ForOwners)
}

// Minimal sorts the permissions and drops each that another covers.
func Minimal(list []Permission) []Permission {
	var kept []Permission
	for _, p := range list {
		if !slices.ContainsFunc(kept, func(other Permission) bool { return other.covers(p) }) {
			kept = append(slices.DeleteFunc(kept, p.covers), p)
		}
	}
	slices.SortFunc(kept, func(a, b Permission) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Group, b.Group),
			cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Verb, b.Verb))
	})
	return kept
}

// Rule is an RBAC rule, and the namespace of the Role that it belongs in: none for a ClusterRole.
type Rule struct {
	Namespace     string   `json:"-"`
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	ResourceNames []string `json:"resourceNames,omitempty"`
	Verbs         []string `json:"verbs"`
}

// Rules returns the rules that grant exactly these permissions, in a stable order.
func Rules(list []Permission) []Rule {
	var perName, rules []Rule
	var last Permission
	for _, p := range Minimal(list) {
		verb := p.Verb
		p.Verb, p.Optional, p.Rare, p.ForOwners = "", false, false, false
		if p != last || len(perName) == 0 {
			rule := Rule{Namespace: p.Namespace, APIGroups: []string{p.Group}, Resources: []string{p.Resource}}
			if p.Name != "" {
				rule.ResourceNames = []string{p.Name}
			}
			perName, last = append(perName, rule), p
		}
		perName[len(perName)-1].Verbs = append(perName[len(perName)-1].Verbs, verb)
	}
	for _, rule := range perName {
		i := slices.IndexFunc(rules, func(other Rule) bool {
			return other.Namespace == rule.Namespace && other.APIGroups[0] == rule.APIGroups[0] &&
				other.Resources[0] == rule.Resources[0] && other.ResourceNames != nil && slices.Equal(other.Verbs, rule.Verbs)
		})
		if i >= 0 && rule.ResourceNames != nil {
			rules[i].ResourceNames = append(rules[i].ResourceNames, rule.ResourceNames...)
		} else {
			rules = append(rules, rule)
		}
	}
	return rules
}
