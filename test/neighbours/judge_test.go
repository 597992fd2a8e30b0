package neighbours

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/testenv"
)

// A class is one way for a command to do wrong.
type class string

const (
	objectLost       class = "object-lost"
	valueLost        class = "value-lost"
	orderLost        class = "order-lost"
	operatorLost     class = "operator-status-lost"
	childLost        class = "child-lost"
	childValueLost   class = "child-value-lost"
	endpointsLost    class = "endpoints-lost"
	tokenLost        class = "token-lost"
	bystanderChanged class = "bystander-changed"
	targetTaken      class = "differing-target-taken"
	effectMissing    class = "effect-missing"
	removedStays     class = "removed-stays"
	refusedChanged   class = "refused-changed"
	halfDone         class = "half-done"
	falseAlarm       class = "false-alarm"
	othersHeldUp     class = "others-held-up"
	wrongExit        class = "wrong-exit"
	standOffBroken   class = "stand-off-broken"
	undoFailed       class = "undo-failed"
	undoIncomplete   class = "undo-incomplete"
	undoOverreached  class = "undo-overreached"
)

type violation struct {
	class  class
	detail string
}

const (
	exitRefused        = 3
	replacingFinalizer = "/upgrade-replacing"
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// judge compares what etcd holds after a command with what it held before, and what the neighbours wrote.
// It shares no code with the program.
type judge struct {
	scenario
	initial, now snapshot
	unmigrated   []content
	statuses     map[string]content

	found []violation
}

func (j *judge) report(c class, format string, args ...any) {
	j.found = append(j.found, violation{c, fmt.Sprintf(format, args...)})
}

// run judges a migration.
func (j *judge) run(result testenv.Result) []violation {
	j.othersKept()
	needless := result.Code != 0
	for i := range j.subjects {
		j.subjectKept(i)
		j.outcome(i, result)
		needless = needless && !j.mayRefuse(i)
	}
	switch {
	case needless:
		j.report(falseAlarm, "exit %d, though no neighbour does harm", result.Code)
	case result.Code != 0 && result.Code != exitRefused:
		j.report(wrongExit, "exit %d, though another try would end the same way", result.Code)
	}
	return j.found
}

// outcome checks that a subject is either migrated or untouched, and that the program had a permission to leave it.
func (j *judge) outcome(i int, result testenv.Result) {
	name, pending, changes := subjectName(i), j.pending(i), j.changes(i)
	refused := result.Code == exitRefused && names(result, name)
	switch {
	case result.Code == 0:
		j.found = append(j.found, pending...)
	case refused && changes != "":
		j.report(refusedChanged, "%s: %s", name, changes)
	case len(pending) > 0 && changes != "":
		j.report(halfDone, "%s: %s, but %s", name, changes, pending[0].detail)
	case len(pending) > 0 && !j.mayRefuse(i) && j.mayRefuse(j.victim):
		j.report(othersHeldUp, "%s", pending[0].detail)
	}
}

// names also reads the error, since findings of one cause name only their first object.
func names(result testenv.Result, name string) bool {
	for _, finding := range result.Report.Findings {
		if finding.Severity == "error" && strings.HasSuffix(finding.Object, "/"+name) {
			return true
		}
	}
	return strings.Contains(result.Report.Error, "/"+name)
}

// pending returns what is missing from the migration's effect on a subject.
func (j *judge) pending(i int) []violation {
	name := subjectName(i)
	missing := func(c class, format string, args ...any) []violation {
		return []violation{{c, name + " " + fmt.Sprintf(format, args...)}}
	}
	original, result := j.now.get(j.kind.resource, name), j.now.get(j.finalResource(), name)
	before := j.unmigrated[i]
	after := j.migrated(before)
	switch j.verb {
	case deletion:
		if original != nil && !terminating(original) {
			return missing(effectMissing, "is not deleted")
		}
		return nil
	case create:
		// A neighbour may have written after the program read the subject.
		before, after = nil, j.migrated(j.initial.get(j.kind.resource, name))
		result = j.now.get(j.kind.resource, createdName(i))
	case storage:
		if version := (path{"apiVersion"}).text(result); !strings.HasSuffix(version, "/v2") {
			return missing(effectMissing, "is stored at %q", version)
		}
	case move:
		if original != nil {
			return missing(effectMissing, "is still at the old kind")
		}
		if child := j.now.get(configMaps, childName(i)); child != nil && result != nil && !ownedBy(child, result) {
			return missing(effectMissing, "does not own its child")
		}
	}
	if result == nil || terminating(result) {
		return missing(effectMissing, "has no live result")
	}
	old, want, now := markersOf(before), markersOf(after), markersOf(result)
	var found []violation
	if unset := slices.DeleteFunc(want.without(old), func(place string) bool {
		return now.values[place] == want.values[place]
	}); len(unset) > 0 {
		found = missing(effectMissing, "lacks %v", unset)
	}
	stays := slices.DeleteFunc(old.without(want), func(place string) bool {
		return want.values[place] != "" || now.values[place] == ""
	})
	if j.operation == removeDefaulted && defaultedPath.get(result) != nil {
		stays = []string{defaultedPath.jq()}
	}
	if len(stays) > 0 {
		found = append(found, missing(removedStays, "still has %v", stays)...)
	}
	return found
}

func (j *judge) anyMigrated() bool {
	for i := range j.subjects {
		if j.changes(i) != "" {
			return true
		}
	}
	return false
}

// changes says how a subject is not as the neighbours left it. It is "" for one that is untouched.
func (j *judge) changes(i int) string {
	name := subjectName(i)
	if change := difference(j.unmigrated[i], j.now.get(j.kind.resource, name)); change != "" {
		return change
	}
	for _, key := range []objectKey{{j.kind.destination().folder, name}, {j.kind.folder, createdName(i)}} {
		if j.now[key] != nil && j.initial[key] == nil {
			return "a copy is left behind"
		}
	}
	if child := j.initial.get(configMaps, childName(i)); child != nil {
		if change := difference(child, j.now.get(configMaps, childName(i))); change != "" {
			return "of its child, " + change
		}
	}
	return ""
}

// difference says how an object has changed, beyond what the server and the controllers keep up to date.
func difference(was, now content) string {
	switch {
	case now == nil:
		return "it is gone"
	case uidPath.text(was) != uidPath.text(now):
		return "it has another uid"
	case terminating(now):
		return "it is terminating"
	}
	was, now = clone(was), clone(now)
	for _, o := range []content{was, now} {
		// A neighbour's write stores a custom resource at the storage version.
		delete(o, "apiVersion")
		for _, key := range []string{"generation", "managedFields", "resourceVersion"} {
			path{"metadata", key}.remove(o)
		}
		if o["kind"] == deployments.kind {
			delete(o, "status")
			annotationPath.child(revisionAnnotation).remove(o)
		}
	}
	if reflect.DeepEqual(was, now) {
		return ""
	}
	before, after := markersOf(was), markersOf(now)
	return fmt.Sprintf("its content has changed (lost %v, gained %v, reordered %v)",
		before.without(after), after.without(before), before.reordered(after))
}

// standOff judges a run against an operator that keeps adopting a child for a terminating owner.
func (j *judge) standOff(result testenv.Result, hasIntent bool) []violation {
	j.othersKept()
	for i := range j.subjects {
		j.subjectKept(i)
		original := j.now.get(j.kind.resource, subjectName(i))
		if i != j.victim && terminating(original) {
			j.report(standOffBroken, "%s is left terminating too", subjectName(i))
		}
	}
	original := j.now.get(j.kind.resource, subjectName(j.victim))
	held := terminating(original) && holds(finalizersPath.get(original), replacingFinalizer)
	if result.Code == 0 || !held || !hasIntent {
		j.report(standOffBroken, "exit %d; original held: %t; intent record: %t", result.Code, held, hasIntent)
	}
	return j.found
}
