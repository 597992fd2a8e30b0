package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestTheReadmesMigrationGivesTheOutputThatItShows(t *testing.T) {
	const count = 200
	env, w := kit.WithWidgets(t, count)
	w.AddV2()
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	block := func(language string) string {
		return strings.ReplaceAll(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(readme))[1], "example.com", w.Group)
	}
	// Times vary, and the test's longer group name widens a column.
	steady := func(text string) string {
		return regexp.MustCompile(`\d+\.\ds`).ReplaceAllString(strings.Join(strings.Fields(text), " "), "TIME")
	}
	dir, namespace := env.Files(map[string]string{"migrations/0001_v2.yaml": block("yaml")}), env.Namespace()
	for _, shown := range strings.Split(block("console"), "$ upgrade ")[1:] {
		line, want, _ := strings.Cut(shown, "\n")
		args := strings.Fields(strings.Replace(line, "-n widgets", "-n "+namespace, 1))
		result := env.Run(testenv.Command{Args: args, Dir: dir, Env: []string{"UPGRADE_SETTLE=0s"}}).Want(t, 0)
		if steady(result.Stdout) != steady(want) {
			t.Errorf("the README shows\n%s\nbut got %s", want, result)
		}
	}
	w.WantSpec(count, "color", "red")
}
