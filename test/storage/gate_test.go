package storage

import (
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestStorageWritesNothingThroughALossyWebhook(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 3)
	r.Env.PatchStatus(r.Ref("v1", "w-0001"), "status: {phase: Ready}")
	r.AddV2()
	for fault, path := range map[widget.Fault]string{
		widget.DropLabels: ".metadata.labels.app", widget.DropAnnotations: "example.com/owner", widget.DropNote: ".spec.note", widget.DropStatus: ".status.phase",
	} {
		r.Break(fault)
		r.FlushCache()
		r.Refuses([]string{"--unverified"}, "Nothing was written", "Fix the webhook").WantFinding(t, report.Error, "conversion-loss", path)
	}
}

func TestStorageWritesNothingWhenOneOf500LosesAValue(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 500)
	r.Env.Patch(r.Ref("v1", "w-0333"), "spec: {quota: 9007199254740993}")
	r.Env.Patch(r.Ref("v1", "w-0001"), "spec: {quota: 1024}")
	r.Break(widget.RoundQuota)
	r.AddV2()
	r.Refuses([]string{kit.SizeRenamed}, "w-0333", ".spec.quota")

	r.Mend()
	r.Migrates(kit.SizeRenamed)
}

func TestStorageWritesNothingWhenOneOfTwoReplicasIsFaulty(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(object.Object){
		"a label":         func(o object.Object) { delete(o.Map("metadata"), "labels") },
		"a field":         func(o object.Object) { delete(o.Map("spec"), "note") },
		"a renamed field": func(o object.Object) { delete(o.Map("spec"), "replicas") },
	} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, kit.TypedWebhook, 30)
			r.WarmCache() // From the sound replica, so that no list shows the fault.
			r.Webhook.Serve(kit.Sometimes(0.5, kit.FaultyUpward(fault), testenv.Converter(testenv.ConvertWidget)))
			r.Refuses(nil, "Nothing was written")
		})
	}
}

func TestStorageWritesNothingWhenAFieldIsRenamedWithNoWebhook(t *testing.T) {
	r := kit.NewRelease(t, kit.ForgottenWebhook, 3)
	for _, flag := range []string{kit.SizeRenamed, "--unverified", "--force", "--via=status", "--dry-run"} {
		r.Refuses([]string{flag}, "no conversion webhook").WantFinding(t, report.Error, "conversion-loss", ".spec.size")
	}
	r.Storage("--ignore=.spec.size").Want(t, 0)
	r.WantOnly("v2")
	r.WantSpec(3, "size", nil)
	r.WantSpec(3, "colour", "red")
}

func TestStorageSeesWhatTheSchemaPrunesBehindASoundWebhook(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v1", "legacy", kit.StringField), 3)
	r.Env.Patch(r.Ref("v1", "w-0002"), "spec: {legacy: kept}")
	r.AddV2()
	r.Refuses(nil, "w-0002", ".spec.legacy")
}

func TestStorageWithNoWebhookCostsOneRequestPerObjectAndASample(t *testing.T) {
	t.Parallel()
	unusedField := kit.WithSpecField("v1", "legacy", kit.StringField)
	unusedField.NoWebhook, unusedField.SameSchema = true, true
	for name, options := range map[string]testenv.WidgetOptions{"same schema": kit.PlainConversion, "an unused field is dropped": unusedField} {
		t.Run(name, func(t *testing.T) {
			// The first 40 and every 50th. A gate walks the objects once more.
			const n = 120
			sample := map[string]int{"same schema": 42, "an unused field is dropped": 43}[name]
			r := kit.NewRelease(t, options, n)
			r.Migrates()
			each := kit.CountRequests(r.Proxy, func(request testenv.Request) bool { return strings.Contains(request.Path, "/widgets/") })
			if all := len(r.Proxy.Requests()); each != n+sample || all >= each+40 {
				t.Errorf("%d requests for single Widgets and %d in all, want %d and a few more: %v", each, all, n+sample, r.Proxy.Requests())
			}
		})
	}
}

