package kit

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

// This file has the API server judge ownership: a manager's next apply must do the same before and after a command.

// Apply is one server-side apply, without force.
type Apply struct {
	What, Manager string
	Manifest      object.Object
	// LeftOut is the place that the manifest no longer has, if any.
	LeftOut object.Path
}

const another = "another"

// NextApplies returns, for each field of a manifest, its manager's apply with the field left out and with it changed,
// and another manager's with it changed. It passes over the fields in seen, and adds the others to it.
func NextApplies(manager string, manifest object.Object, schema *crd.Schema, seen map[string]bool) []Apply {
	applies := []Apply{{"nothing is changed", manager, manifest, nil}}
	for _, leaf := range object.Leaves(nil, compare.Content(manifest)) {
		for end := 2; end <= len(leaf.Path); end++ {
			place := leaf.Path[:end]
			pattern := schema.Pattern(place).String()
			if seen[pattern] {
				continue
			}
			seen[pattern] = true
			if !schema.Requires(place) {
				applies = append(applies, Apply{fmt.Sprint(place, " is left out"), manager, without(manifest, place), place})
			}
			others := schema.Others(leaf)
			if end < len(leaf.Path) || len(others) == 0 {
				continue
			}
			changed := manifest.With(place, others[0])
			applies = append(applies, Apply{fmt.Sprint(place, " is changed"), manager, changed, nil})
			// A webhook may leave out a false, and to remove a field is no conflict.
			if !object.IsEmpty(others[0], object.OmitEmpty) {
				applies = append(applies, Apply{fmt.Sprint(place, " is changed by another manager"), another, changed, nil})
			}
		}
	}
	return applies
}

// without removes a field as a person would, along with the parents that this leaves empty.
func without(manifest object.Object, place object.Path) object.Object {
	manifest = manifest.Without(place)
	if parent, _ := manifest.Get(place[:len(place)-1]); len(place) > 2 && object.IsEmpty(parent, object.EmptyCollection) {
		return without(manifest, place[:len(place)-1])
	}
	return manifest
}

// Oracle holds what some applies would do.
type Oracle struct {
	env      *testenv.Env
	applies  []Apply
	outcomes []object.Object
	// Normal, if set, is applied to each outcome before it is compared. An apply at another version than its
	// manager's entry passes through the webhook once more, which may respell values and fill in defaults.
	Normal func(object.Object) object.Object
}

// AskOracle sends each apply as a dry-run.
func AskOracle(t *testing.T, env *testenv.Env, applies []Apply) Oracle {
	t.Helper()
	oracle := Oracle{env: env, applies: applies}
	for _, apply := range applies {
		path, err := env.Path(t.Context(), apply.Manifest)
		if err != nil {
			t.Fatal(err)
		}
		answer, err := env.Do(t.Context(), http.MethodPatch, path+"?dryRun=All&fieldManager="+apply.Manager,
			"application/apply-patch+yaml", object.JSON(apply.Manifest))
		outcome := object.Object{"refused": string(apierrors.ReasonForError(err))}
		if err == nil {
			if outcome, err = object.Decode(answer); err != nil {
				t.Fatal(err)
			}
		}
		oracle.outcomes = append(oracle.outcomes, outcome)
	}
	return oracle
}

// Difference is an apply that would now do something else, in some places of its outcome.
type Difference struct {
	Apply
	Leaves []object.Leaf
	what   string
}

func (d Difference) String() string {
	return fmt.Sprintf("%s at %s, if %s: %s", d.Manifest, d.Manifest.APIVersion(), d.What, d.what)
}

// Differences asks again, and returns each apply that would now do something else.
// One that was not valid before does not count, nor does a conflict for another manager where there was none.
func (o Oracle) Differences(t *testing.T) (differences []Difference) {
	t.Helper()
	for i, now := range AskOracle(t, o.env, o.applies).outcomes {
		before, apply := o.outcomes[i], o.applies[i]
		if conflicted := before["refused"] == "Conflict"; !conflicted && (before["refused"] != nil || apply.Manager == another) {
			continue
		}
		before, now = o.content(before), o.content(now)
		if apply.Manager == another && object.Equal(now, o.content(o.env.Get(apply.Manifest))) { // No version keeps that change.
			continue
		}
		lacks, gains := object.Missing(before, now), object.Missing(now, before)
		// Across versions, the server can fail to remove what is left out. It is no fault if it now succeeds.
		lacks = slices.DeleteFunc(lacks, func(leaf object.Leaf) bool { return apply.LeftOut != nil && leaf.Path.HasPrefix(apply.LeftOut) })
		if len(lacks)+len(gains) > 0 {
			what := fmt.Sprintf("it lacks [%s], and has [%s]", compare.Paths(lacks), compare.Paths(gains))
			if before["refused"] != nil || now["refused"] != nil {
				what = fmt.Sprintf("the refusal was %v, and is %v", before["refused"], now["refused"])
			}
			differences = append(differences, Difference{apply, slices.Concat(lacks, gains), what})
		}
	}
	return differences
}

func (o Oracle) content(outcome object.Object) object.Object {
	if o.Normal != nil && outcome["refused"] == nil {
		outcome = o.Normal(outcome)
	}
	return compare.Content(outcome)
}

// WantSame fails the test for each difference.
func (o Oracle) WantSame(t *testing.T) {
	t.Helper()
	for _, difference := range o.Differences(t) {
		t.Error(difference)
	}
}
