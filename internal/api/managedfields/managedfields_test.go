package managedfields_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

// entry is an Update that owns some fields of the spec.
func entry(manager, version, spec string) string {
	return fmt.Sprintf(`{manager: %s, operation: Update, apiVersion: g/%s, fieldsV1: {"f:spec": {%s}}}`, manager, version, spec)
}

func owned(t *testing.T, entries ...string) object.Object {
	t.Helper()
	return literal.FromYAML(t, object.Decode, "{apiVersion: g/v2, metadata: {managedFields: ["+strings.Join(entries, ", ")+"]}}")
}

func TestRelabelling(t *testing.T) {
	const size, replicas, note, gone = `"f:size": {}`, `"f:replicas": {}`, `"f:note": {}`, `"f:gone": {".": {}, "f:a": {}}`
	const number, port = `"f:ports": {'k:{"name":"web"}': {".": {}, "f:number": {}}}`, `"f:ports": {'k:{"name":"web"}': {".": {}, "f:port": {}}}`
	ports := object.Keys("spec", "ports").Any()
	relabeller := managedfields.Relabeller{
		To: "g/v2", Stale: func(version string) bool { return version == "v1" },
		Renamed: []object.Rename{
			{From: object.Keys("spec", "size"), To: object.Keys("spec", "replicas")},
			{From: ports.Key("number"), To: ports.Key("port")},
			{From: object.Keys("spec", "colour"), To: object.Keys("spec", "color")},
		},
		Schema: literal.FromYAML(t, crd.Parse, `spec: {versions: [{name: v2, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
  replicas: {type: integer}, note: {type: string}, colour: {type: string}, color: {type: string},
  ports: {type: array, items: {type: object, properties: {name: {type: string}, port: {type: integer}}}}}}}}}}]}`).Schema("v2"),
	}
	ofStatus := func(entry string) string { return "{subresource: status, " + entry[1:] }
	for _, c := range []struct {
		name          string
		before, after []string
		dead          string
	}{
		{"a rename", []string{entry("a", "v1", size)}, []string{entry("a", "v2", replicas)}, "[]"},
		{"a rename in a keyed list", []string{entry("a", "v1", number)}, []string{entry("a", "v2", port)}, "[]"},
		{"a path with no place", []string{entry("a", "v1", gone)}, []string{entry("a", "v2", gone)}, "[.spec.gone]"},
		{"a rename given later", []string{entry("a", "v2", size)}, []string{entry("a", "v2", replicas)}, "[]"},
		{"a live path of the new version", []string{entry("a", "v2", `"f:colour": {}`)}, []string{entry("a", "v2", `"f:colour": {}`)}, "[]"},
		{"a version that stays", []string{entry("a", "v3", size)}, []string{entry("a", "v3", size)}, "[]"},
		{"one manager twice", []string{entry("a", "v1", size), entry("a", "v2", note)}, []string{entry("a", "v2", note+", "+replicas)}, "[]"},
		{"two managers", []string{entry("a", "v1", size), entry("b", "v2", note)}, []string{entry("a", "v2", replicas), entry("b", "v2", note)}, "[]"},
		{"a subresource", []string{ofStatus(entry("a", "v1", size)), entry("a", "v2", note)}, []string{ofStatus(entry("a", "v2", replicas)), entry("a", "v2", note)}, "[]"},
		{"no entries", nil, nil, "[]"},
	} {
		got, dead, err := relabeller.Apply(owned(t, c.before...))
		if err != nil || !object.Equal(got, owned(t, c.after...)) || fmt.Sprint(dead) != c.dead {
			t.Errorf("%s: got %s, dead %v, error %v", c.name, object.JSON(got), dead, err)
		}
		if again, _, err := relabeller.Apply(got); err != nil || !object.Equal(again, got) {
			t.Errorf("%s: a second pass gave %s, error %v", c.name, object.JSON(again), err)
		}
	}
	if _, _, err := relabeller.Apply(owned(t, entry("a", "v1", `"k:{": {}`))); err == nil || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("an entry that cannot be read gave %v", err)
	}
}

func TestErasedTellsALossFromAnEntryThatEnded(t *testing.T) {
	const note = `"f:note": {}`
	kept := object.Object{"spec": map[string]any{"note": "x"}}
	for _, c := range []struct {
		name         string
		sent, answer object.Object
		want         bool
	}{
		{"the entry is there", owned(t, entry("a", "v2", note)), owned(t, entry("a", "v2", note)), false},
		{"its field outlived it", owned(t, entry("a", "v2", note)), kept, true},
		{"one of its fields outlived it", owned(t, entry("a", "v2", note+`, "f:a": {}, "f:z": {}`)), kept, true},
		{"it went with its last field", owned(t, entry("a", "v2", note)), object.Object{}, false},
		{"its paths are another version's", owned(t, entry("a", "v1", `"f:size": {}`)), kept, true},
		{"the list was cleared on purpose", owned(t, "{}"), kept, false},
	} {
		if managedfields.Erased(c.sent, c.answer) != c.want {
			t.Errorf("%s: want %t", c.name, c.want)
		}
	}
}

func TestOwnersOfAPath(t *testing.T) {
	obj := owned(t, entry("a", "v2", `"f:whole": {}`), entry("b", "v2", `"f:parts": {"f:x": {}}`))
	for want, path := range map[string]object.Path{
		"[a b]": object.Keys("spec"), "[a]": object.Keys("spec", "whole", "below"),
		"[b]": object.Keys("spec", "parts", "x"), "[]": object.Keys("spec", "parts", "y"),
	} {
		if got := fmt.Sprint(managedfields.Of(obj, path)); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
