package cli

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestACRDHasAllTheNamesThatKubectlKnows(t *testing.T) {
	t.Parallel()
	env, short := kit.Env(t), strings.ReplaceAll(testenv.Unique("w"), "-", "")
	options := kit.PlainConversion
	options.Alter = func(crd *testenv.CRD) { crd.Spec.Names.ShortNames = []string{short} }
	w := env.Widgets(options)
	w.Fill(1)
	w.AddV2()
	label, _, _ := strings.Cut(w.Group, ".")
	for _, name := range []string{short, "crd/" + w.CRDName, "customresourcedefinition.apiextensions.k8s.io/" + w.CRDName, "Widget." + w.Group, "widgets.v1." + w.Group, "widgets." + label} {
		result := env.Upgrade("storage", name, "--dry-run", "-o", "json").Want(t, 0)
		if steps := result.Report.Storage; len(steps) != 1 || steps[0].Target != w.CRDName {
			t.Errorf("%s: %s", name, result)
		}
	}
	env.Upgrade("verify", short).Want(t, 0, w.CRDName)
	env.Upgrade("audit", short).Want(t, 0, w.CRDName)

	env.Upgrade("storage", "crd/services").Want(t, 4, "is no CRD")
	env.Upgrade("storage", "crd/deployments.v1.apps").Want(t, 4, "is no CRD")
	env.Widgets(kit.PlainConversion)
	env.Upgrade("storage", "widgets").Want(t, 4, "widgets could be", w.CRDName)
	for _, typed := range []string{"widgets." + label, "crd/widgets." + label} {
		if got := env.Upgrade("__complete", "storage", typed).Want(t, 0).Stdout; !strings.HasPrefix(got, typed+strings.TrimPrefix(w.Group, label)+"\n:") {
			t.Errorf("%s is completed as %q", typed, got)
		}
	}
}

