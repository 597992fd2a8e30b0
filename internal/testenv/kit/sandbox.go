package kit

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
	"github.com/upgrade/upgrade/pkg/report"
)

// Sandbox is a namespace for one test of a verb, and the groups that $OLD and $NEW stand for in its YAML.
type Sandbox struct {
	*testenv.Env
	T                  *testing.T
	NS                 string
	OldGroup, NewGroup string
	// OtherGroups holds any more groups of Widgets that the declared permissions must know of.
	OtherGroups []string
}

// NewSandbox makes the test parallel, and gives it n Widgets on the shared control plane, which has no controllers.
func NewSandbox(t *testing.T, n int) (Sandbox, *testenv.Widgets) {
	t.Helper()
	env, w := WithWidgets(t, n)
	return Sandbox{Env: env, T: t, NS: w.Namespace, OldGroup: w.Group}, w
}

// Within makes a subtest parallel, and gives it a namespace of its own.
func (b Sandbox) Within(t *testing.T) Sandbox {
	t.Parallel()
	return b.Alone(t)
}

// Alone is Within for a subtest that is to end before the parallel ones begin.
func (b Sandbox) Alone(t *testing.T) Sandbox {
	b.T, b.Env = t, &testenv.Env{Cluster: b.Cluster, T: t}
	b.NS = b.Namespace()
	return b
}

// Expand replaces $OLD, $NEW and $NS.
func (b Sandbox) Expand(text string) string {
	return strings.NewReplacer("$OLD", b.OldGroup, "$NEW", b.NewGroup, "$NS", b.NS).Replace(text)
}

// Parse reads an object, and puts it in the test's namespace.
func (b Sandbox) Parse(format string, args ...any) object.Object {
	b.T.Helper()
	return b.Object(b.Expand(fmt.Sprintf(format, args...))).With(object.Keys("metadata", "namespace"), b.NS)
}

// Ref names an object in the test's namespace.
func (b Sandbox) Ref(apiVersion, kind, name string) object.Object {
	return testenv.Ref(b.Expand(apiVersion), kind, b.NS, name)
}

// OldWidget names a Widget in the group $OLD.
func (b Sandbox) OldWidget(name string) object.Object { return b.Ref("$OLD/v1", "Widget", name) }

// NewWidget names a Widget in the group $NEW.
func (b Sandbox) NewWidget(name string) object.Object { return b.Ref("$NEW/v1", "Widget", name) }

// ConfigMap names a ConfigMap.
func (b Sandbox) ConfigMap(name string) object.Object { return b.Ref("v1", "ConfigMap", name) }

// Migration returns a set of one migration, and the proxy that its runs go through. They have exactly the permissions
// that the set declares, so every test of a verb is one of its permissions too.
func (b Sandbox) Migration(text string, params ...string) (*testenv.Set, *testenv.Proxy) {
	b.T.Helper()
	set := b.Set(map[string]string{"0001_verb.yaml": b.Expand(text)})
	proxy := b.ProxyAs(b.declaredUser(set, params...).Config)
	set.Kubeconfig = proxy.Kubeconfig
	return set, proxy
}

