package verify

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// verified runs verify, and fails the test if it wrote to the group or the CRD.
func verified(t *testing.T, env *testenv.Env, w *testenv.Widgets, flags ...string) testenv.Result {
	t.Helper()
	before, crd := w.Revisions(), w.CRD().ResourceVersion
	result := env.Upgrade(append([]string{"verify", w.CRDName, "-o", "json"}, flags...)...)
	before.WantSame(t, w.Revisions())
	if w.CRD().ResourceVersion != crd {
		t.Fatal("verify changed the CRD")
	}
	return result
}

func findingOf(t *testing.T, result testenv.Result, code string) report.Finding {
	t.Helper()
	i := slices.IndexFunc(result.Report.Findings, func(f report.Finding) bool { return f.Code == code })
	if i < 0 {
		t.Fatalf("want a finding %s in %s", code, result)
	}
	return result.Report.Findings[i]
}

func TestVerifyPassesASoundWebhookOnBothRoutesAndSendsOnlyDryRuns(t *testing.T) {
	env, w := kit.WithWidgets(t, 12)
	w.AddV2()
	w.Create("v2", "new", "{replicas: 2}")
	proxy := env.Proxy()
	before := w.Revisions()
	result := env.Run(testenv.Command{Args: []string{"verify", "*." + w.Group, "--strict"}, Kubeconfig: proxy.Kubeconfig})
	result.Want(t, 0, "directly (https://127.0.0.1", "and through the API server", "13 live objects went through the API server, and 13 directly",
		"12 of 13 at v1 (92%), 12 of 13 at v2 (92%)", "what is below .spec.config")
	before.WantSame(t, w.Revisions())
	if writes := proxy.Writes(); len(writes) > 0 {
		t.Errorf("verify sent %s %s", writes[0].Method, writes[0].Path)
	}
}

func TestVerifyFindsFaultsThroughTheAPIServerAlone(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.PatchStatus(w.Ref("v1", "w-0000"), `{status: {phase: Ready, conditions: [{type: Ready}]}}`)
	w.AddV2BehindService()
	w.WarmCache()
	typed := func(fault widget.Fault) http.Handler { return widget.Handler(w.Group, fault) }
	for _, c := range []struct {
		handler http.Handler
		want    []string
	}{
		{typed(widget.DropLabels), []string{"error label-lost .metadata.labels"}},
		{typed(widget.DropAnnotations), []string{"error annotation-lost .metadata.annotations"}},
		{typed(widget.DropNote), []string{"error field-lost .spec.note"}},
		{typed(widget.DropStatus), []string{"error field-lost .status"}},
		{typed(widget.CrashOnPartial), []string{"error partial-crash .spec"}},
		{kit.ConvertingThen(func(o object.Object, _ string) error {
			if o.Map("metadata", "annotations") == nil {
				panic(http.ErrAbortHandler)
			}
			return nil
		}), []string{"error webhook-crash .metadata.annotations"}},
		// These two spare the live object: whether its list then fails too depends on the server's cache.
		{kit.ConvertingThen(func(o object.Object, _ string) error {
			if o.Name() != "w-0000" {
				o.Map("metadata")["labels"] = map[string]any{"app": "not valid!"}
			}
			return nil
		}), []string{"error metadata-invalid .metadata.labels"}},
		{kit.ConvertingThen(func(o object.Object, _ string) error {
			if o.Name() != "w-0000" {
				delete(o.Map("metadata"), "name")
			}
			return nil
		}), []string{"error identity-changed .metadata.name"}},
	} {
		w.Webhook.Serve(c.handler)
		result := verified(t, env, w).Want(t, 3, "Service "+w.Namespace+"/hook", "checked Widget through the API server,", "--webhook-url")
		kit.WantFaults(t, result, c.want...)
	}
	w.Mend()
	kit.WantFaults(t, verified(t, env, w).Want(t, 0))
}

func TestVerifyNeedsNoLiveObjectAndSaysWhatItCouldNotCheck(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2BehindService()
	w.Break(widget.DropNote, widget.DropStatus)
	result := verified(t, env, w).Want(t, 3, "status, as a dry-run can write it only to a live object")
	kit.WantFaults(t, result, "error field-lost .spec.note")
	if spec := object.Object(findingOf(t, result, "field-lost").Example).Map("spec"); len(spec) != 1 || spec["note"] == nil {
		t.Errorf("want an example with spec.note alone in %s", result)
	}

	// The certificate is checked against the Service's name, wherever the port is forwarded to.
	forwarded := "--webhook-url=https://" + w.Webhook.Address()
	kit.WantFaults(t, verified(t, env, w, forwarded).Want(t, 3), "error field-lost .spec.note", "error field-lost .status")
	verified(t, env, w, forwarded, "--ignore=.spec.note", "--ignore=.status").Want(t, 0)
	env.Upgrade("verify", w.CRDName).Want(t, 3, "field-lost", "generated Widget", "drops .spec.note", "note:")
}

