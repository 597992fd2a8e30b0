//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

const (
	widgetsCRD = "widgets.example.com"
	hookJob    = "widgets-upgrade"
)

// release is the sample chart in a namespace. The sample's CRD has a fixed name, so there is one at a time.
type release struct {
	space
	helm string
}

func newRelease(t *testing.T, helm string) release {
	r := release{newSpace(t), helm}
	t.Cleanup(func() {
		if t.Failed() {
			// Else the Widgets that were left would keep their CRD from the next test.
			_, _ = r.try("", *kubectl, "patch", "crd", widgetsCRD, "--type=merge", `--patch={"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
			_, _ = r.try("", *kubectl, "patch", "widget", "w-0", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
		}
		r.kubectl("delete", "crd", widgetsCRD, "--ignore-not-found", "--timeout=1m")
		r.kubectl("delete", "clusterroles,clusterrolebindings", "--selector=app.kubernetes.io/name="+hookJob)
		// Else this webhook would go on pointing the next test's CRD at itself.
		r.kubectl("delete", "clusterroles,clusterrolebindings", "widget-webhook:"+r.name, "--ignore-not-found")
	})
	return r
}

// upgrade has no --wait, which is Helm's default, so the hook starts while the old webhook still serves.
func (r release) upgrade(args ...string) (string, error) {
	return r.try("", r.helm, append([]string{"upgrade", "--install", "widgets", filepath.Join(*root, "manifests/chart"),
		"--set=upgrade.image=" + upgradeImage, "--set=webhook.image=" + webhookImage}, args...)...)
}

func (r release) mustUpgrade(args ...string) {
	r.Helper()
	if out, err := r.upgrade(args...); err != nil {
		r.Fatalf("%v\n%s", err, out)
	}
}

func (r release) installOld(widgets int) {
	r.Helper()
	crd, err := os.ReadFile(filepath.Join(*root, "examples/widget/crds/old.yaml"))
	if err != nil {
		r.Fatal(err)
	}
	r.run("", r.helm, "install", "widgets", r.files(map[string]string{
		"Chart.yaml":             "{apiVersion: v2, name: widgets, version: 1.0.0}",
		"crds/widgets.yaml":      string(crd),
		"templates/account.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: widget-operator}}",
	}))
	r.kubectl("wait", "--for=condition=Established", "crd/"+widgetsCRD)
	r.kubectl("create", "configmap", "widget-operator", "--from-literal=config.yaml=workers: 4\n")
	var all []string
	for i := range widgets {
		finalizers := map[int]string{0: "example.com/old"}[i]
		all = append(all, fmt.Sprintf(`apiVersion: example.com/v1
kind: Widget
metadata: {name: w-%d, labels: {app: shop}, finalizers: [%s]}
spec: {size: %d, colour: red, listeners: [{name: web}]}
`, i, finalizers, i+1))
	}
	r.run(strings.Join(all, "---\n"), *kubectl, "apply", "--server-side", "--filename=-")
}

func (r release) wantMigrated(widgets int) {
	r.Helper()
	r.want("storedVersions", r.get("crd", widgetsCRD).List("status", "storedVersions"), `["v2"]`)
	r.want("the operator's settings", r.get("configmap", "widget-operator").Text("data", "config.yaml"), `"controller:\n  workers: 4\n"`)
	for i := range widgets {
		w := r.get("widgets.v2.example.com", fmt.Sprint("w-", i))
		r.want(w.String(), []any{w["spec"], w.Labels(), w.List("metadata", "finalizers")},
			fmt.Sprintf(`[{"color":"red","listeners":[{"name":"web","port":80}],"replicas":%d},{"app":"shop"},null]`, i+1))
	}
}

func (r release) versions(kinds string) string {
	return r.kubectl("get", kinds, "--output=jsonpath={.items[*].metadata.resourceVersion}")
}

func TestHelm(t *testing.T) {
	t.Parallel()
	const widgets = 8

	t.Run("Helm 3 upgrades the sample, and the ledger outlives it", func(t *testing.T) {
		r := newRelease(t, *helm3)
		r.installOld(widgets)
		r.mustUpgrade()
		r.wantText("the Events", r.kubectl("get", "events", "--field-selector=involvedObject.name="+hookJob), "MigrationSucceeded")
		r.want("the number of Jobs left", len(r.list("jobs")), "0")

		before := r.versions("widgets,leases") + r.get("configmap", "widgets-ledger").ResourceVersion()
		r.mustUpgrade()
		r.run("", r.helm, "uninstall", "widgets", "--wait")
		r.eventually("the end of the webhook", func() bool { return len(r.list("pods")) == 0 })
		// With no webhook, only an object that is stored as v2 can be read as v2.
		r.wantMigrated(widgets)
		if after := r.versions("widgets,leases") + r.get("configmap", "widgets-ledger").ResourceVersion(); after != before {
			t.Errorf("a second upgrade or the uninstall wrote: resource versions went from %s to %s", before, after)
		}
		if left := r.kubectl("get", "clusterroles", "--output=name"); strings.Contains(left, hookJob+":"+r.name) {
			t.Errorf("the hook's ClusterRole outlived the release")
		}
	})

	for name, helm := range map[string]string{"Helm 3": *helm3, "Helm 4": *helm4} {
		t.Run(name+" goes forward by itself, and back after apply", func(t *testing.T) {
			r := newRelease(t, helm)
			r.installOld(widgets)
			r.kubectl("create", "quota", "team", "--hard=limits.cpu=8,limits.memory=8Gi")
			uids := r.kubectl("get", "widgets", "--output=jsonpath={.items[*].metadata.uid}")
			r.mustUpgrade()
			r.wantMigrated(widgets)
			r.run("", filepath.Join(*root, "bin/upgrade"), "apply", filepath.Join(*root, "examples/widget/crds/old.yaml"), "--settle=2s")
			r.run("", r.helm, "rollback", "widgets", "1")
			r.eventually("the end of the webhook", func() bool { return len(r.list("pods")) == 0 })

			crd := r.get("crd", widgetsCRD)
			r.want("the CRD", []any{crd.List("status", "storedVersions"), len(crd.List("spec", "versions")), crd.Map("spec", "conversion")}, `[["v1"],1,{"strategy":"None"}]`)
			r.want("the uids", r.kubectl("get", "widgets.v1.example.com", "--output=jsonpath={.items[*].metadata.uid}"), `"`+uids+`"`)
			for i := range widgets {
				name := fmt.Sprint("w-", i)
				w := r.get("widgets.v1.example.com", name)
				r.want(name, []any{w["spec"], w.Labels()}, fmt.Sprintf(`[{"color":"red","listeners":[{"name":"web","port":80}],"size":%d},{"app":"shop"}]`, i+1))
				// Its manager still owns what it applied, so that goes once it is left out.
				r.run(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: `+name+`}, spec: {note: left}}`, *kubectl, "apply", "--server-side", "--filename=-")
				r.want(name+" after an apply", r.get("widgets.v1.example.com", name)["spec"], `{"note":"left"}`)
			}
		})
	}

	t.Run("Helm 4 fails on a lossy webhook, and succeeds after the fix", func(t *testing.T) {
		r := newRelease(t, *helm4)
		r.installOld(widgets)
		out, err := r.upgrade("--set=webhook.faults={drop-labels}")
		if err == nil {
			t.Fatalf("the upgrade succeeded:\n%s", out)
		}
		r.wantText("Helm's output", out, ".metadata.labels")
		outcome, pod := r.ended(hookJob)
		end := terminated(pod)
		r.want("the end", []any{outcome, end["exitCode"]}, `["Failed: PodFailurePolicy",3]`)
		r.wantText("the termination message", end.Text("message"), "Widget "+r.name+"/w-", ".metadata.labels")
		r.wantText("the Events", r.kubectl("get", "events", "--field-selector=involvedObject.name="+hookJob), "MigrationFailed")
		r.want("storedVersions", r.get("crd", widgetsCRD).List("status", "storedVersions"), `["v1","v2"]`)

		r.mustUpgrade("--reset-values")
		r.wantMigrated(widgets)
	})

	t.Run("a new install fills the ledger", func(t *testing.T) {
		r := newRelease(t, *helm4)
		r.mustUpgrade()
		r.run("", filepath.Join(*root, "bin/upgrade"), "status", "--exit-code", "--name=widgets",
			"--dir", filepath.Join(*root, "migrations"))
	})

	t.Run("a workstation verifies the webhook directly, by the API server's proxy", func(t *testing.T) {
		r := newRelease(t, *helm4)
		r.mustUpgrade("--no-hooks", "--set=webhook.faults={drop-status}")
		r.kubectl("rollout", "status", "deployment/widget-webhook", "--timeout=3m")
		out, err := r.try("", filepath.Join(*root, "bin/upgrade"), "verify", widgetsCRD)
		// With no live object, only the direct route can show a loss in the status.
		r.wantText("the report", fmt.Sprint(out, err), "by the API server's proxy", "field-lost", ".status", "exit status 3")
	})

	t.Run("a pod verifies the webhook directly, by its Service's name", func(t *testing.T) {
		r := newRelease(t, *helm4)
		r.mustUpgrade("--no-hooks", "--set=webhook.faults={drop-labels}")
		r.kubectl("rollout", "status", "deployment/widget-webhook", "--timeout=3m")
		// The cluster may have no DNS and route no Service, so the name is made to lead to the pod, on the pod's port.
		r.kubectl("patch", "service", "widget-webhook", "--type=json", `--patch=[{"op":"replace","path":"/spec/ports/0/port","value":9443}]`)
		r.kubectl("patch", "crd", widgetsCRD, "--type=merge", `--patch={"spec":{"conversion":{"webhook":{"clientConfig":{"service":{"port":9443}}}}}}`)
		host, address := "widget-webhook."+r.name+".svc", r.list("pods")[0].Text("status", "podIP")

		outcome, pod := r.ended(r.applyJob(func(template object.Object) {
			template.Map("spec")["hostAliases"] = []any{r.yaml(`{ip: "` + address + `", hostnames: [` + host + `]}`)}
		}, "--verify", widgetsCRD, "--dir", r.TempDir()))
		r.want("the end", []any{outcome, terminated(pod)["exitCode"]}, `["Failed: PodFailurePolicy",3]`)
		r.wantText("the log", r.kubectl("logs", pod.Name()), "directly (https://"+host+":9443/convert)", ".metadata.labels")
	})
}
