package verbs

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func createsWidget(r testenv.Request) bool {
	return r.Writes() && strings.HasSuffix(r.Path, "/widgets")
}

func moveKnowsItsCopyByTheRecord(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	// Another object takes the name after the dry-run, from a client that has our field manager's name.
	other := b.Parse("{apiVersion: $NEW/v1, kind: Widget, metadata: {name: a}, spec: {size: 3, note: other}}")
	b.BeforeFirst(proxy, createsWidget, func() error {
		_, err := b.Cluster.Apply(b.T.Context(), "upgrade", other)
		return err
	})
	set.Run("run").Want(b.T, 3, "differs in .spec.note")
	b.WantUntouched(original)
	b.Delete(other)

	// Our own copy is known though its managedFields are gone, and its controller has been at it.
	b.KilledAfter(set, proxy, createsWidget)
	made := b.Patch(other, "metadata: {managedFields: [{}], finalizers: [example.com/new]}")
	set.Run("run").Want(b.T, 0)
	b.WantGone(original)
	b.WantEqual("the uid of the copy", b.Get(made).UID(), made.UID())
}

func moveGoesOnPastAnUnfinishedOne(b kit.Sandbox) {
	stuck := lived(b, "a")
	frozen := child(b, "frozen", stuck)
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	b.KilledAfter(set, proxy, createsWidget)
	other := lived(b, "b")
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/frozen") {
			return testenv.Action{Status: http.StatusForbidden, Message: `admission webhook "test.example.com" denied the request: frozen`}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 3).WantCounts(b.T, 1, 2, 1, 1).WantFinding(b.T, report.Error, stuck.String(), "frozen", "is saved in")
	b.WantGone(other)
	b.WantUntouched(stuck)

	proxy.Hook(nil)
	set.Run("run").Want(b.T, 0)
	b.WantChildKept(frozen, kit.OwnedBy(b.Get(b.NewWidget("a"))))
	b.WantNoIntents(set)
}

// dropSize drops a field where no dry-run shows it.
func dropSize(b kit.Sandbox, group string, when func(testenv.Admission) bool) {
	b.Mutate(testenv.Rule{Group: group, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
		if !a.DryRun && when(a) {
			delete(a.Object.Map("spec"), "size")
		}
		return nil
	})
}

func moveWithdrawsALackingCopy(b kit.Sandbox) {
	original := lived(b, "a")
	dropSize(b, b.NewGroup, func(testenv.Admission) bool { return true })
	set, _ := b.Migration(kit.MatchOld + moveToNew)
	set.Run("run").Want(b.T, 3, "not created whole", ".spec.size")
	b.WantUntouched(original)
	b.WantGone(b.NewWidget("a"))
	b.WantNoIntents(set)
}

func recreateMendsALackingReplacement(b kit.Sandbox) {
	original, next := lived(b, "a"), lived(b, "b")
	dropSize(b, b.OldGroup, func(a testenv.Admission) bool { return a.Operation == "CREATE" })
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	var created atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if created.Load() && r.Method == http.MethodPatch {
			return testenv.Action{Status: http.StatusUnprocessableEntity, Message: "spec.size is immutable"}
		}
		created.CompareAndSwap(false, createsWidget(r))
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 3, "not created whole", "is saved in")
	if b.Get(original).UID() != original.UID() && b.Get(next).UID() != next.UID() {
		b.T.Error("the second object was replaced after the first had lost a field")
	}
	proxy.Hook(nil)
	set.Run("run").Want(b.T, 0)
	for _, o := range []object.Object{original, next} {
		carriedOver(b, o, b.Get(o), "{size: 3, note: new}")
	}
}

