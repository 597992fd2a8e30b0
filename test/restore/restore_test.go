// Package restore tests `restore`, and `undo` of the verbs that create and delete, under a garbage collector.
package restore

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestMain(m *testing.M) { kit.Main(m) }

// wayBack runs a migration, and returns the command that takes it back.
type wayBack func(b kit.Sandbox, steps string) testenv.Command

func byRestore(b kit.Sandbox, steps string) testenv.Command {
	set, backup := b.Set(map[string]string{"0001_a.yaml": b.Expand(steps)}), filepath.Join(b.T.TempDir(), "backup.yaml")
	set.Run("run", "--backup", backup).Want(b.T, 0)
	return testenv.Command{Args: []string{"restore", backup, "-o", "json", "--lock-ttl=2s"}}
}

func byUndo(b kit.Sandbox, steps string) testenv.Command {
	set, _ := b.Migration("undo: true\n" + steps)
	set.Run("run").Want(b.T, 0)
	set.Kubeconfig = ""
	return set.Command("undo", "1", "--lock-ttl=2s")
}

func TestTheWayBack(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	b := kit.Sandbox{Env: env, T: t, OldGroup: "old.example.com", NewGroup: "new.example.com"}
	env.Widgets(testenv.WidgetOptions{Group: b.OldGroup, NoWebhook: true})
	env.Widgets(testenv.WidgetOptions{Group: b.NewGroup, NoWebhook: true})
	env.Controllers(testenv.GarbageCollector)
	for name, test := range map[string]func(kit.Sandbox, wayBack){
		"an edit":                      anEdit,
		"a deleted family":             aDeletedFamily,
		"a delete, killed":             aDeleteWithAKillAtEachWrite,
		"a recreate between two edits": aRecreate,
		"a move":                       aMove,
		"an owner that is gone":        anOwnerThatIsGone,
		"a Job":                        aJob,
		"a bound claim":                aBoundClaim,
	} {
		t.Run("restore of "+name, func(t *testing.T) { test(b.Within(t), byRestore) })
		t.Run("undo of "+name, func(t *testing.T) { test(b.Within(t), byUndo) })
	}
	t.Run("undo deletes what was created", func(t *testing.T) { undoDeletesWhatWasCreated(b.Within(t)) })
	t.Run("undo passes over another of the name", func(t *testing.T) { undoPassesOverAnother(b.Within(t)) })
	t.Run("undo of two migrations in turn", func(t *testing.T) { undoTwoInTurn(b.Within(t)) })
	t.Run("restore keeps a volume bound", func(t *testing.T) { restoreKeepsAVolumeBound(b.Within(t)) })
	t.Run("restore refuses a void token", func(t *testing.T) { restoreRefusesAVoidToken(b.Within(t)) })
	t.Run("undo keeps what others did", func(t *testing.T) { undoKeepsWhatOthersDid(b.Within(t)) })
}

// lived creates a Widget as a cluster has it: applied by one manager, with a status from another.
func lived(b kit.Sandbox, name string) object.Object {
	return b.PatchStatus(b.Apply("gitops", b.Parse("{apiVersion: $OLD/v1, kind: Widget, metadata: {name: %s, labels: {a: b}}, spec: {size: 3, note: old}}", name)), "status: {phase: Ready}")
}

func childOf(b kit.Sandbox, owner object.Object) object.Object {
	return b.Apply("operator", b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: child, ownerReferences: %s}, data: {k: v}}", kit.OwnedBy(owner)))
}

func wantBack(b kit.Sandbox, before object.Object) object.Object {
	b.T.Helper()
	now := b.Get(before)
	content := func(o object.Object) object.Object {
		return o.Unassigned().Without(object.Keys("metadata", "managedFields")).Without(object.Keys("metadata", "ownerReferences"))
	}
	b.WantEqual(before.String(), content(now), content(before))
	owners := strings.Join(kit.FieldOwners(before), "\n")
	for i, owner := range before.Owners() {
		owners = strings.ReplaceAll(owners, owner.Text("uid"), now.Owners()[i].Text("uid"))
	}
	b.WantEqual("the managers of "+before.String(), strings.Join(kit.FieldOwners(now), "\n"), owners)
	return now
}

