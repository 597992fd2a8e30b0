package storage

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestStorageRunsAsAStepAndAsAFlag(t *testing.T) {
	t.Parallel()
	t.Run("step", func(t *testing.T) {
		r := kit.NewRelease(t, kit.TypedWebhook, 3)
		set := r.Migration("steps:\n  - storage: {crd: $CRD, version: v2, renamed: {.spec.size: .spec.replicas}}\n")
		before, revisions := r.Stored(), set.Revisions()
		set.Run("plan").Want(t, 0).WantCounts(t, 1, 3, 3, 0)
		revisions.WantSame(t, set.Revisions())
		r.WantStoredVersions("v1", "v2")
		set.Run("run", "--strict").Want(t, 0).WantStates(t, "1:applied").WantCounts(t, 1, 3, 3, 0)
		r.WantMigrated(before)
	})
	t.Run("flag", func(t *testing.T) {
		r := kit.NewRelease(t, kit.PlainConversion, 3)
		set, before := r.Set(nil), r.Stored()
		set.Run("run", "--storage", r.CRDName).Want(t, 0)
		r.WantMigrated(before)
		revisions := set.Revisions()
		set.Run("run", "--storage", r.CRDName).Want(t, 0)
		revisions.WantSame(t, set.Revisions())
	})
}

func TestStorageOfAClusterScopedKind(t *testing.T) {
	kit.NewRelease(t, testenv.WidgetOptions{ClusterScoped: true}, 20).Migrates()
}

func TestStorageTrimsACRDWithNoObjects(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 0)
	r.Webhook.Stop()
	r.Migrates()
	r.RemoveV1()
}

func TestStorageGoesOnToTheOtherCRDsOfAGlob(t *testing.T) {
	t.Parallel()
	env, family := kit.Env(t), testenv.Unique("family")+".example.com"
	lossy := kit.OldReleaseOn(t, env, testenv.WidgetOptions{Group: "a." + family, NoWebhook: true}, 2)
	sound := kit.OldReleaseOn(t, env, testenv.WidgetOptions{Group: "b." + family}, 2)
	other := kit.OldReleaseOn(t, env, kit.PlainConversion, 2)
	for _, r := range []*kit.Release{lossy, sound, other} {
		r.AddV2()
	}
	before := sound.Stored()
	result := env.Run(sound.Command("storage", "*."+family, sound.CRDName)).Want(t, 3, lossy.CRDName)
	if steps := result.Report.Storage; len(steps) != 2 || steps[0].State != report.Failed || steps[1].State != report.Applied || steps[1].Changed != 2 {
		t.Errorf("want one CRD failed and one applied: %s", result)
	}
	sound.WantMigrated(before)
	lossy.WantStoredAt(map[string]int{"v1": 2})
	other.WantStoredAt(map[string]int{"v1": 2})
}

func TestAStorageStepGoesOnToTheOtherCRDsOfAGlob(t *testing.T) {
	t.Parallel()
	env, family := kit.Env(t), testenv.Unique("family")+".example.com"
	lossy := kit.OldReleaseOn(t, env, testenv.WidgetOptions{Group: "a." + family, NoWebhook: true}, 2)
	sound := kit.OldReleaseOn(t, env, testenv.WidgetOptions{Group: "b." + family}, 2)
	lossy.AddV2()
	sound.AddV2()
	before := sound.Stored()
	sound.Migration(`steps: [storage: {crd: "*.`+family+`"}]`).Run("run").Want(t, 3, ".spec.size").WantStates(t, "1:failed")
	sound.WantMigrated(before)
	lossy.WantStoredAt(map[string]int{"v1": 2})
}

