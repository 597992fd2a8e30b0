package rbac

import "slices"

const rbacGroup = "rbac.authorization.k8s.io"

// Escalations returns what RBAC asks besides, of whoever writes a role or a binding and does not hold all that it grants.
// These rights amount to an administrator's, so they are named to the user and never generated.
func Escalations(list []Permission) []Permission {
	var more []Permission
	for _, right := range list {
		if right.Group != rbacGroup || !slices.Contains([]string{"create", "patch"}, right.Verb) {
			continue
		}
		// The binding names its role, so a migration does not tell which.
		bind := func(resource string) Permission {
			return Permission{Group: rbacGroup, Resource: resource, Verb: "bind", Namespace: right.Namespace}
		}
		switch right.Resource {
		case "roles", "clusterroles":
			right.Verb = "escalate"
			more = append(more, right)
		case "rolebindings":
			more = append(more, bind("roles"), bind("clusterroles"))
		case "clusterrolebindings":
			more = append(more, bind("clusterroles"))
		}
	}
	return Minimal(more)
}
