package check

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// asText is runCheck with the report for people.
func asText(r *kit.Release, manifest string, args ...string) testenv.Result {
	return r.Env.Run(testenv.Command{Args: append([]string{"check", "-"}, args...), Stdin: manifest})
}

func install(r *kit.Release, manifest string) {
	r.T.Helper()
	next := &testenv.CRD{}
	r.NoError(nil, json.Unmarshal([]byte(manifest), next))
	r.Env.ApplyCRD(next)
}

func enumOf(names ...string) apiextensionsv1.JSONSchemaProps {
	schema := apiextensionsv1.JSONSchemaProps{Type: "string"}
	for _, name := range names {
		schema.Enum = append(schema.Enum, apiextensionsv1.JSON{Raw: object.JSON(name)})
	}
	return schema
}

func unservingV1(crd *testenv.CRD) { crd.Spec.Versions[0].Served = false }

func TestTheWayBackFromANewerVersion(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	old := nextCRD(r, func(*testenv.CRD) {})
	r.AddV2()
	r.Migrates()
	before := r.Stored()
	follow(t, r.Env, asText(r, old).Want(t, 3, "stored-version-dropped", "store v1"), "")
	asText(r, old).Want(t, 0, "is ready")
	install(r, old)
	r.WantIntact(before)
	r.WantOnly("v1")
}

func TestAReleaseInBetween(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	v1 := r.CRD().Spec.Versions[0]
	next := nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Versions[0].Name = "v2" })
	result := asText(r, next).Want(t, 3, "a release in between")
	v1.Storage = false
	install(r, nextCRD(r, func(crd *testenv.CRD) {
		crd.Spec.Versions[0].Name = "v2"
		crd.Spec.Versions = append(crd.Spec.Versions, v1)
	}))
	follow(t, r.Env, result, "")
	asText(r, next).Want(t, 0, "is ready")
	install(r, next)
	r.WantOnly("v2")
}

func TestTheWayOutOfAWebhookThatIsGone(t *testing.T) {
	t.Parallel()
	// Other tests list every kind, and this one's could not be read.
	r := kit.OldReleaseOn(t, testenv.Private(t, testenv.Options{}), testenv.WidgetOptions{SameSchema: true}, 2)
	r.AddV2()
	r.Webhook.Stop()
	r.FlushCache()
	sound := kit.OldReleaseOn(t, r.Env, kit.PlainConversion, 1)
	none := func(crd *testenv.CRD) { crd.Spec.Conversion = nil }
	asText(r, nextCRD(r, none), "--wait-timeout=1s").Want(t, 0, "not all could be checked")

	next := nextCRD(r, func(crd *testenv.CRD) { none(crd); withoutV1(crd) })
	other := nextCRD(sound, func(crd *testenv.CRD) { delete(testenv.SpecFields(crd, "v1"), "note") })
	asText(r, next+"---\n"+other, "--wait-timeout=1s").Want(t, 1, "field-pruned")
	follow(t, r.Env, asText(r, next, "--wait-timeout=1s").Want(t, 1, "do without it"), "")
	asText(r, next).Want(t, 0, "is ready")
	install(r, next)
	r.WantOnly("v2")
}

func TestTheAdvisedPhaseCanHoldTheValue(t *testing.T) {
	for phase, allowed := range map[string][]string{"pre": {"blue"}, "post": {"Red"}} {
		t.Run(phase, func(t *testing.T) {
			r := kit.OldRelease(t, kit.PlainConversion, 2)
			r.Update(func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["colour"] = enumOf("red", "blue") })
			next := nextCRD(r, func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["colour"] = enumOf(allowed...) })
			runCheck(r, next).Want(t, 3).WantFinding(t, report.Error, "object-invalid", "`phase: "+phase+"`")

			set := r.Migration("phase: " + phase + "\n" + kit.Setting("colour", allowed[0]))
			ofSet := []string{"--name", set.Name, "-n", set.Namespace, "--dir", set.Dir}
			asText(r, next, append(ofSet, "--strict")...).Want(t, 0, "if the pending migrations run")
			set.Run("run", "--phase=pre").Want(t, 0)
			install(r, next)
			set.Run("run").Want(t, 0)
			r.WantSpec(2, "colour", allowed[0])
		})
	}
}

