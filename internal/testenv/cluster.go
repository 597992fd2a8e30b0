// Package testenv runs a real kube-apiserver and etcd on loopback, for tests, benchmarks and the demo.
// It never reads the caller's kubeconfig. Of this module it imports only internal/api/object, pkg/report and
// examples/widget, so that it can judge the rest.
//
// Cluster, Webhook, Proxy and Process return errors. Env wraps them for a test, and fails it instead:
//
//	var plane testenv.Shared
//
//	func TestMain(m *testing.M) { os.Exit(plane.Run(m)) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		env := plane.Env(t)
//		w := env.Widgets(testenv.WidgetOptions{}) // a CRD in a group of its own, at v1
//		w.Fill(100)
//		w.AddV2()
//		w.Break(widget.DropLabels)
//		before := w.Revisions()
//		result := env.Upgrade("storage", w.CRDName, "--settle=0")
//		...
//	}
package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// waitTimeout bounds every wait. It is long because many control planes may share a small machine.
const waitTimeout = 3 * time.Minute

// Options shape a control plane.
type Options struct {
	// APIServerFlags, each "--name=value", add to the defaults or replace them.
	APIServerFlags []string
	// Lag adds a second API server whose watches of etcd are so late. Every second request through a Proxy goes there.
	// It defaults to TESTENV_LAG.
	Lag time.Duration
}

// Cluster is a control plane with RBAC and no nodes. Services get addresses in 127.96.0.0/24.
// Its methods are safe for concurrent use.
type Cluster struct {
	// Config and Kubeconfig, a file, give an administrator's permissions.
	Config     *rest.Config
	Kubeconfig string
	// Dir holds the control plane's files and logs until Stop.
	Dir string

	leash     *leash
	client    *http.Client
	etcd      *clientv3.Client
	resources sync.Map // schema.GroupKind to metav1.APIResource

	mu  sync.Mutex // guards env
	env *envtest.Environment
	// lagging is nil with one API server.
	lagging *lagging

	binary func() (string, error)
}

// quieten drops controller-runtime's log, and the stack of each panic that a faulty webhook is meant to have.
var quieten = sync.OnceFunc(func() {
	log.SetLogger(logr.Discard())
	utilruntime.PanicHandlers = nil
})

// Start starts a control plane. Its processes end with this one, however this one ends.
func Start(ctx context.Context, options Options) (c *Cluster, err error) {
	quieten()
	if lag := os.Getenv("TESTENV_LAG"); lag != "" && options.Lag == 0 {
		if options.Lag, err = time.ParseDuration(lag); err != nil {
			return nil, fmt.Errorf("TESTENV_LAG: %w", err)
		}
	}
	// Another process may take a port between its being chosen and the server's listening on it. envtest would try the same one again.
	for range 3 {
		if c, err = startOnce(ctx, options); err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	return c, err
}

func startOnce(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "upgrade-testenv-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir}
	c.binary = sync.OnceValues(c.build)
	if err := c.start(ctx, options); err != nil {
		err = fmt.Errorf("starting a control plane: %w\n%s%s", err, c.logTail("etcd"), c.logTail("kube-apiserver")+c.logTail(laggingServer))
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) (err error) {
	if c.leash, err = newLeash(c.Dir); err != nil {
		return err
	}
	etcd := &envtest.Etcd{DataDir: filepath.Join(c.Dir, "etcd-data")}
	if etcd.Path, err = c.leash.tool(ctx, "etcd", "etcd"); err != nil {
		return err
	}
	etcd.Configure().Set("unsafe-no-fsync", "true")

	server, err := c.newAPIServer(ctx, "kube-apiserver", options)
	if err != nil {
		return err
	}
	c.env = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: etcd, APIServer: server},
		UseExistingCluster:       new(false), // or USE_EXISTING_CLUSTER would point the tests at a real one
		ControlPlaneStartTimeout: waitTimeout,
		ControlPlaneStopTimeout:  waitTimeout,
	}
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	c.Config.Host = strings.TrimSuffix(c.Config.Host, "/")
	if c.client, err = rest.HTTPClientFor(c.Config); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.WriteKubeconfig(c.Config); err != nil {
		return err
	}
	if c.etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL.String()}, Logger: zap.NewNop()}); err != nil {
		return err
	}
	if err := c.ready(ctx); err != nil || options.Lag == 0 {
		return err
	}
	return c.startLagging(ctx, options)
}

