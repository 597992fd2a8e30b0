package offline

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// widgetCRD is the CRD of the Widgets that recolor edits.
func widgetCRD(t *testing.T) string {
	t.Helper()
	return filepath.Join(kit.SampleDir(t), "../examples/widget/crds/new.yaml")
}

func TestTheSampleManifestsAreWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	binary, err := env.Binary()
	if err != nil {
		t.Fatal(err)
	}
	committed, fresh := filepath.Join(kit.SampleDir(t), "../manifests"), t.TempDir()
	if err := os.CopyFS(fresh, os.DirFS(committed)); err != nil {
		t.Fatal(err)
	}
	env.Run(testenv.Command{Path: filepath.Join(committed, "generate.sh"), Args: []string{binary, fresh}}).Want(t, 0)
	for _, dir := range []string{committed, fresh} {
		err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				have, haveErr := os.ReadFile(filepath.Join(committed, path))
				want, wantErr := os.ReadFile(filepath.Join(fresh, path))
				if haveErr != nil || wantErr != nil || string(have) != string(want) {
					t.Fatalf("manifests/%s is out of date. Run `make manifests`.", path)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheJobGetsTheFlagsOfARunAndNotThoseOfTheWorkstation(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	objects := kit.Manifests(t, env, recolor(env), "--crds", widgetCRD(t),
		"--context=mine", "--strict", "--settle=1m", "--wait-for=deploy/a", "--wait-for=sts/b", "--sidecar=istio", "--timeout=1h")
	args := object.Object(objects[len(objects)-1].List("spec", "template", "spec", "containers")[0].(map[string]any)).List("args")
	want := []any{"run", "--name=app", "--dir=/migrations", "--settle=1m", "--sidecar=istio", "--plan-first", "--wait-for=deploy/a", "--wait-for=sts/b", "--timeout=1h0m0s"}
	if !slices.Equal(args, want) {
		t.Errorf("args are %q, want %q", args, want)
	}
}

func TestManifestsSaysWhereItGuessesAndWhatItCannotDo(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	set := recolor(env)
	manifests := func(flags ...string) testenv.Result {
		return env.Upgrade(append([]string{"manifests", "--name=app", "-n=shop", "--image=upgrade:1", "--dir", set.Dir}, flags...)...)
	}
	manifests().Want(t, 0, "guessed", "--crds")
	if result := manifests("--crds", widgetCRD(t), "--strict").Want(t, 0); result.Stderr != "" {
		t.Errorf("want no warning from %s", result)
	}
	for flags, says := range map[string]string{
		"--image=":                        "--image",
		"--namespace=":                    "--namespace",
		"--format=olm":                    "--format",
		"--format=helm --chart-dir=crds":  "--chart-dir",
		"--param=typo=1":                  "typo",
		"--storage=*.example.org":         "--crds",
		"--wait-for=widget/a":             "group",
		"--sidecar=istoi":                 "--sidecar",
		"--backup=objects.json":           "--backup",
		"--crds=" + set.Dir + "/absent.x": "absent.x",
	} {
		if result := manifests(strings.Fields(flags)...); result.Code != 4 || result.Stdout != "" || !strings.Contains(result.Stderr, says) {
			t.Errorf("want exit 4, no YAML and %q from %s", says, result)
		}
	}
}

func TestTheSampleJobsFailAtOnceOnlyForAPersonAndLeaveTheirLogs(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	dir := filepath.Join(kit.SampleDir(t), "../manifests")
	for format, command := range map[string]testenv.Command{
		"plain":  {Path: env.Tool("kubectl"), Args: []string{"kustomize", dir + "/kustomize"}},
		"argocd": {Path: "sh", Args: []string{"-c", "cat *.yaml"}, Dir: dir + "/argocd"},
		"helm":   {Path: env.Tool("helm"), Args: []string{"template", dir + "/chart", "-s", "templates/upgrade.yaml"}},
	} {
		objects, err := testenv.Parse(env.Run(command).Want(t, 0).Stdout)
		jobs := slices.DeleteFunc(objects, func(o object.Object) bool { return o.Kind() != "Job" })
		if err != nil || len(jobs) == 0 {
			t.Fatalf("%s has no Job: %v", format, err)
		}
		for _, job := range jobs {
			what := format + " " + job.String()
			kit.WantJSON(t, what+": restartPolicy", job.Text("spec", "template", "spec", "restartPolicy"), `"Never"`)
			kit.WantJSON(t, what+": the first failure rule", job.List("spec", "podFailurePolicy", "rules")[0],
				`{"action":"FailJob","onExitCodes":{"containerName":"upgrade","operator":"In","values":[3,4]}}`)
			// It would delete a failed Job's logs, and at 0 it hangs a sync of Argo CD.
			kit.WantJSON(t, what+": ttlSecondsAfterFinished", job.Map("spec")["ttlSecondsAfterFinished"], "null")
			if format == "helm" {
				kit.WantJSON(t, what+": the log policy", job.Text("metadata", "annotations", "helm.sh/hook-output-log-policy"), `"hook-failed,hook-succeeded"`)
			}
		}
	}
}
