package neighbours

import (
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/testenv"
)

// admissionLabel is on the namespaces whose writes reach the webhooks.
const admissionLabel = "admission"

// plane is the control plane that all seeds share.
type plane struct {
	*testenv.Cluster
	// home is the namespace of the ledgers, where no quota counts them.
	home string
	// The program and the controllers are users of their own, so that admission can tell their writes.
	program, controllers testenv.User
	// hiding is the program's way to a server that lists no mutating admission.
	hiding *rest.Config
	// trials holds each running *trial, by its namespace.
	trials sync.Map
}

func startPlane(t *testing.T) *plane {
	env := testenv.Private(t, testenv.Options{APIServerFlags: []string{"--service-cluster-ip-range=127.96.0.0/16"}})
	everything := testenv.Allow("", "*", "*", "*")
	p := &plane{Cluster: env.Cluster, home: env.Namespace()}
	p.program, p.controllers = env.User(everything), env.User(everything)

	var setUp errgroup.Group
	setUp.Go(func() error {
		_, err := p.Binary()
		return err
	})
	for _, k := range append(slices.Clone(customKinds), narrowed) {
		setUp.Go(func() error { return p.ApplyCRD(t.Context(), k.schema.crd(k.resource, "v1")) })
		oneVersion := schema{listType: k.schema.listType}
		setUp.Go(func() error { return p.ApplyCRD(t.Context(), oneVersion.crd(k.destination(), "v1")) })
	}
	p.installWebhooks(t, &setUp)
	if err := setUp.Wait(); err != nil {
		t.Fatal(err)
	}
	narrowWebhooks(env)
	p.hiding = hideAdmission(t, p.program.Config)
	p.startControllers(env)
	return p
}

func (p *plane) installWebhooks(t *testing.T, group *errgroup.Group) {
	var rules []testenv.Rule
	for _, k := range usualKinds {
		if !k.custom() {
			rules = append(rules, testenv.Rule{Group: k.group, Resource: k.plural})
		}
	}
	for _, apiGroup := range []string{oldGroup, newGroup} {
		rules = append(rules, testenv.Rule{Group: apiGroup, Resource: "*"})
		rules = append(rules, testenv.Rule{Group: apiGroup, Resource: "*/status"})
	}
	stopLater := func(admitter *testenv.Admitter, err error) error {
		if err == nil {
			t.Cleanup(admitter.Stop)
		}
		return err
	}
	for _, rule := range rules {
		group.Go(func() error { return stopLater(p.Mutate(t.Context(), rule, p.dispatch(rule, (*trial).mutate))) })
		group.Go(func() error { return stopLater(p.Validate(t.Context(), rule, p.dispatch(rule, (*trial).validate))) })
	}
}

// dispatch hands each request to the trial of its namespace.
func (p *plane) dispatch(rule testenv.Rule, admit func(*trial, review) error) func(testenv.Admission) error {
	return func(a testenv.Admission) error {
		r := review{write: write(strings.ToLower(a.Operation)), object: a.Object, old: a.Old, user: a.User}
		if strings.HasSuffix(rule.Resource, "/status") {
			r.write = onStatus
		}
		if r.write == onDelete {
			r.object = r.old
		}
		if running, ok := p.trials.Load(namespacePath.text(r.object)); ok {
			return admit(running.(*trial), r)
		}
		return nil
	}
}

// narrowWebhooks spares the seeds without admission the calls.
func narrowWebhooks(env *testenv.Env) {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		for _, configuration := range env.List("admissionregistration.k8s.io/v1", kind, "") {
			for _, webhook := range configuration.List("webhooks") {
				path{"namespaceSelector", "matchLabels", admissionLabel}.set(webhook.(content), "true")
			}
			env.Update(configuration)
		}
	}
}

// hideAdmission stands in for a server that loads its admission from files, which no list shows.
func hideAdmission(t *testing.T, as *rest.Config) *rest.Config {
	transport, err := rest.TransportFor(as)
	if err != nil {
		t.Fatal(err)
	}
	target, err := url.Parse(as.Host)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(target)
			if strings.HasPrefix(request.In.URL.Path, "/apis/admissionregistration.k8s.io/") {
				query := request.Out.URL.Query()
				query.Set("labelSelector", "no-such-label")
				request.Out.URL.RawQuery = query.Encode()
			}
		},
	})
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return &rest.Config{Host: server.URL}
}

// startControllers does without testenv's, which cannot give the token controller its key.
func (p *plane) startControllers(env *testenv.Env) {
	manager, err := p.StartProcess(testenv.Command{Path: env.Tool("kube-controller-manager"), Args: []string{
		"--kubeconfig=" + p.controllers.Kubeconfig,
		"--controllers=garbagecollector,resourcequota,deployment,endpoint,serviceaccount-token",
		// envtest leaves the API server's signing key there.
		"--service-account-private-key-file=" + filepath.Join(p.Dir, "sa-signer.key"),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
	}})
	if err != nil {
		env.T.Fatal(err)
	}
	env.T.Cleanup(func() { manager.Kill() })
	if err := manager.WaitForLog(env.T.Context(), testenv.ControllersStarted); err != nil {
		env.T.Fatal(err)
	}
	p.awaitCollector(env)
}

// awaitCollector returns once the garbage collector has deleted a canary whose owner went after all earlier writes.
func (p *plane) awaitCollector(env *testenv.Env) {
	owner := env.Create(newObject(configMaps, p.home, testenv.Unique("owner")))
	canary := newObject(configMaps, p.home, testenv.Unique("canary"))
	setOwner(canary, owner)
	env.Create(canary)
	env.Delete(owner)
	env.Eventually("the garbage collector", func() error {
		if env.Exists(canary) {
			return errors.New("the canary is still there")
		}
		return nil
	})
}
