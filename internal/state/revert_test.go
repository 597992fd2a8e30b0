package state

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func parsed(t *testing.T, text string) object.Object {
	t.Helper()
	return literal.FromYAML(t, object.Decode, "{"+text+"}")
}

func noSchema(object.Path) object.ListType { return object.ListType{} }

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
		"a list that has grown since":             {[]string{"l: [a, b] -> l: [b]"}, "l: [b, c]", "l: [a, b, c]", ""},
		"an item that has gone since":             {[]string{"l: [{p: 1}] -> l: [{}]"}, "l: []", "l: []", ".l[0].p"},
		"an item whose place another took": {
			[]string{"l: [{name: a}, {name: b, p: 8}] -> l: [{name: a, p: 8}, {name: b, p: 8}]"},
			"l: [{name: b, p: 8}, {name: a, p: 8}]", "l: [{name: b, p: 8}, {name: a}]", "",
		},
		"an item that moved between two attempts": {
			[]string{"l: [{name: a, p: 1}] -> l: [{name: a, p: 8}]", "l: [{name: b, p: 1}, {name: a, p: 8}] -> l: [{name: b, p: 8}, {name: a, p: 8}]"},
			"l: [{name: b, p: 8}, {name: a, p: 8}]", "l: [{name: b, p: 1}, {name: a, p: 1}]", "",
		},
		"an item in front that looks like the migrated one": {
			[]string{"l: [{port: 80}] -> l: [{port: 80, from: gw}]"},
			"l: [{port: 5432, from: gw}, {port: 80, from: gw}]", "l: [{port: 5432, from: gw}, {port: 80}]", "",
		},
		"an item with no name that was replaced": {
			[]string{"l: [{port: 80, type: allow}] -> l: [{port: 80, type: allow, from: gw}]"},
			"l: [{port: 5432, type: allow, from: gw}]", "l: [{port: 5432, type: allow, from: gw}]", ".l[0].from",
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
			got, left := Reverted(parsed(t, test.now), Reversals(edits)[0].Fields[""], noSchema)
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
		"two identical steps": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}, {2, "a", "x: 3 -> x: 2"}}, "x: 2", "x: 1",
		},
		"a step inserted at the index of another, with no hashes": {
			[]line{{0, "", "x: 1 -> x: 2"}, {1, "", "x: 2 -> x: 3"}, {0, "", "x: 3 -> x: 4"}}, "x: 4", "x: 1",
		},
		"a second run of the whole migration": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}, {0, "a", "x: 3 -> x: 2"}, {1, "b", "x: 2 -> x: 3"}}, "x: 3", "x: 1",
		},
		"a step corrected after its write was refused and someone else's landed": {
			[]line{{0, "a", "x: 1 -> x: 2"}, {0, "corrected", "x: 5 -> x: 3"}}, "x: 3", "x: 5",
		},
		"a field that is back at its first value because its map was replaced": {
			[]line{{0, "a", "m: {x: 1} -> m: {x: 2}"}, {1, "b", "m: {x: 2} -> "}, {2, "c", " -> m: {x: 1}"}, {3, "d", "m: {x: 1} -> m: {x: 3}"}},
			"m: {x: 3}", "m: {x: 1}",
		},
		"a list and its item's field, written again after a killed undo": {
			[]line{{0, "a", " -> l: [{name: a}]"}, {1, "b", "l: [{name: a}] -> l: [{name: a, p: 1}]"},
				{0, "a", " -> l: [{name: a}]"}, {1, "b", "l: [{name: a}] -> l: [{name: a, p: 1}]"}},
			"l: [{name: a, p: 1}]", "",
		},
		"a field and then its map, removed again after a killed undo": {
			[]line{{0, "a", "m: {x: 1} -> m: {}"}, {1, "b", "m: {} -> "}, {0, "a", "m: {x: 1} -> m: {}"}, {1, "b", "m: {} -> "}},
			"", "m: {x: 1}",
		},
		"a list written again after a write in one of its items was refused": {
			[]line{{0, "a", "l: [{p: 1}, x] -> l: [{p: 1}]"}, {1, "b", "l: [{p: 1}] -> l: [{p: 2}]"},
				{0, "new", "l: [{p: 1}] -> l: [{p: 1}, z]"}, {2, "b", "l: [{p: 1}, z] -> l: [{p: 2}, z]"}},
			"l: [{p: 2}, z]", "l: [{p: 1}, x]",
		},
		"a map that identical steps removed before and after someone made it again": {
			[]line{{0, "a", "m: {x: 1} -> "}, {2, "a", "m: {z: 1} -> "}}, "", "m: {x: 1, z: 1}",
		},
		"a field and then its map, removed again after someone set them again": {
			[]line{{0, "a", "m: {x: 1} -> m: {}"}, {1, "b", "m: {} -> "}, {0, "a", "m: {x: 2} -> m: {}"}, {1, "b", "m: {} -> "}},
			"", "m: {x: 2}",
		},
		"a map that became a string, again after a killed undo": {
			[]line{{0, "a", "m: {} -> m: {x: 2}"}, {1, "b", "m: {x: 2} -> m: s"}, {0, "a", "m: {} -> m: {x: 2}"}, {1, "b", "m: {x: 2} -> m: s"}},
			"m: s", "m: {}",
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
		for _, r := range Reversals(edits) {
			var left []string
			if obj, left = Reverted(obj, r.Fields[""], noSchema); len(left) > 0 {
				t.Errorf("%s: step %d leaves %v", name, r.Step, left)
			}
		}
		if !object.Equal(obj, parsed(t, test.want)) {
			t.Errorf("%s: got %s, want {%s}", name, object.JSON(obj), test.want)
		}
	}
}

