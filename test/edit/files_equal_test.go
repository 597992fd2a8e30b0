package edit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// randomNested returns a value of any type, with the numbers and strings that YAML readers disagree on.
func randomNested(r *rand.Rand, depth int) any {
	scalars := []any{false, int64(0), int64(1<<53 + 1), 1.5, "", "no", "0x1F", "1e3", "~", "a: b", "two\nlines\n", "<é>"}
	switch n := r.IntN(5); {
	case depth > 0 && n == 0:
		return []any{randomNested(r, depth-1), randomNested(r, depth-1)}
	case depth > 0 && n == 1:
		return map[string]any{"y": randomNested(r, depth-1), "a.b/c": randomNested(r, depth-1)}
	}
	return scalars[r.IntN(len(scalars))]
}

// randomWidgetEdits returns steps that edit maps, lists and labels, and that select by what earlier ones wrote.
func randomWidgetEdits(r *rand.Rand) (steps string) {
	place := func() string { return fmt.Sprintf(".spec.config.k%d", r.IntN(4)) }
	for i := range 8 {
		operation := []string{
			fmt.Sprintf("set: {path: %s, value: %s}", place(), object.JSON(randomNested(r, 2))),
			fmt.Sprintf("default: {path: %s, value: {added: [%d]}}", place(), i),
			fmt.Sprintf("rename: {from: %s, to: .spec.config.moved.to%d}", place(), i),
			"remove: " + place(),
			fmt.Sprintf(`remove: '.spec.listeners[] | select(.name == "l%d")'`, r.IntN(3)),
			fmt.Sprintf("jq: (.spec.listeners[] | select(.port == null)).port = %d", i),
			fmt.Sprintf("set: {path: .metadata.labels.tier, value: t%d}", r.IntN(2)),
		}[r.IntN(7)]
		narrow := []string{"optional: true", "labelSelector: tier!=t0", fmt.Sprintf(`where: '(%s | type) != "string"'`, place())}[r.IntN(3)]
		steps += fmt.Sprintf("  - match: {apiVersion: $GROUP/v1, kind: Widget, namespace: $NAMESPACE, %s}\n    edit:\n      - %s\n", narrow, operation)
	}
	return steps
}

func TestPlanRunFilesAndUndoAgreeOnRandomEdits(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			env, w := kit.WithWidgets(t, 0)
			r, manifests := rand.New(rand.NewPCG(seed, 7)), ""
			for i := range 6 {
				o := w.Sample(i).With(object.Keys("spec", "listeners"), []any{
					map[string]any{"name": fmt.Sprint("l", r.IntN(3))}, map[string]any{"name": "kept", "port": int64(1)},
				})
				for range 3 {
					o = o.With(object.Keys("spec", "config", fmt.Sprint("k", r.IntN(4))), randomNested(r, 2))
				}
				env.Create(o)
				// Block style and flow style are edited differently.
				manifests += "---\n" + []string{yamlfile.Render(o), string(object.JSON(o)) + "\n"}[i%2]
			}
			original, set := kit.Content(w), w.Set(map[string]string{"0001_random.yaml": "undo: true\nsteps:\n" + randomWidgetEdits(r)})
			if plan, run := set.Run("plan").Want(t, 0), set.Run("run").Want(t, 0); kit.StepCounts(plan) != kit.StepCounts(run) {
				t.Errorf("plan %s\n run %s", kit.StepCounts(plan), kit.StepCounts(run))
			}

			path := filepath.Join(env.Files(map[string]string{"all.yaml": manifests}), "all.yaml")
			env.Upgrade("files", "--dir", set.Dir, "--write", path).Want(t, 0, "1 file changed")
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			inFiles, err := testenv.Parse(string(data))
			if err != nil {
				t.Fatal(err)
			}
			var inEtcd []object.Object
			for _, o := range w.Stored() {
				inEtcd = append(inEtcd, o.Unassigned().Without(object.Keys("metadata", "managedFields")))
			}
			kit.WantJSON(t, "the files", inFiles, string(object.JSON(inEtcd)))
			kit.WantUndone(t, env, w, set, original)
		})
	}
}
