package history

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// undoable has steps that build on each other, so that the order of reverting them matters.
var undoable = map[string]string{"0001_tidy.yaml": "undo: true\nsteps:\n" +
	kit.EditStep(kit.RenameColour, "set: {path: .spec.note, value: first}", "remove: .metadata.labels", "remove: .spec.config.emptyDir",
		"default: {path: .spec.listeners, value: [{name: web}]}") +
	kit.EditStep("rename: {from: .spec.color, to: .spec.config.color}", "set: {path: .spec.note, value: second}", "default: {path: '.spec.listeners[].port', value: 80}") +
	kit.EditStep("set: {path: .status.phase, value: Tidy}")}

// killAtWrite kills a command while a write to a Widget is on its way, which then lands or not.
func killAtWrite(t *testing.T, env *testenv.Env, set *testenv.Set, pass int32, verb string, args ...string) {
	t.Helper()
	killed := *set
	proxy := kit.Proxied(env, &killed)
	held, release := kit.HoldWrites(t, proxy, pass)
	process := killed.Start(verb, append(args, "--lock-ttl=2s")...)
	kit.AwaitDuring(t, process, held)
	process.Kill()
	release()
}

func TestUndoRestoresEveryObjectWithNoFilesAndRunLeavesItUndone(t *testing.T) {
	env, w := kit.WithWidgets(t, 20)
	env.Patch(w.Ref("v1", "w-0001"), "spec: {quota: 9007199254740993, config: {kept: false, emptyDir: {}}, listeners: [{name: a, port: 1}, {name: b}]}")
	env.PatchStatus(w.Ref("v1", "w-0002"), "status: {phase: Old}")
	original, set := kit.Content(w), w.Set(undoable)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 60, 60, 0)

	bare := *set
	bare.Dir = filepath.Join(t.TempDir(), "absent")
	kit.WantUndone(t, env, w, &bare, original)

	before := w.Revisions()
	set.Run("run", "--strict").Want(t, 0).WantStates(t, "1:undone").WantFinding(t, report.Info, "mark pending 1")
	set.Run("undo", "1").Want(t, 0).WantStates(t, "1:undone")
	before.WantSame(t, w.Revisions())

	set.Run("mark", "pending", "1").Want(t, 0)
	set.Run("run").Want(t, 0).WantCounts(t, 1, 60, 60, 0)
	kit.WantUndone(t, env, w, set, original)
}

func TestUndoRestoresEveryObjectAfterKills(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]func(*testing.T, *testenv.Env, *testenv.Set){
		"in a run": func(t *testing.T, env *testenv.Env, set *testenv.Set) { killAtWrite(t, env, set, 15, "run") },
		"in a run that is resumed": func(t *testing.T, env *testenv.Env, set *testenv.Set) {
			killAtWrite(t, env, set, 15, "run")
			set.Run("run").Want(t, 0)
		},
		"in the last step of an undo": func(t *testing.T, env *testenv.Env, set *testenv.Set) {
			set.Run("run").Want(t, 0)
			killAtWrite(t, env, set, 25, "undo", "1")
			set.Run("status").Want(t, 0, "upgrade undo 1").WantStates(t, "1:failed")
		},
		"in an undo that a run then overrides": func(t *testing.T, env *testenv.Env, set *testenv.Set) {
			set.Run("run").Want(t, 0)
			killAtWrite(t, env, set, 25, "undo", "1")
			set.Run("run").Want(t, 0).WantStates(t, "1:applied")
		},
	} {
		t.Run(name, func(t *testing.T) {
			env, w := kit.WithWidgets(t, 10)
			original, set := kit.Content(w), w.Set(undoable)
			history(t, env, set)
			kit.WantUndone(t, env, w, set, original)
		})
	}
}

func TestUndoGoesBackPastAStepThatWasCorrectedBetweenAttempts(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	original := kit.Content(w)
	set := w.Set(map[string]string{"0001_a.yaml": "undo: true\n" + kit.Editing(`jq: .spec.note = if .spec.size == 3 then error("no") else "wrong" end`)})
	set.Run("run").Want(t, 3).WantCounts(t, 1, 3, 2, 1)
	set.Write("0001_a.yaml", "undo: true\n"+kit.Setting("note", "right"))
	set.Run("run").Want(t, 0)
	kit.WantUndone(t, env, w, set, original)
}

