package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// planUnwritten runs a plan, and shows that it sent no write and that etcd holds what it held.
func planUnwritten(t *testing.T, env *testenv.Env, set *testenv.Set, args ...string) testenv.Result {
	t.Helper()
	watched, before := *set, set.Revisions()
	proxy := kit.Proxied(env, &watched)
	plan := watched.Run("plan", args...)
	if writes := proxy.Writes(); len(writes) > 0 {
		t.Fatalf("the plan sent %v: %s", writes, plan)
	}
	before.WantSame(t, set.Revisions())
	return plan
}

// planThenRun wants the same counts from a plan and from the run that follows it. It returns the plan.
func planThenRun(t *testing.T, env *testenv.Env, set *testenv.Set, counts string, args ...string) testenv.Result {
	t.Helper()
	plan := planUnwritten(t, env, set, args...).Want(t, 0)
	run := set.Run("run", args...).Want(t, 0)
	if kit.StepCounts(plan) != counts || kit.StepCounts(run) != counts {
		t.Fatalf("want %s\nplan %s\n run %s\n%s", counts, kit.StepCounts(plan), kit.StepCounts(run), plan)
	}
	return plan
}

const (
	planCreate = kit.MatchWidgets + `    create:
      kinds: [{apiVersion: v1, kind: ConfigMap}]
      jq: '{apiVersion: "v1", kind: "ConfigMap", metadata: (.metadata | {name, namespace, labels: {made: "yes"}}), data: {note: .spec.note}}'
`
)

func TestAPlanCountsWhatTheRunThenDoes(t *testing.T) {
	t.Parallel()
	const small = "  - match: {apiVersion: $GROUP/v1, kind: Widget, where: .spec.size <= 2}\n"
	// unchecked lists the steps, from 1, that the server could not judge.
	for name, test := range map[string]struct{ steps, counts, unchecked string }{
		"edit": {small + "    edit: [{set: {path: .spec.note, value: note 0}}]\n", "edit 2/1/0", ""},
		"an edit sees the edits before it": {
			kit.EditStep(kit.RenameColour) + small + "    edit: [{set: {path: .metadata.labels.tier, value: small}}]\n" +
				"  - match: {apiVersion: $GROUP/v1, kind: Widget, labelSelector: tier=small, where: .spec.color == \"red\"}\n" +
				"    edit: [{set: {path: .status.phase, value: Small}}]\n" +
				kit.MatchWidgets + "    assert: {that: .spec.colour == null and (.status.phase == \"Small\") == (.spec.size <= 2)}\n" + kit.EditStep(kit.RenameColour),
			"edit 4/4/0, edit 2/2/0, edit 2/2/0, assert 4/0/0, edit 4/0/0", "",
		},
		"created objects are matched, looked up and not created twice": {
			planCreate + planCreate + kit.MatchMadeConfigMaps + "    edit: [{set: {path: .data.seen, value: \"yes\"}}]\n" +
				kit.EditStep(`jq: .spec.color = lookup("v1"; "ConfigMap"; .metadata.namespace; .metadata.name).data.seen`) +
				kit.MatchWidgets + "    assert: {that: 'list(\"v1\"; \"ConfigMap\"; .metadata.namespace; \"made\") | length == 4'}\n" +
				kit.MatchMadeConfigMaps + "    delete: {}\n" + kit.MatchMadeConfigMaps + "    wait: gone\n",
			"create 4/4/0, create 4/0/0, edit 4/4/0, edit 4/4/0, assert 4/0/0, delete 4/4/0, wait 0/0/0", "3",
		},
		"deleted objects are not matched": {small + "    delete: {}\n" + kit.EditStep(kit.RenameColour), "delete 2/2/0, edit 2/2/0", ""},
		"a deleted object stays until its finalizer goes": {
			small + "    edit: [{set: {path: .metadata.finalizers, value: [example.com/old]}}]\n" + small + "    delete: {}\n" +
				kit.EditStep("remove: .metadata.finalizers") + kit.EditStep(kit.RenameColour),
			"edit 2/2/0, delete 2/2/0, edit 4/2/0, edit 2/2/0", "",
		},
		"wait": {kit.EditStep(kit.RenameColour) + kit.MatchWidgets + "    wait: {until: .spec.color == \"red\"}\n", "edit 4/4/0, wait 4/0/0", ""},
		"in a namespace that an earlier step makes": {
			small + `    create:
      kinds: [{apiVersion: v1, kind: Namespace}]
      jq: '{apiVersion: "v1", kind: "Namespace", metadata: {name: "$NAMESPACE-new"}}'
` + strings.Replace(planCreate, "{name, namespace,", `{name, namespace: "$NAMESPACE-new",`, 1) +
				strings.Replace(kit.MatchMadeConfigMaps, "$NAMESPACE", "$NAMESPACE-new", 1) + "    edit: [{remove: .data.note}]\n",
			"create 2/1/0, create 4/4/0, edit 4/4/0", "2 3",
		},
		"of a CRD that an earlier step makes": {
			small + planGadgetCRD + planGadgets("{size}") + "  - match: {apiVersion: $GROUP/v1, kind: Gadget}\n    edit: [{set: {path: .spec.size, value: 1}}]\n",
			"create 2/1/0, create 4/4/0, edit 4/3/0", "2 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 4)
			plan := planThenRun(t, env, w.Set(map[string]string{"0001_a.yaml": "steps:\n" + test.steps}), test.counts)
			var unchecked []string
			for i, s := range plan.Migration(1).Steps {
				if s.State == report.Unchecked {
					unchecked = append(unchecked, fmt.Sprint(i+1))
					plan.WantStates(t, "1:unchecked").WantFinding(t, report.Info, "unchecked", "an earlier step")
				}
			}
			if got := strings.Join(unchecked, " "); got != test.unchecked {
				t.Errorf("want the steps %q to be unchecked, got %q from %s", test.unchecked, got, plan)
			}
		})
	}
}

