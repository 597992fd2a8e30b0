package verbs

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func trialWidget(b kit.Sandbox, trial string) object.Object {
	b.T.Helper()
	return b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, labels: {trial: %[1]s}}, spec: {colour: red}}", trial))
}

func TestEditsOfSpecAndStatusSurviveAMishapAtEachWrite(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	text := matchTheTrial + "edit: [" + kit.RenameColour + "]\n" + strings.TrimPrefix(matchTheTrial, "steps:\n") + "edit: [jq: .status.phase = .spec.color]\n"
	b.AfterEachWrite(text, 5, nil, func(trial string) func() {
		o := trialWidget(b, trial)
		return func() {
			now := b.Get(o)
			b.WantYAML(trial, []any{now["spec"], now["status"]}, "[{color: red}, {phase: red}]")
		}
	})
}

const createBoth = `create:
      kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]
      jq: |
        {apiVersion: "v1", metadata: (.metadata | {name, namespace})} + ({kind: "ConfigMap", data: .spec}, {kind: "Secret", stringData: .spec})
`

func TestCreateSurvivesAMishapAtEachWrite(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	b.AfterEachWrite(matchTheTrial+createBoth, 4, nil, func(trial string) func() {
		o := trialWidget(b, trial)
		return func() {
			b.WantUntouched(o)
			b.WantYAML(trial, []any{b.Get(b.ConfigMap(trial))["data"], b.Get(b.Ref("v1", "Secret", trial))["data"]}, "[{colour: red}, {colour: cmVk}]")
		}
	})
}

func TestCreateNeverOverwrites(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	trialWidget(b, "more")
	trialWidget(b, "other")
	more := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {colour: red, extra: x}}"))
	other := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {colour: blue}}"))
	set, _ := b.Migration(kit.MatchOld + createBoth)
	set.Run("run").Want(t, 3, other.String(), "differs in .data.colour", "keepExisting").WantCounts(t, 1, 2, 1, 1)
	set.Write("0001_verb.yaml", b.Expand(kit.MatchOld+createBoth+"      keepExisting: true\n"))
	set.Run("run").Want(t, 0)
	b.WantUntouched(more)
	b.WantUntouched(other)
	b.WantEqual("the Secrets", len(b.List("v1", "Secret", b.NS)), 2)
}

func TestCreateRefusesWhatWouldNotBeStoredAsWritten(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	before := w.Revisions()
	const metadata = `metadata: {name: "made", namespace: .metadata.namespace}`
	for jq, cause := range map[string]string{
		`{apiVersion, kind, ` + metadata + `, spec: {sise: 1}}`:       ".spec.sise",
		`{apiVersion, kind, ` + metadata + `, status: {phase: "Ok"}}`: "ignores status",
		`{apiVersion, kind, metadata: {name: "made"}}`:                "no namespace",
		`{apiVersion: "v1", kind: "ConfigMap", ` + metadata + `}`:     "`kinds` does not list",
		`{apiVersion, kind, ` + metadata + `, spec: {size: "a lot"}}`: "spec.size",
	} {
		set := b.Set(map[string]string{"0001_a.yaml": b.Expand(kit.MatchOld + "create:\n      kinds: [{apiVersion: $OLD/v1, kind: Widget}]\n      jq: '" + jq + "'\n")})
		set.Run("run").Want(t, 3, cause, testenv.WidgetName(0))
	}
	before.WantSame(t, w.Revisions())
}

func TestDeleteSparesAnObjectThatIsNoLongerTheOneItChose(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	set, proxy := b.Migration("params: {trial: null}\n"+matchTheTrial+"delete: {}\n", "trial")
	for trial, meddle := range map[string]func(object.Object) error{
		"replaced": func(o object.Object) error {
			deleteErr := b.Cluster.Delete(t.Context(), o)
			_, err := b.Cluster.Create(t.Context(), o.Unassigned())
			return errors.Join(deleteErr, err)
		},
		"relabelled": func(o object.Object) error {
			_, err := b.Cluster.Patch(t.Context(), o, "metadata: {labels: {trial: keep}}")
			return err
		},
	} {
		o := trialWidget(b, trial)
		b.BeforeFirst(proxy, deletesWidget, func() error { return meddle(o) })
		set.Run("run", "--param=trial="+trial).Want(t, 0).WantCounts(t, 1, 1, 0, 0)
		b.WantEqual(trial+" exists", b.Exists(o), true)
		b.Delete(set.Ledger())
	}
}