func TestStorageDryRunsOnlyASampleWhereTheNewViewHoldsEverything(t *testing.T) {
	const n = 150
	r := kit.NewRelease(t, kit.TypedWebhook, n)
	r.Migrates(kit.SizeRenamed)
	reads := kit.CountRequests(r.Proxy, func(request testenv.Request) bool {
		return request.Method == http.MethodGet && strings.Contains(request.Path, "/widgets/")
	})
	dryRuns := kit.CountRequests(r.Proxy, func(request testenv.Request) bool { return request.DryRun })
	if writes := kit.CountRequests(r.Proxy, kit.WritesWidget); writes != n || dryRuns != 45 || reads == 0 || reads > n/2 {
		t.Errorf("%d writes, %d dry-runs and %d reads, want %d and two samples", writes, dryRuns, reads, n)
	}
}

func TestStorageRehearsesEachObjectThatAMutatingWebhookSees(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 5)
	r.Env.Mutate(r.Rule(), func(a testenv.Admission) error {
		if a.Object.Name() == "w-0003" {
			delete(a.Object.Map("spec"), "note")
		}
		return nil
	})
	r.Refuses(nil, "w-0003").WantFinding(t, report.Error, "admission-loss", ".spec.note")
	r.Env.Patch(r.Ref("v1", "w-0003"), "spec: {note: null}")
	r.Migrates()
}

func TestStorageStoresNoLossFromAStaleCache(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"main": nil, "renamed": {kit.SizeRenamed}, "status": {"--via=status"}} {
		t.Run(name, func(t *testing.T) {
			r := kit.OldRelease(t, kit.TypedWebhook, 8)
			r.Env.Patch(r.Ref("v1", "w-0001"), "metadata: {managedFields: [{}]}")
			r.Break(widget.DropLabels, widget.DropNote)
			r.AddV2()
			r.WarmCache()
			r.Mend()
			r.Migrates(args...)
		})
	}
}

func TestStorageStoresNoLossFromAStaleCacheWithANewDefault(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v2", "tier", apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"basic"`)}}), 5)
	r.Webhook.Serve(kit.FaultyUpward(func(o object.Object) { delete(o.Map("spec"), "colour") }))
	r.AddV2()
	r.WarmCache()
	r.Mend()
	r.Storage(kit.SizeRenamed).Want(t, 0)
	r.WantOnly("v2")
	r.WantSpec(5, "colour", "red")
	for _, o := range r.Stored() {
		if got := kit.OwnersOfSpec(o, "replicas"); len(got) != 1 || got[0] != testenv.Manager {
			t.Errorf("%s: spec.replicas is owned by %v", o, got)
		}
	}
}

func TestStorageRaisesNoAlarmAtAFalseThatADefaultBringsBack(t *testing.T) {
	r := kit.OldRelease(t, testenv.WidgetOptions{Alter: func(crd *testenv.CRD) {
		for _, version := range []string{"v1", "v2"} {
			testenv.SpecFields(crd, version)["paused"] = apiextensionsv1.JSONSchemaProps{Type: "boolean", Default: &apiextensionsv1.JSON{Raw: []byte("false")}}
		}
	}}, 3)
	r.Webhook.Serve(kit.FaultyUpward(func(o object.Object) { delete(o.Map("spec"), "paused") })) // As omitempty does.
	r.AddV2()
	r.Storage(kit.SizeRenamed).Want(t, 0)
	r.WantOnly("v2")
	for _, o := range r.List("v2") {
		if o.Map("spec")["paused"] != false {
			t.Errorf("want paused false in %s", object.JSON(o))
		}
	}
}

// twoManagers gives each Widget an entry at v2 beside that at v1, and leaves it stored at v1.
func twoManagers(r *kit.Release) {
	r.Update(func(crd *testenv.CRD) { crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = true, false })
	for _, o := range r.Stored() {
		r.Env.PatchStatus(r.Ref("v2", o.Name()), "status: {phase: Ready}")
	}
	r.AddV2()
	r.WarmCache()
}