func wantFamilyBack(b kit.Sandbox, owner, child object.Object) {
	b.T.Helper()
	b.WantYAML("the child's owners", wantBack(b, child).List("metadata", "ownerReferences"), kit.OwnedBy(wantBack(b, owner)))
}

const matchConfigMaps = "  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NS}\n    "

func anEdit(b kit.Sandbox, back wayBack) {
	before := lived(b, "a")
	command := back(b, kit.MatchOld+"edit: [set: {path: .spec.note, value: new}, set: {path: .spec.color, value: red}]\n")
	b.Run(command).Want(b.T, 0)
	now := wantBack(b, before)
	b.Run(command).Want(b.T, 0)
	b.WantUntouched(now)
}

// The owner goes in an earlier step than its child, and comes back first all the same.
func aDeletedFamily(b kit.Sandbox, back wayBack) {
	owner := lived(b, "a")
	keeper := b.Create(b.Parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: keeper}}"))
	child := childOf(b, owner)
	grandchild := b.Create(b.Parse("{apiVersion: v1, kind: Service, metadata: {name: headless, ownerReferences: %s}, spec: {clusterIP: None}}", kit.OwnedBy(child)))
	command := back(b, "steps:\n  - match: {apiVersion: v1, kind: Service, namespace: $NS}\n    delete: {}\n"+matchConfigMaps+"delete: {}\n"+
		strings.TrimPrefix(kit.MatchOld, "steps:\n")+"delete: {}\n")
	b.Run(command).Want(b.T, 0)
	wantFamilyBack(b, owner, child)
	wantFamilyBack(b, child, grandchild)
	b.WantUntouched(keeper)
}

func aDeleteWithAKillAtEachWrite(b kit.Sandbox, back wayBack) {
	owner := lived(b, "a")
	child := childOf(b, owner)
	command, proxy := back(b, "steps:\n"+matchConfigMaps+"delete: {}\n"+strings.TrimPrefix(kit.MatchOld, "steps:\n")+"delete: {}\n"), b.Proxy()
	command.Kubeconfig = proxy.Kubeconfig
	kills := 0
	for ; kills < 20; kills++ {
		var killed atomic.Bool
		started := make(chan *testenv.Process, 1)
		proxy.Hook(func(r testenv.Request) testenv.Action {
			if !r.Writes() || !strings.Contains(r.Path, b.NS) || killed.Swap(true) {
				return testenv.Action{}
			}
			return testenv.Action{After: func() { (<-started).Kill() }}
		})
		process := b.Start(command)
		started <- process
		if result := process.Wait(); !killed.Load() {
			result.Want(b.T, 0)
			break
		}
	}
	b.WantEqual("the number of writes", kills, 5)
	wantFamilyBack(b, owner, child)
}

func aRecreate(b kit.Sandbox, back wayBack) {
	before := b.Apply("gitops", b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, labels: {a: old}}, immutable: true, data: {mode: old}}"))
	command := back(b, "steps:\n"+matchConfigMaps+"edit: [set: {path: .metadata.labels.a, value: new}]\n"+
		matchConfigMaps+"recreate: {edit: [set: {path: .data.mode, value: new}]}\n"+matchConfigMaps+"edit: [set: {path: .metadata.labels.b, value: new}]\n")
	b.Run(command).Want(b.T, 0)
	wantBack(b, before)
}

func aMove(b kit.Sandbox, back wayBack) {
	owner := b.Patch(lived(b, "a"), "metadata: {finalizers: [example.com/cleanup]}")
	child := childOf(b, owner)
	command := back(b, kit.MatchOld+"move: {apiVersion: $NEW/v1, kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}], edit: [rename: {from: .spec.note, to: .spec.color}]}\n")
	result := b.Run(command).Want(b.T, 0)
	wantFamilyBack(b, owner, child)
	b.WantEqual("the child's uid", b.Get(child).UID(), child.UID())
	if command.Args[0] == "undo" {
		b.WantGone(b.NewWidget("a"))
	} else {
		result.WantFinding(b.T, report.Warning, "copy-kept")
	}
}

