package edit

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

func TestObjectsAreListedInPagesAndWrittenConcurrentlyWithinTheLimit(t *testing.T) {
	env, w := kit.WithWidgets(t, 50)
	set := kit.Recolor(w)
	proxy := kit.Proxied(env, set)
	var inFlight atomic.Int32
	var overlapped, exceeded atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if !kit.WritesWidget(r) {
			return testenv.Action{}
		}
		n := inFlight.Add(1)
		overlapped.CompareAndSwap(false, n > 1)
		exceeded.CompareAndSwap(false, n > 3)
		return testenv.Action{Delay: 50 * time.Millisecond, After: func() { inFlight.Add(-1) }}
	})
	set.Run("run", "--concurrency=3").Want(t, 0).WantCounts(t, 1, 50, 50, 0)

	if !overlapped.Load() || exceeded.Load() {
		t.Errorf("writes overlapped: %t; more than 3 at once: %t", overlapped.Load(), exceeded.Load())
	}
	whole := kit.CountRequests(proxy, func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/widgets") && !r.Query.Has("limit") })
	if continued := kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Query.Has("continue") }); whole > 0 || continued == 0 {
		t.Errorf("%d lists had no limit, and %d went on from another", whole, continued)
	}
}

func TestAnEditKeepsAwkwardValuesAndOtherManagersFields(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	config := map[string]any(env.Object(`{nulls: [1, null, {a: null}], float: 1.5e-9, huge: 1e+21, text: "<a&b> \u2028 😀", "": {}, "a/~b": []}`))
	env.Apply("helm", w.Sample(0).With(object.Keys("spec", "config"), config))
	before := w.Stored()[0]
	kit.Recolor(w).Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)

	after := w.Stored()[0]
	kit.WantJSON(t, "config", after.Map("spec", "config"), string(object.JSON(before.Map("spec", "config"))))
	if _, err := env.Cluster.Apply(t.Context(), "other", w.Ref("v1", "w-0000").With(object.Keys("spec", "note"), "theirs")); err == nil {
		t.Errorf("helm no longer owns spec.note: %s", object.JSON(after.ManagedFields()))
	}
}

func TestAChangeThatTheServerTakesBackIsNotSuccess(t *testing.T) {
	t.Parallel()
	t.Run("by a mutating webhook", func(t *testing.T) {
		env, w := kit.WithWidgets(t, 1)
		env.Mutate(w.Rule(), func(a testenv.Admission) error {
			delete(a.Object.Map("spec"), "color")
			return nil
		})
		before := w.Revisions()
		kit.WantError(t, kit.Recolor(w).Run("run").Want(t, 3), "w-0000", ".spec.color")
		before.WantSame(t, w.Revisions())
	})
	t.Run("by a default", func(t *testing.T) {
		_, w := kit.WithWidgets(t, 1)
		w.Update(func(crd *testenv.CRD) {
			testenv.SpecFields(crd, "v1")["colour"] = apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"red"`)}}
		})
		set := w.Set(map[string]string{"0001_remove.yaml": kit.Editing("remove: .spec.colour")})
		kit.WantError(t, set.Run("run").Want(t, 3), "w-0000", ".spec.colour")
	})
}

func TestAnObjectWhoseNamespaceIsGoneIsNotTakenForDeleted(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	namespace := testenv.Ref("v1", "Namespace", "", w.Namespace)
	env.Delete(namespace)
	emptied := env.Get(namespace).Without(object.Keys("spec", "finalizers"))
	if _, err := env.Do(t.Context(), http.MethodPut, "/api/v1/namespaces/"+w.Namespace+"/finalize", "application/json", object.JSON(emptied)); err != nil {
		t.Fatal(err)
	}
	if env.Minor() >= 37 { // Its admission lets an update through, whatever has become of the namespace.
		set.Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
		return
	}
	env.Eventually("admission to miss the namespace", func() error {
		_, err := env.Do(t.Context(), http.MethodPatch, "/apis/"+w.V1+"/namespaces/"+w.Namespace+"/widgets/w-0000?dryRun=All", "application/merge-patch+json", []byte("{}"))
		if err == nil {
			return errors.New("it still admits a write")
		}
		return nil
	})
	kit.WantError(t, set.Run("run").Want(t, 3).WantCounts(t, 1, 1, 0, 1), "w-0000", "namespace")
}

func TestFinalizersOfATerminatingObject(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.Delete(env.Patch(w.Ref("v1", "w-0000"), "metadata: {finalizers: [example.com/old]}"))
	const old = `.metadata.finalizers[]? | select(. == "example.com/old")`

	before := w.Revisions()
	rename := w.Set(map[string]string{"0001_rename.yaml": kit.Editing("set: {path: '" + old + "', value: example.com/new}")})
	kit.WantError(t, rename.Run("run").Want(t, 3), "w-0000", "finalizer")
	before.WantSame(t, w.Revisions())

	w.Set(map[string]string{"0001_remove.yaml": kit.Editing("remove: " + old)}).Run("run").Want(t, 0).WantCounts(t, 1, 1, 1, 0)
	if left := w.Stored(); len(left) > 0 {
		t.Errorf("etcd still holds %s", object.JSON(left))
	}
}

func TestTheLibraryRunsMigrationsFromAFileSystemWithGoFuncs(t *testing.T) {
	env, w := kit.WithWidgets(t, 3)
	files := fstest.MapFS{"migrations/0001_color.yaml": {Data: []byte(w.Expand(kit.Editing(kit.RenameColour, "func: pause")))}}
	options := upgrade.Options{Name: "app", Namespace: env.Namespace(), Funcs: map[string]upgrade.Func{
		"pause": func(_ context.Context, widget map[string]any) error {
			widget["spec"].(map[string]any)["paused"] = true
			return nil
		},
	}}
	for _, runs := range []bool{true, false} {
		result, err := upgrade.Run(t.Context(), env.Config, files, options)
		if err != nil || !result.OK || len(result.Migrations) != 1 || result.Migrations[0].Ran != runs {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
	w.WantSpec(3, "color", "red")
	w.WantSpec(3, "paused", true)
}
