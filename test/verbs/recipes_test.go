package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

// recipe returns the migration under a heading of docs/recipes.md, in the test's namespace and with example.com as group.
func (b verbBed) recipe(heading, group string) string {
	b.t.Helper()
	page, err := os.ReadFile("../docs/recipes.md")
	b.must(err)
	_, text, found := strings.Cut(string(page), "## "+heading+"\n\n```yaml\n")
	if !found {
		b.t.Fatalf("there is no recipe %q", heading)
	}
	text, _, _ = strings.Cut(text, "```")
	return strings.NewReplacer(" example.com/v", " "+group+"/v", "widgets.example.com", "widgets."+group,
		"namespace: widgets", "namespace: $NS").Replace(text)
}

func TestTheRecipeForADefaultKeepsZero(t *testing.T) {
	b, w := sharedVerbBed(t, 0)
	w.Create("v1", "unset", "{note: a}")
	zero := w.Create("v1", "zero", "{size: 0}")
	set, _ := b.migration(b.recipe("Default a field", w.Group))
	set.Run("run", "--strict").Want(t, 0).WantCounts(t, 1, 2, 1, 0)
	b.same("the spec", w.Get("v1", "unset")["spec"], "{note: a, size: 1}")
	b.untouched(zero)
}

func TestTheRecipeForAFinalizerTouchesNoOtherAndReportsATerminatingObject(t *testing.T) {
	b, w := sharedVerbBed(t, 1)
	for _, name := range []string{"live", "terminating"} {
		b.Create(b.parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, finalizers: [example.com/other, cleanup]}}", name))
	}
	b.Delete(b.oldWidget("terminating"))
	terminating := w.Get("v1", "terminating")
	set, _ := b.migration(b.recipe("Rename a finalizer", w.Group))
	set.Run("run").Want(t, 3).WantCounts(t, 1, 3, 1, 1).WantFinding(t, report.Error, terminating.String(), "being deleted")
	b.same("the finalizers", w.Get("v1", "live").List("metadata", "finalizers"), "[example.com/other, example.com/cleanup]")
	b.untouched(terminating)

	b.Patch(terminating, "metadata: {finalizers: null}")
	set.Run("run").Want(t, 0)
}

func TestTheRecipeForAVersionLetsItBeRemoved(t *testing.T) {
	b, w := sharedVerbBed(t, 3)
	w.AddV2()
	set, _ := b.migration(b.recipe("Retire a version", w.Group))
	set.Run("run").Want(t, 0)
	b.same("what etcd holds", w.StoredAt(), "{v2: 3}")
	w.RemoveV1()
	b.same("the replicas", w.List("v2")[2].Map("spec")["replicas"], "3")
}

func recipeMovesAGroup(b verbBed) {
	original := b.Patch(b.lived("a"), "metadata: {finalizers: [old.example.com/cleanup]}")
	child := b.child("a", original)
	set, _ := b.migration(b.recipe("Move to another group", b.newGroup))
	set.Run("plan", "--strict").Want(b.t, 0).WantCounts(b.t, 1, 1, 1, 0)
	b.untouched(original)
	set.Run("run", "--strict").Want(b.t, 0).WantCounts(b.t, 1, 1, 1, 0)
	b.collect()
	b.gone(original)
	moved := b.Get(b.newWidget("a"))
	b.same("the finalizers", moved.List("metadata", "finalizers"), "[example.com/cleanup]")
	b.keptChild(child, ownedBy(moved))
}

func recipeChangesASelector(b verbBed) {
	workload, pod := b.database("db")
	set, _ := b.migration(b.recipe("Change a selector", ""))
	set.Run("plan", "--strict").Want(b.t, 0).WantCounts(b.t, 1, 2, 2, 0)
	set.Run("run", "--strict").Want(b.t, 0).WantCounts(b.t, 1, 2, 2, 0)
	b.collect()
	b.adopted(workload, pod)
	role, _ := b.Get(workload).Get(object.Keys("spec", "selector", "matchLabels", "role"))
	b.same("the selector's role", role, "data")

	set, _ = b.migration("steps:\n  - match: {apiVersion: apps/v1, kind: StatefulSet, namespace: $NS}\n    recreate:\n      edit:\n" +
		"        - set: {path: .spec.template.metadata.labels.more, value: x}\n        - set: {path: .spec.updateStrategy.type, value: RollingUpdate}\n")
	set.Run("plan").Want(b.t, 0).WantFinding(b.t, report.Warning, "pods-will-roll", workload.String())
}

func TestTheRecipeForARenameWithNoWebhookRunsAloneAndItsBackupHoldsTheOldField(t *testing.T) {
	r := newRelease(t, forgottenWebhook, 2)
	b := verbBed{Env: r.env, t: t, namespace: r.Namespace}
	dir := r.env.Files(map[string]string{"rename.yaml": b.recipe("Rename a field with no webhook", r.Group)})
	backup := filepath.Join(dir, "backup.yaml")
	r.env.Run(r.command("run", filepath.Join(dir, "rename.yaml"), "--backup", backup)).Want(t, 0)
	r.wantOnly("v2")
	b.same("the replicas", r.Stored()[1].Map("spec")["replicas"], "2")

	text, err := os.ReadFile(backup)
	b.must(err)
	saved, err := testenv.Parse(string(text))
	b.must(err)
	sizes := map[string]any{}
	for _, o := range saved {
		sizes[o.Name()] = o.Map("spec")["size"]
	}
	b.same("the sizes in the backup", sizes, "{w-0000: 1, w-0001: 2}")
}