func TestStorageKeepsEverythingWhenTheWebhookGoesBadMidRun(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*kit.Release){
		"dies":        func(r *kit.Release) { r.Webhook.Stop() },
		"fails 15%":   func(r *kit.Release) { r.Webhook.Serve(kit.FailingNowAndThen()) },
		"turns lossy": func(r *kit.Release) { r.Break(widget.DropLabels) },
	} {
		for _, via := range []string{"main", "status"} {
			t.Run(name+" via "+via, func(t *testing.T) {
				r := kit.NewRelease(t, kit.TypedWebhook, 20)
				twoManagers(r)
				before := r.Stored()
				r.AtWrite(3, func() { breakIt(r) })
				result := r.Storage("--via="+via, "--wait-timeout=2s", "--concurrency=4", kit.SizeRenamed)
				r.WantIntact(before)
				if result.Code == 0 {
					r.WantOnly("v2")
					return
				}
				r.WantStoredVersions("v1", "v2")

				r.Webhook.Stop()
				r.NoError(nil, r.Webhook.Start())
				r.Mend()
				r.Storage(kit.SizeRenamed).Want(t, 0)
				r.WantMigrated(before)
			})
		}
	}
}

func TestStorageKeepsTheEntriesOfANewerVersionThroughAFailingWebhook(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 20)
	for i := range 20 {
		r.Env.PatchStatus(r.Ref("v2", testenv.WidgetName(i)), "status: {phase: Ready}")
	}
	// A rollback. v2 is still served, so its entries stay, and each write must convert them.
	r.Update(func(crd *testenv.CRD) { crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = true, false })
	before := r.Stored()
	r.AtWrite(1, func() { r.Webhook.Serve(kit.FailingNowAndThen()) })
	r.Storage().Want(t, 0)
	r.WantIntact(before)
	r.WantStoredAt(map[string]int{"v1": 20})
	r.WantStoredVersions("v1")
}

func TestStorageRaisesNoAlarmAtAStashAnnotation(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v2", "tier", kit.StringField), 3)
	r.Webhook.Serve(kit.Stashing("v2", "tier"))
	r.Env.Patch(r.Ref("v1", "w-0001"), "metadata: {annotations: {example.com/stashed-tier: gold}}")
	r.AddV2()
	r.Create("v2", "x-new", "{replicas: 2, tier: silver}")
	r.WantStoredAt(map[string]int{"v1": 3, "v2": 1})

	r.Storage("--strict", kit.SizeRenamed).Want(t, 0)
	r.WantOnly("v2")
	for i, want := range []string{"", "gold", "", "silver"} {
		if o := r.Stored()[i]; o.Text("spec", "tier") != want || o.Map("spec")["replicas"] == nil {
			t.Errorf("want tier %q in %s", want, object.JSON(o))
		}
	}
}

func TestStorageNamesTheObjectThatCannotBeConvertedAndDoesTheRest(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v1", "script", kit.StringField), 30)
	r.Webhook.Serve(kit.Stashing("v1", "script"))
	r.Env.Patch(r.Ref("v1", "w-0003"), "spec: {script: short}")
	r.Env.Patch(r.Ref("v1", "w-0020"), "spec: {script: "+strings.Repeat("x", 300<<10)+"}")
	r.AddV2()
	r.Storage().Want(t, 3).WantFinding(t, report.Error, "object-refused", "w-0020", "262144")
	r.WantStoredAt(map[string]int{"v1": 1, "v2": 29})
	r.WantStoredVersions("v1", "v2")
	if got := r.Stored()[3].Text("metadata", "annotations", "example.com/stashed-script"); got != "short" {
		t.Errorf("the stash of w-0003 holds %q", got)
	}
}

func TestStorageNamesTheServiceOfAnAbsentWebhook(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 2)
	r.Update(func(crd *testenv.CRD) {
		config := crd.Spec.Conversion.Webhook.ClientConfig
		config.URL, config.Service = nil, &apiextensionsv1.ServiceReference{Namespace: r.Namespace, Name: "absent", Port: new(int32(443))}
	})
	before := r.Revisions()
	r.Storage("--wait-timeout=2s").Want(t, 1, "absent", r.Namespace, "not found")
	before.WantSame(t, r.Revisions())
	r.WantStoredVersions("v1", "v2")
}

