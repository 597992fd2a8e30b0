package job

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// mockSidecar is a sidecar on a port of the test's own.
type mockSidecar struct {
	flags         []string
	ready         atomic.Bool
	probes, quits atomic.Int32
}

func newMockSidecar(t *testing.T, ready bool, quitStatus int) *mockSidecar {
	m := &mockSidecar{}
	m.ready.Store(ready)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if m.probes.Add(1); !m.ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("POST /quit", func(w http.ResponseWriter, _ *http.Request) {
		m.quits.Add(1)
		w.WriteHeader(quitStatus)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	m.flags = []string{"--sidecar-ready-url", server.URL + "/ready", "--sidecar-quit-url=" + server.URL + "/quit"}
	return m
}

func (m *mockSidecar) wantQuits(t *testing.T, n int32) {
	t.Helper()
	if got := m.quits.Load(); got != n {
		t.Errorf("the sidecar was told to quit %d times, want %d", got, n)
	}
}

func TestTheAPIServerIsDialledOnlyOnceTheSidecarIsReady(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set, sidecar := kit.Recolor(w), newMockSidecar(t, false, http.StatusOK)
	proxy := kit.Proxied(env, set)
	run := set.Start("run", sidecar.flags...)
	env.Eventually("a third probe", func() error {
		if sidecar.probes.Load() < 3 {
			return os.ErrNotExist
		}
		return nil
	})
	if requests := proxy.Requests(); len(requests) > 0 {
		t.Errorf("sent %v", requests)
	}
	sidecar.ready.Store(true)
	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	sidecar.wantQuits(t, 1)
}

func TestTheSidecarIsToldToQuitOnEveryWayOut(t *testing.T) {
	t.Parallel()
	const widgets = "steps:\n  - match: {apiVersion: $GROUP/v1, kind: Widget}\n    "
	const never = widgets + "wait: {until: .spec.size == 0}\n"
	for name, test := range map[string]struct {
		migration, flag string
		unready, signal bool
		exit            int
	}{
		"a refusal":                     {migration: widgets + "assert: {that: .spec.size == 0, message: m}\n", exit: 3},
		"a bad file":                    {migration: "stpes: []", exit: 4},
		"an unknown flag before ours":   {migration: never, flag: "--bogus", exit: 4},
		"a malformed flag before ours":  {migration: never, flag: "---name", exit: 4},
		"a bad value before ours":       {migration: never, flag: "--timeout=soon", exit: 4},
		"a timeout":                     {migration: never, flag: "--timeout=1s", exit: 1},
		"a sidecar that is not ready":   {migration: never, flag: "--wait-timeout=1s", unready: true, exit: 1},
		"SIGTERM":                       {migration: never, signal: true, exit: 1},
		"SIGTERM in the sidecar's wait": {migration: never, unready: true, signal: true, exit: 1},
	} {
		t.Run(name, func(t *testing.T) {
			_, w := kit.WithWidgets(t, 1)
			sidecar := newMockSidecar(t, !test.unready, http.StatusOK)
			run := w.Set(map[string]string{"0001_a.yaml": test.migration}).Start("run", append(strings.Fields(test.flag), sidecar.flags...)...)
			if test.signal {
				if err := run.WaitForLog(t.Context(), "waiting"); err != nil {
					t.Fatal(err)
				}
				run.Signal(syscall.SIGTERM)
			}
			run.Wait().Want(t, test.exit)
			sidecar.wantQuits(t, 1)
		})
	}
}

func TestARefusedQuitKeepsTheExitCode(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	sidecar := newMockSidecar(t, true, http.StatusNotFound)
	// The URLs replace both of Linkerd's.
	kit.Recolor(w).Run("run", append(sidecar.flags, "--sidecar=linkerd", "--strict")...).Want(t, 0).WantFinding(t, report.Warning, "proxy.enableShutdownEndpoint")
}

func TestWaitAndQuitAreSeparateSwitches(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	unready, ready := newMockSidecar(t, false, http.StatusOK), newMockSidecar(t, true, http.StatusOK)
	env.Upgrade(append([]string{"wait", "--sidecar-no-wait"}, unready.flags...)...).Want(t, 0)
	unready.wantQuits(t, 1)
	env.Upgrade(append([]string{"wait", "--sidecar-no-quit"}, ready.flags...)...).Want(t, 0)
	ready.wantQuits(t, 0)
}

func TestWaitRunsACommandAndEndsAsItDoes(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	start := func(sidecar *mockSidecar, command ...string) *testenv.Process {
		return env.Start(testenv.Command{Stdin: "input", Args: append(append([]string{"wait"}, sidecar.flags...), append([]string{"--"}, command...)...)})
	}
	for script, exit := range map[string]int{"cat": 0, "cat; exit 42": 42, "cat; exit 2": 2, "cat; kill -KILL $$": 137} {
		sidecar := newMockSidecar(t, true, http.StatusOK)
		if result := start(sidecar, "sh", "-c", script).Wait().Want(t, exit); result.Stdout != "input" {
			t.Errorf("want the command's output alone from %s", result)
		}
		sidecar.wantQuits(t, 1)
	}

	sidecar := newMockSidecar(t, true, http.StatusOK)
	run := start(sidecar, "sh", "-c", `trap 'exit 7' TERM; echo started >&2; for i in $(seq 600); do sleep 0.1; done`)
	if err := run.WaitForLog(t.Context(), "started"); err != nil {
		t.Fatal(err)
	}
	run.Signal(syscall.SIGTERM)
	run.Wait().Want(t, 7)
	sidecar.wantQuits(t, 1)

	start(sidecar, "no-such-program").Wait().Want(t, 4, "no-such-program")
	sidecar.wantQuits(t, 2)
}

func TestWaitRunsNoCommandUntilAllIsReady(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	ran := filepath.Join(t.TempDir(), "ran")
	env.Upgrade("wait", "-n", env.Namespace(), "--wait-for=deploy/absent", "--wait-timeout=1s", "--", "touch", ran).Want(t, 1, "absent does not exist")
	if _, err := os.Stat(ran); err == nil {
		t.Error("the command ran")
	}
}

func TestRunWritesNothingUntilWhatItWaitsForIsReady(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	before := set.Revisions()
	run := set.Start("run", "--wait-for=serviceaccount/operator")
	if err := run.WaitForLog(t.Context(), "operator does not exist"); err != nil {
		t.Fatal(err)
	}
	before.WantSame(t, set.Revisions())
	env.Create(testenv.Ref("v1", "ServiceAccount", set.Namespace, "operator"))
	run.Wait().Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(1, "color", "red")
}
