package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
)

const bumping = `steps: [{match: {apiVersion: example.com/v1, kind: Widget}, edit: [set: {path: .apiVersion, value: example.com/v2}, rename: {from: .spec.colour, to: .spec.color}]}]`

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func widgetManifests(n int) string {
	return repeat(n, "---\napiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w%d\nspec:\n  colour: red # the brand's\n")
}

// application is 100 KB, of which most is a CRD, as in real repositories. One in ten has Widgets and a patch of them.
func application(i int) map[string]string {
	files := map[string]string{
		"base/kustomization.yaml": "resources: [crd.yaml, settings.yaml]\n",
		"prod/kustomization.yaml": "resources: [../base]\nnamespace: prod\n",
		"base/crd.yaml": "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: things.other.io\nspec:\n  versions:\n" +
			"  - name: v1\n    schema:\n      openAPIV3Schema:\n        properties:\n" +
			repeat(500, "          field%d:\n            type: string\n            description: "+strings.Repeat("It says what. ", 6)+"End.\n"),
		"base/settings.yaml": repeat(20, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c%d\ndata:\n"+repeat(40, "  key%d: a value of 24 bytes\n")),
	}
	if i%10 == 0 {
		files["base/kustomization.yaml"], files["base/widgets.yaml"] = "resources: [crd.yaml, settings.yaml, widgets.yaml]\n", widgetManifests(20)
		files["prod/kustomization.yaml"] += "patches:\n- target: {kind: Widget, version: v1}\n  patch: |\n    - {op: replace, path: /spec/colour, value: blue}\n"
	}
	return files
}

func BenchmarkFiles(b *testing.B) {
	oneFile := func(int) map[string]string { return map[string]string{"base/widgets.yaml": widgetManifests(30_000)} }
	largest := func(int) map[string]string {
		part := widgetManifests(1) + "---\n" + application(1)["base/crd.yaml"]
		return map[string]string{"base/widgets.yaml": strings.Repeat(part, (127<<20)/len(part))}
	}
	oneList := func(int) map[string]string {
		return map[string]string{"base/widgets.yaml": "apiVersion: v1\nkind: List\nitems:\n" +
			repeat(30_000, "- apiVersion: example.com/v1\n  kind: Widget\n  metadata:\n    name: w%d\n  spec:\n    colour: red\n")}
	}
	for _, work := range []struct {
		name    string
		folders int
		files   func(int) map[string]string
	}{{"repository", 320, application}, {"ten times that", 3200, application}, {"one file", 1, oneFile}, {"the largest file", 1, largest}, {"one List", 1, oneList}} {
		b.Run(work.name, func(b *testing.B) {
			env, dir, bytes := testenv.Offline(b), b.TempDir(), 0
			for i := range max(int(float64(work.folders)**scale), 1) {
				for name, content := range work.files(i) {
					path := filepath.Join(dir, fmt.Sprint(i), name)
					if bytes += len(content); os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
						b.Fatalf("%s was not written", path)
					}
				}
			}
			start := time.Now()
			peak := peakOf(b, env, testenv.Command{Args: []string{"files", "--write", "--strict", "--dir", env.Files(map[string]string{"1_v2.yaml": bumping}), dir}})
			if text, err := os.ReadFile(filepath.Join(dir, "0/base/widgets.yaml")); err != nil || strings.Contains(string(text), "colour") {
				b.Fatalf("the Widgets were not migrated: %v", err)
			}
			fmt.Fprintf(table, "Files\t%s\t%.1f MB\t%.1f s\t%.0f MiB at peak\n", work.name, float64(bytes)/1e6, time.Since(start).Seconds(), peak)
		})
	}
}
