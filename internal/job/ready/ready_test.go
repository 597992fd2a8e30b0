package ready_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/testenv"
)

var plane testenv.Shared

func TestMain(m *testing.M) { os.Exit(plane.Run(m)) }

func TestReady(t *testing.T) {
	t.Parallel()
	const job, deployment = "{apiVersion: batch/v1, kind: Job, ", "{apiVersion: apps/v1, kind: Deployment, "
	for text, want := range map[string]string{
		job + `status: {startTime: "2026-01-01T00:00:00Z", active: 1}}`:                                           "the Job is not complete",
		job + `status: {conditions: [{type: Complete, status: "True"}]}}`:                                         "ready",
		job + `status: {conditions: [{type: Failed, status: "True", message: too many tries}]}}`:                  "exit 3: the Job failed: too many tries",
		deployment + `metadata: {generation: 2}, status: {observedGeneration: 1}}`:                                "Deployment generation is 2",
		deployment + `status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}}`:             "Progress deadline exceeded",
		`{apiVersion: a.b/v1, kind: C, status: {conditions: [{type: Ready, status: "False", message: no disk}]}}`: "no disk",
		`{apiVersion: a.b/v1, kind: C, status: {conditions: fine}}`:                                               "exit 3: its status does not follow",
		`{apiVersion: a.b/v1, kind: C}`:                                                                           "ready",
	} {
		objects, err := testenv.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		isReady, got, err := kube.Ready(objects[0])
		if err != nil {
			got = fmt.Sprintf("exit %d: %v", fault.ExitCode(err), err)
		} else if isReady {
			got = "ready"
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
}

func TestTargetsAreReadAsKubectlReadsThem(t *testing.T) {
	t.Parallel()
	const deployment = "list pods, get deployments.apps/x"
	for text, want := range map[string]string{
		"deployment/x": deployment, "Deployment/x": deployment, "deploy/x": deployment, "deployments.apps/x": deployment, "deployments.v1.apps/x": deployment,
		"sts/x":                          "list pods, get statefulsets.apps/x",
		"job/x":                          "get jobs.batch/x",
		"job.volcano.sh/x":               "get jobs.volcano.sh/x",
		"certificate.cert-manager.io/x":  "get certificates.cert-manager.io/x",
		"certificates.cert-manager.io/x": "get certificates.cert-manager.io/x",
		"crd/cs.a.b":                     "get cs.a.b, list cs.a.b, get customresourcedefinitions.apiextensions.k8s.io/cs.a.b, create cs.a.b",
		"x":                              "usage", "deployment/": "usage", "/x": "usage", "deployment/shop/x": "usage", "deployment/..": "usage", "crd/widgets": "usage",
	} {
		target, err := ready.ParseTarget(text)
		got := []string{"usage"}
		if fault.ExitCode(err) != fault.ExitUsage {
			got = nil
			for _, r := range rbac.Minimal(ready.Permissions("shop", []ready.Target{target})) {
				got = append(got, strings.TrimSuffix(r.Verb+" "+strings.TrimSuffix(r.Resource+"."+r.Group, ".")+"/"+r.Name, "/"))
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
}

// waiter waits for one target, with no more permissions than Permissions asks for.
type waiter struct {
	t         *testing.T
	config    *rest.Config
	namespace string
	targets   []ready.Target
}

func newWaiter(env *testenv.Env, t *testing.T, namespace, text string) waiter {
	target, err := ready.ParseTarget(text)
	if err != nil {
		t.Fatal(err)
	}
	w := waiter{t, env.Config, namespace, []ready.Target{target}}
	var grants []testenv.Grant
	for _, r := range ready.Permissions(namespace, w.targets) {
		grant := testenv.Allow(r.Namespace, r.Group, r.Resource, r.Verb)
		grant.Rules[0].ResourceNames = strings.Fields(r.Name)
		grants = append(grants, grant)
	}
	if !target.Ungrouped() {
		w.config = env.User(grants...).Config
	}
	return w
}

func (w waiter) wait(waitTimeout time.Duration) error {
	client, err := kube.New(w.config, kube.Options{WaitTimeout: waitTimeout})
	if err != nil {
		w.t.Fatal(err)
	}
	return ready.Wait(w.t.Context(), client, w.namespace, w.targets)
}

func (w waiter) wantReady() {
	w.t.Helper()
	if err := w.wait(time.Minute); err != nil {
		w.t.Fatal(err)
	}
}

// wantStuck allows for a first try that meets a cache which is still filling.
func (w waiter) wantStuck(causes ...string) {
	w.t.Helper()
	var err error
	for waitTimeout := 100 * time.Millisecond; waitTimeout < 20*time.Second; waitTimeout *= 3 {
		if err = w.wait(waitTimeout); fault.ExitCode(err) != fault.ExitRetry {
			break
		}
		missing := false
		for _, cause := range causes {
			missing = missing || !strings.Contains(err.Error(), cause)
		}
		if !missing {
			return
		}
	}
	w.t.Fatalf("error %v, want exit 1 with %q", err, causes)
}

func TestADeploymentIsReadyOnlyOnceItsOldPodsAreGone(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	namespace := env.Namespace()
	w := newWaiter(env, t, namespace, "deploy/hook")
	w.wantStuck("Deployment " + namespace + "/hook does not exist")

	deployment := env.Create(env.Object(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: hook, namespace: ` + namespace + `},
spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}}}`))
	w.wantStuck("Replicas: 0/1")

	env.Create(env.Object(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: pods, namespace: ` + namespace + `}}`))
	pod := func(name, ownerKind, owner string) object.Object {
		return env.Create(env.Object(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: a, pod-template-hash: %[1]s},
ownerReferences: [{apiVersion: apps/v1, kind: %[3]s, name: %[4]s, uid: u}]},
spec: {nodeName: node, serviceAccountName: pods, terminationGracePeriodSeconds: 600, containers: [{name: c, image: i}]}}`, name, namespace, ownerKind, owner)))
	}
	old := pod("old", "ReplicaSet", "hook-old")
	pod("new", "ReplicaSet", "hook-new")
	env.Delete(pod("job", "Job", "hook-upgrade"))
	env.Delete(pod("neighbour", "ReplicaSet", "hook-metrics-abc"))
	env.PatchStatus(deployment, `status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
	w.wantStuck("more than one revision")

	env.Delete(old)
	w.wantStuck("old pod old is still terminating")

	env.PatchStatus(old, `status: {phase: Succeeded}`)
	w.wantReady()
}

func TestACRDIsReadyOnlyOnceItsWebhookAnswers(t *testing.T) {
	t.Parallel()
	for name, objects := range map[string]int{"with objects in a warm cache": 3, "with no object": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := plane.Env(t)
			widgets := env.Widgets(testenv.WidgetOptions{Alter: func(crd *testenv.CRD) {
				if objects > 0 {
					return
				}
				root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
				spec := root.Properties["spec"]
				spec.Required = []string{"size", "note"}
				spec.Properties["size"] = apiextensionsv1.JSONSchemaProps{Type: "integer", Minimum: new(3.0)}
				root.Properties["spec"] = spec
			}})
			widgets.Fill(objects)
			widgets.AddV2()
			widgets.WarmCache()
			before := widgets.Revisions()
			w := newWaiter(env, t, widgets.Namespace, "crd/"+widgets.CRDName)

			widgets.Webhook.Stop()
			w.wantStuck(widgets.Webhook.URL(), "does not answer", "connection refused")

			widgets.Webhook.Serve(http.NotFoundHandler())
			if err := widgets.Webhook.Start(); err != nil {
				t.Fatal(err)
			}
			w.wantStuck("does not answer", "could not find the requested resource")

			widgets.Mend()
			calls := widgets.Webhook.Calls()
			w.wantReady()
			if widgets.Webhook.Calls() == calls {
				t.Error("the wait ended without a call to the webhook")
			}
			before.WantSame(t, widgets.Revisions())
		})
	}
}

