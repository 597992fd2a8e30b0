package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// verbsOf returns a Grant for each verb of each rule in the printed roles.
func verbsOf(t *testing.T, objects []object.Object) []testenv.Grant {
	t.Helper()
	var grants []testenv.Grant
	for _, o := range objects {
		var rules []rbacv1.PolicyRule
		if err := json.Unmarshal(object.JSON(o["rules"]), &rules); err != nil || strings.Contains(fmt.Sprint(rules), "*") {
			t.Fatalf("%s has the rules %v (%v)", o, o["rules"], err)
		}
		for _, rule := range rules {
			for _, verb := range rule.Verbs {
				one := rule
				one.Verbs = []string{verb}
				grants = append(grants, testenv.Grant{Namespace: o.Namespace(), Rules: []rbacv1.PolicyRule{one}})
			}
		}
	}
	return grants
}

func userWith(env *testenv.Env, verbs []testenv.Grant) testenv.User {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, grant := range verbs {
		rules[grant.Namespace] = append(rules[grant.Namespace], grant.Rules...)
	}
	var grants []testenv.Grant
	for namespace := range rules {
		grants = append(grants, testenv.Grant{Namespace: namespace, Rules: rules[namespace]})
	}
	return env.User(grants...)
}

func crdFile(env *testenv.Env, w *testenv.Widgets) string {
	crd := env.Get(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", w.CRDName))
	return filepath.Join(env.Files(map[string]string{"crd.json": string(object.JSON(crd))}), "crd.json")
}

func TestThePreflightCatchesAnyOneMissingVerb(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	w.AddV2()
	set := w.Set(map[string]string{
		"0001_store.yaml": kit.StoreV2,
		"0002_color.yaml": strings.ReplaceAll(kit.Editing(kit.RenameColour), "/v1", "/v2") + `
  - match: {apiVersion: $GROUP/v2, kind: Widget, where: 'lookup("v1"; "Service"; .metadata.namespace; "none") == null'}
    create: {kinds: [{apiVersion: v1, kind: ServiceAccount}], jq: '{apiVersion: "v1", kind: "ServiceAccount", metadata: (.metadata | {name, namespace})}'}
  - match: {apiVersion: batch/v1, kind: CronJob, namespace: $NAMESPACE}
    delete: {}
`,
	})
	env.Create(testenv.Ref("v1", "ConfigMap", set.Namespace, "first"))
	const waitFor = "--wait-for=configmap/first"
	verbs := verbsOf(t, kit.Manifests(t, env, set, waitFor, "--crds", crdFile(env, w)))
	without := func(i int) testenv.Result {
		set.Kubeconfig = userWith(env, slices.Delete(slices.Clone(verbs), i, i+1)).Kubeconfig
		return set.Run("run", waitFor)
	}
	isOptional := func(grant testenv.Grant) bool {
		return slices.Contains([]string{"events", "widgets/status", "mutatingwebhookconfigurations", "mutatingadmissionpolicies"}, grant.Rules[0].Resources[0])
	}

	before := set.Revisions()
	for i, grant := range verbs {
		if rule := grant.Rules[0]; !isOptional(grant) {
			without(i).Want(t, 3).WantFinding(t, report.Error, "missing-right", "resources: ["+rule.Resources[0]+"]", "verbs: ["+rule.Verbs[0]+"]")
			before.WantSame(t, set.Revisions())
		}
	}

	set.Kubeconfig = userWith(env, verbs).Kubeconfig
	set.Run("run", waitFor, "--strict").Want(t, 0).WantStates(t, "1:applied 2:applied")
	kit.WantOnlyV2(t, w, 3)

	for i, grant := range verbs {
		if isOptional(grant) {
			env.Delete(set.Ledger())
			without(i).Want(t, 0).WantFinding(t, report.Warning, "missing-right", grant.Rules[0].Resources[0])
		}
	}
}

func TestThePreflightListsEveryMissingPermissionAtOnce(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	set.Kubeconfig = env.User(testenv.Allow(set.Namespace, "", "configmaps", "get")).Kubeconfig
	before := set.Revisions()
	set.Run("run").Want(t, 3, "leases", "widgets", "patch", "configmaps", "apiGroups")
	before.WantSame(t, set.Revisions())
}

func TestWritingRolesOrBindingsDrawsAWarningThatNamesTheRuleToAdd(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	env.CreateYAML(w.Expand("{" + rbac + ", kind: Role, metadata: {name: a, namespace: $NAMESPACE}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}"))
	env.CreateYAML(w.Expand("{" + rbac + ", kind: RoleBinding, metadata: {name: a, namespace: $NAMESPACE}, roleRef: {kind: Role, name: a}}"))
	for kind, verb := range map[string]string{"Role": "escalate", "RoleBinding": "bind"} {
		set := w.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: {" + rbac + ", kind: " + kind + ", namespace: $NAMESPACE, name: a}\n" +
			"    edit: [set: {path: .metadata.labels.tier, value: gold}]\n"})
		env.Upgrade("manifests", "--name", set.Name, "-n", set.Namespace, "--dir", set.Dir, "--image=upgrade:1").Want(t, 0, "rbac-escalation", "verbs: ["+verb+"]")
		verbs := verbsOf(t, kit.Manifests(t, env, set))
		set.Kubeconfig = userWith(env, verbs).Kubeconfig
		set.Run("run").Want(t, 3, "not currently held").WantFinding(t, report.Warning, "rbac-escalation", "verbs: ["+verb+"]")

		set.Kubeconfig = userWith(env, append(verbs, testenv.Allow(w.Namespace, rbacv1.GroupName, "roles clusterroles", verb))).Kubeconfig
		set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	}
}

