package test

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

// retirement is a Widget CRD on its way from v1 to v2. Its commands pass through a proxy.
type retirement struct {
	*testenv.Widgets
	t     *testing.T
	env   *testenv.Env
	proxy *testenv.Proxy
}

var (
	// plainConversion has no webhook, and needs none.
	plainConversion = testenv.WidgetOptions{NoWebhook: true, SameSchema: true}
	// forgottenWebhook has no webhook, though v2 calls spec.size spec.replicas.
	forgottenWebhook = testenv.WidgetOptions{NoWebhook: true}
	typedWebhook     = testenv.WidgetOptions{}
)

const sizeRenamed = "--renamed=.spec.size=.spec.replicas"

// oldRelease makes the test parallel, and gives it n Widgets under a CRD that has only v1.
func oldRelease(t *testing.T, options testenv.WidgetOptions, n int) *retirement {
	t.Helper()
	t.Parallel()
	return oldReleaseOn(t, plane.Env(t), options, n)
}

func oldReleaseOn(t *testing.T, env *testenv.Env, options testenv.WidgetOptions, n int) *retirement {
	t.Helper()
	r := &retirement{Widgets: env.Widgets(options), t: t, env: env, proxy: env.Proxy()}
	r.Fill(n)
	return r
}

// newRelease is oldRelease, and then v2 is stored.
func newRelease(t *testing.T, options testenv.WidgetOptions, n int) *retirement {
	t.Helper()
	r := oldRelease(t, options, n)
	r.AddV2()
	return r
}

// withSpecField gives one version a field that the other lacks.
func withSpecField(version, name string, schema apiextensionsv1.JSONSchemaProps) testenv.WidgetOptions {
	return testenv.WidgetOptions{Alter: func(crd *testenv.CRD) { testenv.SpecFields(crd, version)[name] = schema }}
}

func (r *retirement) command(args ...string) testenv.Command {
	return testenv.Command{Args: append(args, "-o", "json"), Kubeconfig: r.proxy.Kubeconfig, Env: []string{"UPGRADE_SETTLE=0s"}}
}

// storage runs `upgrade storage CRD ARGS...`.
func (r *retirement) storage(args ...string) testenv.Result {
	r.t.Helper()
	return r.env.Run(r.command(append([]string{"storage", r.CRDName}, args...)...))
}

// migration returns a set of one migration, whose commands pass through the proxy.
func (r *retirement) migration(text string) *testenv.Set {
	set := r.Set(map[string]string{"0001_test.yaml": text})
	set.Kubeconfig = r.proxy.Kubeconfig
	return set
}

// atWrite calls do when the nth real write of a Widget arrives. That write and all later ones wait for it.
func (r *retirement) atWrite(n int64, do func()) {
	var writes atomic.Int64
	var once sync.Once
	r.proxy.Hook(func(request testenv.Request) testenv.Action {
		if writesWidget(request) && writes.Add(1) >= n {
			once.Do(do)
		}
		return testenv.Action{}
	})
}

// noError is for hooks, which must not end the test from their goroutine.
func (r *retirement) noError(_ any, err error) {
	if err != nil {
		r.t.Error(err)
	}
}

// retires runs storage, and wants it to store every Widget at v2 with nothing lost.
func (r *retirement) retires(args ...string) testenv.Result {
	r.t.Helper()
	before := r.Stored()
	result := r.storage(args...).Want(r.t, 0)
	r.wantRetired(before)
	return result
}

// refuses runs storage, and wants it to exit 3 with nothing written.
func (r *retirement) refuses(args []string, texts ...string) testenv.Result {
	r.t.Helper()
	before, versions := r.Revisions(), r.StoredVersions()
	result := r.storage(args...).Want(r.t, 3, texts...)
	before.WantSame(r.t, r.Revisions())
	r.wantStoredVersions(versions...)
	return result
}

func (r *retirement) wantStoredVersions(want ...string) {
	r.t.Helper()
	if got := r.StoredVersions(); !slices.Equal(got, want) {
		r.t.Fatalf("storedVersions is %v, want %v", got, want)
	}
}

func (r *retirement) wantStoredAt(want map[string]int) {
	r.t.Helper()
	if got := r.StoredAt(); !maps.Equal(got, want) {
		r.t.Fatalf("etcd holds %v, want %v", got, want)
	}
}

