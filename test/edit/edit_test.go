package edit

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestEveryEditOperationReachesEtcd(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.CreateYAML(w.Expand(`
apiVersion: $GROUP/v1
kind: Widget
metadata: {name: cart, namespace: $NAMESPACE, labels: {app: shop}, finalizers: [example.com/old, example.com/kept]}
spec: {size: 0, paused: false, note: "", colour: red, listeners: [{name: web}, {name: admin, port: 81}], config: {old: 1, "a/b~c": "<&>é"}}`))
	w.Set(map[string]string{"0001_all.yaml": kit.Editing(
		kit.RenameColour,
		`set: {path: '.metadata.labels["example.com/tier"]', value: gold}`,
		"default: {path: .spec.size, value: 7}",
		"default: {path: .spec.paused, value: true}",
		"default: {path: .spec.note, value: unset}",
		"remove: .spec.config.old",
		`remove: .metadata.finalizers[]? | select(. == "example.com/old")`,
		"jq: (.spec.listeners[]? | select(.port == null)).port = 80",
	)}).Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)

	got := w.Stored()[0]
	want := env.Object(`{size: 0, paused: false, note: unset, color: red, listeners: [{name: web, port: 80}, {name: admin, port: 81}], config: {"a/b~c": "<&>é"}}`)
	kit.WantJSON(t, "spec", got["spec"], string(object.JSON(want)))
	kit.WantJSON(t, "labels", got.Labels(), `{"app":"shop","example.com/tier":"gold"}`)
	kit.WantJSON(t, "finalizers", got.List("metadata", "finalizers"), `["example.com/kept"]`)
}

func TestMatchNarrowsByNamespaceNameLabelsAndCondition(t *testing.T) {
	env, w := kit.WithWidgets(t, 4)
	other := env.Create(w.Sample(0).With(object.Keys("metadata", "namespace"), env.Namespace()))
	env.Patch(w.Ref("v1", "w-0003"), "metadata: {labels: {tier: legacy}}")
	w.Set(map[string]string{"0001_match.yaml": `
steps:
  - match: {apiVersion: [$GROUP/v9, $GROUP/v1], kind: Widget, namespace: $NAMESPACE, name: w-0000}
    edit: [{set: {path: .spec.color, value: named}}]
  - match: {apiVersion: $GROUP/v1, kind: Widget, labelSelector: tier!=legacy, where: .spec.size > 2}
    edit: [{set: {path: .spec.color, value: selected}}]
  - match: {apiVersion: $GROUP/v1, kind: Widget, namespace: $NAMESPACE, name: absent, optional: true}
    edit: [{set: {path: .spec.color, value: absent}}]
  - match: {apiVersion: absent.$GROUP/v1, kind: Gadget, optional: true}
    edit: [{set: {path: .spec.color, value: absent}}]
`}).Run("run").Want(t, 0).WantCounts(t, 1, 2, 2, 0)

	var colors []string
	for _, o := range append(env.List(w.V1, "Widget", w.Namespace), env.Get(other)) {
		colors = append(colors, o.Text("spec", "color"))
	}
	kit.WantJSON(t, "colors", colors, `["named","","selected","",""]`)
}

func TestWhatMatchNamesMustExistUnlessOptional(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	for match, says := range map[string]string{
		"{apiVersion: $GROUP/v1, kind: Wigdet}":                                      "Wigdet",
		"{apiVersion: $GROUP/v1, kind: Widget, namespace: $NAMESPACE, name: absent}": "absent",
	} {
		set := w.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: " + match + "\n    edit: [{remove: .spec.note}]\n"})
		kit.WantError(t, set.Run("run", "--wait-timeout=5s").Want(t, 3), says)
	}
}

