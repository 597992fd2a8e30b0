package fault

import (
	"cmp"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxFindings = 200
	maxMessage  = 2000
	// maxObjects bounds the objects that are remembered, over all findings. Each takes some 30 bytes.
	maxObjects = 500_000

	// maxNames bounds the objects that one finding names.
	maxNames = 1000

	tooMany = "too-many-findings"
)

// Findings collects findings from many goroutines in bounded memory. Those about one kind with the same severity, code,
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
	// repeats holds pairs of a text in an error, and what is left of it beside the findings.
	repeats []string
}

type cause struct {
	severity            report.Severity
	code, path, message string
	kind                string
}

// group is the findings of one cause.
type group struct {
	first report.Finding
	count int
	rank  int
	// names is sorted.
	names []string
	// counted holds, by the hash of an object's name, how many objects it has been counted for.
	counted map[uint64]int
}

var seed = maphash.MakeSeed()

// Add records a finding. Keep the object's name out of its message, so that equal causes are grouped.
// A finding with a Count stands for its Object and for others, which are taken to be in no other finding.
func (f *Findings) Add(finding report.Finding) { f.AddRanked(finding, 0) }

// AddRanked is Add for a finding that is listed before those of its severity that have a lower rank.
func (f *Findings) AddRanked(finding report.Finding, rank int) {
	finding.Message = Cut(finding.Message, maxMessage)
	finding.Path = Cut(finding.Path, maxMessage)
	key := cause{finding.Severity, finding.Code, finding.Path, finding.Message, concerned(finding.Object)}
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
		g = &group{first: finding, rank: rank, counted: map[uint64]int{}}
		f.groups[key] = g
	}
	g.name(finding.Object)
	for _, name := range finding.Objects {
		g.name(name)
	}
	before, known := g.counted[id]
	now := max(before, finding.Count, 1)
	g.count += now - before
	if finding.Object < g.first.Object {
		g.first.Object, g.first.Paths = finding.Object, finding.Paths
	}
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

func (g *group) name(name string) {
	if at, known := slices.BinarySearch(g.names, name); !known && at < maxNames && name != "" {
		g.names = slices.Insert(g.names[:min(len(g.names), maxNames-1)], at, name)
	}
}

var (
	objectName   = regexp.MustCompile(`^([A-Z][A-Za-z0-9]*) \S+$`)
	resourceName = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+){2,}$`)
)

// KindOf returns the kind in a finding's Object, or "" if that is no object, as a file is not.
func KindOf(name string) string {
	if match := objectName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// concerned returns the kind that a finding is about. One about a CRD is about the kind that this defines.
func concerned(name string) string {
	if kind := KindOf(name); kind != "CustomResourceDefinition" && !resourceName.MatchString(name) {
		return kind
	}
	return name
}

// Repeats notes that an error may hold a text which only repeats findings. Beside those, brief says all that is left.
func (f *Findings) Repeats(text, brief string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repeats = append(f.repeats, text, brief)
}

// Shorten returns an error's text for a reader who has the findings.
func (f *Findings) Shorten(text string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.NewReplacer(f.repeats...).Replace(text)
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
	var groups []group
	for _, finding := range f.adopted {
		groups = append(groups, group{first: finding})
	}
	for _, g := range f.groups {
		groups = append(groups, *g)
		if g.count > 1 {
			groups[len(groups)-1].first.Objects = g.names
		}
	}
	for i := range groups {
		finding := &groups[i].first
		texts := []*string{&finding.Object, &finding.Path, &finding.Message}
		finding.Paths, finding.Objects = slices.Clone(finding.Paths), slices.Clone(finding.Objects)
		for j := range finding.Objects {
			texts = append(texts, &finding.Objects[j])
		}
		for j := range finding.Paths {
			texts = append(texts, &finding.Paths[j].Before, &finding.Paths[j].After, &finding.Paths[j].Message)
		}
		for _, text := range texts {
			*text = f.Hidden.Scrub(*text)
		}
	}
	gravity := map[report.Severity]int{report.Error: 0, report.Warning: 1, report.Info: 2}
	slices.SortFunc(groups, func(first, second group) int {
		a, b := first.first, second.first
		return cmp.Or(gravity[a.Severity]-gravity[b.Severity], second.rank-first.rank, cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Object, b.Object), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Message, b.Message), a.Count-b.Count)
	})
	list := make([]report.Finding, len(groups))
	for i, g := range groups {
		list[i] = g.first
	}
	return list
}

// PathLines returns a line for each path of a finding, with the versions that it went from and to.
func PathLines(finding report.Finding) (lines []string) {
	type trip struct{ path, change, from, to string }
	index := map[trip]int{}
	for i, at := range slices.Backward(finding.Paths) {
		index[trip{at.Path, at.Change, at.From, at.To}] = i
	}
	for i, at := range finding.Paths {
		way := ""
		switch reverse, bothWays := index[trip{at.Path, at.Change, at.To, at.From}]; {
		case at.From == "" || at.To == "":
		case at.From == at.To:
			way = " (" + at.From + ")"
		case bothWays && reverse < i:
			continue
		case bothWays:
			way = " (" + at.From + " to " + at.To + ", and the reverse)"
		default:
			way = " (" + at.From + " to " + at.To + ")"
		}
		if at.Path == "" {
			way = strings.Trim(way, " ()")
		}
		lines = append(lines, strings.TrimPrefix(at.Path+way+": "+at.Message, ": "))
	}
	return lines
}
