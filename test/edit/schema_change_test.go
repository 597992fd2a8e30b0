package edit

import (
	"path/filepath"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func check(env *testenv.Env, next *testenv.CRD) testenv.Result {
	manifest := object.JSON(object.Object{"apiVersion": next.APIVersion, "kind": next.Kind, "metadata": map[string]any{"name": next.Name}, "spec": next.Spec})
	return env.Upgrade("check", filepath.Join(env.Files(map[string]string{"crd.json": string(manifest)}), "crd.json"))
}

func TestAFieldChangesTypeWithinAVersionAsCheckAdvises(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	for i := range 12 {
		env.Apply("gitops", w.Sample(i))
	}
	owners := kit.FieldOwners(w.Get("v1", "w-0011"))
	next := w.CRD()
	testenv.SpecFields(next, "v1")["size"] = kit.StringField
	check(env, next).Want(t, 3, ".spec.size", "`phase: post`")

	env.ApplyCRD(next)
	set := w.Set(map[string]string{"0001_a.yaml": kit.Editing("jq: .spec.size |= tostring")})
	set.Run("plan", "--strict").Want(t, 0)
	set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 12, 12, 0)
	for _, stored := range w.Stored() {
		kit.WantJSON(t, "the managers of "+stored.Name(), kit.FieldOwners(stored), string(object.JSON(owners)))
	}
	// The field is still that manager's alone, so it goes when its apply leaves it out.
	kit.WantJSON(t, "the size", w.Get("v1", "w-0011").Map("spec")["size"], `"12"`)
	kit.WantJSON(t, "the spec", env.Apply("gitops", w.Sample(11).Without(object.Keys("spec", "size")))["spec"], `{"colour":"red","note":"note 11"}`)
}

