package offline_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/offline"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

var (
	operations = []string{
		`rename: {from: .spec.colour, to: .spec.paint.color}`,
		`rename: {from: .spec.limits.cpu, to: .spec.cpu}`,
		`rename: {from: ".spec.env[].value", to: ".spec.env[].text"}`,
		`remove: .spec.size`,
		`remove: '.spec.env[]? | select(.name == "A")'`,
		`default: {path: .spec.mode, value: Slow}`,
		`jq: '(.spec.mode | select(. == "Fast")) = "Quick"'`,
		`jq: '(.spec.tags | objects) |= [to_entries[] | "\(.key)=\(.value)"]'`,
		`jq: 'if .spec.timeout then .spec.interval = "\(.spec.timeout)s" | del(.spec.timeout) end'`,
	}
	patches = []string{
		`{spec: {colour: blue}}`, `{spec: {colour: null, mode: Fast}}`, `{spec: {size: 2, limits: {cpu: 2}}}`, `{spec: {tags: {b: "2"}, timeout: 9}}`,
		`{spec: {env: [{name: A, value: a}, {name: C, value: c}]}}`, `{spec: {limits: null}}`, `{spec: {timeout: 5}}`,
		`- {op: add, path: /spec/colour, value: green}`, `- {op: add, path: /spec/env/-, value: {name: D, value: d}}`,
		`- {op: replace, path: /spec/env/1/value, value: z}`, `- {op: add, path: /spec/limits, value: {cpu: 3, memory: 4}}`,
		`- {op: add, path: /spec/tags/c, value: "3"}`, `- {op: add, path: /spec/size, value: 7}`, `- {op: add, path: /spec/env/0, value: {name: E, value: e}}`,
	}
)

const base = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {colour: red, size: 1, timeout: 5, limits: {cpu: 1}, tags: {a: "1"},
  env: [{name: A, value: a}, {name: B, value: b}]}}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The judge is a plain build, with none of the product's code around it.
func render(t *testing.T, dir string) string {
	t.Helper()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	must(t, err)
	text, err := built.AsYaml()
	must(t, err)
	return string(text)
}

func TestRandomOverlaysAreMigratedToRenderTheSame(t *testing.T) {
	for seed := range uint64(60) {
		r, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		migration := "steps:\n- match: {apiVersion: example.com/v1, kind: Widget}\n  edit:\n  - set: {path: .apiVersion, value: example.com/v2}\n"
		for _, i := range r.Perm(len(operations))[:1+r.IntN(5)] {
			migration += "  - " + operations[i] + "\n"
		}
		files := map[string]string{"0/w.yaml": base, "0/kustomization.yaml": "resources: [w.yaml]"}
		for level := 1; level <= 2; level++ {
			content := fmt.Sprintf("resources: [../%d]\nnamePrefix: p\npatches:\n", level-1)
			for range 1 + r.IntN(2) {
				patch := strings.Replace(patches[r.IntN(len(patches))], "{spec", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec", 1)
				content += "- target: {version: v1, name: a}\n  patch: |\n    " + patch + "\n"
			}
			files[fmt.Sprint(level, "/kustomization.yaml")] = content
		}
		for name, content := range files {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		set, err := spec.Load(fstest.MapFS{"1_a.yaml": {Data: []byte(migration)}}, "", spec.Options{})
		must(t, err)
		var want []byte
		_, err = offline.Files(t.Context(), offline.FilesOptions{Set: set, Paths: []string{"-"}, Stdin: strings.NewReader(render(t, filepath.Join(dir, "2"))),
			Show: func(data []byte) error { want = data; return nil }})
		must(t, err)

		if result, err := offline.Files(t.Context(), offline.FilesOptions{Set: set, Paths: []string{dir}, Write: true}); err != nil {
			t.Fatalf("seed %d: %v\n%v\n%s%v", seed, err, result.Findings, migration, files)
		}
		wanted, err := yamlfile.ParseObjects("want", want)
		must(t, err)
		got, err := yamlfile.ParseObjects("got", []byte(render(t, filepath.Join(dir, "2"))))
		must(t, err)
		if !object.Equal(got[0].Object, wanted[0].Object) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, object.JSON(got[0].Object), object.JSON(wanted[0].Object))
		}
	}
}
