package job

import (
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestThePermissionsToChangeOwnersAreAskedForOnlyWhereTheyAreEnforced(t *testing.T) {
	for name, isEnforced := range map[string]bool{"enforced": true, "not enforced": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var flags []string
			if isEnforced {
				flags = []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}
			}
			env := testenv.Private(t, testenv.Options{APIServerFlags: flags})
			w, target := env.Widgets(kit.PlainConversion), env.Widgets(kit.PlainConversion)
			w.Fill(1)
			owned := strings.Replace(kit.OwnedBy(w.Get("v1", testenv.WidgetName(0))), "controller", "blockOwnerDeletion", 1)
			children := env.CreateYAML(w.Expand("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: $NAMESPACE, ownerReferences: " + owned + "}}\n---\n" +
				"{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: $NAMESPACE, ownerReferences: " + owned + "}}"))
			env.Controllers(testenv.GarbageCollector)
			set := w.Set(map[string]string{"0001_a.yaml": `steps:
  - match: {apiVersion: v1, kind: LimitRange}
    edit: [remove: .metadata.ownerReferences]
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    move: {apiVersion: ` + target.V1 + `, kind: Widget, children: [{apiVersion: v1, kind: ServiceAccount}]}
`})
			verbs := verbsOf(t, kit.Manifests(t, env, set, "--crds", crdFile(env, w), "--crds", crdFile(env, target)))
			set.Kubeconfig = userWith(env, slices.DeleteFunc(slices.Clone(verbs), func(grant testenv.Grant) bool {
				rule := grant.Rules[0]
				return rule.Resources[0] == "widgets/finalizers" || rule.Verbs[0] == "delete" && slices.Contains([]string{"serviceaccounts", "limitranges"}, rule.Resources[0])
			})).Kubeconfig
			if isEnforced {
				result := set.Run("run").Want(t, 3, "nothing was written")
				for _, resource := range []string{"limitranges", "serviceaccounts", "widgets/finalizers"} {
					result.WantFinding(t, report.Error, "missing-right", resource)
				}
				set.Kubeconfig = userWith(env, verbs).Kubeconfig
			}
			set.Run("run").Want(t, 0)
			kit.WantJSON(t, "the owner", env.Get(children[0]).Owners()[0].APIVersion(), `"`+target.V1+`"`)
		})
	}
}
