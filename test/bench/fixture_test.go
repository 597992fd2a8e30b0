package bench

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

// shape describes the work.
type shape struct {
	objects int
	// bytes is the size of each object as stored, and defaults to 1,000.
	bytes int
	// newVersion makes v2 the storage version once the objects are stored at v1.
	newVersion, webhook bool
	roundTrip           time.Duration
	// neighbour measures another client meanwhile. migrator turns Kubernetes' own migrator on.
	neighbour, migrator bool
}

// fixture is a control plane with fresh objects.
type fixture struct {
	shape
	b   *testing.B
	env *testenv.Env
	w   *testenv.Widgets
	// config and kubeconfig are the contender's way to the API server.
	config     *rest.Config
	kubeconfig string
	// etcdPrefix is that of the objects which the work is judged by.
	etcdPrefix string
}

const migratorGates = "--feature-gates=StorageVersionMigrator=true,InformerResourceVersion=true"

func newFixture(b *testing.B, s shape) *fixture {
	var options testenv.Options
	if s.migrator {
		options.APIServerFlags = []string{migratorGates, "--runtime-config=storagemigration.k8s.io/v1alpha1=true"}
	}
	f := &fixture{shape: s, b: b, env: testenv.Private(b, options)}
	f.w = f.env.Widgets(testenv.WidgetOptions{NoWebhook: !s.webhook, SameSchema: !s.webhook})
	f.config, f.kubeconfig = f.env.Config, f.env.Kubeconfig
	f.etcdPrefix = fmt.Sprintf("/registry/%s/widgets/%s/", f.w.Group, f.w.Namespace)
	if s.roundTrip > 0 {
		f.addRoundTrip()
	}
	f.store()
	if s.newVersion {
		f.w.AddV2()
	}
	// The server fills its caches when the resource is next used. No contender is to pay for that.
	for _, version := range f.w.CRD().Spec.Versions {
		f.env.Eventually("the cache of "+version.Name, func() error {
			_, err := f.env.Do(b.Context(), http.MethodGet, f.path(version.Name, "")+"?labelSelector=absent&resourceVersion=0", "", nil)
			return err
		})
	}
	return f
}

func (f *fixture) check(err error) {
	f.b.Helper()
	if err != nil {
		f.b.Fatal(err)
	}
}

func (f *fixture) path(version, name string) string {
	return strings.TrimSuffix(fmt.Sprintf("/apis/%s/%s/namespaces/%s/widgets/%s", f.w.Group, version, f.w.Namespace, name), "/")
}

// store applies one Widget, and copies what the server stored for it straight into etcd. To create them all
// through the server would take as long as the work that is measured.
func (f *fixture) store() {
	const batchBytes, batchPuts = 1 << 20, 100
	sample := f.w.Sample(0)
	f.env.Apply("gitops", sample)
	padding := cmp.Or(f.bytes, 1000) - len(f.env.Stored(f.w.Group, "widgets")[0].Raw)
	f.env.Apply("gitops", sample.With(object.Keys("spec", "note"), strings.Repeat("n", max(padding, 1))))
	template := f.env.Stored(f.w.Group, "widgets")[0]

	var puts []clientv3.Op
	for i := 1; i < f.objects; i++ {
		name := fmt.Sprintf("w-%06d", i)
		copied := template.Object.With(object.Keys("metadata", "name"), name).With(object.Keys("metadata", "uid"), string(uuid.NewUUID()))
		puts = append(puts, clientv3.OpPut(f.etcdPrefix+name, string(object.JSON(copied))+"\n"))
		if len(puts) == batchPuts || (len(puts)+1)*len(template.Raw) > batchBytes || i == f.objects-1 {
			_, err := f.env.Etcd().Txn(f.b.Context()).Then(puts...).Commit()
			f.check(err)
			puts = nil
		}
	}
}

// holding counts the objects in etcd whose bytes hold some text.
func (f *fixture) holding(text string) (count int) {
	limit := int64(max(20_000_000/cmp.Or(f.bytes, 1000), 1))
	for from := f.etcdPrefix; ; {
		page, err := f.env.Etcd().Get(f.b.Context(), from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(f.etcdPrefix)), clientv3.WithLimit(limit))
		f.check(err)
		for _, value := range page.Kvs {
			if strings.Contains(string(value.Value), text) {
				count++
			}
			from = string(value.Key) + "\x00"
		}
		if !page.More {
			return count
		}
	}
}

func (f *fixture) storedAtV2() string { return `{"apiVersion":"` + f.w.V2 + `","kind"` }

// measure times work, and fails unless every object in etcd then holds want.
func (f *fixture) measure(want string, work func()) (m measured) {
	stop := func() latencies { return nil }
	if f.neighbour {
		idle := f.watchLatency()
		time.Sleep(time.Second)
		m.idle, stop = idle(), f.watchLatency()
	}
	if f.webhook {
		m.webhookCalls = -f.w.Webhook.Calls()
	}
	start := time.Now()
	work()
	m.took, m.neighbour = time.Since(start), stop()
	if f.webhook {
		m.webhookCalls += f.w.Webhook.Calls()
	}
	if done := f.holding(want); done != f.objects {
		f.b.Fatalf("%d of %d objects hold %s", done, f.objects, want)
	}
	return m
}

// latencies are in milliseconds.
type latencies []float64

func (l latencies) percentile(p int) float64 {
	if len(l) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(l))[(len(l)-1)*p/100]
}

// watchLatency reads one object twenty times a second, until stop is called.
func (f *fixture) watchLatency() (stop func() latencies) {
	ctx, cancel := context.WithCancel(f.b.Context())
	done := make(chan latencies, 1)
	go func() {
		var seen latencies
		for ctx.Err() == nil {
			start := time.Now()
			if _, err := f.env.Do(ctx, http.MethodGet, "/api/v1/namespaces/default", "", nil); err == nil {
				seen = append(seen, time.Since(start).Seconds()*1000)
			}
			time.Sleep(50 * time.Millisecond)
		}
		done <- seen
	}()
	return func() latencies {
		cancel()
		return <-done
	}
}

// addRoundTrip puts a relay on loopback in the contender's way, which delays bytes by half the time each way.
func (f *fixture) addRoundTrip() {
	server, err := url.Parse(f.env.Config.Host)
	f.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	f.b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server.Host)
			if err != nil {
				_ = near.Close()
				continue
			}
			go testenv.CopyLate(far, near, f.roundTrip/2)
			go testenv.CopyLate(near, far, f.roundTrip/2)
		}
	}()
	f.config = rest.CopyConfig(f.env.Config)
	f.config.Host = "https://" + listener.Addr().String()
	f.kubeconfig, err = f.env.WriteKubeconfig(f.config)
	f.check(err)
}
