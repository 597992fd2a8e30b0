package crd_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

// withSpec returns a schema whose one field is spec.
func withSpec(t *testing.T, spec string) *crd.Schema {
	t.Helper()
	return literal.FromYAML(t, crd.Parse, "spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {spec: "+spec+"}}}}]}").Schema("v1")
}

func fields(properties string) string { return "{type: object, properties: {" + properties + "}}" }

const (
	text     = "{type: string}"
	anything = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	textMap  = "{type: object, additionalProperties: {type: string}}"
)

func TestVersionsAreOrderedByAge(t *testing.T) {
	order := []string{"v1alpha1", "v1alpha2", "v1beta1", "v1", "v2alpha1", "v2", "v10"}
	for i, a := range order {
		for j, b := range order {
			if crd.Older(a, b) != (i < j) {
				t.Errorf("Older(%s, %s) is %t", a, b, i >= j)
			}
		}
	}
}

func TestTheChangeOfVersionsIsDatedByItsLatestOwner(t *testing.T) {
	def := literal.FromYAML(t, crd.Parse, `metadata: {managedFields: [
  {time: "2024-01-02T00:00:00Z", fieldsV1: {"f:spec": {"f:versions": {}}}},
  {time: "2024-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:versions": {}}}},
  {time: "2024-01-03T00:00:00Z", fieldsV1: {"f:spec": {"f:conversion": {}}, "f:status": {"f:storedVersions": {}}}}]}`)
	if got, want := def.VersionsChanged(), time.Date(2024, 1, 2, 0, 0, 1, 0, time.UTC); !got.Equal(want) {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := literal.FromYAML(t, crd.Parse, "{}").VersionsChanged(); !got.IsZero() {
		t.Errorf("with no managedFields, got %s", got)
	}
}

// A sample, where there is one, shows by the server's own pruning that the answer is right.
func TestDroppedFindsWhatTheNextSchemaHasNoRoomFor(t *testing.T) {
	list := func(items string) string { return "{type: array, items: " + items + "}" }
	embedded := "{type: object, x-kubernetes-embedded-resource: true, properties: {a: " + text + "}}"
	for _, c := range []struct{ name, from, to, sample, want string }{
		{"a field is added", fields("a: " + text), fields("a: " + text + ", b: " + text), "{a: x}", "[]"},
		{"a field is renamed", fields("a: " + text), fields("b: " + text), "{a: x}", "[.spec.a]"},
		{"in a list", list(fields("a: " + text)), list(fields("b: " + text)), "[{a: x}]", "[.spec[].a]"},
		{"another type", text, "{type: integer}", "", "[.spec]"},
		{"a wider number", "{type: integer}", "{type: number}", "1", "[]"},
		{"a struct becomes free", fields("a: " + text), anything, "{a: x}", "[]"},
		{"a struct becomes a map", fields("a: " + text), textMap, "{a: x}", "[]"},
		{"a map becomes a struct", textMap, fields("a: " + text), "{b: x}", "[.spec[]]"},
		{"free becomes a struct", anything, fields("a: " + text), "{b: x}", "[.spec[]]"},
		{"free gets a struct inside", anything, "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object}}}", "{a: {b: x}}", "[.spec[]]"},
		{"free gets a struct deep inside", anything,
			"{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {b: {type: object}}}}}",
			"{a: {b: {c: x}}}", "[.spec[]]"},
		{"a map of anything becomes a struct", "{type: object, additionalProperties: true}", fields("a: " + text), "{b: x}", "[.spec[]]"},
		{"a resource is no longer embedded", embedded, fields("a: " + text), "{metadata: {name: x}}", "[.spec.apiVersion .spec.kind .spec.metadata]"},
		{"a resource stays embedded", embedded, embedded, "{metadata: {name: x}}", "[]"},
	} {
		from, to := withSpec(t, c.from), withSpec(t, c.to)
		if got := fmt.Sprint(from.Dropped(to)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
		if c.sample == "" {
			continue
		}
		sample := literal.FromYAML(t, object.Decode, "spec: "+c.sample)
		if !object.Equal(from.Prune(sample), sample) || object.Equal(to.Prune(sample), sample) != (c.want == "[]") {
			t.Errorf("%s: pruning gives %v, and then %v", c.name, from.Prune(sample), to.Prune(sample))
		}
	}
}

func TestHasFollowsMapsListsAndFreeContent(t *testing.T) {
	schema := withSpec(t, fields("a: "+text+", m: "+textMap+", free: "+anything+", l: {type: array, items: "+fields("b: "+text)+"}"))
	for text, want := range map[string]bool{
		".spec.a": true, ".spec.m.any": true, ".spec.free.x.y": true, ".spec.l[0].b": true, ".spec.l[].b": true, ".metadata.labels.x": true,
		".spec.b": false, ".spec.a.b": false, ".spec.l[].c": false, ".status": false, ".spec.metadata": false,
	} {
		path, err := object.ParsePath(text)
		if err != nil || schema.Has(path) != want {
			t.Errorf("%s: want %t (%v)", text, want, err)
		}
	}
}

func TestEveryMapThatTheServerHidesIsFound(t *testing.T) {
	schema := withSpec(t, fields("a: "+text+", b: "+text+", port: {x-kubernetes-int-or-string: true}"))
	for spec, want := range map[string]string{"{a: {}, b: {}}": ".spec.b", "{a: {}, b: 1, port: 80}": ".", "{port: {}}": ".spec.port"} {
		if got := schema.MistypedMap(literal.FromYAML(t, object.Decode, "spec: "+spec), object.Keys("spec", "a")).String(); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestValuesWhoseOwnersTheServerCannotTrack(t *testing.T) {
	schema := withSpec(t, fields("count: {type: integer}, set: {type: array, x-kubernetes-list-type: set, items: "+text+"}"))
	for _, c := range []struct {
		spec, mistyped string
		untrackable    bool
	}{
		{"{count: 1, set: [a, b]}", ".", false},
		{"{count: null}", ".", false},
		{"{count: 1.5}", ".spec.count", true},
		{"{set: [a, 1]}", ".spec.set[1]", true},
		{"{set: [a, a]}", ".", true},
	} {
		obj := literal.FromYAML(t, object.Decode, "spec: "+c.spec)
		if got := schema.Mistyped(obj).String(); got != c.mistyped || schema.Untrackable(obj) != c.untrackable {
			t.Errorf("%+v: got %s and %t", c, got, schema.Untrackable(obj))
		}
	}
}