func TestUndoLeavesAndReportsWhatSomeoneChangedSince(t *testing.T) {
	env, w := kit.WithWidgets(t, 4)
	set := w.Set(map[string]string{"0001_a.yaml": "undo: true\n" + kit.Editing("set: {path: .spec.note, value: new}", "set: {path: .spec.config.a, value: 1}")})
	set.Run("run").Want(t, 0)
	env.Patch(w.Ref("v1", "w-0000"), "spec: {note: mine}")
	env.Patch(w.Ref("v1", "w-0001"), "spec: {size: 9, config: {b: 2}}")
	env.Delete(w.Ref("v1", "w-0002"))
	env.Delete(w.Ref("v1", "w-0003"))
	w.Create("v1", "w-0003", "{note: new}") // Another object of the same name.

	result := set.Run("undo", "1").Want(t, 0).WantCounts(t, 1, 2, 2, 0).WantFinding(t, report.Warning, "changed-since", "w-0000", ".spec.note")
	var specs []any
	for _, o := range w.Stored() {
		specs = append(specs, o["spec"])
	}
	kit.WantJSON(t, "specs", specs, `[{"colour":"red","note":"mine","size":1},{"colour":"red","config":{"b":2},"note":"note 1","size":9},{"note":"new"}]`)
	if len(result.Report.Findings) != 1 {
		t.Errorf("want one finding: %s", result)
	}
}

func TestAnUndoThatIsRefusedKeepsItsJournalAndGoesOnLater(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	original, set := kit.Content(w), w.Set(undoable)
	set.Run("run").Want(t, 0)
	admitter := env.Validate(w.Rule(), func(a testenv.Admission) error {
		if a.Object.Name() == "w-0001" && a.Object.Text("spec", "colour") != "" {
			return errors.New("colour is no longer allowed")
		}
		return nil
	})
	kit.WantError(t, set.Run("undo", "1").Want(t, 3).WantStates(t, "1:failed"), "step 1 of migration 1", "w-0001", "no longer allowed")
	if err := admitter.Remove(t.Context()); err != nil {
		t.Fatal(err)
	}
	kit.WantUndone(t, env, w, set, original)
}

func TestUndoIsNoSuccessWithoutAWholeJournal(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	set := w.Set(map[string]string{"0001_a.yaml": kit.Setting("note", "a"), "0002_b.yaml": "undo: true\n" + kit.Setting("note", "b")})
	kit.WantError(t, set.Run("undo", "2").Want(t, 3), "has not run")
	set.Run("run").Want(t, 0)
	kit.WantError(t, set.Run("undo", "1").Want(t, 3), "undo: true")
	env.Delete(testenv.Ref("v1", "Secret", set.Namespace, "app-journal-2-0"))
	kit.WantError(t, set.Run("undo", "2").Want(t, 3).WantStates(t, "2:applied"), "journal is gone", "app-journal-2-")

	late := kit.Editing(`jq: .spec.note = if .spec.paused then error("no") else "c" end`)
	env.Patch(w.Ref("v1", "w-0001"), "spec: {paused: true}")
	set.Write("0003_c.yaml", late)
	set.Run("run").Want(t, 3)
	env.Patch(w.Ref("v1", "w-0001"), "spec: {paused: false}")
	set.Write("0003_c.yaml", "undo: true\n"+late)
	set.Run("run").Want(t, 0)
	set.Run("undo", "3").Want(t, 3).WantFinding(t, report.Error, "partial-journal", "1 of its 2 changes")
}

func TestAFullJournalStopsTheRunBeforeAWriteThatItCannotUndo(t *testing.T) {
	const widgets = 6
	env, w := kit.WithWidgets(t, 0)
	noise := rand.NewChaCha8([32]byte{})
	for i := range widgets {
		note := make([]byte, 250<<10) // It does not compress, so each fills a part.
		_, _ = noise.Read(note)
		env.Create(w.Sample(i).With(object.Keys("spec", "note"), base64.StdEncoding.EncodeToString(note)))
	}
	original, set := kit.Content(w), w.Set(map[string]string{"0001_a.yaml": "undo: true\n" + kit.Editing("remove: .spec.note")})
	var nothing bytes.Buffer
	if err := gzip.NewWriter(&nothing).Close(); err != nil {
		t.Fatal(err)
	}
	// All but the last parts are taken already.
	env.CreateMany(62, func(i int) object.Object {
		return testenv.Ref("v1", "Secret", set.Namespace, fmt.Sprint("app-journal-1-", i)).
			With(object.Keys("data"), map[string]any{"format": "MQ==", "record.gz": base64.StdEncoding.EncodeToString(nothing.Bytes())})
	})
	kit.WantError(t, set.Run("run", "--concurrency=1").Want(t, 3), "journal is full", "upgrade undo 1", "--backup")
	if kept := strings.Count(kit.Content(w), `"note":`); kept == 0 || kept == widgets {
		t.Fatalf("want the run to stop midway, but %d of %d Widgets have their note", kept, widgets)
	}
	kit.WantUndone(t, env, w, set, original)
}

