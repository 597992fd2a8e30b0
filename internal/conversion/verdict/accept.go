package verdict

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// HowToAccept is the narrowest way past a change that does no harm.
const HowToAccept = "accept just that: `--write-accept FILE`, on verify, storage or plan, writes the entries for --accept or a step's `accept`"

// Entry accepts one kind of change at one path.
type Entry struct {
	// CRD is a name or a glob. From and To are empty for any version.
	CRD, From, To string
	Path          object.Path
	Kind          Kind
	// Values, if set, holds the only values that it covers, each with what it may become. "" is unset.
	Values map[string]string
	Reason string
	// Position is "file:line".
	Position string

	matched atomic.Bool
}

// text is a value as Values has it.
func text(value any) string {
	if plain, isText := value.(string); isText || value == nil {
		return plain
	}
	return string(object.JSON(value))
}

func (e *Entry) concerns(c Change) bool {
	named, _ := path.Match(e.CRD, c.CRD)
	return named && cmp.Or(e.From, c.From) == c.From && cmp.Or(e.To, c.To) == c.To && c.Place.Matches(e.Path)
}

func (e *Entry) covers(c Change) bool {
	after, listed := e.Values[text(c.Before)]
	return e.Kind == c.Kind && e.concerns(c) && (e.Values == nil || listed && after == text(c.After))
}

// Accepted is what a person has accepted. It is safe for concurrent use.
type Accepted []*Entry

// Covers reports whether a change is accepted.
func (a Accepted) Covers(c Change) (covered bool) {
	for _, e := range a {
		if e.covers(c) {
			e.matched.Store(true)
			covered = true
		}
	}
	return covered
}

// Refused returns the changes that are not accepted.
func (a Accepted) Refused(changes []Change) []Change { return slices.DeleteFunc(changes, a.Covers) }

// Paths returns the places in the objects of a CRD at which a change of some kinds is accepted.
func (a Accepted) Paths(crdName string, kinds ...Kind) (paths []object.Path) {
	for _, e := range a {
		if named, _ := path.Match(e.CRD, crdName); named && slices.Contains(kinds, e.Kind) {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// ReportUnmatched names the entries that have covered nothing so far.
func (a Accepted) ReportUnmatched(findings *fault.Findings) {
	finding := report.Finding{Severity: report.Info, Code: "accept-unmatched",
		Message: "nothing that was checked has this accepted change. If the entry is misspelt or no longer needed, correct it or take it out"}
	for _, e := range a {
		if !e.matched.Load() {
			finding.Object, finding.Path = cmp.Or(finding.Object, e.Position), cmp.Or(finding.Path, e.Path.String())
			finding.Paths = append(finding.Paths, report.PathChange{Path: e.Path.String(), From: e.From, To: e.To, Change: string(e.Kind),
				Message: string(e.Kind) + ", at " + e.Position})
		}
	}
	if finding.Paths != nil {
		findings.Add(finding)
	}
}

// Draft gathers the narrowest entries that would accept what was found. It is safe for concurrent use, and may be nil.
type Draft struct {
	mu      sync.Mutex
	entries map[string]*Entry
}

func (e *Entry) key() string {
	return strings.Join([]string{e.CRD, e.From, e.To, e.Path.String(), string(e.Kind)}, " ")
}

// Add notes a change. Only values that a schema spells out are written down.
func (d *Draft) Add(c Change) {
	const most = 10_000
	if d == nil {
		return
	}
	e := &Entry{CRD: c.CRD, From: c.From, To: c.To, Path: c.Path, Kind: c.Kind}
	isPublic := (c.IsEnum || c.WasDefault) && (c.IsEnum || c.IsDefault || c.After == nil)
	if isPublic && c.Before != nil && c.Kind != Emptied {
		e.Values = map[string]string{text(c.Before): text(c.After)}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entries == nil {
		d.entries = map[string]*Entry{}
	}
	switch known := d.entries[e.key()]; {
	case known == nil && len(d.entries) < most:
		d.entries[e.key()] = e
	case known == nil || known.Values == nil:
	case e.Values == nil:
		known.Values = nil
	default:
		maps.Copy(known.Values, e.Values)
	}
}

// Entries returns, in a fixed order, those that are not among some that exist.
func (d *Draft) Entries(existing Accepted) (entries Accepted) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(d.entries)) {
		e := d.entries[key]
		if !slices.ContainsFunc(existing, func(old *Entry) bool {
			return old.key() == key && (old.Values == nil || maps.Equal(old.Values, e.Values))
		}) {
			entries = append(entries, e)
		}
	}
	return entries
}
