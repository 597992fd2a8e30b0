package kit

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

// Proxied sends the set's commands through a new proxy.
func Proxied(env *testenv.Env, set *testenv.Set) *testenv.Proxy {
	proxy := env.Proxy()
	set.Kubeconfig = proxy.Kubeconfig
	return proxy
}

// WritesWidget reports whether a request really writes one Widget.
func WritesWidget(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/widgets/") }

// CountRequests counts the recorded requests that match.
func CountRequests(proxy *testenv.Proxy, match func(testenv.Request) bool) int {
	n := 0
	for _, request := range proxy.Requests() {
		if match(request) {
			n++
		}
	}
	return n
}

// HoldWrites lets some writes to Widgets through, closes held at the next, and holds all later ones until release.
func HoldWrites(t *testing.T, proxy *testenv.Proxy, pass int32) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var writes atomic.Int32
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if WritesWidget(r) {
			if n := writes.Add(1); n > pass {
				if n == pass+1 {
					close(reached)
				}
				<-released
			}
		}
		return testenv.Action{}
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return reached, release
}
