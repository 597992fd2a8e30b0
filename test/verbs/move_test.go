package test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

func moveSurvivesMishaps(b verbBed) {
	b.afterEachWrite(matchTheTrial+moveToNew, 13, b.collect, func(trial string) func() {
		original := b.lived(trial)
		child := b.child(trial, original)
		unlisted := b.Create(b.parse("{apiVersion: v1, kind: Secret, metadata: {name: %s, ownerReferences: %s}}", trial, ownedBy(original)))
		return func() {
			b.gone(original)
			moved := b.Get(b.newWidget(trial))
			b.carriedOver(original, moved, "{size: 3, note: old}")
			b.keptChild(child, ownedBy(moved))
			b.keptChild(unlisted, "null")
		}
	})
}

func moveRefusesBeforeWriting(b verbBed) {
	b.Validate(testenv.Rule{Group: b.newGroup, Resource: "widgets", Namespace: b.namespace}, func(a testenv.Admission) error {
		if a.Object.Name() == "denied" {
			return errors.New("not that one")
		}
		return nil
	})
	b.Validate(testenv.Rule{Group: b.oldGroup, Resource: "widgets", Namespace: b.namespace}, func(a testenv.Admission) error {
		if a.Operation == "DELETE" && a.Old.Name() == "protected" {
			return errors.New("it is in use")
		}
		return nil
	})
	causes := map[string]string{
		"denied": "not that one", "protected": "it is in use", "invalid": "less than or equal to 100",
		"pruned": ".spec.paused", "differs": "differs in .spec.size", "terminating": "being deleted",
	}
	for name := range causes {
		b.lived(name)
	}
	b.Patch(b.oldWidget("invalid"), "spec: {size: 101}")
	b.Patch(b.oldWidget("pruned"), "spec: {paused: true}")
	b.Delete(b.oldWidget("terminating"))
	inTheWay := b.Create(b.Get(b.oldWidget("differs")).Unassigned().With(object.Keys("apiVersion"), b.newGroup+"/v1").With(object.Keys("spec", "size"), int64(4)))
	before := b.List(b.oldGroup+"/v1", "Widget", b.namespace)

	set, proxy := b.migration(matchOld + moveToNew)
	for _, command := range []string{"plan", "run"} {
		result := set.Run(command).Want(b.t, 3).WantCounts(b.t, 1, len(causes), 0, len(causes))
		for name, cause := range causes {
			result.WantFinding(b.t, report.Error, b.oldWidget(name).String(), cause)
		}
	}
	for _, o := range append(before, inTheWay) {
		b.untouched(o)
	}
	b.equal("writes to Widgets", countRequests(proxy, func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/widgets") }), 0)
	b.noIntents(set)
}

func moveTakesAnEqualTarget(b verbBed) {
	original := b.lived("a")
	child := b.child("a", original)
	target := b.Create(original.Unassigned().With(object.Keys("apiVersion"), b.newGroup+"/v1").With(object.Keys("spec", "color"), "blue"))
	set, _ := b.migration(matchOld + moveToNew)
	set.Run("run").Want(b.t, 0).WantCounts(b.t, 1, 1, 1, 0)
	b.collect()
	b.gone(original)
	b.keptChild(child, ownedBy(target))
	b.same("spec", b.Get(target)["spec"], "{size: 3, note: old, color: blue}")
	b.same("status", b.Get(target)["status"], "{phase: Ready}")
}

func moveCarriesAConcurrentWrite(b verbBed) {
	set, proxy := b.migration("params: {trial: null}\n"+matchTheTrial+moveToNew, "trial")
	// Before the copy is made, before the finalizers come off, before the delete, and before the original is let go.
	for i, at := range []struct {
		method string
		skip   int
	}{{http.MethodPost, 0}, {http.MethodPatch, 1}, {http.MethodDelete, 0}, {http.MethodPatch, 2}} {
		name := fmt.Sprint("at-", i)
		original, seen := b.lived(name), 0
		b.once(proxy, func(r testenv.Request) bool {
			if !r.Writes() || r.Method != at.method || !strings.Contains(r.Path, "/widgets") {
				return false
			}
			seen++
			return seen > at.skip
		}, func() error {
			_, specErr := b.Cluster.Patch(b.t.Context(), original, "{spec: {note: late}, metadata: {labels: {late: 'yes'}}}")
			_, statusErr := b.Cluster.PatchStatus(b.t.Context(), original, "status: {phase: Late}")
			return errors.Join(specErr, statusErr)
		})
		set.Run("run", "--param=trial="+name).Want(b.t, 0).WantCounts(b.t, 1, 1, 1, 0)
		b.gone(original)
		moved := b.Get(b.newWidget(name))
		b.same(name, []any{moved["spec"], moved["status"], moved.Labels()["late"], moved.List("metadata", "finalizers")},
			"[{size: 3, note: late}, {phase: Late}, 'yes', [example.com/cleanup]]")
		b.Delete(set.Ledger())
	}
}

func moveRefusesALossyConcurrentWrite(b verbBed) {
	original := b.lived("a")
	set, proxy := b.migration(matchOld + moveToNew)
	b.once(proxy, deletesWidget, func() error {
		_, err := b.Cluster.Patch(b.t.Context(), original, "spec: {paused: true}")
		return err
	})
	set.Run("run").Want(b.t, 3, original.String(), ".spec.paused")
	kept := b.Get(original)
	b.same("the original", []any{kept.Map("spec")["paused"], kept.List("metadata", "finalizers"), kept.Terminating()}, "[true, [example.com/cleanup], false]")

	b.Patch(original, "spec: {paused: null}")
	set.Run("run").Want(b.t, 0)
	b.gone(original)
	b.carriedOver(original, b.Get(b.newWidget("a")), "{size: 3, note: old}")
	b.noIntents(set)
}

func moveFollowsADelete(b verbBed) {
	original := b.Create(b.oldWidget("a"))
	child := b.child("a", original)
	set, proxy := b.migration(matchOld + moveToNew)
	b.once(proxy, deletesWidget, func() error { return b.Cluster.Delete(b.t.Context(), original) })
	set.Run("run").Want(b.t, 0).WantFinding(b.t, report.Warning, "deleted-meanwhile", original.String())
	b.gone(original)
	b.awaitGone(b.newWidget("a"))
	b.collect()
	b.keptChild(child, "null")
	b.noIntents(set)
}

func moveRemakesADeletedCopy(b verbBed) {
	original := b.Create(b.parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, proxy := b.migration(matchOld + moveToNew)
	held := false
	_, killed := b.killedAfter(set, proxy, func(r testenv.Request) bool {
		if writesWidget(r) {
			held = true
		}
		return r.Writes() && strings.Contains(r.Path, "/secrets/") && held // The record now says that the delete is on its way.
	})
	b.equal("killed before the delete", killed && !b.Get(original).Terminating(), true)
	b.Delete(b.newWidget("a"))
	set.Run("run").Want(b.t, 0)
	b.gone(original)
	b.same("the copy", b.Get(b.newWidget("a"))["spec"], "{size: 3}")
}

func moveKeepsOwnersOfItsOwnKind(b verbBed) {
	// Objects are listed by name, so b moves after its child a, and before its child c.
	owner := b.Create(b.oldWidget("b"))
	for _, name := range []string{"a", "c"} {
		b.Create(b.parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, ownerReferences: %s}}", name, ownedBy(owner)))
	}
	set, _ := b.migration(matchOld + "move: {apiVersion: $NEW/v1, kind: Widget, children: [{apiVersion: $OLD/v1, kind: Widget}]}\n")
	set.Run("run", "--concurrency=1").Want(b.t, 0).WantCounts(b.t, 1, 3, 3, 0)
	b.collect()
	for _, name := range []string{"a", "c"} {
		b.same("the owners of "+name, b.Get(b.newWidget(name)).List("metadata", "ownerReferences"), ownedBy(b.Get(b.newWidget("b"))))
	}
}

func moveKeepsAnOriginalWithNoCopy(b verbBed) {
	original := b.Create(b.parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, proxy := b.migration(matchOld + moveToNew)
	b.once(proxy, func(r testenv.Request) bool { return writesWidget(r) && r.Method == http.MethodPatch },
		func() error { return b.Cluster.Delete(b.t.Context(), b.newWidget("a")) })
	set.Run("run").Want(b.t, 3, original.String(), "someone deleted its copy")
	kept := b.Get(original)
	b.same("the original", []any{kept.List("metadata", "finalizers"), kept.Terminating()}, "[null, false]")

	set.Run("run").Want(b.t, 0)
	b.gone(original)
	b.same("the copy", b.Get(b.newWidget("a"))["spec"], "{size: 3}")
	b.noIntents(set)
}

func moveKeepsOwnedObjectsInANewKind(b verbBed) {
	// The child moves first, so its copy names an owner that then goes.
	const widget = "{apiVersion: " + wideOld + "/v1, kind: Widget, metadata: {labels: {to: fresh}, %s}}"
	owner := b.Create(b.Object(fmt.Sprintf(widget, "name: owner")))
	b.Create(b.Object(fmt.Sprintf(widget, "name: child, ownerReferences: "+ownedBy(owner))))
	// A new kind with a namespace would change the rights that a test beside this one needs.
	fresh := b.Widgets(testenv.WidgetOptions{NoWebhook: true, ClusterScoped: true})
	set := b.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: {apiVersion: " + wideOld + "/v1, kind: Widget, labelSelector: to=fresh}\n" +
		"    move: {apiVersion: " + fresh.V1 + ", kind: Widget}\n"})
	// The test's CRD has been backdated, and gets its true age back.
	definition := b.Get(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", fresh.CRDName))
	for _, condition := range definition.List("status", "conditions") {
		condition.(map[string]any)["lastTransitionTime"] = definition.Text("metadata", "creationTimestamp")
	}
	b.PatchStatus(definition, string(object.JSON(object.Object{"status": definition["status"]})))

	set.Run("run", "--concurrency=1").Want(b.t, 0).WantCounts(b.t, 1, 2, 2, 0)
	// A reference that is left would have the copy collected, once the collector knows its kind.
	b.same("the owners of the child", b.Get(testenv.Ref(fresh.V1, "Widget", "", "child")).List("metadata", "ownerReferences"), "null")
}

func moveFindsChildrenInCoveredNamespaces(b verbBed) {
	child := b.child("child", b.Create(testenv.Ref(wideOld+"/v1", "Widget", "", "a")))
	set := b.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: {apiVersion: " + wideOld + "/v1, kind: Widget, name: a}\n    " +
		strings.ReplaceAll(moveToNew, "$NEW", wideNew)})
	set.Run("run", "--object-namespace", b.namespace).Want(b.t, 0)
	set.Run("run").Want(b.t, 0).WantCounts(b.t, 1, 1, 1, 0)
	b.keptChild(child, ownedBy(b.Get(testenv.Ref(wideNew+"/v1", "Widget", "", "a"))))
}