func TestAValueIsParkedOnItsWayToANewField(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	next := nextCRD(r, func(crd *testenv.CRD) {
		delete(testenv.SpecFields(crd, "v1"), "note")
		testenv.SpecFields(crd, "v1")["remark"] = kit.StringField
	})
	const rename, parked = "rename: {from: .spec.note, to: .spec.remark}", ".metadata.annotations.note"
	set := r.Migration(kit.Editing(rename))
	ofSet := []string{"--name", set.Name, "-n", set.Namespace, "--dir", set.Dir}
	runCheck(r, next, ofSet...).Want(t, 3).WantFinding(t, report.Error, "field-pruned", "park it")
	set.Write("0001_test.yaml", "phase: pre\n"+kit.Editing(rename))
	runCheck(r, next, ofSet...).Want(t, 3).WantFinding(t, report.Error, "migration-refused", "present schema of v1 has no .spec.remark")

	set.Write("0001_test.yaml", "phase: pre\n"+kit.Editing("rename: {from: .spec.note, to: "+parked+"}"))
	set.Write("0002_back.yaml", kit.Editing("rename: {from: "+parked+", to: .spec.remark}"))
	set.Write("0003_sure.yaml", "steps:\n"+kit.MatchWidgets+"    assert: {that: .spec.size > 5, message: too small}\n")
	kit.WantFaults(t, runCheck(r, next, ofSet...).Want(t, 3, "too small"), "error migration-refused")
	set.Remove("0003_sure.yaml")
	runCheck(r, next, append(ofSet, "--strict")...).Want(t, 0)
	set.Run("run", "--phase=pre").Want(t, 0)
	install(r, next)
	set.Run("run").Want(t, 0)
	r.WantSpec(1, "remark", "note 0")
}

func TestAFinishedStepIsNotTriedAgainThoughItHasMoved(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	first := kit.MatchWidgets + "    assert: {that: .spec.colour == \"red\"}\n"
	edit := kit.EditStep("set: {path: .spec.colour, value: blue}")
	set := r.Migration("steps:\n" + first + edit + kit.MatchWidgets + "    assert: {that: .spec.size > 5}\n")
	set.Run("run").Want(t, 3)
	set.Write("0001_test.yaml", "steps:\n"+edit+first)
	runCheck(r, nextCRD(r, func(*testenv.CRD) {}), "--name", set.Name, "-n", set.Namespace, "--dir", set.Dir).Want(t, 0)
	set.Run("run").Want(t, 0)
}

func TestAnotherScope(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	next := nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Scope = apiextensionsv1.ClusterScoped })
	asText(r, next).Want(t, 3, "`create` step")
	other := r.Env.Widgets(testenv.WidgetOptions{NoWebhook: true, ClusterScoped: true})
	r.Migration("steps:\n"+kit.MatchWidgets+"    create:\n      kinds: [{apiVersion: "+other.V1+", kind: Widget}]\n"+
		`      jq: '{apiVersion: "`+other.V1+`", kind, metadata: {name: .metadata.name}, spec}'`+"\n").Run("run").Want(t, 0)
	other.WantSpec(1, "note", "note 0")

	r.Env.Delete(r.Sample(0))
	follow(t, r.Env, asText(r, next).Want(t, 3, "no objects"), "")
	r.Env.Eventually("the CRD to go", func() error {
		if result := asText(r, next); result.Code != 0 {
			return errors.New(result.String())
		}
		return nil
	})
}

func TestADefaultThatChangesIsCountedAndCanBeKept(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 3)
	r.Env.Patch(r.Sample(0), "spec: {color: green}")
	presetting := func(color string) func(*testenv.CRD) {
		return func(crd *testenv.CRD) {
			testenv.SpecFields(crd, "v1")["color"] = apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: object.JSON(color)}}
		}
	}
	asText(r, nextCRD(r, presetting("red"))).Want(t, 0, "Widget, 2 objects", `gets the default "red"`, "Read the warnings")
	r.Update(presetting("red"))
	next := nextCRD(r, presetting("blue"))
	follow(t, r.Env, asText(r, next).Want(t, 0, "Widget, 2 objects", "default-changed"), "")
	install(r, next)
	kit.WantJSON(t, "the color", r.Get("v1", "w-0001").Text("spec", "color"), `"red"`)
}

