package edit

import (
	"path/filepath"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	matchDeployments = "steps:\n  - match: {apiVersion: apps/v1, kind: Deployment, namespace: $NS}\n    "
	containers       = ".spec.template.spec.containers[]"
)

func createDeployment(b kit.Sandbox) object.Object {
	b.T.Helper()
	return b.Create(b.Parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  strategy: {type: Recreate}, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {hostNetwork: true,
    containers: [{name: web, image: web, resources: {limits: {cpu: 1}}, livenessProbe: {httpGet: {path: /old, port: 80}}}]}}}}`))
}

// A run that is killed after its write meets that write's result, with the server's defaults and spelling.
func TestAnEditOverItsOwnStoredResultWritesNothing(t *testing.T) {
	shared, _ := kit.NewSandbox(t, 0)
	for name, operation := range map[string]string{
		"a whole value":       "set: {path: '" + containers + ".livenessProbe', value: {httpGet: {path: /new, port: 80}}}",
		"a whole value by jq": "jq: '" + containers + ".readinessProbe = {httpGet: {path: \"/new\", port: 80}}'",
		"beside a removal of other items": "set: {path: '" + containers + ".readinessProbe', value: {httpGet: {port: 80}}}\n" +
			"      - remove: '" + containers + " | select(.name == \"old\")'",
		"a struct that stays": "remove: '" + containers + ".resources'",
		"a zero value":        "set: {path: .spec.template.spec.hostNetwork, value: false}",
		"a quantity":          "set: {path: '" + containers + ".resources.limits.cpu', value: '0.5'}",
	} {
		t.Run(name, func(t *testing.T) {
			b := shared.Within(t)
			deployment := createDeployment(b)
			set, _ := b.Migration(matchDeployments + "edit:\n      - " + operation + "\n")
			set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
			deployment = b.Get(deployment)
			b.Delete(set.Ledger())
			again := set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 0, 0)
			if strings.HasPrefix(operation, "jq") {
				again.WantFinding(t, report.Warning, "comes-back", "readinessProbe")
			}
			b.Upgrade("plan", filepath.Join(set.Dir, "0001_verb.yaml"), "--exit-code").Want(t, 0)
			b.WantUntouched(deployment)
		})
	}
}

func TestAWholeValueMayLeaveOutWhatASchemaDefaults(t *testing.T) {
	t.Parallel()
	w := kit.Env(t).Widgets(testenv.WidgetOptions{NoWebhook: true, Alter: func(crd *testenv.CRD) {
		testenv.SpecFields(crd, "v1")["tls"] = apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{
			"enabled": {Type: "boolean"}, "port": {Type: "integer", Default: &apiextensionsv1.JSON{Raw: []byte("443")}},
		}}
	}})
	w.Fill(1)
	whole := kit.Setting("tls", "{enabled: true}")
	set := w.Set(map[string]string{"0001_a.yaml": whole, "0002_again.yaml": whole, "0003_by_name.yaml": kit.Editing("remove: .spec.tls.port")})
	for _, command := range []string{"plan", "run"} {
		set.Run(command).Want(t, 3, "would undo the change to .spec.tls.port").WantCounts(t, 1, 1, 1, 0).WantCounts(t, 2, 1, 0, 0).WantCounts(t, 3, 1, 0, 1)
	}
}

func TestAnEditThatSettlesOnlyWithoutDefaultsIsRefused(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	deployment := createDeployment(b)
	adding := func(port string) *testenv.Set {
		set, _ := b.Migration(matchDeployments + "edit:\n      - jq: '" + containers + ".ports |= (. + [" + port + "] | unique)'\n")
		return set
	}
	for _, command := range []string{"plan", "run"} {
		adding("{containerPort: 90}").Run(command).Want(t, 3, "does not settle on its result as the server stores it", ".ports")
	}
	b.WantUntouched(deployment)
	adding(`{containerPort: 90, hostPort: 90, protocol: "TCP"}`).Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
}

func TestOneDryRunDoesNotSpeakForAnotherBuiltInObject(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}"))
	balanced := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"))
	balanced = b.PatchStatus(balanced, "status: {loadBalancer: {ingress: [{hostname: shop.example.com}]}}")
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS}\n    edit: [set: {path: .spec.type, value: NodePort}]\n")
	set.Run("run", "--concurrency=1").Want(t, 3, ".status.loadBalancer").WantCounts(t, 1, 2, 1, 1)
	b.WantUntouched(balanced)
}

func TestUndoTakesAwayWhatAChangeBroughtWithIt(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	deployment := createDeployment(b)
	service := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}"))
	set := b.Set(map[string]string{"0001_a.yaml": b.Expand("undo: true\n" + matchDeployments + "edit: [set: {path: .spec.strategy.type, value: RollingUpdate}]\n" +
		"  - match: {apiVersion: v1, kind: Service, namespace: $NS}\n    edit: [set: {path: .spec.type, value: NodePort}]\n")})
	set.Run("run").Want(t, 0)
	// This type needs what the last one brought.
	service = b.Patch(service, "spec: {type: LoadBalancer}")
	set.Run("undo", "1").Want(t, 0).WantFinding(t, report.Warning, "changed-since", ".spec.type")
	b.WantEqual("the spec", b.Get(deployment)["spec"], deployment["spec"])
	b.WantUntouched(service)
}

func TestRecreateLeavesAnObjectThatHasTheChangeInTheServersSpelling(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	deployment := createDeployment(b)
	set, _ := b.Migration(matchDeployments + "recreate: {edit: [set: {path: '" + containers + ".livenessProbe', value: {httpGet: {path: /old, port: 80}}}]}\n")
	for _, command := range []string{"plan", "run"} {
		set.Run(command, "--wait-timeout=5s").Want(t, 0).WantCounts(t, 1, 1, 0, 0)
	}
	b.WantUntouched(deployment)
}

func TestAFieldThatTheServerTakesAsAnInstructionIsAChange(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	secret := b.Create(b.Parse("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {mode: old}}"))
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Secret, namespace: $NS}\n    ignore: [.stringData]\n    edit: [set: {path: .stringData.mode, value: new}]\n")
	set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	b.WantYAML("the data", b.Get(secret)["data"], "{mode: bmV3}")
}

func TestWhatAWebhookPutsBackIsNeverPassedOver(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	b.Patch(w.Sample(0), "spec: {paused: false, config: {pool: old}}")
	b.Mutate(w.Rule(), func(a testenv.Admission) error {
		a.Object.Map("spec")["paused"], a.Object.Map("spec", "config")["pool"] = false, "old"
		return nil
	})
	w.Set(map[string]string{"0001_a.yaml": kit.Editing("remove: .spec.paused")}).Run("run").Want(t, 3, "overrides the change to .spec.paused")
	w.Set(map[string]string{"0001_a.yaml": kit.Setting("config", "{tier: new}")}).Run("run").Want(t, 0).WantFinding(t, report.Warning, "comes-back", ".spec.config.pool")
}
