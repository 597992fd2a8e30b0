package history

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestUndoGoesBackPastAStepThatWasInsertedBetweenAttempts(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	original := kit.Content(w)
	first, second := kit.EditStep("set: {path: .spec.note, value: first}"), kit.EditStep("set: {path: .spec.note, value: second}")
	set := w.Set(map[string]string{"0001_a.yaml": "undo: true\nsteps:\n" + first + second + kit.EditStep(`jq: error("no")`)})
	set.Run("run").Want(t, 3)

	// The new step is the first in the file, and the last to run.
	set.Write("0001_a.yaml", "undo: true\nsteps:\n"+kit.EditStep("set: {path: .spec.note, value: inserted}")+first+second)
	set.Run("run").Want(t, 0)
	w.WantSpec(3, "note", "inserted")
	kit.WantUndone(t, env, w, set, original)
}
