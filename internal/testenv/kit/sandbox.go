package test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/testenv"
)

// verbBed is a namespace for one test of a verb, and the groups that $OLD and $NEW stand for in its YAML.
type verbBed struct {
	*testenv.Env
	t                  *testing.T
	namespace          string
	oldGroup, newGroup string
	// otherGroups holds any more groups of Widgets that the declared rights must know of.
	otherGroups []string
}

// sharedVerbBed makes the test parallel, and gives it n Widgets on the shared control plane, which has no controllers.
func sharedVerbBed(t *testing.T, n int) (verbBed, *testenv.Widgets) {
	t.Helper()
	env, w := withWidgets(t, n)
	return verbBed{Env: env, t: t, namespace: w.Namespace, oldGroup: w.Group}, w
}

// within makes a subtest parallel, and gives it a namespace of its own.
func (b verbBed) within(t *testing.T) verbBed {
	t.Parallel()
	b.t, b.Env = t, &testenv.Env{Cluster: b.Cluster, T: t}
	b.namespace = b.Namespace()
	return b
}

func (b verbBed) expand(text string) string {
	return strings.NewReplacer("$OLD", b.oldGroup, "$NEW", b.newGroup, "$NS", b.namespace).Replace(text)
}

// parse reads an object, and puts it in the test's namespace.
func (b verbBed) parse(format string, args ...any) object.Object {
	b.t.Helper()
	return b.Object(b.expand(fmt.Sprintf(format, args...))).With(object.Keys("metadata", "namespace"), b.namespace)
}

func (b verbBed) ref(apiVersion, kind, name string) object.Object {
	return testenv.Ref(b.expand(apiVersion), kind, b.namespace, name)
}

func (b verbBed) oldWidget(name string) object.Object { return b.ref("$OLD/v1", "Widget", name) }
func (b verbBed) newWidget(name string) object.Object { return b.ref("$NEW/v1", "Widget", name) }
func (b verbBed) configMap(name string) object.Object { return b.ref("v1", "ConfigMap", name) }

// migration returns a set of one migration, and the proxy that its runs go through. They have exactly the rights
// that the set declares, so every test of a verb is one of its rights too.
func (b verbBed) migration(text string, params ...string) (*testenv.Set, *testenv.Proxy) {
	b.t.Helper()
	set := b.Set(map[string]string{"0001_verb.yaml": b.expand(text)})
	proxy := b.ProxyAs(b.declaredUser(set, params...).Config)
	set.Kubeconfig = proxy.Kubeconfig
	return set, proxy
}

func (b verbBed) declaredUser(set *testenv.Set, params ...string) testenv.User {
	b.t.Helper()
	loaded, err := spec.Load(os.DirFS(set.Dir), set.Dir, spec.Options{})
	b.must(err)
	given := map[string]string{}
	for _, name := range params {
		given[name] = "any"
	}
	for i := range loaded {
		loaded[i], err = loaded[i].Bind(given)
		b.must(err)
	}
	var guesser runner.Guesser
	for _, group := range append([]string{b.oldGroup, b.newGroup}, b.otherGroups...) {
		if group != "" {
			guesser.CRDs = append(guesser.CRDs, crd.New(b.GetCRD("widgets."+group)))
		}
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, rule := range rbac.Rules(runner.Permissions(loaded, runner.Options{Home: state.Home{Name: set.Name, Namespace: set.Namespace}}, guesser)) {
		rules[rule.Namespace] = append(rules[rule.Namespace],
			rbacv1.PolicyRule{APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames, Verbs: rule.Verbs})
	}
	// The command line reports the outcome in an Event.
	grants := []testenv.Grant{testenv.Allow(set.Namespace, "", "events", "create")}
	for namespace := range rules {
		grants = append(grants, testenv.Grant{Namespace: namespace, Rules: rules[namespace]})
	}
	return b.User(grants...)
}

func (b verbBed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// same compares a value with one written in YAML.
func (b verbBed) same(what string, got any, want string) {
	b.t.Helper()
	b.equal(what, got, b.Object("value: " + b.expand(want))["value"])
}

func (b verbBed) equal(what string, got, want any) {
	b.t.Helper()
	if got, want := string(object.JSON(got)), string(object.JSON(want)); got != want {
		b.t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func (b verbBed) gone(o object.Object) {
	b.t.Helper()
	if b.Exists(o) {
		b.t.Errorf("%s %s still exists: %s", o.APIVersion(), o, object.JSON(b.Get(o)))
	}
}

func (b verbBed) awaitGone(o object.Object) {
	b.t.Helper()
	b.Eventually(o.String()+" to go", func() error {
		if b.Exists(o) {
			return fmt.Errorf("%s exists", o)
		}
		return nil
	})
}

func (b verbBed) untouched(o object.Object) {
	b.t.Helper()
	b.equal("the resourceVersion of "+o.String(), b.Get(o).ResourceVersion(), o.ResourceVersion())
}

func (b verbBed) noIntents(set *testenv.Set) {
	b.t.Helper()
	for _, secret := range b.List("v1", "Secret", set.Namespace) {
		b.t.Errorf("%s is left", secret)
	}
}

// once runs meddle just before the first request that matches, as another client might.
func (b verbBed) once(proxy *testenv.Proxy, match func(testenv.Request) bool, meddle func() error) {
	var done atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if match(r) && !done.Swap(true) {
			if err := meddle(); err != nil {
				b.t.Error(err)
			}
		}
		return testenv.Action{}
	})
	b.t.Cleanup(func() {
		if !done.Load() {
			b.t.Error("the request to meddle at never came")
		}
	})
}

// killedAfter runs a set, and kills it when a request that matches has landed, before it hears the answer.
// It reports whether there was one.
func (b verbBed) killedAfter(set *testenv.Set, proxy *testenv.Proxy, match func(testenv.Request) bool, args ...string) (testenv.Result, bool) {
	b.t.Helper()
	started := make(chan *testenv.Process, 1)
	var killed atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if !match(r) || killed.Swap(true) {
			return testenv.Action{}
		}
		return testenv.Action{After: func() { (<-started).Kill() }}
	})
	defer proxy.Hook(nil)
	process := set.Start("run", args...)
	started <- process
	result := process.Wait()
	if killed.Load() {
		b.Delete(set.Lock()) // It would expire, as the tests of the lock show. This spares the wait.
	}
	return result, killed.Load()
}

