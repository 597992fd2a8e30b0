package yamlfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

func TestValuesAreThoseThatKubectlSends(t *testing.T) {
	got := parse(t, "a.yaml", header+"v: [on, 010, 1.10, 9007199254740993, 2024-01-02, {y: 1}]\ns: |\n  x").Objects[0].Object
	if text := string(object.JSON([]any{got["v"], got["s"]})); text != `[[true,8,1.1,9007199254740993,"2024-01-02",{"true":1}],"x\n"]` {
		t.Errorf("got %s", text)
	}
}

func TestEveryObjectIsFoundWithItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"%YAML 1.1\n---\n# only a comment\n---\n\n" + header + "...\n--- # next\n\ufeff" + header: "f:6 Widget w,f:11 Widget w,",
		"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n":   "f:4 Pod a,f:5 Pod b,",
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]}": "f:1 Pod a,",
		"{\"apiVersion\": \"v1\", \"kind\": \"PodList\", \"items\": [\n{\"metadata\": {\"name\": \"a\"}}]}\n" +
			`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}`: "f:2 Pod a,f:3 Pod b,",
		"": "",
	} {
		found, err := yamlfile.ParseObjects("f", []byte(content))
		got := ""
		for _, f := range found {
			got += fmt.Sprintf("%s %s,", f.Position, f.Object)
		}
		if err != nil || got != want {
			t.Errorf("%q: got %s, %v", content, got, err)
		}
	}
}

func TestABrokenManifestIsAnErrorWithLineAndCauseButNoValue(t *testing.T) {
	for content, want := range map[string]string{
		header + "data:\n\tk: hunter2\n":                                "f:5: a tab",
		header + "data:\n  a: b\n\tk: hunter2\n":                        "f:6: a tab",
		header + "data:\n\u00a0\u00a0k: hunter2\n":                      "f:5: a non-breaking space",
		header + "data:\n  k: a\n  k: hunter2\n":                        `f:6: duplicate key "k", first on line 5`,
		header + header:                                                 `f:4: duplicate key "apiVersion", first on line 1. Remove one of the two, or put a "---"`,
		header + "data:\n    a: b\n    c: d\n  k: hunter2\n":            "f:7: this line does not fit",
		" apiVersion: v1\n kind: Secret\ndata: hunter2\n":               "f:3: this line does not fit",
		header + "k: *hunter2\nz: 1\n":                                  "f:4: an alias that has no anchor",
		header + "k: !!int hunter2\n":                                   "f:4: not valid YAML",
		header + "k: \"hunter2\nz: 1\n":                                 "f:4: a quote that is never closed",
		header + "k: hunter2\x1b\n":                                     "f:4: a control character",
		header + "k: hunter2\xe9\n":                                     "f:4: a byte that is not UTF-8",
		strings.Join(strings.Split(header, ""), "\x00") + "\x00":        "f:1: a NUL byte",
		header + "k: .inf\n":                                            "f:4: infinity",
		header + "<<<<<<< HEAD\nk: a\n=======\n":                        "f:4: a Git conflict marker",
		"```yaml\n" + header + "```\n":                                  "f:1: a Markdown code fence",
		"// note\n{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\"}":         "f:1: a comment in the style of JavaScript",
		header + "...\nk: hunter2\n":                                    `f:5: a document starts without "---"`,
		header + "--- k: hunter2\n":                                     `f:4: text follows "---"`,
		header + "text: '{{ $labels.a }}'\na: 1\nb:\n\tc: 1\n":          "f:7: a tab",
		"kind: Secret\nmetadata: {name: s}\n":                           "f:1: the object has no apiVersion",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: 12}":               "f:1: metadata.name or metadata.namespace is not a string",
		`{"apiVersion": "v1", "kind": "Pod",` + "\n" + `"kind": "Pod"}`: `f:2: duplicate key "kind"`,
	} {
		_, err := yamlfile.Parse("f", []byte(content))
		if fault.ExitCode(err) != fault.ExitUsage || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func folder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFolderGivesItsManifestsOnceAndNamesWhatIsSkipped(t *testing.T) {
	folder(t, map[string]string{
		"a.YML": header + "---\nnote: 1\n", "README.md": header, ".git/x.yaml": header, ".old/x.yaml": header,
		"chart/Chart.yaml": "apiVersion: v2\nname: c\n", "chart/values.yaml": "a:\n\tb: 1\n",
		"chart/templates/quoted.yaml": header + "a: \"{{ x }}\"\n", "loose.yaml": header + "a: {{ x }}\n",
		"k/kustomization.yaml": "patches:\n- path: patch.yaml\n", "k/patch.yaml": header,
		"secret.yaml": header + "sops: {mac: x}\n",
	})
	must(t, os.Symlink("a.YML", "link.yaml"))
	must(t, os.Symlink(".", "loop"))
	found, skipped, err := yamlfile.ReadObjects([]string{".", "-"}, strings.NewReader(header))
	must(t, err)
	if len(found) != 2 || found[0].Position != "a.YML:1" || found[1].Position != "stdin:1" {
		t.Errorf("found %v", found)
	}
	want := []string{".old: a hidden folder", "a.YML:5: not a manifest", "chart/Chart.yaml: not a manifest", "chart/templates/quoted.yaml: a template",
		"chart/values.yaml: not a manifest (line 2: a tab", "k/kustomization.yaml: a kustomization", "k/patch.yaml: a kustomize patch",
		"loose.yaml: a template", "secret.yaml: encrypted with SOPS"}
	if len(skipped) != len(want) {
		t.Fatalf("skipped %v", skipped)
	}
	for i, s := range skipped {
		if !strings.HasPrefix(s.Path+": "+s.Reason, want[i]) {
			t.Errorf("got %v, want %s", s, want[i])
		}
	}
}
