package state

import (
	"slices"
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
			var edits []Edit
			for _, write := range test.writes {
				before, after, _ := strings.Cut(write, " -> ")
				var stored Edit
				if err := kjson.Unmarshal(object.JSON(editOf(Edit{Hash: "a"}, object.Mutation{Before: parsed(t, before), After: parsed(t, after)})), &stored); err != nil {
					t.Fatal(err)
				}
				edits = append(edits, stored)
			}
			got, left := Reverted(parsed(t, test.now), Reversals(edits, false)[0].Fields[""])
			if !object.Equal(got, parsed(t, test.want)) || strings.Join(left, " ") != test.left {
				t.Errorf("got %s and left %q, want {%s} and %q", object.JSON(got), left, test.want, test.left)
			}
		})
	}
}

func TestAnUndoFollowsTheOrderOfWriting(t *testing.T) {
	type line struct {
		index       int
		hash, write string
	}
	for name, test := range map[string]struct {
		lines     []line
		now, want string
	}{
		"a step inserted before one that is done": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}, {0, "new", "x: 3 -> x: 4"}}, "x: 4", "x: 1",
		},
		"the same, as the first release recorded it": {
			[]line{{1, "", "x: 1 -> w: 1"}, {0, "", "w: 1 -> z: 1"}}, "z: 1", "x: 1",
		},
		"a step that moved between its two tries": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {0, "new", "x: 1 -> x: 5"}, {1, "a", "x: 5 -> x: 2"}}, "x: 2", "x: 1",
		},
		"a run after an undo that was killed": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}, {0, "a", "x: 1 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}}, "x: 3", "x: 1",
		},
	} {
		var edits []Edit
		for _, l := range test.lines {
			before, after, _ := strings.Cut(l.write, " -> ")
			edits = append(edits, editOf(Edit{Step: l.index, Hash: l.hash}, object.Mutation{Before: parsed(t, before), After: parsed(t, after)}))
		}
		obj := parsed(t, test.now)
		for _, r := range Reversals(edits, false) {
			var left []string
			if obj, left = Reverted(obj, r.Fields[""]); len(left) > 0 {
				t.Errorf("%s: step %d leaves %v", name, r.Step, left)
			}
		}
		if !object.Equal(obj, parsed(t, test.want)) {
			t.Errorf("%s: got %s, want {%s}", name, object.JSON(obj), test.want)
		}
	}
}

func TestAnUndoThatTheFirstReleaseBeganKeepsItsOrder(t *testing.T) {
	var got []int
	for _, r := range Reversals([]Edit{{Step: 1, Kind: "A"}, {Step: 0, Kind: "A"}, {Step: 1, Kind: "A"}}, true) {
		got = append(got, r.Step, r.Records)
	}
	if want := []int{1, 2, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("steps and their lines are %v, want %v", got, want)
	}
}
