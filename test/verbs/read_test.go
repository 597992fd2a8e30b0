package verbs

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestObjectsThatReadTheSameThingCostOneRequest(t *testing.T) {
	b, w := kit.NewSandbox(t, 40)
	b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {a: b}}, data: {config: 'note: found'}}"))
	b.Create(b.ConfigMap("unlabelled"))
	set, proxy := b.Migration(kit.MatchOld + `edit:
      - jq: |
          .spec.note = ([(lookup("v1"; "ConfigMap"; "$NS"; "settings").data.config | fromyaml.note),
            lookup("v1"; "ConfigMap"; .metadata.namespace; "absent"), list("v1"; "ConfigMap"; "$NS"; "a=b")[].metadata.name,
            lookup("v1"; "Namespace"; ""; "$NS").kind] | map(tostring) | join(" "))
`)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 40, 40, 0)
	w.WantSpec(40, "note", "found null settings Namespace")
	for _, path := range []string{"/configmaps/settings", "/configmaps/absent", "/configmaps", ""} {
		b.WantEqual("requests for "+path, kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Path == "/api/v1/namespaces/"+b.NS+path }), 1)
	}
}

func TestAFailedReadIsNeverNull(t *testing.T) {
	b, w := kit.NewSandbox(t, 2)
	before := w.Revisions()
	for _, read := range []string{`lookup("v1"; "ConfigMap"; "$NS"; "a")`, `list("v1"; "ConfigMap"; "$NS"; "")`} {
		set, proxy := b.Migration(kit.MatchOld + "edit:\n      - jq: .spec.note = (try " + read + " catch null | tostring)\n")
		for status, code := range map[int]int{http.StatusForbidden: 3, http.StatusInternalServerError: 1} {
			proxy.Hook(func(r testenv.Request) testenv.Action {
				if strings.Contains(r.Path, b.NS+"/configmaps") {
					return testenv.Action{Status: status, Message: `configmaps is forbidden: User "job" cannot read them`}
				}
				return testenv.Action{}
			})
			set.Run("run", "--wait-timeout=1s").Want(t, code, "cannot read them")
		}
	}
	set, _ := b.Migration(kit.MatchOld + "edit:\n      - jq: .spec.note = (lookup(\"v1\"; \"ConfigMap\"; .spec.namespace; \"a\") | tostring)\n")
	set.Run("run").Want(t, 3, "no namespace")
	before.WantSame(t, w.Revisions())
}

func TestAStepSeesWhatEarlierStepsWrote(t *testing.T) {
	b, w := kit.NewSandbox(t, 0)
	trialWidget(b, "a")
	const lookup = `lookup("v1"; "ConfigMap"; .metadata.namespace; .metadata.name)`
	step := strings.TrimPrefix(kit.MatchOld, "steps:\n")
	set, _ := b.Migration(kit.MatchOld + "assert:\n      that: " + lookup + " == null\n" +
		step + "create:\n      kinds: [{apiVersion: v1, kind: ConfigMap}]\n" +
		`      jq: '{apiVersion: "v1", kind: "ConfigMap", metadata: (.metadata | {name, namespace}), data: .spec}'` + "\n" +
		"  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: a}\n    edit: [set: {path: .data.colour, value: green}]\n" +
		step + "edit:\n      - jq: .spec.note = " + lookup + `.data.colour + list("v1"; "ConfigMap"; "$NS"; "")[0].data.colour` + "\n")
	set.Run("plan").Want(t, 0, "greengreen")
	b.WantGone(b.ConfigMap("a"))
	set.Run("run").Want(t, 0)
	w.WantSpec(1, "note", "greengreen")
}

func TestARunawayExpressionIsStoppedWithItsStepAndObject(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	before := w.Revisions()
	for _, jq := range []string{`def f: 1 + f; .spec.size = f`, `.spec.note |= until(false; . + .)`} {
		set := b.Set(map[string]string{"0001_runaway.yaml": b.Expand(kit.MatchOld + "edit:\n      - jq: '" + jq + "'\n")})
		set.Run("run").Want(t, 3, "0001_runaway.yaml:2", "Widget "+b.NS+"/"+testenv.WidgetName(0), "stopped").WantStates(t, "1:failed")
	}
	before.WantSame(t, w.Revisions())
}

func TestAFailedAssertionNamesItsObjectsAndStopsLaterSteps(t *testing.T) {
	b, w := kit.NewSandbox(t, 3)
	before := w.Revisions()
	set, _ := b.Migration(kit.MatchOld + "assert: {that: .spec.size < 3, message: shrink it first}\n" +
		strings.TrimPrefix(kit.MatchOld, "steps:\n") + "edit: [" + kit.RenameColour + "]\n")
	set.Run("run").Want(t, 3).WantCounts(t, 1, 3, 0, 1).WantFinding(t, report.Error, testenv.WidgetName(2), "shrink it first")
	before.WantSame(t, w.Revisions())
	b.Patch(w.Ref("v1", testenv.WidgetName(2)), "spec: {size: 1}")
	set.Run("run").Want(t, 0)
	w.WantSpec(3, "color", "red")
}

