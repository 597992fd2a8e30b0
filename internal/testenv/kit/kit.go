// Package test runs the built binary against a real control plane, as a user would, and judges it by what etcd holds.
package test

import (
	"log"
	"os"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

var plane testenv.Shared

func TestMain(m *testing.M) {
	remove, err := testenv.BuildOnce()
	if err != nil {
		log.Fatal(err)
	}
	code := plane.Run(m)
	remove()
	os.Exit(code)
}

// withWidgets makes the test parallel, and gives it n Widgets at v1.
func withWidgets(t *testing.T, n int) (*testenv.Env, *testenv.Widgets) {
	t.Helper()
	t.Parallel()
	env := plane.Env(t)
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(n)
	return env, w
}

// editStep is a step that edits the v1 Widgets. Each operation is one line of YAML.
func editStep(operations ...string) string {
	return "  - match: {apiVersion: $GROUP/v1, kind: Widget}\n    edit:\n      - " + strings.Join(operations, "\n      - ") + "\n"
}

// editing is a migration of one editStep.
func editing(operations ...string) string { return "steps:\n" + editStep(operations...) }

// setting is a migration that sets a field in the spec of the v1 Widgets.
func setting(field, value string) string {
	return editing("set: {path: .spec." + field + ", value: " + value + "}")
}

const renameColour = "rename: {from: .spec.colour, to: .spec.color}"

// recolor returns a set whose one migration renames spec.colour to spec.color.
func recolor(w *testenv.Widgets) *testenv.Set {
	return w.Set(map[string]string{"0001_color.yaml": editing(renameColour)})
}

// proxied sends the set's commands through a new proxy.
func proxied(env *testenv.Env, set *testenv.Set) *testenv.Proxy {
	proxy := env.Proxy()
	set.Kubeconfig = proxy.Kubeconfig
	return proxy
}

func writesWidget(r testenv.Request) bool { return r.Writes() && strings.Contains(r.Path, "/widgets/") }

// countRequests counts the recorded requests that match.
func countRequests(proxy *testenv.Proxy, match func(testenv.Request) bool) int {
	n := 0
	for _, request := range proxy.Requests() {
		if match(request) {
			n++
		}
	}
	return n
}