func TestHarmfulEditsAreRefusedWithNothingWritten(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		operations []string
		says       string
	}{
		"grows with each run":    {[]string{`jq: .spec.note += "x"`}, ".spec.note"},
		"rename into a typo":     {[]string{"rename: {from: .spec.colour, to: .spec.colr}"}, "colr"},
		"computed pruned field":  {[]string{`jq: .spec["col" + "r"] = "red"`}, "colr"},
		"pruned metadata":        {[]string{"set: {path: .metadata.label.a, value: b}"}, "label"},
		"rename over a value":    {[]string{"rename: {from: .spec.colour, to: .spec.note}"}, "holds another value"},
		"new name":               {[]string{`jq: .metadata.name = "other"`}, "name"},
		"new null":               {[]string{"jq: .spec.note = .spec.absent"}, "null"},
		"no result":              {[]string{"jq: empty"}, "0001_harm.yaml"},
		"two results":            {[]string{"jq: ., ."}, "0001_harm.yaml"},
		"wrong type":             {[]string{"set: {path: .spec.size, value: many}"}, "size"},
		"status and spec at one": {[]string{"set: {path: .status.phase, value: Old}", kit.RenameColour}, "status"},
	} {
		t.Run(name, func(t *testing.T) {
			_, w := kit.WithWidgets(t, 3)
			before := w.Revisions()
			result := w.Set(map[string]string{"0001_harm.yaml": kit.Editing(c.operations...)}).Run("run").Want(t, 3).WantStates(t, "1:failed")
			kit.WantError(t, result, c.says, "w-0000")
			before.WantSame(t, w.Revisions())
		})
	}
}

func TestAMisspeltSourcePathDrawsAWarning(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	files := map[string]string{"0001_color.yaml": kit.Editing("rename: {from: .spec.coluor, to: .spec.color}")}
	w.Set(files).Run("run").Want(t, 0).WantCounts(t, 1, 1, 0, 0).WantFinding(t, report.Warning, ".spec.coluor")
	w.Set(files).Run("run", "--strict").Want(t, 3, ".spec.coluor")
}

func TestAnEditThatGitWillUndoDrawsAWarning(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("kustomize-controller", w.Sample(0))
	kit.Recolor(w).Run("run").Want(t, 0).WantFinding(t, report.Warning, "Flux", "files")
	w.WantSpec(1, "color", "red")
}

func TestAStatusEditGoesToTheSubresource(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.PatchStatus(w.Ref("v1", "w-0000"), "status: {phase: Running, conditions: [{type: Ready}]}")
	w.Set(map[string]string{"0001_phase.yaml": kit.Editing("set: {path: .status.phase, value: Ready}")}).Run("run").Want(t, 0)
	kit.WantJSON(t, "status", w.Stored()[0]["status"], `{"conditions":[{"type":"Ready"}],"phase":"Ready"}`)
}

func TestIntegersUpToInt64CompareAndSurviveExactly(t *testing.T) {
	_, w := kit.WithWidgets(t, 0)
	// A float64 cannot tell the neighbors in each pair apart.
	quotas := []int64{1 << 53, 1<<53 + 1, math.MaxInt64 - 1, math.MaxInt64, math.MinInt64}
	for i, quota := range quotas {
		w.Create("v1", testenv.WidgetName(i), fmt.Sprintf("{quota: %d, config: {big: %d}}", quota, quota))
	}
	w.Set(map[string]string{"0001_quota.yaml": `
steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    edit: [{jq: '.spec.config.copy = .spec.quota'}, {set: {path: .spec.config.literal, value: 9223372036854775807}}]
  - match: {apiVersion: $GROUP/v1, kind: Widget, where: .spec.quota == 9007199254740993 or .spec.quota > 9223372036854775806}
    edit: [{jq: '.spec.config.less = .spec.quota - 1'}]
`}).Run("run").Want(t, 0)

	for i, o := range w.Stored() {
		quota, less := quotas[i], ""
		if quota == 1<<53+1 || quota == math.MaxInt64 {
			less = fmt.Sprintf(`"less":%d,`, quota-1)
		}
		kit.WantJSON(t, o.Name(), o["spec"],
			fmt.Sprintf(`{"config":{"big":%d,"copy":%d,%s"literal":9223372036854775807},"quota":%d}`, quota, quota, less, quota))
	}
}