func TestRolesAsChildrenTakeNoEscalation(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	role := b.Create(b.Parse("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a, ownerReferences: %s}, "+
		"rules: [{apiGroups: [''], resources: [pods], verbs: [delete]}]}", kit.OwnedBy(w.Get("v1", "w-0000"))))
	w.AddV2()
	set, _ := b.Migration("steps: [storage: {crd: widgets.$OLD, renamed: {.spec.size: .spec.replicas}, children: [{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}]}]\n")
	set.Run("run", "--strict").Want(t, 0)
	b.WantChildKept(role, kit.OwnedBy(w.Get("v2", "w-0000")))
}

func TestThePrintedRulesLetTheGatePastAdmissionThatDeniesTheOldVersion(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2BehindService() // With a direct route, the gate needs no dry-run at v1.
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.APIVersion() == w.V1 {
			return errors.New("v1 is deprecated")
		}
		return nil
	})
	set := w.Set(map[string]string{"0001_store.yaml": "steps: [storage: {crd: $CRD}]\n"})
	verbs := verbsOf(t, kit.Manifests(t, env, set, "--crds", crdFile(env, w)))
	set.Kubeconfig = userWith(env, slices.DeleteFunc(slices.Clone(verbs), func(grant testenv.Grant) bool { return grant.Rules[0].Resources[0] == "widgets/status" })).Kubeconfig
	set.Run("run").Want(t, 3, "v1 is deprecated", "The permission to patch widgets/status")
	set.Kubeconfig = userWith(env, verbs).Kubeconfig
	set.Run("run").Want(t, 0)
	kit.WantOnlyV2(t, w, 2)
}

