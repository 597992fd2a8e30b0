package render_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/testenv"
)

const (
	post = "steps:\n  - match: {apiVersion: v1, kind: ConfigMap}\n    delete: {}\n"
	pre  = "phase: pre\nsteps:\n  - match: {apiVersion: v1, kind: Service}\n    delete: {}\n"
)

type files = map[string]string

// options gives each step permission to delete what it matches.
func options(t *testing.T, format render.Format, sources files) render.Options {
	t.Helper()
	folder := fstest.MapFS{}
	for name, text := range sources {
		folder[name] = &fstest.MapFile{Data: []byte(text)}
	}
	set, err := spec.Load(folder, "migrations", spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	o := render.Options{
		Format: format, Name: "app", Namespace: "shop", Image: "upgrade:1", Set: set,
		ValuesKey: "upgrade", ChartDir: "migrations", Expressions: &render.Expressions{},
		Permissions: func(set spec.Set, params map[string]string, phase spec.Phase) (list []rbac.Permission, err error) {
			for _, m := range set {
				if m, err = m.Bind(params); err != nil {
					return nil, err
				}
				if match := m.Steps[0].Match; phase == spec.Post || m.Phase == phase {
					resource := schema.GroupResource{Group: object.Group(match.APIVersions[0]), Resource: strings.ToLower(match.Kind) + "s"}
					list = append(list, rbac.On(resource, match.Namespace, match.Name, "delete")...)
				}
			}
			return list, nil
		},
	}
	if format == render.Helm {
		o.Namespace = o.Expressions.Hide("{{ .Release.Namespace }}")
	}
	return o
}

type objects []object.Object

// rendered returns what a cluster would get. Under Helm that is from a chart with these files, and with these arguments.
func rendered(t *testing.T, o render.Options, chartFiles files, args ...string) (objects, error) {
	t.Helper()
	out, err := render.Render(o, &fault.Findings{})
	if err != nil {
		return nil, err
	}
	if o.Format == render.Helm {
		chart := t.TempDir()
		all := files{"Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}", "templates/upgrade.yaml": string(out)}
		for name, text := range chartFiles {
			all["migrations/"+name] = text
		}
		for name, text := range all {
			path := filepath.Join(chart, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		helm, err := testenv.Tool(t.Context(), "helm")
		if err != nil {
			t.Fatal(err)
		}
		command := exec.CommandContext(t.Context(), helm, append([]string{"template", "--namespace=shop", chart}, args...)...)
		command.Env = []string{"HOME=" + t.TempDir()}
		if out, err = command.CombinedOutput(); err != nil {
			return nil, errors.New(string(out))
		}
	}
	return testenv.Parse(string(out))
}

func mustRender(t *testing.T, o render.Options, chartFiles files, args ...string) objects {
	t.Helper()
	all, err := rendered(t, o, chartFiles, args...)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func (all objects) ofKind(kind string) objects {
	return slices.DeleteFunc(slices.Clone(all), func(o object.Object) bool { return o.Kind() != kind })
}

func container(job object.Object) object.Object {
	return job.List("spec", "template", "spec", "containers")[0].(map[string]any)
}

func want(t *testing.T, got any, json string) {
	t.Helper()
	if text := string(object.JSON(got)); text != json {
		t.Errorf("got  %s\nwant %s", text, json)
	}
}

var formats = []render.Format{render.Plain, render.Helm, render.ArgoCD}

func TestMigrationsReachThePodByteForByte(t *testing.T) {
	t.Parallel()
	shipped := files{
		"1_template.yaml": "---\n# {{ fail \"run\" }} <no value> << .Name >> $(HOME) 😀\n\n#\ttab \n" + post,
		"2_no_end.yml":    strings.TrimSpace(post),
		"3_windows.yaml":  strings.ReplaceAll(post, "\n", "\r\n"),
		"4_spaces.YAML":   "\n  # first\n" + post + "\n\n",
		"5_unusual.yaml":  post + "# \ufffd \u00a0\n",
	}
	sources := maps.Clone(shipped)
	sources["1_template.test.yaml"] = "cases:\n  - {name: a, given: 1_in.yaml}\n"
	sources["1_in.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: a}}\n"
	sources["README.md"] = "Notes."
	for _, format := range formats {
		configMap := mustRender(t, options(t, format, sources), sources).ofKind("ConfigMap")[0]
		got := files{}
		for name := range configMap.Map("data") {
			got[name] = configMap.Text("data", name)
		}
		for name := range configMap.Map("binaryData") {
			data, _ := base64.StdEncoding.DecodeString(configMap.Text("binaryData", name))
			got[name] = string(data)
		}
		if !maps.Equal(got, shipped) {
			t.Errorf("%s: the ConfigMap holds\n%q, want\n%q", format, got, shipped)
		}
	}
}

func TestParamsReachTheJobAndItsRulesAsText(t *testing.T) {
	t.Parallel()
	sources := files{"1_a.yaml": `params: {name: '{{ fail "run" }}', note: ""}
steps:
  - match: {apiVersion: v1, kind: ConfigMap, namespace: "no", name: "${name}"}
    delete: {}
`}
	for _, format := range formats {
		o := options(t, format, sources)
		o.Params = map[string]string{"note": "$(HOME): \"a\"\n<no value> {{"}
		all := mustRender(t, o, sources)
		role := all.ofKind("Role")[0]
		want(t, []any{role.Namespace(), role["rules"]},
			`["no",[{"apiGroups":[""],"resourceNames":["{{ fail \"run\" }}"],"resources":["configmaps"],"verbs":["delete"]}]]`)
		if args := container(all.ofKind("Job")[0]).List("args"); args[len(args)-1] != "--param=note=$$(HOME): \"a\"\n<no value> {{" {
			t.Errorf("%s: args are %q", format, args)
		}
	}
}

func TestAChartsValuesSetParamsAndTheRulesFollow(t *testing.T) {
	t.Parallel()
	step := "steps:\n  - match: {apiVersion: '${group}/v1', kind: Thing, namespace: '${namespace}', name: '${release}-${n}'}\n    delete: {}\n"
	sources := files{
		"1_a.yaml": "params: {group: a.example.com, namespace: one, release: null, n: '1'}\n" + step,
		"2_b.yaml": "params: {group: a.example.com, namespace: two, release: null, n: '1'}\n" + step,
	}
	o := options(t, render.Helm, sources)
	if _, err := rendered(t, o, sources); err == nil || !strings.Contains(err.Error(), "upgrade.params.release") {
		t.Errorf("without a required param: %v", err)
	}
	granted := func(all objects) (list []string) {
		for _, role := range all.ofKind("Role") {
			rule := object.Object(role.List("rules")[0].(map[string]any))
			list = append(list, fmt.Sprint(role.Namespace(), "/", role.Name(), rule["apiGroups"], rule["resourceNames"]))
		}
		return list
	}
	want(t, granted(mustRender(t, o, sources, "--set=upgrade.params.release=r")),
		`["one/app-upgrade:shop:0[a.example.com] [r-1]","two/app-upgrade:shop:1[a.example.com] [r-1]"]`)

	o.Params = map[string]string{"release": o.Expressions.Hide(`x{{ .Release.Name | upper }}`)}
	all := mustRender(t, o, sources, "--name-template=r", `--set-json=upgrade.params={"namespace": "three", "n": 12345678}`)
	want(t, granted(all), `["three/app-upgrade:shop:0[a.example.com] [xR-12345678]","three/app-upgrade:shop:1[a.example.com] [xR-12345678]"]`)
	want(t, container(all.ofKind("Job")[0])["args"],
		`["run","--name=app","--dir=/migrations","--timeout=240s","--param=n=12345678","--param=namespace=three","--param=release=xR"]`)
}

func TestAChartsValuesShapeThePod(t *testing.T) {
	t.Parallel()
	sources := files{"1_a.yaml": post}
	o := options(t, render.Helm, sources)
	job := mustRender(t, o, sources, `--set-json=upgrade={"image": "mine:2", "timeoutSeconds": 1200000, "backoffLimit": 0, "extraArgs": ["-v"],
"resources": {"limits": {"memory": "2Gi"}}, "nodeSelector": {"pool": "a"}, "tolerations": [{"operator": "Exists"}], "annotations": {"a": 1},
"podAnnotations": {"b": true}, "podLabels": {"sidecar.istio.io/inject": false}, "podSecurityContext": {"runAsUser": 1000680000}}`).ofKind("Job")[0]
	pod, c := job.Map("spec", "template"), container(job)
	want(t, []any{c["image"], c.List("args")[3:], c["resources"], c.List("env")[2]}, `["mine:2",["--timeout=1200000s","-v"],{"limits":{"cpu":"1","memory":"2Gi"},"requests":{"cpu":"100m","memory":"128Mi"}},`+
		`{"name":"GOMEMLIMIT","valueFrom":{"resourceFieldRef":{"resource":"limits.memory"}}}]`)
	want(t, []any{job.Map("spec")["backoffLimit"], job.Map("spec")["activeDeadlineSeconds"], job.Text("metadata", "annotations", "a"),
		pod.Text("metadata", "annotations", "b"), pod.Labels()["sidecar.istio.io/inject"]}, `[0,1200050,"1","true","false"]`)
	want(t, []any{pod.Map("spec", "nodeSelector"), pod.List("spec", "tolerations"), pod.Map("spec", "securityContext")},
		`[{"pool":"a"},[{"operator":"Exists"}],{"runAsUser":1000680000,"seccompProfile":{"type":"RuntimeDefault"}}]`)

	if all := mustRender(t, o, sources, "--set=upgrade.enabled=false"); len(all) > 0 {
		t.Errorf("a disabled hook has %v", all)
	}
}

func TestAChartTakesEmptyValuesNamedTemplatesAndTestData(t *testing.T) {
	o := options(t, render.Helm, files{"1_a.yaml": post})
	o.Name = o.Expressions.Hide(`{{ template "own.name" . }}`)
	all := mustRender(t, o, files{
		"../templates/_helpers.tpl": `{{ define "own.name" }}named{{ end }}`,
		"../values.yaml":            "upgrade: {backoffLimit: , timeoutSeconds: }",
		"1_a.yaml":                  post, "1_a.test.yaml": "cases: [{name: a, given: 1_a.in.yaml}]",
		"1_a.in.yaml": "apiVersion: tekton.dev/v1\nkind: Task\nspec:\n  steps: []\n",
	})
	job := all.ofKind("Job")[0]
	want(t, []any{job.Name(), job.Map("spec")["backoffLimit"], job.Map("spec")["activeDeadlineSeconds"]}, `["named-upgrade",4,290]`)
	want(t, slices.Sorted(maps.Keys(all.ofKind("ConfigMap")[0].Map("data"))), `["1_a.yaml"]`)
}

func TestAChartFailsToRenderWhereItsHookWouldMislead(t *testing.T) {
	t.Parallel()
	o := options(t, render.Helm, files{"1_a.yaml": post})
	for says, chartFiles := range map[string]files{
		"has no migrations":       {},
		"no pre-upgrade hook":     {"1_a.yaml": post, "2_b.yaml": pre},
		"2_b.ymal is not named":   {"1_a.yaml": post, "2_b.ymal": post},
		"next.yaml is not named":  {"1_a.yaml": post, "next.yaml": post},
		"too large for a ConfigM": {"1_a.yaml": post + strings.Repeat("#\n", 1<<19)},
	} {
		if _, err := rendered(t, o, chartFiles); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("error %v, want %q", err, says)
		}
	}
	added := mustRender(t, o, files{"1_a.yaml": post, "2_b.yaml": post}).ofKind("ConfigMap")[0]
	want(t, slices.Sorted(maps.Keys(added.Map("data"))), `["1_a.yaml","2_b.yaml"]`)
}

func TestAPreHookBringsItsOwnPermissionsAndKeepsThem(t *testing.T) {
	t.Parallel()
	sources := files{"1_a.yaml": pre, "2_b.yaml": post}
	for format, hooks := range map[render.Format][3]string{
		render.Helm: {"pre-upgrade -1 before-hook-creation", "pre-upgrade 0 before-hook-creation,hook-succeeded",
			"post-install,post-upgrade 0 before-hook-creation,hook-succeeded"},
		render.ArgoCD: {"PreSync -1 BeforeHookCreation", "PreSync BeforeHookCreation,HookSucceeded", "PostSync BeforeHookCreation,HookSucceeded"},
	} {
		o := options(t, format, sources)
		o.PostFlags = []string{"--wait-for=deployment/new"}
		all := mustRender(t, o, sources)
		if len(all) != 10 {
			t.Errorf("%s: %v", format, all)
		}
		for _, o := range all {
			var words []string
			for _, key := range []string{"hook", "hook-weight", "sync-wave", "hook-delete-policy"} {
				words = append(words, o.Text("metadata", "annotations", "helm.sh/"+key), o.Text("metadata", "annotations", "argocd.argoproj.io/"+key))
			}
			isPre, text, wanted := strings.Contains(o.Name(), "-pre"), string(object.JSON(o)), ""
			switch {
			case o.Kind() == "Job" && isPre:
				wanted = hooks[1]
			case o.Kind() == "Job":
				wanted = hooks[2]
			case isPre:
				wanted = hooks[0]
			}
			if got := strings.Join(strings.Fields(strings.Join(words, " ")), " "); got != wanted {
				t.Errorf("%s: %s is the hook %q, want %q", format, o, got, wanted)
			}
			if o.Kind() == "Job" && (strings.Contains(text, "--phase=pre") != isPre || strings.Contains(text, "--wait-for") == isPre) ||
				o.Kind() == "ClusterRole" && strings.Contains(text, "configmaps") == isPre {
				t.Errorf("%s: wrong for its phase: %s", format, text)
			}
		}
	}
}

func TestLongNamesFitAndStayApart(t *testing.T) {
	t.Parallel()
	sources := files{"1_a.yaml": pre}
	long := strings.Repeat("a", 32) + "-" + strings.Repeat("b", 19)
	seen := map[string]bool{}
	for _, name := range []string{long + "1", long + "2"} {
		plain, literal, templated := options(t, render.Plain, sources), options(t, render.Helm, sources), options(t, render.Helm, sources)
		plain.Name, plain.Phase, literal.Name, templated.Name = name, spec.Pre, name, templated.Expressions.Hide("{{ .Release.Name }}")
		jobs := mustRender(t, literal, sources).ofKind("Job")
		if other := mustRender(t, templated, sources, "--name-template="+name).ofKind("Job"); fmt.Sprint(other) != fmt.Sprint(jobs) {
			t.Errorf("a name from Helm gives %v, and the same name as a flag %v", other, jobs)
		}
		for _, job := range append(jobs, mustRender(t, plain, nil).ofKind("Job")...) {
			if len(job.Name()) > 63 || seen[job.Name()] {
				t.Errorf("%s is too long, or taken", job)
			}
			seen[job.Name()] = true
		}
	}
}

func TestAPlainJobGetsANewNameWhenItChanges(t *testing.T) {
	t.Parallel()
	names := map[string]bool{}
	for _, change := range []func(*render.Options){
		func(*render.Options) {},
		func(*render.Options) {},
		func(o *render.Options) { o.Image = "upgrade:2" },
		func(o *render.Options) { o.Flags = []string{"--strict"} },
		func(o *render.Options) { o.Set[0].Source = []byte(post + "# more\n") },
	} {
		o := options(t, render.Plain, files{"1_a.yaml": post})
		change(&o)
		names[mustRender(t, o, nil).ofKind("Job")[0].Name()] = true
	}
	if len(names) != 4 {
		t.Errorf("want a name for each of 4 contents, got %v", names)
	}
}

func TestALargeSetIsToldWhatToDo(t *testing.T) {
	t.Parallel()
	padded := func(format render.Format, size int) render.Options {
		o := options(t, format, files{"1_a.yaml": post})
		o.Set[0].Source = []byte(post + strings.Repeat("#", size))
		return o
	}
	var findings fault.Findings
	if _, err := render.Render(padded(render.Plain, 300<<10), &findings); err != nil || !strings.Contains(fmt.Sprint(findings.List()), "--server-side") {
		t.Errorf("error %v, findings %v", err, findings.List())
	}
	want(t, mustRender(t, padded(render.ArgoCD, 300<<10), nil).ofKind("ConfigMap")[0].Map("metadata", "annotations"),
		`{"argocd.argoproj.io/sync-options":"ServerSideApply=true"}`)
	for _, format := range formats {
		o := padded(format, 1<<20)
		if _, err := rendered(t, o, nil); fault.ExitCode(err) != fault.ExitUsage || !strings.Contains(err.Error(), "--image-dir") {
			t.Errorf("%s: %v", format, err)
		}
		o.InImage, o.ImageDir = true, "/mine"
		all := mustRender(t, o, nil)
		if len(all.ofKind("ConfigMap")) > 0 || container(all.ofKind("Job")[0]).List("args")[2] != "--dir=/mine" {
			t.Errorf("%s: %s", format, object.JSON(all))
		}
	}
}
