package kit

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

// RenameColour is an operation that renames spec.colour to spec.color.
const RenameColour = "rename: {from: .spec.colour, to: .spec.color}"

// PauseWidget is an operation that sets spec.paused.
const PauseWidget = "set: {path: .spec.paused, value: true}"

// MatchWidgets begins a step on the v1 Widgets.
const MatchWidgets = "  - match: {apiVersion: $GROUP/v1, kind: Widget}\n"

// MatchMadeConfigMaps begins a step on the ConfigMaps with the label "made" in the Widgets' namespace.
const MatchMadeConfigMaps = "  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, labelSelector: made}\n"

// StoreV2 is a migration that stores the Widgets at v2.
const StoreV2 = "steps:\n  - storage: {crd: $CRD, version: v2, renamed: {.spec.size: .spec.replicas}}\n"

// EditStep is a step that edits the v1 Widgets. Each operation is one line of YAML.
func EditStep(operations ...string) string {
	return "  - match: {apiVersion: $GROUP/v1, kind: Widget}\n    edit:\n      - " + strings.Join(operations, "\n      - ") + "\n"
}

// Editing is a migration of one EditStep.
func Editing(operations ...string) string { return "steps:\n" + EditStep(operations...) }

// EditingV2 is Editing, with the Widgets matched at v2.
func EditingV2(operations ...string) string {
	return strings.Replace(Editing(operations...), "$GROUP/v1", "$GROUP/v2", 1)
}

// Setting is a migration that sets a field in the spec of the v1 Widgets.
func Setting(field, value string) string {
	return Editing("set: {path: .spec." + field + ", value: " + value + "}")
}

// Recolor returns a set whose one migration renames spec.colour to spec.color.
func Recolor(w *testenv.Widgets) *testenv.Set {
	return w.Set(map[string]string{"0001_color.yaml": Editing(RenameColour)})
}

// ThreeFields is a set whose migrations each set a field of their own.
func ThreeFields(w *testenv.Widgets) *testenv.Set {
	return w.Set(map[string]string{
		"0001_note.yaml":   Setting("note", "one"),
		"0002_color.yaml":  Setting("color", "two"),
		"0010_paused.yaml": Setting("paused", "true"),
	})
}

// SampleDir returns the folder of the repository's sample migrations.
func SampleDir(t *testing.T) string {
	t.Helper()
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	return root + "/migrations"
}
