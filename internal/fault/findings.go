package fault

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxFindings = 200
	maxMessage  = 2000
	// maxObjects bounds the objects that are remembered, over all findings. Each takes some 30 bytes.
	maxObjects = 500_000

	tooMany = "too-many-findings"
)

// Findings collects findings from many goroutines in bounded memory. Those with the same severity, code,
// path and message become one, which counts the distinct objects and names the first in sort order.
// Past maxObjects, a further object is counted each time that it is added, so a count is never too low.
// The zero value is ready to use.
type Findings struct {
	// Hidden holds the values that List leaves out.
	Hidden redact.Values

	mu     sync.Mutex
	groups map[cause]*group
	// adopted are grouped and bounded already.
	adopted    []report.Finding
	remembered int
}

type cause struct {
	severity            report.Severity
	code, path, message string
}

// group is the findings of one cause.
type group struct {
	first report.Finding
	count int
	// counted holds, by the hash of an object's name, how many objects it has been counted for.
	counted map[uint64]int
}

var seed = maphash.MakeSeed()

// Add records a finding. Keep the object's name out of its message, so that equal causes are grouped.
// A finding with a Count stands for its Object and for others, which are taken to be in no other finding.
func (f *Findings) Add(finding report.Finding) {
	finding.Message = Cut(finding.Message, maxMessage)
	finding.Path = Cut(finding.Path, maxMessage)
	key := cause{finding.Severity, finding.Code, finding.Path, finding.Message}
	id := maphash.String(seed, finding.Object)

	f.mu.Lock()
	defer f.mu.Unlock()
	// Errors get room of their own, so that a flood of warnings cannot hide them.
	full := len(f.groups) >= maxFindings && (finding.Severity != report.Error || len(f.groups) >= 2*maxFindings)
	if full && f.groups[key] == nil {
		id ^= maphash.Comparable(seed, key)
		key = cause{severity: finding.Severity, code: tooMany}
		finding = report.Finding{Severity: finding.Severity, Code: tooMany, Count: 1,
			Message: "more findings were left out; deal with those above and run again"}
	}
	if f.groups == nil {
		f.groups = map[cause]*group{}
	}
	g := f.groups[key]
	if g == nil {
		g = &group{first: finding, counted: map[uint64]int{}}
		f.groups[key] = g
	}
	before, known := g.counted[id]
	now := max(before, finding.Count, 1)
	g.count += now - before
	g.first.Object = min(g.first.Object, finding.Object)
	if g.count > 1 {
		g.first.Count = g.count
	}
	if known {
		g.counted[id] = now
	} else if f.remembered < maxObjects || len(g.counted) == 0 {
		g.counted[id] = now
		f.remembered++
	}
}

// Adopt takes over the List of other Findings as it is. Add would group and bound that a second time.
func (f *Findings) Adopt(list []report.Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.adopted = append(f.adopted, list...)
}

// Error records a finding that fails the command.
func (f *Findings) Error(code, object, path, message string) {
	f.Add(report.Finding{Severity: report.Error, Code: code, Object: object, Path: path, Message: message})
}

// Warn records a finding that fails the command only under --strict.
func (f *Findings) Warn(code, object, path, message string) {
	f.Add(report.Finding{Severity: report.Warning, Code: code, Object: object, Path: path, Message: message})
}

// Info records a finding that never fails the command.
func (f *Findings) Info(code, object, path, message string) {
	f.Add(report.Finding{Severity: report.Info, Code: code, Object: object, Path: path, Message: message})
}

// Forget drops the findings that were added with a code.
func (f *Findings) Forget(code string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, g := range f.groups {
		if key.code == code {
			f.remembered -= len(g.counted)
			delete(f.groups, key)
		}
	}
}

// Has reports whether any finding has the severity.
func (f *Findings) Has(severity report.Severity) bool {
	return slices.ContainsFunc(f.List(), func(finding report.Finding) bool { return finding.Severity == severity })
}

// List returns the findings, gravest first, in an order that does not depend on timing. It is never nil.
func (f *Findings) List() []report.Finding {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := append([]report.Finding{}, f.adopted...)
	for _, g := range f.groups {
		list = append(list, g.first)
	}
	for i := range list {
		for _, text := range []*string{&list[i].Object, &list[i].Path, &list[i].Message} {
			*text = f.Hidden.Scrub(*text)
		}
	}
	rank := map[report.Severity]int{report.Error: 0, report.Warning: 1, report.Info: 2}
	slices.SortFunc(list, func(a, b report.Finding) int {
		return cmp.Or(rank[a.Severity]-rank[b.Severity], cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Object, b.Object), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Message, b.Message), a.Count-b.Count)
	})
	return list
}