func recreateRefusesHandMadeEndpoints(b kit.Sandbox) {
	service := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}"))
	b.Create(b.Parse("{apiVersion: v1, kind: Endpoints, metadata: {name: db}, subsets: [{addresses: [{ip: 192.0.2.7}], ports: [{port: 5432}]}]}"))
	const headless = `  - match: {apiVersion: v1, kind: Service, namespace: $NS}
    recreate: {edit: [set: {path: .spec.clusterIP, value: None}, set: {path: .spec.clusterIPs, value: [None]}]}
`
	set, proxy := b.Migration("steps:\n" + headless)
	set.Run("run").Want(b.T, 3, "would delete Endpoints", "create an EndpointSlice")
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if strings.Contains(r.Path, "/endpoints/") {
			return testenv.Action{Status: http.StatusForbidden, Message: `endpoints "db" is forbidden: User "job" cannot get resource "endpoints"`}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 3, "without the permission to get endpoints")
	b.WantUntouched(service)

	set, _ = b.Migration(`steps:
  - match: {apiVersion: v1, kind: Endpoints, namespace: $NS}
    create:
      kinds: [{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice}]
      jq: |
        {apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", addressType: "IPv4",
         metadata: (.metadata | {name, namespace, labels: {"kubernetes.io/service-name": .name}}),
         ports: .subsets[0].ports, endpoints: [.subsets[0].addresses[] | {addresses: [.ip]}]}
  - match: {apiVersion: v1, kind: Endpoints, namespace: $NS}
    delete: {}
` + headless)
	set.Run("plan").Want(b.T, 0)
	set.Run("run", "--strict").Want(b.T, 0)
	b.WantYAML("the addresses", b.Get(b.Ref("discovery.k8s.io/v1", "EndpointSlice", "db"))["endpoints"], "[{addresses: [192.0.2.7], conditions: {}}]")
	b.WantEqual("the address", b.Get(service).Text("spec", "clusterIP"), "None")
}

// limit applies a ResourceQuota for one resource, and waits until its status has both amounts.
func limit(b kit.Sandbox, name, resource string, used, hard int) {
	b.T.Helper()
	quota := b.Apply("admin", b.Parse("{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s}, spec: {hard: {%s: '%d'}}}", name, resource, hard))
	b.Eventually("the quota to count", func() error {
		if status := b.Get(quota).Map("status"); status.Text("used", resource) != fmt.Sprint(used) || status.Text("hard", resource) != fmt.Sprint(hard) {
			return errors.New("it does not")
		}
		return nil
	})
}

func recreateLooksAtEveryQuota(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true, data: {a: old}}"))
	b.Create(b.ConfigMap("b"))
	limit(b, "full", "count/configmaps", 2, 2)
	limit(b, "lowered", "count/configmaps", 2, 1)
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: a}\n    recreate: {edit: [set: {path: .data.a, value: new}]}\n")
	set.Run("run").Want(b.T, 3, "ResourceQuota lowered", "is at 2 of 1")
	b.WantUntouched(original)

	set, _ = b.Migration(`steps:
  - match: {apiVersion: v1, kind: ResourceQuota, namespace: $NS, name: lowered}
    edit: [set: {path: '.spec.hard["count/configmaps"]', value: '2'}]
  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: a}
    recreate: {edit: [set: {path: .data.a, value: new}]}
`)
	set.Run("plan").Want(b.T, 0)
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 2, 2, 0)
}

func recreateSharesAQuota(b kit.Sandbox) {
	var services []object.Object
	for i := range 6 {
		services = append(services, b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: s%d}, spec: {selector: {a: b}, ports: [port: 80]}}", i)))
	}
	limit(b, "few", "services.nodeports", 0, 3)
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS}\n    recreate: {edit: [set: {path: .spec.type, value: NodePort}]}\n")
	for _, command := range []string{"plan", "run"} {
		set.Run(command).Want(b.T, 3, "ResourceQuota few").WantCounts(b.T, 1, 6, 3, 3)
	}
	for _, service := range services {
		if b.Get(service).Text("spec", "type") != "NodePort" {
			b.WantUntouched(service)
		}
	}
}

