package verbs

import (
	"net/http"
	"path"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// More groups of Widgets: two with no namespace, and one whose webhook renames size to replicas at v2.
const (
	wideOld   = "wide-old.example.com"
	wideNew   = "wide-new.example.com"
	converted = "converted.example.com"
)

// TestVerbsUnderTheGarbageCollector has a control plane of its own, since controllers act on every test's objects.
func TestVerbsUnderTheGarbageCollector(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	b := kit.Sandbox{Env: env, T: t, OldGroup: "old.example.com", NewGroup: "new.example.com", OtherGroups: []string{converted}}
	env.Widgets(testenv.WidgetOptions{Group: b.OldGroup, NoWebhook: true})
	env.Widgets(testenv.WidgetOptions{Group: b.NewGroup, NoWebhook: true, Alter: func(crd *testenv.CRD) {
		// The new group is stricter, so that it can refuse a copy.
		fields, most := testenv.SpecFields(crd, "v1"), 100.0
		delete(fields, "paused")
		fields["size"] = apiextensionsv1.JSONSchemaProps{Type: "integer", Maximum: &most}
	}})
	for _, group := range []string{wideOld, wideNew} {
		env.Widgets(testenv.WidgetOptions{Group: group, NoWebhook: true, ClusterScoped: true})
	}
	env.Widgets(testenv.WidgetOptions{Group: converted}).AddV2()
	env.Controllers(testenv.GarbageCollector, testenv.NamespaceController, "statefulset", "resourcequota")

	// It must list every kind, with permissions that are fixed before it runs. So it ends before any other test installs a CRD.
	t.Run("a Namespace goes only empty or withContents", func(t *testing.T) { namespaceGoesOnlyEmpty(b.Alone(t)) })

	for name, test := range map[string]func(kit.Sandbox){
		"delete survives a mishap at each write":              deleteSurvivesMishaps,
		"delete propagates as it is told":                     deletePropagates,
		"move survives a mishap at each write":                moveSurvivesMishaps,
		"a healthy move is quiet, and reads little":           moveIsQuietAndReadsLittle,
		"move warns of a copy that is deleted too late":       moveWarnsOfALateDelete,
		"move gives no child to a copy that is deleted":       moveGivesNoChildToADeletedCopy,
		"move names a child that went with the copy":          moveNamesAChildThatWentWithTheCopy,
		"move gives no more children to a deleted copy":       moveStopsHandingOverToADeletedCopy,
		"move refuses before it writes":                       moveRefusesBeforeWriting,
		"move takes a target that holds the same":             moveTakesAnEqualTarget,
		"move carries a concurrent write":                     moveCarriesAConcurrentWrite,
		"move refuses a concurrent write that would be lost":  moveRefusesALossyConcurrentWrite,
		"move brings back nothing that is deleted meanwhile":  moveFollowsADelete,
		"move makes the copy again if the original is intact": moveRemakesADeletedCopy,
		"move keeps owners within the moved kind":             moveKeepsOwnersOfItsOwnKind,
		"move keeps an original whose copy is deleted":        moveKeepsAnOriginalWithNoCopy,
		"move keeps owned objects in a new kind":              moveKeepsOwnedObjectsInANewKind,
		"move finds children in covered namespaces":           moveFindsChildrenInCoveredNamespaces,
		"move hands a renamed field to its manager":           moveRenamesOwnedFields,
		"move warns of what is owned at another version":      moveWarnsOfDeadPaths,
		"move spares what is deselected after a kill":         moveSparesADeselectedObject,
		"move refuses where admission keeps a finalizer":      moveRefusesAStickyFinalizer,
		"recreate keeps objects that own each other":          recreateKeepsOwnersOfItsOwnKind,
		"recreate keeps a write that deselects":               recreateKeepsADeselectingWrite,
		"recreate keeps what is owned at another version":     recreateKeepsOwnersAtAnotherVersion,
		"recreate validates a Service that has a node port":   recreateValidatesANodePort,
		"a half-replaced object is not forgotten":             halfReplacedIsNotForgotten,
		"recreate survives a mishap at each write":            recreateSurvivesMishaps,
		"recreate keeps the pods through a mishap":            recreateKeepsPods,
		"recreate refuses before it writes":                   recreateRefusesBeforeWriting,
		"recreate keeps the address of a Service":             recreateKeepsAnAddress,
		"recreate drops the address of a Service":             recreateDropsAnAddress,
		"recreate gets past a controller that is running":     recreateOutrunsAController,
		"recreate outlives a late delete":                     recreateOutlivesALateDelete,
		"recreate waits for its quota":                        recreateWaitsForQuota,
		"recreate puts back what it cannot replace":           recreatePutsBack,
		"move knows its copy by the record":                   moveKnowsItsCopyByTheRecord,
		"move goes on past what an earlier run left":          moveGoesOnPastAnUnfinishedOne,
		"move withdraws a copy that is not whole":             moveWithdrawsALackingCopy,
		"recreate mends or keeps what a create dropped":       recreateMendsALackingReplacement,
		"recreate refuses a Service until it has a slice":     recreateRefusesHandMadeEndpoints,
		"recreate looks at every quota":                       recreateLooksAtEveryQuota,
		"recreate shares a quota among objects that grow":     recreateSharesAQuota,
		"recreate releases a child that is adopted again":     recreateReleasesAChildAgain,
		"recreate reports a child that was collected":         recreateReportsACollectedChild,
		"recreate gets past a busy object":                    recreateOutlastsABusyStatus,
		"move and recreate pass harmless admission":           replacingPassesHarmlessAdmission,
		"recreate takes a Secret's stringData":                recreateTakesStringData,
		"recreate refuses a status that a rule forbids":       recreateRefusesAStatusThatARuleForbids,
		"recreate lists each kind once":                       recreateListsOnce,
		"the recipe for a group works":                        recipeMovesAGroup,
		"the recipe for a selector works":                     recipeChangesASelector,
	} {
		t.Run(name, func(t *testing.T) { test(b.Within(t)) })
	}
}

// collect returns once the garbage collector has deleted an object made now, so it has seen all that came before.
func collect(b kit.Sandbox) {
	b.T.Helper()
	absent := b.OldWidget("absent").With(object.Keys("metadata", "uid"), testenv.Unique("uid"))
	b.AwaitGone(child(b, testenv.Unique("canary"), absent))
}

func child(b kit.Sandbox, name string, owner object.Object) object.Object {
	b.T.Helper()
	return b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, ownerReferences: %s}}", name, kit.OwnedBy(owner)))
}