func TestAssertAndWaitSurviveAMishapAtEachWrite(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	text := matchTheTrial + "assert: {that: .spec.colour == \"red\"}\n" + strings.TrimPrefix(matchTheTrial, "steps:\n") + "wait: ready\n"
	b.AfterEachWrite(text, 3, nil, func(trial string) func() {
		o := trialWidget(b, trial)
		return func() { b.WantUntouched(o) }
	})
}

const waitedJob = "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}"

// endJob gives a Job the status that its controller would, with the condition that must come before the last.
func endJob(b kit.Sandbox, first, last, more string) {
	b.PatchStatus(b.Ref("batch/v1", "Job", "a"), "status: {startTime: '2026-01-01T00:00:00Z', "+more+
		"conditions: [{type: "+first+", status: 'True'}, {type: "+last+", status: 'True', message: out of tries}]}")
}

func TestWaitHoldsUntilItsConditionDoes(t *testing.T) {
	t.Parallel()
	const widget = "{apiVersion: $OLD/v1, kind: Widget, namespace: $NS, name: a}"
	for name, test := range map[string]struct {
		match, wait, cause string
		before, then       func(kit.Sandbox)
	}{
		"to appear": {match: widget, wait: "ready", cause: "does not exist", before: func(kit.Sandbox) {}, then: func(b kit.Sandbox) { lived(b, "a") }},
		"ready": {match: "{apiVersion: $OLD/v1, kind: Widget}", wait: "ready", cause: "not ready",
			before: func(b kit.Sandbox) {
				lived(b, "fine")
				b.PatchStatus(lived(b, "a"), "status: {conditions: [{type: Ready, status: 'False'}]}")
			},
			then: func(b kit.Sandbox) {
				b.PatchStatus(b.OldWidget("a"), "status: {conditions: [{type: Ready, status: 'True'}]}")
			}},
		"a Job": {match: "{apiVersion: batch/v1, kind: Job, namespace: $NS, name: a}", wait: "ready", cause: "not complete",
			before: func(b kit.Sandbox) {
				b.PatchStatus(b.Create(b.Parse(waitedJob)), "status: {startTime: '2026-01-01T00:00:00Z'}")
			},
			then: func(b kit.Sandbox) {
				endJob(b, "SuccessCriteriaMet", "Complete", "completionTime: '2026-01-01T00:01:00Z', ")
			}},
		"gone": {match: widget, wait: "gone", cause: "example.com/cleanup",
			before: func(b kit.Sandbox) { b.Delete(lived(b, "a")) },
			then:   func(b kit.Sandbox) { b.Patch(b.OldWidget("a"), "metadata: {finalizers: null}") }},
		"until": {match: widget, wait: `{until: .status.phase == "Done"}`, cause: "does not hold",
			before: func(b kit.Sandbox) { lived(b, "a") },
			then:   func(b kit.Sandbox) { b.PatchStatus(b.OldWidget("a"), "status: {phase: Done}") }},
		"until a lookup finds": {match: widget, wait: `{until: 'lookup("v1"; "ConfigMap"; "$NS"; "done") != null'}`, cause: "does not hold",
			before: func(b kit.Sandbox) { lived(b, "a") },
			then:   func(b kit.Sandbox) { b.Create(b.ConfigMap("done")) }},
	} {
		t.Run(name, func(t *testing.T) {
			b, _ := kit.NewSandbox(t, 0)
			test.before(b)
			set, _ := b.Migration("steps:\n  - match: " + test.match + "\n    wait: " + test.wait + "\n")
			set.Run("plan").Want(t, 0).WantStates(t, "1:unchecked")
			set.Run("run", "--wait-timeout=500ms").Want(t, 1, test.cause, object.Name("", b.NS, "a"))
			process := set.Start("run")
			b.Must(process.WaitForLog(t.Context(), test.cause))
			test.then(b)
			process.Wait().Want(t, 0).WantStates(t, "1:applied")
		})
	}
}

func TestWaitRefusesAFailedJobAtOnce(t *testing.T) {
	b, _ := kit.NewSandbox(t, 0)
	b.Create(b.Parse(waitedJob))
	endJob(b, "FailureTarget", "Failed", "")
	set, _ := b.Migration("steps:\n  - match: {apiVersion: batch/v1, kind: Job, namespace: $NS, name: a}\n    wait: ready\n")
	set.Run("run").Want(t, 3, "the Job failed", "out of tries")
}

func TestAWaitForObjectsToGoEndsWhenTheirCRDGoes(t *testing.T) {
	b, w := kit.NewSandbox(t, 0)
	original := lived(b, "a")
	b.Delete(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", w.CRDName))
	set, proxy := b.Migration(kit.MatchOld + "wait: gone\n")
	process := set.Start("run")
	b.Must(process.WaitForLog(t.Context(), "waiting"))
	// No poll is to fall between the going of the object and that of its CRD.
	gone := make(chan struct{})
	proxy.Hook(func(testenv.Request) testenv.Action { <-gone; return testenv.Action{} })
	func() {
		defer close(gone)
		b.Patch(original, "metadata: {finalizers: null}")
		b.Eventually("the kind to go", func() error {
			_, err := b.Do(t.Context(), http.MethodGet, "/apis/"+w.V1+"/widgets", "", nil)
			if !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("a list is not answered with 404"), err)
			}
			return nil
		})
	}()
	process.Wait().Want(t, 0).WantStates(t, "1:applied")
}
