package history

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestMigrationsRunInNumericOrder(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	w.Set(map[string]string{
		"9_nine.yaml": kit.Setting("note", "nine"), "10_ten.yaml": kit.Setting("note", "ten"), "20260101120000_stamp.yaml": kit.Setting("note", "stamp"),
	}).Run("run").Want(t, 0).WantStates(t, "9:applied 10:applied 20260101120000:applied")
	w.WantSpec(1, "note", "stamp")
}

func TestToStopsAtAVersion(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := kit.ThreeFields(w)
	set.Run("run", "--to", "2").Want(t, 0)
	set.Run("status").Want(t, 0).WantStates(t, "1:applied 2:applied 10:pending")
	w.WantSpec(1, "color", "two")
	w.WantSpec(1, "paused", nil)
	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 10:applied")
	w.WantSpec(1, "paused", true)
}

func TestBaselineCountsOnlyWhereThereIsNoLedger(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := kit.ThreeFields(w)
	set.Run("run", "--baseline", "1", "--to", "2").Want(t, 0)
	w.WantSpec(1, "note", "note 0")
	w.WantSpec(1, "color", "two")

	set.Run("run", "--baseline", "10").Want(t, 0).WantStates(t, "1:applied 2:applied 10:applied")
	w.WantSpec(1, "paused", true)
	w.WantSpec(1, "note", "note 0")
}

func TestABaselineThatCoversEverythingIsRecorded(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set, before := kit.ThreeFields(w), w.Revisions()
	set.Run("run", "--baseline", "10").Want(t, 0)
	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 10:applied")
	before.WantSame(t, w.Revisions())
}

func TestThePrePhaseRunsOnlyItsOwnMigrations(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{
		"0001_pre.yaml":    "phase: pre\n" + kit.Setting("note", "pre"),
		"0002_absent.yaml": "phase: pre\n" + strings.ReplaceAll(kit.Setting("note", "pre"), "$GROUP", "absent.$GROUP"),
		"0003_post.yaml":   kit.Setting("color", "post"),
	})
	set.Run("run", "--phase", "pre").Want(t, 0)
	w.WantSpec(1, "note", "pre")
	w.WantSpec(1, "color", nil)
	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 3:applied")
	w.WantSpec(1, "color", "post")
}

func TestThePrePhaseDoesNotOvertakeAPendingPostMigration(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_post.yaml": kit.Setting("note", "post"), "0002_pre.yaml": "phase: pre\n" + kit.Setting("note", "pre")})
	before := w.Revisions()
	kit.WantError(t, set.Run("run", "--phase", "pre").Want(t, 3), "0001_post")
	before.WantSame(t, w.Revisions())

	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied")
	w.WantSpec(1, "note", "pre")
}

func TestAPreMigrationThatFindsNothingAheadOfItsTurnRunsAgainInIt(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_note.yaml": kit.Setting("note", "one")})
	set.Run("run").Want(t, 0)
	set.Write("0002_color.yaml", kit.Setting("color", "old"))
	set.Write("0003_pre.yaml", "phase: pre\n"+kit.Editing(`set: {path: '.spec.color | select(. == "old")', value: new}`))
	set.Run("run", "--phase", "pre").Want(t, 0).WantFinding(t, report.Info, "postponed")
	set.Run("status").Want(t, 0).WantStates(t, "1:applied 2:pending 3:pending")
	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 3:applied")
	w.WantSpec(1, "color", "new")
}

func TestAFailedMigrationGoesOnWithAParamThatItsCorrectionAdds(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": "params: {note: a}\n" + kit.Setting("nope", `"${note}"`)})
	set.Run("run").Want(t, 3)
	set.Write("0001_a.yaml", "params: {note: a, more: b}\n"+kit.Setting("note", `"${note}${more}"`))
	set.Run("run").Want(t, 0)
	w.WantSpec(1, "note", "ab")
}

func TestTheLedgerKeepsNothingOfAParamOnceItsMigrationIsApplied(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_a.yaml": "params: {pin: null}\n" + kit.Setting("nope", `"${pin}"`)})
	recorded := func() object.Object { return env.Object(env.Get(set.Ledger()).Text("data", "migration.1")) }
	set.Run("run", "--param=pin=1234").Want(t, 3)
	if hash := recorded().Text("params", "pin"); hash == "" || hash == "1234" {
		t.Errorf("the failed migration has %q for its param, want a hash", hash)
	}
	set.Write("0001_a.yaml", "params: {pin: null}\n"+kit.Setting("note", `"${pin}"`))
	set.Run("run", "--param=pin=1234").Want(t, 0)
	kit.WantJSON(t, "the state and the params", []any{recorded()["state"], recorded()["params"]}, `["applied",null]`)
}

