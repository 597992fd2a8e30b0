package spec

import (
	"slices"
	"strings"
	"testing"
)

func hashes(t *testing.T, content string) (list []string) {
	t.Helper()
	for _, step := range load(t, content).Steps {
		list = append(list, step.Hash)
	}
	return list
}

func TestWhatCountsForAHash(t *testing.T) {
	const (
		calling = "steps: [{" + pods + ", edit: [jq: .a = two]}]\n"
		defs    = "defs: 'def one: 1; def two: one + one; def other: 3;'\n"
	)
	move := func(kind string) string {
		return "- {match: {apiVersion: a.io/v1, kind: " + kind + "}, move: {apiVersion: b.io/v1, kind: " + kind + "}}\n"
	}
	for name, c := range map[string]struct {
		a, b string
		same bool
	}{
		"a name":                    {minimal, minimal + "    name: clean up\n", true},
		"defs that are not called":  {minimal, minimal + defs, true},
		"a list in place of copies": {"steps:\n" + move("A") + move("B"), "steps: [{match: {apiVersion: a.io/v1, kind: [A, B]}, move: {apiVersion: b.io/v1}}]", true},
		"the layout of a def":       {calling + defs, calling + strings.Replace(defs, "one + one", "one+one", 1), true},
		"another def":               {calling + defs, calling + strings.Replace(defs, "3", "4", 1), true},
		"a def that a def calls":    {calling + defs, calling + strings.Replace(defs, "1", "2", 1), false},
	} {
		if a, b := hashes(t, c.a), hashes(t, c.b); slices.Equal(a, b) != c.same {
			t.Errorf("%s: the hashes are %v and %v", name, a, b)
		}
	}
}

func TestOnlyAStepThatCallsADefReadsWhatThatReads(t *testing.T) {
	m := load(t, `defs: 'def settings: lookup("v1"; "ConfigMap"; "a"; "b"); def size: settings.data.size;'`+
		"\nsteps: [{"+pods+", edit: [jq: .a = size]}, {"+pods+", edit: [jq: .a = 1]}, {"+pods+", edit: [jq: 'def size: 1; .a = size']}]")
	for i, want := range []int{1, 0, 0} {
		if got := m.Steps[i].Reads; len(got) != want {
			t.Errorf("step %d reads %v", i, got)
		}
	}
}

func TestFaultsOfNamesKindsDefsAndItemRenames(t *testing.T) {
	step := func(kind, verb string) string {
		return "steps:\n- match: {apiVersion: a.io/v1, kind: " + kind + "}\n  " + verb
	}
	for content, want := range map[string]string{
		step("[]", "delete: {}"):                                        ":2: kind is an empty list",
		step("[A, A]", "delete: {}"):                                    ":2: kind lists A twice",
		step("[A, [B]]", "delete: {}"):                                  ":2: kind must be a string",
		step("[A, B]", "move: {apiVersion: b.io/v1, kind: A}"):          ":3: the match lists several kinds",
		step("[A, B]", "move: {apiVersion: a.io/v2}"):                   ":3: move must go to another group or kind",
		step("A", "edit: [rename: {from: '.a[]', to: '.b[]'}]"):         ":3: rename: .a[] names whole items",
		step("A", "edit: [rename: {from: '.a[].b[].c', to: '.a[].c'}]"): "same number",
		minimal + "    name: ''":                                        ":4: name: it must be one line",
		minimal + "defs: .a":                                            ":4: defs: it must hold definitions",
		minimal + "defs: 'def a: b;'":                                   ":4: defs: function not defined: b",
		minimal + "defs: 'def a: env;'":                                 ":4: defs: env is not available",
		minimal + "defs: |\n  def a: 1;\n  def b: (;\n":                 ":6: defs:",
	} {
		if _, err := Load(files("1_a.yaml", content), "", Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for\n%s", err, want, content)
		}
	}
}