func anOwnerThatIsGone(b kit.Sandbox, back wayBack) {
	owner := lived(b, "a")
	child := childOf(b, owner)
	other := b.Apply("gitops", b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {k: v}}"))
	command := back(b, "steps:\n"+matchConfigMaps+"delete: {}\n")
	b.Delete(owner)
	b.Run(command).Want(b.T, 3, "its owner, Widget a, is gone")
	b.WantGone(child)
	wantBack(b, other)
	owner = lived(b, "a")
	b.Run(command).Want(b.T, 0)
	wantFamilyBack(b, owner, child)
}

func undoDeletesWhatWasCreated(b kit.Sandbox) {
	for _, name := range []string{"a", "b", "c"} {
		lived(b, name)
	}
	theirs := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {size: '3'}}"))
	command := byUndo(b, kit.MatchOld+`create: {kinds: [{apiVersion: v1, kind: ConfigMap}], jq: '{apiVersion: "v1", kind: "ConfigMap", metadata: (.metadata | {name, namespace}), data: {size: "3"}}'}`)
	used := b.Patch(b.ConfigMap("b"), "data: {more: mine}")
	b.Run(command).Want(b.T, 0).WantFinding(b.T, report.Warning, "changed-since", used.String())
	b.WantGone(b.ConfigMap("a"))
	b.WantUntouched(used)
	b.WantUntouched(theirs)
}

func aJob(b kit.Sandbox, back wayBack) {
	job := b.Apply("gitops", b.Parse("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}"))
	command := back(b, "steps:\n  - match: {apiVersion: batch/v1, kind: Job, namespace: $NS}\n    delete: {}\n")
	if command.Args[0] == "restore" {
		b.Upgrade(append(command.Args, "--dry-run")...).Want(b.T, 0)
	}
	b.Run(command).Want(b.T, 0)
	now := b.Get(job)
	b.Run(command).Want(b.T, 0)
	b.WantUntouched(now)
}

func aBoundClaim(b kit.Sandbox, back wayBack) {
	claim := b.Create(b.Parse(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
spec: {volumeName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`))
	claim = b.Patch(claim, "metadata: {finalizers: []}")
	volume := b.Create(b.Object(b.Expand(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
hostPath: {path: /data}, claimRef: {namespace: $NS, name: data, uid: "` + claim.UID() + `"}}}`)))
	command := back(b, "steps:\n  - match: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: $NS}\n    delete: {}\n")
	b.Run(command).Want(b.T, 3, "kubectl patch pv "+b.NS)
	b.WantGone(claim)
	b.Patch(volume, "spec: {claimRef: {uid: null}}")
	b.Run(command).Want(b.T, 0)
	b.WantEqual("whether it says that it is bound", b.Get(claim).Text("metadata", "annotations", "pv.kubernetes.io/bind-completed"), "")
}

func undoTwoInTurn(b kit.Sandbox) {
	before := lived(b, "a")
	set := b.Set(map[string]string{
		"0001_move.yaml":     b.Expand("undo: true\n" + kit.MatchOld + "move: {apiVersion: $NEW/v1, kind: Widget}\n"),
		"0002_recreate.yaml": b.Expand("undo: true\nsteps: [{match: {apiVersion: $NEW/v1, kind: Widget, namespace: $NS}, recreate: {edit: [set: {path: .spec.note, value: new}]}}]"),
	})
	set.Run("run").Want(b.T, 0)
	set.Run("undo", "2", "--strict").Want(b.T, 0)
	set.Run("undo", "1", "--strict").Want(b.T, 0)
	wantBack(b, before)
}

func restoreKeepsAVolumeBound(b kit.Sandbox) {
	volume := b.Create(b.Object(b.Expand("{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}")))
	command := byRestore(b, "steps: [{match: {apiVersion: v1, kind: PersistentVolume, name: $NS}, edit: [set: {path: .metadata.labels.a, value: b}]}]")
	bound := b.Patch(volume, "spec: {claimRef: {namespace: a, name: b, uid: c}}")
	b.Run(command).Want(b.T, 0)
	b.WantEqual("the labels and the spec", []any{b.Get(volume).Map("metadata")["labels"], b.Get(volume)["spec"]}, []any{nil, bound["spec"]})
}

