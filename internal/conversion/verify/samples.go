package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// ReadSamples reads the objects in files and folders, and for "-" in stdin.
func ReadSamples(paths []string, stdin io.Reader) ([]object.Object, error) {
	var samples []object.Object
	for _, path := range paths {
		found, _, err := yamlfile.ReadObjects([]string{path}, stdin)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fault.Usagef("%s holds no Kubernetes object to use as a sample", path)
		}
		for _, item := range found {
			samples = append(samples, item.Object)
		}
	}
	return samples, nil
}

// MatchSamples fails if there are samples, and none is of a kind that is checked.
func MatchSamples(samples []object.Object, defs []*crd.Definition) error {
	sampled := func(def *crd.Definition) bool {
		return slices.ContainsFunc(samples, func(obj object.Object) bool { return isOf(def, obj) })
	}
	if len(samples) == 0 || len(defs) == 0 || slices.ContainsFunc(defs, sampled) {
		return nil
	}
	return fault.Usagef("no sample is of a kind that is checked, such as %s in %s. Check their apiVersion and kind",
		defs[0].Spec.Names.Kind, defs[0].Spec.Group)
}

func isOf(def *crd.Definition, obj object.Object) bool {
	return obj.GroupKind() == kube.ResourceOf(def, def.Storage()).GroupKind()
}

// samples returns the user's objects of this kind as the API server would take them in,
// and reports what their own version's schema prunes or forbids.
func (c *checker) samples(ctx context.Context) ([]object.Object, error) {
	var usable []object.Object
	for _, obj := range c.opts.Samples {
		if !isOf(c.def, obj) {
			continue
		}
		version, who := versionOf(obj), subjectOf(fromSample, obj)
		if !c.def.Lists(version) {
			return nil, fault.Usagef("%s has apiVersion %s, which CRD %s does not list. Correct the sample, or leave it out", who.name, obj.APIVersion(), c.def.Name)
		}
		obj = obj.Unassigned().Without(managedfields.Path).Without(namespacePath)
		if c.namespace != "" {
			obj = obj.With(namespacePath, c.namespace)
		}
		if obj.Name() == "" {
			obj = obj.With(namePath, "sample")
		}
		schema := c.def.Schema(version)
		kept := schema.Default(schema.Prune(obj))
		for _, leaf := range c.tolerance(version).Lost(obj, kept) {
			c.record(c.prunedOnEntry(leaf.Path, version), who)
		}
		if errs := schema.Validate(ctx, kept); len(errs) > 0 {
			c.rejectSample(obj, errs[0])
			continue
		}
		usable = append(usable, kept)
	}
	return usable, nil
}

func (c *checker) prunedOnEntry(place object.Path, version string) problem {
	if at := slices.IndexFunc(place, func(segment object.Segment) bool { return segment.Key == "metadata" }); at > 0 {
		return c.prunedMetadata(report.Error, version, place[:at+1].Pattern())
	}
	return problem{severity: report.Warning, code: samplePruned, path: place.Pattern(), message: fmt.Sprintf(
		"the schema of %s %s prunes %s before any conversion. Correct the sample or the schema", c.kind(), version, place.Pattern())}
}

func (c *checker) rejectSample(obj object.Object, why error) {
	c.notef(report.Warning, sampleRejected, "it cannot be created, so it was left out: %s. Correct the sample", why).
		subject = subjectOf(fromSample, obj)
}

// sendSamples checks the samples of one version on a route.
func (c *checker) sendSamples(ctx context.Context, via route, samples []object.Object, way direction) error {
	for _, obj := range samples {
		if versionOf(obj) != way.from {
			continue
		}
		switch _, err := c.send(ctx, via, fromSample, obj, way.to); {
		case rejected(err):
			c.rejectSample(obj, err)
		case err == nil || errors.Is(err, errRecorded):
			c.tally.samples[obj.APIVersion()+" "+obj.Name()] = true
		default:
			return err
		}
	}
	return nil
}
