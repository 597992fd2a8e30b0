package kustomize_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

func TestABuildFetchesNothingAndRunsNothing(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	const transformer = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: 'URL/a.yaml'}"
	// The value is what the build leaves out. With none, it fails.
	for setting, omitted := range map[string]string{
		"bases: ['URL/a.yaml']":                                "a remote resource",
		"Components: ['URL/repository.git//a']":                "a remote resource",
		"transformers: ['URL/a.yaml']":                         "a remote resource",
		"generators: [plugin.yaml]":                            "a plugin",
		"helmCharts: [{name: a, repo: 'URL'}]":                 "a Helm chart",
		"patches: [path: 'URL/a.yaml']":                        "",
		"patchesStrategicMerge: ['URL/a.yaml']":                "",
		"replacements: [path: 'URL/a.yaml']":                   "",
		"configurations: ['URL/a.yaml']":                       "",
		"crds: ['URL/a.yaml']":                                 "",
		"openapi: {path: 'URL/a.json'}":                        "",
		"secretGenerator: [{name: a, files: ['k=URL/a.txt']}]": "",
		"configMapGenerator: [{name: a, env: 'URL/a.env'}]":    "",
		"transformers: [transformer.yaml]":                     "",
		`transformers: ["` + transformer + `"]`:                "",
	} {
		dir := yamlfile.RealPath(t.TempDir())
		for name, content := range map[string]string{
			"top/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [a.yaml]\n" + setting,
			"base/a.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: a}}", "base/transformer.yaml": transformer,
			"base/plugin.yaml": "{apiVersion: example.com/v1, kind: Decrypt, metadata: {name: a}}",
		} {
			path := filepath.Join(dir, name)
			if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(strings.ReplaceAll(content, "URL", server.URL)), 0o600) != nil {
				t.Fatalf("%s was not written", path)
			}
		}
		builder := kustomize.Builder{Tree: &kustomize.Tree{}}
		k := builder.Open(filepath.Join(dir, "top"))
		objects, err := builder.Build(k, os.ReadFile)
		if got := strings.Join(builder.Omitted(k), ", "); got != omitted || (err == nil && len(objects) == 1) != (omitted != "") {
			t.Errorf("%s: it left out %q, and gave %d objects and %v", setting, got, len(objects), err)
		} else if err != nil && !strings.Contains(err.Error(), "from a URL") {
			t.Errorf("%s: the error does not name the cause: %v", setting, err)
		}
		if requests.Swap(0) > 0 {
			t.Errorf("%s: it was fetched", setting)
		}
	}
}