func TestDeleteLeavesFinalizersToTheirOwners(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	live := lived(b, "live")
	b.Delete(lived(b, "terminating"))
	set, _ := b.Migration(kit.MatchOld + "delete: {}\n")
	set.Run("run").Want(t, 0).WantCounts(t, 1, 2, 1, 0)
	now := b.Get(live)
	b.WantYAML("the object", []any{now.Terminating(), now.List("metadata", "finalizers")}, "[true, [example.com/cleanup]]")
}

func TestACRDGoesOnlyEmptyOrWithContents(t *testing.T) {
	b, full := kit.NewSandbox(t, 1)
	empty := b.Widgets(testenv.WidgetOptions{NoWebhook: true})
	deleting := func(w *testenv.Widgets, keys string) testenv.Result {
		set, _ := b.Migration(w.Expand("steps:\n  - match: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: $CRD}\n    delete: " + keys + "\n"))
		return set.Run("run")
	}
	deleting(full, "{}").Want(t, 3, "still holds objects", testenv.WidgetName(0), "withContents")
	b.WantEqual("the Widgets", len(full.List("v1")), 1)
	deleting(empty, "{}").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	deleting(full, "{withContents: true}").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	for _, w := range []*testenv.Widgets{full, empty} {
		b.AwaitGone(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", w.CRDName))
	}
}

func TestRetryDeniedIsOptInAndBounded(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	var denials atomic.Int32
	b.Validate(w.Rule(), func(testenv.Admission) error {
		if denials.Add(-1) >= 0 {
			return errors.New("retry later")
		}
		return nil
	})
	const edit = kit.MatchOld + "edit: [" + kit.RenameColour + "]\n"
	set, proxy := b.Migration(edit)
	patches := func(r testenv.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.Path, "/widgets/")
	}
	denials.Store(1000)
	set.Run("run").Want(t, 3).WantFinding(t, report.Error, testenv.WidgetName(0), "retry later")
	b.WantEqual("tries by default", kit.CountRequests(proxy, patches), 1)

	set.Write("0001_verb.yaml", b.Expand(edit+"    retryDenied: 3\n"))
	set.Run("run").Want(t, 3, "retry later")
	b.WantEqual("tries in all", kit.CountRequests(proxy, patches), 1+4)
	b.WantEqual("writes that were no dry-run", kit.CountRequests(proxy, kit.WritesWidget), 0)

	denials.Store(3)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	w.WantSpec(1, "color", "red")

	denials.Store(3)
	set, _ = b.Migration(kit.MatchOld + "delete: {}\n    retryDenied: 3\n")
	set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
}

func TestAListOfAPIVersionsUsesTheFirstThatIsServed(t *testing.T) {
	b, w := kit.NewSandbox(t, 2)
	const text = "steps:\n  - match: {apiVersion: [absent.example.com/v1, $OLD/v2, $OLD/v1], kind: Widget}\n" +
		"    edit: [jq: .spec.note = (.apiVersion | split(\"/\") | last)]\n"
	for _, version := range []string{"v1", "v2"} {
		set, _ := b.Migration(text)
		set.Run("run").Want(t, 0).WantCounts(t, 1, 2, 2, 0)
		w.WantSpec(2, "note", version)
		w.AddV2()
	}
}

func TestAMisspeltPathNeverPassesSilently(t *testing.T) {
	b, w := kit.NewSandbox(t, 2)
	before := w.Revisions()
	set, _ := b.Migration(kit.MatchOld + "edit: [rename: {from: .spec.colur, to: .spec.color}]\n")
	set.Run("run").Want(t, 0).WantCounts(t, 1, 2, 0, 0).WantFinding(t, report.Warning, "unknown-path", ".spec.colur")
	set, _ = b.Migration(kit.MatchOld + "edit: [rename: {from: .spec.colour, to: .spec.colr}]\n")
	set.Run("run").Want(t, 3, "has no .spec.colr").WantCounts(t, 1, 2, 0, 2)
	before.WantSame(t, w.Revisions())
}

func TestWithNoGarbageCollectorARecreateWaitsAndLosesNothing(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	original := lived(b, "a")
	set, _ := b.Migration(kit.MatchOld + recreateNote)
	set.Run("run", "--wait-timeout=1s").Want(t, 1, "kube-controller-manager", "saved in Secret")
	b.WantEqual("the uid", b.Get(original).UID(), original.UID())

	// Do as the garbage collector would.
	b.Patch(original, "metadata: {finalizers: ["+b.Get(original).List("metadata", "finalizers")[0].(string)+"]}")
	set.Run("run").Want(t, 0)
	carriedOver(b, original, b.Get(original), "{size: 3, note: new}")
	b.WantNoIntents(set)
}

