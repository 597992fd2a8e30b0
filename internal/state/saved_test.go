package state_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func settings(t *testing.T, revision, mode string) object.Object {
	return literal.FromYAML(t, object.Decode, `{apiVersion: v1, kind: ConfigMap, data: {mode: `+mode+`}, metadata: {name: a, namespace: b, uid: u, resourceVersion: "`+revision+`",
  managedFields: [{manager: "line\u2028break\x85 é😀", operation: Apply}]}}`)
}

// backedUp returns the file that some runs leave.
func backedUp(t *testing.T, runs ...func(*state.Backup)) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup.yaml")
	for _, run := range runs {
		backup, err := state.OpenBackup(path, state.Home{})
		if err != nil {
			t.Fatal(err)
		}
		if run(backup); backup.Close() != nil {
			t.Fatal("the backup was not closed")
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestABackupGivesEachObjectAsItWasBeforeItsFirstWrite(t *testing.T) {
	first, second := object.Mutation{Before: settings(t, "1", "first")}, object.Mutation{Before: settings(t, "2", "second")}
	record := func(m object.Mutation) func(*state.Backup) {
		return func(b *state.Backup) {
			if err := b.Record(m); err != nil {
				t.Fatal(err)
			}
		}
	}
	once := backedUp(t, record(first))
	for name, c := range map[string]struct {
		text, want string
		warns      bool
	}{
		"once":                   {text: once, want: "first"},
		"saved on Windows":       {text: "\ufeff" + strings.ReplaceAll(once, "\n", "\r\n"), want: "first"},
		"by two steps":           {text: backedUp(t, func(b *state.Backup) { record(first)(b); record(second)(b) }), want: "first"},
		"by two runs":            {text: backedUp(t, record(first), record(second)), want: "first", warns: true},
		"a write that conflicts": {text: backedUp(t, func(b *state.Backup) { record(first)(b); b.Retract(first); record(second)(b) }), want: "second"},
	} {
		var findings fault.Findings
		saved, err := state.ReadBackups([]string{"-"}, strings.NewReader(c.text), &findings)
		if err != nil || len(saved) != 1 || len(saved[0].Views) != 1 || saved[0].Flaw != nil {
			t.Fatalf("%s: got %v, %v from\n%s", name, saved, err, c.text)
		}
		if got := saved[0].Views[0].Text("data", "mode"); got != c.want || (len(findings.List()) > 0) != c.warns {
			t.Errorf("%s: got %s with %v", name, got, findings.List())
		}
		if !object.Equal(saved[0].ManagedFields, first.Before.ManagedFields()) || saved[0].UID != "u" {
			t.Errorf("%s: got the uid %q and the entries %v", name, saved[0].UID, saved[0].ManagedFields)
		}
	}

	for end := range len(strings.TrimSpace(once)) {
		saved, err := state.ReadBackups([]string{"-"}, strings.NewReader(once[:end]), &fault.Findings{})
		if err == nil && len(saved) > 0 && saved[0].Flaw == nil {
			t.Errorf("a document that is cut short passes:\n%s", once[:end])
		}
	}
	if _, err := state.ReadBackups([]string{"-"}, strings.NewReader("steps: []\n"), &fault.Findings{}); fault.ExitCode(err) != fault.ExitUsage {
		t.Errorf("a file that is no backup gives %v", err)
	}
}
