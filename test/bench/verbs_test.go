package bench

import (
	"fmt"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

func BenchmarkVerbs(b *testing.B) {
	compare(b, shape{objects: 200},
		contender{name: "move", run: upgradeMove},
		contender{name: "recreate", run: upgradeRecreate},
		contender{name: "edit with undo", objects: 2000, run: upgradeJournalled},
		contender{name: "edit of Deployments", objects: 1000, run: upgradeDeployments},
	)
}

// counted runs one migration through a proxy, which counts its requests.
func (f *fixture) counted(want, migration string) measured {
	proxy := f.env.Proxy()
	f.kubeconfig = proxy.Kubeconfig
	m := f.upgrade(want, f.w.Set(map[string]string{"0001_work.yaml": migration}).Command("run"))
	m.requests = len(proxy.Requests())
	return m
}

// addFamilies gives each Widget a status and a child, and starts the garbage collector.
func (f *fixture) addFamilies() {
	widgets := f.w.List("v1")
	for _, widget := range widgets {
		f.env.PatchStatus(widget, "status: {phase: Ready}")
	}
	f.env.CreateMany(len(widgets), func(i int) object.Object {
		owner := map[string]any{"apiVersion": f.w.V1, "kind": "Widget", "name": widgets[i].Name(), "uid": widgets[i].UID()}
		return testenv.Ref("v1", "ConfigMap", f.w.Namespace, widgets[i].Name()).With(object.Keys("metadata", "ownerReferences"), []any{owner})
	})
	f.env.Controllers(testenv.GarbageCollector)
}

func upgradeMove(f *fixture) measured {
	target := f.env.Widgets(testenv.WidgetOptions{NoWebhook: true, SameSchema: true})
	f.addFamilies()
	f.etcdPrefix = fmt.Sprintf("/registry/%s/widgets/%s/", target.Group, f.w.Namespace)
	return f.counted(`"phase":"Ready"`, fmt.Sprintf(
		`steps: [{match: {apiVersion: $GROUP/v1, kind: Widget}, move: {apiVersion: %s, children: [{apiVersion: v1, kind: ConfigMap}]}}]`, target.V1))
}

func upgradeRecreate(f *fixture) measured {
	f.addFamilies()
	return f.counted(edited, `steps: [{match: {apiVersion: $GROUP/v1, kind: Widget}, recreate: {edit: [rename: {from: .spec.colour, to: .spec.color}]}}]`)
}

func upgradeJournalled(f *fixture) measured { return f.counted(edited, "undo: true\n"+editing) }

func upgradeDeployments(f *fixture) measured {
	for i := range f.objects {
		f.env.Apply("gitops", f.env.Object(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d-%06d, namespace: %s},
			spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: "a:1"}]}}}}`, i, f.w.Namespace)))
	}
	f.etcdPrefix = "/registry/deployments/" + f.w.Namespace + "/"
	return f.counted("renewed:2", `steps: [{match: {apiVersion: apps/v1, kind: Deployment}, edit: [set: {path: ".spec.template.spec.containers[0].image", value: "renewed:2"}]}]`)
}
