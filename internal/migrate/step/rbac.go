package step

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// Resolver knows the resources that kinds and CRD arguments stand for: from a cluster, or by guess.
type Resolver interface {
	// Kind returns the resources that a kind may be, at these versions. It returns none for one that is absent.
	Kind(apiVersions []string, kind string) []kube.Resource
	// Pattern returns the resources that the name or glob of a CRD, or a built-in resource, stands for.
	Pattern(pattern string) []kube.Resource
	// Namespaced returns the kinds that a namespace may hold.
	Namespaced() []kube.Resource
}

// Access is what the permissions of a step depend on, besides the step.
type Access struct {
	Resolver Resolver
	Scope    store.Scope
	Home     state.Home
}

// Permissions returns what a step, with its params bound, may do.
func (a Access) Permissions(s *spec.Step) []rbac.Permission {
	list := verbs[s.Verb].permissions(a, s)
	if s.HelmReleases {
		list = append(list, releases.Permissions(a.Scope)...)
	}
	// The uid of an owner can come only from an object that the step reads.
	blocks := s.Says("blockOwnerDeletion")
	if blocks && s.Create != nil {
		list = append(list, a.toBlockDeletion(a.matched(s), s.Match.Namespace)...)
	}
	for _, read := range s.Reads {
		if blocks {
			list = append(list, a.toBlockDeletion(a.Resolver.Kind([]string{read.APIVersion}, read.Kind), s.Match.Namespace)...)
		}
		namespace, name, verb := "", "", "get"
		if read.Namespace != nil {
			namespace = *read.Namespace
		}
		if read.List {
			verb = "list"
		} else if read.Name != nil {
			name = *read.Name
		}
		for _, r := range a.Resolver.Kind([]string{read.APIVersion}, read.Kind) {
			// An expression that names its namespace, or a kind that has none, reaches outside the scope.
			access := a
			if namespace != "" || !r.Namespaced {
				access.Scope = store.Scope{}
			}
			access.Scope.Except = nil
			list = append(list, access.on(r, namespace, name, verb)...)
		}
	}
	return list
}

// Escalations returns what rbac.Escalations finds for a step. RBAC lets a write pass that changes nothing but
// ownerReferences, as those of children and of storage do.
func (a Access) Escalations(s spec.Step) []rbac.Permission {
	if s.Storage != nil {
		return nil
	}
	if s.Move != nil {
		move := *s.Move
		move.Children, s.Move = nil, &move
	}
	return rbac.Escalations(a.Permissions(&s))
}

func (a Access) matched(s *spec.Step) []kube.Resource {
	return a.Resolver.Kind(s.Match.APIVersions, s.Match.Kind)
}

func (a Access) resolve(kinds ...spec.Kind) []kube.Resource {
	var resources []kube.Resource
	for _, kind := range kinds {
		resources = append(resources, a.Resolver.Kind([]string{kind.APIVersion}, kind.Kind)...)
	}
	return resources
}

// on returns verbs on a resource, in each namespace of the scope.
func (a Access) on(r kube.Resource, namespace, name string, verbs ...string) []rbac.Permission {
	var list []rbac.Permission
	for _, namespace := range a.Scope.Namespaces(r, namespace) {
		list = append(list, rbac.On(r.GroupResource(), namespace, name, verbs...)...)
	}
	return list
}

func (a Access) onStatus(r kube.Resource, namespace, name string) []rbac.Permission {
	if !r.HasStatus {
		return nil
	}
	r.Plural += "/status"
	return a.on(r, namespace, name, "patch")
}

// toWrite returns what a write reads besides the objects. An install with Roles alone does without.
func (a Access) toWrite(r kube.Resource) []rbac.Permission {
	if len(a.Scope.Only) > 0 {
		return nil
	}
	if r.IsBuiltIn() {
		return write.AdmissionPermissions()
	}
	return append(write.AdmissionPermissions(), rbac.On(kube.CRDs.GroupResource(), "", r.GroupResource().String(), "get")...)
}

// toRewrite returns the permissions to walk and update objects.
func (a Access) toRewrite(r kube.Resource, namespace, name string) []rbac.Permission {
	return slices.Concat(a.on(r, namespace, name, "get", "list", "patch"), a.toWrite(r))
}

// toChangeOwners returns what the admission plugin OwnerReferencesPermissionEnforcement asks of a change to ownerReferences.
func (a Access) toChangeOwners(r kube.Resource, namespace, name string) []rbac.Permission {
	return rbac.ForOwners(a.on(r, namespace, name, "delete"))
}

// toBlockDeletion returns what that plugin asks of a new reference with blockOwnerDeletion.
func (a Access) toBlockDeletion(owners []kube.Resource, namespace string) (list []rbac.Permission) {
	for _, r := range owners {
		r.Plural += "/finalizers"
		list = append(list, rbac.ForOwners(a.on(r, namespace, "", "update"))...)
	}
	return list
}

func readPermissions(a Access, s *spec.Step) []rbac.Permission {
	var list []rbac.Permission
	for _, r := range a.matched(s) {
		list = append(list, a.on(r, s.Match.Namespace, s.Match.Name, "list")...)
	}
	return list
}
