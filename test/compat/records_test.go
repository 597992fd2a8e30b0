// Package compat holds the program to its released self: it opens what the release stored, and keeps its public surface.
package compat

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestMain(m *testing.M) { kit.Main(m) }

// fixtures has, for each format, a folder for each state in which a release left a cluster. A README says how each came about.
const fixtures = root + "/internal/state/testdata"

const (
	oldGroup = "old.example.com"
	newGroup = "new.example.com"
)

// The control plane is private, since a replacement waits for the garbage collector.
func TestWhatTheReleaseStoredIsOpenedWhole(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	for _, group := range []string{oldGroup, newGroup} {
		env.Widgets(testenv.WidgetOptions{Group: group, NoWebhook: true})
	}
	tests := map[string]func(fixture){
		"format1/resume":            statusReadsTheLedgerAndRunResumes,
		"format1/undo":              undoRevertsFromTheJournal,
		"format1/backup":            theBackupReadsAndGrows,
		"format1/move-copied":       runFinishesAMove,
		"format1/move-deleting":     runFinishesAMove,
		"format1/recreate-deleting": runFinishesARecreate,
		"format1/recreate-gone":     runFinishesARecreate,
		"format2/journal":           undoTakesEveryVerbBack,
		"format2/move-killed":       runFinishesAMove,
		"format2/saved":             restoreTakesEveryVerbBack,
	}
	for name := range tests {
		newFixture(t, env, name).restore()
	}
	// The collector comes last, or it would let an original go before its children were there.
	env.Controllers(testenv.GarbageCollector)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, env, name))
		})
	}
}

// fixture is one folder of fixtures. Its objects and records are in a namespace of the same name.
type fixture struct {
	kit.Sandbox
	dir string
}

func newFixture(t *testing.T, env *testenv.Env, name string) fixture {
	env = &testenv.Env{Cluster: env.Cluster, T: t}
	return fixture{
		Sandbox: kit.Sandbox{Env: env, T: t, NS: path.Base(name), OldGroup: oldGroup, NewGroup: newGroup},
		dir:     filepath.Join(fixtures, name),
	}
}

func (f fixture) read(path string) string {
	f.T.Helper()
	text, err := os.ReadFile(path)
	f.Must(err)
	return string(text)
}

func (f fixture) parse(text string) []object.Object {
	f.T.Helper()
	objects, err := testenv.Parse(text)
	f.Must(err)
	if len(objects) == 0 {
		f.T.Fatalf("no objects in %q", text)
	}
	return objects
}

func (f fixture) objects(file string) []object.Object {
	f.T.Helper()
	return f.parse(f.read(filepath.Join(f.dir, file)))
}

// find returns the object in a file that has the apiVersion, the kind and the name of ref, or nil.
func (f fixture) find(file string, ref object.Object) object.Object {
	f.T.Helper()
	for _, o := range f.objects(file) {
		if o.APIVersion() == ref.APIVersion() && o.String() == ref.String() {
			return o
		}
	}
	return nil
}

// restore writes the objects and records straight into etcd. Records name objects by uid, and through the
// API server an object can be given neither a uid nor a deletionTimestamp.
func (f fixture) restore() {
	f.T.Helper()
	f.Create(testenv.Ref("v1", "Namespace", "", f.NS))
	for _, o := range slices.Concat(f.objects("objects.yaml"), f.objects("records.yaml")) {
		resource := strings.ToLower(o.Kind()) + "s"
		if o.Kind() == "Widget" {
			resource = object.Group(o.APIVersion()) + "/" + resource
		}
		_, err := f.Etcd().Put(f.T.Context(), path.Join("/registry", resource, f.NS, o.Name()), string(object.JSON(o)))
		f.Must(err)
		f.WantEqual("the uid of "+o.String(), f.Get(o).UID(), o.UID())
	}
}

// upgrade runs a command in the fixture's folder, with the flags that the release was given.
func (f fixture) upgrade(args ...string) testenv.Result {
	f.T.Helper()
	args = append(args, "--name=app", "--namespace="+f.NS, "--output=json")
	// A variable, since undo has no such flag.
	return f.Run(testenv.Command{Args: args, Dir: f.dir, Env: []string{"UPGRADE_OBJECT_NAMESPACE=" + f.NS}})
}

