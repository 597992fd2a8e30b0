package verbs

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func moveSurvivesMishaps(b kit.Sandbox) {
	b.AfterEachWrite(matchTheTrial+moveToNew, 13, func() { collect(b) }, func(trial string) func() {
		original := lived(b, trial)
		child := child(b, trial, original)
		unlisted := b.Create(b.Parse("{apiVersion: v1, kind: Secret, metadata: {name: %s, ownerReferences: %s}}", trial, kit.OwnedBy(original)))
		return func() {
			b.WantGone(original)
			moved := b.Get(b.NewWidget(trial))
			carriedOver(b, original, moved, "{size: 3, note: old}")
			b.WantChildKept(child, kit.OwnedBy(moved))
			b.WantChildKept(unlisted, "null")
		}
	})
}

func moveIsQuietAndReadsLittle(b kit.Sandbox) {
	child(b, "a", lived(b, "a"))
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	if result := set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0); strings.Contains(result.Output(), "kube-controller-manager") {
		b.T.Errorf("it raises an alarm: %s", result)
	}
	// That one is to see that it is still there as the original goes.
	b.WantEqual("reads of the copy", kit.CountRequests(proxy, func(r testenv.Request) bool {
		return r.Method == http.MethodGet && strings.HasPrefix(r.Path, "/apis/"+b.NewGroup) && strings.HasSuffix(r.Path, "/widgets/a")
	}), 1)
}

// deleteCopy is what a GitOps tool that prunes does. With atOnce, the copy's controller lets it go too.
func deleteCopy(b kit.Sandbox, name string, atOnce bool) (err error) {
	if atOnce {
		_, err = b.Cluster.Patch(b.T.Context(), b.NewWidget(name), "metadata: {finalizers: null}")
	}
	return errors.Join(err, b.Cluster.Delete(b.T.Context(), b.NewWidget(name)))
}

func moveWarnsOfALateDelete(b kit.Sandbox) {
	for name, atOnce := range map[string]bool{"gone": true, "terminating": false} {
		lived(b, name)
		set, proxy := b.Migration(kit.MatchOld + moveToNew)
		b.BeforeFirst(proxy, deletesWidget, func() error { return deleteCopy(b, name, atOnce) })
		set.Run("run").Want(b.T, 0).WantFinding(b.T, report.Warning, "deleted-meanwhile", name, "neither stays")
	}
	b.WantGone(b.NewWidget("gone"))

	lost := child(b, "parent", lived(b, "parent"))
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	b.BeforeFirst(proxy, deletesWidget, func() error { return deleteCopy(b, "parent", true) })
	set.Run("run").Want(b.T, 3).WantFinding(b.T, report.Error, "child-collected", lost.String())
}

func moveStopsHandingOverToADeletedCopy(b kit.Sandbox) {
	original := lived(b, "a")
	children := []object.Object{child(b, "a", original), child(b, "b", original), child(b, "c", original)}
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	writesChild := func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, b.NS+"/configmaps/") }
	b.BeforeFirst(proxy, writesChild, func() error { return deleteCopy(b, "a", true) })
	set.Run("run").Want(b.T, 3, "someone deleted its copy")
	collect(b)
	untouched := slices.DeleteFunc(children, func(c object.Object) bool {
		return !b.Exists(c) || b.Get(c).ResourceVersion() != c.ResourceVersion()
	})
	b.WantEqual("the children that were left alone", len(untouched), 2)
}

func moveGivesNoChildToADeletedCopy(b kit.Sandbox) {
	original := lived(b, "a")
	kept := child(b, "a", original)
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	for _, atOnce := range []bool{true, false} {
		b.BeforeFirst(proxy, func(r testenv.Request) bool { return r.Writes() && strings.HasSuffix(r.Path, "/status") },
			func() error { return deleteCopy(b, "a", atOnce) })
		set.Run("run").Want(b.T, 3, "someone deleted its copy")
		b.WantGone(b.NewWidget("a"))
		b.WantUntouched(kept)
		b.WantUntouched(original)
	}
}

