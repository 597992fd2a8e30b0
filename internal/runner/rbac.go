package runner

import (
	"context"
	"errors"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migration"
	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/ready"
	"github.com/upgrade/upgrade/internal/retire"
	"github.com/upgrade/upgrade/internal/rights"
	"github.com/upgrade/upgrade/internal/step"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/verify"
)

// Rights returns all that a run of some bound migrations may do. The preflight and `manifests` both use it.
func Rights(bound migration.Set, o Options, resolver step.Resolver) []rights.Right {
	list := slices.Concat(o.ExtraRights, ready.Rights(o.Home.Namespace, o.WaitFor))
	if o.Home.Name != "" {
		list = append(list, o.Home.LockRights()...)
	}
	if !o.OneOff {
		list = append(list, o.Home.WriteRights()...)
	}
	access := step.Access{Resolver: resolver, Scope: store.Scope{Only: o.ObjectNamespaces}, Home: o.Home}
	for _, m := range bound {
		for i := range m.Steps {
			list = append(list, access.Rights(&m.Steps[i])...)
		}
		if m.Undo && !o.OneOff {
			list = append(list, o.Home.JournalRights(m.Version, "get", "create", "update")...)
		}
	}
	for _, pattern := range o.Verify {
		list = append(list, step.PatternRights(pattern)...)
		for _, r := range resolver.Pattern(pattern) {
			list = slices.Concat(list, step.PatternRights(r.GroupResource().String()), verify.Rights(r.GroupResource(), o.ObjectNamespaces))
		}
	}
	for _, pattern := range o.Storage {
		keys := &migration.Storage{CRD: pattern, ViaStatus: o.StorageOptions.ViaStatus}
		for _, child := range o.StorageOptions.Children {
			keys.Children = append(keys.Children, migration.Kind(child))
		}
		list = append(list, access.Rights(&migration.Step{Verb: migration.VerbStorage, Storage: keys})...)
	}
	return rights.Minimal(list)
}

// Escalations returns what a run may need besides its Rights, to write roles and bindings.
func Escalations(bound migration.Set, o Options, resolver step.Resolver) []rights.Right {
	var list []rights.Right
	access := step.Access{Resolver: resolver, Scope: store.Scope{Only: o.ObjectNamespaces}, Home: o.Home}
	for _, m := range bound {
		for _, s := range m.Steps {
			list = append(list, access.Escalations(s)...)
		}
	}
	return rights.Minimal(list)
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
			r = g.CRDs[i].Resource(version)
		} else if !kube.IsBuiltIn(r.Group()) && g.Guessed != nil {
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
			resources = append(resources, def.Resource(def.Storage()))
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
		if r := def.Resource(def.Storage()); r.Namespaced {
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
		r, err := store.ResolveAny(d.ctx, d.client, apiVersions, kind)
		if errors.Is(err, store.ErrAbsent) {
			return nil, nil
		}
		return []kube.Resource{r}, err
	})
}

func (d *discoverer) Pattern(pattern string) []kube.Resource {
	return d.once(pattern, func() (resources []kube.Resource, err error) {
		targets, err := retire.Find(d.ctx, d.client, pattern, true)
		if kube.IsForbidden(err) { // That right is on the list too, and a guess lets the others be named with it.
			return Guesser{}.Pattern(pattern), nil
		}
		for _, target := range targets {
			resources = append(resources, target.Resource)
		}
		return resources, err
	})
}

func (d *discoverer) Namespaced() []kube.Resource {
	return d.once("", func() ([]kube.Resource, error) { return store.NamespacedKinds(d.ctx, d.client) })
}
