package apply

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestForwardAndBackThroughAWebhook(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	r.Env.Apply("gitops", r.Sample(2))
	before, next, old := r.Stored(), manifest(r, false, "v1", "v2"), manifest(r, false, "v1")
	writesNothing(r, func() { apply(r, next, "--dry-run").Want(t, 0, `"action": "storage"`) })
	apply(r, next).Want(t, 0)
	r.WantMigrated(before)
	writesNothing(r, func() { apply(r, next).Want(t, 0) })

	apply(r, old).Want(t, 0).WantFinding(t, report.Warning, "version-in-use", "gitops")
	wantVersions(r, "v1*")
	r.WantOnly("v1")
	r.WantIntact(before)
	r.Webhook.Stop()
	if spec := r.Env.Apply("gitops", r.Sample(2).Without(object.Keys("spec", "size"))).Map("spec"); spec["size"] != nil {
		t.Errorf("gitops no longer owns the size: %v", spec)
	}
}

func TestBackToAVersionThatIsNoLongerServed(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	before := r.Stored()
	apply(r, manifest(r, false, "-v1", "v2")).Want(t, 0)
	size := object.Keys("spec", "versions").Index(0).Key("schema").Key("openAPIV3Schema").Key("properties").Key("spec").Key("properties").Key("size")
	apply(r, manifest(r, false, "v1").Without(size)).Want(t, 3, "field-pruned", "The CRDs are as they were")
	wantVersions(r, "-v1 v2*")
	apply(r, manifest(r, false, "v1")).Want(t, 0)
	r.WantIntact(before)
}

func TestASkippedRelease(t *testing.T) {
	for name, versions := range map[string][]string{"v2*": {"v2"}, "-v1 v2*": {"-v1", "v2"}} {
		t.Run(name, func(t *testing.T) {
			r := kit.OldRelease(t, kit.PlainConversion, 3)
			before := r.Stored()
			writesNothing(r, func() { apply(r, manifest(r, false, versions...)).Want(t, 3, "field-pruned", ".spec.size") })
			apply(r, manifest(r, true, versions...)).Want(t, 0)
			wantVersions(r, name)
			r.WantMigrated(before)
		})
	}
}

func TestALossyWebhookIsFoundBeforeAnythingIsStored(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	next, revisions, spec := manifest(r, false, "v1", "v2"), r.Revisions(), object.JSON(r.CRD().Spec)
	r.Break(widget.Fault("drop-labels"))
	apply(r, next).Want(t, 3, ".metadata.labels", "The CRDs are as they were")
	kit.WantJSON(t, "the CRD", r.CRD().Spec, string(spec))
	r.WantStoredVersions("v1")
	revisions.WantSame(t, r.Revisions())

	r.Mend()
	apply(r, next).Want(t, 0)
	r.Webhook.Serve(kit.ConvertingThen(func(o object.Object, _ string) error {
		delete(o.Map("metadata"), "labels")
		return nil
	}))
	r.FlushCache()
	writesNothing(r, func() { apply(r, manifest(r, false, "v1")).Want(t, 3, ".metadata.labels") })
}

func TestAWebhookThatDoesNotRunYet(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	before, next := r.Stored(), manifest(r, false, "-v1", "v2")
	r.Webhook.Stop()
	apply(r, next, "--wait-timeout=3s").Want(t, 1, "--phase pre", "The CRDs are as they were")
	wantVersions(r, "v1*")
	apply(r, next, "--phase=pre").Want(t, 0)
	wantVersions(r, "v1* v2")
	r.NoError(nil, r.Webhook.Start())
	apply(r, next).Want(t, 0)
	wantVersions(r, "-v1 v2*")
	r.WantMigrated(before)
}

func TestAWebhookThatIsNotNeededYetIsNotWaitedFor(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	before, next := r.Stored(), manifest(r, false, "v1", "v2")
	r.Webhook.Stop()
	apply(r, next, "--wait-timeout=3s", "--settle=1h").Want(t, 0).WantFinding(t, report.Warning, "webhook-awaited")
	wantVersions(r, "v1 v2*")
	r.NoError(nil, r.Webhook.Start())
	apply(r, next).Want(t, 0)
	r.WantMigrated(before)
}

func TestAWebhookThatIsGoneForGood(t *testing.T) {
	t.Run("the schemas agree", func(t *testing.T) {
		r := kit.NewRelease(t, testenv.WidgetOptions{SameSchema: true}, 2)
		r.Create("v2", "new", "{size: 9}")
		before := r.Stored()
		r.Webhook.Stop()
		apply(r, manifest(r, true, "v2"), "--wait-timeout=3s").Want(t, 0).WantFinding(t, report.Warning, "webhook-dropped")
		r.WantMigrated(before)
	})
	t.Run("they do not", func(t *testing.T) {
		r := kit.NewRelease(t, kit.TypedWebhook, 2)
		before, next := r.Stored(), manifest(r, false, "v2")
		r.Webhook.Stop()
		writesNothing(r, func() { apply(r, next, "--wait-timeout=3s").Want(t, 3, "no-route", "bring the webhook back") })
		r.NoError(nil, r.Webhook.Start())
		apply(r, next).Want(t, 0)
		r.WantMigrated(before)
	})
}