// afterEachWrite runs a migration once for each of its writes and each of three mishaps there: a kill once it has
// landed, a lost answer, and a refusal. Writes of the ledger get only the kill. A run that fails is run again.
//
// The migration selects by the label trial=${trial}. arrange makes the objects of one trial, and returns the check
// that a clean run passes. settle comes before the checks.
func (b verbBed) afterEachWrite(text string, leastWrites int, settle func(), arrange func(trial string) (check func())) {
	b.t.Helper()
	set, proxy := b.migration("params: {trial: null}\n"+text, "trial")
	var checks []func()
	for _, mishap := range []string{"kill", "drop", "refuse"} {
		for n, reached := 1, true; reached; n++ {
			trial := fmt.Sprintf("%s-%d", mishap, n)
			checks = append(checks, arrange(trial))
			var writes atomic.Int32
			nth := func(r testenv.Request) bool {
				ours := strings.Contains(r.Path, set.Namespace) && !strings.Contains(r.Path, "/secrets")
				counts := !ours || mishap == "kill" && strings.Contains(r.Path, "/configmaps")
				return r.Writes() && counts && int(writes.Add(1)) == n
			}
			var first testenv.Result
			if param := "--param=trial=" + trial; mishap == "kill" {
				first, reached = b.killedAfter(set, proxy, nth, param)
			} else {
				proxy.Hook(func(r testenv.Request) testenv.Action {
					switch {
					case !nth(r):
						return testenv.Action{}
					case mishap == "drop":
						return testenv.Action{DropAfter: true}
					}
					return testenv.Action{Status: http.StatusForbidden, Message: `admission webhook "test.example.com" denied the request: not now`}
				})
				first = set.Run("run", param)
				reached = int(writes.Load()) >= n
				proxy.Hook(nil)
			}
			if want := map[string]int{"kill": -1, "refuse": 3}[mishap]; reached && first.Code != want || !reached && first.Code != 0 {
				b.t.Fatalf("%s: unexpected exit code\n%s", trial, first)
			}
			if !reached && mishap == "kill" && n <= leastWrites {
				b.t.Fatalf("%s: a run took %d writes, want %d or more", trial, n-1, leastWrites)
			}
			if first.Code != 0 {
				if again := set.Run("run", "--param=trial="+trial); again.Code != 0 || again.Migration(1).State != "applied" {
					b.t.Fatalf("%s: the run after it failed\n%s\nThe first was:\n%s", trial, again, first)
				}
			}
			b.noIntents(set)
			b.Delete(set.Ledger())
		}
	}
	if settle != nil {
		settle()
	}
	for _, check := range checks {
		check()
	}
}

// fieldOwners returns what each manager owns, without the times.
func fieldOwners(o object.Object) []string {
	var list []string
	for _, value := range o.ManagedFields() {
		entry := object.Object(value.(map[string]any)).Without(object.Keys("time")).Without(object.Keys("apiVersion"))
		list = append(list, string(object.JSON(entry)))
	}
	slices.Sort(list)
	return list
}

// ownedBy is the ownerReferences of an object's child, in YAML.
func ownedBy(owner object.Object) string {
	return fmt.Sprintf("[{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}]", owner.APIVersion(), owner.Kind(), owner.Name(), owner.UID())
}
