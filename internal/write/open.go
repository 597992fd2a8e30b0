package write

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Writer reads and rewrites the objects of one resource. It is safe for concurrent use.
type Writer struct {
	Resource kube.Resource

	env    *Env
	safety Safety
	rules  compare.Tolerance
	// def is nil for a resource that has no CRD, and gate where conversion can lose nothing.
	def    *crd.Definition
	schema *crd.Schema
	gate   *gate
	hook   func() (*webhook.Client, error)
	// mutated says that admission may change an update, so that only a dry-run of each shows what it stores.
	mutated bool

	mu sync.Mutex
	// rehearsed holds the shapes of change that have passed a dry-run.
	rehearsed map[string]bool
}

// Open prepares to write a resource, and reads its CRD if it has one.
func Open(ctx context.Context, env *Env, r kube.Resource, safety Safety) (*Writer, error) {
	if kube.IsBuiltIn(r.Group()) {
		return OpenDefined(ctx, env, r, nil, nil, safety)
	}
	def, err := env.Client.CRD(ctx, r.GroupResource().String())
	if kube.IsForbidden(err) {
		def, err = infer(ctx, env, r)
	}
	if err != nil {
		return nil, err
	}
	if def == nil { // An aggregated API.
		return OpenDefined(ctx, env, r, nil, nil, safety)
	}
	return OpenDefined(ctx, env, r, def, def.OldStored(), safety)
}

// OpenDefined is Open for a caller that has the CRD, and knows in which old versions objects may be stored.
func OpenDefined(ctx context.Context, env *Env, r kube.Resource, def *crd.Definition, old []string, safety Safety) (*Writer, error) {
	w := &Writer{Resource: r, env: env, safety: safety, def: def, rehearsed: map[string]bool{}}
	if def != nil {
		w.schema = def.Schema(r.Version())
		w.hook = sync.OnceValues(func() (*webhook.Client, error) { return webhook.Dial(ctx, def, safety.WebhookURL, env.InPod) })
		// With no webhook, a write at another version is checked for each object instead: it may be the very cure.
		if def.Serves(def.Storage()) && (def.HasWebhook() || !w.detours()) {
			w.gate = newGate(env, def, old, safety)
		}
	}
	w.rules = compare.Tolerance{Ignore: safety.Ignore, Schema: w.schema}
	var err error
	w.mutated, err = mayMutate(ctx, env.Client, r)
	return w, err
}

// infer stands in for a CRD that may not be read, as in an install with Roles alone. It assumes the worst that
// discovery leaves open: a webhook, and objects stored in every served version.
func infer(ctx context.Context, env *Env, r kube.Resource) (*crd.Definition, error) {
	served, err := env.Client.DiscoverGroup(ctx, r.Group())
	if err != nil {
		return nil, err
	}
	def := &apiextensionsv1.CustomResourceDefinition{}
	def.Name, def.Spec.Group, def.Spec.Scope = r.GroupResource().String(), r.Group(), apiextensionsv1.ClusterScoped
	def.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Kind: r.Kind, Plural: r.Plural}
	def.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
	if r.Namespaced {
		def.Spec.Scope = apiextensionsv1.NamespaceScoped
	}
	for _, other := range slices.DeleteFunc(served, func(other kube.Resource) bool { return other.Kind != r.Kind }) {
		version := apiextensionsv1.CustomResourceDefinitionVersion{Name: other.Version(), Served: true, Storage: other.IsStorage()}
		if other.HasStatus {
			version.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
		}
		def.Spec.Versions, def.Status.StoredVersions = append(def.Spec.Versions, version), append(def.Status.StoredVersions, version.Name)
	}
	// An aggregated API may not say which version it stores.
	if r.StorageHash == "" && len(def.Spec.Versions) == 1 {
		def.Spec.Versions[0].Storage = true
	}
	env.Findings.Info("crd-not-readable", def.Name, "", "the CRD may not be read, so each write is checked by a dry-run, "+
		"and a stored version that is no longer served cannot be noticed")
	return crd.New(def), nil
}

// Schema returns the schema of the resource's version. It is nil if there is none to be had.
func (w *Writer) Schema() *crd.Schema { return w.schema }

// Age returns for how long the kind has been served, at least: 0 if its CRD may not be read.
func (w *Writer) Age() time.Duration {
	if w.def == nil {
		return math.MaxInt64
	}
	established := apihelpers.FindCRDCondition(w.def.CustomResourceDefinition, apiextensionsv1.Established)
	if established == nil {
		return 0
	}
	return max(w.env.Client.Now().Sub(established.LastTransitionTime.Time), 0)
}

// Convert gives a view of an object at this version, if that takes no webhook.
func (w *Writer) Convert(obj object.Object) (object.Object, bool) {
	if w.def == nil || w.def.HasWebhook() {
		return nil, false
	}
	return w.schema.Prune(obj.With(object.Keys("apiVersion"), w.Resource.APIVersion)), true
}

