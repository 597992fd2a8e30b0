package runner

import (
	"context"
	"errors"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
)

// Permissions returns all that a run of some bound migrations may do. The preflight and `manifests` both use it.
func Permissions(bound spec.Set, o Options, resolver step.Resolver) []rbac.Permission {
	list := slices.Concat(o.ExtraPermissions, ready.Permissions(o.Home.Namespace, o.WaitFor))
	if o.Home.Name != "" {
		list = append(list, o.Home.LockPermissions()...)
	}
	if o.Home.Name != "" && !o.OneOff {
		list = append(list, o.Home.WritePermissions()...)
	}
	access := step.Access{Resolver: resolver, Scope: store.Scope{Only: o.ObjectNamespaces}, Home: o.Home}
	for _, m := range bound {
		for i := range m.Steps {
			list = append(list, access.Permissions(&m.Steps[i])...)
		}
		if m.Undo && !o.OneOff {
			list = append(list, o.Home.JournalPermissions(m.Version, "get", "create", "update")...)
		}
	}
	for _, pattern := range o.Verify {
		list = append(list, step.PatternPermissions(pattern)...)
		for _, r := range resolver.Pattern(pattern) {
			list = slices.Concat(list, step.PatternPermissions(r.GroupResource().String()), verify.Permissions(r.GroupResource(), o.ObjectNamespaces))
		}
	}
	for _, pattern := range o.Storage {
		list = append(list, access.Permissions(o.storageStep(pattern))...)
	}
	if o.StorageOptions.HelmReleases {
		list = append(list, releases.Permissions(store.Scope{})...)
	}
	return rbac.Minimal(list)
}

// Escalations returns what a run may need besides its Permissions, to write roles and bindings.
func Escalations(bound spec.Set, o Options, resolver step.Resolver) []rbac.Permission {
	var list []rbac.Permission
	access := step.Access{Resolver: resolver, Scope: store.Scope{Only: o.ObjectNamespaces}, Home: o.Home}
	for _, m := range bound {
		for _, s := range m.Steps {
			list = append(list, access.Escalations(s)...)
		}
	}
	return rbac.Minimal(list)
}

// Guesser resolves kinds with no cluster: from CRDs where it has them, and otherwise by Kubernetes' conventions.
type Guesser struct {
	CRDs []*crd.Definition
	// Guessed is told of each custom kind that had to be guessed, and Unknown of each glob that matches none of CRDs.
	// Either may be nil.
	Guessed func(kube.Resource)
	Unknown func(glob string)
}

// Kind implements step.Resolver.
func (g Guesser) Kind(apiVersions []string, kind string) []kube.Resource {
	var resources []kube.Resource
	for _, apiVersion := range apiVersions {
		r := kube.Guess(apiVersion, kind)
		if i := slices.IndexFunc(g.CRDs, func(d *crd.Definition) bool { return d.Spec.Group == r.Group() && d.Spec.Names.Kind == kind }); i >= 0 {
			version := object.Version(apiVersion)
			if !g.CRDs[i].Lists(version) {
				version = g.CRDs[i].Storage()
			}
			r = kube.ResourceOf(g.CRDs[i], version)
		} else if !r.IsBuiltIn() && g.Guessed != nil {
			g.Guessed(r)
		}
		resources = append(resources, r)
	}
	return resources
}

// Pattern implements step.Resolver.
func (g Guesser) Pattern(pattern string) []kube.Resource {
	var resources []kube.Resource
	for _, def := range g.CRDs {
		if matches, _ := path.Match(pattern, def.Name); matches {
			resources = append(resources, kube.ResourceOf(def, def.Storage()))
		}
	}
	switch {
	case len(resources) > 0:
	case !crd.IsGlob(pattern):
		name := schema.ParseGroupResource(pattern)
		resources = []kube.Resource{{APIVersion: name.WithVersion("v1").GroupVersion().String(), Plural: name.Resource, Namespaced: true, HasStatus: true}}
	case g.Unknown != nil:
		g.Unknown(pattern)
	}
	return resources
}

// Namespaced implements step.Resolver. A cluster may have more kinds than these, and the preflight then names them.
func (g Guesser) Namespaced() []kube.Resource {
	resources := kube.NamespacedBuiltIns()
	for _, def := range g.CRDs {
		if r := kube.ResourceOf(def, def.Storage()); r.Namespaced {
			resources = append(resources, r)
		}
	}
	return resources
}

// discoverer resolves kinds on a cluster, each once. The first error ends its work, and stays in err.
type discoverer struct {
	ctx    context.Context
	client *kube.Client
	known  map[string][]kube.Resource
	err    error
}

func newDiscoverer(ctx context.Context, client *kube.Client) *discoverer {
	return &discoverer{ctx: ctx, client: client, known: map[string][]kube.Resource{}}
}

func (d *discoverer) once(key string, find func() ([]kube.Resource, error)) []kube.Resource {
	if _, ok := d.known[key]; !ok && d.err == nil {
		d.known[key], d.err = find()
	}
	return slices.Clone(d.known[key])
}

func (d *discoverer) Kind(apiVersions []string, kind string) []kube.Resource {
	return d.once(kind+string(object.JSON(apiVersions)), func() ([]kube.Resource, error) {
		r, err := cluster.ResolveAny(d.ctx, d.client, apiVersions, kind)
		if errors.Is(err, store.ErrAbsent) {
			return nil, nil
		}
		return []kube.Resource{r}, err
	})
}

func (d *discoverer) Pattern(pattern string) []kube.Resource {
	return d.once(pattern, func() (resources []kube.Resource, err error) {
		targets, err := storageversion.Find(d.ctx, d.client, pattern, true)
		if kube.IsForbidden(err) { // That permission is on the list too, and a guess lets the others be named with it.
			return Guesser{}.Pattern(pattern), nil
		}
		for _, target := range targets {
			resources = append(resources, target.Resource)
		}
		return resources, err
	})
}

func (d *discoverer) Namespaced() []kube.Resource {
	return d.once("", func() ([]kube.Resource, error) { return cluster.NamespacedKinds(d.ctx, d.client) })
}
