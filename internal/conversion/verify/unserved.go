package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	// directTries bounds the smaller objects that are sent straight to a webhook, for each pair of versions.
	directTries = 400
	// enoughPercent is the share of a schema's fields that must pass for Unserved to vouch for a webhook.
	enoughPercent = 90
)

// Unserved says what storing objects of version from as version to would lose, where from is no longer served
// and so no object can be read as it is stored. It converts generated objects, and returns each change that is not
// accepted. It fails if the webhook took too little of them to prove anything.
func Unserved(ctx context.Context, hook *webhook.Client, def *crd.Definition, from, to string,
	rules compare.Tolerance, accepted verdict.Accepted,
) ([]verdict.Change, error) {
	if !def.Lists(from) {
		return nil, fault.Refusedf("CRD %s no longer has the schema of %s, so its conversion cannot be tried", def.Name, from)
	}
	if rules.Schema == nil {
		rules.Schema = def.Schema(from)
	}
	route := &direct{def: def, hook: hook}
	walk := explorer{source: newSource(generate.New(def, from, 0), namespaceFor(def, "default")), tries: directTries}
	var lost, unlikely []verdict.Change
	known := judged{}
	walk.try = func(obj object.Object) error {
		t, err := route.roundTrip(ctx, obj, to)
		if err != nil {
			return forGenerated(err)
		}
		walk.Mark(walk.exercised, obj)
		t.back = def.Schema(from).Default(t.back)
		j := judge{roundTrip: t, def: def, origin: fromSchema, rules: rules}
		trip := j.trip()
		trip.Probe, trip.Rewritten = t.probe, false
		verdicts, err := trip.Judge(slices.DeleteFunc(rules.Lost(obj, t.converted), func(leaf object.Leaf) bool { return known.knows(j, leaf) }))
		known.add(j, verdicts)
		for _, change := range verdicts.Changes {
			switch general := j.general(change); {
			case accepted.Covers(general):
			case isRounded(change) || change.Place[len(change.Place)-1].Key == generate.FreeKey: // No real object need have such a value.
				unlikely = append(unlikely, change)
			default:
				lost = append(lost, general)
			}
		}
		return err
	}
	if err := walk.explore(); err != nil {
		return nil, fmt.Errorf("converting a generated %s from %s to %s and back: %w", def.Spec.Names.Kind, from, to, err)
	}
	coverage := walk.Coverage(walk.exercised)
	fields, passed := coverage.Fields, coverage.Fields-len(coverage.Missed)
	if len(lost) == 0 && (len(walk.accepted) == 0 || 100*passed < enoughPercent*fields) {
		cause := "no generated object passes the schema's rules with the others"
		if walk.rejection != nil {
			cause = walk.rejection.Error()
		}
		return nil, fault.Refusedf("only %d of the %s of %s could be sent through the webhook, too few to show that it loses nothing (%s)",
			passed, fault.Count(fields, "field"), from, cause)
	}
	if len(lost) == 0 && len(unlikely) > 0 {
		return nil, fault.Refusedf("it drops unknown keys or rounds integers above 2^53, as at %s, which matters only if an object has such", unlikely[0].Path)
	}
	return lost, nil
}

// namespaceFor returns the namespace, or none if the kind has no namespaces.
func namespaceFor(def *crd.Definition, namespace string) string {
	if !kube.ResourceOf(def, def.Storage()).Namespaced {
		return ""
	}
	return namespace
}
