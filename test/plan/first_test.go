package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

var refusesTheLast = kit.EditStep(`jq: if .spec.size == 3 then error("too big") else .spec.color = "blue" end`)

func TestPlanFirstWritesNothingUnlessAllWouldPass(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	set := w.Set(map[string]string{"0001_note.yaml": kit.Setting("note", "new"), "0002_color.yaml": "steps:\n" + refusesTheLast})
	before := w.Revisions()
	set.Run("run", "--plan-first").Want(t, 3, "too big", "nothing was written").WantStates(t, "1:pending 2:pending")
	before.WantSame(t, w.Revisions())
	env.Delete(w.Ref("v1", testenv.WidgetName(2)))
	set.Run("run", "--plan-first").Want(t, 0).WantCounts(t, 2, 2, 2, 0)
}

func TestPlanFirstPlansAgainPastAWait(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	const match = "  - match: {apiVersion: $GROUP/v1, kind: Widget}\n    "
	set := w.Set(map[string]string{"0001_a.yaml": kit.Setting("note", "new") + match + "wait: {until: .status.phase == \"Ready\"}\n" +
		match + "assert: {that: .status.phase == \"Ready\"}\n" + refusesTheLast})
	process := set.Start("run", "--plan-first")
	if err := process.WaitForLog(t.Context(), "does not hold yet"); err != nil {
		t.Fatal(err)
	}
	for i := range 3 {
		env.PatchStatus(w.Ref("v1", testenv.WidgetName(i)), "status: {phase: Ready}")
	}
	process.Wait().Want(t, 3, "too big", "nothing more was written")
	w.WantSpec(3, "note", "new")
	w.WantSpec(3, "color", nil)
}

func TestPlanFirstDoesNotRefuseWhatAnEarlierStepAllows(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.Validate(w.Rule(), func(testenv.Admission) error { return errors.New("frozen") })
	set := w.Set(map[string]string{"0001_a.yaml": `steps:
  - match: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, where: '.webhooks[0].rules[0].apiGroups[0] == "$GROUP"'}
    delete: {}
` + strings.TrimPrefix(kit.Setting("note", "new"), "steps:\n") + "    retryDenied: 8\n"})
	set.Run("run", "--plan-first").Want(t, 0)
	w.WantSpec(1, "note", "new")
}

func TestPlanFirstBelievesAnAssertWhateverRulesChangeBeforeIt(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": `steps:
  - {match: {apiVersion: v1, kind: Namespace, name: ` + w.Namespace + `}, edit: [set: {path: .metadata.labels.a, value: b}]}
  - {match: {apiVersion: $GROUP/v1, kind: Widget}, assert: {that: false}}
`})
	set.Run("run", "--plan-first").Want(t, 3, "nothing was written")
}