func TestVerifyNamesALiveObjectButShowsNoneOfItsValues(t *testing.T) {
	env, w := kit.WithWidgets(t, 30)
	w.Create("v1", "z-odd", "{note: confidential-value}")
	w.AddV2BehindService()
	w.Webhook.Serve(kit.ConvertingThen(func(o object.Object, _ string) error {
		if len(o.Text("spec", "note")) > 10 {
			delete(o.Map("spec"), "note")
		}
		return nil
	}))
	result := verified(t, env, w, "--live=4").Want(t, 3, "4 live objects went through", "Listed 31 of 31")
	if lost := findingOf(t, result, "field-lost"); lost.Object != "Widget "+w.Namespace+"/z-odd" || strings.Contains(result.Output(), "confidential") {
		t.Errorf("want z-odd named, and its note not shown, in %s", result)
	}
}

func TestVerifyTellsAdmissionFromConversion(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2BehindService()
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if spec := a.Object.Map("spec"); spec != nil {
			spec["note"] = "set by policy"
		}
		return nil
	})
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.Text("spec", "color") != "" {
			return errors.New("no such color")
		}
		return nil
	})
	result := verified(t, env, w).Want(t, 0, "admission changes .spec.note", "11 of 13 at v1", "no such color")
	kit.WantFaults(t, result)

	// A field that has another name at the storage version takes the direct route to clear.
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		if spec := a.Object.Map("spec"); spec["size"] != nil {
			spec["size"] = int64(1000)
		}
		return nil
	})
	kit.WantFaults(t, verified(t, env, w, "--webhook-url=https://"+w.Webhook.Address()).Want(t, 0, "admission changes .spec.size"))
}

func TestVerifyDoesNotPassWhenNothingGotThrough(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2BehindService()
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.Text("spec", "note") != "approved" {
			return errors.New("ask first")
		}
		return nil
	})
	findingOf(t, verified(t, env, w).Want(t, 3, "ask first"), "nothing-checked")

	dir := env.Files(map[string]string{
		"good.yaml":  w.Expand(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}, spec: {note: approved, size: 3}}`),
		"other.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`,
	})
	verified(t, env, w, "--sample="+dir).Want(t, 0, "1 sample")
	verified(t, env, w, "--sample="+dir+"/other.yaml").Want(t, 4, "no sample is of a kind that is checked")
	verified(t, env, w, "--sample="+dir+"/absent.yaml").Want(t, 4, "absent.yaml")
	verified(t, env, w, "--ignore=spec").Want(t, 4, "plain path")
	verified(t, env, w, "--webhook-url=http://127.0.0.1:1").Want(t, 4, "https://")
}

func TestVerifyComparesSchemasWhereThereIsNoWebhook(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{NoWebhook: true, ClusterScoped: true})
	w.Fill(2)
	verified(t, env, w).Want(t, 0, "one version")
	w.AddV2()
	kit.WantFaults(t, verified(t, env, w).Want(t, 3), "error field-pruned .spec.size", "error schemas-differ .spec.replicas", "error schemas-differ .spec.size")

	same := env.Widgets(testenv.WidgetOptions{NoWebhook: true, SameSchema: true})
	same.AddV2()
	verified(t, env, same).Want(t, 0, "schemas of its versions were compared")
}

func TestVerifyWorksWithPermissionsInOneNamespace(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	crds := testenv.Allow("", "apiextensions.k8s.io", "customresourcedefinitions", "get")
	run := func(grants ...testenv.Grant) testenv.Result {
		return env.Run(testenv.Command{Args: []string{"verify", w.CRDName, "--object-namespace", w.Namespace}, Kubeconfig: env.User(grants...).Kubeconfig})
	}
	run(crds, testenv.Allow(w.Namespace, w.Group, "widgets", "get list create patch"), testenv.Allow(w.Namespace, w.Group, "widgets/status", "patch")).
		Want(t, 0, "2 live objects")
	run(crds, testenv.Allow(w.Namespace, w.Group, "widgets", "get list")).Want(t, 3, "create")
}

func TestVerifyFindsOneLostFieldInACRDOfSeveralHundredKB(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{Alter: func(crd *testenv.CRD) {
		fields := map[string]apiextensionsv1.JSONSchemaProps{}
		for i := range 12 {
			fields[fmt.Sprint("field", i)] = apiextensionsv1.JSONSchemaProps{Type: "string", Description: strings.Repeat("words ", 180)}
		}
		for i := range 12 {
			for _, version := range []string{"v1", "v2"} {
				testenv.SpecFields(crd, version)[fmt.Sprint("part", i)] = apiextensionsv1.JSONSchemaProps{Type: "object", Properties: fields}
			}
		}
	}})
	w.Webhook.Serve(kit.FaultyUpward(func(o object.Object) { delete(o.Map("spec", "part10"), "field7") }))
	w.AddV2()
	if size := len(object.JSON(w.CRD().Spec)); size < 300<<10 {
		t.Fatalf("the CRD has only %d bytes", size)
	}
	kit.WantFaults(t, verified(t, env, w).Want(t, 3, "156 of 157 at v1"), "error field-lost .spec.part10.field7")
}
