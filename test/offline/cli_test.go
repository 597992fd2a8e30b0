package offline

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	commands := strings.Fields("run plan status verify storage check audit diff wait files test undo mark manifests version completion")
	env.Upgrade("--help").Want(t, 0, commands...)
	for _, command := range commands {
		if result := env.Upgrade(command, "--help"); result.Code != 0 || !strings.Contains(result.Stdout, "Examples:") {
			t.Errorf("want examples from %s", result)
		}
	}
}

func TestVersionAndCompletionNeedNoCluster(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	for _, args := range []string{"version", "completion bash", "completion zsh", "completion fish"} {
		env.Upgrade(strings.Fields(args)...).Want(t, 0, "upgrade")
	}
}

func TestBadFlagsExit4WithAReportAndNoWrite(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	set := recolor(env)
	for flags, says := range map[string]string{
		"--bogus":                   "--bogus",
		"--name=":                   "--name",
		"--name=Not_A_Name":         "--name",
		"--namespace=":              "namespace",
		"--object-namespace=a/b":    "--object-namespace",
		"--phase=during":            "--phase",
		"--to=seven":                "--to",
		"--timeout=soon":            "--timeout",
		"--concurrency=-1":          "--concurrency",
		"--qps=-1":                  "--qps",
		"--param=novalue":           "--param",
		"--log-format=xml":          "--log-format",
		"--context=absent":          "absent",
		"--kubeconfig=absent.yaml":  "absent.yaml",
		"--dir=absent":              "absent",
		"--dir=" + env.Files(nil):   "migration",
		"--wait-for=no-slash-in-it": "--wait-for",
	} {
		if result := set.Run("run", flags); result.Code != 4 || result.Report.ExitCode != 4 || !strings.Contains(result.Report.Error, says) {
			t.Errorf("want exit 4 and %q in the report of %s", says, result)
		}
	}
	env.Upgrade("rnu").Want(t, 4, "run")
}

func TestAMistakeInAnyFileExits4WithItsLineBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	set := recolor(env)
	for _, c := range []struct{ text, line, says string }{
		{strings.ReplaceAll(kit.Editing(kit.RenameColour), "edit:", "eddit:"), "3", "eddit"},
		{kit.Editing(kit.RenameColour, "rename: {form: .a, to: .b}"), "5", "form"},
		{kit.Editing(kit.RenameColour, "jq: .spec | selct(.a)"), "5", "selct"},
		{kit.Editing(`set: {path: .spec.note, value: "${undeclared}"}`), "4", "undeclared"},
		{"description: a\ndescription: b\n" + kit.Editing(kit.RenameColour), "2", "description"},
		{"description: a\nphase: during\n" + kit.Editing(kit.RenameColour), "2", "during"},
		{"steps:\n\t- match: {}\n", "2", ""},
	} {
		set.Write("0002_bad.yaml", inGroup(c.text))
		kit.WantError(t, set.Run("run").Want(t, 4), "0002_bad.yaml:"+c.line, c.says)
	}
	set.Remove("0002_bad.yaml")
	set.Write("1_again.yaml", inGroup(kit.Editing(kit.RenameColour)))
	kit.WantError(t, set.Run("run").Want(t, 4), "0001_color.yaml", "1_again.yaml")
}

func TestTheDryRunVariableIsNeverPassedOverByACommandThatWrites(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	set := recolor(env)
	for _, command := range []testenv.Command{set.Command("run"), set.Command("mark", "applied", "1")} {
		command.Env = append(command.Env, "UPGRADE_DRY_RUN=true")
		env.Run(command).Want(t, 4, "UPGRADE_DRY_RUN")
	}
}

func TestTheSampleMigrationsPassTheirOwnCases(t *testing.T) {
	t.Parallel()
	testenv.Offline(t).Run(testenv.Command{Args: []string{"test", "--strict"}, Dir: "../.."}).Want(t, 0)
}
