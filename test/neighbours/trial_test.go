package neighbours

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/upgrade/upgrade/internal/testenv"
)

// trial is one scenario at work in a namespace of its own.
type trial struct {
	scenario
	plane     *plane
	env       *testenv.Env
	namespace string
	random    *rand.Rand
	markers   markers
	// initial is the namespace before the first command.
	initial snapshot

	// mu lets one neighbour act at a time, and guards what follows.
	mu sync.Mutex
	// unmigrated holds each subject as it would be had the neighbours alone written to it.
	unmigrated []content
	// statuses holds what the operator wrote to each replacement, by uid.
	statuses map[string]content
	// writes counts the program's writes for each subject.
	writes map[int]int
}

// play runs a scenario, and returns what the judge found and what each command printed.
func play(p *plane, env *testenv.Env, s scenario) ([]violation, []testenv.Result) {
	t := &trial{
		scenario: s, plane: p, env: env, namespace: fmt.Sprint("seed-", s.seed),
		random: rand.New(rand.NewPCG(uint64(s.seed), 2)), statuses: map[string]content{}, writes: map[int]int{},
	}
	t.populate()
	if t.verb == storage {
		defer t.removeOwnCRD()
	}
	t.initial = t.readEtcd()
	for i := range t.subjects {
		t.unmigrated = append(t.unmigrated, clone(t.initial.get(t.kind.resource, subjectName(i))))
	}
	p.trials.Store(t.namespace, t)
	defer p.trials.Delete(t.namespace)

	run := []string{"run", "--settle=0s", "--dir", env.Files(map[string]string{"1_a.yaml": t.migration(t.namespace)})}
	var results []testenv.Result
	if t.has(operatorInsists) {
		stopped := t.command(t.insist, run...)
		results = append(results, stopped)
		if found := t.judge().standOff(stopped, t.hasIntent()); len(found) > 0 {
			return found, results
		}
	}
	result := t.command(t.interleave, run...)
	results = append(results, result)
	verdict := t.judge()
	if found := verdict.run(result); len(found) > 0 || t.verb != undo || !verdict.anyMigrated() {
		return found, results
	}
	t.userActsBeforeUndo()
	undone := t.command(nil, "undo", "1")
	return t.judge().undo(undone), append(results, undone)
}

// patience ends a run that is stuck, and is far more than one that is not needs.
const patience = "--wait-timeout=40s"

func (t *trial) command(hook func(testenv.Request) testenv.Action, args ...string) testenv.Result {
	upstream := t.plane.program.Config
	if t.hidden {
		upstream = t.plane.hiding
	}
	proxy := t.env.ProxyAs(upstream)
	defer proxy.Stop()
	proxy.Hook(hook)
	args = append(args, "--name", t.namespace, "-n", t.plane.home, "-o", "json", patience)
	return t.env.Run(testenv.Command{Args: args, Kubeconfig: proxy.Kubeconfig})
}

// interleave lets the user and the operator act at fixed points among the program's writes, whatever the timing.
func (t *trial) interleave(r testenv.Request) testenv.Action {
	i, ok := subjectIndex(r.Path + string(r.Body))
	if !ok || !r.Writes() || !strings.Contains(r.Path, "/namespaces/"+t.namespace+"/") {
		return testenv.Action{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writes[i] == t.userTurn {
		t.userActs(i)
	}
	if t.writes[i] == 0 && t.has(operatorAdopts) {
		t.operatorSees(i)
	}
	t.writes[i]++
	if r.Method != http.MethodPost || !t.has(operatorAdopts) || !t.verb.replaces() {
		return testenv.Action{}
	}
	return testenv.Action{After: func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.operatorMeets(i)
	}}
}

// insist lets the operator act before every request, so that the program never wins a race by luck.
func (t *trial) insist(testenv.Request) testenv.Action {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.operatorInsists()
	return testenv.Action{}
}

func (t *trial) judge() *judge {
	if t.verb.replaces() || t.verb == deletion {
		t.plane.awaitCollector(t.env)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return &judge{
		scenario: t.scenario, initial: t.initial, now: t.readEtcd(),
		unmigrated: slices.Clone(t.unmigrated), statuses: maps.Clone(t.statuses),
	}
}

func (t *trial) readEtcd() snapshot {
	found, err := readEtcd(t.env.T.Context(), t.plane.Cluster, t.namespace,
		t.kind.resource, t.kind.destination(), configMaps, secrets, endpoints, replicaSets)
	if err != nil {
		t.env.T.Fatal(err)
	}
	return found
}

func (t *trial) hasIntent() bool {
	return slices.ContainsFunc(t.env.Stored("", "secrets/"+t.plane.home), func(secret testenv.Stored) bool {
		return strings.Contains(secret.Key, "/"+t.namespace+"-intent-")
	})
}

// change is a neighbour's write to a subject at its first kind. If it lands, the judge expects it to last.
func (t *trial) change(i int, status bool, apply func(content)) {
	landed := t.update(t.kind.resource, subjectName(i), status, func(o content) bool {
		apply(o)
		return true
	})
	if landed {
		expected := clone(t.unmigrated[i])
		apply(expected)
		t.unmigrated[i] = clone(expected)
	}
}

// get returns nil for an object that is absent. Like update, it may be called from the proxy's goroutines.
func (t *trial) get(r resource, name string) content {
	o, err := t.plane.Get(t.env.T.Context(), newObject(r, t.namespace, name))
	if err != nil && !apierrors.IsNotFound(err) {
		t.env.T.Errorf("a neighbour could not read: %v", err)
	}
	return o
}

// update reports whether it wrote. It does not if the object is absent, or apply returns false.
func (t *trial) update(r resource, name string, status bool, apply func(content) bool) bool {
	url := fmt.Sprintf("/apis/%s/namespaces/%s/%s/%s", r.apiVersion(), t.namespace, r.plural, name)
	if r.group == "" {
		url = "/api" + strings.TrimPrefix(url, "/apis")
	}
	if status {
		url += "/status"
	}
	var err error
	for range 50 {
		o := t.get(r, name)
		if o == nil || !apply(o) {
			return false
		}
		_, err = t.plane.Do(t.env.T.Context(), http.MethodPut, url, "application/json", []byte(toJSON(o)))
		if !apierrors.IsConflict(err) {
			break
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		t.env.T.Errorf("a neighbour could not write: %v", err)
	}
	return err == nil
}
