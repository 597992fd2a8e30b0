package cli

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestTheStorageStepLeavesOnlyV2InEtcd(t *testing.T) {
	_, w := kit.WithWidgets(t, 40)
	w.AddV2()
	w.Set(map[string]string{"0001_store.yaml": kit.StoreV2}).Run("run").Want(t, 0).WantCounts(t, 1, 40, 40, 0)

	kit.WantOnlyV2(t, w, 40)
	for i, o := range w.Stored() {
		sample := w.Sample(i)
		spec := sample.Map("spec").Without(object.Keys("size")).With(object.Keys("replicas"), int64(i+1))
		if !object.Equal(o.Map("spec"), spec) || !maps.Equal(o.Labels(), sample.Labels()) ||
			!object.Equal(o.Map("metadata", "annotations"), sample.Map("metadata", "annotations")) {
			t.Errorf("etcd holds %s", object.JSON(o))
		}
	}
}

func TestALossyWebhookStopsTheRunBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for fault, lost := range map[widget.Fault]string{
		widget.DropLabels: ".metadata.labels", widget.DropAnnotations: ".metadata.annotations", widget.DropNote: ".spec.note",
	} {
		for verb, migration := range map[string]string{"storage": kit.StoreV2, "edit": strings.ReplaceAll(kit.Editing(kit.RenameColour), "/v1", "/v2")} {
			t.Run(verb+" "+string(fault), func(t *testing.T) {
				_, w := kit.WithWidgets(t, 5)
				w.Break(fault)
				w.AddV2()
				before := w.Revisions()
				result := w.Set(map[string]string{"0001_a.yaml": migration}).Run("run").Want(t, 3).WantStates(t, "1:failed")
				kit.WantError(t, result, lost, "Widget "+w.Namespace+"/w-")
				before.WantSame(t, w.Revisions())
				if got := w.StoredVersions(); !slices.Equal(got, []string{"v1", "v2"}) {
					t.Errorf("storedVersions is %v", got)
				}
			})
		}
	}
}

// The sample names its API group and its namespace, so one test has to cover it all.
func TestTheSampleMigrationsInstallAndUpgrade(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	const allApplied = "1:applied 2:applied 3:applied 4:applied"
	sample := func() *testenv.Set {
		set := env.Set(nil)
		set.Dir = kit.SampleDir(t)
		return set
	}
	sample().Run("run", "--phase=pre", "--strict").Want(t, 0) // before there is any CRD

	w := env.Widgets(testenv.WidgetOptions{Group: widget.Group})
	w.Fill(5)
	env.Patch(w.Ref("v1", "w-0000"), "{metadata: {finalizers: [example.com/old]}, spec: {color: blue, listeners: [{name: web}]}}")
	config := env.Create(testenv.Ref("v1", "ConfigMap", w.Namespace, "widget-operator").With(object.Keys("data", "config.yaml"), "workers: 4\n"))
	set := sample()
	kit.WantError(t, set.Run("run", "--phase=pre").Want(t, 3), "w-0000", "spec.colour and spec.color differ")
	env.Patch(w.Ref("v1", "w-0000"), "spec: {color: null}")
	set.Run("run", "--phase=pre").Want(t, 0)

	w.AddV2()
	set.Run("run", "--strict", "--param", "namespace="+w.Namespace).Want(t, 0).WantStates(t, allApplied)
	kit.WantOnlyV2(t, w, 5)
	first := w.Stored()[0]
	kit.WantJSON(t, "spec", first["spec"], `{"color":"red","listeners":[{"name":"web","port":80}],"note":"note 0","replicas":1}`)
	kit.WantJSON(t, "annotations", first.Map("metadata", "annotations"), `{"example.com/class":"standard","example.com/owner":"team-a"}`)
	kit.WantJSON(t, "finalizers", first.List("metadata", "finalizers"), "null")
	kit.WantJSON(t, "config", env.Get(config).Text("data", "config.yaml"), `"controller:\n  workers: 4\n"`)

	// A new install of a later release: no v1, no Widgets, no ledger.
	w.RemoveV1()
	for _, o := range w.Stored() {
		env.Delete(o)
	}
	sample().Run("run", "--strict").Want(t, 0).WantStates(t, allApplied)
}