// detours reports whether writes go through another version than the one that is stored.
func (w *Writer) detours() bool { return w.def != nil && w.Resource.Version() != w.def.Storage() }

// exact reports whether the content that a write applies to comes from a webhook, and so must be tested.
func (w *Writer) exact() bool {
	return w.def != nil && w.def.HasWebhook() && (w.gate != nil || w.detours())
}

// Gated reports whether conversion could lose something, so that Gate has objects to look at.
func (w *Writer) Gated() bool { return w.gate != nil }

// ListsTruly reports whether the server's label selectors can be trusted. They see cached conversions.
func (w *Writer) ListsTruly() bool { return !w.exact() }

// Gate proves, before any write, that none of the objects that the query selects would lose data to conversion.
// skip passes over those that will not be written. each, if set, adds a check of the caller's own.
func (w *Writer) Gate(ctx context.Context, query kube.Query, skip func(kube.Item) bool, each kube.Visit) error {
	found := &losses{findings: w.env.Findings}
	label := "checking " + w.Resource.Plural
	passOver := func(item kube.Item) bool { return w.isPlanned(item) || skip != nil && skip(item) }
	if w.gate == nil {
		if each == nil {
			return nil
		}
		query.Resource = w.Resource
		return found.err(w.env.Walk(ctx, label, query, func(ctx context.Context, item kube.Item) error {
			if passOver(item) {
				return nil
			}
			return found.absorb(item.String(), each(ctx, item))
		}))
	}
	query.Resource = w.gate.storage
	if err := w.gate.checkUnserved(ctx, query); err != nil {
		return err
	}
	return found.err(w.gate.walk(ctx, label, query, w.gate.paired(query, passOver,
		func(ctx context.Context, item kube.Item, views map[string]kube.Item) error {
			proven, err := w.gate.check(ctx, item, views)
			if err == nil && proven.Exists() && each != nil {
				err = each(ctx, proven)
			}
			return found.absorb(item.String(), err)
		})))
}

func (w *Writer) isPlanned(item kube.Item) bool {
	return w.env.Planned != nil && w.env.Planned(item.Key())
}

// Walk visits the listed objects. Pass each through Proven before relying on its content.
func (w *Writer) Walk(ctx context.Context, label string, query kube.Query, visit kube.Visit) error {
	query.Resource = w.Resource
	if w.gate == nil || w.detours() {
		return w.env.Walk(ctx, label, query, visit)
	}
	return w.gate.walk(ctx, label, query, func(context.Context, kube.Item) (kube.Visit, error) { return visit, nil })
}

// Proven returns the view of a listed object on which a write may be based. It does not exist if the object is gone.
func (w *Writer) Proven(ctx context.Context, listed kube.Item) (kube.Item, error) {
	switch {
	case w.isPlanned(listed):
		return listed, nil
	case w.detours() && w.exact():
		return w.Get(ctx, listed.Namespace(), listed.Name())
	case w.gate != nil:
		return w.gate.proven(ctx, listed)
	}
	return listed, nil
}

// Get reads an object afresh, as Proven would give it.
func (w *Writer) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	planned := w.env.Planned != nil && w.env.Planned(object.Key{GroupKind: w.Resource.GroupKind(), Namespace: namespace, Name: name})
	if w.gate == nil || w.detours() || planned {
		return w.env.Client.Get(ctx, w.Resource, namespace, name)
	}
	return w.gate.prove(ctx, namespace, name, nil)
}

// Widened prepares an edit that was matched at another version, to be written at this one.
// It returns the base of the write, and the content to edit: with no webhook that is all that is stored,
// fields that this version lacks included. The Writer must be one that At gave.
func (w *Writer) Widened(ctx context.Context, matched kube.Item) (base kube.Item, content object.Object, err error) {
	if base, err = w.Get(ctx, matched.Namespace(), matched.Name()); err != nil {
		return base, nil, err
	}
	if !kube.SameRevision(base, matched) {
		return base, nil, kube.ErrConflict
	}
	if w.def.HasWebhook() {
		return base, base.Object, nil
	}
	content, err = w.whole(ctx, base)
	return base, content.Union(matched.Object), err
}

// At returns a Writer for another version of the same custom resource.
func (w *Writer) At(ctx context.Context, apiVersion string) (*Writer, error) {
	version := object.Version(apiVersion)
	if w.def == nil || !w.def.Serves(version) {
		return nil, fault.Fatalf("the edit sets .apiVersion to %s, which is not a served version of a CRD. "+
			"Install the CRD that serves it, or match that version", apiVersion)
	}
	other, err := OpenDefined(ctx, w.env, kube.ResourceOf(w.def, version), w.def, nil, w.safety)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", apiVersion, err)
	}
	other.gate = w.gate
	if !w.def.HasWebhook() {
		other.gate = nil
	}
	return other, nil
}