func TestKubectlPutsABackupBack(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	env.Patch(w.Ref("v1", "w-0001"), `spec: {quota: 9007199254740993, note: "on\n---\n 010 ", config: {"y": "1e3", "1": "no"}}`)
	env.Create(env.Object(w.Expand("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: $NAMESPACE}, data: {a: Yg==}}")))
	content := func() (specs []any) {
		for _, o := range append(w.Stored(), env.List("v1", "Secret", w.Namespace)...) {
			specs = append(specs, o.Name(), o.Labels(), o["spec"], o["data"])
		}
		return specs
	}
	original := string(object.JSON(content()))
	set := w.Set(map[string]string{"0001_a.yaml": "steps:\n" + kit.EditStep("set: {path: .spec.note, value: new}", "remove: .spec.config") +
		kit.EditStep("remove: .spec.colour", "remove: .metadata.labels") +
		"  - match: {apiVersion: $GROUP/v1, kind: Widget, name: w-0002}\n    delete: {}\n" +
		"  - match: {apiVersion: v1, kind: Secret, namespace: $NAMESPACE}\n    delete: {}\n"})
	dir := env.Files(map[string]string{"old.yaml": "# kept"})
	fresh, old := filepath.Join(dir, "fresh.yaml"), filepath.Join(dir, "old.yaml")
	kubectl := func(args ...string) {
		t.Helper()
		env.Run(testenv.Command{Path: env.Tool("kubectl"), Args: args}).Want(t, 0)
		kit.WantJSON(t, "after kubectl "+args[0], content(), original)
	}

	before := w.Revisions()
	kit.WantError(t, set.Run("run", "--backup", filepath.Join(dir, "absent", "a.yaml")).Want(t, 4), "--backup")
	before.WantSame(t, w.Revisions())
	set.Run("run", "--backup", fresh).Want(t, 0)
	kubectl("apply", "-f", fresh)

	// Apply merges, so it takes a replace to remove what a migration added.
	set.Write("0002_b.yaml", kit.Editing(kit.RenameColour))
	set.Run("run", "--backup", old).Want(t, 0)
	kubectl("replace", "-f", old)

	for path, start := range map[string]string{fresh: "---\n", old: "# kept\n---\n"} {
		info, statErr := os.Stat(path)
		data, err := os.ReadFile(path)
		if err = errors.Join(err, statErr); err != nil {
			t.Fatal(err)
		}
		if info.Mode().Perm() != 0o600 || !strings.HasPrefix(string(data), start) {
			t.Errorf("%s has mode %v and holds\n%s", path, info.Mode(), data)
		}
	}
}

func TestABackupHasWhatWasThereWhenTheWriteLanded(t *testing.T) {
	shared, _ := kit.NewSandbox(t, 0)
	for name, verb := range map[string]string{"delete": "delete: {}", "edit": "edit: [remove: .data.mode]"} {
		t.Run(name, func(t *testing.T) {
			b := shared.Within(t)
			settings := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: old}}"))
			set, proxy := b.Migration("steps:\n  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS}\n    " + verb + "\n")
			b.BeforeFirst(proxy, func(r testenv.Request) bool { return r.Writes() && strings.HasSuffix(r.Path, "/settings") }, func() error {
				_, err := b.Cluster.Patch(t.Context(), settings, "data: {mode: late}")
				return err
			})
			file := filepath.Join(t.TempDir(), "backup.yaml")
			set.Run("run", "--backup", file).Want(t, 0)
			b.Run(testenv.Command{Path: b.Tool("kubectl"), Args: []string{"apply", "-f", file}}).Want(t, 0)
			b.WantYAML("the data", b.Get(settings)["data"], "{mode: late}")
		})
	}
}

func TestABackupBringsAJobBackAndSaysWhatItLacks(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	job := b.Create(b.Parse("{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}"))
	set := w.Set(map[string]string{"0001_a.yaml": `steps:
  - match: {apiVersion: batch/v1, kind: Job, namespace: $NAMESPACE}
    delete: {}
  - match: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: $CRD}
    delete: {withContents: true}
`})
	edited, file := filepath.Join(t.TempDir(), "edited.yaml"), filepath.Join(t.TempDir(), "backup.yaml")
	w.Set(map[string]string{"0001_a.yaml": "steps: [{match: {apiVersion: batch/v1, kind: Job, namespace: $NAMESPACE}, edit: [set: {path: .spec.suspend, value: true}]}]"}).
		Run("run", "--backup", edited).Want(t, 0)
	b.Run(testenv.Command{Path: b.Tool("kubectl"), Args: []string{"replace", "-f", edited}}).Want(t, 0)
	set.Run("run", "--backup", file).Want(t, 0).WantFinding(t, report.Warning, "contents-not-saved", w.CRDName)
	b.WantGone(job)
	text, err := os.ReadFile(file)
	b.Must(err)
	saved, err := testenv.Parse(string(text))
	b.Must(err)
	b.WantEqual("the containers", b.Create(saved[0]).List("spec", "template", "spec", "containers"), job.List("spec", "template", "spec", "containers"))
}