func moveNamesAChildThatWentWithTheCopy(b kit.Sandbox) {
	original := lived(b, "a")
	lost := child(b, "a", original)
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	holdsOriginal := func(r testenv.Request) bool { return kit.WritesWidget(r) && strings.Contains(r.Path, b.OldGroup) }
	b.BeforeFirst(proxy, holdsOriginal, func() error {
		return errors.Join(deleteCopy(b, "a", true), testenv.Poll(b.T.Context(), "the child to be collected", func() error {
			if _, err := b.Cluster.Get(b.T.Context(), lost); err == nil {
				return errors.New("it is still there")
			}
			return nil
		}))
	})
	backup := filepath.Join(b.T.TempDir(), "backup.yaml")
	set.Run("run", "--backup", backup).Want(b.T, 3, "someone deleted its copy").
		WantFinding(b.T, report.Error, "child-collected", lost.String(), "upgrade restore")

	b.Upgrade("restore", backup).Want(b.T, 0)
	collect(b)
	b.WantEqual("the child's data", b.Get(lost)["data"], lost["data"])
	b.WantYAML("the child's owners", b.Get(lost).List("metadata", "ownerReferences"), kit.OwnedBy(b.Get(original)))
}

func moveRefusesBeforeWriting(b kit.Sandbox) {
	b.Validate(testenv.Rule{Group: b.NewGroup, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
		if a.Object.Name() == "denied" {
			return errors.New("not that one")
		}
		return nil
	})
	b.Validate(testenv.Rule{Group: b.OldGroup, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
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
		lived(b, name)
	}
	b.Patch(b.OldWidget("invalid"), "spec: {size: 101}")
	b.Patch(b.OldWidget("pruned"), "spec: {paused: true}")
	b.Delete(b.OldWidget("terminating"))
	inTheWay := b.Create(b.Get(b.OldWidget("differs")).Unassigned().With(object.Keys("apiVersion"), b.NewGroup+"/v1").With(object.Keys("spec", "size"), int64(4)))
	before := b.List(b.OldGroup+"/v1", "Widget", b.NS)

	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	for _, command := range []string{"plan", "run"} {
		result := set.Run(command).Want(b.T, 3).WantCounts(b.T, 1, len(causes), 0, len(causes))
		for name, cause := range causes {
			result.WantFinding(b.T, report.Error, b.OldWidget(name).String(), cause)
		}
	}
	for _, o := range append(before, inTheWay) {
		b.WantUntouched(o)
	}
	b.WantEqual("writes to Widgets", kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/widgets") }), 0)
	b.WantNoIntents(set)
}

func moveTakesAnEqualTarget(b kit.Sandbox) {
	original := lived(b, "a")
	child := child(b, "a", original)
	target := b.Create(original.Unassigned().With(object.Keys("apiVersion"), b.NewGroup+"/v1").With(object.Keys("spec", "color"), "blue"))
	set, _ := b.Migration(kit.MatchOld + moveToNew)
	set.Run("run").Want(b.T, 3, "differs in .spec.color")
	b.WantUntouched(original)

	b.Patch(target, "spec: {color: null}")
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	collect(b)
	b.WantGone(original)
	b.WantChildKept(child, kit.OwnedBy(target))
	b.WantYAML("spec", b.Get(target)["spec"], "{size: 3, note: old}")
	b.WantYAML("status", b.Get(target)["status"], "{phase: Ready}")
}

func moveCarriesAConcurrentWrite(b kit.Sandbox) {
	set, proxy := b.Migration("params: {trial: null}\n"+matchTheTrial+moveToNew, "trial")
	// Before the copy is made, before the finalizers come off, before the delete, and before the original is let go.
	for i, at := range []struct {
		method string
		skip   int
	}{{http.MethodPost, 0}, {http.MethodPatch, 1}, {http.MethodDelete, 0}, {http.MethodPatch, 2}} {
		name := fmt.Sprint("at-", i)
		original, seen := lived(b, name), 0
		b.BeforeFirst(proxy, func(r testenv.Request) bool {
			if !r.Writes() || r.Method != at.method || !strings.Contains(r.Path, "/widgets") {
				return false
			}
			seen++
			return seen > at.skip
		}, func() error {
			_, specErr := b.Cluster.Patch(b.T.Context(), original, "{spec: {note: late}, metadata: {labels: {late: 'yes'}}}")
			_, statusErr := b.Cluster.PatchStatus(b.T.Context(), original, "status: {phase: Late}")
			return errors.Join(specErr, statusErr)
		})
		set.Run("run", "--param=trial="+name).Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
		b.WantGone(original)
		moved := b.Get(b.NewWidget(name))
		b.WantYAML(name, []any{moved["spec"], moved["status"], moved.Labels()["late"], moved.List("metadata", "finalizers")},
			"[{size: 3, note: late}, {phase: Late}, 'yes', [example.com/cleanup]]")
		b.Delete(set.Ledger())
	}
}

func moveRefusesALossyConcurrentWrite(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	b.BeforeFirst(proxy, deletesWidget, func() error {
		_, err := b.Cluster.Patch(b.T.Context(), original, "spec: {paused: true}")
		return err
	})
	set.Run("run").Want(b.T, 3, original.String(), ".spec.paused")
	kept := b.Get(original)
	b.WantYAML("the original", []any{kept.Map("spec")["paused"], kept.List("metadata", "finalizers"), kept.Terminating()}, "[true, [example.com/cleanup], false]")

	b.Patch(original, "spec: {paused: null}")
	set.Run("run").Want(b.T, 0)
	b.WantGone(original)
	carriedOver(b, original, b.Get(b.NewWidget("a")), "{size: 3, note: old}")
	b.WantNoIntents(set)
}

func moveFollowsADelete(b kit.Sandbox) {
	original := b.Create(b.OldWidget("a"))
	child := child(b, "a", original)
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	b.BeforeFirst(proxy, deletesWidget, func() error { return b.Cluster.Delete(b.T.Context(), original) })
	set.Run("run").Want(b.T, 0).WantFinding(b.T, report.Warning, "deleted-meanwhile", original.String())
	b.WantGone(original)
	b.AwaitGone(b.NewWidget("a"))
	collect(b)
	b.WantChildKept(child, "null")
	b.WantNoIntents(set)
}

func moveRemakesADeletedCopy(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	held := false
	_, killed := b.KilledAfter(set, proxy, func(r testenv.Request) bool {
		if kit.WritesWidget(r) {
			held = true
		}
		return r.Writes() && strings.Contains(r.Path, "/secrets/") && held // The record now says that the delete is on its way.
	})
	b.WantEqual("killed before the delete", killed && !b.Get(original).Terminating(), true)
	b.Delete(b.NewWidget("a"))
	set.Run("run").Want(b.T, 0)
	b.WantGone(original)
	b.WantYAML("the copy", b.Get(b.NewWidget("a"))["spec"], "{size: 3}")
}

func moveKeepsOwnersOfItsOwnKind(b kit.Sandbox) {
	// Objects are listed by name, so b moves after its child a, and before its child c.
	owner := b.Create(b.OldWidget("b"))
	for _, name := range []string{"a", "c"} {
		b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, ownerReferences: %s}}", name, kit.OwnedBy(owner)))
	}
	set, _ := b.Migration(kit.MatchOld + "move: {apiVersion: $NEW/v1, kind: Widget, children: [{apiVersion: $OLD/v1, kind: Widget}]}\n")
	set.Run("run", "--concurrency=1").Want(b.T, 0).WantCounts(b.T, 1, 3, 3, 0)
	collect(b)
	for _, name := range []string{"a", "c"} {
		b.WantYAML("the owners of "+name, b.Get(b.NewWidget(name)).List("metadata", "ownerReferences"), kit.OwnedBy(b.Get(b.NewWidget("b"))))
	}
}

