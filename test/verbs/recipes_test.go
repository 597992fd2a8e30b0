package verbs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// readRecipe returns the migration under a heading of docs/recipes.md, in the test's namespace and with example.com as group.
func readRecipe(b kit.Sandbox, heading, group string) string {
	b.T.Helper()
	page, err := os.ReadFile("../../docs/recipes.md")
	b.Must(err)
	_, text, found := strings.Cut(string(page), "## "+heading+"\n\n```yaml\n")
	if !found {
		b.T.Fatalf("there is no recipe %q", heading)
	}
	text, _, _ = strings.Cut(text, "```")
	return strings.NewReplacer(" example.com/v", " "+group+"/v", "widgets.example.com", "widgets."+group,
		"namespace: widgets", "namespace: $NS").Replace(text)
}

func TestTheRecipeForADefaultKeepsZero(t *testing.T) {
	b, w := kit.NewSandbox(t, 0)
	w.Create("v1", "unset", "{note: a}")
	zero := w.Create("v1", "zero", "{size: 0}")
	set, _ := b.Migration(readRecipe(b, "Default a field", w.Group))
	set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 2, 1, 0)
	b.WantYAML("the spec", w.Get("v1", "unset")["spec"], "{note: a, size: 1}")
	b.WantUntouched(zero)
}

func TestTheRecipeForAFinalizerTouchesNoOtherAndReportsATerminatingObject(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	for _, name := range []string{"live", "terminating"} {
		b.Create(b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, finalizers: [example.com/other, cleanup]}}", name))
	}
	b.Delete(b.OldWidget("terminating"))
	terminating := w.Get("v1", "terminating")
	set, _ := b.Migration(readRecipe(b, "Rename a finalizer", w.Group))
	set.Run("run").Want(t, 3).WantCounts(t, 1, 3, 1, 1).WantFinding(t, report.Error, terminating.String(), "being deleted")
	b.WantYAML("the finalizers", w.Get("v1", "live").List("metadata", "finalizers"), "[example.com/other, example.com/cleanup]")
	b.WantUntouched(terminating)

	b.Patch(terminating, "metadata: {finalizers: null}")
	set.Run("run").Want(t, 0)
}

func TestTheRecipeForAVersionLetsItBeRemoved(t *testing.T) {
	b, w := kit.NewSandbox(t, 3)
	w.AddV2()
	set, _ := b.Migration(readRecipe(b, "Retire a version", w.Group))
	set.Run("run").Want(t, 0)
	b.WantYAML("what etcd holds", w.StoredAt(), "{v2: 3}")
	w.RemoveV1()
	b.WantYAML("the replicas", w.List("v2")[2].Map("spec")["replicas"], "3")
}

func recipeMovesAGroup(b kit.Sandbox) {
	original := b.Patch(lived(b, "a"), "metadata: {finalizers: [old.example.com/cleanup]}")
	child := child(b, "a", original)
	set, _ := b.Migration(readRecipe(b, "Move to another group", b.NewGroup))
	set.Run("plan", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	b.WantUntouched(original)
	set.Run("run", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 1, 1, 0)
	collect(b)
	b.WantGone(original)
	moved := b.Get(b.NewWidget("a"))
	b.WantYAML("the finalizers", moved.List("metadata", "finalizers"), "[example.com/cleanup]")
	b.WantChildKept(child, kit.OwnedBy(moved))
}

func recipeChangesASelector(b kit.Sandbox) {
	workload, pod := createDatabase(b, "db")
	set, _ := b.Migration(readRecipe(b, "Change a selector", ""))
	set.Run("plan", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 2, 2, 0)
	set.Run("run", "--strict").Want(b.T, 0).WantCounts(b.T, 1, 2, 2, 0)
	collect(b)
	wantAdopted(b, workload, pod)
	role, _ := b.Get(workload).Get(object.Keys("spec", "selector", "matchLabels", "role"))
	b.WantYAML("the selector's role", role, "data")

	set, _ = b.Migration("steps:\n  - match: {apiVersion: apps/v1, kind: StatefulSet, namespace: $NS}\n    recreate:\n      edit:\n" +
		"        - set: {path: .spec.template.metadata.labels.more, value: x}\n        - set: {path: .spec.updateStrategy.type, value: RollingUpdate}\n")
	set.Run("plan").Want(b.T, 0).WantFinding(b.T, report.Warning, "pods-will-roll", workload.String())
}

func TestTheRecipeForARenameWithNoWebhookRunsAloneAndItsBackupHoldsTheOldField(t *testing.T) {
	r := kit.NewRelease(t, kit.ForgottenWebhook, 2)
	b := kit.Sandbox{Env: r.Env, T: t, NS: r.Namespace}
	dir := r.Env.Files(map[string]string{"rename.yaml": readRecipe(b, "Rename a field with no webhook", r.Group)})
	backup := filepath.Join(dir, "backup.yaml")
	r.Env.Run(r.Command("run", filepath.Join(dir, "rename.yaml"), "--backup", backup)).Want(t, 0)
	r.WantOnly("v2")
	b.WantYAML("the replicas", r.Stored()[1].Map("spec")["replicas"], "2")

	text, err := os.ReadFile(backup)
	b.Must(err)
	saved, err := testenv.Parse(string(text))
	b.Must(err)
	sizes := map[string]any{}
	for _, o := range saved {
		sizes[o.Name()] = o.Map("spec")["size"]
	}
	b.WantYAML("the sizes in the backup", sizes, "{w-0000: 1, w-0001: 2}")
}
