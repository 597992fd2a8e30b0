package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

// libraryCall returns files, in a folder as go:embed gives them, that call the Func "edit", and options with that.
func libraryCall(b kit.Sandbox, edit upgrade.Func) (fstest.MapFS, upgrade.Options) {
	return fstest.MapFS{"migrations/0001_func.yaml": {Data: []byte(b.Expand(kit.MatchOld + "edit: [func: edit]\n"))}},
		upgrade.Options{Name: "app", Namespace: b.Namespace(), Funcs: map[string]upgrade.Func{"edit": edit}}
}

func libraryNote(_ context.Context, o map[string]any) error {
	object.Object(o).Map("spec")["note"] = "from Go"
	return nil
}

func TestTheLibraryRunsOnceForAllReplicasAndLogsToItsCaller(t *testing.T) {
	b, w := kit.NewSandbox(t, 3)
	files, options := libraryCall(b, libraryNote)
	var log bytes.Buffer
	options.Logger = slog.New(slog.NewTextHandler(&log, nil))
	config := fmt.Sprint(*b.Config)

	var replicas errgroup.Group
	results := make([]*report.Report, 3)
	for i := range results {
		replicas.Go(func() (err error) {
			results[i], err = upgrade.Run(t.Context(), b.Config, files, options)
			return err
		})
	}
	b.Must(replicas.Wait())
	ran := 0
	for _, result := range results {
		m := result.Migrations[0]
		b.WantYAML("a report", []any{result.OK, m.State, m.Steps[0].Changed}, "[true, applied, 3]")
		if m.Ran {
			ran++
		}
	}
	b.WantEqual("the replicas that migrated", ran, 1)
	b.WantEqual("log lines of a start", strings.Count(log.String(), "msg=migrating"), 1)
	b.WantEqual("the caller's config is as it was", fmt.Sprint(*b.Config) == config, true)
	w.WantSpec(3, "note", "from Go")
}

func TestAFuncIsHeldToTheRulesOfAnyEdit(t *testing.T) {
	b, w := kit.NewSandbox(t, 1)
	before := w.Revisions()
	for cause, change := range map[string]func(object.Object) error{
		"settle":     func(o object.Object) error { o.Map("spec")["note"] = o.Text("spec", "note") + "x"; return nil },
		".name":      func(o object.Object) error { o.Map("metadata")["name"] = "other"; return nil },
		"null":       func(o object.Object) error { o.Map("spec")["color"] = nil; return nil },
		".spec.nope": func(o object.Object) error { o.Map("spec")["nope"] = "x"; return nil },
		"chan":       func(o object.Object) error { o.Map("spec")["note"] = make(chan int); return nil },
		"no good":    func(o object.Object) error { delete(o, "spec"); return errors.New("no good") },
		"a bug":      func(object.Object) error { panic("a bug") },
	} {
		files, options := libraryCall(b, func(_ context.Context, o map[string]any) error { return change(o) })
		result, err := upgrade.Run(t.Context(), b.Config, files, options)
		if err == nil || result.ExitCode != 3 || !strings.Contains(result.Error, cause) || !strings.Contains(err.Error(), testenv.WidgetName(0)) {
			t.Errorf("got %d and %v, want a refusal of the Widget for %q", result.ExitCode, err, cause)
		}
	}
	before.WantSame(t, w.Revisions())
}

func TestTheLibraryStopsWithItsContextAndFreesTheLock(t *testing.T) {
	b, w := kit.NewSandbox(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	files, options := libraryCall(b, func(ctx context.Context, _ map[string]any) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	})
	if result, err := upgrade.Run(ctx, b.Config, files, options); !errors.Is(err, context.Canceled) || result.ExitCode != 1 {
		t.Errorf("got %d and %v, want 1 and context.Canceled", result.ExitCode, err)
	}
	b.WantEqual("the holder", b.Get(testenv.Ref("coordination.k8s.io/v1", "Lease", options.Namespace, "app-lock")).Text("spec", "holderIdentity"), "")
	options.Funcs["edit"] = libraryNote
	_, err := upgrade.Run(t.Context(), b.Config, files, options)
	b.Must(err)
	w.WantSpec(2, "note", "from Go")
}

func TestTheLibraryRetiresAVersionWithNoFiles(t *testing.T) {
	r := kit.NewRelease(t, kit.ForgottenWebhook, 2)
	options := upgrade.Options{Name: "app", Namespace: r.Env.Namespace(), Storage: []string{r.CRDName}, Settle: -1}
	if result, err := upgrade.Run(t.Context(), r.Env.Config, nil, options); result.ExitCode != 3 {
		t.Fatalf("got %d and %v, want the loss refused", result.ExitCode, err)
	}
	options.Ignore = []string{".spec.size"}
	r.NoError(upgrade.Run(t.Context(), r.Env.Config, nil, options))
	r.WantOnly("v2")
}

// The examples name the group example.com, so they have a control plane of their own.
func TestTheLibrarysExamplesWork(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, testenv.Options{})
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", dir, "../../examples/embedded", "../../examples/operator")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	w := env.Widgets(testenv.WidgetOptions{Group: "example.com", NoWebhook: true})
	w.Create("v1", "a", "{colour: red, config: {quota: 2Gi}}")

	embedded := filepath.Join(dir, "embedded")
	env.Run(testenv.Command{Path: embedded, Kubeconfig: os.DevNull, Args: []string{"test"}}).Want(t, 0, "a quantity becomes bytes")
	env.Run(testenv.Command{Path: embedded, Args: []string{"plan", "-n", w.Namespace}}).Want(t, 0, "+ .spec.quota: 2147483648")
	env.Run(testenv.Command{Path: embedded, Args: []string{"run", "-n", w.Namespace}}).Want(t, 0)
	env.Run(testenv.Command{Path: embedded, Args: []string{"status", "-n", w.Namespace, "-o", "json"}}).Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(1, "quota", int64(2<<30))

	operator := testenv.Command{Path: filepath.Join(dir, "operator"), Args: []string{"-namespace", w.Namespace}}
	w.Create("v1", "torn", "{colour: red, color: blue}")
	env.Run(operator).Want(t, 1, "torn", "holds another value")
	if status := w.Get("v1", "a")["status"]; status != nil {
		t.Errorf("it reconciled before it had migrated: %v", status)
	}
	env.Delete(w.Ref("v1", "torn"))
	process := env.Start(operator)
	env.Eventually("the operator to reconcile", func() error {
		if phase := w.Get("v1", "a").Text("status", "phase"); phase != "Painted red" {
			return fmt.Errorf("the phase is %q\n%s", phase, process.Stderr())
		}
		return nil
	})
	process.Signal(syscall.SIGTERM)
	if result := process.Wait().Want(t, 0, "msg=migrating"); result.Stdout != "" {
		t.Errorf("the library printed %q", result.Stdout)
	}
}