// Each verb declares its own permissions, so each is run with those alone.
func TestThePrintedRulesSufficeForEveryVerb(t *testing.T) {
	t.Parallel()
	const widgets = "steps:\n  - match: {apiVersion: $GROUP/v1, kind: Widget}\n    "
	const settings = "steps:\n  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, name: settings}\n    "
	for name, test := range map[string]struct{ migration, flags string }{
		"edit with undo": {migration: "undo: true\n" + kit.Editing(kit.RenameColour)},
		"edit of status": {migration: kit.Editing("set: {path: .status.phase, value: Ready}")},
		"edit by name":   {migration: settings + "edit:\n      - set: {path: .data.mode, value: new}\n"},
		"lookup and list": {migration: kit.Editing(`jq: '.spec.note = lookup("v1"; "ConfigMap"; .metadata.namespace; "settings").metadata.name` +
			` + (list("v1"; "Service"; .metadata.namespace; "") | length | tostring)'`)},
		"create": {migration: widgets + "create:\n      kinds: [{apiVersion: v1, kind: ConfigMap}]\n" +
			"      jq: '{apiVersion: \"v1\", kind: \"ConfigMap\", metadata: (.metadata | {name, namespace})}'\n"},
		"before the CRD exists": {migration: "phase: pre\nsteps:\n  - match: {apiVersion: absent.example.com/v1, kind: Thing}\n    delete: {}\n", flags: "--phase=pre"},
		"delete":                {migration: widgets + "delete: {}\n"},
		"assert":                {migration: widgets + "assert: {that: .spec.size > 0, message: too small}\n"},
		"wait":                  {migration: settings + "wait: ready\n"},
		"flags":                 {migration: kit.Editing(kit.RenameColour), flags: "--verify=$CRD --storage=*.$GROUP --wait-for=crd/$CRD"},
		"in roles":              {migration: kit.Editing(kit.RenameColour), flags: "--object-namespace=$NAMESPACE"},
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 2)
			if name == "flags" {
				w.AddV2()
				test.migration = strings.ReplaceAll(test.migration, "/v1", "/v2")
			}
			env.Create(testenv.Ref("v1", "ConfigMap", w.Namespace, "settings"))
			set, flags := w.Set(map[string]string{"0001_a.yaml": test.migration}), strings.Fields(w.Expand(test.flags))
			objects := kit.Manifests(t, env, set, append(flags, "--crds", crdFile(env, w))...)
			kinds := map[string]bool{}
			for _, o := range objects {
				kinds[o.Kind()] = true
			}
			if name == "in roles" && kinds["ClusterRole"] {
				t.Errorf("want Roles alone, got %v", slices.Sorted(maps.Keys(kinds)))
			}
			set.Kubeconfig = userWith(env, verbsOf(t, objects)).Kubeconfig
			set.Run("run", flags...).Want(t, 0).WantStates(t, "1:applied")
		})
	}
}

// These two verbs wait for the garbage collector, which would also act on the objects of other tests.
func TestThePrintedRulesSufficeToMoveAndRecreate(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	from, to := env.Widgets(testenv.WidgetOptions{}), env.Widgets(testenv.WidgetOptions{})
	from.Fill(1)
	widget := env.PatchStatus(from.Ref("v1", "w-0000"), "status: {phase: Ready}")
	child := env.Create(env.Object(from.Expand(`{apiVersion: v1, kind: ConfigMap, immutable: true, data: {mode: old}, metadata: {name: child, namespace: $NAMESPACE,
  ownerReferences: [{apiVersion: $GROUP/v1, kind: Widget, name: w-0000, uid: ` + widget.UID() + `}]}}`)))
	env.Controllers(testenv.GarbageCollector)
	set := env.Set(nil)
	for name, step := range map[string]string{
		"move":     "{apiVersion: $GROUP/v1, kind: Widget}\n    move: {apiVersion: " + to.V1 + ", kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}]}",
		"recreate": "{apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, name: child}\n    recreate: {edit: [{set: {path: .data.mode, value: new}}]}",
	} {
		set.Name = name
		set.Write("0001_a.yaml", from.Expand("steps:\n  - match: "+step+"\n"))
		set.Kubeconfig = userWith(env, verbsOf(t, kit.Manifests(t, env, set))).Kubeconfig
		set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	}
	moved, child := env.Get(testenv.Ref(to.V1, "Widget", from.Namespace, "w-0000")), env.Get(child)
	if moved.Text("status", "phase") != "Ready" || child.Text("data", "mode") != "new" ||
		!strings.Contains(string(object.JSON(child.List("metadata", "ownerReferences"))), moved.UID()) {
		t.Errorf("got %s and %s", object.JSON(moved), object.JSON(child))
	}
}

func TestAnOptionalKindThatMayNotBeListedIsNotTakenForAbsent(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": strings.ReplaceAll(kit.Editing(kit.RenameColour), "kind: Widget", "kind: Widget, optional: true")})
	set.Kubeconfig = env.User(testenv.Allow(set.Namespace, "*", "*", "*")).Kubeconfig
	set.Run("run").Want(t, 3).WantFinding(t, report.Error, "missing-right", "widgets")

	// A kind that is not installed needs no permissions.
	set.Write("0001_a.yaml", strings.NewReplacer("kind: Widget", "kind: Widget, optional: true", "$GROUP", "absent.$GROUP").Replace(kit.Editing(kit.RenameColour)))
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
}
