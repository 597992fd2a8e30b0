package store

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func TestAnEditMayRemoveOnlyWhatTheOtherVersionDoesNotNeed(t *testing.T) {
	a, b, c := object.Keys("a"), object.Keys("b"), object.Keys("c")
	// It sets c to a, or else to b, and removes those two.
	edit := func(_ context.Context, obj object.Object) (object.Object, error) {
		for _, source := range []object.Path{a, b, c} {
			if value, found := obj.Get(source); found {
				return obj.With(c, value).Without(a).Without(b), nil
			}
		}
		return nil, fault.Refusedf("there is no value")
	}
	for name, test := range map[string]struct {
		matched, view string
		removed       []object.Path
		want          string
	}{
		"conversion carries the value":           {"a: 1", "c: 1", []object.Path{a}, "[]"},
		"it has another value":                   {"a: 1", "c: 2", []object.Path{a}, "would not set .c"},
		"it respells a value that it must keep":  {"a: 1", "c: one", nil, "[]"},
		"a false is lost":                        {"a: false, c: true", "c: true", []object.Path{a}, "would not set .c"},
		"either of two fields would do":          {"a: 1, b: 1, c: 2", "c: 2", []object.Path{a, b}, "would not set .c"},
		"one is carried, and one is just to go":  {"a: 1, b: 2", "c: 1", []object.Path{a, b}, "[{.b 2}]"},
		"the view shows all that the edit needs": {"a: 1", "a: 1", []object.Path{a}, "[]"},
	} {
		edited := func(text string) object.Mutation {
			before := literal.FromYAML(t, object.Decode, "{"+text+"}")
			after, err := edit(t.Context(), before)
			if err != nil {
				t.Fatal(err)
			}
			return object.Mutation{Before: before, After: after}
		}
		hidden, err := Mutator{Convert: edit, Removed: test.removed}.hiddenRemovals(t.Context(), edited(test.matched), edited(test.view))
		got := fmt.Sprint(hidden.Leaves)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