const planGadgetCRD = `    create:
      kinds: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}]
      jq: |
        {apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: {name: "gadgets.$GROUP"},
         spec: {group: "$GROUP", scope: "Namespaced", names: {kind: "Gadget", plural: "gadgets"},
                versions: [{name: "v1", served: true, storage: true, schema: {openAPIV3Schema:
                  {type: "object", properties: {spec: {type: "object", properties: {size: {type: "integer"}}}}}}}]}}
`

func planGadgets(spec string) string {
	return kit.MatchWidgets + `    create:
      kinds: [{apiVersion: $GROUP/v1, kind: Gadget}]
      jq: '{apiVersion, kind: "Gadget", metadata: (.metadata | {name, namespace}), spec: (.spec | ` + spec + ")}'\n"
}

func TestAPlanChecksObjectsAgainstACRDThatItWouldMake(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	for spec, says := range map[string]string{"{note}": "has no .spec.note", "{size: .note}": "spec.size"} {
		set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + kit.MatchWidgets + planGadgetCRD + planGadgets(spec)})
		kit.WantError(t, planUnwritten(t, env, set).Want(t, 3), "Gadget "+w.Namespace+"/w-0000", says)
	}
}

func TestAPlanDoesNotWaitAndGoesOnAsIfItHad(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.Create(env.Object(w.Expand("{apiVersion: v1, kind: ConfigMap, metadata: {name: w-0000, namespace: $NAMESPACE, labels: {made: old}, finalizers: [example.com/slow]}}")))
	set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + kit.MatchMadeConfigMaps + "    delete: {}\n" + kit.MatchMadeConfigMaps + "    wait: gone\n" + planCreate})
	plan := planUnwritten(t, env, set).Want(t, 0).WantStates(t, "1:unchecked").WantFinding(t, report.Info, "a plan does not wait")
	if got := kit.StepCounts(plan); got != "delete 1/1/0, wait 1/0/0, create 1/1/0" {
		t.Errorf("got %s", got)
	}
}

// The sample names its API group, and the garbage collector would act on other tests' objects.
func TestAPlanCountsTheSampleAndMoveAndRecreate(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	sample := env.Widgets(testenv.WidgetOptions{Group: widget.Group})
	old, next := env.Widgets(testenv.WidgetOptions{}), env.Widgets(testenv.WidgetOptions{})
	sample.Fill(5)
	sample.AddV2()
	env.Controllers(testenv.GarbageCollector)

	env.Create(testenv.Ref("v1", "ConfigMap", sample.Namespace, "widget-operator").With(object.Keys("data", "config.yaml"), "log: info\nworkers: 4\n"))
	set := sample.Set(nil)
	set.Dir = kit.SampleDir(t)
	before := env.Revisions("apiextensions.k8s.io", "")
	planUnwritten(t, env, set).Want(t, 0)
	before.WantSame(t, env.Revisions("apiextensions.k8s.io", ""))
	planThenRun(t, env, set, "assert 5/0/0, storage 5/5/0, edit 5/5/0, edit 1/1/0", "--param", "namespace="+sample.Namespace).
		WantStates(t, "1:planned 2:planned 3:planned 4:planned")

	old.Fill(3)
	owner := old.Get("v1", "w-0000")
	env.Create(testenv.Ref("v1", "ConfigMap", old.Namespace, "child").With(object.Keys("metadata", "ownerReferences"),
		[]any{map[string]any{"apiVersion": old.V1, "kind": "Widget", "name": owner.Name(), "uid": owner.UID()}}))
	planThenRun(t, env, old.Set(map[string]string{"0001_a.yaml": strings.ReplaceAll(`steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    recreate: {edit: [{set: {path: .spec.note, value: note 0}}]}
  - match: {apiVersion: $GROUP/v1, kind: Widget, where: .spec.note == "note 0"}
    move: {apiVersion: NEXT, kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}]}
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    assert: {that: "false"}
  - match: {apiVersion: NEXT, kind: Widget}
    edit: [{remove: .spec.note}]
  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, name: child}
    assert: {that: '.metadata.ownerReferences[0].uid == lookup("NEXT"; "Widget"; "$NAMESPACE"; "w-0000").metadata.uid'}
`, "NEXT", next.V1)}), "recreate 3/2/0, move 3/3/0, assert 0/0/0, edit 3/3/0, assert 1/0/0")
}