func TestStorageDoesNotTakeA404ForADeletion(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	gone := r.Env.Namespace()
	orphan := r.Env.Create(r.Sample(9).With(object.Keys("metadata", "namespace"), gone))
	namespace := testenv.Ref("v1", "Namespace", "", gone)
	r.Env.Delete(namespace)
	r.NoError(r.Env.Do(t.Context(), http.MethodPut, "/api/v1/namespaces/"+gone+"/finalize", "application/json",
		object.JSON(r.Env.Get(namespace).Without(object.Keys("spec", "finalizers")))))
	if r.Env.Minor() >= 37 { // Its admission lets an update through, whatever has become of the namespace.
		r.AddV2()
		r.Storage().Want(t, 0)
		r.WantStoredAt(map[string]int{"v2": 3})
		r.WantStoredVersions("v2")
		return
	}
	r.Env.Eventually("admission to miss the namespace", func() error {
		if _, err := r.Env.Cluster.Patch(t.Context(), orphan, "{}"); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("a write is not answered with 404"), err)
		}
		return nil
	})
	r.AddV2()
	r.Storage().Want(t, 3).WantFinding(t, report.Error, gone+"/w-0009", "create the namespace again")
	r.WantStoredAt(map[string]int{"v1": 1, "v2": 2})
	r.WantStoredVersions("v1", "v2")
}

func TestStorageRespectsWhatOthersDoMeanwhile(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testenv.WidgetOptions{"no webhook": kit.PlainConversion, "webhook": kit.TypedWebhook} {
		for _, via := range []string{"main", "status"} {
			t.Run(name+" via "+via, func(t *testing.T) {
				r := kit.NewRelease(t, options, 4)
				var want []object.Object
				r.AtWrite(1, func() {
					c, ctx := r.Env.Cluster, t.Context()
					r.NoError(nil, errors.Join(c.Delete(ctx, r.Sample(0)), c.Delete(ctx, r.Sample(1))))
					r.NoError(c.Create(ctx, r.Sample(1).With(object.Keys("spec", "note"), "born again")))
					r.NoError(c.Patch(ctx, r.Sample(2), "spec: {note: changed}"))
					stored, err := c.Stored(ctx, r.Group, "widgets")
					r.NoError(nil, err)
					for _, s := range stored {
						want = append(want, s.Object)
					}
				})
				r.Storage("--via="+via).Want(t, 0)
				r.WantStoredAt(map[string]int{"v2": 3})
				r.WantMigrated(want)
			})
		}
	}
}

func TestStorageGoesPastAnObjectThatAdmissionDenies(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testenv.WidgetOptions{"no webhook": kit.PlainConversion, "webhook": kit.TypedWebhook} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, options, 10)
			before := r.Stored()
			admitter := r.Env.Validate(r.Rule(), func(a testenv.Admission) error {
				if a.Object.Name() == "w-0007" {
					return errors.New("seven is forbidden now")
				}
				return nil
			})
			r.Storage().Want(t, 3, "via: status").WantFinding(t, report.Error, "w-0007", "seven is forbidden now")
			r.WantStoredAt(map[string]int{"v1": 1, "v2": 9})
			r.WantStoredVersions("v1", "v2")

			r.Storage("--via=status").Want(t, 0).WantFinding(t, report.Warning, "stale-managed-fields", "w-0007")
			r.WantStoredAt(map[string]int{"v2": 10})
			r.WantStoredVersions("v2")

			r.NoError(nil, admitter.Remove(t.Context()))
			r.Storage().Want(t, 0)
			r.WantMigrated(before)
		})
	}
}

func TestStorageRewritesTerminatingObjects(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	r.Env.Delete(r.Env.Patch(r.Sample(0), "metadata: {finalizers: [example.com/hold]}"))
	r.Env.Delete(testenv.Ref("v1", "Namespace", "", r.Namespace))
	r.AddV2()
	r.Migrates()
	if !r.Stored()[0].Terminating() {
		t.Error("w-0000 is no longer terminating")
	}
}

func TestStorageRefusesAnOlderStorageVersionThanExpected(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	r.Refuses([]string{"--version=v2"}, "stores v1", "crds/")
	set := r.Migration("steps:\n  - storage: {crd: $CRD, version: v2}\n")
	set.Run("run").Want(t, 3, "stores v1").WantStates(t, "1:failed")
	r.AddV2()
	r.Migrates("--version=v2beta1")
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
}

func trimByHand(r *kit.Release) {
	r.Env.PatchStatus(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.CRDName), "status: {storedVersions: [v2]}")
}

func TestStorageNamesTheRepairOfAVersionDroppedTooSoon(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 2)
	r.Env.Patch(r.Sample(0), "metadata: {managedFields: [{}]}")
	trimByHand(r)
	r.RemoveV1()
	r.Refuses(nil, "Put that version back", "--force")
	r.AddV2()
	r.Migrates("--force")
}

