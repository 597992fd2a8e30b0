package helm

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

func TestAManifestThatOnlyHelmTakesIsRewritten(t *testing.T) {
	const (
		other  = "---\n# Source: a/b.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  labels: {app: x, app: x}\n"
		widget = "---\n# Source: a/w.yaml\napiVersion: a.io/v1\nkind: Widget\nmetadata:\n  name: w\n"
	)
	bump := func(obj object.Object) (object.Object, error) {
		if obj.Kind() == "Widget" {
			obj = obj.With(object.Keys("apiVersion"), "a.io/v2")
		}
		return obj, nil
	}
	for text, want := range map[string]string{
		other + widget + other: other + "---\n# Source: a/w.yaml\napiVersion: a.io/v2\nkind: Widget\nmetadata:\n  name: w\n" + other,
		widget + "  name: x\n": "---\n# Source: a/w.yaml\n" + `{"apiVersion":"a.io/v2","kind":"Widget","metadata":{"name":"x"}}` + "\n",
	} {
		if got, kind, err := rewriteManifest(text, "shop", bump); got != want || kind != "Widget" || err != nil {
			t.Errorf("got %v and\n%s", err, got)
		}
	}
}