func (c *Cluster) newAPIServer(ctx context.Context, name string, options Options) (server *envtest.APIServer, err error) {
	server = &envtest.APIServer{CertDir: c.Dir}
	if server.Path, err = c.leash.tool(ctx, "kube-apiserver", name); err != nil {
		return nil, err
	}
	flags := server.Configure().
		Set("service-cluster-ip-range", "127.96.0.0/24").
		// A loopback address cannot be an endpoint, and the machine may have no other.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none")
	for _, flag := range options.APIServerFlags {
		key, value, ok := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		if !ok {
			return nil, fmt.Errorf("the flag %q is not of the form --name=value", flag)
		}
		flags.Set(key, value)
	}
	return server, nil
}

func (c *Cluster) ready(ctx context.Context) error {
	return Poll(ctx, "the API server to be ready", func() error {
		_, err := c.Do(ctx, http.MethodGet, "/readyz", "", nil)
		return err
	})
}

// Stop kills the control plane and removes its files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.etcd != nil {
		_ = c.etcd.Close()
	}
	if c.leash != nil {
		c.leash.kill("kube-apiserver")
		c.leash.kill(laggingServer)
		c.leash.kill("etcd")
		if c.lagging != nil {
			c.lagging.relay.CloseClientConnections()
			c.lagging.relay.Close()
		}
		if c.env != nil {
			_ = c.env.Stop() // only waits for them; it may complain that they are gone already
		}
		c.leash.release()
	}
	_ = os.RemoveAll(c.Dir)
}

// StopAPIServer kills the API server. etcd stays up.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leash.kill("kube-apiserver")
	_ = c.env.ControlPlane.APIServer.Stop() // as in Stop
}

// StartAPIServer starts the API server again, at the same address and with empty caches.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.env.ControlPlane.APIServer.Start(); err != nil {
		return fmt.Errorf("%w\n%s", err, c.logTail("kube-apiserver"))
	}
	return c.ready(ctx)
}

// Controllers for StartControllers, by the names that every supported Kubernetes knows.
const (
	GarbageCollector    = "garbagecollector"
	NamespaceController = "namespace"
)

// ControllersStarted is what kube-controller-manager logs at every supported version.
const ControllersStarted = "Caches are synced"

// StartControllers runs kube-controller-manager with only these controllers, until stop is called.
// The garbage collector looks for new kinds only every 30 seconds, so install CRDs first.
func (c *Cluster) StartControllers(ctx context.Context, controllers ...string) (stop func(), err error) {
	path, err := Tool(ctx, "kube-controller-manager")
	if err != nil {
		return nil, err
	}
	process, err := c.StartProcess(Command{Path: path, Args: []string{
		"--kubeconfig=" + c.Kubeconfig, "--controllers=" + strings.Join(controllers, ","),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
	}})
	if err != nil {
		return nil, err
	}
	stop = func() { process.Kill() }
	if err := process.WaitForLog(ctx, ControllersStarted); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (c *Cluster) logTail(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.Dir, name+".log"))
	return string(data[max(0, len(data)-2000):])
}

// Poll calls check until it returns nil. When it gives up, the error has check's last one.
func Poll(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return fmt.Errorf("waiting for %s: %w", what, final.error)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		case <-time.After(pause):
		}
	}
}

// finalError ends a Poll at once.
type finalError struct{ error }
