package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestParamsAreDataInValuesAndInJq(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	set := w.Set(map[string]string{"0001_params.yaml": "params: {release: null, size: \"5\"}\n" + kit.Editing(
		`set: {path: .spec.note, value: "${release} $${release}"}`,
		"jq: .spec.size = ($params.size | tonumber) | .spec.color = $params.release",
	)})
	before := set.Revisions()
	kit.WantError(t, set.Run("run").Want(t, 4), "release", "--param")
	before.WantSame(t, set.Revisions())

	const awkward = `a=b,c: "d" ${size}`
	set.Run("run", "--param", "release="+awkward).Want(t, 0)
	w.WantSpec(1, "note", awkward+" ${release}")
	w.WantSpec(1, "color", awkward)
	w.WantSpec(1, "size", int64(5))
}

func TestFlagsComeFromTheEnvironmentAndTheCommandLineWins(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.ThreeFields(w)
	set.Write("0002_color.yaml", "params: {color: null}\n"+kit.Setting("color", `"${color}"`))
	command := testenv.Command{Args: []string{"run"}, Env: []string{
		"UPGRADE_NAME=" + set.Name, "UPGRADE_NAMESPACE=" + set.Namespace, "UPGRADE_DIR=" + set.Dir, "UPGRADE_OUTPUT=json",
		"UPGRADE_TO=1", "UPGRADE_PARAM=color=blue", "UPGRADE_OBJECT_NAMESPACE=" + w.Namespace,
	}}
	if result := env.Run(command).Want(t, 0); !result.Report.OK {
		t.Errorf("want a report from %s", result)
	}
	w.WantSpec(1, "note", "one")
	w.WantSpec(1, "color", nil)

	command.Args = []string{"run", "--to=2"}
	env.Run(command).Want(t, 0)
	w.WantSpec(1, "color", "blue")

	command.Env = append(command.Env, "UPGRADE_WAIT_TIMEOUT=soon")
	env.Run(command).Want(t, 4, "UPGRADE_WAIT_TIMEOUT")
}

func TestKubeconfigAndAsWorkAsInKubectl(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	unused := kit.Proxied(env, set)
	kit.WantError(t, set.Run("run", "--kubeconfig", env.Kubeconfig, "--context", "test", "--as", "nobody").Want(t, 3), "configmaps")
	set.Run("run", "--kubeconfig", env.Kubeconfig).Want(t, 0)
	if requests := unused.Requests(); len(requests) > 0 {
		t.Errorf("KUBECONFIG was used for %v", requests)
	}
}

func TestAMissingNamespaceForTheLedgerIsNamed(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	before := w.Revisions()
	kit.WantError(t, kit.Recolor(w).Run("run", "-n", "no-such-namespace").Want(t, 3), "no-such-namespace")
	before.WantSame(t, w.Revisions())
}

func TestMigrationsLoadFromAConfigMapVolume(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	// The kubelet keeps the files in a dated folder, behind two levels of links.
	const dated = "..2026_01_02_03_04_05.678"
	set := w.Set(nil)
	set.Dir = env.Files(map[string]string{dated + "/0001_color.yaml": w.Expand(kit.Editing(kit.RenameColour))})
	for link, target := range map[string]string{"..data": dated, "0001_color.yaml": "..data/0001_color.yaml"} {
		if err := os.Symlink(target, filepath.Join(set.Dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	set.Run("run").Want(t, 0).WantStates(t, "1:applied")
	w.WantSpec(1, "color", "red")
}

func TestRunWithFilesKeepsNoLedger(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	proxy := env.Proxy()
	command := testenv.Command{
		Args:       []string{"run", "fix-colors.yaml"},
		Dir:        env.Files(map[string]string{"fix-colors.yaml": w.Expand(kit.Editing(kit.RenameColour))}),
		Kubeconfig: proxy.Kubeconfig,
	}
	env.Run(command).Want(t, 0)
	env.Create(w.Sample(2))
	env.Run(command).Want(t, 0)
	w.WantSpec(3, "color", "red")
	if writes := proxy.Writes(); len(writes) != 6 {
		t.Errorf("want an edit and a handover for each Widget and no other write, got %v", writes)
	}
}

func TestTheReportHasItsKeysOnSuccessAndOnFailure(t *testing.T) {
	_, w := kit.WithWidgets(t, 1)
	for code, migration := range map[int]string{0: kit.Editing(kit.RenameColour), 3: kit.Editing(`jq: .spec.note += "x"`), 4: "steps: 7"} {
		result := w.Set(map[string]string{"0001_a.yaml": migration}).Run("run").Want(t, code)
		got, err := object.Decode([]byte(result.Stdout))
		if err != nil || got["ok"] != (code == 0) || (got["error"] == "") != (code == 0) || got.List("migrations") == nil || got.List("findings") == nil {
			t.Fatalf("want ok, error, migrations and findings from %s", result)
		}
		if code == 4 {
			continue
		}
		first := object.Object(got.List("migrations")[0].(map[string]any))
		step := first.List("steps")[0].(map[string]any)
		kit.WantJSON(t, "the migration and its step",
			[]any{first["version"], first["name"], first["state"], step["state"], step["matched"], step["changed"], step["failed"]},
			map[int]string{0: `[1,"a","applied","applied",1,1,0]`, 3: `[1,"a","failed","failed",1,0,1]`}[code])
	}
}

func TestAPodGetsProgressInLogLinesAndASummary(t *testing.T) {
	env, w := kit.WithWidgets(t, 10)
	set := kit.Recolor(w)
	held, release := kit.HoldWrites(t, kit.Proxied(env, set), 4)
	run := set.Start("run", "-o", "text", "--log-format", "json")
	kit.AwaitDuring(t, run, held)
	if err := run.WaitForLog(t.Context(), `"total":10`); err != nil {
		t.Fatal(err)
	}
	release()

	result := run.Wait().Want(t, 0)
	for line := range strings.Lines(result.Stderr) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %q", line)
		}
	}
	if !regexp.MustCompile(`color.*applied.*10`).MatchString(result.Stdout) || strings.ContainsAny(result.Output(), "\r\x1b") {
		t.Errorf("want a plain summary from %s", result)
	}
}

func TestATerminalGetsABarWithRateAndTimeLeft(t *testing.T) {
	env, w := kit.WithWidgets(t, 30)
	result, text := kit.OnTerminal(t, env, kit.Recolor(w).Command("run", "--qps=15"), "2")
	if !result.Report.OK || !regexp.MustCompile(`\r[^\r]*\d+/30[^\r]*/s[^\r]*\ds`).MatchString(text) {
		t.Errorf("want a bar, got %q from %s", text, result)
	}
}

func TestObjectTextStaysTextInLogs(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	env.Patch(w.Ref("v1", "w-0000"), `{"spec": {"note": "\u001b[2Jcleared"}}`)
	result := w.Set(map[string]string{"0001_a.yaml": kit.Editing("jq: error(.spec.note)")}).Run("run", "-o", "text").Want(t, 3, "cleared")
	if strings.Contains(result.Output(), "\x1b") {
		t.Errorf("an escape sequence got through: %q", result.Output())
	}
}