// wantRetired wants the Widgets intact, and no trace of v1 in etcd or in storedVersions.
func (r *retirement) wantRetired(before []object.Object) {
	r.t.Helper()
	r.wantIntact(before)
	r.wantOnly("v2")
}

func (r *retirement) wantOnly(version string) {
	r.t.Helper()
	for _, o := range r.Stored() {
		for _, labelled := range append(fieldEntries(o), o) {
			if labelled.APIVersion() != r.Group+"/"+version {
				r.t.Fatalf("etcd holds another version than %s: %s", version, object.JSON(o))
			}
		}
	}
	r.wantStoredVersions(version)
}

// wantIntact wants etcd to hold the data and the managers of before, at whatever version.
func (r *retirement) wantIntact(before []object.Object) {
	r.t.Helper()
	after := r.Stored()
	if len(after) != len(before) {
		r.t.Fatalf("etcd holds %d Widgets, want %d", len(after), len(before))
	}
	for i := range before {
		if want, got := widgetData(before[i]), widgetData(after[i]); want != got {
			r.t.Fatalf("%s changed\nfrom %s\nto   %s", before[i], want, got)
		}
	}
}

// widgetData is what no change of version may alter.
func widgetData(o object.Object) string {
	spec := maps.Clone(o.Map("spec"))
	if size, ok := spec["size"]; ok {
		spec["replicas"] = size
		delete(spec, "size")
	}
	metadata := o.Map("metadata")
	return string(object.JSON([]any{o.UID(), metadata["labels"], metadata["annotations"], metadata["finalizers"], spec, o["status"], fieldManagers(o)}))
}

func fieldEntries(o object.Object) []object.Object {
	var entries []object.Object
	for _, entry := range o.ManagedFields() {
		entries = append(entries, entry.(map[string]any))
	}
	return entries
}

func fieldManagers(o object.Object) []string {
	var managers []string
	for _, entry := range fieldEntries(o) {
		managers = append(managers, entry.Text("manager")+"/"+entry.Text("operation")+"/"+entry.Text("subresource"))
	}
	slices.Sort(managers)
	return slices.Compact(managers)
}

// ownersOfSpec lists the managers that own a field of the spec.
func ownersOfSpec(o object.Object, field string) []string {
	var managers []string
	for _, entry := range fieldEntries(o) {
		if entry.Map("fieldsV1", "f:spec", "f:"+field) != nil {
			managers = append(managers, entry.Text("manager"))
		}
	}
	return managers
}

// sometimes sends a share of the calls to odd, and the rest to usual.
func sometimes(share float64, odd, usual http.Handler) http.Handler {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		handler := usual
		if random.Float64() < share {
			handler = odd
		}
		mu.Unlock()
		handler.ServeHTTP(w, request)
	})
}

// failingNowAndThen is the sound webhook, but for 15% of calls.
func failingNowAndThen() http.Handler {
	overloaded := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "overloaded", http.StatusInternalServerError)
	})
	return sometimes(0.15, overloaded, testenv.Converter(testenv.ConvertWidget))
}

// faultyUpward is the sound conversion, and then a fault on the way from v1.
func faultyUpward(fault func(object.Object)) testenv.Converter {
	return func(o object.Object, version string) error {
		fromV1 := object.Version(o.APIVersion()) == "v1"
		err := testenv.ConvertWidget(o, version)
		if fromV1 {
			fault(o)
		}
		return err
	}
}

// stashing keeps a field that only one version has in an annotation at the other, as Cluster API's webhooks do.
func stashing(home, field string) testenv.Converter {
	key := "example.com/stashed-" + field
	return func(o object.Object, version string) error {
		spec, annotations := o.Map("spec"), o.Map("metadata", "annotations")
		if value, stashed := annotations[key]; stashed && version == home && spec != nil {
			spec[field] = value
			delete(annotations, key)
		} else if value, set := spec[field]; set && version != home {
			o["metadata"] = o.With(object.Keys("metadata", "annotations", key), value)["metadata"]
			delete(spec, field)
		}
		return testenv.ConvertWidget(o, version)
	}
}