func TestStorageGatesWhatAHandTrimmedCRDStillHolds(t *testing.T) {
	r := kit.NewRelease(t, kit.ForgottenWebhook, 2)
	trimByHand(r)
	r.Refuses([]string{"--force"}, ".spec.size")
	// Relabelling managedFields stores an object too.
	r.Refuses(nil, ".spec.size")
}

func TestStorageDoesNotTrimIfTheStorageVersionChanges(t *testing.T) {
	t.Parallel()
	for name, flips := range map[string][]bool{"back to v1": {true}, "there and back": {true, false}} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, kit.PlainConversion, 3)
			crd := r.CRD()
			r.AtWrite(2, func() {
				for _, toV1 := range flips {
					crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = toV1, !toV1
					r.NoError(nil, r.Env.Cluster.ApplyCRD(t.Context(), crd))
				}
			})
			r.Storage().Want(t, 1, "changed during the rewrite")
			r.WantStoredVersions("v1", "v2")
		})
	}
}

func TestStorageOutwaitsAWriteThatIsHeldInAdmission(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	held, release, written := make(chan struct{}), make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(held); <-release })
	r.Env.Validate(r.Rule(), func(a testenv.Admission) error {
		if a.Operation == "CREATE" && a.Object.Name() == "w-0009" {
			hold()
		}
		return nil
	})
	go func() {
		defer close(written)
		r.NoError(r.Env.Cluster.Create(t.Context(), r.Sample(9)))
	}()
	<-held
	r.AddV2()
	// With no date for the change, the wait counts from the start of the run, however slow this machine is.
	r.Env.Patch(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.CRDName), "metadata: {managedFields: [{}]}")
	r.AtWrite(1, func() { <-written })
	process := r.Env.Start(r.Command("storage", r.CRDName, "--settle=10s"))
	err := process.WaitForLog(t.Context(), "letting writes")
	close(release)
	<-written
	r.NoError(nil, err)
	r.WantStoredAt(map[string]int{"v1": 3})
	process.Wait().Want(t, 0)
	r.WantStoredAt(map[string]int{"v2": 3})
	r.WantOnly("v2")
}

func TestStorageCountsTheSettlingFromTheChangeOfTheCRD(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	before := r.Revisions()
	process := r.Env.Start(r.Command("storage", r.CRDName, "--settle=1h"))
	r.NoError(nil, process.WaitForLog(t.Context(), "letting writes"))
	process.Signal(os.Interrupt)
	process.Wait().Want(t, 1)
	before.WantSame(t, r.Revisions())

	crd := r.Env.Get(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.CRDName))
	for _, entry := range kit.FieldEntries(crd) {
		// The server passes over a write that changes only these times.
		entry["time"], entry["manager"] = "2020-01-01T00:00:00Z", "earlier-"+entry.Text("manager")
	}
	r.Env.Update(crd)
	r.Migrates("--settle=1h", "--timeout=1m")
}

func TestStorageWritesNothingTheSecondTime(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 3)
	r.Migrates(kit.SizeRenamed)
	writes := len(r.Proxy.Writes())
	r.Storage(kit.SizeRenamed, "--settle=1h").Want(t, 0)
	if again := r.Proxy.Writes()[writes:]; len(again) > 0 {
		t.Errorf("the second run sent %v", again)
	}
}

func TestStorageTakesOnlyNotFoundForAbsent(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	for _, name := range []string{"gadgets." + r.Group, "gadgets.*." + r.Group, "sekrets"} {
		r.Env.Run(r.Command("storage", name)).Want(t, 3, name)
		r.Env.Run(r.Command("storage", name, "--optional")).Want(t, 0).WantFinding(t, report.Info, "absent-crd")
	}
	r.Proxy.Hook(func(request testenv.Request) testenv.Action {
		if strings.Contains(request.Path, "customresourcedefinitions") {
			return testenv.Action{Status: http.StatusServiceUnavailable, Message: "out of order"}
		}
		return testenv.Action{}
	})
	r.Storage("--optional", "--wait-timeout=1s").Want(t, 1, "out of order")
	r.Proxy = r.Env.ProxyAs(r.Env.User().Config)
	r.Refuses([]string{"--optional", "--wait-timeout=1s"}, "customresourcedefinitions")
}

