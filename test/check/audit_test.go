package check

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestAuditTellsTheSoundFromTheOldAndTheBroken(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{}) // It looks at the whole cluster.
	sound, old := kit.OldReleaseOn(t, env, kit.PlainConversion, 1), kit.OldReleaseOn(t, env, kit.TypedWebhook, 2)
	env.Apply("flux", old.Sample(2))
	old.AddV2()
	proxy := env.ProxyAs(env.User(testenv.Allow("", "*", "*", "get list")).Config)
	audit := func(args ...string) testenv.Result {
		return env.Run(testenv.Command{Args: append([]string{"audit"}, args...), Kubeconfig: proxy.Kubeconfig})
	}
	kit.WantJSON(t, "the rows", audit("-o", "json").Want(t, 0).Report.CRDs, old.Expand(`[{"name":"$CRD","storage":"v2","stored":["v1","v2"],`+
		`"served":["v1","v2"],"objects":3,"oldManagers":["flux (v1)"],"webhook":"up","next":"upgrade storage $CRD"}]`))
	audit("--exit-code").Want(t, 3, "1 of 2 CRDs")
	audit(sound.CRDName, "--exit-code").Want(t, 0, "0 of 1 CRD")
	follow(t, env, audit(), "")
	audit("--exit-code").Want(t, 0)

	dead, trimmed := kit.OldReleaseOn(t, env, kit.TypedWebhook, 1), kit.OldReleaseOn(t, env, kit.PlainConversion, 1)
	dead.AddV2()
	dead.WarmCache()
	dead.Webhook.Stop()
	trimmed.AddV2()
	env.Patch(trimmed.Ref("v2", "w-0000"), "{}")
	env.PatchStatus(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", trimmed.CRDName), "status: {storedVersions: [v2]}")
	trimmed.RemoveV1()
	set := sound.Migration("steps:\n" + kit.MatchWidgets + "    assert: {that: 'false', message: never}\n")
	set.Run("run").Want(t, 3)

	result := audit("-o", "json").Want(t, 3).WantFinding(t, report.Error, "webhook-down", dead.CRDName).
		WantFinding(t, report.Error, "apply-removed-version", "w-0000", "upgrade storage "+trimmed.CRDName).
		WantFinding(t, report.Error, "migration-failed", "never", "--name "+set.Name)
	if len(result.Report.CRDs) != 2 || len(result.Report.Sets) != 1 {
		t.Errorf("want two CRDs and one set, got %s", object.JSON(result.Report))
	}
	if slices.ContainsFunc(proxy.Requests(), func(r testenv.Request) bool {
		return r.Method != http.MethodGet && !strings.HasSuffix(r.Path, "/selfsubjectreviews") // That asks for the user's name.
	}) {
		t.Errorf("audit sent more than reads: %v", proxy.Requests())
	}
}
