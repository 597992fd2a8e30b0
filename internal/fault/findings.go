package fault

import (
	"cmp"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxFindings = 200
	maxMessage  = 2000
)

// Findings collects findings from many goroutines in bounded memory. Those with the same severity, code,
// path and message become one, which has a count and names the first object in sort order.
// The zero value is ready to use.
type Findings struct {
	// Hidden holds the values that List leaves out.
	Hidden redact.Values

	mu     sync.Mutex
	index  map[cause]int
	list   []report.Finding
	others map[report.Severity]int
}

type cause struct {
	severity            report.Severity
	code, path, message string
}

func causeOf(finding report.Finding) cause {
	return cause{finding.Severity, finding.Code, finding.Path, finding.Message}
}

// Add records a finding. Keep the object's name out of its message, so that equal causes are grouped.
func (f *Findings) Add(finding report.Finding) {
	finding.Message = Cut(finding.Message, maxMessage)
	finding.Path = Cut(finding.Path, maxMessage)
	key := causeOf(finding)

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.index == nil {
		f.index, f.others = map[cause]int{}, map[report.Severity]int{}
	}
	if i, ok := f.index[key]; ok {
		first := &f.list[i]
		if finding.Object != first.Object {
			first.Count = max(first.Count, 1) + max(finding.Count, 1)
			first.Object = min(first.Object, finding.Object)
		}
		return
	}
	// Errors get room of their own, so that a flood of warnings cannot hide them.
	if len(f.list) >= maxFindings && (finding.Severity != report.Error || len(f.list) >= 2*maxFindings) {
		f.others[finding.Severity]++
		return
	}
	f.index[key] = len(f.list)
	f.list = append(f.list, finding)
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

// Forget drops the findings with a code.
func (f *Findings) Forget(code string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list = slices.DeleteFunc(f.list, func(finding report.Finding) bool { return finding.Code == code })
	clear(f.index)
	for i, finding := range f.list {
		f.index[causeOf(finding)] = i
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
	list := append([]report.Finding{}, f.list...)
	for i := range list {
		list[i].Object, list[i].Path, list[i].Message = f.Hidden.Scrub(list[i].Object), f.Hidden.Scrub(list[i].Path), f.Hidden.Scrub(list[i].Message)
	}
	for severity, count := range f.others {
		list = append(list, report.Finding{Severity: severity, Code: "too-many-findings", Count: count,
			Message: "more findings were left out; deal with those above and run again"})
	}
	rank := map[report.Severity]int{report.Error: 0, report.Warning: 1, report.Info: 2}
	slices.SortFunc(list, func(a, b report.Finding) int {
		return cmp.Or(rank[a.Severity]-rank[b.Severity], cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Object, b.Object), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
	})
	return list
}