func moveRenamesOwnedFields(b verbBed) {
	b.Apply("gitops", b.parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {colour: red, size: 3}}"))
	set, _ := b.migration(matchOld + "move: {apiVersion: $NEW/v1, kind: Widget, edit: [" +
		"rename: {from: .spec.colour, to: .spec.shade}, rename: {from: .spec.shade, to: .spec.color}]}\n")
	set.Run("run", "--strict").Want(b.t, 0)
	// An apply that leaves a field out removes it only if that manager alone owns it.
	b.same("the spec", b.Apply("gitops", b.parse("{apiVersion: $NEW/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))["spec"], "{size: 3}")
}

func moveWarnsOfDeadPaths(b verbBed) {
	b.oldGroup = converted
	b.Apply("gitops", b.parse("{apiVersion: $OLD/v2, kind: Widget, metadata: {name: a}, spec: {replicas: 3}}"))
	set, _ := b.migration(matchOld + moveToNew)
	set.Run("plan").Want(b.t, 0).WantFinding(b.t, report.Warning, "unmapped-owned-path", ".spec.replicas", "--renamed")
}

func moveSparesADeselectedObject(b verbBed) {
	original := b.lived("a")
	set, proxy := b.migration("steps:\n  - match: {apiVersion: $OLD/v1, kind: Widget, namespace: $NS, labelSelector: '!keep'}\n    " + moveToNew)
	_, killed := b.killedAfter(set, proxy, func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/secrets") })
	b.equal("killed", killed, true)
	original = b.Patch(original, "metadata: {labels: {keep: 'yes'}}")
	set.Run("run").Want(b.t, 0)
	b.untouched(original)
	b.gone(b.newWidget("a"))
	b.noIntents(set)
}

func moveRefusesAStickyFinalizer(b verbBed) {
	original := b.lived("a")
	b.Mutate(testenv.Rule{Group: b.oldGroup, Resource: "widgets", Namespace: b.namespace}, func(a testenv.Admission) error {
		if list := a.Object.List("metadata", "finalizers"); a.Operation == "UPDATE" && !slices.Contains(list, any("example.com/cleanup")) {
			a.Object.Map("metadata")["finalizers"] = append(list, "example.com/cleanup")
		}
		return nil
	})
	set, _ := b.migration(matchOld + moveToNew)
	for _, command := range []string{"plan", "run"} {
		set.Run(command).Want(b.t, 3, "admission puts the finalizers [example.com/cleanup] back")
	}
	b.untouched(original)
	b.gone(b.newWidget("a"))
	b.noIntents(set)
}
