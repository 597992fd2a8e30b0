package managedfields_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func schemaOf(t *testing.T) *crd.Schema {
	t.Helper()
	return literal.FromYAML(t, crd.Parse, `spec: {versions: [{name: v, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
  size: {type: integer}, min: {type: integer}, replicas: {type: integer}, least: {type: integer}, seconds: {type: integer}, timeout: {type: string},
  vars: {type: object, additionalProperties: {type: string}}, args: {type: array, items: {type: string}},
  env: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
    items: {type: object, required: [name], properties: {name: {type: string}, value: {type: string}}}}}}}}}}]}`).Schema("v")
}

// reshaped renames size and min, spells seconds as a timeout, and turns the map vars into the keyed list env, or else args.
func reshaped(obj object.Object, list string) object.Object {
	spec := maps.Clone(obj.Map("spec"))
	for from, to := range map[string]string{"size": "replicas", "min": "least", "seconds": "timeout"} {
		if value, has := spec[from]; has {
			if spec[to] = value; to == "timeout" {
				spec[to] = fmt.Sprint(value, "s")
			}
			delete(spec, from)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Map("vars"))) {
		item := any(map[string]any{"name": name, "value": spec.Text("vars", name)})
		if list == "args" {
			item = name + "=" + spec.Text("vars", name)
		}
		spec[list] = append(spec.List(list), item)
	}
	delete(spec, "vars")
	return obj.With(object.Keys("spec"), map[string]any(spec))
}

func probeOf(list string) func([]object.Object) ([]object.Object, error) {
	return func(objs []object.Object) (results []object.Object, _ error) {
		for _, obj := range objs {
			results = append(results, reshaped(obj, list))
		}
		return results, nil
	}
}

func applied(manager, spec string) string {
	return strings.Replace(entry(manager, "v1", spec), "Update", "Apply", 1)
}

func widget(t *testing.T, spec string, entries ...string) object.Object {
	t.Helper()
	return owned(t, entries...).With(object.Keys("apiVersion"), "g/v1").With(object.Keys("spec"), map[string]any(literal.FromYAML(t, object.Decode, spec)))
}

// ownersOf writes each entry as "manager@version: paths".
func ownersOf(t *testing.T, obj object.Object) string {
	t.Helper()
	var lines []string
	for _, entry := range managedfields.Entries(obj) {
		set := fieldpath.NewSet()
		if err := set.FromJSON(strings.NewReader(string(object.JSON(entry.Map("fieldsV1", "f:spec"))))); err != nil {
			t.Fatal(err)
		}
		paths := strings.Fields(set.String())
		slices.Sort(paths)
		lines = append(lines, fmt.Sprintf("%s@%s: %s", entry.Text("manager"), object.Version(entry.APIVersion()), strings.Join(paths, " ")))
	}
	return strings.Join(lines, "; ")
}

func TestOwnershipFollowsAConversion(t *testing.T) {
	const size, least, varA, varB = `"f:size": {}`, `"f:min": {}`, `"f:vars": {"f:A": {}}`, `"f:vars": {"f:B": {}}`
	item := func(name string) string {
		return strings.ReplaceAll(`.env[name="N"] .env[name="N"].name .env[name="N"].value`, "N", name)
	}
	for _, c := range []struct {
		name, spec, list string
		entries          []string
		blind            bool
		renamed          []object.Rename
		want, open       string
		sticky           string
	}{
		{name: "equal values of two managers", spec: "{size: 3, min: 3}", entries: []string{applied("a", size), applied("b", least)},
			want: "a@v2: .replicas; b@v2: .least"},
		{name: "a shared value", spec: "{size: 3}", entries: []string{applied("a", size), applied("b", size)}, want: "a@v2: .replicas; b@v2: .replicas"},
		{name: "a value that nobody owns", spec: "{size: 3, min: 3}", entries: []string{applied("a", size)}, want: "a@v2: .replicas"},
		{name: "a value in another form", spec: "{seconds: 30}", entries: []string{applied("a", `"f:seconds": {}`)}, want: "a@v2: .timeout"},
		{name: "a map that becomes a keyed list", spec: "{vars: {A: x, B: x}}", list: "env", entries: []string{applied("a", varA), applied("b", varB)},
			want: "a@v2: " + item("A") + "; b@v2: " + item("B")},
		{name: "a map that becomes an atomic list", spec: "{vars: {A: x, B: z}}", list: "args", entries: []string{applied("a", varA), applied("b", varB)},
			want: "a@v2: .args; b@v2: .args", sticky: ".spec.args"},
		{name: "no probe, and values that differ", spec: "{size: 3, min: 2}", blind: true, entries: []string{applied("a", size), applied("b", least)},
			want: "a@v2: .replicas; b@v2: .least"},
		{name: "no probe, and equal values", spec: "{size: 3, min: 3}", blind: true, entries: []string{applied("a", size), applied("b", least)},
			want: "a@v1: .size; b@v1: .min", open: ".spec.size.spec.min"},
		{name: "no probe, and a hint", spec: "{seconds: 30}", blind: true, entries: []string{applied("a", `"f:seconds": {}`)},
			renamed: []object.Rename{{From: object.Keys("spec", "seconds"), To: object.Keys("spec", "timeout")}}, want: "a@v2: .timeout"},
		{name: "a wrong hint", spec: "{size: 3, min: 2}", entries: []string{applied("a", size), applied("b", least)},
			renamed: []object.Rename{{From: object.Keys("spec", "size"), To: object.Keys("spec", "least")}}, want: "a@v2: .replicas; b@v2: .least"},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := widget(t, c.spec, c.entries...)
			reshape := managedfields.Reshape{Before: before, After: reshaped(before, c.list).With(object.Keys("apiVersion"), "g/v2"),
				From: schemaOf(t), To: schemaOf(t), Renamed: c.renamed}
			if !c.blind {
				reshape.Probe = probeOf(c.list)
			}
			mapping, err := reshape.Converted("g/v1")
			if err != nil {
				t.Fatal(err)
			}
			after, err := mapping.Apply(reshape.After, false)
			if err != nil {
				t.Fatal(err)
			}
			if got := ownersOf(t, after); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if open, sticky := joined(mapping.Open()), joined(mapping.Sticky); open != c.open || sticky != c.sticky {
				t.Errorf("%q is open and %q is sticky, want %q and %q", open, sticky, c.open, c.sticky)
			}
		})
	}
}