func moveKeepsAnOriginalWithNoCopy(b kit.Sandbox) {
	original := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))
	set, proxy := b.Migration(kit.MatchOld + moveToNew)
	b.BeforeFirst(proxy, func(r testenv.Request) bool { return kit.WritesWidget(r) && r.Method == http.MethodPatch },
		func() error { return b.Cluster.Delete(b.T.Context(), b.NewWidget("a")) })
	set.Run("run").Want(b.T, 3, original.String(), "someone deleted its copy")
	kept := b.Get(original)
	b.WantYAML("the original", []any{kept.List("metadata", "finalizers"), kept.Terminating()}, "[null, false]")

	set.Run("run").Want(b.T, 0)
	b.WantGone(original)
	b.WantYAML("the copy", b.Get(b.NewWidget("a"))["spec"], "{size: 3}")
	b.WantNoIntents(set)
}

func moveKeepsOwnedObjectsInANewKind(b kit.Sandbox) {
	// The child moves first, so its copy names an owner that then goes.
	const widget = "{apiVersion: " + wideOld + "/v1, kind: Widget, metadata: {labels: {to: fresh}, %s}}"
	owner := b.Create(b.Object(fmt.Sprintf(widget, "name: owner")))
	b.Create(b.Object(fmt.Sprintf(widget, "name: child, ownerReferences: "+kit.OwnedBy(owner))))
	// A new kind with a namespace would change the permissions that a test beside this one needs.
	fresh := b.Widgets(testenv.WidgetOptions{NoWebhook: true, ClusterScoped: true})
	set := b.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: {apiVersion: " + wideOld + "/v1, kind: Widget, labelSelector: to=fresh}\n" +
		"    move: {apiVersion: " + fresh.V1 + ", kind: Widget}\n"})
	// The test's CRD has been backdated, and gets its true age back.
	definition := b.Get(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", fresh.CRDName))
	for _, condition := range definition.List("status", "conditions") {
		condition.(map[string]any)["lastTransitionTime"] = definition.Text("metadata", "creationTimestamp")
	}
	b.PatchStatus(definition, string(object.JSON(object.Object{"status": definition["status"]})))

	set.Run("run", "--concurrency=1").Want(b.T, 0).WantCounts(b.T, 1, 2, 2, 0)
	// A reference that is left would have the copy collected, once the collector knows its kind.
	b.WantYAML("the owners of the child", b.Get(testenv.Ref(fresh.V1, "Widget", "", "child")).List("metadata", "ownerReferences"), "null")
}