func (b Sandbox) declaredUser(set *testenv.Set, params ...string) testenv.User {
	b.T.Helper()
	loaded, err := spec.Load(os.DirFS(set.Dir), set.Dir, spec.Options{})
	b.Must(err)
	given := map[string]string{}
	for _, name := range params {
		given[name] = "any"
	}
	for i := range loaded {
		loaded[i], err = loaded[i].Bind(given)
		b.Must(err)
	}
	var guesser runner.Guesser
	for _, group := range append([]string{b.OldGroup, b.NewGroup}, b.OtherGroups...) {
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

// Must ends the test at an error.
func (b Sandbox) Must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// WantYAML compares a value with one written in YAML.
func (b Sandbox) WantYAML(what string, got any, want string) {
	b.T.Helper()
	b.WantEqual(what, got, b.Object("value: " + b.Expand(want))["value"])
}

// WantEqual compares two values as JSON.
func (b Sandbox) WantEqual(what string, got, want any) {
	b.T.Helper()
	if got, want := string(object.JSON(got)), string(object.JSON(want)); got != want {
		b.T.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

// WantGone wants an object not to exist.
func (b Sandbox) WantGone(o object.Object) {
	b.T.Helper()
	if b.Exists(o) {
		b.T.Errorf("%s %s still exists: %s", o.APIVersion(), o, object.JSON(b.Get(o)))
	}
}

// AwaitGone returns once an object does not exist.
func (b Sandbox) AwaitGone(o object.Object) {
	b.T.Helper()
	b.Eventually(o.String()+" to go", func() error {
		if b.Exists(o) {
			return fmt.Errorf("%s exists", o)
		}
		return nil
	})
}

// WantUntouched wants an object to have the resourceVersion that o has.
func (b Sandbox) WantUntouched(o object.Object) {
	b.T.Helper()
	b.WantEqual("the resourceVersion of "+o.String(), b.Get(o).ResourceVersion(), o.ResourceVersion())
}

// WantNoIntents wants no Secret, and so no intent record, in the set's namespace.
func (b Sandbox) WantNoIntents(set *testenv.Set) {
	b.T.Helper()
	for _, secret := range b.List("v1", "Secret", set.Namespace) {
		b.T.Errorf("%s is left", secret)
	}
}

// BeforeFirst runs meddle just before the first request that matches, as another client might.
func (b Sandbox) BeforeFirst(proxy *testenv.Proxy, match func(testenv.Request) bool, meddle func() error) {
	var done atomic.Bool
	proxy.Hook(func(r testenv.Request) testenv.Action {
		if match(r) && !done.Swap(true) {
			if err := meddle(); err != nil {
				b.T.Error(err)
			}
		}
		return testenv.Action{}
	})
	b.T.Cleanup(func() {
		if !done.Load() {
			b.T.Error("the request to meddle at never came")
		}
	})
}

// KilledAfter runs a set, and kills it when a request that matches has landed, before it hears the answer.
// It reports whether there was one.
func (b Sandbox) KilledAfter(set *testenv.Set, proxy *testenv.Proxy, match func(testenv.Request) bool, args ...string) (testenv.Result, bool) {
	b.T.Helper()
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

// AfterEachWrite runs a migration once for each of its writes and each of three mishaps there: a kill once it has
// landed, a lost answer, and a refusal. Writes of the ledger get only the kill. A run that fails is run again.
//
// The migration selects by the label trial=${trial}. arrange makes the objects of one trial, and returns the check
// that a clean run passes. settle comes before the checks.
func (b Sandbox) AfterEachWrite(text string, leastWrites int, settle func(), arrange func(trial string) (check func())) {
	b.T.Helper()
	set, proxy := b.Migration("params: {trial: null}\n"+text, "trial")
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
				first, reached = b.KilledAfter(set, proxy, nth, param)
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
			want := map[string]int{"kill": -1, "refuse": 3}[mishap]
			if mishap == "refuse" && slices.ContainsFunc(first.Report.Findings, func(f report.Finding) bool { return f.Code == "ownership-kept" }) {
				want = 0 // It was a handover, which follows an edit that has landed.
			}
			if reached && first.Code != want || !reached && first.Code != 0 {
				b.T.Fatalf("%s: unexpected exit code\n%s", trial, first)
			}
			if !reached && mishap == "kill" && n <= leastWrites {
				b.T.Fatalf("%s: a run took %d writes, want %d or more", trial, n-1, leastWrites)
			}
			if first.Code != 0 {
				if again := set.Run("run", "--param=trial="+trial); again.Code != 0 || again.Migration(1).State != "applied" {
					b.T.Fatalf("%s: the run after it failed\n%s\nThe first was:\n%s", trial, again, first)
				}
			}
			b.WantNoIntents(set)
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

// FieldOwners returns what each manager owns, without the times.
func FieldOwners(o object.Object) []string {
	var list []string
	for _, value := range o.ManagedFields() {
		entry := object.Object(value.(map[string]any)).Without(object.Keys("time")).Without(object.Keys("apiVersion"))
		list = append(list, string(object.JSON(entry)))
	}
	slices.Sort(list)
	return list
}

// OwnedBy is the ownerReferences of an object's child, in YAML.
func OwnedBy(owner object.Object) string {
	return fmt.Sprintf("[{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}]", owner.APIVersion(), owner.Kind(), owner.Name(), owner.UID())
}

// WantChildKept checks that a child is the one that it was, with these ownerReferences.
func (b Sandbox) WantChildKept(child object.Object, references string) {
	b.T.Helper()
	now := b.Get(child)
	b.WantEqual("the uid of "+child.String(), now.UID(), child.UID())
	b.WantYAML("the owners of "+child.String(), now.List("metadata", "ownerReferences"), references)
}

// MatchOld begins a migration of the Sandbox's Widgets in the group $OLD. The verb comes next.
const MatchOld = "steps:\n  - match: {apiVersion: $OLD/v1, kind: Widget, namespace: $NS}\n    "