func TestAWebhookThatRefusesAnObjectHasAnswered(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	widgets := env.Widgets(testenv.WidgetOptions{})
	widgets.Fill(1)
	widgets.AddV2()
	widgets.Webhook.Serve(testenv.Converter(func(object.Object, string) error { return os.ErrInvalid }))
	newWaiter(env, t, widgets.Namespace, "crd/"+widgets.CRDName).wantReady()
}

func TestACustomKindIsFoundWithOrWithoutItsGroup(t *testing.T) {
	t.Parallel()
	env := plane.Env(t)
	widgets := env.Widgets(testenv.WidgetOptions{Alter: func(crd *testenv.CRD) { crd.Spec.Names.Kind, crd.Spec.Names.ListKind = "Sprocket", "SprocketList" }})
	plural := newWaiter(env, t, widgets.Namespace, "widgets."+widgets.Group+"/cart")
	plural.wantStuck("cart does not exist")
	env.Create(testenv.Ref(widgets.V1, "Sprocket", widgets.Namespace, "cart"))
	plural.wantReady()
	newWaiter(env, t, widgets.Namespace, "Sprocket/cart").wantReady()

	if err := newWaiter(env, t, widgets.Namespace, "deploymnet/x").wait(time.Minute); fault.ExitCode(err) != fault.ExitUsage {
		t.Errorf("a misspelt kind gave %v, want an error of usage", err)
	}
}
