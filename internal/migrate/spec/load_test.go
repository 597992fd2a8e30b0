package spec

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/jq"
)

const (
	pods    = "match: {apiVersion: v1, kind: Pod}"
	minimal = "steps:\n  - " + pods + "\n    delete: {}\n"
)

// everyKey uses each key of the format.
const everyKey = `description: All of it
phase: pre
undo: false
params: {release: null, ns: shop}
defs: "def one: 1;"
steps:
  - match:
      apiVersion: [example.com/v2, old.example.com/v1]
      kind: Widget
      namespace: ${ns}
      name: ${release}-a
      labelSelector: app=${release}
      where: lookup("v1"; "ConfigMap"; $params.ns; "c") == null
      optional: true
    edit:
      - set: {path: .spec.a, value: {"${ns}": ["$${ns} ${release}", 1]}}
      - default: {path: .spec.b, value: on}
      - rename: {from: .spec.c, to: .spec.d, overwrite: true}
      - remove: .spec.e
      - func: fix
      - jq: .spec.f = $params.release
    ignore: [.spec.old]
    unverified: true
    retryDenied: 3
  - match: &pods {apiVersion: v1, kind: Pod}
    create: {kinds: [{apiVersion: v1, kind: Secret}], jq: empty, keepExisting: true}
  - {match: *pods, delete: {propagation: Orphan, withContents: true}}
  - match: *pods
    move: {apiVersion: a.io/v1, kind: Pod, edit: [remove: .a], children: [{apiVersion: v1, kind: Secret}]}
  - {match: *pods, recreate: {edit: [remove: .a]}}
  - {match: *pods, wait: gone}
  - {match: *pods, wait: {until: true}}
  - {match: *pods, assert: {that: .a == 1, message: "fix ${release}"}}
  - storage:
      crd: "*.example.com"
      version: v2
      renamed: {".spec.l[].a": ".spec.m[].b"}
      children: [{apiVersion: v1, kind: Pod}]
      via: status
      force: true
      optional: true
  - name: regroup
    match: {apiVersion: a.io/v1, kind: [A, B]}
    move: {apiVersion: b.io/v1}
`

var withFix = Options{Funcs: map[string]jq.Func{"fix": func(context.Context, map[string]any) error { return nil }}}

// files makes a file system of names and contents, in turn.
func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func load(t *testing.T, content string) *Migration {
	t.Helper()
	set, err := Load(files("0001_a.yaml", content), "m", withFix)
	if err != nil {
		t.Fatal(err)
	}
	return set[0]
}

