package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

const header = "apiVersion: v1\nkind: Widget\nmetadata: {name: w}\n"

func parse(t testing.TB, name, content string) *yamlfile.File {
	t.Helper()
	file, err := yamlfile.Parse(name, []byte(content))
	if err != nil || len(file.Objects) == 0 {
		t.Fatalf("no objects in %q: %v", content, err)
	}
	return file
}

func rewrite(t testing.TB, file *yamlfile.File, changes map[int]yamlfile.Change) string {
	t.Helper()
	result, err := file.Rewrite(changes, yamlfile.Hints{})
	if err != nil || len(result.Reformatted) > 0 {
		t.Fatalf("reformatted %v, error %v, rewriting\n%s\nwith %s", result.Reformatted, err, file.Data, object.JSON(changes))
	}
	return string(result.Data)
}

func named(name string) object.Object {
	return object.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name}}
}

// Each case asks for the values of its wanted text, and must get that very text.
func TestAnEditChangesOnlyItsOwnLines(t *testing.T) {
	for name, c := range map[string][2]string{
		"a scalar keeps its quotes and comment": {"a:   'x'  # why\n\nb: \"x\"\nc: x\n", "a:   'y'  # why\n\nb: \"y\"\nc: z\n"},
		"a renamed key stays in place":          {"spec:\n  # about\n  size: 0x10 # max\n  z: 1\n", "spec:\n  # about\n  replicas: 0x10 # max\n  z: 1\n"},
		"a renamed map with a changed value":    {"old:\n  b: 1 # one\n  a: 2\n  c: 3\nz: 1\n", "new:\n  b: 1 # one\n  a: 2\n  c: 4\nz: 1\n"},
		"a moved key takes its comments": {
			"spec:\n  # on disk\n  tolerations:\n  - key: 'disk' # ssd\n  z: 1\n",
			"spec:\n  pod:\n    # on disk\n    tolerations:\n    - key: 'disk' # ssd\n  z: 1\n"},
		"a removed item":           {"l:\n  - a # 1\n\n  # keep\n  - b # 2\n  - c # 3\n", "l:\n  - a # 1\n\n  # keep\n  - c # 3\n"},
		"a changed item":           {"l:\n- a # 1\n- b # 2\n", "l:\n- x # 1\n- b # 2\n"},
		"reordered items":          {"l:\n# A\n- a\n# B\n- b\n", "l:\n# B\n- b\n# A\n- a\n"},
		"the first key of an item": {"l:\n- a: 1\n  b: 'x'\n- - p\n  - q\n", "l:\n- b: 'x'\n- - q\n"},
		"one item goes and one changes": {
			"l:\n- name: a\n  v: 1 # A\n- name: b\n  v: 2 # B\n", "l:\n- name: b\n  v: 3 # B\n"},
		"the last item":      {"l: # none left\n- a\nm:\n  k: v\n", "l: [] # none left\nm: {}\n"},
		"an empty map fills": {"m: {} # later\nn1:\n", "m: # later\n  k: v\nn1: 1\n"},
		"new text follows the file": {
			"m:\n    l:\n        - a\n        # - b\n", "m:\n    l:\n        - a\n        # - b\n    new:\n        l:\n            - name: x\n              a: 1\n"},
		"flow stays flow":       {"m: { a: 1, b: [x, z], c: 3 } # c\n", "m: { a: 1, b: [z, \"p,q\"], d: {e: f} } # c\n"},
		"flow on several lines": {"l: [\n  a, # A\n  b, # B\n  c # C\n]\n", "l: [\n  a, # A\n  c, # C\n  d\n]\n"},
		"a literal block":       {"s: | # conf\n    a\n    b\n\nz: 1\n", "s: | # conf\n    a\n    c\n    d\n\nz: 1\n"},
		"a folded block":        {"s: >-\n  one two\n  three four\n", "s: >-\n  one 2\n  three four\n"},
		"after a kept block":    {"s: |+\n  a\n\n", "s: |+\n  a\n\nz: 1\n"},
		"new lines of text":     {"a: 1\n", "a: 1\ns: |\n  x\n\n  y\nt: |2-\n   x\n  y\n"},
		"text above a comment":  {"a: 1\n   # deep\n", "a: \"x\\ny\\n\"\n   # deep\n"},
		"strings that would be misread": {"l:\n- a\n",
			"l:\n- a\n- \"on\"\n- \"y\"\n- \"1.10\"\n- \"0o17\"\n- \"1e3\"\n- \"12:30\"\n- \"2024-01-02\"\n- \"\"\n- \"~\"\n- \"a: b\"\n- 1m0s\n- --flag\n"},
		"keys that kubectl reads as booleans": {"m:\n  on: yes\n  k: 1\n", "m:\n  on: yes\n  k: 2\n"},
		"an alias keeps the old value":        {"a: &x\n  k: 1\nb: *x # same\n", "a: &x\n  k: 2\nb: # same\n  k: 1\n"},
		"an alias that changes alike stays":   {"a: &x\n  k: 1\nb: *x\n", "a: &x\n  k: 2\nb: *x\n"},
		"an anchor goes":                      {"a: &x 1\nb: [*x]\n", "b: [1]\n"},
		"a merge is overridden":               {"a: &x {k: 1, j: 2}\nb:\n  <<: *x\n", "a: &x {k: 1, j: 2}\nb:\n  <<: *x\n  k: 5\n"},
		"a merged key goes":                   {"a: &x {k: 1, j: 2}\nb:\n  <<: *x\n  z: 3\n", "a: &x {k: 1, j: 2}\nb:\n  z: 3\n  j: 2\n"},
		"a long key":                          {"m:\n  ? long\n  : a: 1\n    b: 2\n", "m:\n  ? long\n  : b: 3\n"},
		"a tag":                               {"a: !!str 1\nb: 1\n", "a: !!str 1\nb: 2\n"},
		"wide characters":                     {"é: {ü: 日本, b: 1}\n", "é: {ü: 日本, b: 2}\n"},
		"large integers":                      {"a: 9007199254740993\n", "a: 9007199254740992\n"},
		"mixed line ends":                     {"a: 1\r\nb: 2\nc: 3\r\n", "a: 5\r\nb: 2\nc: 3\r\nd: 4\r\n"},
		"no final newline":                    {"a: 1", "a: 1\nb: 2"},
		"a block needs its newline":           {"a: 1", "a: 1\nb: |\n  x\n"},
	} {
		t.Run(name, func(t *testing.T) {
			want := parse(t, "a.yaml", header+c[1]).Objects[0].Object
			got := rewrite(t, parse(t, "a.yaml", header+c[0]), map[int]yamlfile.Change{0: {Object: want}})
			if got != header+c[1] {
				t.Errorf("got\n%s\nwant\n%s", strings.TrimPrefix(got, header), c[1])
			}
		})
	}
}