func recreateReleasesAChildAgain(b kit.Sandbox) {
	original := lived(b, "a")
	child := child(b, "a", original)
	set := b.Set(map[string]string{"0001_a.yaml": b.Expand(kit.MatchOld + recreateNote)})
	// An operator whose cache lags adopts it once more, after the garbage collector has released it.
	b.BeforeFirst(kit.Proxied(b.Env, set), func(r testenv.Request) bool { return r.Query.Get("fieldSelector") == "metadata.name=a" }, func() error {
		_, err := b.Cluster.Patch(b.T.Context(), child, "metadata: {ownerReferences: "+kit.OwnedBy(original)+"}")
		return err
	})
	set.Run("run", "--strict").Want(b.T, 0)
	collect(b)
	b.WantChildKept(child, "null")
}

func recreateReportsACollectedChild(b kit.Sandbox) {
	original := lived(b, "a")
	adopted, retired := child(b, "adopted", original), child(b, "retired", original)
	sameKind := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: b, ownerReferences: %s}, spec: {note: new}}", kit.OwnedBy(original)))
	set := b.Set(map[string]string{"0001_a.yaml": b.Expand(kit.MatchOld + recreateNote)})
	// A slow operator names the original in one child after that has gone. It deletes the other on purpose.
	b.BeforeFirst(kit.Proxied(b.Env, set), createsWidget, func() error {
		b.Delete(retired)
		b.Patch(sameKind, "metadata: {ownerReferences: "+kit.OwnedBy(original)+"}")
		_, err := b.Cluster.Patch(b.T.Context(), adopted, "metadata: {ownerReferences: "+kit.OwnedBy(original)+"}")
		return err
	})
	backup := filepath.Join(b.T.TempDir(), "backup.yaml")
	result := set.Run("run", "--backup="+backup).Want(b.T, 3, "Stop it").
		WantFinding(b.T, report.Error, "child-collected", adopted.String()).WantFinding(b.T, report.Error, "child-collected", sameKind.String())
	if strings.Count(result.Stdout, `"child-collected"`) != 2 || strings.Contains(result.Stdout, "retired") {
		b.T.Errorf("want the two that were collected, and not the delete that was meant:\n%s", result)
	}
	for _, lost := range []object.Object{adopted, sameKind} {
		if saved, err := os.ReadFile(backup); err != nil || !strings.Contains(string(saved), "\n  name: "+lost.Name()+"\n") {
			b.T.Errorf("the backup lacks %s (%v):\n%s", lost, err, saved)
		}
	}
	set.Run("run").Want(b.T, 0)
}

func recreateOutlastsABusyStatus(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	// The object never stands still for two dry-runs together.
	var dryRuns atomic.Int32
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if n := dryRuns.Load(); r.Query.Has("dryRun") && strings.Contains(r.Path, "/widgets/") && dryRuns.Add(1)%2 == 1 {
			_, err := b.Cluster.Patch(b.T.Context(), original, fmt.Sprintf("metadata: {annotations: {beat: '%d'}}", n))
			b.Must(err)
		}
		return testenv.Action{}
	})
	set.Run("run", "--strict").Want(b.T, 0)
	b.WantYAML("the spec", b.Get(original)["spec"], "{size: 3, note: new}")
}

// None of this admission costs data.
func replacingPassesHarmlessAdmission(b kit.Sandbox) {
	var writes atomic.Int32
	for _, group := range []string{b.OldGroup, b.NewGroup} {
		b.Mutate(testenv.Rule{Group: group, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
			if a.Operation == "DELETE" {
				return nil
			}
			a.Object.Map("metadata", "labels")["revision"] = fmt.Sprint(writes.Add(1))
			if a.Operation == "CREATE" {
				a.Object.Map("spec")["size"] = int64(crc32.ChecksumIEEE([]byte(a.Object.Name())) % 100)
			} else {
				a.Object.Map("spec")["note"] = a.Old.Map("spec")["note"] // It is immutable.
			}
			return nil
		})
	}
	original := lived(b, "a")
	want := fmt.Sprintf("{size: %v, note: new}", original.Map("spec")["size"])
	set, _ := b.Migration(kit.MatchOld + recreateNote)
	set.Run("run", "--strict").Want(b.T, 0)
	b.WantYAML("the recreated spec", b.Get(original)["spec"], want)
	set, _ = b.Migration(kit.MatchOld + moveToNew)
	set.Run("run", "--strict").Want(b.T, 0)
	b.WantYAML("the moved spec", b.Get(b.NewWidget("a"))["spec"], want)
}