func TestStorageStopsAtAMissingPermission(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 2)
	user := r.Env.User(testenv.Allow("", r.Group, "widgets", "get list"),
		testenv.Allow("", "apiextensions.k8s.io", "customresourcedefinitions customresourcedefinitions/status", "get patch"))
	r.Proxy = r.Env.ProxyAs(user.Config)
	r.Refuses([]string{"--wait-timeout=1s"}, "patch", "widgets")
	r.NoError(nil, r.Env.Grant(t.Context(), user.Name, testenv.Allow("", r.Group, "widgets", "patch")))
	r.Storage("--object-namespace", r.Namespace).Want(t, 4, "--object-namespace")
	r.Migrates()
}

func TestStorageGoesOnFromAnExpiredContinueToken(t *testing.T) {
	t.Parallel()
	r := kit.OldReleaseOn(t, testenv.Private(t, testenv.Options{APIServerFlags: []string{"--watch-cache=false"}}), kit.TypedWebhook, 40)
	r.AddV2()
	var mu sync.Mutex
	r.Proxy.Hook(func(request testenv.Request) testenv.Action {
		mu.Lock()
		defer mu.Unlock()
		// A token that came with a 410 has no revision, so it cannot expire.
		if token, _ := base64.RawURLEncoding.DecodeString(request.Query.Get("continue")); len(token) > 0 && !bytes.Contains(token, []byte(`"rv":-1`)) {
			r.NoError(nil, r.Env.Cluster.Compact(t.Context()))
		}
		return testenv.Action{}
	})
	r.Migrates(kit.SizeRenamed)
	expired := kit.CountRequests(r.Proxy, func(request testenv.Request) bool { return request.Status == http.StatusGone })
	if writes := kit.CountRequests(r.Proxy, kit.WritesWidget); expired == 0 || writes != 40 {
		t.Errorf("%d tokens expired and %d Widgets were written, want some and 40", expired, writes)
	}
}

func TestStorageReadsShorterPagesOfLargeObjects(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 0)
	r.Env.CreateMany(17, func(i int) object.Object {
		return r.Sample(i).With(object.Keys("spec", "note"), strings.Repeat("x", 300<<10))
	})
	r.AddV2()
	r.Migrates()
	if kit.CountRequests(r.Proxy, func(request testenv.Request) bool {
		limit, _ := strconv.Atoi(request.Query.Get("limit"))
		return request.Query.Has("continue") && limit*300<<10 <= 4<<20
	}) == 0 {
		t.Errorf("no page was cut to 4 MiB: %v", r.Proxy.Requests())
	}
}

func TestAKilledStorageStepDoesNotStartOver(t *testing.T) {
	const n, done = 30, 20
	r := kit.NewRelease(t, kit.TypedWebhook, n)
	set, before := r.Migration("steps:\n  - storage: {crd: $CRD, renamed: {.spec.size: .spec.replicas}}\n"), r.Stored()
	reached, killed := make(chan struct{}), make(chan struct{})
	r.AtWrite(done+1, func() { close(reached); <-killed })
	process := set.Start("run", "--concurrency=1")
	select {
	case <-reached:
	case <-process.Done():
		t.Fatal(process.Wait())
	}
	process.Kill()
	close(killed)
	r.WantStoredVersions("v1", "v2")

	r.Env.Delete(set.Lock()) // In place of waiting for it to expire.
	second := kit.Proxied(r.Env, set)
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	r.WantMigrated(before)
	// A write that meets the killed run's last one is tried again.
	if writes := kit.CountRequests(second, kit.WritesWidget); writes > n-done+1 {
		t.Errorf("the second run wrote %d Widgets, of which %d were left", writes, n-done)
	}
}