func TestJSONKeepsItsLayout(t *testing.T) {
	const head = `"apiVersion":"v1","kind":"Widget","metadata":{"name":"w"}`
	const spread = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"Widget\",\n\t\"metadata\": {\"name\": \"w\"},\n"
	for _, c := range [][2]string{
		{"{" + head + `,"s":"\ud83d\ude00\/","a":1.50,"z":1}`, "{" + head + `,"s":"\ud83d\ude00\/","b":1.50,"n":{"k":["<",2]}}`},
		{spread + "\t\"m\": {},\n\t\"z\": 1\n}\n", spread + "\t\"m\": {\n\t\t\"l\": [\n\t\t\t\"a\"\n\t\t]\n\t}\n}\n"},
	} {
		want := parse(t, "a.json", c[1]).Objects[0].Object
		if got := rewrite(t, parse(t, "a.json", c[0]), map[int]yamlfile.Change{0: {Object: want}}); got != c[1] {
			t.Errorf("got\n%s\nwant\n%s", got, c[1])
		}
	}
}

func TestObjectsComeAndGo(t *testing.T) {
	a, b, c := yamlfile.Render(named("a")), yamlfile.Render(named("b")), yamlfile.Render(named("c"))
	addC := map[int]yamlfile.Change{0: {Object: named("a"), After: []object.Object{named("c")}}}
	const list = "apiVersion: v1\nkind: List\nitems:\n"
	const typed = "apiVersion: v1\nkind: ConfigMapList\nitems:\n"
	const item = "- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: "
	const jsonA = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
	for name, test := range map[string]struct {
		before  string
		changes map[int]yamlfile.Change
		want    string
	}{
		"the first goes":           {a + "---\n" + b, map[int]yamlfile.Change{0: {}}, b},
		"the header stays":         {"# Licence\n" + a + "---\n" + b, map[int]yamlfile.Change{0: {}}, "# Licence\n---\n" + b},
		"its own comment goes too": {"\ufeff---\n" + a + "---\n# b\n" + b + "---\n", map[int]yamlfile.Change{1: {}}, "\ufeff---\n" + a + "---\n"},
		"the only one goes":        {a, map[int]yamlfile.Change{0: {}}, ""},
		"one follows its source":   {a + "\n# b\n---\n" + b, addC, a + "---\n" + c + "\n# b\n---\n" + b},
		"before an end marker":     {a + "...\n", addC, a + "---\n" + c + "...\n"},
		"in a List":                {list + item + "a # A\n" + item + "b\n", addC, list + item + "a # A\n" + item + "c\n" + item + "b\n"},
		"out of a List":            {list + item + "a\n" + item + "b # B\n", map[int]yamlfile.Change{0: {}}, list + item + "b # B\n"},
		"a typed list implies the type": {typed + "- metadata: {name: a}\n", map[int]yamlfile.Change{0: {Object: named("b")}},
			typed + "- metadata: {name: b}\n"},
		"JSON becomes a List": {jsonA + "\n", addC,
			`{"apiVersion":"v1","kind":"List","items":[` + jsonA + "," + strings.Replace(jsonA, `"a"`, `"c"`, 1) + "]}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := rewrite(t, parse(t, "in", test.before), test.changes); got != test.want {
				t.Errorf("got\n%s\nwant\n%s", got, test.want)
			}
		})
	}
}