func moveFindsChildrenInCoveredNamespaces(b kit.Sandbox) {
	child := child(b, "child", b.Create(testenv.Ref(wideOld+"/v1", "Widget", "", "a")))
	set := b.Set(map[string]string{"0001_a.yaml": "steps:\n  - match: {apiVersion: " + wideOld + "/v1, kind: Widget, name: a}\n    " +
		strings.ReplaceAll(moveToNew, "$NEW", wideNew)})
	set.Run("run", "--object-namespace", b.NS).Want(b.T, 0)
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantChildKept(child, kit.OwnedBy(b.Get(testenv.Ref(wideNew+"/v1", "Widget", "", "a"))))
}

func moveRenamesOwnedFields(b kit.Sandbox) {
	b.Apply("gitops", b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: a}, spec: {colour: red, size: 3}}"))
	set, _ := b.Migration(kit.MatchOld + "move: {apiVersion: $NEW/v1, kind: Widget, edit: [" +
		"rename: {from: .spec.colour, to: .spec.shade}, rename: {from: .spec.shade, to: .spec.color}]}\n")
	set.Run("run", "--strict").Want(b.T, 0)
	// An apply that leaves a field out removes it only if that manager alone owns it.
	b.WantYAML("the spec", b.Apply("gitops", b.Parse("{apiVersion: $NEW/v1, kind: Widget, metadata: {name: a}, spec: {size: 3}}"))["spec"], "{size: 3}")
}

func moveWarnsOfDeadPaths(b kit.Sandbox) {
	b.OldGroup = converted
	b.Apply("gitops", b.Parse("{apiVersion: $OLD/v2, kind: Widget, metadata: {name: a}, spec: {replicas: 3}}"))
	set, _ := b.Migration(kit.MatchOld + moveToNew)
	set.Run("plan").Want(b.T, 0).WantFinding(b.T, report.Warning, "unmapped-owned-path", ".spec.replicas", "--renamed")
}

func moveSparesADeselectedObject(b kit.Sandbox) {
	original := lived(b, "a")
	set, proxy := b.Migration("steps:\n  - match: {apiVersion: $OLD/v1, kind: Widget, namespace: $NS, labelSelector: '!keep'}\n    " + moveToNew)
	_, killed := b.KilledAfter(set, proxy, func(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/secrets") })
	b.WantEqual("killed", killed, true)
	original = b.Patch(original, "metadata: {labels: {keep: 'yes'}}")
	set.Run("run").Want(b.T, 0)
	b.WantUntouched(original)
	b.WantGone(b.NewWidget("a"))
	b.WantNoIntents(set)
}

func moveRefusesAStickyFinalizer(b kit.Sandbox) {
	original := lived(b, "a")
	b.Mutate(testenv.Rule{Group: b.OldGroup, Resource: "widgets", Namespace: b.NS}, func(a testenv.Admission) error {
		if list := a.Object.List("metadata", "finalizers"); a.Operation == "UPDATE" && !slices.Contains(list, any("example.com/cleanup")) {
			a.Object.Map("metadata")["finalizers"] = append(list, "example.com/cleanup")
		}
		return nil
	})
	set, _ := b.Migration(kit.MatchOld + moveToNew)
	for _, command := range []string{"plan", "run"} {
		set.Run(command).Want(b.T, 3, "admission puts the finalizers [example.com/cleanup] back")
	}
	b.WantUntouched(original)
	b.WantGone(b.NewWidget("a"))
	b.WantNoIntents(set)
}
