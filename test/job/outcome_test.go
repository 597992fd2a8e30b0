package job

import (
	"strings"
	"syscall"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestAnEventTellsTheOutcomeOfEachRunThatDidSomething(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + kit.MatchWidgets + "    wait: {until: .spec.size == 0}\n"})
	wantEvent := func(kind, reason, message string) {
		t.Helper()
		events := env.List("v1", "Event", set.Namespace)
		if len(events) != 1 || events[0].Text("type") != kind || events[0].Text("reason") != reason ||
			events[0].Text("involvedObject", "name") != set.Ledger().Name() || !strings.Contains(events[0].Text("message"), message) {
			t.Fatalf("want one %s Event %s with %q, got %s", kind, reason, message, object.JSON(events))
		}
		env.Delete(events[0])
	}

	run := set.Start("run")
	if err := run.WaitForLog(t.Context(), "does not hold"); err != nil {
		t.Fatal(err)
	}
	run.Signal(syscall.SIGTERM)
	run.Wait().Want(t, 1)
	wantEvent("Warning", "MigrationFailed", "signal")

	set.Write("0001_a.yaml", kit.Editing(kit.RenameColour))
	set.Run("run").Want(t, 0)
	wantEvent("Normal", "MigrationSucceeded", "1 object changed")

	set.Run("run").Want(t, 0)
	if events := env.List("v1", "Event", set.Namespace); len(events) > 0 {
		t.Errorf("a run with nothing to do left %s", object.JSON(events))
	}
}
