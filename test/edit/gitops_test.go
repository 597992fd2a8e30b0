package edit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestPlanAndRunNameEachManagerThatWouldPutAChangeBack(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	tools := map[string]string{"argocd-controller": "Argo CD", "kustomize-controller": "Flux", "helm-controller": "Flux", "helm": "Helm", "kubectl": ""}
	for manager := range tools {
		env.Apply(manager, w.Sample(0).With(object.Keys("metadata", "name"), manager))
	}
	set := w.Set(map[string]string{"0001_own.yaml": kit.Setting("paused", "true")})
	set.Run("run", "--strict").Want(t, 0) // Nobody owns that field.

	set.Write("0007_color.yaml", kit.Editing(kit.RenameColour))
	for _, verb := range []string{"plan", "run"} {
		result := set.Run(verb).Want(t, 0)
		for manager, tool := range tools {
			if tool != "" {
				result.WantFinding(t, report.Warning, "gitops-managed", "/"+manager+" .spec.colour "+tool, `"`+manager+`"`, "upgrade files --dir", "--from 6 --to 7")
			}
		}
		if len(result.Report.Findings) != 4 {
			t.Errorf("want no other finding: %s", result)
		}
	}

	set.Write("0008_gone.yaml", "steps:\n"+kit.MatchWidgets+"    delete: {}\n")
	set.Run("plan", "--strict").Want(t, 3).WantFinding(t, report.Warning, "gitops-managed", "Argo CD", "--from 7 --to 8")
}

func TestTheCommandThatTheWarningNamesEndsTheTugOfWar(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	const manager = "kustomize-controller"
	manifest := filepath.Join(env.Files(map[string]string{"widget.yaml": yamlfile.Render(w.Sample(0))}), "widget.yaml")
	env.Apply(manager, w.Sample(0))
	set := w.Set(map[string]string{"0001_color.yaml": "params: {note: null, unused: kept}\n" + kit.Editing(kit.RenameColour, `set: {path: .metadata.labels.note, value: "${note}"}`)})
	set.Dir = gitopsAwkwardDir(t, set.Dir)

	warning := set.Run("run", "--param", "note=given").Want(t, 0).Report.Findings[0]
	_, command, _ := strings.Cut(warning.Message, ": upgrade ")
	command = strings.NewReplacer("=VALUE", "=given", " PATH", " "+manifest).Replace(command)
	binary, err := env.Binary()
	if err != nil {
		t.Fatal(err)
	}
	env.Run(testenv.Command{Path: "/bin/sh", Args: []string{"-c", binary + " " + command}}).Want(t, 0, "1 file changed")

	migrated, err := os.ReadFile(manifest)
	if err != nil {
		t.Fatal(err)
	}
	env.Apply(manager, env.Object(string(migrated)))
	kit.WantJSON(t, "spec after the next sync", w.Stored()[0]["spec"], `{"color":"red","note":"note 0","size":1}`)
}

// gitopsAwkwardDir gives a folder a name that a shell would split.
func gitopsAwkwardDir(t *testing.T, dir string) string {
	t.Helper()
	link := filepath.Join(t.TempDir(), "team's migrations")
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	return link
}

func TestAPlanOfOneFileFindsWhatGitHasPutBack(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("kustomize-controller", w.Sample(0))
	set := kit.Recolor(w)
	set.Run("run").Want(t, 0)
	args := []string{"plan", filepath.Join(set.Dir, "0001_color.yaml"), "-o", "json"}
	env.Upgrade(append(args, "--exit-code")...).Want(t, 0).WantCounts(t, 1, 1, 0, 0)

	env.Apply("kustomize-controller", w.Sample(0))
	before := set.Revisions()
	env.Upgrade(args...).Want(t, 0).WantCounts(t, 1, 1, 1, 0).WantFinding(t, report.Warning, "gitops-managed", "w-0000", ".spec.colour")
	env.Upgrade(append(args, "--exit-code")...).Want(t, 3, "--exit-code")
	before.WantSame(t, set.Revisions())
}
