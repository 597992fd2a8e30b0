package verify

import (
	"context"
	"fmt"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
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
// and so no object can be read as it is stored. It converts generated objects there and back, and returns one
// leaf for each field that was lost. It fails if the webhook accepted too little of them to prove anything.
func Unserved(ctx context.Context, hook *webhook.Client, def *crd.Definition, from, to string, rules compare.Tolerance) ([]object.Leaf, error) {
	if !def.Lists(from) {
		return nil, fault.Refusedf("CRD %s no longer has the schema of %s, so its conversion cannot be tried", def.Name, from)
	}
	if rules.Schema == nil {
		rules.Schema = def.Schema(from)
	}
	route := &direct{def: def, hook: hook}
	walk := explorer{source: newSource(generate.New(def, from, 0), namespaceFor(def, "default")), tries: directTries}
	var lost, unlikely []object.Leaf
	seen := map[string]bool{}
	walk.try = func(obj object.Object) error {
		t, err := route.roundTrip(ctx, obj, to)
		if err != nil {
			return forGenerated(err)
		}
		walk.Mark(walk.exercised, obj)
		for _, leaf := range rules.Stored(obj, t.converted, def.Schema(from).Default(t.back)) {
			// No real object need have such a value.
			now, _ := t.back.Get(leaf.Path)
			if isRounded(leaf, now) || leaf.Path[len(leaf.Path)-1].Key == generate.FreeKey {
				unlikely = append(unlikely, leaf)
				continue
			}
			if pattern := walk.Pattern(leaf.Path).String(); !seen[pattern] {
				// Our own keys mean nothing to the user: what is lost is any label, or any annotation.
				if last := len(leaf.Path) - 1; leaf.Path[last].Key == canary {
					leaf.Path = leaf.Path[:last]
				}
				seen[pattern], lost = true, append(lost, leaf)
			}
		}
		return nil
	}
	if err := walk.explore(); err != nil {
		return nil, fmt.Errorf("converting a generated %s from %s to %s and back: %w", def.Spec.Names.Kind, from, to, err)
	}
	fields := len(walk.Fields())
	if len(lost) == 0 && (len(walk.accepted) == 0 || 100*len(walk.exercised) < enoughPercent*fields) {
		cause := "no generated object passes the schema's rules with the others"
		if walk.rejection != nil {
			cause = walk.rejection.Error()
		}
		return nil, fault.Refusedf("only %d of the %s of %s could be sent through the webhook, too few to show that it loses nothing (%s)",
			len(walk.exercised), fault.Count(fields, "field"), from, cause)
	}
	if len(lost) == 0 && len(unlikely) > 0 {
		return nil, fault.Refusedf("it drops unknown keys or rounds integers above 2^53, as at %s, which matters only if an object has such", unlikely[0].Path.Pattern())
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