// raceWrite runs meddle just before the first write to a Widget reaches the server.
func raceWrite(t *testing.T, proxy *testenv.Proxy, meddle func() error) {
	var done atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if kit.WritesWidget(r) && !done.Swap(true) {
			if err := meddle(); err != nil {
				t.Error(err)
			}
		}
		return testenv.Action{}
	})
}

func TestAConcurrentChangeIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	t.Run("changed", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		set := kit.Recolor(w)
		raceWrite(t, kit.Proxied(env, set), func() error {
			_, err := env.Cluster.Patch(t.Context(), w.Ref("v1", "w-0000"), "spec: {colour: green, note: theirs}")
			return err
		})
		set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
		kit.WantJSON(t, "spec", w.Stored()[0]["spec"], `{"color":"green","note":"theirs","size":1}`)
	})
	t.Run("no longer selected", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		set := w.Set(map[string]string{"0001_a.yaml": strings.ReplaceAll(kit.Editing(kit.RenameColour), "Widget", "Widget, labelSelector: app=shop")})
		raceWrite(t, kit.Proxied(env, set), func() error {
			_, err := env.Cluster.Patch(t.Context(), w.Ref("v1", "w-0000"), "metadata: {labels: {app: other}}")
			return err
		})
		set.Run("run").Want(t, 0)
		w.WantSpec(1, "color", nil)
	})
	t.Run("deleted", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		set := kit.Recolor(w)
		raceWrite(t, kit.Proxied(env, set), func() error { return env.Cluster.Delete(t.Context(), w.Ref("v1", "w-0000")) })
		set.Run("run").Want(t, 0)
		w.WantSpec(0, "color", nil)
	})
	t.Run("deleted and created again", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		set := kit.Recolor(w)
		raceWrite(t, kit.Proxied(env, set), func() error {
			deleted := env.Cluster.Delete(t.Context(), w.Sample(0))
			_, err := env.Cluster.Create(t.Context(), w.Sample(0).With(object.Keys("spec"), map[string]any{"colour": "green"}))
			return errors.Join(deleted, err)
		})
		set.Run("run").Want(t, 0)
		kit.WantJSON(t, "spec", w.Stored()[0]["spec"], `{"color":"green"}`)
	})
}

func TestRefusedObjectsAreCountedAndDoNotStopTheOthers(t *testing.T) {
	env, w := kit.WithWidgets(t, 60)
	validator := env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.Map("spec")["size"].(int64)%4 == 0 {
			return errors.New("sizes of four are frozen")
		}
		return nil
	})
	set := kit.Recolor(w)
	result := set.Run("run").Want(t, 3).WantStates(t, "1:failed").WantCounts(t, 1, 60, 45, 15)
	kit.WantError(t, result, "15 objects", "Widget "+w.Namespace+"/w-0003", "w-0007", "sizes of four are frozen")
	for i, o := range w.Stored() {
		if frozen := (i+1)%4 == 0; (o.Text("spec", "color") == "") != frozen {
			t.Errorf("%s has the spec %s", o, object.JSON(o["spec"]))
		}
	}

	if err := validator.Remove(t.Context()); err != nil {
		t.Fatal(err)
	}
	before := w.Revisions()
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(60, "color", "red")
	if written := before.Changed(w.Revisions()); len(written) != 15 {
		t.Errorf("the second run wrote %v", written)
	}
}

func TestAnEditPastEtcdsSizeLimitIsRefusedByName(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	// Doubled, it is over etcd's 1.5 MiB, and under the 3 MiB at which the API server refuses a dry-run.
	env.Patch(w.Ref("v1", "w-0000"), `{"spec": {"note": "`+strings.Repeat("x", 900_000)+`"}}`)
	before := w.Stored()[0]
	result := w.Set(map[string]string{"0001_copy.yaml": kit.Editing("jq: .spec.config.note = .spec.note")}).Run("run").Want(t, 3)
	kit.WantError(t, result.WantCounts(t, 1, 2, 1, 1), "w-0000", "large")
	if !object.Equal(before, w.Stored()[0]) {
		t.Error("the refused Widget was changed")
	}
}

