// Package kit holds what the packages below test/ share: a control plane for each, migrations of Widgets,
// hooks for the proxy, and assertions.
package kit

import (
	"flag"
	"io"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/creack/pty"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

var plane testenv.Shared

// Main is the TestMain of a package whose tests run the binary. It builds that first, unless TESTENV_BINARY
// names one or -short leaves out the tests that would run it.
func Main(m *testing.M) {
	flag.Parse()
	if !testing.Short() {
		remove, err := testenv.BuildOnce()
		if err != nil {
			log.Fatal(err)
		}
		defer remove()
	}
	plane.Run(m) // The test binary exits with the result of m.Run.
}

// Env returns the control plane that the tests of the calling package share. It has no controllers.
func Env(t *testing.T) *testenv.Env {
	t.Helper()
	return plane.Env(t)
}

// WithWidgets makes the test parallel, and gives it n Widgets at v1.
func WithWidgets(t *testing.T, n int) (*testenv.Env, *testenv.Widgets) {
	t.Helper()
	t.Parallel()
	env := Env(t)
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(n)
	return env, w
}

// RunAsText is Set.Run with the output that a person sees.
func RunAsText(env *testenv.Env, set *testenv.Set, verb string, args ...string) testenv.Result {
	command := set.Command(verb, args...)
	i := slices.Index(command.Args, "-o")
	command.Args = slices.Delete(command.Args, i, i+2)
	return env.Run(command)
}

// OnTerminal runs a command with one of its streams, 1 or 2, on a terminal, and returns what that showed.
func OnTerminal(t *testing.T, env *testenv.Env, command testenv.Command, stream string) (testenv.Result, string) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	if err := pty.Setsize(screen, &pty.Winsize{Rows: 24, Cols: 120}); err != nil {
		t.Fatal(err)
	}
	shown := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(screen) // it ends in an error once the other side is closed
		shown <- string(text)
	}()

	command.Path, command.Env = "sh", append(command.Env, "TERM=xterm", "TTY="+terminal.Name())
	command.Args = append([]string{"-c", `exec "$@" ` + stream + `>"$TTY"`, "sh", os.Getenv("TESTENV_BINARY")}, command.Args...)
	result := env.Run(command)
	terminal.Close()
	return result, <-shown
}

// AwaitDuring waits for an event that must come before the process ends.
func AwaitDuring(t *testing.T, process *testenv.Process, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-process.Done():
		t.Fatalf("ended too early: %s", process.Wait())
	}
}

// Manifests returns the objects that `upgrade manifests` prints for a set. It gives that command no cluster.
func Manifests(t *testing.T, env *testenv.Env, set *testenv.Set, flags ...string) []object.Object {
	t.Helper()
	result := env.Run(testenv.Command{Kubeconfig: os.DevNull,
		Args: append([]string{"manifests", "--name", set.Name, "-n", set.Namespace, "--dir", set.Dir, "--image=upgrade:1"}, flags...)}).Want(t, 0)
	objects, err := testenv.Parse(result.Stdout)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}