func wantUsage(t *testing.T, err error, start, words string) {
	t.Helper()
	if fault.ExitCode(err) != fault.ExitUsage || !strings.HasPrefix(err.Error(), start) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want exit 4 and %s ... %s", err, start, words)
	}
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	verb := func(text string) string { return "steps:\n  - " + pods + "\n    " + text }
	operation := func(text string) string { return verb("edit:\n      - " + text) }
	match := func(text string) string {
		return "params: {ns: a}\nsteps:\n  - delete: {}\n    match:\n      apiVersion: v1\n      kind: Pod\n      " + text
	}
	for _, c := range []struct {
		content string
		line    int
		want    string
	}{
		{"# nothing\n", 1, "empty"},
		{"- a", 1, "must be a map"},
		{"description: x", 1, `needs the key "steps"`},
		{"phase: pre\nstpes: []", 2, `did you mean "steps"?`},
		{"steps: []", 1, "empty list"},
		{"cases: []", 1, ".test.yaml"},
		{"apiVersion: v1\nkind: Pod", 1, "not a migration"},
		{minimal + "phase: Pre", 4, `did you mean "pre"?`},
		{minimal + "description: \xff", 4, "UTF-8"},
		{minimal + "params: {port: 80}", 4, `put it in quotes: "80"`},
		{minimal + "params: {a b: x}", 4, "cannot name a param"},
		{minimal + "params: {a: '${b}'}", 4, "cannot use a param"},
		{"undo: true\nsteps: [{storage: {crd: a.example.com}}]", 2, "cannot go with storage"},
		{"undo: true\nsteps: [{match: {apiVersion: v1, kind: Namespace}, delete: {withContents: true}}]", 2, "withContents"},
		{"undo: true\nsteps: [{match: {apiVersion: v1, kind: Secret}, delete: {}}]", 2, "a delete of Secrets"},
		{"undo: true\nsteps: [{match: {apiVersion: v1, kind: Secret}, edit: [remove: .a]}]", 2, "Secrets"},
		{"steps: [&s {" + pods + ", delete: {}}" + strings.Repeat(", *s", maxSteps) + "]", 1, "at most 1000 steps"},
		{"steps:\n  - delete: {}", 2, `needs the key "match"`},
		{"steps:\n  - match: {apiVersion: apps, kind: A}\n    wait: gone", 2, "not an apiVersion"},
		{"steps:\n  - match: {apiVersion: [v1, v1], kind: A}\n    wait: gone", 2, "twice"},
		{"steps:\n  - match: {apiVersion: v1, kind: a.b}\n    wait: gone", 2, "not a kind"},
		{"steps:\n  - storage: {crd: a.b, version: a/v1}", 2, "with no group"},
		{"steps:\n  - storage: {crd: '[a'}", 2, "glob"},
		{"steps:\n  - storage: {crd: a.b, via: spec}", 2, "main, status"},
		{"steps:\n  - storage: {crd: a.b, renamed: {'.a[]': .b}}", 2, "same number"},
		{verb(""), 2, "needs one of edit"},
		{verb("wait: gone\n    delete: {}"), 4, "both wait and delete"},
		{verb("storage: {crd: a.b}"), 2, "takes no match"},
		{verb("delete:"), 3, "delete: {}"},
		{verb("delete: {propagation: orphan}"), 3, `"Orphan"?`},
		{verb("wait: done"), 3, "ready, gone or"},
		{verb("wait: gone\n    retryDenied: 1"), 4, "does not go with wait"},
		{verb("delete: {}\n    retryDenied: 101"), 4, "0 to 100"},
		{verb("delete: {}\n    unverified: true"), 4, "does not go with delete"},
		{verb("edit: [remove: .a]\n    ignore: [.a | .b]"), 4, "not a plain path"},
		{verb("edit: {remove: .a}"), 3, "must be a list"},
		{verb("move: {apiVersion: v2, kind: Pod}"), 3, "another group or kind"},
		{verb("create: {jq: .}"), 3, `needs the key "kinds"`},
		{match("Name: a"), 7, `did you mean "name"?`},
		{match("name: 123"), 7, "put it in quotes"},
		{match("name: ''"), 7, "widen the match"},
		{match("name:"), 7, "is empty"},
		{match("name: web-*"), 7, "no wildcard"},
		{match("name: ${nss}"), 7, `not declared under params; did you mean "ns"?`},
		{match("name: ${ns"), 7, `write "$${"`},
		{match("namespace: Shop"), 7, "not the name of a namespace"},
		{match("labelSelector: a b"), 7, "labelSelector: "},
		{match("labelSelector: {a: b}"), 7, "must be a string"},
		{match("optional: yes"), 7, "true or false"},
		{match("where:"), 7, "is empty"},
		{match("where: $params.other == 1"), 7, `"other" is not declared`},
		{match(`where: .a == "${ns}"`), 7, "write $params.ns"},
		{match(`where: .a == "x #1"`), 7, "cut the expression short"},
		{match(`where: .a == 'x'`), 7, "double quotes"},
		{match("where: |\n        .a\n        | )\n        | .b"), 9, "unexpected token"},
		{match("where: |\n        .a\u00a0== 1"), 8, "non-breaking space"},
		{match("where: now > 1"), 7, "no clock"},
		{operation("remove: spec.a"), 4, `starts with "."`},
		{operation("remove: .labels.app-name"), 4, `["a/b-c"]`},
		{operation("remove: ."), 4, "whole object"},
		{operation("remove: [.a, .b]"), 4, "one jq expression"},
		{operation("remove: .a\n        jq: ."), 5, "both remove and jq"},
		{operation("set: {path: .a}"), 4, `needs the key "value"`},
		{operation("set: {path: .a, value: [null]}"), 4, "take a field away with remove"},
		{operation("set: {path: .a, .b, value: 1}"), 4, "a comma ends a value"},
		{operation("rename: {from: .a, to: .a}"), 4, "same path"},
		{operation("rename: {from: '.l[].a', to: .b}"), 4, "names many"},
		{operation("func: fixx"), 4, `did you mean "fix"?`},
	} {
		_, err := Load(files("0001_a.yaml", c.content), "m", withFix)
		wantUsage(t, err, fmt.Sprintf("m/0001_a.yaml:%d: ", c.line), c.want)
	}
}

func TestFaultsOfSeveralStepsAndFilesComeTogetherAndBounded(t *testing.T) {
	_, err := Load(files("1_a.yaml", "steps:\n- a: 1\n- b: 1", "2_b.yaml", "x: 1"), "", Options{})
	if got := regexp.MustCompile(`(?m)^\S+`).FindAllString(err.Error(), -1); fmt.Sprint(got) != "[1_a.yaml:2: 1_a.yaml:3: 2_b.yaml:1:]" {
		t.Errorf("got %v", err)
	}
	_, err = Load(files("1_a.yaml", "steps:\n"+strings.Repeat("- a: 1\n", 50)), "", Options{})
	wantUsage(t, err, "1_a.yaml:2:", "\nand 30 more errors")
}