func TestDiscoveryTellsEveryBuiltInKindFromACustomOne(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	w := env.Widgets(testenv.WidgetOptions{Group: testenv.Unique("new") + ".k8s.io", NoWebhook: true, Alter: func(crd *testenv.CRD) {
		crd.Annotations = map[string]string{"api-approved.kubernetes.io": "unapproved, a test"}
	}})
	client, err := kube.New(env.Config, kube.Options{WaitTimeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	kinds, err := client.PersistentKinds(t.Context())
	if err != nil || !slices.ContainsFunc(kinds, func(r kube.Resource) bool { return r.Group() == w.Group }) {
		t.Fatalf("%s was not discovered: %v", w.Group, err)
	}
	for _, r := range kinds {
		isCustom := env.Exists(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", r.GroupResource().String()))
		if r.IsBuiltIn() == isCustom && !strings.HasSuffix(r.Group(), "example.com") { // Other tests' CRDs come and go.
			t.Errorf("%s: built in is %t", r.GroupResource(), r.IsBuiltIn())
		}
	}
}

func TestKubectlsConnectionFlagsWork(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	set.Kubeconfig = env.Files(map[string]string{"config": "{apiVersion: v1, kind: Config}"}) + "/config"

	account := env.Create(testenv.Ref("v1", "ServiceAccount", w.Namespace, "robot"))
	answer, err := env.Do(t.Context(), http.MethodPost, "/api/v1/namespaces/"+w.Namespace+"/serviceaccounts/robot/token", "application/json", []byte("{}"))
	if err != nil {
		t.Fatal(err)
	}
	token, _ := object.Decode(answer)
	result := set.Run("status", "--server", env.Config.Host, "--insecure-skip-tls-verify", "--token", token.Text("status", "token"))
	kit.WantError(t, result.Want(t, 3), "system:serviceaccount:"+w.Namespace+":"+account.Name())
	robot, someone := "system:serviceaccount:"+w.Namespace+":robot", "someone"
	if env.Minor() < 28 { // It has no SelfSubjectReview.
		robot, someone = "", "someone (unconfirmed)"
	}
	if user := result.Report.Header.User; user != robot {
		t.Errorf("the header has the user %q", user)
	}
	manifests := env.Upgrade("manifests", "--name=a", "-n=a", "--image=a:1", "--storage=a.example.com", "--token=hunter2", "--server=https://hunter2.test", "--as-group=hunter2")
	if strings.Contains(manifests.Want(t, 0).Output(), "hunter2") {
		t.Errorf("a connection flag has reached the Job: %s", manifests)
	}

	set.Run("run", "--kubeconfig", env.Kubeconfig, "--user", "absent").Want(t, 4, "absent")
	set.Run("run", "--kubeconfig", env.Kubeconfig, "--cluster", "absent").Want(t, 4, "absent")
	set.Run("run", "--kubeconfig", env.Kubeconfig, "--request-timeout", "soon").Want(t, 4, "--request-timeout")

	proxy := kit.Proxied(env, set)
	proxy.Hook(func(testenv.Request) testenv.Action { return testenv.Action{Delay: time.Second} })
	set.Run("status", "--request-timeout=100ms", "--wait-timeout=3s").Want(t, 1)

	result = set.Run("run", "--kubeconfig", env.Kubeconfig, "--as", "someone", "--as-group", "system:masters").Want(t, 0)
	if user := result.Report.Header.User; user != someone {
		t.Errorf("the header has the user %q", user)
	}
	w.WantSpec(1, "color", "red")
}

func TestTheHeaderIsEvidenceInEachFormat(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	before := time.Now().Truncate(time.Second)
	var got report.Report
	data, err := yaml.YAMLToJSON([]byte(r.Env.Upgrade("storage", r.CRDName, "--settle=0", "-o", "yaml").Want(t, 0).Stdout))
	if err == nil {
		err = json.Unmarshal(data, &got)
	}
	if err != nil || got.Header == nil || len(got.Storage) != 1 {
		t.Fatalf("%v: %s", err, data)
	}
	h, version := got.Header, r.Env.Upgrade("--version").Want(t, 0).Stdout
	if h.Server != r.Env.Config.Host || h.Context != "test" || h.User == "" || !strings.HasPrefix(version, "upgrade "+h.Version+" (") ||
		h.StartedAt.Before(before) || h.FinishedAt.Before(h.StartedAt) || h.FinishedAt.After(time.Now()) {
		t.Errorf("the header is %+v", h)
	}
	if step := got.Storage[0]; !slices.Equal(step.From, []string{"v1"}) || step.To != "v2" {
		t.Errorf("it went from %v to %s", step.From, step.To)
	}
	r.Env.Upgrade("audit", r.CRDName).Want(t, 0, "Cluster: "+h.Server+", context test, as "+h.User, "upgrade "+h.Version+", from 2")
}

func TestAOneOffRunWarnsThatTheNamespaceFlagLimitsNothing(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	other, proxy := env.Namespace(), env.Proxy()
	run := func(args ...string) testenv.Command {
		return testenv.Command{Args: append([]string{"run", "-", "-n", other, "-o", "json"}, args...), Stdin: w.Expand(kit.Editing(kit.RenameColour)), Kubeconfig: proxy.Kubeconfig}
	}
	env.Run(run("--strict")).Want(t, 3).WantFinding(t, report.Warning, "every-namespace")
	kit.WantFaults(t, env.Run(run("--object-namespace", other)).Want(t, 0))
	w.WantSpec(1, "colour", "red")
	wide := run("--strict")
	wide.Stdin = env.Widgets(testenv.WidgetOptions{NoWebhook: true, ClusterScoped: true}).Expand(kit.Editing(kit.RenameColour))
	env.Run(wide).Want(t, 0)

	held, release := kit.HoldWrites(t, proxy, 0)
	process := env.Start(run())
	kit.AwaitDuring(t, process, held)
	if err := process.WaitForLog(t.Context(), "--object-namespace "+other); err != nil {
		t.Error(err)
	}
	release()
	process.Wait().Want(t, 0).WantFinding(t, report.Warning, "every-namespace")
	w.WantSpec(1, "color", "red")
}

func TestOneGitOpsWarningStandsForAllPathsAndSteps(t *testing.T) {
	env, w := kit.WithWidgets(t, 0)
	env.Apply("argocd-controller", w.Sample(0))
	set := w.Set(map[string]string{"0001_a.yaml": kit.Editing(kit.RenameColour, "remove: .spec.note"), "0002_b.yaml": kit.Setting("size", "7")})
	if output := kit.RunAsText(env, set, "plan").Want(t, 0, ".spec.note", ".spec.size").Output(); strings.Count(output, "[gitops-managed]") != 1 {
		t.Errorf("got\n%s", output)
	}
}