func TestAManagerThatAppliesAtAVersionThatGoes(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 0)
	for i := range 5 {
		r.Env.Apply("argocd-controller", r.Sample(i))
	}
	r.Env.ApplyClientSide(r.Sample(5))
	next := nextCRD(r, unservingV1)
	result := asText(r, next).Want(t, 3, "error  Widget, 6 objects: still applied at v1, which the next CRD stops serving  [version-in-use]\n",
		"by:    argocd-controller, kubectl-client-side-apply\n", "w-0002 (-v lists all)\n", "fix:   move those manifests to v2")
	if all := asText(r, next, "-v").Stdout; strings.Count(result.Output(), "still applied") != 1 || !strings.Contains(all, "w-0005") {
		t.Errorf("want the fault once, and with -v every object, got %s\n%s", result, all)
	}
	if named := runCheck(r, next).Report.Findings[0].Objects; len(named) != 6 {
		t.Errorf("objects[] is %v", named)
	}
	for i := range 5 {
		r.Env.Apply("argocd-controller", r.Sample(i).With(object.Keys("apiVersion"), r.V2))
	}
	r.Env.ApplyClientSide(r.Sample(5).With(object.Keys("apiVersion"), r.V2))
	asText(r, next, "--strict").Want(t, 0)
}

func TestAHelmReleaseThatHoldsAVersionThatGoes(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 0)
	o := operator{t, r.Env, r.Group, r.Namespace}
	chart := func(version string) string {
		return o.chart([]object.Object{o.object("Widget", version, "a", "{size: 1}")})
	}
	o.helm(chart("v1"), "--set=password=hunter2").Want(t, 0)
	r.Storage().Want(t, 0)
	next := nextCRD(r, withoutV1)
	if result := asText(r, next, "-v").Want(t, 3, "helm-release-version", r.Namespace+"/op"); strings.Contains(result.Output(), "hunter2") {
		t.Errorf("a value is shown: %s", result)
	}
	r.StopServingV1()
	r.Env.Upgrade("audit", r.CRDName).Want(t, 3, "helm-release-version", r.Namespace+"/op")
	r.Update(func(crd *testenv.CRD) { crd.Spec.Versions[0].Served = true })
	o.helm(chart("v2")).Want(t, 0)
	asText(r, next).Want(t, 0)
	install(r, next)
	o.tool("helm", "", "uninstall", "op", "-n", r.Namespace).Want(t, 0)
}

func TestAWebhookThatWouldSeeNothing(t *testing.T) {
	for _, policy := range []string{"Exact", "Equivalent"} {
		t.Run(policy, func(t *testing.T) {
			r := kit.NewRelease(t, kit.PlainConversion, 0)
			r.Storage().Want(t, 0)
			rules := func(versions string) object.Object {
				return r.Env.Object(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: ` + r.Group + `},
webhooks: [{name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], matchPolicy: ` + policy + `, clientConfig: {url: '` + r.Env.Webhook(http.NotFoundHandler()).URL() + `'},
  rules: [{apiGroups: [` + r.Group + `], apiVersions: ` + versions + `, resources: [widgets], operations: [CREATE]}]}]}`)
			}
			guard := r.Env.Apply("policy", rules("[v1]"))
			t.Cleanup(func() { _ = r.Env.Cluster.Delete(context.Background(), guard) })
			isGuarded := func(version string) error {
				_, err := r.Env.Do(t.Context(), http.MethodPost, "/apis/"+r.Group+"/"+version+"/namespaces/"+r.Namespace+"/widgets?dryRun=All",
					"application/json", object.JSON(r.Ref(version, "a")))
				if err == nil || !strings.Contains(err.Error(), "guard.example.com") {
					return errors.New("it passes")
				}
				return nil
			}
			r.Env.Eventually("the guard", func() error { return isGuarded("v1") })

			unserved, removed := nextCRD(r, unservingV1), nextCRD(r, withoutV1)
			asText(r, removed).Want(t, 3, "admission-version", "guard.example.com will no longer see CREATE widgets")
			asText(r, removed+stream(rules("[v2]"))).Want(t, 0)
			result := asText(r, unserved)
			install(r, unserved)
			if (result.Code == 0) != (isGuarded("v2") == nil) {
				t.Errorf("the server says %v of a write at v2, and check said %s", isGuarded("v2"), result)
			}
			r.Env.Apply("policy", rules("[v1, v2]"))
			asText(r, removed).Want(t, 0)
			install(r, removed)
			r.Env.Eventually("the guard", func() error { return isGuarded("v2") })
		})
	}
}

func TestChildrenAndAutoscalersThatNameAVersionThatGoes(t *testing.T) {
	scale := &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.size", StatusReplicasPath: ".status.replicas"}
	r := kit.NewRelease(t, testenv.WidgetOptions{NoWebhook: true, SameSchema: true, Alter: func(crd *testenv.CRD) {
		crd.Spec.Versions[0].Subresources.Scale, crd.Spec.Versions[1].Subresources.Scale = scale, scale
	}}, 1)
	child := r.Env.Create(r.Env.Object(r.Expand("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: $NAMESPACE, ownerReferences: " + kit.OwnedBy(r.Get("v1", "w-0000")) + "}}")))
	scaler := r.Env.Create(r.Env.Object(r.Expand(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a, namespace: $NAMESPACE},
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: $GROUP/v1, kind: Widget, name: w-0000}}}`)))
	next := nextCRD(r, unservingV1)
	follow(t, r.Env, asText(r, next).Want(t, 0, "stale-owner-reference", "scale-target"), "")
	r.Env.Patch(scaler, "spec: {scaleTargetRef: {apiVersion: "+r.V2+"}}")
	asText(r, next, "--strict").Want(t, 0)
	kit.WantJSON(t, "the owner's version", r.Env.Get(child).Owners()[0].APIVersion(), `"`+r.V2+`"`)

	runCheck(r, nextCRD(r, func(crd *testenv.CRD) {
		crd.Spec.Versions[0].Subresources, crd.Spec.Versions[1].Subresources = nil, nil
	})).Want(t, 3).
		WantFinding(t, report.Error, "scale-target").WantFinding(t, report.Warning, "subresource-changed")
}

