package verify

import (
	"cmp"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// maxExample keeps a report readable, and within the bounds of a log line.
const maxExample = 4 << 10

// group is the causes of one finding, the worst first.
type group []*cause

// rank is higher for a finding that matters more than others of its severity.
func (p problem) rank() int {
	switch {
	case p.severity == report.Info:
		return 0
	case p.code == fieldAdded:
		return 1
	case p.versions() == verdict.NoRoom:
		return 2
	case p.versions() == verdict.Removed:
		return 3
	case p.code == partialCrash:
		return 4
	case p.code == editOverridden:
		return 5
	case p.change != nil:
		return 6
	}
	return 7 // Nothing is converted at all.
}

// worseFirst orders the causes of one finding. What a user wrote comes before status, which an operator writes again.
// A value that another takes the place of is next, since nobody sees that it is gone.
func worseFirst(a, b *cause) int {
	weight := func(c *cause) (sum int) {
		isDropped := c.change != nil && c.change.Kind == verdict.Dropped
		for _, is := range []bool{!c.path.HasPrefix(statusPath), isDropped, isDropped && c.line.After != "" && !c.change.IsDefault, c.subject.origin == fromCluster} {
			if sum *= 2; is {
				sum++
			}
		}
		return sum
	}
	return cmp.Or(weight(b)-weight(a), len(a.path)-len(b.path), a.path.Compare(b.path))
}

// groups returns the findings, the worst first.
func (c *causes) groups() (groups []group) {
	for _, found := range c.list {
		isMilder := func(other *cause) bool {
			return other.severity == report.Error && other.change != nil && other.change.From == found.change.From && found.path.HasPrefix(other.path)
		}
		if found.code == zeroDropped && slices.ContainsFunc(c.list, isMilder) {
			continue
		}
		i := slices.IndexFunc(groups, func(g group) bool {
			return found.together != "" && g[0].together != "" && g[0].code == found.code && g[0].severity == found.severity && g[0].versions() == found.versions() &&
				(found.severity != report.Info || g[0].together == found.together)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], found)
	}
	for _, g := range groups {
		slices.SortStableFunc(g, worseFirst)
	}
	slices.SortStableFunc(groups, func(a, b group) int { return b[0].rank() - a[0].rank() })
	return groups
}

// finding makes one finding of a group. One with no object names the CRD.
func (g group) finding(crdName string) report.Finding {
	worst := g[0]
	finding := report.Finding{Severity: worst.severity, Code: string(worst.code), Message: worst.message, Cause: string(worst.versions())}
	if len(worst.path) > 0 {
		finding.Path = worst.path.String()
	}
	if worst.example != nil && len(object.JSON(worst.example)) <= maxExample {
		finding.Example = worst.example
	}
	who, names := worst.subject, map[string]bool{}
	for _, found := range g {
		if maps.Copy(names, found.names); found.subject.origin > who.origin {
			who = found.subject
		}
		if !slices.Equal(found.path, worst.path) {
			finding.Message = worst.together
		}
	}
	if finding.Object = who.shown(crdName); len(names) > 1 {
		finding.Count, finding.Objects = len(names), slices.Collect(maps.Keys(names))
	}
	for _, found := range g {
		line := found.line
		if len(g) > 1 && found.subject.origin > fromSchema {
			line.Message += ", as in " + found.subject.name
		}
		if (len(g) > 1 || found.change != nil) && !slices.Contains(finding.Paths, line) {
			finding.Paths = append(finding.Paths, line)
		}
	}
	return finding
}

func (c *causes) publish(crdName string, findings *fault.Findings) {
	for _, g := range c.groups() {
		findings.AddRanked(g.finding(crdName), g[0].rank())
	}
}
