package soak

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// TestApplyEndsTheSameAfterAKillAtEachWrite goes forward and back with a kill after the first write, then after the second,
// and so on until a run has no more.
func TestApplyEndsTheSameAfterAKillAtEachWrite(t *testing.T) {
	r := kit.OldReleaseOn(t, testenv.Private(t, testenv.Options{}), kit.TypedWebhook, 0)
	for i := range 2 {
		r.Env.Apply(owner, r.Sample(i))
	}
	old, next := widget.NewCRD(), widget.NewCRD()
	old.Spec.Versions, old.Spec.Conversion = old.Spec.Versions[:1], nil
	old.Spec.Versions[0].Storage = true
	next.Spec.Versions[0].Served, next.Spec.Conversion = false, r.Webhook.Conversion()
	var files []string
	for _, def := range []*testenv.CRD{next, old} {
		def.APIVersion, def.Kind, def.Name, def.Spec.Group = "apiextensions.k8s.io/v1", "CustomResourceDefinition", r.CRDName, r.Group
		files = append(files, filepath.Join(r.Env.Files(map[string]string{"crd.json": string(object.JSON(def))}), "crd.json"))
	}
	endState := func() string {
		def := r.Env.Get(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.CRDName))
		state := []any{def["spec"], def.List("status", "storedVersions"), kit.FieldOwners(def)}
		for _, o := range r.Stored() {
			state = append(state, o.APIVersion(), o["spec"], kit.WidgetData(o), kit.FieldOwners(o), kit.FieldEntries(o)[0].APIVersion())
		}
		return string(object.JSON(state))
	}
	clean := map[string]string{}
	for range 2 { // The first time round also changes who owns what in the CRD.
		for _, file := range files {
			r.Env.Run(r.Command("apply", file)).Want(t, 0)
			clean[file] = endState()
		}
	}

	kills := 0
	for n, killed := int32(1), true; killed; n++ {
		killed = false
		for _, file := range files {
			var writes atomic.Int32
			started := make(chan *testenv.Process, 1)
			r.Proxy.Hook(func(request testenv.Request) testenv.Action {
				if !request.Writes() || writes.Add(1) != n {
					return testenv.Action{}
				}
				return testenv.Action{After: func() { (<-started).Kill() }}
			})
			process := r.Env.Start(r.Command("apply", file))
			started <- process
			first := process.Wait()
			if r.Proxy.Hook(nil); writes.Load() >= n {
				killed, kills = true, kills+1
				r.Env.Run(r.Command("apply", file)).Want(t, 0)
			} else {
				first.Want(t, 0)
			}
			if got := endState(); got != clean[file] {
				t.Fatalf("after a kill at write %d:\n got %s\nwant %s", n, got, clean[file])
			}
		}
	}
	if t.Log(fmt.Sprint(kills, " kills")); kills < 16 {
		t.Errorf("only %d writes were met", kills)
	}
}
