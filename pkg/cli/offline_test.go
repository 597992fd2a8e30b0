package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/upgrade/upgrade/pkg/report"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"upgrade": func() { os.Exit(Main(Options{})) }})
}

func TestFilesAndTestOnTheCommandLine(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/offline",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0") // Under -race, each command would end with a second's sleep.
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exitsWith},
	})
}

// exitsWith is the script command "exits CODE PROGRAM ARG...".
func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("ended with %v, want exit %s", err, args[0])
	}
}

func TestTheSampleSetAndEveryExamplePassTheirCases(t *testing.T) {
	dirs, err := filepath.Glob("../../examples/cases/*/in.yaml")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for i := range dirs {
		dirs[i] = filepath.Dir(dirs[i])
	}
	for _, dir := range append(dirs, "../../migrations") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			code := newApp(Options{}, nil, &stdout, &stderr).execute(t.Context(), []string{"test", "--strict", "-o", "json", "--dir", dir})
			var result report.Report
			if err := json.Unmarshal(stdout.Bytes(), &result); err != nil || code != 0 || len(result.Cases) == 0 {
				t.Errorf("exit %d, %v\n%s%s", code, err, &stdout, &stderr)
			}
		})
	}
}