func TestStorageEncryptsSecretsWithTheNewKey(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "encryption.yaml")
	useKeys := func(names ...string) {
		text := "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers:\n  - aescbc:\n      keys:\n"
		for _, name := range names {
			text += fmt.Sprintf("      - {name: %s, secret: %s}\n", name, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name)))
		}
		if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	useKeys("old")
	env := testenv.Private(t, testenv.Options{APIServerFlags: []string{"--encryption-provider-config=" + config}})
	wantKey := func(name string) {
		t.Helper()
		for _, stored := range env.Stored("", "secrets") {
			if !bytes.HasPrefix(stored.Raw, []byte("k8s:enc:aescbc:v1:"+name+":")) {
				t.Fatalf("%s is stored as %.24q, want the key %q", stored.Key, stored.Raw, name)
			}
		}
	}
	namespace, value := env.Namespace(), base64.StdEncoding.EncodeToString([]byte("correct horse"))
	env.CreateMany(20, func(i int) object.Object {
		secret := testenv.Ref("v1", "Secret", namespace, fmt.Sprint("s-", i))
		secret["data"], secret["immutable"] = map[string]any{"password": value}, i%2 == 0
		return secret
	})
	before := env.List("v1", "Secret", namespace)
	useKeys("new", "old")
	env.RestartAPIServer()
	wantKey("old")

	result := env.Upgrade("storage", "secrets", "-v").Want(t, 0)
	wantKey("new")
	if strings.Contains(result.Output(), value) || strings.Contains(result.Output(), "correct horse") {
		t.Errorf("a Secret's value was printed: %s", result)
	}
	after, version := env.List("v1", "Secret", namespace), object.Keys("metadata", "resourceVersion")
	for i := range before {
		if !object.Equal(before[i].Without(version), after[i].Without(version)) {
			t.Errorf("%s became %s", object.JSON(before[i]), object.JSON(after[i]))
		}
	}
	env.Upgrade("storage", "secrets", "--version=v1").Want(t, 3, "built in")
}

func TestATerminatingObjectThatIsRefusedBlocksTheTrim(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 2)
	r.Env.Delete(r.Env.Patch(r.Sample(0), "metadata: {finalizers: [example.com/hold]}"))
	r.AddV2()
	r.Env.Validate(r.Rule(), func(a testenv.Admission) error {
		if a.Old.Terminating() {
			return errors.New("it is on its way out")
		}
		return nil
	})
	r.Storage().Want(t, 3).WantFinding(t, report.Error, "w-0000", "it is on its way out")
	r.WantStoredAt(map[string]int{"v1": 1, "v2": 1})
	r.WantStoredVersions("v1", "v2")
}

func TestStorageDoesNotTrimACRDThatChangesAsTheTrimIsSent(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(r *kit.Release, crd *testenv.CRD){
		"it stores v1 for a moment": func(*kit.Release, *testenv.CRD) {},
		// Its generation and its storage version end up as they were, so only the uid tells.
		"it is deleted and installed again": func(r *kit.Release, crd *testenv.CRD) {
			ref := testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.CRDName)
			r.NoError(nil, r.Env.Cluster.Delete(r.T.Context(), ref))
			r.NoError(nil, testenv.Poll(r.T.Context(), "the CRD to go", func() error {
				if _, err := r.Env.Cluster.Get(r.T.Context(), ref); !apierrors.IsNotFound(err) {
					return errors.Join(errors.New("it has not"), err)
				}
				return nil
			}))
			crd.ResourceVersion, crd.Status = "", apiextensionsv1.CustomResourceDefinitionStatus{}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, kit.PlainConversion, 1)
			crd := r.CRD()
			var once sync.Once
			r.Proxy.Hook(func(request testenv.Request) testenv.Action {
				if request.Writes() && strings.HasSuffix(request.Path, r.CRDName+"/status") {
					once.Do(func() {
						meddle(r, crd)
						for _, toV1 := range []bool{true, false} {
							crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = toV1, !toV1
							r.NoError(nil, r.Env.Cluster.ApplyCRD(t.Context(), crd))
						}
					})
				}
				return testenv.Action{}
			})
			r.Storage().Want(t, 1, "changed during the rewrite")
			r.WantStoredVersions("v1", "v2")
		})
	}
}

func TestAStorageStepPassesAnAbsentCRDOnlyIfItIsOptional(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 0)
	set := r.Migration("steps: [storage: {crd: gadgets.$GROUP}]")
	set.Run("run").Want(t, 3, "gadgets."+r.Group).WantStates(t, "1:failed")
	set.Write("0001_test.yaml", "steps: [storage: {crd: gadgets.$GROUP, optional: true}]")
	result := set.Run("run", "--strict").Want(t, 0).WantStates(t, "1:applied")
	kit.WantJSON(t, "the step's state", result.Migration(1).Steps[0].State, `"skipped"`)
}
