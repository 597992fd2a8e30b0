package plan

import (
	"net/http"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// refuseDryRuns makes the server answer 400 to every dry-run of the set's commands.
func refuseDryRuns(env *testenv.Env, set *testenv.Set, message string) *testenv.Proxy {
	proxy := kit.Proxied(env, set)
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if r.DryRun {
			return testenv.Action{Status: http.StatusBadRequest, Message: message}
		}
		return testenv.Action{}
	})
	return proxy
}

var planOfThreeVerbs = map[string]string{"0001_a.yaml": kit.Editing(kit.RenameColour) + planCreate + kit.MatchWidgets + "    delete: {}\n"}

func TestAPlanWithoutDryRunChecksLocallyAndNeverWrites(t *testing.T) {
	t.Parallel()
	for name, message := range map[string]string{
		"a webhook":         `admission webhook "old.example.com" does not support dry run`,
		"an unknown reason": "the server rejected our request for an unknown reason",
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 2)
			set := w.Set(planOfThreeVerbs)
			proxy, before := refuseDryRuns(env, set, message), set.Revisions()
			isDryRun := func(r testenv.Request) bool { return r.DryRun }

			client := set.Run("plan", "--dry-run-mode=client").Want(t, 0).WantFinding(t, report.Info, "unchecked", "checked locally only")
			if n := kit.CountRequests(proxy, isDryRun); n > 0 {
				t.Errorf("the mode client sent %d dry-runs", n)
			}
			auto := set.Run("plan").Want(t, 0).WantFinding(t, report.Info, "unchecked", "checked locally only", message)
			for _, plan := range []testenv.Result{client, auto} {
				for _, s := range plan.WantStates(t, "1:unchecked").Migration(1).Steps {
					if s.State != report.Unchecked || s.Changed != 2 {
						t.Errorf("the step is %+v", s)
					}
				}
			}
			kit.WantError(t, set.Run("plan", "--dry-run-mode=server").Want(t, 3), message, "--dry-run-mode client")

			set.Write("0001_a.yaml", kit.Setting("size", "many"))
			kit.WantError(t, set.Run("plan").Want(t, 3), "the schema refuses", "spec.size")
			if writes := proxy.Writes(); len(writes) > 0 {
				t.Errorf("the plans sent %v", writes)
			}
			before.WantSame(t, set.Revisions())
		})
	}
}

func TestARunWithoutDryRunStopsAndNamesUnverified(t *testing.T) {
	t.Parallel()
	const message = `admission webhook "old.example.com" does not support dry run`
	for verb, migration := range map[string]string{"edit": kit.Editing(kit.RenameColour), "storage": kit.StoreV2} {
		t.Run(verb, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 2)
			w.AddV2()
			// Without a mutating webhook, a storage step needs no dry-run.
			env.Mutate(w.Rule(), func(testenv.Admission) error { return nil })
			set := w.Set(map[string]string{"0001_a.yaml": migration})
			refuseDryRuns(env, set, message)
			before := w.Revisions()
			kit.WantError(t, set.Run("run").Want(t, 3), message, "unverified: true")
			before.WantSame(t, w.Revisions())

			set.Write("0001_a.yaml", migration+"    unverified: true\n")
			set.Run("run").Want(t, 0).WantCounts(t, 1, 2, 2, 0).WantFinding(t, report.Warning, "unverified")
		})
	}
}

func TestAPlanOfStorageKeepsToItsDryRunMode(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	set := w.Set(map[string]string{"0001_a.yaml": kit.StoreV2})
	proxy := refuseDryRuns(env, set, "the server rejected our request for an unknown reason")
	set.Run("plan", "--dry-run-mode=client").Want(t, 0).WantStates(t, "1:unchecked").WantCounts(t, 1, 2, 2, 0)
	if n := kit.CountRequests(proxy, func(r testenv.Request) bool { return r.DryRun }); n > 0 {
		t.Errorf("the mode client sent %d dry-runs", n)
	}
	set.Run("plan").Want(t, 0).WantStates(t, "1:unchecked").WantCounts(t, 1, 2, 2, 0)
	set.Run("plan", "--dry-run-mode=server").Want(t, 3)
	if writes := proxy.Writes(); len(writes) > 0 {
		t.Errorf("the plans sent %v", writes)
	}
}

func TestAUserWhoMayOnlyReadCanPlan(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	set := w.Set(planOfThreeVerbs)
	set.Write("0002_b.yaml", kit.StoreV2)
	set.Kubeconfig = env.User(testenv.Allow("", "*", "*", "get list")).Kubeconfig
	set.Run("plan").Want(t, 0).WantCounts(t, 1, 6, 6, 0).
		WantFinding(t, report.Info, "unchecked", "the permission to write").WantFinding(t, report.Warning, "missing-right", "widgets", "patch")
	kit.WantError(t, set.Run("plan", "--dry-run-mode=server").Want(t, 3), "forbidden")
}

func TestAPlanWithoutDryRunGoesOnIntoANamespaceThatItWouldMake(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + kit.MatchWidgets + `    create:
      kinds: [{apiVersion: v1, kind: Namespace}]
      jq: '{apiVersion: "v1", kind: "Namespace", metadata: {name: "$NAMESPACE-new"}}'
` + strings.Replace(planCreate, "{name, namespace,", `{name, namespace: "$NAMESPACE-new",`, 1)})
	proxy := refuseDryRuns(env, set, "the server rejected our request for an unknown reason")
	for _, mode := range []string{"auto", "client"} {
		set.Run("plan", "--dry-run-mode="+mode).Want(t, 0).WantStates(t, "1:unchecked").WantCounts(t, 1, 2, 2, 0)
	}
	if writes := proxy.Writes(); len(writes) > 0 {
		t.Errorf("the plans sent %v", writes)
	}
}

func TestAPlanLeavesUncheckedWhatWaitsOnAChangeOfTheCRD(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	w.Update(func(crd *testenv.CRD) {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Storage = crd.Spec.Versions[i].Name == "v1"
		}
	})
	const theCRD = "  - match: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: $CRD}\n    edit:\n      - "
	set := w.Set(map[string]string{
		"0001_flip.yaml":  "steps:\n" + theCRD + `jq: '.spec.versions[] |= (.storage = (.name == "v2"))'` + "\n",
		"0002_store.yaml": kit.StoreV2,
		"0003_drop.yaml":  "steps:\n" + theCRD + `remove: .spec.versions[] | select(.name == "v1")` + "\n",
	})
	planUnwritten(t, env, set).Want(t, 0).WantStates(t, "1:planned 2:unchecked 3:unchecked")
	set.Run("run", "--to=1").Want(t, 0)
	planUnwritten(t, env, set).Want(t, 0).WantStates(t, "1:applied 2:planned 3:unchecked")
	set.Run("run").Want(t, 0)
	kit.WantOnlyV2(t, w, 2)
}

func TestAPlanLeavesUncheckedAPortThatAnEarlierStepFrees(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	old := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {type: NodePort, ports: [{port: 80}]}}"))
	set, _ := b.Migration(`steps:
  - match: {apiVersion: v1, kind: Service, namespace: $NS, name: old}
    delete: {}
  - match: {apiVersion: v1, kind: Namespace, name: $NS}
    create:
      kinds: [{apiVersion: v1, kind: Service}]
      jq: '{apiVersion, kind: "Service", metadata: {name: "new", namespace: .metadata.name}, spec: {type: "NodePort", ports: ` + string(object.JSON(old.List("spec", "ports"))) + `}}'
`)
	set.Run("plan").Want(t, 0).WantStates(t, "1:unchecked")
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
}
