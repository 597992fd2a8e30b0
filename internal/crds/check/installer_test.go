package check

import (
	"fmt"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func TestWhoInstallsACRD(t *testing.T) {
	const group, versions = `{"f:spec": {"f:group": {}}}`, `{"f:spec": {"f:versions": {}}}`
	const annotation = `{"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/last-applied-configuration": {}}}}`
	const ofRelease, applied = "meta.helm.sh/release-name: op", "kubectl.kubernetes.io/last-applied-configuration: '{}'"
	entry := func(manager, operation string, time int, fields string) string {
		return fmt.Sprintf("{manager: %s, operation: %s, time: '%d', fieldsV1: %s},", manager, operation, time, fields)
	}
	for _, c := range []struct{ annotations, entries, want string }{
		{"", entry("olm", "Update", 1, group), "a replacement  false"},
		{"", entry("kubectl", "Apply", 1, group) + entry("kubectl-edit", "Update", 2, versions), "server-side apply kubectl false"},
		{"", entry("kubectl", "Apply", 1, group) + entry("kustomize-controller", "Apply", 2, group), "server-side apply kustomize-controller true"},
		{applied, entry("kubectl-create", "Update", 1, group) + entry("argocd-controller", "Update", 2, annotation), "client-side apply  false"},
		{applied, entry("kubectl-client-side-apply", "Update", 1, annotation) + entry("kubectl", "Apply", 2, group), "server-side apply kubectl false"},
		{ofRelease, entry("helm", "Update", 1, group), "Helm's patch helm false"},
		{ofRelease, entry("helm", "Apply", 1, group), "server-side apply helm false"},
		{"", entry("helm", "Apply", 1, group), "server-side apply kubectl true"},
	} {
		i := installerOf(literal.FromYAML(t, object.Decode, "metadata: {annotations: {"+c.annotations+"}, managedFields: ["+c.entries+"]}"))
		if got := fmt.Sprint(i.method, " ", i.manager, " ", i.forces); got != c.want {
			t.Errorf("%s: got %q, want %q", c.entries, got, c.want)
		}
	}
}
