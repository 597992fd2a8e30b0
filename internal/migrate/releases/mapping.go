package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/store"
)

// Mapping says what becomes of the manifests of one kind. A rollback applies them, so their content must follow too.
type Mapping struct {
	Kind string
	// Convert gets every object of that kind, in any group, with a namespace. It returns an equal one to leave it alone.
	// With an *Unfit it still returns its result.
	Convert store.Func
}

// Unfit says why a rollback to a converted manifest may not give what the original did.
type Unfit struct {
	// What follows "revision 3".
	What, Fix string
	Path      object.Path
	// IsDoubt says that it may well be right, so that even an old revision is rewritten.
	IsDoubt bool
}

func (u *Unfit) Error() string { return "the manifest " + u.What }

func (u *Unfit) advice(revision int, isCurrent bool) fault.Advice {
	advice := fault.Advice{What: fmt.Sprintf("revision %d %s", revision, u.What), Fix: u.Fix,
		Why: "It was left as it is, so a rollback to it fails once its version is gone"}
	switch {
	case u.IsDoubt:
		advice.Why, advice.Fix = "It is rewritten all the same", "after a rollback to that revision, check its objects"
	case isCurrent:
		advice.Why = "It is rewritten all the same, since Helm must read it to upgrade or uninstall the release"
		advice.Fix = "do not roll back to that revision, which would apply what was not converted"
	}
	return advice
}

// AsStored converts a manifest as the server has it, which is with the defaults of its schema. What comes of those alone
// is left out again: Helm would take it for its own, and remove it at the next upgrade.
func AsStored(ctx context.Context, manifest object.Object, from, to *crd.Schema, convert store.Func) (object.Object, error) {
	defaulted := from.Default(manifest)
	whole, err := convert(ctx, defaulted)
	if object.Equal(defaulted, manifest) {
		return whole, err
	}
	bare, bareErr := convert(ctx, manifest)
	if err != nil { // It may be a default that has no place, which is no loss to the chart.
		return bare, bareErr
	}
	if bare == nil { // It cannot do without them.
		return whole, nil
	}
	result := whole
	for _, change := range object.Diff(bare, whole) {
		if change.Added {
			result = result.Without(change.Path)
		}
	}
	if changes := object.Diff(to.Default(result), to.Default(whole)); len(changes) > 0 {
		return result, &Unfit{What: "leaves a value to its default, which is another for " + whole.Kind() + " " + whole.APIVersion(),
			Path: to.Pattern(changes[0].Path), IsDoubt: true}
	}
	return result, nil
}

// Fit returns an *Unfit if a schema lacks a value of a converted manifest, unless that may be dropped.
func Fit(converted object.Object, schema *crd.Schema, ignore []object.Path) (object.Object, error) {
	pruned := schema.Prune(converted)
	path := schema.Mistyped(converted)
	if lost := (compare.Tolerance{Ignore: ignore}).Lost(converted, pruned); len(lost) > 0 {
		path = schema.Pattern(lost[0].Path)
	}
	if path != nil {
		return converted, &Unfit{What: fmt.Sprintf("has a value for which %s %s has no place", converted.Kind(), converted.APIVersion()),
			Path: path, Fix: "if the field has another name now, say so with `renamed` (--renamed OLD=NEW)"}
	}
	return pruned.With(object.Keys("metadata"), converted["metadata"]), nil
}

var namespacePath = object.Keys("metadata", "namespace")

// convert takes a manifest through the mappings. A chart may leave the namespace to Helm.
func convert(ctx context.Context, mappings []Mapping, manifest object.Object, namespace string) (object.Object, error) {
	obj := manifest
	if obj.Namespace() == "" {
		obj = obj.With(namespacePath, namespace)
	}
	for _, mapping := range mappings {
		if mapping.Kind != obj.Kind() {
			continue
		}
		converted, err := mapping.Convert(ctx, obj)
		if converted == nil {
			return nil, err
		}
		if object.Equal(converted, obj) {
			continue
		}
		if value, had := manifest.Get(namespacePath); had {
			return converted.With(namespacePath, value), err
		}
		return converted.Without(namespacePath), err
	}
	return manifest, nil
}

// ToStorageVersion maps the retired versions of a CRD, and those that it no longer lists, to its storage version.
func ToStorageVersion(env *gate.Env, def *crd.Definition, isRetired func(version string) bool, safety gate.Safety) Mapping {
	direct, to := gate.NewDirect(env, def, safety), def.APIVersion(def.Storage())
	schema := def.Schema(def.Storage())
	convert := func(ctx context.Context, obj object.Object) (object.Object, error) {
		relabelled, unfit := Fit(renamed(obj, safety.Renamed).With(object.Keys("apiVersion"), to), schema, safety.Ignore)
		if !def.HasWebhook() {
			return relabelled, unfit
		}
		var converted []object.Object
		failure, err := direct.Do(ctx, func() error { return nil }, func(hook *webhook.Client) (err error) {
			converted, err = hook.Convert(ctx, []object.Object{obj}, to)
			return err
		})
		isListed, isUnreachable := def.Lists(object.Version(obj.APIVersion())), errors.Is(failure, webhook.ErrUnreachable)
		switch {
		case err != nil:
			return nil, err
		case failure == nil:
			return asManifest(converted[0], obj), nil
		case isListed && isUnreachable:
			why := "the manifests of Helm releases cannot be converted, as the webhook cannot be asked directly: " + failure.Error()
			if err := env.Unverifiable(safety, def.Name, why, "give --webhook-url"); err != nil {
				return nil, err
			}
		}
		// Nothing is known of a version that is gone. A refusal at one that is not says that the values need converting.
		return relabelled, cmp.Or[error](unfit, &Unfit{What: fmt.Sprintf("has a %s that the webhook did not convert to %s", obj.Kind(), to),
			Fix: "the webhook's log may say why", IsDoubt: !isListed || isUnreachable})
	}
	return Mapping{Kind: def.Spec.Names.Kind, Convert: func(ctx context.Context, obj object.Object) (object.Object, error) {
		from := object.Version(obj.APIVersion())
		if obj.GroupKind().Group != def.Spec.Group || !isRetired(from) {
			return obj, nil
		}
		// What its own schema lacks has never been stored.
		known := def.Schema(from).Prune(obj).With(object.Keys("metadata"), obj["metadata"])
		return AsStored(ctx, known, def.Schema(from), schema, convert)
	}}
}

// asManifest takes out of a webhook's answer what Go's types add, and a chart would not have.
func asManifest(converted, manifest object.Object) object.Object {
	if _, had := manifest["status"]; !had {
		converted = converted.Without(object.Keys("status"))
	}
	metadata := object.Object{"metadata": manifest["metadata"]}
	for _, path := range []object.Path{compare.Labels, compare.Annotations} {
		if value, has := converted.Get(path); has {
			metadata = metadata.With(path, value)
		}
	}
	return converted.With(object.Keys("metadata"), metadata["metadata"])
}

func renamed(obj object.Object, renames []object.Rename) object.Object {
	for _, rename := range renames {
		for _, from := range slices.Backward(obj.Expand(rename.From)) {
			to, _ := from.Renamed([]object.Rename{rename})
			if value, has := obj.Get(from); has {
				obj = obj.Without(from).With(to, value)
			}
		}
	}
	return obj
}
