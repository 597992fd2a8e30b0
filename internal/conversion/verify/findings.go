package verify

import (
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/pkg/report"
)

// maxCauses is more than anyone reads. A webhook that loses everything must not fill the memory.
const maxCauses = 1000

// origin says where an object comes from. A finding names the object of the highest origin.
type origin int

const (
	fromSchema origin = iota + 1
	fromSample
	fromCluster
)

// subject is an object that shows a problem. The zero value stands for the CRD.
type subject struct {
	origin origin
	name   string
	size   int
}

func (s subject) shown(crdName string) string {
	if s.name == "" {
		return object.Name("CustomResourceDefinition", "", crdName)
	}
	return s.name
}

func subjectOf(from origin, obj object.Object) subject {
	name := obj.String()
	switch from {
	case fromSchema:
		name = "generated " + obj.Kind()
	case fromSample:
		name = "sample " + object.Name(obj.Kind(), "", obj.Name())
	}
	return subject{origin: from, name: name}
}

// direction is that of one conversion. from is empty where the route does not show which one is at fault.
type direction struct{ from, to string }

// problem is one thing wrong with one object.
type problem struct {
	severity report.Severity
	code     code
	direction
	// path is for the report: a pattern, as high up as the problem goes. place is one leaf of the object there.
	path, place object.Path
	message     string
	// quoted says that the message has the webhook's words about this very object.
	quoted bool

	// together, if set, is the message of a finding that it shares with others of its code and cause. line stands for it there.
	together string
	line     report.PathChange
	// change is the verdict on the value at place, if a person can accept it.
	change *verdict.Change
}

// about returns the problem with the change that it stands for, shown at a path.
func (p problem) about(change verdict.Change, path object.Path, withhold bool) problem {
	p.change, p.place, p.path, p.line = &change, change.Place, path, change.Report(withhold)
	p.line.Path = path.String()
	return p
}

// versions says which versions have the field, where a finding is about that.
func (p problem) versions() verdict.Cause {
	if p.change == nil || !slices.Contains([]code{fieldLost, fieldPruned, schemasDiffer, labelLost, annotationLost}, p.code) {
		return ""
	}
	return p.change.Cause
}

// explains reports whether q has the same cause as p, which was seen first.
func (p problem) explains(q problem) bool {
	// Only the direct route can tell pruning from a webhook's loss, and it goes first.
	sameCode := p.code == q.code || p.code == fieldPruned && q.code == fieldLost
	sameWay := p.direction == q.direction || p.from == "" || q.from == ""
	// The path of a failure is found by shrinking, which is done only for the first object.
	samePlace := q.path.HasPrefix(p.path) || p.quoted && q.path == nil
	return sameCode && p.severity == q.severity && p.versions() == q.versions() && sameWay && samePlace
}

// cause is a problem, and the objects that share it.
type cause struct {
	problem
	subject subject
	names   map[string]bool // of samples and live objects
	example object.Object
}

// causes groups problems. It is not safe for concurrent use.
type causes struct {
	list []*cause
	// refused has the changes that are not accepted, for a draft of the accept file.
	refused map[string]verdict.Change
}

// record adds a problem to its cause, and reports whether that cause is new.
func (c *causes) record(p problem, s subject) (found *cause, isNew bool) {
	if p.change != nil && p.severity != report.Info {
		c.refuse(*p.change)
	}
	if i := slices.IndexFunc(c.list, func(known *cause) bool { return known.explains(p) }); i >= 0 {
		found = c.list[i]
	} else {
		found = &cause{problem: p, subject: s, names: map[string]bool{}}
		if isNew = len(c.list) < maxCauses || p.severity == report.Error && c.errors() < maxCauses; isNew {
			c.list = append(c.list, found)
		}
	}
	if s.origin > fromSchema {
		found.names[s.name] = true
	}
	smaller := s.origin == found.subject.origin && s.size < found.subject.size
	if pinned := found.quoted && found.subject.origin > fromSchema; !pinned && (s.origin > found.subject.origin || smaller) {
		found.subject = s
	}
	return found, isNew
}

// notef adds a finding that is not grouped with anything else.
func (c *causes) notef(severity report.Severity, code code, format string, args ...any) *cause {
	found := &cause{problem: problem{severity: severity, code: code, message: fmt.Sprintf(format, args...)}}
	c.list = append(c.list, found)
	return found
}

func (c *causes) errors() int {
	count := 0
	for _, found := range c.list {
		if found.severity == report.Error {
			count++
		}
	}
	return count
}
