package testenv

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/pkg/report"
)

// Set is a folder of migrations, with a namespace of its own for the ledger and the lock.
type Set struct {
	Name, Namespace, Dir string
	// Kubeconfig is the administrator's, until a test puts that of a Proxy or a User here.
	Kubeconfig string

	env     *Env
	widgets *Widgets
}

// Set writes migration files, by name.
func (e *Env) Set(files map[string]string) *Set {
	e.T.Helper()
	return e.set(files, nil)
}

// Set is Env.Set, with each file passed through Expand.
func (w *Widgets) Set(files map[string]string) *Set {
	w.env.T.Helper()
	return w.env.set(files, w)
}

func (e *Env) set(files map[string]string, widgets *Widgets) *Set {
	e.T.Helper()
	s := &Set{Name: "app", Namespace: Unique("ns"), Dir: e.T.TempDir(), Kubeconfig: e.Kubeconfig, env: e, widgets: widgets}
	if !e.offline {
		e.Create(Ref("v1", "Namespace", "", s.Namespace))
	}
	for name, text := range files {
		s.Write(name, text)
	}
	return s
}

// Write adds a file or replaces it.
func (s *Set) Write(name, text string) {
	s.env.T.Helper()
	if s.widgets != nil {
		text = s.widgets.Expand(text)
	}
	s.env.check(os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o644))
}

// Remove deletes a file.
func (s *Set) Remove(name string) {
	s.env.T.Helper()
	s.env.check(os.Remove(filepath.Join(s.Dir, name)))
}

// Command is `upgrade VERB --name N -n NS --dir DIR -o json ARGS...`. It does not wait for storage to settle,
// unless args have --settle.
func (s *Set) Command(verb string, args ...string) Command {
	return Command{
		Args:       append([]string{verb, "--name", s.Name, "-n", s.Namespace, "--dir", s.Dir, "-o", "json"}, args...),
		Kubeconfig: s.Kubeconfig,
		Env:        []string{"UPGRADE_SETTLE=0s"},
	}
}

// Start starts Command.
func (s *Set) Start(verb string, args ...string) *Process {
	s.env.T.Helper()
	return s.env.Start(s.Command(verb, args...))
}

// Run runs Command to its end.
func (s *Set) Run(verb string, args ...string) Result {
	s.env.T.Helper()
	return s.Start(verb, args...).Wait()
}

// Ledger names the set's ledger, for Env.Get and the like.
func (s *Set) Ledger() object.Object { return Ref("v1", "ConfigMap", s.Namespace, s.Name+"-ledger") }

// Lock names the set's lock.
func (s *Set) Lock() object.Object {
	return Ref("coordination.k8s.io/v1", "Lease", s.Namespace, s.Name+"-lock")
}

// Revisions takes a snapshot of all that the set stores, and of its Widgets.
func (s *Set) Revisions() Revisions {
	s.env.T.Helper()
	all := Revisions{}
	for _, resource := range []string{"configmaps", "secrets", "leases"} {
		maps.Copy(all, s.env.Revisions("", resource+"/"+s.Namespace))
	}
	if s.widgets != nil {
		maps.Copy(all, s.widgets.Revisions())
	}
	return all
}

// WantStates fails the test at once unless the report's migrations are like "1:applied 2:pending".
func (r Result) WantStates(t testing.TB, want string) Result {
	t.Helper()
	var states []string
	for _, migration := range r.Report.Migrations {
		states = append(states, fmt.Sprintf("%d:%s", migration.Version, migration.State))
	}
	if got := strings.Join(states, " "); got != want {
		t.Fatalf("want the states %q, got %q from %s", want, got, r)
	}
	return r
}

// WantCounts fails the test at once unless the steps of a migration add up to these counts.
func (r Result) WantCounts(t testing.TB, version uint64, matched, changed, failed int) Result {
	t.Helper()
	var got [3]int
	for _, step := range r.Migration(version).Steps {
		got = [3]int{got[0] + step.Matched, got[1] + step.Changed, got[2] + step.Failed}
	}
	if want := [3]int{matched, changed, failed}; got != want {
		t.Fatalf("want migration %d to have matched, changed and failed %v, got %v from %s", version, want, got, r)
	}
	return r
}

// WantFinding fails the test at once unless a finding of this severity has every text in its code, object, path or message.
func (r Result) WantFinding(t testing.TB, severity report.Severity, texts ...string) Result {
	t.Helper()
	for _, finding := range r.Report.Findings {
		all := strings.Join([]string{finding.Code, finding.Object, finding.Path, finding.Message}, " ")
		found := finding.Severity == severity
		for _, text := range texts {
			found = found && strings.Contains(all, text)
		}
		if found {
			return r
		}
	}
	t.Fatalf("want a finding of severity %s with %q from %s", severity, texts, r)
	return r
}

// Migration returns a migration of the report, or the zero value.
func (r Result) Migration(version uint64) report.Migration {
	for _, migration := range r.Report.Migrations {
		if migration.Version == version {
			return migration
		}
	}
	return report.Migration{}
}

// WantSpec fails the test at once unless etcd holds n Widgets, each with this value in a field of its spec.
// A nil value stands for an absent field.
func (w *Widgets) WantSpec(n int, field string, value any) {
	w.env.T.Helper()
	stored := w.Stored()
	if len(stored) != n {
		w.env.T.Fatalf("want %d Widgets in etcd, got %d", n, len(stored))
	}
	for _, o := range stored {
		if !object.Equal(o.Map("spec")[field], value) {
			w.env.T.Fatalf("%s: want spec.%s to be %v, but etcd holds %s", o, field, value, object.JSON(o["spec"]))
		}
	}
}
