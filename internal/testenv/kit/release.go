package kit

import (
	"errors"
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

// Release is a Widget CRD on its way from v1 to v2. Its commands pass through a proxy.
type Release struct {
	*testenv.Widgets
	T     *testing.T
	Env   *testenv.Env
	Proxy *testenv.Proxy
}

var (
	// PlainConversion has no webhook, and needs none.
	PlainConversion = testenv.WidgetOptions{NoWebhook: true, SameSchema: true}
	// ForgottenWebhook has no webhook, though v2 calls spec.size spec.replicas.
	ForgottenWebhook = testenv.WidgetOptions{NoWebhook: true}
	// TypedWebhook has the sound webhook of examples/widget.
	TypedWebhook = testenv.WidgetOptions{}
)

// SizeRenamed is the flag which says that v2 calls spec.size spec.replicas.
const SizeRenamed = "--renamed=.spec.size=.spec.replicas"

// OldRelease makes the test parallel, and gives it n Widgets under a CRD that has only v1.
func OldRelease(t *testing.T, options testenv.WidgetOptions, n int) *Release {
	t.Helper()
	t.Parallel()
	return OldReleaseOn(t, Env(t), options, n)
}

// OldReleaseOn is OldRelease on a given control plane. It does not make the test parallel.
func OldReleaseOn(t *testing.T, env *testenv.Env, options testenv.WidgetOptions, n int) *Release {
	t.Helper()
	r := &Release{Widgets: env.Widgets(options), T: t, Env: env, Proxy: env.Proxy()}
	r.Fill(n)
	return r
}

// NewRelease is OldRelease, and then v2 is stored.
func NewRelease(t *testing.T, options testenv.WidgetOptions, n int) *Release {
	t.Helper()
	r := OldRelease(t, options, n)
	r.AddV2()
	return r
}

// WithSpecField gives one version a field that the other lacks.
func WithSpecField(version, name string, schema apiextensionsv1.JSONSchemaProps) testenv.WidgetOptions {
	return testenv.WidgetOptions{Alter: func(crd *testenv.CRD) { testenv.SpecFields(crd, version)[name] = schema }}
}

// Command is `upgrade ARGS... -o json` through the proxy, with no wait for storage to settle.
func (r *Release) Command(args ...string) testenv.Command {
	return testenv.Command{Args: append(args, "-o", "json"), Kubeconfig: r.Proxy.Kubeconfig, Env: []string{"UPGRADE_SETTLE=0s"}}
}

// Storage runs `upgrade storage CRD ARGS...`.
func (r *Release) Storage(args ...string) testenv.Result {
	r.T.Helper()
	return r.Env.Run(r.Command(append([]string{"storage", r.CRDName}, args...)...))
}

// Migration returns a set of one migration, whose commands pass through the proxy.
func (r *Release) Migration(text string) *testenv.Set {
	set := r.Set(map[string]string{"0001_test.yaml": text})
	set.Kubeconfig = r.Proxy.Kubeconfig
	return set
}

// AtWrite calls do when the nth real write of a Widget arrives. That write and all later ones wait for it.
func (r *Release) AtWrite(n int64, do func()) {
	var writes atomic.Int64
	var once sync.Once
	r.Proxy.Hook(func(request testenv.Request) testenv.Action {
		if WritesWidget(request) && writes.Add(1) >= n {
			once.Do(do)
		}
		return testenv.Action{}
	})
}

// NoError is for hooks, which must not end the test from their goroutine.
func (r *Release) NoError(_ any, err error) {
	if err != nil {
		r.T.Error(err)
	}
}

// Migrates runs storage, and wants it to store every Widget at v2 with nothing lost.
func (r *Release) Migrates(args ...string) testenv.Result {
	r.T.Helper()
	before := r.Stored()
	result := r.Storage(args...).Want(r.T, 0)
	r.WantMigrated(before)
	return result
}

// Refuses runs storage, and wants it to exit 3 with nothing written.
func (r *Release) Refuses(args []string, texts ...string) testenv.Result {
	r.T.Helper()
	before, versions := r.Revisions(), r.StoredVersions()
	result := r.Storage(args...).Want(r.T, 3, texts...)
	before.WantSame(r.T, r.Revisions())
	r.WantStoredVersions(versions...)
	return result
}

// WantStoredVersions checks status.storedVersions.
func (r *Release) WantStoredVersions(want ...string) {
	r.T.Helper()
	if got := r.StoredVersions(); !slices.Equal(got, want) {
		r.T.Fatalf("storedVersions is %v, want %v", got, want)
	}
}

// WantStoredAt checks how many Widgets etcd holds at each version.
func (r *Release) WantStoredAt(want map[string]int) {
	r.T.Helper()
	if got := r.StoredAt(); !maps.Equal(got, want) {
		r.T.Fatalf("etcd holds %v, want %v", got, want)
	}
}

// WantMigrated wants the Widgets intact, and no trace of v1 in etcd or in storedVersions.
func (r *Release) WantMigrated(before []object.Object) {
	r.T.Helper()
	r.WantIntact(before)
	r.WantOnly("v2")
}

// WantOnly wants no other version in etcd, in managedFields or in storedVersions.
func (r *Release) WantOnly(version string) {
	r.T.Helper()
	for _, o := range r.Stored() {
		for _, labelled := range append(FieldEntries(o), o) {
			if labelled.APIVersion() != r.Group+"/"+version {
				r.T.Fatalf("etcd holds another version than %s: %s", version, object.JSON(o))
			}
		}
	}
	r.WantStoredVersions(version)
}

// WantIntact wants etcd to hold the data and the managers of before, at whatever version.
func (r *Release) WantIntact(before []object.Object) {
	r.T.Helper()
	after := r.Stored()
	if len(after) != len(before) {
		r.T.Fatalf("etcd holds %d Widgets, want %d", len(after), len(before))
	}
	for i := range before {
		if want, got := WidgetData(before[i]), WidgetData(after[i]); want != got {
			r.T.Fatalf("%s changed\nfrom %s\nto   %s", before[i], want, got)
		}
	}
}

// WidgetData is what no change of version may alter.
func WidgetData(o object.Object) string {
	spec := maps.Clone(o.Map("spec"))
	if size, ok := spec["size"]; ok {
		spec["replicas"] = size
		delete(spec, "size")
	}
	metadata := o.Map("metadata")
	return string(object.JSON([]any{o.UID(), metadata["labels"], metadata["annotations"], metadata["finalizers"], spec, o["status"], fieldManagers(o)}))
}

// FieldEntries returns the entries of managedFields.
func FieldEntries(o object.Object) []object.Object {
	var entries []object.Object
	for _, entry := range o.ManagedFields() {
		entries = append(entries, entry.(map[string]any))
	}
	return entries
}

func fieldManagers(o object.Object) []string {
	var managers []string
	for _, entry := range FieldEntries(o) {
		managers = append(managers, entry.Text("manager")+"/"+entry.Text("operation")+"/"+entry.Text("subresource"))
	}
	slices.Sort(managers)
	return slices.Compact(managers)
}

// OwnersOfSpec lists the managers that own a field of the spec.
func OwnersOfSpec(o object.Object, field string) []string {
	var managers []string
	for _, entry := range FieldEntries(o) {
		if entry.Map("fieldsV1", "f:spec", "f:"+field) != nil {
			managers = append(managers, entry.Text("manager"))
		}
	}
	return managers
}

// Sometimes sends a share of the calls to odd, and the rest to usual.
func Sometimes(share float64, odd, usual http.Handler) http.Handler {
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

// FailingNowAndThen is the sound webhook, but for 15% of calls.
func FailingNowAndThen() http.Handler {
	overloaded := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "overloaded", http.StatusInternalServerError)
	})
	return Sometimes(0.15, overloaded, testenv.Converter(testenv.ConvertWidget))
}

// FaultyUpward is the sound conversion, and then a fault on the way from v1.
func FaultyUpward(fault func(object.Object)) testenv.Converter {
	return func(o object.Object, version string) error {
		fromV1 := object.Version(o.APIVersion()) == "v1"
		err := testenv.ConvertWidget(o, version)
		if fromV1 {
			fault(o)
		}
		return err
	}
}

// Stashing keeps a field that only one version has in an annotation at the other, as Cluster API's webhooks do.
func Stashing(home, field string) testenv.Converter {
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

// StringField is the schema of a string, for WithSpecField.
var StringField = apiextensionsv1.JSONSchemaProps{Type: "string"}

// ConvertingThen is the sound conversion, and then change.
func ConvertingThen(change func(o object.Object, version string) error) testenv.Converter {
	return func(o object.Object, version string) error {
		return errors.Join(testenv.ConvertWidget(o, version), change(o, version))
	}
}