func recreateTakesStringData(b kit.Sandbox) {
	secret := b.Create(b.Parse("{apiVersion: v1, kind: Secret, metadata: {name: s}, immutable: true, stringData: {a: old, b: kept}}"))
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Secret, namespace: $NS}\n    recreate: {edit: [set: {path: .stringData.a, value: new}]}\n")
	set.Run("run", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	secret = b.Get(secret)
	b.WantYAML("the data", secret["data"], "{a: bmV3, b: a2VwdA==}")
	set.Run("mark", "pending", "1").Want(b.T, 0)
	set.Run("run", "--strict").Want(b.T, 0)
	b.WantUntouched(secret)
}

func recreateRefusesAStatusThatARuleForbids(b kit.Sandbox) {
	group := testenv.Unique("rule") + ".example.com"
	b.Create(b.Parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: disks.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Disk, plural: disks}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object,
      x-kubernetes-validations: [rule: '!has(self.status) || !has(self.status.zone) || self.status.zone == self.spec.zone'],
      properties: {spec: {type: object, properties: {zone: &zone {type: string, x-kubernetes-validations: [rule: self == oldSelf]}}},
        status: {type: object, default: {}, properties: {zone: *zone, phase: {type: integer, default: 0, x-kubernetes-validations: [rule: self <= oldSelf + 1]}}}}}}}]}}`, group).Without(object.Keys("metadata", "namespace")))
	disk := b.Parse("{apiVersion: %s/v1, kind: Disk, metadata: {name: a}, spec: {zone: a}}", group)
	b.Eventually("the kind to be served", func() error {
		_, err := b.Cluster.Apply(b.T.Context(), "admin", disk)
		return err
	})
	disk = b.PatchStatus(disk, "status: {zone: a}")
	recreate := "steps:\n  - match: {apiVersion: " + group + "/v1, kind: Disk}\n    recreate: {edit: [set: {path: %s, value: b}]}\n"
	b.Set(map[string]string{"0001_a.yaml": fmt.Sprintf(recreate, ".spec.zone")}).Run("run").Want(b.T, 3, "refuses its status together with the rest")
	b.WantUntouched(disk)
	b.Set(map[string]string{"0001_a.yaml": fmt.Sprintf(recreate, "'(.spec, .status).zone'")}).Run("run").Want(b.T, 0)
	b.WantYAML("the status", b.Get(disk)["status"], "{zone: b, phase: 0}")

	// A new object starts at the default, and cannot get there in one write.
	disk = b.PatchStatus(b.PatchStatus(disk, "status: {phase: 1}"), "status: {phase: 2}")
	b.Set(map[string]string{"0001_a.yaml": fmt.Sprintf(recreate, ".metadata.labels.a")}).Run("run").Want(b.T, 3, "refuses its .status.phase")
	b.WantUntouched(disk)
}

func recreateListsOnce(b kit.Sandbox) {
	for i := range 4 {
		b.Create(b.Parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d%d}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`, i))
	}
	set, proxy := b.Migration("steps:\n  - match: {apiVersion: apps/v1, kind: Deployment, namespace: $NS}\n" +
		"    recreate: {edit: [set: {path: '.spec | (.selector.matchLabels, .template.metadata.labels).role', value: x}]}\n")
	set.Run("plan").Want(b.T, 0).WantCounts(b.T, 1, 4, 4, 0).WantFinding(b.T, report.Info, "children-unchecked", "could not be listed")
	// Once for the selectors, and once in the search for children.
	b.WantEqual("lists", kit.CountRequests(proxy, func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/replicasets") }), 2)
}