func TestAnUndoLeavesALaterChangeToTheValueOfARefusedWrite(t *testing.T) {
	line := func(hash, after string) Edit {
		return editOf(Edit{Hash: hash}, object.Mutation{Before: parsed(t, "x: 1"), After: parsed(t, after)})
	}
	obj := parsed(t, "x: 2")
	for _, r := range Reversals([]Edit{line("refused", "x: 2"), line("corrected", "x: 3")}) {
		obj, _ = Reverted(obj, r.Fields[""], noSchema)
	}
	if !object.Equal(obj, parsed(t, "x: 2")) {
		t.Errorf("got %s, want it as it was", object.JSON(obj))
	}
}

func TestAnUndoThatTheFirstReleaseBeganGoesOnFromItsCount(t *testing.T) {
	list := Reversals([]Edit{{Step: 0, Kind: "A"}, {Step: 1, Kind: "A"}, {Step: 0, Kind: "B"}, {Step: 0, Kind: "A"}})
	for _, c := range []struct {
		entry Entry
		want  string
	}{
		{Entry{}, "0A 0B 1A 0A "},
		{Entry{Reversed: 3}, "0A "},
		{Entry{Reverted: 1}, "0A 0B 0A "},
		{Entry{Reverted: 2}, "0A 0A "},
		{Entry{Reverted: 1, Reversed: 1}, "0B 0A "},
		{Entry{Reverted: 9, Reversed: 9}, ""},
	} {
		got := ""
		for _, r := range c.entry.Unreverted(list) {
			got += fmt.Sprint(r.Step, r.Kind, " ")
		}
		if got != c.want {
			t.Errorf("reverted %d, reversed %d: left %q, want %q", c.entry.Reverted, c.entry.Reversed, got, c.want)
		}
	}
}

// Steps write at random to fields and to the map above them, and some writes are recorded twice.
func TestAnUndoRestoresTheObjectAfterAnyHistoryOfItsOwn(t *testing.T) {
	paths := []object.Path{object.Keys("x"), object.Keys("m"), object.Keys("m", "x"), object.Keys("m", "w")}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		original := parsed(t, "x: 0, m: {x: 0}")
		obj, edits := original, []Edit{}
		for range 1 + random.IntN(6) {
			path := paths[random.IntN(len(paths))]
			var after object.Object
			switch value := any(int64(random.IntN(3))); {
			case random.IntN(4) == 0:
				after = obj.Without(path)
			case path.String() == ".m":
				after = obj.With(path, map[string]any{"x": value})
			default:
				after = obj.With(path, value)
			}
			line := editOf(Edit{Step: len(edits), Hash: fmt.Sprint(len(edits))}, object.Mutation{Before: obj, After: after})
			if edits = append(edits, line); random.IntN(4) == 0 { // Its first try lost a conflict over something else.
				edits = append(edits, line)
			}
			obj = after
		}
		for _, r := range Reversals(edits) {
			var left []string
			if obj, left = Reverted(obj, r.Fields[""], noSchema); len(left) > 0 {
				t.Fatalf("seed %d: step %d leaves %v of %s", seed, r.Step, left, object.JSON(edits))
			}
		}
		if !object.Equal(obj, original) {
			t.Fatalf("seed %d: got %s after undoing %s", seed, object.JSON(obj), object.JSON(edits))
		}
	}
}