// Ledgers hold these hashes. If this test fails, every applied migration would be reported as changed.
func TestHashesNeverChange(t *testing.T) {
	// printf '%s' '{"delete":{},"match":{"apiVersion":"v1","kind":"Pod"}}' | sha256sum
	const want = "5557a793a9433c05"
	for _, content := range []string{
		minimal,
		`{"steps": [{"delete": {}, "match": {"kind": "Pod", "apiVersion": 'v1'}}]} # why`,
		"description: &kind Pod\nsteps:\n- <<: {delete: {}}\n  match: {<<: {apiVersion: v1, kind: Other}, kind: *kind}",
	} {
		if got := load(t, content).Steps[0].Hash; got != want {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
	m, err := load(t, "params: {p: x}\nsteps: [{"+pods+`, edit: [set: {path: .a, value: ["<é&${p}", 1.50, 0x10, 9007199254740993]}]}]`).Bind(nil)
	if err != nil || m.Steps[0].Hash != "777e420a25f8864d" || m.ParamHashes()["p"] != "ba2df4903a2c14e8" {
		t.Errorf("got %s and %s, %v", m.Steps[0].Hash, m.ParamHashes(), err)
	}
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const clean = "steps:\n  - " + pods + "\n    edit:\n      - jq: |\n          .a = 1\n          | .b = \"é\"\n"
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	want := load(t, clean).Steps[0].Hash
	for _, content := range []string{
		"\ufeff" + clean, wide(binary.LittleEndian), wide(binary.BigEndian), strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n" + clean, "---\n# a\n---\n" + clean + "---\n", clean + "...\n", strings.TrimSuffix(clean, "\n"), clean + "\n\n",
	} {
		for _, name := range []string{"0001_a.yaml", "0001_a.yml", "0001_a.YAML"} {
			set, err := Load(files(name, content), "", Options{})
			if err != nil || len(set) != 1 || set[0].Name != "a" || set[0].Steps[0].Hash != want {
				t.Errorf("%s with %q: got %v, %v", name, content, set, err)
			}
		}
	}
}

func TestAFolderLoadsInNumericOrderAndPassesOverTheRest(t *testing.T) {
	set, err := Load(files(
		"10_b.yaml", minimal, "0009_v1.2.yaml", minimal, "20240101120000_c.yaml", minimal,
		"10_b.test.yaml", "cases: [{given: ./in.yaml, want: 10_want.yaml, typo: 1}]", "in.yaml", "", "10_want.yaml", "kind: A\n---\nkind: B",
		"0009_v1.2.test.yaml", "cases:\n\t- given: other.yaml", "other.yaml", "",
		"kustomization.yaml", "", "README.md", "", "2024_notes.md", "", "10_b.yaml~", "", "10_b.yaml.orig", "", ".hidden.yaml", "", "data/x.yaml", "",
	), "", Options{})
	if err != nil || fmt.Sprint(set) != "[9 (v1.2) 10 (b) 20240101120000 (c)]" {
		t.Errorf("got %v, %v", set, err)
	}
	if set, err := Load(files(), "", Options{}); len(set) != 0 || err != nil {
		t.Errorf("an empty folder gave %v, %v", set, err)
	}
}

func TestAMisnamedMigrationIsNeverSkipped(t *testing.T) {
	for _, name := range []string{
		"replicas.yaml", "0002-b.yaml", "0002.yaml", "V2_b.yaml", "0000_b.yaml", "0002_b copy.yaml", "99999999999999999999_b.yaml",
		"0002_b.ymal", "0002_b.json", "0002_b", "0002_b.yaml.txt", "0002_b.yaml ", "0002_b.yaml~",
	} {
		_, err := Load(files("0001_a.yaml", minimal, name, minimal), "m", Options{})
		wantUsage(t, err, "m/"+name+":1: ", "is named like")
	}
	_, err := Load(files("0001_a.yaml", minimal, "1_b.yml", minimal), "m", Options{})
	wantUsage(t, err, "m/1_b.yml:1: ", "also that of 0001_a.yaml")
	_, err = Load(files("1_a.yaml", "steps: []", "1_a.test.yaml", "cases: [given: 1_a.yaml]"), "m", Options{})
	wantUsage(t, err, "m/1_a.yaml:1: ", "empty list")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAConfigMapVolumeHasEachFileOnce(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files("..2024_01_01/0001_a.yaml", minimal)))
	must(t, os.Symlink("..2024_01_01", filepath.Join(dir, "..data")))
	must(t, os.Symlink("..data/0001_a.yaml", filepath.Join(dir, "0001_a.yaml")))
	if set, err := Load(os.DirFS(dir), dir, Options{}); err != nil || len(set) != 1 || string(set[0].Source) != minimal {
		t.Errorf("got %v, %v", set, err)
	}
	must(t, os.Symlink("..data/0002_b.yaml", filepath.Join(dir, "0002_b.yaml")))
	_, err := Load(os.DirFS(dir), "m", Options{})
	wantUsage(t, err, "m/0002_b.yaml:1: ", "cannot read")
	_, err = Load(os.DirFS(filepath.Join(dir, "absent")), "absent", Options{})
	wantUsage(t, err, "absent: ", "--dir")
}

func TestSingleFilesLoadInTheOrderGiven(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files("2_b.yaml", minimal, "fix.yaml", minimal, "large.yaml", minimal+strings.Repeat("#\n", 1<<20))))
	t.Chdir(dir)
	if set, err := LoadFiles([]string{"2_b.yaml", "fix.yaml"}, nil, Options{}); err != nil || fmt.Sprint(set) != "[2 (b) 0 (fix)]" {
		t.Errorf("got %v, %v", set, err)
	}
	for name, want := range map[string]string{"absent.yaml": "cannot read", "large.yaml": "limit of 2 MiB", "2_b.test.yaml": "test cases", ".": "cannot read"} {
		_, err := LoadFiles([]string{name}, nil, Options{})
		wantUsage(t, err, name+":1: ", want)
	}
}

