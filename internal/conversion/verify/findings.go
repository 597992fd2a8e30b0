package verify

import (
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	// maxCauses is more than a report holds. A webhook that loses everything must not fill the memory.
	maxCauses = 500
	// maxExample keeps a report readable, and within the bounds of a log line.
	maxExample = 4 << 10
)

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
}

// explains reports whether q has the same cause as p, which was seen first.
func (p problem) explains(q problem) bool {
	// Only the direct route can tell pruning from a webhook's loss, and it goes first.
	sameCode := p.code == q.code || p.code == fieldPruned && q.code == fieldLost
	sameWay := p.direction == q.direction || p.from == "" || q.from == ""
	// The path of a failure is found by shrinking, which is done only for the first object.
	samePlace := q.path.HasPrefix(p.path) || p.quoted && q.path == nil
	return sameCode && p.severity == q.severity && sameWay && samePlace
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
}

// record adds a problem to its cause, and reports whether that cause is new.
func (c *causes) record(p problem, s subject) (found *cause, isNew bool) {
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

// publish adds the causes to the findings. Those with no object name the CRD.
func (c *causes) publish(crdName string, findings *fault.Findings) {
	for _, found := range c.list {
		finding := report.Finding{Severity: found.severity, Code: string(found.code), Object: found.subject.shown(crdName), Message: found.message}
		if len(found.path) > 0 {
			finding.Path = found.path.String()
		}
		if len(found.names) > 1 {
			finding.Count = len(found.names)
		}
		if found.example != nil && len(object.JSON(found.example)) <= maxExample {
			finding.Example = found.example
		}
		findings.Add(finding)
	}
}
