package offline

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/leftover"
	"github.com/upgrade/upgrade/pkg/report"
)

// left is the list of what a person must migrate. Unlike other findings, it has no bound.
type left struct {
	positions map[leftover.Cause][]string
	seen      map[string]bool
}

var leftAdvice = map[leftover.Cause]fault.Advice{
	leftover.Embedded:  {What: "an object that is inside another's values or text, or that has no name, needs the migration", Fix: "change it by hand"},
	leftover.InText:    {What: "an object in a template or another text needs the migration", Fix: "change it by hand"},
	leftover.Encrypted: {What: "an object that is encrypted with SOPS may need the migration", Fix: "decrypt it, migrate it and encrypt it again"},
	leftover.InPatch:   {What: "a patch or a replacement needs the migration, and no build here applies it to an object that is migrated", Fix: "change it by hand, when its object changes"},
	leftover.Generated: {What: "an object that a generator makes, or a patch out of another kind, needs the migration", Fix: "change that by hand"},
	leftover.Outside:   {What: "a build takes an object that needs the migration from a file that was not given, or that Git ignores", Fix: "give that file to the command too"},
	leftover.Mention:   {What: "this names a version, a group or a kind that the migration retires", Fix: "change it by hand. For a file that is to keep it, pass --exclude"},
	leftover.Unknown: {What: "an object in a template may need the migration. That hangs on what its expressions give, or on what has been done by hand",
		Fix: "pipe what it renders through `upgrade files -`"},
}

func (l *left) add(position string, cause leftover.Cause) {
	if l.seen == nil {
		l.positions, l.seen = map[leftover.Cause][]string{}, map[string]bool{}
	}
	if !l.seen[position] {
		l.positions[cause], l.seen[position] = append(l.positions[cause], position), true
	}
}

func (l *left) findings() (list []report.Finding) {
	for _, cause := range slices.Sorted(maps.Keys(l.positions)) {
		positions := l.positions[cause]
		finding := report.Finding{Severity: report.Warning, Code: "not-migrated", Object: positions[0], Message: leftAdvice[cause].String()}
		if cause == leftover.Unknown {
			finding.Severity, finding.Code = report.Info, "unchecked"
		}
		if len(positions) > 1 {
			finding.Count, finding.Objects = len(positions), positions
		}
		list = append(list, finding)
	}
	return list
}