func joined(paths []object.Path) (text string) {
	for _, path := range paths {
		text += path.String()
	}
	return text
}

func TestTheLastAppliedAnnotationFollowsAConversion(t *testing.T) {
	before := widget(t, "{size: 3, min: 2}", entry("kubectl", "v1", `"f:size": {}`), entry("b", "v1", `"f:min": {}`)).
		With(managedfields.LastApplied, `{"apiVersion":"g/v1","spec":{"size":3}}`+"\n")
	converted := reshaped(before, "").With(object.Keys("apiVersion"), "g/v2")
	with := func(fields string) *crd.Schema {
		return literal.FromYAML(t, crd.Parse, `spec: {versions: [{name: v, schema: {openAPIV3Schema: {type: object, properties: {
  spec: {type: object, properties: {`+fields+`}}}}}}]}`).Schema("v")
	}
	older, newer := with("size: {type: integer}, min: {type: integer}"), with("replicas: {type: integer}, least: {type: integer}")
	for _, c := range []struct {
		from   *crd.Schema
		served bool
		want   string
	}{
		{older, false, `{"replicas":3}`},
		{older, true, `{"replicas":3,"size":3}`},
		{schemaOf(t), true, `{"size":3}`}, // An unchanged apply at v1 would remove replicas.
	} {
		served, want := c.served, c.want
		mapping, err := managedfields.Reshape{Before: before, After: converted, From: c.from, To: newer, Probe: probeOf(""), FromServed: served}.Converted("g/v1")
		if err != nil {
			t.Fatal(err)
		}
		after, err := mapping.Apply(converted, false)
		if got, _ := after.Get(managedfields.LastApplied); err != nil || got != `{"apiVersion":"g/v2","spec":`+want+"}\n" {
			t.Errorf("with v1 served: %v, the annotation is %q: %v", served, got, err)
		}
		if mapping.FitsShape {
			t.Error("with two managers' values on the move, another object may take another way")
		}
	}
}

func TestAnEqualValueInItsPlaceIsNotTakenForIt(t *testing.T) {
	swap := func(objs []object.Object) (results []object.Object, _ error) {
		for _, obj := range objs {
			spec := obj.Map("spec")
			results = append(results, obj.With(object.Keys("spec"), map[string]any{"size": spec["min"], "min": spec["size"]}))
		}
		return results, nil
	}
	before := widget(t, "{size: 3, min: 3}", applied("a", `"f:size": {}`), applied("b", `"f:min": {}`))
	converted := before.With(object.Keys("apiVersion"), "g/v2")
	mapping, err := managedfields.Reshape{Before: before, After: converted, From: schemaOf(t), To: schemaOf(t), Probe: swap}.Converted("g/v1")
	if err != nil {
		t.Fatal(err)
	}
	if after, err := mapping.Apply(converted, false); err != nil || ownersOf(t, after) != "a@v2: .min; b@v2: .size" {
		t.Errorf("got %s: %v", ownersOf(t, after), err)
	}
}

func TestAnEditorHandsItsFieldsOver(t *testing.T) {
	const edited = `"f:replicas": {}, "f:least": {}, "f:args": {}`
	before := widget(t, "{size: 3, min: 3, timeout: 1s}", applied("a", `"f:size": {}, "f:timeout": {}`), applied("b", `"f:min": {}`))
	answer := widget(t, "{replicas: 3, least: 3, timeout: 1s, args: [new]}", applied("a", `"f:timeout": {}`), entry("upgrade", "v1", edited))
	handover, err := managedfields.Reshape{Before: before, After: answer, From: schemaOf(t), To: schemaOf(t), Probe: probeOf("")}.Edited("upgrade")
	if err != nil {
		t.Fatal(err)
	}
	takenMeanwhile := widget(t, "{replicas: 3, least: 9, timeout: 1s, args: [new]}",
		applied("a", `"f:timeout": {}`), entry("upgrade", "v1", `"f:replicas": {}, "f:args": {}`), entry("c", "v1", `"f:least": {}`))
	for want, obj := range map[string]object.Object{
		"a@v1: .replicas .timeout; b@v1: .least": answer,
		"a@v1: .replicas .timeout; c@v1: .least": takenMeanwhile,
	} {
		if after, err := handover.Apply(obj); err != nil || ownersOf(t, after) != want {
			t.Errorf("got  %s\nwant %s: %v", ownersOf(t, after), want, err)
		}
	}
}
