package write

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func parse(t *testing.T, text string) object.Object {
	t.Helper()
	return literal.FromYAML(t, object.Decode, "{"+text+"}")
}

// writers returns a Writer for each kind of resource. None has a client, so a decision that sent a request would panic.
func writers(t *testing.T) (builtIn, custom, noSchema *Writer) {
	def, err := crd.Parse(object.JSON(parse(t, `spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {
		status: {type: object, properties: {a: {type: integer}}},
		spec: {type: object, properties: {a: {type: integer}, b: {type: integer}, mode: {type: string, default: fast}}}}}}}]}`)))
	if err != nil {
		t.Fatal(err)
	}
	return &Writer{tolerance: compare.Tolerance{Typed: true}},
		&Writer{Resource: kube.Resource{HasStatus: true}, tolerance: compare.Tolerance{Schema: def.Schema("v1")}}, &Writer{}
}

func updateOf(t *testing.T, w *Writer, write string, edit *Edit) update {
	before, after, _ := strings.Cut(write, " -> ")
	return w.newUpdate(Request{Base: kube.Item{Object: parse(t, before)}, After: parse(t, after), Edit: edit})
}

func TestWhetherAnUpdateNeedsADryRun(t *testing.T) {
	builtIn, custom, noSchema := writers(t)
	const same, change = "spec: {a: 1} -> spec: {a: 1}", "spec: {a: 1} -> spec: {a: 2}"
	known := evidence{shapePassed: true}
	for name, c := range map[string]struct {
		w     *Writer
		write string
		known evidence
		want  bool
	}{
		"storing an object again":                {custom, same, evidence{}, false},
		"the same, under admission":              {custom, same, evidence{each: true}, true},
		"the same, once the revision has passed": {custom, same, evidence{each: true, revisionPassed: true}, false},
		"a change to a revision that has passed": {custom, change, evidence{each: true, revisionPassed: true}, true},
		"the first change of a shape":            {custom, change, evidence{}, true},
		"a later change of that shape":           {custom, change, known, false},
		"a later change, under admission":        {custom, change, evidence{each: true, shapePassed: true}, true},
		"the same, with no schema to go by":      {noSchema, change, known, true},
		"a value of the wrong type":              {custom, "spec: {b: x} -> spec: {b: x}", known, true},
		"the spec of a built-in kind":            {builtIn, change, known, true},
		"the labels of a built-in kind":          {builtIn, " -> metadata: {labels: {a: b}}", known, false},
		"the data of a ConfigMap":                {builtIn, "apiVersion: v1, kind: ConfigMap -> apiVersion: v1, kind: ConfigMap, data: {a: b}", known, false},
	} {
		if got := updateOf(t, c.w, c.write, nil).needsDryRun(c.known); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func wantRefusal(t *testing.T, name string, err error, says string) {
	t.Helper()
	if (err == nil) != (says == "") || err != nil && (!strings.Contains(err.Error(), says) || fault.ExitCode(err) != fault.ExitRefused) {
		t.Errorf("%s: got %v, want %q", name, err, says)
	}
}

func TestWhetherAnAnswerMatchesWhatWasAsked(t *testing.T) {
	builtIn, custom, _ := writers(t)
	const change, dropsB = "spec: {a: 1, b: 1} -> spec: {a: 2, b: 1}", "spec: {a: 1, b: 1} -> spec: {a: 1}"
	spec, b := object.Keys("spec"), object.Keys("spec", "b")
	for name, c := range map[string]struct {
		w            *Writer
		write        string
		edit         *Edit
		answer, says string
	}{
		"all as sent":           {custom, change, nil, "spec: {a: 2, b: 1}", ""},
		"a default added":       {custom, change, nil, "spec: {a: 2, b: 1, mode: fast}", ""},
		"the change overridden": {custom, change, nil, "spec: {a: 3, b: 1}", "overrides the change to .spec.a"},
		"another field dropped": {custom, change, nil, "spec: {a: 2}", "drop or change .spec.b"},
		"another field updated": {custom, change, nil, "spec: {a: 2, b: 5}", "drop or change .spec.b"},
		"a stamp updated": {custom, "metadata: {annotations: {by: x}} -> metadata: {annotations: {by: x}}, spec: {a: 1}", nil,
			"metadata: {annotations: {by: us}}, spec: {a: 1}", ""},
		"a finalizer dropped": {custom, "metadata: {finalizers: [f]} -> metadata: {finalizers: [f]}, spec: {a: 1}", nil,
			"spec: {a: 1}", ".metadata.finalizers[0]"},
		"a field updated with no change": {custom, "spec: {b: 1} -> spec: {b: 1}", nil, "spec: {b: 5}", "drop or change .spec.b"},
		"a quantity respelled":           {builtIn, " -> spec: {cpu: 0.5}", nil, "spec: {cpu: 500m}", ""},
		"the same, in a custom resource": {custom, " -> spec: {cpu: 0.5}", nil, "spec: {cpu: 500m}", ".spec.cpu"},
		"a named removal comes back":     {custom, dropsB, &Edit{Removes: []object.Path{b}}, "spec: {a: 1, b: 1}", ".spec.b"},
		"what a set left out comes back": {custom, dropsB, &Edit{Sets: []object.Path{spec}}, "spec: {a: 1, b: 1}", ""},
		"what jq left out comes back":    {custom, dropsB, &Edit{Opaque: true}, "spec: {a: 1, b: 1}", ""},
	} {
		u, answer := updateOf(t, c.w, c.write, c.edit), parse(t, c.answer)
		wantRefusal(t, name, u.checkValues(u.differences(answer), answer), c.says)
	}
}

func TestWhetherAnAnswerHasTheRelabelledEntries(t *testing.T) {
	_, custom, _ := writers(t)
	const atV1, atV2 = "metadata: {managedFields: [{manager: m, apiVersion: g/v1}]}", "metadata: {managedFields: [{manager: m, apiVersion: g/v2}]}"
	for answer, says := range map[string]string{atV2: "", atV1: "ignores the change to .metadata.managedFields"} {
		wantRefusal(t, answer, updateOf(t, custom, atV1+" -> "+atV2, nil).checkManagedFields(parse(t, answer)), says)
	}
}

func TestWhatIsRefusedWithNoRequest(t *testing.T) {
	_, custom, _ := writers(t)
	for write, says := range map[string]string{
		"spec: {a: 1} -> spec: {a: 2}":                                  "",
		"spec: {a: 1} -> spec: {c: 1}":                                  "has no .spec.c",
		"spec: {mode: fast} -> spec: {}":                                "would undo the change to .spec.mode",
		"spec: {a: 1} -> spec: {a: 2}, status: {a: 1}":                  "both status and the rest",
		" -> spec: {mode: " + strings.Repeat("x", maxStoredBytes) + "}": "too large for etcd",
	} {
		wantRefusal(t, fault.Cut(write, 60), updateOf(t, custom, write, nil).checkLocally(), says)
	}
}
