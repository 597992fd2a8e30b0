package offline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
)

// release holds the CRDs of --crds, for the kinds that the migrations match or make.
type release struct {
	defs map[schema.GroupKind]*crd.Definition
}

func newRelease(crds []*crd.Definition, set spec.Set, findings *fault.Findings) release {
	r := release{map[schema.GroupKind]*crd.Definition{}}
	for _, def := range crds {
		kind := schema.GroupKind{Group: def.Spec.Group, Kind: def.Spec.Names.Kind}
		if slices.ContainsFunc(stepsOf(set), func(s *spec.Step) bool { return s.Assert == nil && slices.Contains(step.KindsOf(s), kind) }) {
			r.defs[kind] = def
		}
	}
	if len(crds) > 0 && len(r.defs) == 0 && len(set) > 0 {
		findings.Warn("unchecked", "", "", "--crds has no CRD of a kind that a step changes, so nothing was held against it. Check the path")
	}
	return r
}

// stepsOf returns those that need no cluster.
func stepsOf(set spec.Set) (steps []*spec.Step) {
	for _, m := range set {
		for i := range m.Steps {
			if !step.NeedsCluster(&m.Steps[i]) {
				steps = append(steps, &m.Steps[i])
			}
		}
	}
	return steps
}

type problem struct {
	path object.Path
	text string
}

// problems returns why the server would refuse to create an object, or would drop a part of it. None quotes a value.
func (r release) problems(ctx context.Context, obj object.Object) (problems []problem) {
	def, version := r.defs[obj.GroupKind()], object.Version(obj.APIVersion())
	if def == nil {
		return nil
	}
	if !def.Serves(version) {
		return []problem{{object.Keys("apiVersion"), fmt.Sprintf("the CRD serves %s, and not %s", strings.Join(def.Served(), ", "), version)}}
	}
	if sub := def.Version(version).Subresources; sub != nil && sub.Status != nil {
		obj = obj.Without(object.Keys("status"))
	}
	schema := def.Schema(version)
	pruned := schema.Prune(obj)
	for _, lost := range object.Missing(compare.Content(obj), pruned) {
		path := lost.Path
		for len(path) > 1 && !schema.Has(path[:len(path)-1]) {
			path = path[:len(path)-1]
		}
		if unknown := (problem{path, "the schema has no such field"}); lost.Value != nil && (problems == nil || !slices.Equal(problems[len(problems)-1].path, path)) {
			problems = append(problems, unknown)
		}
	}
	for _, failure := range schema.Validate(ctx, schema.Default(pruned)) {
		path, _ := object.ParsePath("." + failure.Field) // It is the whole object if it is no path.
		// Flux and envsubst fill such a value in later.
		value, _ := obj.Get(path)
		if text, _ := value.(string); !strings.Contains(text, "${") && !strings.Contains(failure.Detail, "some validation rules were not checked") {
			problems = append(problems, problem{path, describe(failure)})
		}
	}
	return problems
}

func describe(failure *field.Error) string {
	if failure.Detail == "" {
		return strings.ToLower(failure.Type.String())
	}
	return strings.TrimPrefix(failure.Detail, failure.Field+" in body ")
}