func (f fixture) wantNoSecrets() {
	f.T.Helper()
	f.WantEqual("the Secrets that are left", len(f.List("v1", "Secret", f.NS)), 0)
}

func statusReadsTheLedgerAndRunResumes(f fixture) {
	t := f.T
	// Under --strict, a step whose hash is no longer the recorded one fails the command.
	status := f.upgrade("status", "--strict").Want(t, 0).WantStates(t, "1:applied 2:applied 3:undone 4:failed 5:pending")
	status.WantCounts(t, 2, 2, 2, 0)
	f.WantEqual("when 2 finished", status.Migration(2).FinishedAt, f.ledgerEntry("2")["finishedAt"])
	f.WantEqual("the error of 4", status.Migration(4).Error, f.ledgerEntry("4")["error"])
	var states []report.State
	for _, step := range status.Migration(4).Steps {
		states = append(states, step.State)
	}
	f.WantYAML("the steps of 4", states, "[applied, failed, pending]")

	f.upgrade("run", "--param=note=another").Want(t, 3, "note")

	// No step that is done may run again, so this Widget shows which ones ran.
	late := f.Create(f.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: late}, spec: {size: 1, colour: green}}"))
	f.Patch(f.OldWidget("till"), "spec: {size: 2}")
	f.upgrade("run", "--param=note=resumed", "--strict").Want(t, 0).WantStates(t, "1:applied 2:applied 3:undone 4:applied 5:applied")
	f.WantYAML("the late Widget", f.Get(late)["spec"], "{size: 1, colour: green, paused: true, quota: 5}")
	f.WantYAML("an earlier Widget", f.Get(f.OldWidget("till"))["spec"], "{size: 2, color: red, note: resumed, paused: true, quota: 5}")

	recorded, now := f.find("records.yaml", f.ConfigMap("app-ledger")), f.Get(f.ConfigMap("app-ledger"))
	for _, key := range []string{"format", "since", "migration.1", "migration.2", "migration.3"} {
		f.WantEqual("the ledger's "+key, now.Text("data", key), recorded.Text("data", key))
	}
	f.WantEqual("the attempts at 4", f.Object(now.Text("data", "migration.4"))["attempts"], 2)
}

// ledgerEntry returns an entry as the release wrote it.
func (f fixture) ledgerEntry(version string) object.Object {
	f.T.Helper()
	return f.Object(f.find("records.yaml", f.ConfigMap("app-ledger")).Text("data", "migration."+version))
}

// The journal has three steps. Two change one field in turn, and the last has fields that the server implied.
func undoRevertsFromTheJournal(f fixture) {
	for _, before := range f.objects("before.yaml") {
		if object.Equal(f.Get(before)["spec"], before["spec"]) {
			f.T.Fatalf("%s has nothing to revert", before)
		}
	}
	f.upgrade("undo", "1", "--strict").Want(f.T, 0).WantStates(f.T, "1:undone")
	for _, before := range f.objects("before.yaml") {
		now := f.Get(before).Without(object.Keys("spec", "template", "metadata", "creationTimestamp")) // Older servers add a null.
		f.WantEqual("the spec of "+before.String(), now["spec"], before["spec"])
	}
	f.wantNoSecrets()
}

// content is what a backup keeps of an object.
func content(o object.Object) []any {
	return []any{o.APIVersion(), o.String(), o.Labels(), o.Map("metadata", "annotations"), o["spec"], o["data"]}
}

func theBackupReadsAndGrows(f fixture) {
	released := f.read(filepath.Join(f.dir, "backup.yaml"))
	file := filepath.Join(f.Files(map[string]string{"backup.yaml": released}), "backup.yaml")
	want := f.objects("before.yaml")
	wantSaved := func() {
		f.T.Helper()
		saved := f.parse(f.read(file))
		if len(saved) != len(want) {
			f.T.Fatalf("want %d objects in\n%s", len(want), f.read(file))
		}
		for i := range want {
			f.WantEqual("the saved "+want[i].String(), content(saved[i]), content(want[i]))
		}
	}
	wantSaved()

	want = append(want, f.Create(f.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: later}, data: {mode: old}}")))
	f.upgrade("run", "--backup", file, "--strict").Want(f.T, 0).WantStates(f.T, "1:applied 2:applied")
	wantSaved()
	if !strings.HasPrefix(f.read(file), released) {
		f.T.Errorf("what the release wrote has changed:\n%s", f.read(file))
	}

	f.Upgrade("restore", file).Want(f.T, 0)
	for _, o := range want {
		f.WantEqual("the restored "+o.String(), content(f.Get(o)), content(o))
		f.Delete(o)
	}

	// Scripts that apply a backup go on working.
	apply := []string{"apply", "--server-side", "--force-conflicts", "-f", file}
	f.Run(testenv.Command{Path: f.Tool("kubectl"), Args: apply}).Want(f.T, 0)
	for _, o := range want {
		f.WantEqual("the restored "+o.String(), content(f.Get(o)), content(o))
	}
}

