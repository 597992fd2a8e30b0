package testenv

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// Offline returns an Env with no control plane, for a test that only writes files and runs commands.
// Its Config and Kubeconfig lead to a server that fails the test at any request.
func Offline(t testing.TB) *Env {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("want no request to the cluster, got %s %s", r.Method, r.URL)
		http.Error(w, "this test has no cluster", http.StatusForbidden)
	}))
	t.Cleanup(server.Close)

	c := &Cluster{Dir: t.TempDir(), Config: &rest.Config{Host: server.URL}, client: server.Client()}
	c.binary = sync.OnceValues(c.build)
	e := &Env{Cluster: c, T: t, offline: true}
	c.leash = must(newLeash(c.Dir))(e)
	t.Cleanup(c.leash.release)
	c.Kubeconfig = must(c.WriteKubeconfig(c.Config))(e)
	return e
}

// skipIfShort leaves out a test that needs a control plane, under -short and for no other reason.
func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
}
