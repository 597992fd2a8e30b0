package kit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

// WantJSON compares a value with its compact JSON, whose keys are sorted.
func WantJSON(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := string(object.JSON(got)); text != want {
		t.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

// WantError checks the report's error, where Want would be content with a line in the log.
func WantError(t *testing.T, result testenv.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if result.Report.OK || !strings.Contains(result.Report.Error, text) {
			t.Fatalf("want %q in the report's error, from %s", text, result)
		}
	}
}

// WantUnlocked wants nobody to hold the set's lock.
func WantUnlocked(t *testing.T, env *testenv.Env, set *testenv.Set) {
	t.Helper()
	if env.Exists(set.Lock()) {
		if holder := env.Get(set.Lock()).Text("spec", "holderIdentity"); holder != "" {
			t.Errorf("the lock is still held by %s", holder)
		}
	}
}

// WantOnlyV2 wants n Widgets in etcd, all at v2, and only v2 in storedVersions.
func WantOnlyV2(t *testing.T, w *testenv.Widgets, n int) {
	t.Helper()
	if got := w.StoredAt(); !maps.Equal(got, map[string]int{"v2": n}) {
		t.Errorf("want %d Widgets at v2 in etcd, got %v", n, got)
	}
	if got := w.StoredVersions(); !slices.Equal(got, []string{"v2"}) {
		t.Errorf("storedVersions is %v", got)
	}
}

// Content returns the Widgets in etcd, without what every write changes.
func Content(w *testenv.Widgets) string {
	var text strings.Builder
	for _, o := range w.Stored() {
		o = o.Without(object.Keys("metadata", "managedFields")).Without(object.Keys("metadata", "generation"))
		fmt.Fprintf(&text, "%s\n", object.JSON(o))
	}
	return text.String()
}

// WantUndone undoes migration 1, and wants the Widgets to have their original Content and the journal to be gone.
func WantUndone(t *testing.T, env *testenv.Env, w *testenv.Widgets, set *testenv.Set, original string) {
	t.Helper()
	set.Run("undo", "1", "--strict").Want(t, 0).WantStates(t, "1:undone")
	if got := Content(w); got != original {
		t.Errorf("etcd holds\n%.4000s\nand held\n%.4000s", got, original)
	}
	if secrets := env.List("v1", "Secret", set.Namespace); len(secrets) > 0 {
		t.Errorf("the journal is still there: %v", secrets)
	}
}

// StepCounts is like "edit 3/2/0, delete 1/1/0": each step's matched, changed and failed.
func StepCounts(result testenv.Result) string {
	var steps []string
	for _, m := range result.Report.Migrations {
		for _, s := range m.Steps {
			steps = append(steps, fmt.Sprintf("%s %d/%d/%d", s.Verb, s.Matched, s.Changed, s.Failed))
		}
	}
	return strings.Join(steps, ", ")
}

// WantFaults fails the test unless the errors and warnings are just these, each "severity code path".
func WantFaults(t *testing.T, result testenv.Result, want ...string) {
	t.Helper()
	var got []string
	for _, f := range result.Report.Findings {
		for _, at := range append([]report.PathChange{{Path: f.Path}}, f.Paths...) {
			if f.Severity != report.Info {
				got = append(got, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Code, " ", at.Path)))
			}
		}
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Fatalf("want %q, got %q in %s", want, got, result)
	}
}