func TestStorageTestsForAwkwardContentExactly(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 0)
	for name, config := range map[string]string{
		"nulls":   `{"list": [1, null, {"a": [null], "b": null}], "a/b~c": [[null]], "": [null, "x"]}`,
		"text":    `{"html": "<a&b>", "wide": "é世😀\u2028", "control": "\u0001\t\"\\", "null": "null", "none": null}`,
		"numbers": `{"small": 1e-7, "half": 0.5, "huge": 1e+21, "exact": 9007199254740993, "empty": [{}, []]}`,
	} {
		body := `{"apiVersion": "` + r.V1 + `", "kind": "Widget", "metadata": {"name": "` + name + `"}, "spec": {"size": 1, "config": ` + config + `}}`
		r.NoError(r.Env.Do(t.Context(), http.MethodPost, "/apis/"+r.V1+"/namespaces/"+r.Namespace+"/widgets", "application/json", []byte(body)))
	}
	r.AddV2()
	r.Migrates()
	if writes := kit.CountRequests(r.Proxy, kit.WritesWidget); writes != 3 {
		t.Errorf("3 Widgets took %d writes: %v", writes, r.Proxy.Writes())
	}
}

func TestStorageRefusesAValueWhoseNewTypeWouldEraseTheOwners(t *testing.T) {
	options := kit.WithSpecField("v2", "note", apiextensionsv1.JSONSchemaProps{Type: "integer"})
	options.NoWebhook, options.SameSchema = true, true
	r := kit.NewRelease(t, options, 2)
	r.Refuses(nil, "w-0000", "spec.note")
}

func TestStorageFromAVersionThatIsNoLongerServed(t *testing.T) {
	t.Parallel()
	unserved := func(t *testing.T, options testenv.WidgetOptions) *kit.Release {
		r := kit.NewRelease(t, options, 3)
		r.StopServingV1()
		return r
	}
	// The API server reaches the webhook, and the command is sent to a port that has been closed.
	unreachable := func(r *kit.Release) string {
		closed := r.Env.Webhook(http.NotFoundHandler())
		closed.Stop()
		return "--webhook-url=" + closed.URL()
	}
	t.Run("the schemas show safety", func(t *testing.T) { unserved(t, kit.PlainConversion).Migrates() })
	t.Run("the schemas leave a doubt", func(t *testing.T) {
		r := unserved(t, kit.ForgottenWebhook)
		r.Refuses(nil, ".spec.size", "serve v1 again", "--unverified")
		// managedFields name the field, so that is more than a doubt.
		r.Refuses([]string{"--unverified"}, ".spec.size").WantFinding(t, report.Error, "conversion-loss")
	})
	t.Run("the schemas leave a doubt that no object bears out", func(t *testing.T) {
		options := kit.WithSpecField("v1", "legacy", kit.StringField)
		options.NoWebhook, options.SameSchema = true, true
		r := unserved(t, options)
		r.Refuses(nil, ".spec.legacy", "serve v1 again", "--unverified")
		r.Storage("--unverified").Want(t, 0).WantFinding(t, report.Warning, "unverified")
		r.WantOnly("v2")
	})
	t.Run("the webhook is sound", func(t *testing.T) {
		unserved(t, kit.TypedWebhook).Migrates().WantFinding(t, report.Info, "unserved-version")
	})
	t.Run("the webhook is lossy", func(t *testing.T) {
		r := unserved(t, kit.TypedWebhook)
		r.Break(widget.DropNote)
		r.Refuses([]string{"--unverified"}, ".spec.note")
	})
	t.Run("the webhook is out of reach", func(t *testing.T) {
		r := unserved(t, kit.TypedWebhook)
		r.Refuses([]string{unreachable(r)}, "serve v1 again", "--unverified")
		r.Migrates(unreachable(r), "--unverified").WantFinding(t, report.Warning, "unverified")
	})
	t.Run("managedFields betray a dropped label", func(t *testing.T) {
		r := unserved(t, kit.TypedWebhook)
		r.Break(widget.DropLabels)
		r.Refuses([]string{unreachable(r), "--unverified"}, ".metadata.labels.app")
	})
	t.Run("a stale cache cannot be healed", func(t *testing.T) {
		r := unserved(t, kit.TypedWebhook)
		r.Break(widget.DropNote)
		r.FlushCache()
		r.WarmCache()
		r.Mend()
		r.Refuses(nil, "outdated conversion", "a description will do")
		r.FlushCache()
		r.Migrates()
	})
}

