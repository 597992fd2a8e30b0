package edit

import (
	"path/filepath"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestAFieldChangesTypeWithinAVersionAsCheckAdvises(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	for i := range 12 {
		env.Apply("gitops", w.Sample(i))
	}
	owners := kit.FieldOwners(w.Get("v1", "w-0011"))
	next := w.CRD()
	testenv.SpecFields(next, "v1")["size"] = kit.StringField
	manifest := object.JSON(object.Object{"apiVersion": next.APIVersion, "kind": next.Kind, "metadata": map[string]any{"name": next.Name}, "spec": next.Spec})
	env.Upgrade("check", filepath.Join(env.Files(map[string]string{"crd.json": string(manifest)}), "crd.json")).Want(t, 3, ".spec.size", "`phase: post`")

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