func TestAnEditThatFitsEtcdOnlyWithoutManagedFieldsIsRefused(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	// The server makes such a write fit by erasing managedFields, and answers 200.
	config := map[string]any{}
	for i := range 200 {
		config[fmt.Sprint(strings.Repeat("k", 1000), i)] = true
	}
	env.Apply("helm", w.Sample(0).With(object.Keys("spec", "config"), config))
	before := w.Revisions()
	result := w.Set(map[string]string{"0001_grow.yaml": kit.Editing(`jq: .spec.note = "x" * 1250000`)}).Run("run").Want(t, 3)
	kit.WantError(t, result, "w-0000", "large")
	before.WantSame(t, w.Revisions())
}

func TestEditsWorkOnBuiltInAndClusterScopedKinds(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{ClusterScoped: true})
	w.Fill(3)
	namespace := env.Namespace()
	objects := env.CreateYAML(strings.ReplaceAll(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: NS}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, args: [--old, --kept]}, {name: proxy, image: proxy}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "NS:reader"}
`, "NS", namespace))
	w.Set(map[string]string{"0001_kinds.yaml": "params: {ns: null}\n" + kit.Editing(kit.RenameColour) + `
  - match: {apiVersion: apps/v1, kind: Deployment, namespace: "${ns}"}
    edit: [{remove: '.spec.template.spec.containers[].args[]? | select(. == "--old")'}]
  - match: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: "${ns}:reader"}
    edit: [{set: {path: .metadata.labels.tier, value: gold}}]
  - match: {apiVersion: v1, kind: Namespace, name: "${ns}"}
    edit: [{set: {path: .metadata.labels.tier, value: gold}}]
`}).Run("run", "--param", "ns="+namespace).Want(t, 0).WantCounts(t, 1, 6, 6, 0)

	w.WantSpec(3, "color", "red")
	containers := env.Get(objects[0]).List("spec", "template", "spec", "containers")
	if len(containers) != 2 {
		t.Fatalf("containers: %v", containers)
	}
	kit.WantJSON(t, "args", containers[0].(map[string]any)["args"], `["--kept"]`)
	for _, o := range []object.Object{objects[1], testenv.Ref("v1", "Namespace", "", namespace)} {
		if labels := env.Get(o).Labels(); labels["tier"] != "gold" {
			t.Errorf("%s has the labels %v", o, labels)
		}
	}
}

func TestARenameIntoAFieldThatABuiltInKindLacksIsRefused(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	namespace := env.Namespace()
	env.CreateYAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: " + namespace + "}, data: {key: value}}")
	before := env.Revisions("", "configmaps/"+namespace)
	result := env.Set(map[string]string{"0001_typo.yaml": `
steps:
  - match: {apiVersion: v1, kind: ConfigMap, namespace: ` + namespace + `}
    edit: [{rename: {from: .data.key, to: .dat.key}}]
`}).Run("run").Want(t, 3)
	kit.WantError(t, result, "ConfigMap "+namespace+"/a", "dat")
	before.WantSame(t, env.Revisions("", "configmaps/"+namespace))
}

func TestNoOutputOrLedgerHoldsASecretsValue(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	namespace := env.Namespace()
	const plain, encoded = "swordfish-value", "c3dvcmRmaXNoLXZhbHVl"
	env.CreateYAML("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: " + namespace + "}, data: {a: " + encoded + ", b: Yg==}}")
	for _, operation := range []string{
		"rename: {from: .data.b, to: .data.a}",
		"jq: .data.c = (.data.a | @base64d | tonumber)",
		"jq: .data.a += \"Yg==\"",
		"jq: .metadata.labels.a = .data.a + \"!\"",
		"jq: .typo = .data.a",
	} {
		set := env.Set(map[string]string{"0001_secret.yaml": "steps:\n  - match: {apiVersion: v1, kind: Secret, namespace: " + namespace + "}\n    edit:\n      - " + operation})
		result := set.Run("run", "-v").Want(t, 3, "Secret "+namespace+"/db")
		if all := result.Output() + string(object.JSON(env.Get(set.Ledger()))); strings.Contains(all, plain) || strings.Contains(all, encoded) {
			t.Errorf("%s: the value is in %s", operation, all)
		}
	}
}