func TestObjectNamespaceWorksUnderRolesAloneAndWideningMakesMigrationsPending(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	outside := env.Create(w.Sample(0).With(object.Keys("metadata", "namespace"), env.Namespace()))
	set := kit.Recolor(w)
	set.Kubeconfig = env.User(
		testenv.Allow(set.Namespace, "", "configmaps", "get create update patch"),
		testenv.Allow(set.Namespace, "coordination.k8s.io", "leases", "get create update patch delete"),
		testenv.Allow(w.Namespace, w.Group, "widgets", "get list patch"),
	).Kubeconfig

	before := set.Revisions()
	kit.WantError(t, set.Run("run").Want(t, 3), "list", "widgets")
	before.WantSame(t, set.Revisions())

	set.Run("run", "--object-namespace", w.Namespace).Want(t, 0).WantCounts(t, 1, 2, 2, 0)
	set.Run("status", "--object-namespace", w.Namespace).Want(t, 0).WantStates(t, "1:applied")
	if color := env.Get(outside).Text("spec", "color"); color != "" {
		t.Errorf("a Widget outside the namespace got the color %q", color)
	}

	set.Kubeconfig = env.Kubeconfig
	set.Run("status").Want(t, 0).WantStates(t, "1:pending")
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(3, "color", "red")
}

func TestStorageRefusesUnderObjectNamespace(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	w.AddV2()
	before := w.Revisions()
	kit.WantError(t, w.Set(map[string]string{"0001_store.yaml": kit.StoreV2}).Run("run", "--object-namespace", w.Namespace).Want(t, 3), "--object-namespace")
	before.WantSame(t, w.Revisions())
}

func TestStatusWritesNothingAndExitCodeFailsOnPending(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.ThreeFields(w)
	proxy := kit.Proxied(env, set)
	set.Run("status").Want(t, 0).WantStates(t, "1:pending 2:pending 10:pending")
	set.Run("status", "--exit-code").Want(t, 3)
	if writes := proxy.Writes(); len(writes) > 0 {
		t.Errorf("status sent %v", writes)
	}
	set.Run("run").Want(t, 0)
	set.Run("status", "--exit-code").Want(t, 0)
	set.Run("status", "-o", "text").Want(t, 0, "paused", "applied")
}

func TestMarkEditsTheLedgerAndNoObject(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set, before := kit.ThreeFields(w), w.Revisions()
	set.Run("mark", "applied", "1", "0010").Want(t, 0)
	set.Run("status").Want(t, 0).WantStates(t, "1:applied 2:pending 10:applied")
	before.WantSame(t, w.Revisions())
	kit.WantUnlocked(t, env, set)

	set.Run("run").Want(t, 0)
	w.WantSpec(1, "note", "note 0")
	set.Run("mark", "pending", "1").Want(t, 0)
	set.Run("run").Want(t, 0).WantStates(t, "1:applied 2:applied 10:applied")
	w.WantSpec(1, "note", "one")

	all := set.Revisions()
	set.Run("mark", "applied", "7").Want(t, 4, "7")
	set.Run("mark", "done", "1").Want(t, 4, "applied")
	set.Run("mark", "applied").Want(t, 4)
	all.WantSame(t, set.Revisions())
}

func TestAnAlteredHistoryWarnsAndDoesNotFail(t *testing.T) {
	t.Parallel()
	applied := func(t *testing.T) (*testenv.Widgets, *testenv.Set) {
		_, w := kit.WithWidgets(t, 1)
		set := kit.ThreeFields(w)
		set.Run("run").Want(t, 0)
		return w, set
	}
	t.Run("layout and comments do not count", func(t *testing.T) {
		_, set := applied(t)
		set.Write("0001_note.yaml", "# A comment.\nsteps: [{edit: [{set: {value: 'one', path: .spec.note}}], match: {kind: Widget, apiVersion: $GROUP/v1}}]\n")
		set.Run("run", "--strict").Want(t, 0).WantStates(t, "1:applied 2:applied 10:applied")
	})
	t.Run("a changed migration", func(t *testing.T) {
		_, set := applied(t)
		set.Write("0001_note.yaml", kit.Setting("note", "changed"))
		before := set.Revisions()
		set.Run("run").Want(t, 0).WantFinding(t, report.Warning, "0001_note")
		set.Run("run", "--strict").Want(t, 3)
		set.Run("status").Want(t, 0).WantStates(t, "1:changed 2:applied 10:applied")
		before.WantSame(t, set.Revisions())
	})
	t.Run("a new migration below the highest", func(t *testing.T) {
		w, set := applied(t)
		set.Write("0005_late.yaml", kit.Setting("note", "late"))
		set.Run("run").Want(t, 0).WantFinding(t, report.Warning, "0005_late").WantStates(t, "1:applied 2:applied 5:applied 10:applied")
		w.WantSpec(1, "note", "late")
	})
	t.Run("a rollback", func(t *testing.T) {
		_, set := applied(t)
		set.Remove("0010_paused.yaml")
		set.Write("0003_new.yaml", kit.Setting("note", "new"))
		set.Run("run").Want(t, 0).WantFinding(t, report.Warning, "10")
		set.Run("status").Want(t, 0).WantStates(t, "1:applied 2:applied 3:applied 10:unknown")
	})
}

func TestAnOldMigrationPassesOnANewInstallAndRefusesOneWithObjects(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	w.AddV2()
	env.PatchStatus(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", w.CRDName), "status: {storedVersions: [v2]}")
	w.RemoveV1()
	kit.Recolor(w).Run("run").Want(t, 0).WantStates(t, "1:applied")

	w.Create("v2", "cart", "colour: red")
	before := w.Revisions()
	kit.WantError(t, kit.Recolor(w).Run("run").Want(t, 3), "v1", "release")
	before.WantSame(t, w.Revisions())
}
