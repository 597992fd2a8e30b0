package plan

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestAPlanGroupsEqualChangesAndListsEveryRemovedPath(t *testing.T) {
	env, w := kit.WithWidgets(t, 8)
	env.Patch(w.Ref("v1", "w-0007"), "{metadata: {finalizers: [example.com/old, example.com/kept]}, spec: {paused: true}}")
	set := w.Set(map[string]string{"0001_tidy.yaml": "steps:\n" +
		kit.EditStep(kit.RenameColour, `remove: .metadata.finalizers[]? | select(. == "example.com/old")`) +
		kit.EditStep("remove: .spec.note", "remove: .spec.paused")})

	steps := planUnwritten(t, env, set).Want(t, 0).Migration(1).Steps
	if first := steps[0].Changes[0]; len(steps[0].Changes) != 2 || first.Count != 7 || len(steps[1].Changes) != 8 {
		t.Errorf("the groups are %+v and %+v", steps[0].Changes, steps[1].Changes)
	}
	kit.WantJSON(t, "removed by the first step", steps[0].Removed, `[".metadata.finalizers[]",".spec.colour"]`)

	text := kit.RunAsText(env, set, "plan").Want(t, 0, w.Expand(`1 tidy, step 1: edit Widget
  update Widget $NAMESPACE/w-0000, Widget $NAMESPACE/w-0001, Widget $NAMESPACE/w-0002 and 4 more
    + .spec.color: "red"
    - .spec.colour: "red"
  update Widget $NAMESPACE/w-0007
    - .metadata.finalizers[0]: "example.com/old"
`), "and 3 other changes; -v shows them\n  removes .spec.note, .spec.paused\n", "Nothing was written.")
	if strings.Contains(text.Stdout, "note 7") || strings.Contains(text.Stdout, "\x1b") {
		t.Errorf("want only the first changes, and no colour in a pipe: %s", text)
	}
	kit.RunAsText(env, set, "plan", "-v").Want(t, 0, `- .spec.note: "note 7"`, "- .spec.paused: true")
}

func TestAPlanIsColouredOnATerminalUnlessNoColorIsSet(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	command := kit.Recolor(w).Command("plan", "-o", "text")
	result, text := kit.OnTerminal(t, env, command, "1")
	result.Want(t, 0)
	if !strings.Contains(text, "\x1b[32m    + .spec.color: \"red\"\x1b[0m") || !strings.Contains(text, "\x1b[31m    - .spec.colour: \"red\"\x1b[0m") {
		t.Errorf("want a green line and a red one, got %q", text)
	}
	command.Env = append(command.Env, "NO_COLOR=1")
	if _, text := kit.OnTerminal(t, env, command, "1"); strings.Contains(text, "\x1b") || !strings.Contains(text, "+ .spec.color") {
		t.Errorf("want the diff with no colour, got %q", text)
	}
}

func TestAPlanShowsWhereLongTextsDiffer(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	var file strings.Builder
	for i := range 50 {
		fmt.Fprintf(&file, "key%d: old\n", i)
	}
	env.Create(w.Sample(0).With(object.Keys("spec", "note"), file.String()).With(object.Keys("spec", "colour"), strings.Repeat("-", 300)+"key40: old"))
	set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(`jq: '.spec["note", "colour"] |= sub("key40: old"; "key40: new")'`)})
	kit.WantJSON(t, "diff", strings.Split(set.Run("plan").Want(t, 0).Migration(1).Steps[0].Changes[0].Diff, "\n"),
		`["- .spec.colour: ...\"-------------key40: old\"","+ .spec.colour: ...\"-------------key40: new\"",`+
			`"- .spec.note: line \"key40: old\"","+ .spec.note: line \"key40: new\""]`)
}

func TestAPlanShowsAllThatWouldBeRefused(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	env.Patch(w.Ref("v1", "w-0000"), "spec: {color: blue}")
	env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.Name() == "w-0001" && a.Object.Text("spec", "note") == "new" {
			return errors.New("that note is taken")
		}
		return nil
	})
	set := w.Set(map[string]string{
		"0001_a.yaml": "steps:\n" + kit.EditStep(kit.RenameColour) + kit.EditStep("set: {path: .spec.note, value: new}"),
		"0002_b.yaml": kit.Setting("size", "many"),
	})
	plan := planUnwritten(t, env, set).Want(t, 3).WantStates(t, "1:failed 2:failed")
	kit.WantError(t, plan, "w-0000: ", "holds another value", "w-0001: ", "that note is taken", "0002_b.yaml", "spec.size")
	if got := kit.StepCounts(plan); got != "edit 3/2/1, edit 3/2/1, edit 3/0/3" {
		t.Errorf("got %s", got)
	}
}

func TestPlanExitCodeFailsOnlyWhileThereIsWork(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	kit.WantError(t, planUnwritten(t, env, set, "--exit-code").Want(t, 3).WantStates(t, "1:planned"), "--exit-code")
	planUnwritten(t, env, set, "--baseline=1").Want(t, 0).WantStates(t, "1:applied")
	set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	kit.RunAsText(env, set, "plan", "--exit-code").Want(t, 0, "Nothing to do")
}

func TestPlanExitCodeCountsATrimWithNoObjectsAsWorkOfAFile(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2()
	set := w.Set(map[string]string{"0001_store.yaml": kit.StoreV2})
	plan := []string{"plan", filepath.Join(set.Dir, "0001_store.yaml"), "--exit-code"}
	env.Upgrade(plan...).Want(t, 3, "--exit-code")
	set.Run("run").Want(t, 0)
	env.Upgrade(plan...).Want(t, 0)
}

func TestAPlanNeedsNoLock(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	set, other := kit.Recolor(w), kit.Recolor(w)
	other.Namespace = set.Namespace
	held, release := kit.HoldWrites(t, kit.Proxied(env, other), 0)
	run := other.Start("run")
	kit.AwaitDuring(t, run, held)
	set.Run("plan", "--wait-timeout=1s").Want(t, 0).WantCounts(t, 1, 2, 2, 0)
	release()
	run.Wait().Want(t, 0)
}

func TestAPlanSaysWhatItCouldNotConvert(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	w.AddV2()
	set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(kit.RenameColour) + strings.Replace(kit.EditStep("remove: .spec.note"), "/v1", "/v2", 1)})
	planThenRun(t, env, set, "edit 2/2/0, edit 2/2/0").WantStates(t, "1:unchecked").WantFinding(t, report.Info, "unchecked", "another version")
}