// finish runs the migration that was killed while it replaced one of the Widgets cart and till.
func (f fixture) finish() {
	f.T.Helper()
	f.upgrade("run", "--strict").Want(f.T, 0, "finishing an interrupted replacement").WantStates(f.T, "1:applied")
	f.wantNoSecrets()
}

// wantReplaced wants a new object with this spec, and with all else that the original had before the migration.
func (f fixture) wantReplaced(now object.Object, spec object.Object) {
	f.T.Helper()
	original := f.find("before.yaml", f.OldWidget(now.Name()))
	if now.UID() == original.UID() || now.Terminating() {
		f.T.Errorf("%s was not replaced: %s", now, object.JSON(now))
	}
	f.WantEqual("the spec of "+now.String(), now["spec"], spec)
	f.WantEqual("the status of "+now.String(), now["status"], original["status"])
	for _, key := range []string{"labels", "annotations", "finalizers"} {
		f.WantEqual("the "+key+" of "+now.String(), now.Map("metadata")[key], original.Map("metadata")[key])
	}
	f.WantEqual("the managedFields of "+now.String(), kit.FieldOwners(now), kit.FieldOwners(original))
}

func runFinishesAMove(f fixture) {
	f.finish()
	for _, name := range []string{"cart", "till"} {
		f.WantGone(f.OldWidget(name))
		f.wantReplaced(f.Get(f.NewWidget(name)), f.Object("{size: 3, note: old}"))
	}
	copied := f.find("objects.yaml", f.NewWidget("cart"))
	if copied == nil {
		copied = f.find("objects.yaml", f.NewWidget("till"))
	}
	f.WantEqual("the uid of the release's copy", f.Get(copied).UID(), copied.UID())
	f.WantChildKept(f.find("before.yaml", f.ConfigMap("child")), kit.OwnedBy(f.Get(f.NewWidget("cart"))))
}

func runFinishesARecreate(f fixture) {
	f.finish()
	for _, name := range []string{"cart", "till"} {
		f.wantReplaced(f.Get(f.OldWidget(name)), f.Object("{size: 3, note: new}"))
	}
	f.WantChildKept(f.find("before.yaml", f.ConfigMap("child")), "null")
}

func undoTakesEveryVerbBack(f fixture) {
	f.upgrade("undo", "1", "--strict").Want(f.T, 0).WantStates(f.T, "1:undone")
	f.wantAsBefore()
	f.WantGone(f.ConfigMap("made"))
	f.WantGone(f.NewWidget("cart"))
	f.wantNoSecrets()
}

func restoreTakesEveryVerbBack(f fixture) {
	f.Run(testenv.Command{Args: []string{"restore", "backup.yaml"}, Dir: f.dir}).Want(f.T, 0)
	f.wantAsBefore()
}

func (f fixture) wantAsBefore() {
	f.T.Helper()
	cart, was := f.Get(f.OldWidget("cart")), f.find("before.yaml", f.OldWidget("cart"))
	for _, before := range f.objects("before.yaml") {
		now := f.Get(before)
		f.WantEqual(before.String(), append(content(now), now["status"]), append(content(before), before["status"]))
		managers := strings.ReplaceAll(strings.Join(kit.FieldOwners(before), "\n"), was.UID(), cart.UID())
		f.WantEqual("the managers of "+before.String(), strings.Join(kit.FieldOwners(now), "\n"), managers)
	}
	f.WantYAML("the child's owners", f.Get(f.ConfigMap("child")).List("metadata", "ownerReferences"), kit.OwnedBy(cart))
}
