package storage

import (
	"errors"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// cartWidget is the Widget "cart", as a manager applies it.
func cartWidget(r *kit.Release, version, spec string) object.Object {
	return r.Ref(version, "cart").With(object.Keys("spec"), r.Env.Object(spec)).With(object.Keys("metadata", "labels", "app"), "shop")
}

func childOf(r *kit.Release, owner object.Object, name string) object.Object {
	return r.Env.Create(testenv.Ref("v1", "Secret", r.Namespace, name).With(object.Keys("metadata", "ownerReferences"), []any{
		map[string]any{"apiVersion": owner.APIVersion(), "kind": owner.Kind(), "name": owner.Name(), "uid": owner.UID(), "controller": true},
	}))
}

func TestTheWholeLifeOfAVersion(t *testing.T) {
	t.Parallel()
	// The garbage collector would act on the objects of other tests.
	r := kit.OldReleaseOn(t, testenv.Private(t, testenv.Options{}), kit.TypedWebhook, 3)
	cart := r.Env.Apply("flux", cartWidget(r, "v1", "{size: 3, note: gift, listeners: [{name: web, port: 80}, {name: admin, port: 81}]}"))
	r.Env.PatchStatus(cart, "status: {phase: Ready}")
	child, forgotten := childOf(r, cart, "child"), r.Env.Create(testenv.Ref("v1", "ConfigMap", r.Namespace, "unlisted"))
	r.Env.Patch(forgotten, `{"metadata": {"ownerReferences": `+string(object.JSON(child.Owners()))+`}}`)

	r.AddV2()
	r.Migrates(kit.SizeRenamed, "--children=v1/Secret", "--strict")
	r.StopServingV1()
	r.RemoveV1()
	r.Update(func(crd *testenv.CRD) { crd.Spec.Conversion = nil })
	r.Webhook.Stop()

	_, err := r.Env.Cluster.Apply(t.Context(), "rival", cartWidget(r, "v2", "{replicas: 9}"))
	if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), `"flux"`) || !strings.Contains(err.Error(), ".spec.replicas") {
		t.Errorf("want a conflict with flux over .spec.replicas, got %v", err)
	}
	const fewer = "{note: sale, listeners: [{name: web, port: 80}]}"
	r.Env.Apply("flux", cartWidget(r, "v2", fewer))
	if stored := r.Stored()[0]; !object.Equal(stored["spec"], r.Env.Object(fewer)) || stored.Text("status", "phase") != "Ready" {
		t.Errorf("the apply did not prune just what it left out: %s", object.JSON(stored))
	}

	r.Env.Controllers(testenv.GarbageCollector)
	r.Env.Delete(r.Ref("v2", "cart"))
	r.Env.Eventually("the child to be collected", func() error {
		if r.Env.Exists(child) {
			return errors.New("it exists")
		}
		return nil
	})
	if !r.Env.Exists(forgotten) {
		t.Error("a child that names the removed version was collected too, so this shows nothing of --children")
	}
}

func TestStorageMendsServerSideApplyAfterTheVersionIsGone(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 0)
	r.Env.Apply("flux", cartWidget(r, "v1", "{size: 3, note: gift}"))
	r.AddV2()
	r.Env.Patch(r.Ref("v2", "cart"), "{}") // What other migrators do.
	trimByHand(r)
	r.RemoveV1()
	r.Webhook.Stop()
	if _, err := r.Env.Cluster.Apply(t.Context(), "flux", cartWidget(r, "v2", "{replicas: 3}")); err == nil || !strings.Contains(err.Error(), "invalid group/version") {
		t.Fatalf("want the apply to fail on the entry at v1, got %v", err)
	}
	r.Migrates(kit.SizeRenamed)
	r.Env.Apply("flux", cartWidget(r, "v2", "{replicas: 4}"))
	r.WantSpec(1, "note", nil)
}

func TestStorageRelabelsEveryManagerAndSubresource(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v2", "tier", apiextensionsv1.JSONSchemaProps{Type: "string"}), 0)
	r.Env.Apply("flux", cartWidget(r, "v1", "{size: 3}"))
	r.Env.PatchStatus(r.Ref("v1", "cart"), "status: {phase: Ready}")
	r.Env.Patch(r.Ref("v1", "cart"), "spec: {note: gift}")
	r.AddV2()
	r.Env.Patch(r.Ref("v2", "cart"), "spec: {colour: red}") // The same manager, now with two entries.
	trimByHand(r)

	r.Migrates(kit.SizeRenamed)
	stored := r.Stored()[0]
	for field, want := range map[string][]string{"replicas": {"flux"}, "size": nil, "note": {testenv.Manager}, "colour": {testenv.Manager}} {
		if got := kit.OwnersOfSpec(stored, field); !slices.Equal(got, want) {
			t.Errorf("spec.%s is owned by %v, want %v", field, got, want)
		}
	}
	if entries := kit.FieldEntries(stored); len(entries) != 3 {
		t.Errorf("want the entries of flux, of the updates and of status, got %s", object.JSON(entries))
	}
	r.Env.Apply("flux", cartWidget(r, "v2", "{replicas: 3, tier: gold}"))
}

func TestStorageWarnsOfAnOwnedPathThatIsNotMapped(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 2)
	for i := range 2 {
		r.Env.Patch(r.Ref("v2", testenv.WidgetName(i)), "{}")
	}
	trimByHand(r)
	r.RemoveV1() // No webhook converts the entries now.
	r.Refuses([]string{"--strict", "--ignore=.spec.size"}, "Nothing was written", "renamed")
	r.Migrates().WantFinding(t, report.Warning, "unmapped-owned-path", ".spec.size", "--renamed")
	r.Migrates(kit.SizeRenamed)
	if got := kit.OwnersOfSpec(r.Stored()[0], "replicas"); !slices.Equal(got, []string{testenv.Manager}) {
		t.Errorf("after a later --renamed, spec.replicas is owned by %v", got)
	}
}

func TestStorageRepointsOnlyTheReferencesToItsOwnKind(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	owner := r.Get("v1", "w-0000")
	child := childOf(r, owner, "child")
	stranger := childOf(r, owner.With(object.Keys("apiVersion"), "other.example.com/v1"), "stranger")
	r.Refuses([]string{"--children=v1/Sekret"}, "Sekret")
	r.Migrates()
	r.Migrates("--children=v1/Secret") // Also when nothing else is left to do.

	want := child.Owners()[0].With(object.Keys("apiVersion"), r.V2)
	if got := r.Env.Get(child).Owners(); len(got) != 1 || !object.Equal(got[0], want) {
		t.Errorf("the child's owners are %v, want %v", got, want)
	}
	if r.Env.Get(stranger).ResourceVersion() != stranger.ResourceVersion() {
		t.Error("the child of another group's Widget was written")
	}
}

func TestStorageDoesNotPassARelabellingThatTheServerIgnored(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 2)
	r.Env.Mutate(r.Rule(), func(a testenv.Admission) error {
		a.Object.Map("metadata")["managedFields"] = a.Old.Map("metadata")["managedFields"]
		return nil
	})
	r.Storage().Want(t, 3, "ignores the change to .metadata.managedFields")
	r.WantStoredVersions("v1", "v2")
}
