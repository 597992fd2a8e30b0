package verbs

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

const recreateNote = "recreate: {edit: [set: {path: .spec.note, value: new}]}\n"

func recreateSurvivesMishaps(b kit.Sandbox) {
	b.AfterEachWrite(matchTheTrial+recreateNote, 12, func() { collect(b) }, func(trial string) func() {
		original := lived(b, trial)
		child := child(b, trial, original)
		return func() {
			carriedOver(b, original, b.Get(original), "{size: 3, note: new}")
			b.WantChildKept(child, "null")
		}
	})
}

// createDatabase creates a StatefulSet, and returns it with the pod that its controller has made.
func createDatabase(b kit.Sandbox, name string) (workload, pod object.Object) {
	b.T.Helper()
	workload = b.Create(b.Parse(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s, labels: {trial: %[1]s, app: widget-db}}
spec:
  serviceName: db
  selector: {matchLabels: {trial: %[1]s, app: widget-db, version: "1"}}
  template:
    metadata: {labels: {trial: %[1]s, app: widget-db, version: "1"}}
    spec: {containers: [{name: db, image: db}]}`, name))
	b.Eventually("the pod of "+name, func() (err error) {
		pod, err = b.Cluster.Get(b.T.Context(), b.Ref("v1", "Pod", name+"-0"))
		return err
	})
	// The controller rolls only pods that are ready, and there is no kubelet to say so.
	pod = b.PatchStatus(pod, "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}")
	wantAdopted(b, workload, pod)
	return b.Get(workload), pod
}

// wantAdopted waits until a StatefulSet's controller has acted on it, and checks that it has the very same pod.
func wantAdopted(b kit.Sandbox, workload, pod object.Object) {
	b.T.Helper()
	b.Eventually(workload.String()+" to count its pod", func() error {
		if status := b.Get(workload).Map("status"); status["readyReplicas"] != int64(1) {
			return fmt.Errorf("its status is %v", status)
		}
		return nil
	})
	now := b.Get(pod)
	if now.UID() != pod.UID() || now.Terminating() || len(now.Owners()) != 1 || now.Owners()[0].Text("uid") != b.Get(workload).UID() {
		b.T.Errorf("%s was not adopted as it was: %s", pod, object.JSON(now["metadata"]))
	}
}

func recreateKeepsPods(b kit.Sandbox) {
	const migration = `steps:
  - match: {apiVersion: apps/v1, kind: StatefulSet, namespace: $NS, labelSelector: 'trial=${trial}'}
    recreate: {edit: [remove: .spec.selector.matchLabels.version]}
`
	b.AfterEachWrite(migration, 10, func() { collect(b) }, func(trial string) func() {
		original, pod := createDatabase(b, trial)
		return func() {
			wantAdopted(b, original, pod)
			now := b.Get(original)
			b.WantYAML("the selector of "+trial, now.Map("spec", "selector", "matchLabels"), "{app: widget-db, trial: "+trial+"}")
			b.WantYAML("the finalizers of "+trial, now.List("metadata", "finalizers"), "null")
			b.WantEqual("the revision of "+trial, now.Text("status", "updateRevision"), pod.Labels()["controller-revision-hash"])
		}
	})
}

func recreateRefusesBeforeWriting(b kit.Sandbox) {
	workload, pod := createDatabase(b, "db")
	b.Delete(lived(b, "terminating"))
	b.Create(b.Parse("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"))
	const workloads = "{apiVersion: apps/v1, kind: StatefulSet, namespace: $NS}"
	for _, test := range []struct{ match, edit, cause string }{
		{workloads, "set: {path: '.spec | (.selector.matchLabels, .template.metadata.labels).role', value: data}", "does not match " + pod.String()},
		{workloads, "set: {path: .spec.podManagementPolicy, value: Sideways}", "its replacement would be refused"},
		{workloads, "set: {path: .spec.podManagmentPolicy, value: Parallel}", "podManagmentPolicy"},
		{"{apiVersion: $OLD/v1, kind: Widget, namespace: $NS}", "set: {path: .spec.note, value: new}", "being deleted"},
		{"{apiVersion: v1, kind: PersistentVolumeClaim, namespace: $NS}", "set: {path: .spec.storageClassName, value: fast}", "the volume's data"},
		{"{apiVersion: v1, kind: Namespace, name: $NS}", "set: {path: .metadata.labels.a, value: b}", "everything in it"},
	} {
		set, proxy := b.Migration("steps:\n  - match: " + test.match + "\n    recreate:\n      edit:\n        - " + test.edit + "\n")
		set.Run("run").Want(b.T, 3, test.cause).WantCounts(b.T, 1, 1, 0, 1)
		for _, write := range proxy.Writes() {
			if !strings.Contains(write.Path, set.Namespace) || strings.Contains(write.Path, "/secrets") {
				b.T.Errorf("%s: it sent %s", test.edit, write)
			}
		}
	}
	set, _ := b.Migration("steps:\n  - match: " + workloads + "\n    recreate: {edit: [set: {path: .spec.serviceName, value: db}]}\n")
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 0, 0)
	b.WantEqual("the uid", b.Get(workload).UID(), workload.UID())
}

func recreateKeepsAnAddress(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 80}]}}"))
	set, proxy := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS, name: db}\n    recreate: {edit: [set: {path: .metadata.labels.new, value: 'yes'}]}\n")
	// The next run's create is refused for its address, and not for its name.
	_, killed := b.KilledAfter(set, proxy, func(r testenv.Request) bool { return r.Writes() && strings.HasSuffix(r.Path, "/services") })
	b.WantEqual("killed", killed, true)
	set.Run("run").Want(b.T, 0)
	b.WantEqual("the spec", b.Get(original)["spec"], original["spec"])
	b.WantYAML("the labels", b.Get(original).Labels(), "{new: 'yes'}")
	b.WantNoIntents(set)
}

func recreateDropsAnAddress(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: db}, ports: [{port: 80}]}}"))
	set, _ := b.Migration("steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS, where: .spec.clusterIP == \"None\"}\n" +
		"    recreate: {edit: [set: {path: .spec, value: {selector: {app: db}, ports: [{port: 80}]}}]}\n")
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantEqual("it is headless", b.Get(original).Text("spec", "clusterIP") == "None", false)
}

func recreateOutrunsAController(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	// This controller puts its finalizer back in the time that it takes to save a record.
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if r.Writes() && strings.Contains(r.Path, "/secrets") {
			now, err := b.Cluster.Get(b.T.Context(), original)
			if list := now.List("metadata", "finalizers"); err == nil && !now.Terminating() && len(list) == 1 && list[0] != "example.com/cleanup" {
				if _, err := b.Cluster.Patch(b.T.Context(), now, fmt.Sprintf("metadata: {finalizers: [%s, example.com/cleanup]}", list[0])); err != nil {
					b.T.Error(err)
				}
			}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantEqual("deletes", kit.CountRequests(proxy, deletesWidget), 2)
	carriedOver(b, original, b.Get(original), "{size: 3, note: new}")
}

func recreateWaitsForQuota(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {a: old}}"))
	limit(b, "one", "configmaps", 1, 1)
	set, proxy := b.Migration("steps:\n  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS}\n    recreate: {edit: [set: {path: .data.a, value: new}]}\n")
	// The controller is quick here, so the proxy stands in for one that lags.
	lag := 2
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if r.Writes() && strings.HasSuffix(r.Path, b.NS+"/configmaps") && lag > 0 {
			lag--
			return testenv.Action{Status: http.StatusForbidden, Message: `configmaps "frozen" is forbidden: exceeded quota: one`}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantYAML("the data", b.Get(original)["data"], "{a: new}")
}

func recreatePutsBack(b kit.Sandbox) {
	undeletable, unmakeable := lived(b, "undeletable"), lived(b, "unmakeable")
	b.Validate(testenv.Rule{Group: b.OldGroup, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
		if !a.DryRun && (a.Operation == "DELETE" && a.Old.Name() == "undeletable" || a.Operation == "CREATE" && a.Object.Text("spec", "note") == "new") {
			return errors.New("a dry-run does not show this")
		}
		return nil
	})
	set, _ := b.Migration(kit.MatchOld + recreateNote)
	set.Run("run").Want(b.T, 3).WantCounts(b.T, 1, 2, 0, 2).WantFinding(b.T, report.Error, unmakeable.String(), "created again as it was")
	carriedOver(b, unmakeable, b.Get(unmakeable), "{size: 3, note: old}")
	kept := b.Get(undeletable)
	b.WantEqual("the finalizers", kept.List("metadata", "finalizers"), undeletable.List("metadata", "finalizers"))
	b.WantEqual("the managedFields", kit.FieldOwners(kept), kit.FieldOwners(undeletable))
	b.WantNoIntents(set)
}

func recreateOutlivesALateDelete(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	held := make(chan testenv.Request, 1)
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if deletesWidget(r) {
			select {
			case held <- r:
			default:
			}
		}
		return testenv.Action{DropBefore: deletesWidget(r)}
	})
	first := set.Start("run")
	var late testenv.Request
	select {
	case late = <-held:
	case <-first.Done():
		b.T.Fatalf("the run ended before its delete: %s", first.Wait())
	}
	first.Kill()
	b.Delete(set.Lock())

	// The killed run's delete arrives just ahead of the next run's own.
	b.BeforeFirst(proxy, deletesWidget, func() error {
		if _, err := b.Do(b.T.Context(), late.Method, late.Path, "application/json", late.Body); err == nil {
			return errors.New("the late delete landed")
		}
		return nil
	})
	set.Run("run").Want(b.T, 0)
	carriedOver(b, original, b.Get(original), "{size: 3, note: new}")
	b.WantNoIntents(set)
}

func recreateKeepsOwnersOfItsOwnKind(b kit.Sandbox) {
	owner := b.Create(b.OldWidget("owner"))
	child := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: child, ownerReferences: %s}}", kit.OwnedBy(owner)))
	collect(b)
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	// If the two are replaced at once, the owner goes while the child is away. One after the other, these waits run out.
	childAway, ownerGone := make(chan struct{}), make(chan struct{})
	leave, goes := sync.OnceFunc(func() { close(childAway) }), sync.OnceFunc(func() { close(ownerGone) })
	await := func(event chan struct{}) {
		select {
		case <-event:
		case <-time.After(2 * time.Second):
		}
	}
	proxy.Hook(func(r testenv.Request) testenv.Action {
		switch creates := r.Writes() && r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/widgets"); {
		case deletesWidget(r) && strings.HasSuffix(r.Path, "/owner"):
			await(childAway)
		case creates && strings.Contains(string(r.Body), "ownerReferences"):
			leave()
			await(ownerGone)
		case creates:
			goes()
		}
		return testenv.Action{}
	})
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 2, 2, 0)
	collect(b)
	b.WantYAML("the child", []any{b.Get(child)["spec"], b.Get(child).List("metadata", "ownerReferences")}, "[{note: new}, null]")
}

func recreateKeepsADeselectingWrite(b kit.Sandbox) {
	set, proxy := b.Migration("params: {trial: null}\n"+strings.Replace(matchTheTrial, "}\n", ", where: '.spec.note == \"old\"'}\n", 1)+recreateNote, "trial")
	for name, at := range map[string]struct {
		method   string
		skip     int
		replaced bool
	}{"before-the-swap": {http.MethodPatch, 0, false}, "before-the-delete": {http.MethodDelete, 0, false}, "after-the-delete": {http.MethodPatch, 1, true}} {
		original, seen := lived(b, name), 0
		b.BeforeFirst(proxy, func(r testenv.Request) bool {
			if kit.WritesWidget(r) && r.Method == at.method {
				seen++
			}
			return seen > at.skip
		}, func() error {
			_, err := b.Cluster.Patch(b.T.Context(), original, "spec: {note: mine}")
			return err
		})
		set.Run("run", "--param=trial="+name).Want(b.T, 0)
		now := b.Get(original)
		b.WantYAML(name, []any{now["spec"], now.List("metadata", "finalizers"), now.UID() != original.UID()},
			fmt.Sprintf("[{size: 3, note: mine}, [example.com/cleanup], %t]", at.replaced))
		b.WantNoIntents(set)
		b.Delete(set.Ledger())
	}
}

func recreateKeepsOwnersAtAnotherVersion(b kit.Sandbox) {
	b.OldGroup = converted
	b.Apply("gitops", b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, _ := b.Migration(strings.Replace(kit.MatchOld, "/v1", "/v2", 1) + recreateNote)
	set.Run("run", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	_, err := b.Cluster.Apply(b.T.Context(), "other", b.Parse("{apiVersion: $OLD/v2, kind: Widget, metadata: {name: a}, spec: {replicas: 9}}"))
	if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), "gitops") {
		b.T.Errorf("another manager's apply gave %v, want a conflict with gitops", err)
	}
}

func recreateValidatesANodePort(b kit.Sandbox) {
	service := func(name string) object.Object {
		return b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, ports: [{port: 80}]}}", name))
	}
	original, other := service("db"), service("other")
	setting := func(path string, value any) testenv.Result {
		set, _ := b.Migration(fmt.Sprintf("steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS, name: db}\n"+
			"    recreate: {edit: [set: {path: '%s', value: %v}]}\n", path, value))
		return set.Run("run")
	}
	setting(".spec.sessionAffinity", "Sideways").Want(b.T, 3, "its replacement would be refused", "Sideways")
	setting(".spec.ports[0].nodePort", other.List("spec", "ports")[0].(map[string]any)["nodePort"]).Want(b.T, 3, "already allocated")
	b.WantUntouched(original)
	setting(".metadata.labels.tier", "gold").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantEqual("the spec", b.Get(original)["spec"], original["spec"])
}

func halfReplacedIsNotForgotten(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration(kit.MatchOld + recreateNote)
	b.KilledAfter(set, proxy, func(r testenv.Request) bool { return r.Query.Has("watch") })
	b.WantGone(original)
	for _, state := range []string{"applied", "pending"} {
		set.Run("mark", state, "1").Want(b.T, 3, "holds the unfinished replacement of "+original.String())
	}
	set.Remove("0001_verb.yaml")
	set.Write("0002_other.yaml", b.Expand(kit.MatchOld+"assert: {that: 'true'}\n"))
	for _, command := range []string{"run", "status"} {
		set.Run(command).Want(b.T, 0).WantFinding(b.T, report.Warning, "intents-unchecked", "recreate of Widget")
	}
	set.Write("0001_verb.yaml", b.Expand(kit.MatchOld+recreateNote))
	set.Run("run").Want(b.T, 0)
	carriedOver(b, original, b.Get(original), "{size: 3, note: new}")
}