func TestStorageRetiresTwoVersionsAtOnce(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	r.Webhook.Serve(testenv.Converter(testenv.ConvertWidget))
	r.AddV2()
	r.Create("v2", "x-middle", "{replicas: 7, paused: true}")
	r.Update(func(crd *testenv.CRD) {
		v3 := crd.Spec.Versions[1].DeepCopy()
		v3.Name, crd.Spec.Versions[1].Storage = "v3", false
		crd.Spec.Versions = append(crd.Spec.Versions, *v3)
	})
	r.Create("v3", "y-new", "{replicas: 9}")
	r.WantStoredAt(map[string]int{"v1": 2, "v2": 1, "v3": 1})

	r.Webhook.Serve(testenv.Converter(func(o object.Object, version string) error {
		if o.APIVersion() == r.V2 && version == "v3" {
			delete(o.Map("spec"), "paused")
		}
		return testenv.ConvertWidget(o, version)
	}))
	r.FlushCache()
	r.Refuses(nil, "x-middle", ".spec.paused")

	r.Webhook.Serve(testenv.Converter(testenv.ConvertWidget))
	r.FlushCache()
	before := r.Stored()
	r.Storage(kit.SizeRenamed).Want(t, 0)
	r.WantIntact(before)
	r.WantOnly("v3")
}

func TestStorageSeesWhatTheSchemaPrunesFromATemplatesMetadata(t *testing.T) {
	t.Parallel()
	for name, noWebhook := range map[string]bool{"webhook": false, "no webhook": true} {
		t.Run(name, func(t *testing.T) {
			r := kit.OldRelease(t, testenv.WidgetOptions{NoWebhook: noWebhook, SameSchema: true, Alter: func(crd *testenv.CRD) {
				for version, metadata := range map[string]apiextensionsv1.JSONSchemaProps{
					"v1": {Type: "object", XPreserveUnknownFields: new(true)},
					"v2": {Type: "object"}, // As controller-gen writes an ObjectMeta by default.
				} {
					testenv.SpecFields(crd, version)["template"] = apiextensionsv1.JSONSchemaProps{
						Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"metadata": metadata},
					}
				}
			}}, 1)
			r.Env.Patch(r.Sample(0), "spec: {template: {metadata: {labels: {app: db}}}}")
			r.AddV2()
			r.Refuses(nil).WantFinding(t, report.Error, "conversion-loss", "w-0000", ".spec.template.metadata.labels")
		})
	}
}

func TestTheGateKnowsThatAnEmbeddedResourceKeepsOnlyStandardMetadata(t *testing.T) {
	options := kit.PlainConversion
	options.Alter = func(crd *testenv.CRD) {
		for _, version := range crd.Spec.Versions {
			testenv.SpecFields(crd, version.Name)["template"] = apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true), XEmbeddedResource: version.Name == "v2"}
		}
	}
	r := kit.OldRelease(t, options, 2)
	r.Env.Patch(r.Sample(0), "spec: {template: {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app: shop}}}}")
	r.Env.Patch(r.Sample(1), "spec: {template: {apiVersion: v1, kind: Pod, metadata: {name: b, custom: kept}}}")
	r.AddV2()
	r.Refuses(nil, "w-0001", ".spec.template.metadata.custom")
	r.Env.Delete(r.Sample(1))
	r.Migrates()
}

func TestGeneratedValuesDoNotCondemnASoundWebhookOfAnUnservedVersion(t *testing.T) {
	r := kit.OldRelease(t, testenv.WidgetOptions{Alter: func(crd *testenv.CRD) {
		for version, name := range map[string]string{"v1": "size", "v2": "replicas"} {
			if fields := testenv.SpecFields(crd, version); fields != nil {
				fields[name] = apiextensionsv1.JSONSchemaProps{Type: "integer", Default: &apiextensionsv1.JSON{Raw: []byte("0")}}
			}
		}
	}}, 1)
	r.AddV2()
	r.StopServingV1()
	// As a Go type does that has omitempty, and a struct where the schema keeps any key.
	r.Webhook.Serve(kit.FaultyUpward(func(o object.Object) {
		if clear(o.Map("spec", "config")); o.Map("spec")["replicas"] == int64(0) {
			delete(o.Map("spec"), "replicas")
		}
	}))
	r.Refuses(nil, "drops unknown keys", "--unverified")
	r.Migrates("--unverified")
}
