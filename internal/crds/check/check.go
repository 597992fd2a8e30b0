// Package check finds out what applying a CRD to a cluster would break. It writes nothing.
package check

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// CRD is one CRD of the next release, to be held against the cluster.
type CRD struct {
	Walker   kube.Walker
	Findings *fault.Findings
	Next     *crd.Definition
	Ignore   []object.Path

	live *crd.Definition
}

// Run reports, as findings, what applying the CRD would break. It writes nothing.
func (c *CRD) Run(ctx context.Context) (err error) {
	if c.live, err = c.Walker.Client.CRD(ctx, c.Next.Name); err != nil {
		return err
	}
	if c.live == nil || c.keepsStoredVersions() {
		if err := c.askServer(ctx); err != nil || c.live == nil {
			return err
		}
	}
	if len(c.live.Served()) == 0 {
		c.Findings.Warn("unchecked", c.name(), "", "the CRD serves no version, so its objects could not be checked")
		return nil
	}
	if err := c.checkOwners(ctx); err != nil {
		return err
	}
	for _, pair := range c.pairs() {
		if err := c.checkObjects(ctx, pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (c *CRD) name() string { return object.Name(kube.CRDs.Kind, "", c.Next.Name) }

// cure says how to stop using a version.
func (c *CRD) cure(version string) string {
	switch {
	case version == c.live.Storage():
		return fmt.Sprintf("It is the storage version now, so a release in between is needed: one that still lists %s but stores a newer version. "+
			"After it, run: upgrade storage %s", version, c.live.Name)
	case !c.live.Superseded(version) && !slices.Contains(c.live.Status.StoredVersions, version):
		return fmt.Sprintf("Stop serving %s, then run: upgrade storage %s", version, c.live.Name)
	}
	return "Run first: upgrade storage " + c.live.Name
}

func (c *CRD) keepsStoredVersions() bool {
	kept := true
	for _, version := range c.live.Status.StoredVersions {
		if !c.Next.Lists(version) {
			kept = false
			c.Findings.Error("stored-version-dropped", c.name(), ".status.storedVersions",
				fmt.Sprintf("objects may be stored in %s, which the new CRD drops, so the API server will refuse it. %s", version, c.cure(version)))
		}
	}
	return kept
}

// askServer has the API server validate the CRD, by a dry-run.
func (c *CRD) askServer(ctx context.Context) error {
	source, err := object.Decode(c.Next.Source)
	if err != nil {
		return err
	}
	spec, asKubectl := source.Map("spec"), kube.Write{DryRun: true, Strict: true}
	manifest := object.Object{"apiVersion": kube.CRDs.APIVersion, "kind": kube.CRDs.Kind, "spec": map[string]any(spec), "metadata": map[string]any{"name": c.Next.Name}}
	for key, value := range c.Next.Annotations {
		manifest = manifest.With(compare.Annotations.Key(key), value)
	}
	if c.live == nil {
		_, err = c.Walker.Client.Create(ctx, kube.CRDs, manifest, asKubectl)
	} else {
		patch := []object.Object{{"op": "replace", "path": "/spec", "value": spec}}
		_, err = c.Walker.Client.Patch(ctx, kube.CRDs, manifest, types.JSONPatchType, object.JSON(patch), asKubectl)
	}
	switch {
	case kube.IsForbidden(err) || kube.IsDryRunUnsupported(err):
		c.Findings.Info("unchecked", c.name(), "", "the API server did not validate the CRD itself: that takes a dry-run, and the right to create or patch it")
		if c.live != nil && c.live.Spec.Scope != c.Next.Spec.Scope {
			c.Findings.Error("crd-refused", c.name(), ".spec.scope", "the scope of a CRD cannot change. Move the objects to a new kind with a `move` step")
		}
	case fault.OneObject(err):
		c.Findings.Error("crd-refused", c.name(), "", fmt.Sprintf("the API server would refuse it: %s. Mend the manifest", err))
	default:
		return err
	}
	return nil
}

// readable returns the storage version if it is served, and otherwise one that is.
func (c *CRD) readable() string {
	if c.live.Serves(c.live.Storage()) {
		return c.live.Storage()
	}
	return c.live.Served()[0]
}

func (c *CRD) checkOwners(ctx context.Context) error {
	query := kube.Query{Resource: kube.ResourceOf(c.live, c.readable()), MetadataOnly: true}
	return c.Walker.Walk(ctx, "checking owners of "+query.Resource.Plural, query, func(_ context.Context, item kube.Item) error {
		seen := map[string]bool{}
		for _, entry := range managedfields.Entries(item.Object) {
			if version := object.Version(entry.APIVersion()); !c.Next.Lists(version) && !seen[version] {
				seen[version] = true
				c.Findings.Error("stale-managed-fields", item.String(), managedfields.Path.String(), fmt.Sprintf(
					"an entry names %s, which the new CRD drops: server-side apply would fail, and other writes would erase all entries. %s", version, c.cure(version)))
			}
		}
		return nil
	})
}

// pairs lists the versions at which to read live objects, each with the new schema that they must fit.
func (c *CRD) pairs() (pairs [][2]string) {
	// A write at a version that is served drops what its schema lacks, also where another is stored.
	for _, version := range c.live.Served() {
		before, after := c.live.Schema(version), c.Next.Schema(version)
		inUse := c.Next.Serves(version) || slices.Contains(c.live.Status.StoredVersions, version)
		if inUse && after != nil && (before == nil || !reflect.DeepEqual(before.Structural, after.Structural)) {
			pairs = append(pairs, [2]string{version, version})
		}
	}
	for _, version := range c.live.Status.StoredVersions {
		if !c.live.Serves(version) && c.Next.Lists(version) {
			c.Findings.Info("unchecked", c.name(), "", fmt.Sprintf("objects may be stored in %s, which is not served, so they could not be read as stored. %s", version, c.cure(version)))
		}
	}
	next := c.Next.Storage()
	switch {
	case !c.Next.HasWebhook() && (c.live.HasWebhook() || next != c.live.Storage()):
		// From now on each stored version is only pruned to fit, whatever a webhook made of it before.
		for _, version := range c.live.Status.StoredVersions {
			if !c.live.Serves(version) {
				version = c.readable()
			}
			if pair := [2]string{version, next}; !slices.Contains(pairs, pair) {
				pairs = append(pairs, pair)
			}
		}
	case next == c.live.Storage():
	case c.live.Serves(next) && c.live.HasWebhook():
		if pair := [2]string{next, next}; !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	default:
		c.Findings.Info("unchecked", c.name(), "", fmt.Sprintf(
			"only the new webhook can convert objects to %s. Once it runs, check it with: upgrade verify %s", next, c.live.Name))
	}
	return pairs
}

func (c *CRD) checkObjects(ctx context.Context, read, version string) error {
	before, after := c.live.Schema(read), c.Next.Schema(version)
	rules := compare.Tolerance{Ignore: c.Ignore, Schema: before}
	query := kube.Query{Resource: kube.ResourceOf(c.live, read)}
	cure := "Keep the field, add a webhook, or move the value with `upgrade run --phase pre`"
	if read != c.live.Storage() && c.live.HasWebhook() {
		cure = "While the webhook still converts it, run `upgrade storage " + c.live.Name + "`"
	}
	return c.Walker.Walk(ctx, "checking "+query.Resource.Plural+" against "+version, query, func(ctx context.Context, item kube.Item) error {
		pruned := after.Prune(item.Object)
		var reported []object.Path
		for _, leaf := range rules.Lost(item.Object, pruned) {
			// Report the top of what is pruned, once.
			path := leaf.Path.Pattern()
			for len(path) > 1 && !after.Has(path[:len(path)-1]) {
				path = path[:len(path)-1]
			}
			if !path.Under(reported) {
				reported = append(reported, path)
				c.Findings.Error("field-pruned", item.String(), path.String(), fmt.Sprintf(
					"the new schema of %s lacks this field, so the next write would drop it. %s. To let it go: --ignore '%s'", version, cure, path))
			}
		}
		stored := after.Default(pruned).With(object.Keys("apiVersion"), c.Next.APIVersion(version))
		for _, problem := range after.NewlyRefuses(ctx, stored, before, item.Object) {
			path := "." + problem.Field
			if problem.Field == "<nil>" {
				path = "."
			}
			cure := "Mend the value with a `phase: pre` migration, and: upgrade run --phase pre"
			switch {
			case read != version || problem.Type != field.ErrorTypeTypeInvalid || before.Mistyped(item.Object) != nil:
			case after.MistypedMap(stored) != nil:
				cure = "Under the new type the server would hide what it holds. " + crd.UntypeFirst
			case after.Mistyped(stored) != nil:
				cure = "The present schema cannot hold the new type. Convert the value with an edit in a `phase: post` migration, " +
					"and run that right after the CRD is applied: until then, other writes erase the object's managedFields"
			}
			c.Findings.Error("object-invalid", item.String(), path, fmt.Sprintf(
				"the new schema of %s refuses it: %s: %s. %s", version, problem.Type, problem.Detail, cure))
		}
		return nil
	})
}