func TestAKindWithNoObjectsTakesNoWaitAndOthersShareOne(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 0)
	apply(r, manifest(r, false, "v2"), "--settle=1h").Want(t, 0)
	wantVersions(r, "v2*")

	a, b := kit.OldReleaseOn(t, r.Env, kit.PlainConversion, 1), kit.OldReleaseOn(t, r.Env, kit.PlainConversion, 1)
	result := r.Env.Run(r.Command("apply", file(r, manifest(a, true, "v2"), manifest(b, true, "v2")), "--settle=8s")).Want(t, 0)
	if waits := strings.Count(result.Stderr, "letting writes"); waits != 1 {
		t.Errorf("it waited %d times:\n%s", waits, result)
	}
	a.WantOnly("v2")
	b.WantOnly("v2")
}

func TestTheInstallerMeetsNoConflict(t *testing.T) {
	for name, install := range map[string][]string{"server-side": {"apply", "--server-side", "--field-manager=flux"}, "client-side": {"apply"}, "new": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, group := kit.Env(t), testenv.Unique("g")+".example.com"
			r := &kit.Release{T: t, Env: env, Proxy: env.Proxy(), Widgets: &testenv.Widgets{Group: group, CRDName: "widgets." + group}}
			shortNames, mark := object.Keys("spec", "names", "shortNames"), object.Keys("metadata", "annotations", "example.com/prune")
			old := manifest(r, true, "v1").With(object.Keys("metadata", "labels", "release"), "old").With(mark, "never")
			if install == nil {
				apply(r, old).Want(t, 0)
				install = []string{"apply", "--server-side"}
			} else {
				tool(r, "kubectl", append(install, "-f", file(r, old))...).Want(t, 0)
				tool(r, "kubectl", "wait", "--for=condition=Established", "crd/"+r.CRDName).Want(t, 0)
			}
			next := manifest(r, true, "v2").With(shortNames, []any{"w"}).With(object.Keys("metadata", "labels", "release"), "new")
			apply(r, next).Want(t, 0)
			if live := env.Get(next); live.Labels()["release"] != "new" || live.Text("metadata", "annotations", "example.com/prune") != "never" {
				t.Errorf("the CRD has the metadata %v", live["metadata"])
			}
			writesNothing(r, func() { apply(r, next).Want(t, 0) })

			tool(r, "kubectl", append(install, "-f", file(r, manifest(r, false, "v1", "v2").With(object.Keys("metadata", "labels", "release"), "last")))...).Want(t, 0)
			if _, kept := env.Get(next).Get(shortNames); kept && name != "new" {
				t.Error("the installer does not remove what apply added")
			}
		})
	}
}

func TestAnInjectedCABundleIsKept(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 1)
	before, bundle := r.Stored(), object.Keys("spec", "conversion", "webhook", "clientConfig", "caBundle")
	apply(r, manifest(r, false, "-v1", "v2").Without(bundle)).Want(t, 0)
	r.WantMigrated(before)
	kit.WantJSON(t, "the caBundle", r.CRD().Spec.Conversion.Webhook.ClientConfig.CABundle, string(object.JSON(r.Webhook.CABundle)))
}

func TestAWriteAtTheOldVersionDuringTheRouteKeepsItsManager(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	r.Proxy.Hook(func(request testenv.Request) testenv.Action {
		if request.Writes() && strings.HasSuffix(request.Path, r.CRDName+"/status") {
			r.NoError(r.Env.Cluster.Apply(t.Context(), "late", r.Sample(1)))
		}
		return testenv.Action{}
	})
	apply(r, manifest(r, true, "v2")).Want(t, 0)
	r.WantOnly("v2")
	kit.WantJSON(t, "the owners", kit.OwnersOfSpec(r.Get("v2", testenv.WidgetName(1)), "size"), `["late"]`)
}

func TestOneCRDsTroubleLeavesItServingBothAndTheOthersGoOn(t *testing.T) {
	a := kit.OldRelease(t, kit.PlainConversion, 1)
	b := kit.OldReleaseOn(t, a.Env, kit.PlainConversion, 1)
	denier := a.Env.Validate(testenv.Rule{Group: a.Group, Resource: "widgets"}, func(testenv.Admission) error { return errors.New("frozen") })
	command := a.Command("apply", file(a, manifest(a, true, "v2"), manifest(b, true, "v2")))
	a.Env.Run(command).Want(t, 3, "frozen")
	wantVersions(a, "v1 v2*")
	wantVersions(b, "v2*")
	a.NoError(nil, denier.Remove(t.Context()))
	a.Env.Run(command).Want(t, 0)
	a.WantOnly("v2")
}

func TestABackupHoldsWhatIgnoreLetsTheSchemaDrop(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	whole, backup := manifest(r, false, "v1"), filepath.Join(t.TempDir(), "backup.yaml")
	before := r.Stored()
	size := object.Keys("spec", "versions").Index(0).Key("schema").Key("openAPIV3Schema").Key("properties").Key("spec").Key("properties").Key("size")
	apply(r, whole.Without(size), "--ignore=.spec.size", "--backup", backup).Want(t, 0)
	r.Storage("--force", "--ignore=.spec.size").Want(t, 0)
	apply(r, whole).Want(t, 0)
	r.Env.Upgrade("restore", backup).Want(t, 0)
	r.WantIntact(before)
}