func TestAHalfReplacedObjectIsNeverAbandoned(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	lived(b, "a")
	set, _ := b.Migration(kit.MatchOld + recreateNote)
	set.Run("run", "--wait-timeout=1s").Want(t, 1, "saved in Secret")

	set.Kubeconfig = b.Kubeconfig
	set.Run("mark", "applied", "1").Want(t, 3, "unfinished replacement")
	set.Write("0001_verb.yaml", b.Expand(kit.MatchOld+"assert: {that: 'true'}\n"))
	set.Run("run").Want(t, 3, "unfinished replacement")
	set.Run("status").Want(t, 0).WantStates(t, "1:failed")
}

// The server deletes by uid once a write that takes the last finalizer off has passed admission, whatever has landed since.
func TestAWriteThatLandsAsTheOriginalGoesIsCarriedOver(t *testing.T) {
	t.Parallel()
	// With a watch cache the server reads once more, which leaves too short a moment to hit on purpose.
	env := testenv.Private(t, testenv.Options{APIServerFlags: []string{"--watch-cache=false"}})
	w, target := env.Widgets(testenv.WidgetOptions{}), env.Widgets(testenv.WidgetOptions{})
	env.Validate(w.Rule(), func(a testenv.Admission) (err error) {
		if a.Old.Terminating() && len(a.Object.List("metadata", "finalizers")) == 0 {
			_, err = env.Cluster.Patch(t.Context(), a.Old, "metadata: {annotations: {late: x}}")
		}
		return err
	})
	for verb, group := range map[string]string{recreateNote: w.Group, moveToNew: target.Group} {
		b := kit.Sandbox{Env: env, T: t, NS: env.Namespace(), OldGroup: w.Group, NewGroup: target.Group}
		original := lived(b, "a")
		set, _ := b.Migration(kit.MatchOld + verb)
		process := set.Start("run")
		b.Eventually("the delete", func() error {
			if !b.Get(original).Terminating() {
				return errors.New("it has not come")
			}
			return nil
		})
		// Do as the garbage collector would.
		b.Patch(original, "metadata: {finalizers: ["+b.Get(original).List("metadata", "finalizers")[0].(string)+"]}")
		process.Wait().Want(t, 0)
		b.WantYAML("the annotations after "+verb, b.Get(b.Ref(group+"/v1", "Widget", "a")).Map("metadata", "annotations"), "{example.com/team: a, late: x}")
	}
}

func TestACRDWhoseObjectsCannotBeSeenIsNotTakenForEmpty(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	w.StopServingV1()
	set := w.Set(map[string]string{
		"0001_a.yaml": "steps: [{match: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: $CRD}, delete: {}}]",
	})
	kit.WantError(t, set.Run("run").Want(t, 3), "serves no version", "withContents")
	if env.GetCRD(w.CRDName).DeletionTimestamp != nil || len(w.Stored()) != 1 {
		t.Error("the CRD was deleted")
	}
}

// The server lets such an object be deleted, but nothing be created in its place.
func TestNothingIsReplacedInANamespaceThatIsBeingDeleted(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	b.NewGroup = b.Widgets(testenv.WidgetOptions{NoWebhook: true}).Group
	b.Delete(testenv.Ref("v1", "Namespace", "", b.NS))
	b.Eventually("admission to see the deletion", func() error {
		if _, err := b.Cluster.Create(t.Context(), b.ConfigMap(testenv.Unique("probe"))); err == nil {
			return errors.New("it still admits a create")
		}
		return nil
	})
	before := w.Revisions()
	for _, verb := range []string{recreateNote, moveToNew} {
		set := b.Set(map[string]string{"0001_a.yaml": b.Expand(kit.MatchOld + verb)})
		kit.WantError(t, set.Run("run").Want(t, 3), "w-0000", "being terminated")
		before.WantSame(t, w.Revisions())
		b.WantNoIntents(set)
	}
}

func TestACreateThatWouldFeedOnItsOwnObjectsIsRefused(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {app: shop}}}"))
	creating := func(name, labels string) testenv.Result {
		set, _ := b.Migration(`steps:
  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS, labelSelector: app=shop}
    create:
      kinds: [{apiVersion: v1, kind: ConfigMap}]
      jq: '{apiVersion, kind, metadata: (.metadata | {namespace, name: ` + name + `, labels: ` + labels + `})}'
`)
		return set.Run("run")
	}
	creating(`(.name + "-v2")`, ".labels").Want(t, 3, "ConfigMap "+b.NS+"/a", "does not settle")
	b.WantGone(b.ConfigMap("a-v2"))
	creating(`(.name + "-v2")`, `{app: "new"}`).Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	creating(`"summary"`, ".labels").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
}