func TestWhatNoEditCanReachIsConvertedWithNoTypeAsAdvised(t *testing.T) {
	t.Parallel()
	type schema = apiextensionsv1.JSONSchemaProps
	text, untyped := kit.StringField, schema{XPreserveUnknownFields: new(true)}
	for name, c := range map[string]struct {
		old, next         schema
		value, edit, want string
	}{
		"a map becomes a list": {
			schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &text}},
			schema{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &text}},
			"{a: b}", `if type == "object" then to_entries | map(.key + "=" + .value) end`, `["a=b"]`,
		},
		"a number becomes text in both spec and status": {schema{Type: "integer"}, text, "3", "tostring", `"3"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := kit.Env(t)
			typed := func(crd *testenv.CRD, as schema) *testenv.CRD {
				for _, part := range []string{"spec", "status"} {
					crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part].Properties["x"] = as
				}
				return crd
			}
			w := env.Widgets(testenv.WidgetOptions{NoWebhook: true, Alter: func(crd *testenv.CRD) { typed(crd, c.old) }})
			widget := env.Apply("gitops", w.Sample(0))
			env.Patch(widget, "spec: {x: "+c.value+"}")
			env.PatchStatus(widget, "status: {x: "+c.value+"}")
			before := w.Stored()[0]
			if c.old.Type == "object" {
				check(env, typed(w.CRD(), c.next)).Want(t, 3, "x-kubernetes-preserve-unknown-fields")
			}
			env.ApplyCRD(typed(w.CRD(), c.next))
			set := w.Set(map[string]string{"0001_a.yaml": kit.Editing("jq: '.spec.x |= "+c.edit+"'") + kit.EditStep("jq: '.status.x |= "+c.edit+"'")})
			// 1.37 keeps the managedFields of an object with a wrong type, so there the two edits can go one by one.
			if c.old.Type == "object" || env.Minor() < 37 {
				set.Run("run").Want(t, 3, "x-kubernetes-preserve-unknown-fields")
				kit.WantJSON(t, "the refused object", w.Stored()[0], string(object.JSON(before)))
				env.ApplyCRD(typed(w.CRD(), untyped))
			}
			set.Run("run", "--strict").Want(t, 0)
			if c.old.Type != "object" { // A map's keys rightly leave its managers.
				kit.WantJSON(t, "the managers", kit.FieldOwners(w.Stored()[0]), string(object.JSON(kit.FieldOwners(before))))
			}
			check(env, typed(w.CRD(), c.next)).Want(t, 0)
			for _, part := range []string{"spec", "status"} {
				kit.WantJSON(t, part, w.Stored()[0].Map(part)["x"], c.want)
			}
		})
	}
}

func TestAnEditThatSetsTheVersionDropsNoHiddenMap(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{NoWebhook: true, SameSchema: true, Alter: func(crd *testenv.CRD) {
		testenv.SpecFields(crd, "v1")["x"] = apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
	}})
	w.Create("v1", "a", "x: {a: b}")
	w.AddV2()
	before, next := w.Stored()[0], w.CRD()
	testenv.SpecFields(next, "v1")["x"], testenv.SpecFields(next, "v2")["x"] = kit.StringField, kit.StringField
	env.ApplyCRD(next)
	edit := kit.Editing("set: {path: .apiVersion, value: $GROUP/v2}", "jq: .spec.x |= tostring")
	w.Set(map[string]string{"0001_a.yaml": edit}).Run("run").Want(t, 3, "hides what it holds")
	kit.WantJSON(t, "the refused object", w.Stored()[0], string(object.JSON(before)))
}

func TestAnEditThatSetsTheVersionIsHeldToWhatItRemoves(t *testing.T) {
	t.Parallel()
	const bump, remove = "set: {path: .apiVersion, value: $GROUP/v2}", "remove: .spec.note"
	const blue = `set: {path: '.spec | select(.note != null) | .colour', value: blue}`
	const zero = `set: {path: '.spec | select(.note != null) | .size', value: 0}`
	stash := func(o object.Object, version string) error {
		const key = "example.com/note"
		if spec, annotations := o.Map("spec"), o.Map("metadata", "annotations"); version == "v2" && spec["note"] != nil {
			annotations[key] = spec["note"]
		} else if version == "v1" && annotations[key] != nil {
			spec["note"] = annotations[key]
			delete(annotations, key)
		}
		return nil
	}
	for name, c := range map[string]struct {
		convert              testenv.Converter
		refused              []string
		first, message, spec string
	}{
		"a filter reads the field": {func(object.Object, string) error { return nil }, []string{bump, blue, remove}, blue, "would not set .spec.colour", `{"colour":"blue","size":1}`},
		"it decides on a zero":     {func(object.Object, string) error { return nil }, []string{bump, zero, remove}, zero, "would not set .spec.size", `{"colour":"red","size":0}`},
		"the webhook stashes it":   {stash, []string{bump, remove}, remove, "keeps .spec.note in another form", `{"colour":"red","size":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := kit.Env(t)
			w := env.Widgets(testenv.WidgetOptions{SameSchema: true, Alter: func(crd *testenv.CRD) {
				delete(testenv.SpecFields(crd, "v2"), "note")
			}})
			w.Webhook.Serve(c.convert)
			w.Fill(1)
			w.AddV2()
			set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(c.refused...)})
			set.Run("run").Want(t, 3, c.message, "in an earlier step")
			set.Write("0001_a.yaml", kit.Editing(c.first)+"    ignore: [.spec.note]\n"+kit.EditStep(bump, remove))
			set.Run("run").Want(t, 0)
			kit.WantJSON(t, "the spec", w.Get("v1", "w-0000")["spec"], c.spec)
		})
	}
}

func TestAnEditRemovesAFieldAndSetsTheVersionAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		noWebhook bool
		storage   string
	}{
		"no webhook, at the storage version": {true, "v2"}, "no webhook, at another version": {true, "v1"},
		"a webhook, at the storage version": {false, "v2"}, "a webhook, at another version": {false, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := kit.Env(t).Widgets(testenv.WidgetOptions{SameSchema: true, NoWebhook: c.noWebhook, Alter: func(crd *testenv.CRD) {
				delete(testenv.SpecFields(crd, "v2"), "note")
				crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = c.storage == "v1", c.storage == "v2"
			}})
			w.Fill(2)
			w.AddV2()
			const bump = "set: {path: .apiVersion, value: $GROUP/v2}"
			set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(bump, kit.PauseWidget)})
			set.Run("run").Want(t, 3, ".spec.note")
			set.Write("0001_a.yaml", kit.Editing(bump, "remove: .spec.note"))
			set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 2, 2, 0)
			w.WantSpec(2, "note", nil)
			w.WantSpec(2, "colour", "red")
		})
	}
}
