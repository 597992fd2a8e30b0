package compare_test

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func parse(t *testing.T, text string) object.Object { return literal.FromYAML(t, object.Decode, text) }

func TestWhatCountsAsLost(t *testing.T) {
	rules := compare.Tolerance{
		Ignore:  []object.Path{object.Keys("spec", "legacy")},
		Renamed: []object.Rename{{From: object.Keys("spec", "size"), To: object.Keys("spec", "replicas")}},
		Schema: literal.FromYAML(t, crd.Parse, `spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
  properties: {env: {type: object, additionalProperties: {type: string}}, selfSigned: {type: object}}}}}}}]}`).Schema("v1"),
	}
	for _, c := range []struct{ before, after, want string }{
		{"{apiVersion: a/v1, metadata: {generation: 1}}", "{apiVersion: a/v2}", ""},
		{"metadata: {labels: {a: ''}, annotations: {b: x}}", "{}", ".metadata.annotations.b and .metadata.labels.a"},
		{"spec: {paused: false, count: 0}", "{}", ".spec.count and .spec.paused"},
		{"{spec: {note: '', list: [], none: null, env: {}}, status: {}}", "{}", ""},
		{"spec: {selfSigned: {}}", "{}", ".spec.selfSigned"},
		{"spec: {env: {A: ''}}", "{}", ".spec.env.A"},
		{"spec: {args: [a, '']}", "spec: {args: [a]}", ".spec.args[1]"},
		{"spec: {legacy: {a: 1}}", "{}", ""},
		{"spec: {size: 3}", "spec: {replicas: 3}", ""},
		{"spec: {size: 3}", "spec: {replicas: 1}", ".spec.size"},
		{"status: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}", "{}", ".status.a, .status.b, .status.c, .status.d, .status.e and more"},
	} {
		if got := compare.Paths(rules.Lost(parse(t, c.before), parse(t, c.after))); got != c.want {
			t.Errorf("%s to %s: lost %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestARoundTripVouchesForAllButLabels(t *testing.T) {
	const field, label, annotation = "spec: {a: 1}", "metadata: {labels: {a: x}}", "metadata: {annotations: {a: x}}"
	for _, c := range []struct{ original, converted, back, want string }{
		{field, "spec: {b: 1}", field, ""},
		{field, field, "{}", ""},
		{field, "{}", "{}", ".spec.a"},
		{field, "{}", "spec: {a: 2}", ".spec.a"},
		{annotation, field, annotation, ""},
		{annotation, "{}", "{}", ".metadata.annotations.a"},
		{label, field, label, ".metadata.labels.a"},
	} {
		if got := compare.Paths(compare.Tolerance{}.Stored(parse(t, c.original), parse(t, c.converted), parse(t, c.back))); got != c.want {
			t.Errorf("%+v: lost %q", c, got)
		}
	}
}

func TestWhichChangesAnAnswerLeavesUnmet(t *testing.T) {
	for _, c := range []struct {
		before, sent, answer string
		typed                bool
		want                 string
	}{
		{"{}", "spec: {a: 1}", "spec: {a: 1, b: 2}", false, ""},
		{"{}", "spec: {a: 1, b: 2}", "spec: {a: 1}", false, ".spec.b"},
		{"spec: {a: 1}", "spec: {}", "spec: {a: 1}", false, ".spec.a"},
		{"spec: {l: [1, 2]}", "spec: {l: [1]}", "spec: {l: [1, 2]}", false, ".spec.l"},
		{"{}", "spec: {paused: false}", "spec: {}", true, ""},
		{"{}", "spec: {paused: false}", "spec: {}", false, ".spec.paused"},
		{"{}", "spec: {cpu: 0.5}", "spec: {cpu: 500m}", true, ""},
		{"{}", "data: {cpu: '0.5'}", "data: {cpu: 500m}", true, ".data.cpu"},
	} {
		changes := object.Diff(parse(t, c.before), parse(t, c.sent))
		if got := compare.Paths((compare.Tolerance{Typed: c.typed}).Unmet(changes, parse(t, c.answer))); got != c.want {
			t.Errorf("%+v: unmet %q", c, got)
		}
	}
}
