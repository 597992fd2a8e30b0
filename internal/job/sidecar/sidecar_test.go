package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
)

var quiet = slog.New(slog.DiscardHandler)

// mock stands for every port of a pod. Whatever address a proxy dials, the connection goes to the mock's own.
type mock struct {
	server *httptest.Server
	// closed says which ports refuse connections.
	closed func(port string) bool

	mu       sync.Mutex
	requests []string
}

func newMock(t *testing.T, handle http.HandlerFunc) *mock {
	m := &mock{closed: func(string) bool { return false }}
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.requests = append(m.requests, strings.TrimSpace(r.Method+" "+r.Host+r.URL.Path+" "+r.Header.Get("dapr-api-token")))
		m.mu.Unlock()
		if handle != nil {
			handle(w, r)
		}
	}))
	t.Cleanup(m.server.Close)
	return m
}

func (m *mock) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if _, port, _ := net.SplitHostPort(address); m.closed(port) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return new(net.Dialer).DialContext(ctx, network, m.server.Listener.Addr().String())
}

func (m *mock) seen() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// find is Find in a pod with these annotations, wired to the mock.
func (m *mock) find(t *testing.T, s Settings, annotations map[string]string) (Proxies, error) {
	s.PodInfoDir = t.TempDir()
	var file strings.Builder
	for key, value := range annotations {
		fmt.Fprintf(&file, "%s=%q\n", key, value)
	}
	if err := os.WriteFile(filepath.Join(s.PodInfoDir, "annotations"), []byte(file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	proxies, err := Find(s)
	for _, p := range proxies {
		p.client.Transport.(*http.Transport).DialContext = m.dial
	}
	return proxies, err
}

func warnings(ctx context.Context, proxies Proxies) string {
	var findings fault.Findings
	proxies.Quit(ctx, quiet, &findings)
	var text string
	for _, finding := range findings.List() {
		text += string(finding.Severity) + " " + finding.Code + ": " + finding.Message
	}
	return text
}

func TestEachSidecarGetsItsOwnProtocol(t *testing.T) {
	t.Parallel()
	type marks = map[string]string
	classicIstio := marks{istioStatus: `{"initContainers":["istio-init"],"containers":["istio-proxy"]}`}
	const istioReady, istioQuit = "GET 127.0.0.1:15021/healthz/ready", "POST 127.0.0.1:15020/quitquitquit"
	for name, test := range map[string]struct {
		settings  Settings
		pod, env  marks
		requested []string
	}{
		"no mesh":                {pod: marks{"note": "two\nlines", "sidecar.istio.io/inject": "true"}},
		"none, in a mesh":        {settings: Settings{Kind: "none"}, pod: classicIstio},
		"istio":                  {pod: classicIstio, requested: []string{istioReady, istioQuit}},
		"istio, by name":         {settings: Settings{Kind: "Istio"}, requested: []string{istioReady, istioQuit}},
		"istio, native":          {pod: marks{istioStatus: `{"initContainers":["istio-init","istio-proxy"],"containers":null}`}, requested: []string{istioReady}},
		"no wait, but a quit":    {settings: Settings{NoWait: true}, pod: classicIstio, requested: []string{istioQuit}},
		"a wait, but no quit":    {settings: Settings{NoQuit: true}, pod: classicIstio, requested: []string{istioReady}},
		"linkerd":                {pod: marks{"linkerd.io/proxy-version": "edge"}, requested: []string{"GET 127.0.0.1:4191/ready", "POST 127.0.0.1:4191/shutdown"}},
		"kuma":                   {pod: marks{"kuma.io/sidecar-injected": "true"}, requested: []string{"GET 127.0.0.1:9901/ready", "POST 127.0.0.1:9901/quitquitquit"}},
		"envoy":                  {settings: Settings{Kind: "envoy"}, requested: []string{"GET 127.0.0.1:9901/ready", "POST 127.0.0.1:9901/quitquitquit"}},
		"consul, not injected":   {pod: marks{"consul.hashicorp.com/connect-inject-status": "pending"}},
		"another, by URL":        {settings: Settings{ReadyURL: "http://127.0.0.1:7/up", QuitURL: "http://127.0.0.1:7/down"}, requested: []string{"GET 127.0.0.1:7/up", "POST 127.0.0.1:7/down"}},
		"a URL replaces one":     {settings: Settings{Kind: "istio", QuitURL: "http://127.0.0.1:7/down"}, requested: []string{istioReady, "POST 127.0.0.1:7/down"}},
		"a URL adds to the mesh": {settings: Settings{QuitURL: "http://127.0.0.1:7/down"}, pod: classicIstio, requested: []string{istioReady, istioQuit, "POST 127.0.0.1:7/down"}},
		"linkerd, native, on another port": {
			pod:       marks{"linkerd.io/proxy-version": "edge", "config.linkerd.io/proxy-enable-native-sidecar": "true", "config.linkerd.io/admin-port": "4999"},
			requested: []string{"GET 127.0.0.1:4999/ready"},
		},
		"a Deployment's pod keeps its proxy": {
			pod:       marks{istioStatus: classicIstio[istioStatus], "pod-template-hash": "5d9c"},
			requested: []string{istioReady},
		},
		"unless that is named": {
			settings: Settings{Kind: "istio"}, pod: marks{"controller-revision-hash": "5d9c"},
			requested: []string{istioReady, istioQuit},
		},
		"by hand, a variable alone is no reason to quit": {
			settings: Settings{ByHand: true}, env: marks{"DAPR_HTTP_PORT": "3600"},
			requested: []string{"GET 127.0.0.1:3600/v1.0/healthz/outbound"},
		},
		"consul": {
			pod:       marks{"consul.hashicorp.com/connect-inject-status": "injected"},
			requested: []string{"GET 127.0.0.1:19000/ready", "POST 127.0.0.1:20600/graceful_shutdown"},
		},
		"dapr, with a token": {
			env:       marks{"DAPR_HTTP_PORT": "3600", "DAPR_API_TOKEN": "t0ken"},
			requested: []string{"GET 127.0.0.1:3600/v1.0/healthz/outbound t0ken", "POST 127.0.0.1:3600/v1.0/shutdown t0ken"},
		},
		"the mesh and Cloud SQL": {
			settings: Settings{Kind: "auto, cloud-sql-proxy"}, pod: classicIstio, env: marks{"DAPR_API_TOKEN": "not for them"},
			requested: []string{istioReady, "GET 127.0.0.1:9090/startup", istioQuit, "POST 127.0.0.1:9091/quitquitquit"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMock(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
			test.settings.Getenv = func(key string) string { return test.env[key] }
			proxies, err := m.find(t, test.settings, test.pod)
			if err == nil {
				err = proxies.Wait(t.Context(), time.Minute, quiet)
			}
			if warned := warnings(t.Context(), proxies); err != nil || warned != "" {
				t.Fatalf("error %v, warning %q", err, warned)
			}
			if got := m.seen(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(test.requested))) {
				t.Errorf("requests: %q, want %q", got, test.requested)
			}
		})
	}
}

func TestWaitOutlastsAClosedPortAndA503(t *testing.T) {
	t.Parallel()
	var dials, answers atomic.Int32
	m := newMock(t, func(w http.ResponseWriter, _ *http.Request) {
		if answers.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	m.closed = func(string) bool { return dials.Add(1) < 3 }
	proxies, _ := m.find(t, Settings{Kind: "istio"}, nil)
	if err := proxies.Wait(t.Context(), time.Minute, quiet); err != nil || answers.Load() != 3 {
		t.Errorf("%v after %d answers, want success after 3", err, answers.Load())
	}
}

func TestGivingUpNamesTheSidecarAndStillQuits(t *testing.T) {
	t.Parallel()
	m := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	})
	proxies, _ := m.find(t, Settings{Kind: "linkerd"}, nil)
	err := proxies.Wait(t.Context(), 100*time.Millisecond, quiet)
	if fault.ExitCode(err) != fault.ExitRetry || !strings.Contains(err.Error(), "linkerd") || !strings.Contains(err.Error(), "/ready answered 302") {
		t.Errorf("error: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if warned := warnings(ended, proxies); warned != "" || !slices.Contains(m.seen(), "POST 127.0.0.1:4191/shutdown") {
		t.Errorf("warning %q, requests %q", warned, m.seen())
	}
}

func TestARefusedQuitNamesTheSetting(t *testing.T) {
	t.Parallel()
	m := newMock(t, http.NotFound)
	proxies, _ := m.find(t, Settings{Kind: "linkerd"}, nil)
	warned := warnings(t.Context(), proxies)
	for _, want := range []string{"warning sidecar-quit", "404", LinkerdShutdown, "proxy.enableShutdownEndpoint"} {
		if !strings.Contains(warned, want) {
			t.Errorf("%q lacks %q", warned, want)
		}
	}
	if len(m.seen()) != 1 {
		t.Errorf("a refusal was retried: %q", m.seen())
	}
}

func TestABadFlagStillQuitsASidecarThatHasYetToListen(t *testing.T) {
	t.Parallel()
	for _, settings := range []Settings{{Kind: "istoi"}, {Kind: "none,istio"}, {ReadyURL: "localhost:15021"}} {
		var dials atomic.Int32
		m := newMock(t, nil)
		m.closed = func(string) bool { return dials.Add(1) < 4 }
		proxies, err := m.find(t, settings, map[string]string{istioStatus: "{}"})
		if fault.ExitCode(err) != fault.ExitUsage {
			t.Errorf("%+v: error %v, want one of usage", settings, err)
		}
		if warned := warnings(t.Context(), proxies); warned != "" || !slices.Equal(m.seen(), []string{"POST 127.0.0.1:15020/quitquitquit"}) {
			t.Errorf("%+v: warning %q, requests %q", settings, warned, m.seen())
		}
	}
}

func TestAClosedQuitPort(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kind, closed, warning string
	}{
		"is fine once the whole sidecar is gone":    {"istio", "15020 15021", ""},
		"is fine for a Kuma that has none":          {"kuma", "9901", ""},
		"names the flag of a proxy that still runs": {"cloud-sql-proxy", "9091", "--quitquitquit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMock(t, nil)
			proxies, _ := m.find(t, Settings{Kind: test.kind}, nil)
			if err := proxies.Wait(t.Context(), time.Minute, quiet); err != nil {
				t.Fatal(err)
			}
			m.closed = func(port string) bool { return strings.Contains(test.closed, port) }
			if warned := warnings(t.Context(), proxies); (warned == "") != (test.warning == "") || !strings.Contains(warned, test.warning) {
				t.Errorf("warning %q, want %q", warned, test.warning)
			}
		})
	}
}

func TestASidecarMayExitBeforeItAnswers(t *testing.T) {
	t.Parallel()
	var gone atomic.Bool
	m := newMock(t, func(http.ResponseWriter, *http.Request) {
		gone.Store(true)
		panic(http.ErrAbortHandler)
	})
	m.closed = func(string) bool { return gone.Load() }
	proxies, _ := m.find(t, Settings{Kind: "istio"}, nil)
	if warned := warnings(t.Context(), proxies); warned != "" || !gone.Load() {
		t.Errorf("warning %q, quit %v", warned, gone.Load())
	}
}