func TestCheckGoesOnPastWhatItMayNotRead(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	r.Migrates()
	hidden := kit.OldReleaseOn(t, r.Env, kit.PlainConversion, 1)
	user := r.Env.User(testenv.Allow("", r.Group, "widgets", "list"), testenv.Allow("", "apiextensions.k8s.io", "customresourcedefinitions", "get patch"))
	run := func(manifest string) testenv.Result {
		return r.Env.Run(testenv.Command{Args: []string{"check", "-", "--strict"}, Stdin: manifest, Kubeconfig: user.Kubeconfig})
	}
	if result := run(nextCRD(r, withoutV1)).Want(t, 0, "not all could be checked", "Helm releases were not read"); strings.Contains(result.Stdout, "ready") {
		t.Errorf("want no word of being ready in %s", result)
	}
	run(nextCRD(hidden, func(*testenv.CRD) {})+"---\n"+nextCRD(r, func(crd *testenv.CRD) { delete(testenv.SpecFields(crd, "v2"), "note") })).
		Want(t, 3, hidden.CRDName+": its objects could not be listed", "field-pruned")
}

func TestCheckSaysWhetherAnObjectLivesOn(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 0)
	for i, narrow := range []func(*testenv.CRD){
		func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["colour"] = enumOf("blue") },
		func(crd *testenv.CRD) {
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema.XValidations = apiextensionsv1.ValidationRules{{Rule: "self.spec.size > 5"}}
		},
	} {
		old, obj := nextCRD(r, func(*testenv.CRD) {}), r.Env.Create(r.Sample(i))
		result := asText(r, nextCRD(r, narrow)).Want(t, 3)
		r.Update(narrow)
		if _, err := r.Env.Cluster.Patch(t.Context(), obj, "metadata: {labels: {a: b}}"); (err == nil) != strings.Contains(result.Stdout, "it lives on") {
			t.Errorf("an update gives %v, and check said %s", err, result)
		}
		install(r, old)
	}
}

func TestAPolicyThatWouldExcludeNothing(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 0)
	r.Storage().Want(t, 0)
	if r.Env.Minor() < 30 { // It serves no policies, which must not count as something that was not seen.
		asText(r, nextCRD(r, withoutV1)).Want(t, 0, "is ready")
		return
	}
	policy := func(versions string) string {
		rule := "{apiGroups: [" + r.Group + "], resources: [widgets], operations: [CREATE], apiVersions: "
		return stream(r.Env.Object(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ` + r.Group + `},
spec: {validations: [{expression: 'false'}], matchConstraints: {resourceRules: [` + rule + `['*']}], excludeResourceRules: [` + rule + versions + `}]}}}`))
	}
	live := r.Env.Apply("policy", r.Env.Object(strings.TrimPrefix(policy("[v1]"), "---\n")))
	t.Cleanup(func() { _ = r.Env.Cluster.Delete(context.Background(), live) })
	asText(r, nextCRD(r, withoutV1)).Want(t, 0, "no longer exclude CREATE widgets")
	asText(r, nextCRD(r, withoutV1)+policy("[v1, v2]")).Want(t, 0, "is ready")
}
