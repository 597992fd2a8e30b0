package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
)

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakOf runs a command and returns its peak resident memory in MiB. That comes from /proc while it runs,
// since what the kernel reports at its end includes the memory of the process that started it.
func peakOf(b *testing.B, env *testenv.Env, command testenv.Command) (peak float64) {
	pidFile := filepath.Join(b.TempDir(), "pid")
	command.Args = append([]string{"-c", `echo $$ >"$0" && exec "$@"`, pidFile, os.Getenv("TESTENV_BINARY")}, command.Args...)
	command.Path = "sh"
	process, err := env.StartProcess(command)
	if err != nil {
		b.Fatal(err)
	}
	for {
		select {
		case <-process.Done():
			process.Wait().Want(b, 0)
			return peak
		case <-time.After(50 * time.Millisecond):
		}
		pid, _ := os.ReadFile(pidFile)
		status, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/status")
		if match := highWater.FindSubmatch(status); match != nil {
			kib, _ := strconv.ParseFloat(string(match[1]), 64)
			peak = kib / 1024
		}
	}
}

func (f *fixture) upgrade(want string, command testenv.Command) measured {
	command.Kubeconfig = f.kubeconfig
	peak := 0.0
	m := f.measure(want, func() { peak = peakOf(f.b, f.env, command) })
	m.peakMiB = peak
	return m
}

func upgradeStorage(f *fixture) measured {
	args := []string{"storage", f.w.CRDName, "--settle=0"}
	m := f.upgrade(f.storedAtV2(), testenv.Command{Args: args})
	if stale := f.holding(f.w.V1); stale > 0 {
		f.b.Fatalf("%d objects still name v1", stale)
	}
	return m
}

const editing = `steps: [{match: {apiVersion: $GROUP/v1, kind: Widget}, edit: [{rename: {from: .spec.colour, to: .spec.color}}]}]`

func upgradeEdit(f *fixture) measured {
	return f.upgrade(edited, f.w.Set(map[string]string{"0001_color.yaml": editing}).Command("run"))
}

func upgradeNothing(f *fixture) measured {
	set := f.w.Set(nil)
	for version := 1; version <= 200; version++ {
		set.Write(fmt.Sprintf("%04d_step.yaml", version), fmt.Sprintf(`description: Migration %d
steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget, where: .spec.size > 0}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
      - jq: (.spec.listeners[]? | select(.port == null)).port = %d
`, version, version))
	}
	command := set.Command("run")
	f.env.Run(command).Want(f.b, 0)
	m := f.upgrade(edited, command)

	proxy := f.env.Proxy()
	command.Kubeconfig = proxy.Kubeconfig
	f.env.Run(command).Want(f.b, 0)
	m.requests = len(proxy.Requests())
	return m
}

// upgradeResumed kills a storage step halfway, and counts the patches that the next run sends.
func upgradeResumed(f *fixture) measured {
	command := f.w.Set(map[string]string{"0001_store.yaml": "steps: [{storage: {crd: $CRD}}]"}).Command("run", "--lock-ttl=4s")
	first, err := f.env.StartProcess(command)
	f.check(err)
	for middle := f.etcdPrefix + fmt.Sprintf("w-%06d", f.objects/2); ; time.Sleep(100 * time.Millisecond) {
		stored, err := f.env.Etcd().Get(f.b.Context(), middle)
		f.check(err)
		if strings.HasPrefix(string(stored.Kvs[0].Value), f.storedAtV2()) {
			break
		}
		select {
		case <-first.Done():
			f.b.Fatal(first.Wait())
		default:
		}
	}
	first.Kill()
	time.Sleep(6 * time.Second) // The lock expires, and the writes in flight land.

	left, before := f.objects-f.holding(f.storedAtV2()), f.patchesServed()
	m := f.upgrade(f.storedAtV2(), command)
	m.requests = f.patchesServed() - before
	if f.b.Logf("%d objects were left, and the second run sent %d patches", left, m.requests); m.requests > left {
		f.b.Error("it wrote objects again")
	}
	return m
}

// patchesServed reads the API server's own count of patches to Widgets.
func (f *fixture) patchesServed() (count int) {
	metrics, err := f.env.Do(f.b.Context(), http.MethodGet, "/metrics", "", nil)
	f.check(err)
	for _, match := range regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="widgets".*verb="PATCH".*\} (\S+)$`).FindAllSubmatch(metrics, -1) {
		n, _ := strconv.ParseFloat(string(match[1]), 64)
		count += int(n)
	}
	return count
}
