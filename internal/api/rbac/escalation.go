package rbac

import "slices"

const rbacGroup = "rbac.authorization.k8s.io"

// Escalations returns what RBAC asks besides, of whoever writes a role or a binding and does not hold all that it grants.
// These permissions amount to an administrator's, so they are named to the user and never generated.
func Escalations(list []Permission) []Permission {
	var more []Permission
	for _, p := range list {
		if p.Group != rbacGroup || !slices.Contains([]string{"create", "patch"}, p.Verb) {
			continue
		}
		// The binding names its role, so a migration does not tell which.
		bind := func(resource string) Permission {
			return Permission{Group: rbacGroup, Resource: resource, Verb: "bind", Namespace: p.Namespace}
		}
		switch p.Resource {
		case "roles", "clusterroles":
			p.Verb = "escalate"
			more = append(more, p)
		case "rolebindings":
			more = append(more, bind("roles"), bind("clusterroles"))
		case "clusterrolebindings":
			more = append(more, bind("clusterroles"))
		}
	}
	return Minimal(more)
}
