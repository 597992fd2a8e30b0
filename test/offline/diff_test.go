package offline

import (
	"path/filepath"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

func crdWithSpec(spec string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, ` + spec + `}}}}}]}}`
}

func TestADraftRenamesWhatItIsSureOfAndRefusesTheRest(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	dir := env.Files(map[string]string{
		"old.yaml": crdWithSpec(`properties: {colour: {type: string, description: Its paint.}, legacy: {type: boolean}, size: {type: integer}, "it's": {type: string},
  ports: {type: array, items: {type: object, properties: {name: {type: string}, mode: {type: string, enum: [A, B]}}}}}`),
		"new.yaml": crdWithSpec(`properties: {color: {type: string, description: Its paint.}, fresh: {type: boolean}, size: {type: integer, maximum: 5},
  "it's": {type: string, pattern: '^\d+$'},
  ports: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, mode: {type: string, enum: [A]}}}}}`),
	})
	diff := func(args ...string) testenv.Result {
		return env.Upgrade(append([]string{"diff", filepath.Join(dir, "old.yaml"), filepath.Join(dir, "new.yaml")}, args...)...)
	}
	diff().Want(t, 3, ".spec.colour (v1): it is removed, and may now be .spec.color", ".spec.ports[].name (v1): it is now required")
	migrations := env.Files(map[string]string{"0001_draft.yaml": diff("--draft").Want(t, 0, "# a guess").Stdout})
	migrate := func(spec string) testenv.Result {
		return env.Run(testenv.Command{Args: []string{"files", "-", "--dir", migrations},
			Stdin: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: " + spec + "}"})
	}
	migrate(`{colour: red, size: 5, "it's": "12", ports: [{name: a, mode: A}]}`).Want(t, 0, "color: red")
	migrate("{}").Want(t, 0)
	for _, spec := range []string{"{legacy: false}", "{size: 6}", `{"it's": a}`, "{ports: [{name: a}, {}]}", "{ports: [{name: a, mode: B}]}"} {
		migrate(spec).Want(t, 3, "Decide what becomes")
	}

	diff("--dir", migrations).Want(t, 0, "A step covers each")
	partial := env.Files(map[string]string{"0001_a.yaml": "steps: [{match: {apiVersion: example.com/v1, kind: Widget}, edit: [remove: .spec.legacy]}]"})
	diff("--dir", partial).Want(t, 3, "0001_a.yaml:1 covers", "No step in")
	env.Upgrade("diff", filepath.Join(dir, "old.yaml"), filepath.Join(dir, "old.yaml")).Want(t, 0, "No breaking change in 1 CRD")
	env.Upgrade("diff", "-", "-").Want(t, 4)
}