func TestUnusualSyntaxIsReformattedAndReported(t *testing.T) {
	file := parse(t, "a.yaml", "# top\n"+header+"m: {a, b: 1}\n")
	result, err := file.Rewrite(map[int]yamlfile.Change{0: {Object: file.Objects[0].Object.With(object.Keys("m", "b"), int64(2))}}, yamlfile.Hints{})
	want := "# top\napiVersion: v1\nkind: Widget\nmetadata:\n  name: w\nm:\n  a: null\n  b: 2\n"
	if err != nil || string(result.Data) != want || fmt.Sprint(result.Reformatted) != "[a.yaml:2]" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestWhatWouldNotReadBackIsRefused(t *testing.T) {
	_, err := parse(t, "a.yaml", header).Rewrite(map[int]yamlfile.Change{0: {Object: object.Object{"kind": "Widget"}}}, yamlfile.Hints{})
	if err == nil || !strings.Contains(err.Error(), "Nothing was written") {
		t.Errorf("got %v", err)
	}
}

func TestADiffShowsWhichKeysOfASecretChangeButNoValue(t *testing.T) {
	file := parse(t, "s.yaml", `apiVersion: v1
kind: Secret
metadata:
  name: s
  annotations:
    note: &a hunter0
    kubectl.kubernetes.io/last-applied-configuration: '{"data":"hunter1"}'
stringData:
  same: *a # hunter2
  changed: hunter3
  block: |
    hunter4
`)
	result, err := file.Rewrite(map[int]yamlfile.Change{0: {Object: file.Objects[0].Object.With(object.Keys("stringData", "changed"), "hunter5")}}, yamlfile.Hints{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := result.Diff(nil); strings.Contains(diff, "hunter") || !strings.Contains(diff, "   same: *a # ***\n-  changed: ***\n+  changed: ***\n") {
		t.Errorf("got\n%s", diff)
	}
}

func TestADiffWithManyChangesStaysMinimal(t *testing.T) {
	var before, after []any
	for i := range 500 {
		before = append(before, map[string]any{"name": fmt.Sprint("w", i), "same": true, "size": int64(1)})
		after = append(after, map[string]any{"name": fmt.Sprint("w", i), "same": true, "size": int64(2)})
	}
	with := func(list []any) []object.Object { return []object.Object{named("a").With(object.Keys("list"), list)} }
	if got := strings.Count(yamlfile.DiffObjects("a", "b", with(before), with(after), nil), "\n-"); got != 500 {
		t.Errorf("%d lines are removed", got)
	}
}

func TestADiffShowsARemovedDocumentWhole(t *testing.T) {
	file := parse(t, "f", header+"---\n"+yamlfile.Render(named("a"))+"---\n"+yamlfile.Render(named("b")))
	result, err := file.Rewrite(map[int]yamlfile.Change{1: {}}, yamlfile.Hints{})
	must(t, err)
	if diff := result.Diff(nil); !strings.Contains(diff, "\n----\n-apiVersion: v1\n-kind: ConfigMap\n-metadata:\n-  name: a\n ---\n") {
		t.Errorf("got\n%s", diff)
	}
}

func TestAFileInPartsIsRewrittenAsAWholeOne(t *testing.T) {
	var content strings.Builder
	for i := range 40 {
		fmt.Fprintf(&content, "# %s\r\napiVersion: v1\r\nkind: Widget\r\nmetadata: {name: w%d}\r\n---\r\n", strings.Repeat("long ", 4000), i)
	}
	changesOf := func(part *yamlfile.File) map[int]yamlfile.Change {
		changes := map[int]yamlfile.Change{}
		for i, found := range part.Objects {
			if name := found.Object.Name(); strings.HasSuffix(name, "3") {
				changes[i] = yamlfile.Change{}
			} else if !strings.HasSuffix(name, "7") {
				changes[i] = yamlfile.Change{Object: found.Object.With(object.Keys("at"), found.Position), After: []object.Object{named(name)}}
			}
		}
		return changes
	}
	whole := parse(t, "a.yaml", content.String())
	file, err := yamlfile.Open("a.yaml", []byte(content.String()))
	must(t, err)
	parts := 0
	result, err := file.RewriteParts(func(part *yamlfile.File) map[int]yamlfile.Change { parts++; return changesOf(part) }, yamlfile.Hints{})
	if err != nil || parts < 3 || file.Count() != 40 || string(result.Data) != rewrite(t, whole, changesOf(whole)) {
		t.Errorf("%d parts and %d objects give another file: %v", parts, file.Count(), err)
	}
}
