package edit

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// hideAdmission makes the lists of mutating webhooks empty, as they are for those that a server loads from files.
func hideAdmission(env *testenv.Env, set *testenv.Set) {
	kit.Proxied(env, set).Hook(func(r testenv.Request) testenv.Action {
		if strings.HasSuffix(r.Path, "/admissionregistration.k8s.io") {
			return testenv.Action{Status: http.StatusNotFound}
		}
		return testenv.Action{}
	})
}

func TestAdmissionThatNoListShowsMeetsADryRunOfEachNewField(t *testing.T) {
	env, w := kit.WithWidgets(t, 110)
	rare := env.Patch(w.Ref("v1", "w-0107"), "spec: {config: {rare: kept}}")
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		delete(a.Object.Map("spec", "config"), "rare")
		return nil
	})
	set := kit.Recolor(w)
	hideAdmission(env, set)
	set.Run("run", "--concurrency=1").Want(t, 3, "w-0107", ".spec.config.rare").WantCounts(t, 1, 110, 109, 1)
	kit.WantJSON(t, "the refused Widget", env.Get(rare), string(object.JSON(rare)))
}

func TestTheFirstRealWriteGoesAlone(t *testing.T) {
	env, w := kit.WithWidgets(t, 20)
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if !a.DryRun && a.Object.Text("spec", "color") != "" {
			delete(a.Object.Map("spec"), "note")
		}
		return nil
	})
	before := w.Revisions()
	kit.Recolor(w).Run("run").Want(t, 3, ".spec.note", "It was put back")
	if written := before.Changed(w.Revisions()); len(written) != 1 || strings.Count(kit.Content(w), `"note"`) != 20 {
		t.Errorf("wrote %v, and left\n%s", written, kit.Content(w))
	}
}

func TestAValueThatFollowsFromTheChangeIsNoLoss(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		a.Object.Map("metadata", "annotations")["example.com/owner"] = "the last writer"
		if color := a.Object.Text("spec", "color"); color != "" || a.Object.Name() == "w-0001" {
			a.Object.Map("spec")["note"] = "it is " + color
		}
		return nil
	})
	kit.Recolor(w).Run("run").Want(t, 3).WantCounts(t, 1, 3, 2, 1).WantFinding(t, report.Error, "w-0001", ".spec.note")
	kit.WantJSON(t, "the note that any write would overwrite", w.Get("v1", "w-0001").Text("spec", "note"), `"note 1"`)
}

func TestUndoTakesOutOnlyItsOwnLabelBesideAdmission(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	widget := w.Create("v1", "a", "size: 1")
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if a.Object != nil {
			maps.Copy(a.Object, a.Object.With(object.Keys("metadata", "labels", "team"), "core"))
		}
		return nil
	})
	set := w.Set(map[string]string{"0001_a.yaml": "undo: true\n" + kit.Editing("set: {path: .metadata.labels.new, value: a}")})
	set.Run("run", "--strict").Want(t, 0)
	set.Run("undo", "1", "--strict").Want(t, 0)
	kit.WantJSON(t, "the labels", env.Get(widget).Labels(), `{"team":"core"}`)
}

func TestUndoTakesOutDefaultsBesideAdmissionThatAddsAField(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	ns := env.Namespace()
	deployment := env.Create(env.Object(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: ` + ns + `},
  spec: {strategy: {type: Recreate}, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`))
	env.Mutate(testenv.Rule{Group: "apps", Resource: "deployments", Namespace: ns}, func(a testenv.Admission) error {
		if a.Operation == "UPDATE" {
			a.Object.Map("spec", "template", "spec")["priorityClassName"] = "high"
		}
		return nil
	})
	set := env.Set(map[string]string{"0001_a.yaml": "undo: true\nsteps:\n  - match: {apiVersion: apps/v1, kind: Deployment, namespace: " + ns + "}\n" +
		"    edit: [set: {path: .spec.strategy.type, value: RollingUpdate}]\n"})
	set.Run("run", "--strict").Want(t, 0)
	set.Run("undo", "1", "--strict").Want(t, 0)
	kit.WantJSON(t, "the strategy", env.Get(deployment).Map("spec")["strategy"], `{"type":"Recreate"}`)
}

func TestACreateMayIgnoreWhatAdmissionRewrites(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if a.Operation == "CREATE" {
			a.Object.Map("spec")["note"] = "rewritten"
		}
		return nil
	})
	const create = `steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget, name: w-0000}
    create:
      kinds: [{apiVersion: $GROUP/v1, kind: Widget}]
      jq: '{apiVersion, kind, spec, metadata: {namespace: .metadata.namespace, name: "copy"}}'
`
	set := w.Set(map[string]string{"0001_a.yaml": create})
	set.Run("run").Want(t, 3, ".spec.note")
	set.Write("0001_a.yaml", create+"    ignore: [.spec.note]\n")
	set.Write("0002_again.yaml", create+"    ignore: [.spec.note]\n")
	set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 1, 1, 0).WantCounts(t, 2, 1, 0, 0)
}
