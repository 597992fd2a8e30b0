package testenv_test

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/testenv"
)

var plane testenv.Shared

func TestMain(m *testing.M) { os.Exit(plane.Run(m)) }

func TestEachChangeToTheCRDIsInEffectOnReturn(t *testing.T) {
	t.Parallel()
	for _, options := range []testenv.WidgetOptions{{}, {ClusterScoped: true}, {NoWebhook: true, SameSchema: true}} {
		env := plane.Env(t)
		w := env.Widgets(options)
		w.Fill(3)
		w.AddV2()
		env.Create(w.Sample(3))
		if got := w.StoredAt(); !maps.Equal(got, map[string]int{"v1": 3, "v2": 1}) {
			t.Errorf("%+v: etcd holds %v", options, got)
		}
		w.StopServingV1()
		if env.Exists(w.Ref("v1", "w-0000")) || len(w.List("v2")) != 4 {
			t.Errorf("%+v: want the Widgets at v2 alone", options)
		}
	}
}

func TestTheCacheKeepsAFaultAfterItIsMended(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(1)
	w.Break(widget.DropLabels)
	w.AddV2()
	w.WarmCache()
	w.Mend()
	if got := w.Get("v2", "w-0000"); got.Labels()["app"] != "shop" || got.Map("spec")["replicas"] != int64(1) {
		t.Errorf("a fresh read gives %v", map[string]any(got))
	}
	cached, err := env.Do(t.Context(), http.MethodGet, "/apis/"+w.V2+"/widgets?resourceVersion=0", "", nil)
	if err != nil || strings.Contains(string(cached), `"shop"`) {
		t.Errorf("the cache gives %s, %v", cached, err)
	}
}

func TestAdmissionWebhooksDenyAndMutate(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	w := env.Widgets(testenv.WidgetOptions{})
	env.Mutate(w.Rule(), func(a testenv.Admission) error {
		a.Object.Map("spec")["color"] = "blue"
		return nil
	})
	validator := env.Validate(w.Rule(), func(testenv.Admission) error { return errors.New("closed") })
	if _, err := env.Cluster.Create(t.Context(), w.Sample(0)); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("want a denial, got %v", err)
	}
	if err := validator.Remove(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := env.Create(w.Sample(0)).Text("spec", "color"); got != "blue" {
		t.Errorf("color is %q", got)
	}
}

func TestTheProxyFailsRequestsAsAUser(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	namespace := env.Namespace()
	proxy := env.ProxyAs(env.User(testenv.Allow(namespace, "", "configmaps", "create")).Config)
	create := func(resource, name string) (int, error) {
		response, err := http.Post(proxy.Config.Host+"/api/v1/namespaces/"+namespace+"/"+resource, "application/json",
			strings.NewReader(`{"metadata": {"name": "`+name+`"}}`))
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	for name, action := range map[string]testenv.Action{"passed": {}, "before": {DropBefore: true}, "after": {DropAfter: true}, "busy": {Status: 429}} {
		proxy.Hook(func(testenv.Request) testenv.Action { return action })
		if status, err := create("configmaps", name); status != map[string]int{"passed": 201, "busy": 429}[name] {
			t.Errorf("%s: got %d, %v", name, status, err)
		}
	}
	var keys []string
	for _, stored := range env.Stored("", "configmaps/"+namespace) {
		keys = append(keys, stored.APIVersion+" "+stored.Key)
	}
	if want := []string{"v1 " + namespace + "/after", "v1 " + namespace + "/passed"}; !slices.Equal(keys, want) || len(proxy.Writes()) != 4 {
		t.Errorf("etcd holds %v after %v", keys, proxy.Writes())
	}

	proxy.Hook(nil)
	proxy.Stop()
	http.DefaultClient.CloseIdleConnections()
	if _, err := create("secrets", "a"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("want a refused connection, got %v", err)
	}
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	if status, err := create("secrets", "a"); status != http.StatusForbidden {
		t.Errorf("want 403, got %d, %v", status, err)
	}
}

// Not parallel: the others could not do without the API server.
func TestObjectsSurviveARestartAndTheGarbageCollectorRuns(t *testing.T) {
	env := plane.Env(t)
	namespace := env.Namespace()
	owner := env.Create(testenv.Ref("v1", "ConfigMap", namespace, "owner"))
	child := env.Create(testenv.Ref("v1", "ConfigMap", namespace, "child"))
	env.Patch(child, "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+owner.UID()+"}]}")
	env.RestartAPIServer()
	env.Controllers(testenv.GarbageCollector, testenv.NamespaceController)
	env.Delete(owner)
	env.Eventually("the child to be collected", func() error {
		if _, err := env.Cluster.Get(t.Context(), child); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
}