func TestVersionsAreDecimal(t *testing.T) {
	if version, err := ParseVersion("0010"); version != 10 || err != nil {
		t.Errorf("got %d, %v", version, err)
	}
	for _, text := range []string{"", "-1", "+1", "v7", "1_0", "0x1", "0007_a.yaml"} {
		_, err := ParseVersion(text)
		wantUsage(t, err, fmt.Sprintf("%q", text), "0007 or 7")
	}
}

func TestAlternativeAssignmentDrawsOneWarning(t *testing.T) {
	m := load(t, "steps:\n- "+pods+"\n  edit: &e\n  - jq: .a //= 1\n  - jq: .b = (.b // \"//=\")\n- "+pods+"\n  edit: *e")
	if len(m.Warnings) != 1 || m.Warnings[0].Code != "jq-alternative-assign" || m.Warnings[0].Object != "m/0001_a.yaml:4" {
		t.Errorf("got %v", m.Warnings)
	}
}

// FuzzLoad holds that any file gives either a migration that binds the same way twice, or a usage error with a line.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{minimal, everyKey, everyCaseKey, "", "\xff\xfea\x00", "a: &a [*a]", "steps: [{<<: [{wait: {}}]}, 1, [], null]",
		"steps: [{" + pods + `, edit: [jq: 'def f(g; $x): "\(g)"; reduce .[] as {$a, b: [$c]} (1; . * f(.; 2)) | lookup(1)']}]`} {
		f.Add(seed)
	}
	form := regexp.MustCompile(`^1_a(\.test)?\.yaml:[1-9][0-9]*: `)
	f.Fuzz(func(t *testing.T, content string) {
		check := func(err error) bool {
			if err != nil && (fault.ExitCode(err) != fault.ExitUsage || !form.MatchString(err.Error())) {
				t.Fatalf("badly formed error: %v", err)
			}
			return err == nil
		}
		fsys := files("1_a.yaml", content, "1_a.test.yaml", content)
		_, err := LoadCases(fsys, "", Set{{Version: 1, Name: "a"}})
		check(err)
		set, err := Load(fsys, "", withFix)
		if !check(err) {
			return
		}
		if bound, err := set[0].Bind(map[string]string{"release": "a"}); check(err) {
			again, err := bound.Bind(bound.Params)
			if err != nil || !reflect.DeepEqual(again.Params, bound.Params) || again.Steps[0].Hash != set[0].Steps[0].Hash {
				t.Fatalf("binding again gave %v, %v", again, err)
			}
		}
	})
}

func BenchmarkLoad200(b *testing.B) {
	const typical = `description: A typical migration
params: {release: null}
steps:
  - match: {apiVersion: apps/v1, kind: Deployment, namespace: widgets, name: "${release}-operator"}
    wait: ready
  - match: {apiVersion: example.com/v2, kind: Widget, where: .spec.replicas > 0}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
      - remove: .metadata.finalizers[]? | select(. == "example.com/old")
`
	fsys := files()
	for i := range 200 {
		fsys[fmt.Sprintf("%04d_a.yaml", i+1)] = &fstest.MapFile{Data: []byte(typical)}
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Load(fsys, "", Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
