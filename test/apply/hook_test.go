package apply

import (
	"encoding/json"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// hook returns the function that runs a phase with just the permissions that `manifests` prints for it.
func hook(r *kit.Release, set *testenv.Set, crds ...object.Object) func(phase string) testenv.Result {
	path := file(r, crds...)
	return func(phase string) testenv.Result {
		var grants []testenv.Grant
		for _, role := range kit.Manifests(r.T, r.Env, set, "--apply-crds", "--crds", path, "--phase", phase) {
			grant := testenv.Grant{Namespace: role.Namespace()}
			r.NoError(nil, json.Unmarshal(object.JSON(role["rules"]), &grant.Rules))
			if slices.ContainsFunc(grant.Rules, func(rule rbacv1.PolicyRule) bool {
				return rule.APIGroups[0] == "apiextensions.k8s.io" && len(rule.ResourceNames) == 0
			}) {
				r.T.Fatalf("a rule reaches every CRD: %v", grant.Rules)
			}
			if len(grant.Rules) > 0 {
				grants = append(grants, grant)
			}
		}
		set.Kubeconfig = r.Env.User(grants...).Kubeconfig
		return set.Run("run", "--apply-crds", path, "--phase", phase, "--plan-first", "--settle=0s")
	}
}

func TestTheHookTakesTheCRDsAroundTheMigrations(t *testing.T) {
	r := kit.OldRelease(t, kit.ForgottenWebhook, 2)
	gadgets := r.Env.Object(r.Expand(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$GROUP},
spec: {group: $GROUP, scope: Cluster, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`))
	set := r.Set(map[string]string{"0001_note.yaml": "phase: pre\n" + kit.Setting("note", "before")})
	run := hook(r, set, manifest(r, false, "v2"), gadgets)
	revisions := r.Revisions()
	run("pre").Want(t, 3, "field-pruned")
	revisions.WantSame(t, r.Revisions())
	wantVersions(r, "v1*")

	set.Write("0002_replicas.yaml", kit.Editing("set: {path: .apiVersion, value: $GROUP/v2}", "rename: {from: .spec.size, to: .spec.replicas}"))
	for range 2 {
		run("pre").Want(t, 0).WantStates(t, "1:applied 2:pending")
		wantVersions(r, "v1 v2*")
	}
	if !r.Env.Exists(gadgets) {
		t.Error("the new CRD was not created")
	}
	for range 2 {
		run("post").Want(t, 0).WantStates(t, "1:applied 2:applied")
		wantVersions(r, "v2*")
	}
	r.WantOnly("v2")
	kit.WantJSON(t, "the spec", r.Stored()[1]["spec"], `{"colour":"red","note":"before","replicas":2}`)
}

func TestTheHookStopsHelmFromDeletingACRDThatMovesToCRDs(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	next := manifest(r, true, "v1", "v2")
	r.Env.Patch(next, "metadata: {annotations: {meta.helm.sh/release-name: op, meta.helm.sh/release-namespace: "+r.Namespace+"}}")
	run := hook(r, r.Set(nil), next)
	run("pre").Want(t, 3, "helm-deletes-crd")
	r.Env.Patch(next, "metadata: {annotations: {helm.sh/resource-policy: keep}}")
	run("pre").Want(t, 0)
	run("post").Want(t, 0)
	r.WantOnly("v2")
	kit.WantJSON(t, "the policy", r.CRD().Annotations["helm.sh/resource-policy"], `"keep"`)
}