func restoreRefusesAVoidToken(b kit.Sandbox) {
	account := b.Create(b.Parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}"))
	token := b.Create(b.Parse(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot, kubernetes.io/service-account.uid: "%s"}}}`, account.UID()))
	command := byRestore(b, `steps:
  - {match: {apiVersion: v1, kind: Secret, namespace: $NS, name: robot}, delete: {}}
  - {match: {apiVersion: v1, kind: ServiceAccount, namespace: $NS, name: robot}, delete: {}}
`)
	b.Run(command).Want(b.T, 3, "Create a new token")
	b.WantGone(token)
	wantBack(b, account)
}

func undoPassesOverAnother(b kit.Sandbox) {
	lived(b, "a")
	lived(b, "b")
	command := byUndo(b, kit.MatchOld+`create: {kinds: [{apiVersion: v1, kind: ServiceAccount}], jq: '{apiVersion: "v1", kind: "ServiceAccount", metadata: (.metadata | {name, namespace})}'}`+
		strings.TrimPrefix(kit.MatchOld, "steps:")+"move: {apiVersion: $NEW/v1, kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}]}\n")
	var theirs []object.Object
	for _, obj := range []object.Object{b.Parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"), b.Parse("{apiVersion: $NEW/v1, kind: Widget, metadata: {name: a}, spec: {size: 9}}")} {
		b.Delete(obj)
		theirs = append(theirs, b.Create(obj))
	}
	late := childOf(b, b.Get(b.NewWidget("b")))
	b.Run(command).Want(b.T, 0).WantFinding(b.T, report.Warning, "changed-since", "seems to be another")
	for _, obj := range theirs {
		b.WantUntouched(obj)
	}
	b.WantGone(b.Parse("{apiVersion: v1, kind: ServiceAccount, metadata: {name: b}}"))
	b.WantYAML("the owners of a child that came later", b.Get(late).List("metadata", "ownerReferences"), kit.OwnedBy(b.Get(b.OldWidget("b"))))
}

func undoKeepsWhatOthersDid(b kit.Sandbox) {
	lived(b, "a")
	lived(b, "b")
	b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: again}, data: {k: old}}"))
	command := byUndo(b, kit.MatchOld+"move: {apiVersion: $NEW/v1, kind: Widget, edit: [set: {path: .spec.note, value: new}]}\n"+matchConfigMaps+"delete: {}\n")
	b.Patch(b.NewWidget("a"), "spec: {size: 4}")
	b.Delete(b.NewWidget("b"))
	again := b.Create(b.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: again}, data: {k: new}}"))
	b.Run(command).Want(b.T, 0).WantFinding(b.T, report.Warning, "changed-since", again.String())
	b.WantYAML("the spec", b.Get(b.OldWidget("a"))["spec"], "{size: 4, note: old}")
	b.WantGone(b.OldWidget("b"))
	b.WantUntouched(again)
}

func TestWhatNoLongerFitsIsLeftUntilTheCRDGoesBack(t *testing.T) {
	r := kit.OldRelease(t, kit.ForgottenWebhook, 2)
	before, backup := r.Stored(), filepath.Join(t.TempDir(), "backup.yaml")
	r.AddV2()
	r.Migration(kit.Editing("set: {path: .apiVersion, value: $GROUP/v2}", "rename: {from: .spec.size, to: .spec.replicas}")).Run("run", "--backup", backup).Want(t, 0)
	revisions := r.Revisions()
	r.Env.Upgrade("restore", backup).Want(t, 3, ".spec.size", "upgrade apply")
	revisions.WantSame(t, r.Revisions())

	old := r.CRD()
	old.APIVersion, old.Kind, old.Spec.Versions = "apiextensions.k8s.io/v1", "CustomResourceDefinition", old.Spec.Versions[:1]
	old.Spec.Versions[0].Storage = true
	command := r.Command("apply", "-", "--ignore=.spec.replicas")
	command.Stdin = string(object.JSON(old))
	r.Env.Run(command).Want(t, 0)
	revisions = r.Revisions()
	r.Env.Upgrade("restore", backup, "--dry-run").Want(t, 0, "Nothing was written")
	revisions.WantSame(t, r.Revisions())
	r.Env.Upgrade("restore", backup).Want(t, 0)
	r.WantIntact(before)
}
