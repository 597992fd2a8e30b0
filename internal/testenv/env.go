package testenv

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Shared is the one control plane of a test package. It starts when a test first asks for it.
type Shared struct {
	Options Options

	once    sync.Once
	cluster *Cluster
	err     error
}

// Run runs the tests, stops the control plane, and returns the code for os.Exit.
func (s *Shared) Run(m *testing.M) int {
	defer func() {
		if s.cluster != nil {
			s.cluster.Stop()
		}
	}()
	return m.Run()
}

// Env returns the control plane for one test. Under -short it skips the test.
func (s *Shared) Env(t testing.TB) *Env {
	t.Helper()
	skipIfShort(t)
	s.once.Do(func() { s.cluster, s.err = Start(context.Background(), s.Options) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return &Env{Cluster: s.cluster, T: t}
}

// Private starts a control plane for one test alone. That takes seconds, so it is for a test that needs flags
// or a restart. Under -short it skips the test.
func Private(t testing.TB, options Options) *Env {
	t.Helper()
	skipIfShort(t)
	cluster, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	return &Env{Cluster: cluster, T: t}
}

// Env is a Cluster whose methods fail a test in place of returning an error, and clean up after it.
// Where the error is wanted, and in a hook or another goroutine, call the same method of Cluster.
type Env struct {
	*Cluster
	T testing.TB

	offline bool
}

func (e *Env) check(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// must is called as must(f())(e).
func must[T any](value T, err error) func(*Env) T {
	return func(e *Env) T {
		e.T.Helper()
		e.check(err)
		return value
	}
}

// Eventually calls check until it returns nil.
func (e *Env) Eventually(what string, check func() error) {
	e.T.Helper()
	e.check(Poll(e.T.Context(), what, check))
}

// Namespace creates a namespace with a name of its own.
func (e *Env) Namespace() string {
	e.T.Helper()
	return e.Create(Ref("v1", "Namespace", "", Unique("ns"))).Name()
}

// Object parses one YAML document.
func (e *Env) Object(text string) object.Object {
	e.T.Helper()
	objects := must(Parse(text))(e)
	if len(objects) != 1 {
		e.T.Fatalf("want one YAML document, got %d", len(objects))
	}
	return objects[0]
}

// CreateYAML creates the objects of some YAML documents, in order.
func (e *Env) CreateYAML(text string) []object.Object {
	e.T.Helper()
	objects := must(Parse(text))(e)
	for i, o := range objects {
		objects[i] = e.Create(o)
	}
	return objects
}

// Create is Cluster.Create.
func (e *Env) Create(o object.Object) object.Object {
	e.T.Helper()
	return must(e.Cluster.Create(e.T.Context(), o))(e)
}

// CreateMany is Cluster.CreateMany.
func (e *Env) CreateMany(n int, build func(i int) object.Object) {
	e.T.Helper()
	e.check(e.Cluster.CreateMany(e.T.Context(), n, build))
}

// Get is Cluster.Get.
func (e *Env) Get(o object.Object) object.Object {
	e.T.Helper()
	return must(e.Cluster.Get(e.T.Context(), o))(e)
}

// Exists reports whether the object that o names exists.
func (e *Env) Exists(o object.Object) bool {
	e.T.Helper()
	_, err := e.Cluster.Get(e.T.Context(), o)
	if !apierrors.IsNotFound(err) {
		e.check(err)
	}
	return err == nil
}

// List is Cluster.List.
func (e *Env) List(apiVersion, kind, namespace string) []object.Object {
	e.T.Helper()
	return must(e.Cluster.List(e.T.Context(), apiVersion, kind, namespace))(e)
}

// Update is Cluster.Update.
func (e *Env) Update(o object.Object) object.Object {
	e.T.Helper()
	return must(e.Cluster.Update(e.T.Context(), o))(e)
}

// Patch is Cluster.Patch.
func (e *Env) Patch(o object.Object, patch string) object.Object {
	e.T.Helper()
	return must(e.Cluster.Patch(e.T.Context(), o, patch))(e)
}

// PatchStatus is Cluster.PatchStatus.
func (e *Env) PatchStatus(o object.Object, patch string) object.Object {
	e.T.Helper()
	return must(e.Cluster.PatchStatus(e.T.Context(), o, patch))(e)
}

// Apply is Cluster.Apply.
func (e *Env) Apply(manager string, o object.Object) object.Object {
	e.T.Helper()
	return must(e.Cluster.Apply(e.T.Context(), manager, o))(e)
}

// ApplyClientSide runs kubectl apply.
func (e *Env) ApplyClientSide(o object.Object) {
	e.T.Helper()
	dir := e.Files(map[string]string{"manifest.json": string(object.JSON(o))})
	e.Run(Command{Path: e.Tool("kubectl"), Args: []string{"apply", "--validate=false", "--cache-dir", e.T.TempDir(), "-f", dir}}).Want(e.T, 0)
}

// Delete is Cluster.Delete.
func (e *Env) Delete(o object.Object) {
	e.T.Helper()
	e.check(e.Cluster.Delete(e.T.Context(), o))
}

// ApplyCRD is Cluster.ApplyCRD.
func (e *Env) ApplyCRD(crd *CRD) {
	e.T.Helper()
	e.check(e.Cluster.ApplyCRD(e.T.Context(), crd))
}

// GetCRD is Cluster.GetCRD.
func (e *Env) GetCRD(name string) *CRD {
	e.T.Helper()
	return must(e.Cluster.GetCRD(e.T.Context(), name))(e)
}

// Stored is Cluster.Stored.
func (e *Env) Stored(group, resource string) []Stored {
	e.T.Helper()
	return must(e.Cluster.Stored(e.T.Context(), group, resource))(e)
}

// Revisions is Cluster.Revisions.
func (e *Env) Revisions(group, resource string) Revisions {
	e.T.Helper()
	return must(e.Cluster.Revisions(e.T.Context(), group, resource))(e)
}

// Compact is Cluster.Compact.
func (e *Env) Compact() {
	e.T.Helper()
	e.check(e.Cluster.Compact(e.T.Context()))
}

// User is Cluster.AddUser.
func (e *Env) User(grants ...Grant) User {
	e.T.Helper()
	return must(e.AddUser(e.T.Context(), grants...))(e)
}

// RestartAPIServer kills the API server and starts it again. It is for a Private control plane.
func (e *Env) RestartAPIServer() {
	e.T.Helper()
	e.StopAPIServer()
	e.check(e.StartAPIServer(e.T.Context()))
}

// Controllers is Cluster.StartControllers, until the test ends. They act on the objects of every test.
func (e *Env) Controllers(controllers ...string) {
	e.T.Helper()
	e.T.Cleanup(must(e.StartControllers(e.T.Context(), controllers...))(e))
}

// Minor returns the 34 of Kubernetes 1.34.
func (e *Env) Minor() int {
	e.T.Helper()
	answer := must(e.Do(e.T.Context(), http.MethodGet, "/version", "", nil))(e)
	return must(strconv.Atoi(strings.TrimSuffix(e.Object(string(answer)).Text("minor"), "+")))(e)
}

// Proxy starts a proxy with the administrator's permissions.
func (e *Env) Proxy() *Proxy {
	e.T.Helper()
	return e.ProxyAs(nil)
}

// ProxyAs is Cluster.StartProxy.
func (e *Env) ProxyAs(config *rest.Config) *Proxy {
	e.T.Helper()
	proxy := must(e.StartProxy(config))(e)
	e.T.Cleanup(proxy.Stop)
	return proxy
}

// Webhook is StartWebhook.
func (e *Env) Webhook(handler http.Handler) *Webhook {
	e.T.Helper()
	webhook := must(StartWebhook(handler))(e)
	e.T.Cleanup(webhook.Stop)
	return webhook
}

// Validate is Cluster.Validate.
func (e *Env) Validate(rule Rule, admit func(Admission) error) *Admitter {
	e.T.Helper()
	return e.removeLater(must(e.Cluster.Validate(e.T.Context(), rule, admit))(e))
}

// Mutate is Cluster.Mutate.
func (e *Env) Mutate(rule Rule, admit func(Admission) error) *Admitter {
	e.T.Helper()
	return e.removeLater(must(e.Cluster.Mutate(e.T.Context(), rule, admit))(e))
}

func (e *Env) removeLater(admitter *Admitter) *Admitter {
	e.T.Cleanup(func() {
		if err := admitter.Remove(context.Background()); err != nil && !apierrors.IsNotFound(err) {
			e.T.Error(err)
		}
	})
	return admitter
}

// Tool is the function Tool.
func (e *Env) Tool(name string) string {
	e.T.Helper()
	return must(Tool(e.T.Context(), name))(e)
}

// Files writes files, by relative path, into a new folder, and returns that.
func (e *Env) Files(files map[string]string) string {
	e.T.Helper()
	dir := e.T.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		e.check(os.MkdirAll(filepath.Dir(path), 0o755))
		e.check(os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

// Start starts a command. One that outlives the test, or hangs, is killed.
func (e *Env) Start(command Command) *Process {
	e.T.Helper()
	process := must(e.StartProcess(command))(e)
	hung := time.AfterFunc(2*waitTimeout, func() { process.Kill() })
	e.T.Cleanup(func() {
		hung.Stop()
		process.Kill()
	})
	return process
}

// Run runs a command to its end, whatever its exit code.
func (e *Env) Run(command Command) Result {
	e.T.Helper()
	return e.Start(command).Wait()
}

// Upgrade runs cmd/upgrade as the administrator.
func (e *Env) Upgrade(args ...string) Result {
	e.T.Helper()
	return e.Run(Command{Args: args})
}
