package state

import (
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
)

func parsed(t *testing.T, text string) object.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	if err != nil {
		t.Fatal(err)
	}
	obj, err := object.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestWhatAnUndoRevertsAndWhatItLeaves(t *testing.T) {
	for name, test := range map[string]struct {
		// writes holds the records of one step and object, each "before -> after".
		writes          []string
		now, want, left string
	}{
		"a changed, an added and a removed field": {[]string{"a: 1, b: 2 -> a: 3, c: 4"}, "a: 3, c: 4", "a: 1, b: 2", ""},
		"values that look like none":              {[]string{`a: false, b: 0, c: "", d: null, e: {}, f: [] -> `}, "", `a: false, b: 0, c: "", d: null, e: {}, f: []`, ""},
		"an empty value that was added":           {[]string{` -> a: {}, b: [], c: ""`}, `a: {}, b: [], c: ""`, "", ""},
		"a large integer and an odd key":          {[]string{`'a."b': 9007199254740993 -> 'a."b': 1`}, `'a."b': 1`, `'a."b': 9007199254740993`, ""},
		"a write that never landed":               {[]string{"a: 1 -> b: 1"}, "a: 1", "a: 1", ""},
		"someone's other field":                   {[]string{"a: 1 -> a: 2"}, "a: 2, b: 3", "a: 1, b: 3", ""},
		"a field changed since":                   {[]string{"a: 1, b: 1 -> a: 2, b: 2"}, "a: 3, b: 2", "a: 3, b: 1", ".a"},
		"a field removed since":                   {[]string{"a: 1 -> a: 2"}, "", "", ".a"},
		"a field set again since":                 {[]string{"a: 1 -> "}, "a: 2", "a: 2", ".a"},
		"someone's key in a map that was added":   {[]string{" -> m: {a: 1}"}, "m: {a: 1, b: 2}", "m: {b: 2}", ""},
		"a list that lost an item":                {[]string{"l: [a, b] -> l: [b]"}, "l: [b]", "l: [a, b]", ""},
		"a list that has grown since":             {[]string{"l: [a, b] -> l: [b]"}, "l: [b, c]", "l: [b, c]", ".l"},
		"an item that has gone since":             {[]string{"l: [{p: 1}] -> l: [{}]"}, "l: []", "l: []", ".l[0].p"},
		"an item whose place another took": {
			[]string{"l: [{name: a}, {name: b, p: 8}] -> l: [{name: a, p: 8}, {name: b, p: 8}]"},
			"l: [{name: b, p: 8}, {name: a, p: 8}]", "l: [{name: b, p: 8}, {name: a, p: 8}]", ".l[0].p",
		},
		"a write that was tried twice":   {[]string{"a: 1 -> a: 2", "a: 1 -> a: 2"}, "a: 2", "a: 1", ""},
		"a write that lost a conflict":   {[]string{"a: 1 -> a: 2", "a: 5 -> a: 2"}, "a: 2", "a: 5", ""},
		"two writes that both landed":    {[]string{"a: 1 -> a: 2", "a: 2 -> a: 3"}, "a: 3", "a: 1", ""},
		"two writes, reverted already":   {[]string{"a: 1 -> a: 2", "a: 2 -> a: 3"}, "a: 1", "a: 1", ""},
		"two writes, and a change since": {[]string{"a: 1 -> a: 2", "a: 2 -> a: 3"}, "a: 4", "a: 4", ".a"},
	} {
		t.Run(name, func(t *testing.T) {
			var fields []FieldEdit
			for _, write := range test.writes {
				before, after, _ := strings.Cut(write, " -> ")
				var stored Edit
				if err := kjson.Unmarshal(object.JSON(editOf(Edit{}, object.Mutation{Before: parsed(t, before), After: parsed(t, after)})), &stored); err != nil {
					t.Fatal(err)
				}
				fields = joinFields(fields, stored.Fields)
			}
			got, left := Reverted(parsed(t, test.now), fields)
			if !object.Equal(got, parsed(t, test.want)) || strings.Join(left, " ") != test.left {
				t.Errorf("got %s and left %q, want {%s} and %q", object.JSON(got), left, test.want, test.left)
			}
		})
	}
}
