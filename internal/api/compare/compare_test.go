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
		{"l: [{name: z, every: 5m}, {name: a, every: 1m}]", "l: [{name: a, every: 1m0s}, {name: z, every: 5m0s}]", ""},
		{"l: [{name: z, every: 5m}, {name: a, every: 1m}]", "l: [{name: a, every: 5m0s}, {name: z, every: 1m0s}]", ".l[0].every and .l[1].every"},
		{"status: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}", "{}", ".status.a, .status.b, .status.c, .status.d, .status.e and more"},
	} {
		if got := compare.Paths(rules.Lost(parse(t, c.before), parse(t, c.after))); got != c.want {
			t.Errorf("%s to %s: lost %q, want %q", c.before, c.after, got, c.want)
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
		{"spec: {l: [1, 2]}", "spec: {l: [1]}", "spec: {l: [1, 2]}", false, ".spec.l[1]"},
		{"{}", "spec: {paused: false}", "spec: {}", true, ""},
		{"{}", "spec: {paused: false}", "spec: {}", false, ".spec.paused"},
		{"{}", "spec: {from: [{podSelector: {}}]}", "spec: {}", true, ".spec.from[0].podSelector"},
		{"{}", "spec: {ingress: [{}]}", "spec: {}", true, ".spec.ingress[0]"},
		{"{}", "spec: {cpu: 0.5}", "spec: {cpu: 500m}", true, ""},
		{"{}", "data: {cpu: '0.5'}", "data: {cpu: 500m}", true, ".data.cpu"},
	} {
		found := compare.Tolerance{Typed: c.typed}.Answer(parse(t, c.before), parse(t, c.sent), parse(t, c.answer))
		for _, change := range found.Back {
			found.Unmet = append(found.Unmet, object.Leaf{Path: change.Path})
		}
		if got := compare.Paths(found.Unmet); got != c.want {
			t.Errorf("%+v: unmet %q", c, got)
		}
	}
}

func TestAnAnswerIsJudgedItemByItem(t *testing.T) {
	const a, b = "{name: a, p: 1}", "{name: b, p: 2}"
	for _, c := range []struct{ before, sent, answer, want string }{
		{a + "," + b, a + "," + b, b, "dropped .l[0].name and .l[0].p"},
		{a + "," + b, a + "," + b, "{name: z, p: 1}," + b, "dropped .l[0].name"},
		{"{host: a, p: 1}", "{host: a, p: 1}", "{host: z, p: 1}", "dropped .l[0].host"},
		{a, a, "{name: a, p: 9}", "overwritten .l[0].p"},
		{a + "," + b, a + "," + b, "{name: z}," + a + "," + b, ""},
		{a + "," + b, "{name: a, p: 3}," + b, b + ",{name: a, p: 3}", "reordered .l"},
		{a + "," + b, b + "," + a, a + "," + b, "back .l"},
		{a + "," + b, b, b + "," + a, "back .l[0]"},
		{a + "," + b, b + ",{name: c}", b + ",{name: c},{name: a}", "back .l[0]"},
		{a, "{name: a}", "{name: z}," + a, "back .l[0].p"},
		{"{p: 1}", "{}", "{p: 1}", "back .l[0].p"},
		{"x, x, z", "x, x, z", "s, x, x, z", ""},
	} {
		found := compare.Tolerance{}.Answer(parse(t, "l: ["+c.before+"]"), parse(t, "l: ["+c.sent+"]"), parse(t, "l: ["+c.answer+"]"))
		got := ""
		for name, leaves := range map[string][]object.Leaf{"unmet ": found.Unmet, "dropped ": found.Dropped, "overwritten ": found.Overwritten} {
			if len(leaves) > 0 {
				got += name + compare.Paths(leaves)
			}
		}
		for _, change := range found.Back {
			got += "back " + change.Path.String()
		}
		for _, path := range found.Reordered {
			got += "reordered " + path.String()
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheSameObjectIsSoStrictly(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"{metadata: {uid: a, labels: {}, managedFields: [{}]}, spec: {l: []}, status: {}}", "{metadata: {uid: b}, spec: {}}", ""},
		{"spec: {l: [a, b]}", "spec: {l: [b, a]}", ".spec.l[0] and .spec.l[1]"},
		{"spec: {a: 1}", "spec: {a: 1, selfSigned: {}}", ".spec.selfSigned"},
		{"status: {id: a}", "status: {id: b}", ".status.id"},
		{"metadata: {name: a}", "metadata: {name: a, finalizers: [f]}", ".metadata.finalizers"},
	} {
		if got := compare.Paths(compare.Differing(parse(t, c.a), parse(t, c.b))); got != c.want {
			t.Errorf("%+v: differs in %q", c, got)
		}
	}
}

func TestOnlyTheChangeIsTakenAsStored(t *testing.T) {
	for _, c := range []struct{ before, sent, answer, want string }{
		{"{l: [{name: a}, {name: b}], x: 1}", "{l: [{name: a, cpu: 0.5}, {name: b}, {name: c}], x: 1}",
			"{l: [{name: z}, {name: c, by: tcp}, {name: b, more: 1}, {name: a, cpu: 500m}], x: 2}",
			"{l: [{name: a, cpu: 500m}, {name: b}, {name: c, by: tcp}], x: 1}"},
		{"metadata: {}", "metadata: {labels: {a: b}}", "metadata: {labels: {a: b, by: hook}}", "metadata: {labels: {a: b}}"},
		{"l: [a, c]", "l: [a, c, b]", "l: [a, b, c]", "l: [a, b, c]"},
	} {
		got := compare.Tolerance{}.AsStored(parse(t, c.before), parse(t, c.sent), parse(t, c.answer))
		if !object.Equal(got, parse(t, c.want)) {
			t.Errorf("%+v: got %s", c, object.JSON(got))
		}
	}
}
