package write

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Writer reads and writes the objects of one resource. It is safe for concurrent use.
type Writer struct {
	gate.Reader
	Resource kube.Resource
	// CRD is nil for a built-in resource, and Schema wherever there is none to be had.
	CRD    *crd.Definition
	Schema *crd.Schema
	// Mutated says that admission may change an update, so that only a dry-run of each shows what it stores.
	Mutated bool
	// MutatedOnCreate says that a listed webhook or policy may change a create.
	MutatedOnCreate bool
	// ByWebhook says that what a write applies to may come from a webhook. Each write then tests that content,
	// and the server's label selectors, which see cached conversions, cannot be trusted.
	ByWebhook bool

	env       *Env
	safety    gate.Safety
	tolerance compare.Tolerance
	strategy  strategy
	// gate is nil where conversion can lose nothing.
	gate *gate.Gate
	// variation is nil with no webhook. varying is that of each update.
	variation *gate.Variation
	varying   []object.Path
	// dryRunEach says that no write of this resource can be predicted from another.
	dryRunEach atomic.Bool
	passed     passed
	// Each kind of request may meet other admission, so the first of each goes alone.
	firstCreate, firstUpdate, firstStatus, firstTouch FirstAlone
}

// Open prepares to write a resource, and reads its CRD if it has one.
func Open(ctx context.Context, env *Env, r kube.Resource, safety gate.Safety) (*Writer, error) {
	var def *crd.Definition
	var err error
	if !r.IsBuiltIn() {
		def, err = env.Client.CRD(ctx, r.GroupResource().String())
	}
	if kube.IsForbidden(err) {
		def, err = infer(ctx, env, r)
	}
	if err != nil {
		return nil, err
	}
	if def == nil { // A built-in or an aggregated API.
		return open(ctx, env, r, nil, nil, safety)
	}
	return OpenDefined(ctx, env, r, def, def.OldStored(), safety)
}

// OpenDefined is Open for a caller that has the CRD, and knows in which old versions objects may be stored.
func OpenDefined(ctx context.Context, env *Env, r kube.Resource, def *crd.Definition, old []string, safety gate.Safety) (*Writer, error) {
	var g *gate.Gate
	// With no webhook, a write at another version is checked for each object instead: it may be the very cure.
	if def != nil && def.Serves(def.Storage()) && (def.HasWebhook() || r.Version() == def.Storage()) {
		g = gate.New(&env.Env, def, old, safety)
	}
	return open(ctx, env, r, def, g, safety)
}

// ForDeletes returns a Writer that is good only for deleting, which needs no schema and no proof.
func ForDeletes(env *Env, r kube.Resource) *Writer { return &Writer{Resource: r, env: env} }

// At returns a Writer for another version of the same custom resource.
func (w *Writer) At(ctx context.Context, apiVersion string) (*Writer, error) {
	version := object.Version(apiVersion)
	if w.CRD == nil || !w.CRD.Serves(version) {
		return nil, fault.Fatalf("the edit sets .apiVersion to %s, which is not a served version of a CRD. "+
			"Install the CRD that serves it, or match that version", apiVersion)
	}
	g := w.gate
	if !w.CRD.HasWebhook() { // The edit sees all that is stored, and what it leaves to be pruned is refused.
		g = nil
	}
	other, err := open(ctx, w.env, kube.ResourceOf(w.CRD, version), w.CRD, g, w.safety)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", apiVersion, err)
	}
	return other, nil
}

// open chooses the strategy. Nothing after it asks how the resource is converted.
func open(ctx context.Context, env *Env, r kube.Resource, def *crd.Definition, g *gate.Gate, safety gate.Safety) (*Writer, error) {
	listed, err := listMutators(ctx, env.Client, r)
	if err != nil {
		return nil, err
	}
	plain := gate.Plain{Env: &env.Env, Resource: r}
	w := &Writer{Reader: plain, Resource: r, CRD: def, env: env, safety: safety, gate: g, strategy: builtIn{},
		Mutated: listed.onUpdate || listed.unknown, MutatedOnCreate: listed.onCreate}
	w.dryRunEach.Store(w.Mutated || env.DryRunEach)
	if def != nil {
		w.Schema = def.Schema(r.Version())
		var conversion converter = schemasOnly{custom{w: w}}
		if def.HasWebhook() {
			conversion = byWebhook{custom{w: w}, gate.NewDirect(&env.Env, def, safety), gate.NewOwners(&env.Env, def, safety)}
			w.variation, w.varying = gate.NewVariation(&env.Env, def, r, safety), env.Accepted(safety).Paths(def.Name, verdict.Added)
		}
		switch {
		case r.Version() != def.Storage():
			w.strategy, w.ByWebhook = nonStorage{conversion, w}, def.HasWebhook()
			w.dryRunEach.Store(true)
			if def.HasWebhook() {
				w.Reader = gate.Converted{Plain: plain, Gate: g}
			}
		case g != nil:
			w.strategy, w.Reader, w.ByWebhook = conversion, g, def.HasWebhook()
		default:
			w.strategy = conversion
		}
	}
	w.tolerance = compare.Tolerance{Ignore: safety.Ignore, Schema: w.Schema, Typed: def == nil}
	return w, nil
}

// Gated reports whether conversion could lose something, so that Check has objects to look at.
func (w *Writer) Gated() bool { return w.gate != nil }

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
