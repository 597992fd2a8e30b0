package offline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestFilesKeepsTheWayInWhichAManifestWasSaved(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	const manifest = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\n\nspec:\n  colour: red # kept\n  size: 1\n"
	forms := map[string]func(string) string{
		"clean.yaml":   func(text string) string { return text },
		"short.yml":    func(text string) string { return text },
		"upper.YAML":   func(text string) string { return text },
		"bom.yaml":     func(text string) string { return "\ufeff" + text },
		"crlf.yaml":    func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"leading.yaml": func(text string) string { return "---\n" + text },
		"empty.yaml":   func(text string) string { return "---\n---\n# nothing\n---\n" + text + "---\n" },
		"unended.yaml": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"all.YML": func(text string) string {
			return "\ufeff---\r\n" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n")
		},
	}
	named := func(file string) string {
		return strings.Replace(manifest, "name: a", "name: "+strings.ToLower(file), 1)
	}
	files := map[string]string{}
	for name, saved := range forms {
		files[name] = saved(named(name))
	}
	dir := env.Files(files)
	migrations := env.Files(map[string]string{"0001_color.yaml": inGroup(kit.Editing(kit.RenameColour, kit.PauseWidget))})
	env.Upgrade("files", "--dir", migrations, "--write", "--strict", dir).Want(t, 0)
	for name, saved := range forms {
		want := saved(strings.Replace(named(name), "colour", "color", 1) + "  paused: true\n")
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
		}
	}
}