// lived creates a Widget as a cluster has it: applied by one manager, with a finalizer and status from others.
func lived(b kit.Sandbox, name string) object.Object {
	b.T.Helper()
	o := b.Apply("gitops", b.Parse(`{apiVersion: $OLD/v1, kind: Widget, spec: {size: 3, note: old},
  metadata: {name: %s, labels: {trial: %[1]s}, annotations: {example.com/team: a}}}`, name))
	b.Patch(o, "metadata: {finalizers: [example.com/cleanup]}")
	return b.PatchStatus(o, "status: {phase: Ready}")
}

// carriedOver checks that a new object has all that lived gave the original.
func carriedOver(b kit.Sandbox, original, now object.Object, spec string) {
	b.T.Helper()
	if now.UID() == original.UID() || now.Terminating() {
		b.T.Errorf("%s was not replaced: %s", now, object.JSON(now))
	}
	b.WantYAML("the spec of "+now.String(), now["spec"], spec)
	b.WantEqual("the status of "+now.String(), now["status"], original["status"])
	for _, key := range []string{"labels", "annotations", "finalizers"} {
		b.WantEqual("the "+key+" of "+now.String(), now.Map("metadata")[key], original.Map("metadata")[key])
	}
	b.WantEqual("the managedFields of "+now.String(), kit.FieldOwners(now), kit.FieldOwners(original))
}

const (
	matchTheTrial = "steps:\n  - match: {apiVersion: $OLD/v1, kind: Widget, namespace: $NS, labelSelector: 'trial=${trial}'}\n    "
	moveToNew     = "move: {apiVersion: $NEW/v1, kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}]}\n"
)

func deletesWidget(r testenv.Request) bool {
	return kit.WritesWidget(r) && r.Method == http.MethodDelete
}

func deleteSurvivesMishaps(b kit.Sandbox) {
	bystander := lived(b, "bystander")
	b.AfterEachWrite(matchTheTrial+"delete: {propagation: Orphan}\n", 3, func() { collect(b) }, func(trial string) func() {
		o := b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, labels: {trial: %[1]s}}}", trial))
		child := child(b, trial, o)
		return func() {
			b.AwaitGone(o)
			b.WantChildKept(child, "null")
		}
	})
	b.WantUntouched(bystander)
}

func deletePropagates(b kit.Sandbox) {
	var steps strings.Builder
	var doomed []object.Object
	for name, keys := range map[string]string{"background": "{}", "foreground": "{propagation: Foreground}"} {
		o := b.Create(b.OldWidget(name))
		child := child(b, name, o)
		child.Owners()[0]["blockOwnerDeletion"] = true
		doomed = append(doomed, o, b.Update(child))
		match := "  - match: {apiVersion: $OLD/v1, kind: Widget, namespace: $NS, name: " + name + "}\n"
		steps.WriteString(match + "    delete: " + keys + "\n" + match + "    wait: gone\n")
	}
	set, proxy := b.Migration("steps:\n" + steps.String())
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if deletesWidget(r) && !strings.Contains(strings.ToLower(string(r.Body)), `"propagationpolicy":"`+path.Base(r.Path)) {
			b.T.Errorf("%s came with %s", r, r.Body)
		}
		return testenv.Action{}
	})
	collect(b)
	set.Run("run").Want(b.T, 0)
	b.WantGone(b.ConfigMap("foreground"))
	for _, o := range doomed {
		b.AwaitGone(o)
	}
}

func namespaceGoesOnlyEmpty(b kit.Sandbox) {
	deleting := func(name, keys string) string {
		return "steps:\n  - match: {apiVersion: v1, kind: Namespace, name: " + name + "}\n    delete: " + keys + "\n"
	}
	full, empty := testenv.Ref("v1", "Namespace", "", b.NS), testenv.Ref("v1", "Namespace", "", b.Namespace())
	inside := b.Create(b.OldWidget("inside"))
	b.Create(testenv.Ref("v1", "ServiceAccount", empty.Name(), "default"))
	b.Create(testenv.Ref("v1", "ConfigMap", empty.Name(), "kube-root-ca.crt"))

	set, _ := b.Migration(deleting(full.Name(), "{}"))
	set.Run("run").Want(b.T, 3, "still holds objects", inside.String(), "withContents")
	if b.Get(full).Terminating() {
		b.T.Fatal("the namespace was deleted")
	}
	set, _ = b.Migration(deleting(empty.Name(), "{}"))
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	set, _ = b.Migration(deleting(full.Name(), "{withContents: true}"))
	set.Run("run").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)

	set = b.Set(nil)
	set.Write("0001_own.yaml", deleting(set.Namespace, "{withContents: true}"))
	set.Run("run").Want(b.T, 3, "holds the ledger")
	b.AwaitGone(inside)
	b.AwaitGone(empty)
}
