package neighbours

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/testenv"
)

// undo judges the command of that name: each subject is as if the neighbours alone had written to it.
func (j *judge) undo(result testenv.Result) []violation {
	j.othersKept()
	if result.Code != 0 {
		j.report(undoFailed, "exit %d", result.Code)
	}
	warned := false
	for _, finding := range result.Report.Findings {
		warned = warned || finding.Code == "changed-since"
	}
	for i := range j.subjects {
		want, now := markersOf(j.unmigrated[i]), markersOf(j.holder(i))
		migrated := markersOf(j.migrated(j.unmigrated[i]))
		touched := slices.Concat(want.without(migrated), migrated.without(want))
		// An item with no key is known by its content, so one that has changed is no longer the migration's.
		changedItem := "no item"
		if warned && j.has(userChangesItem) && i == j.victim && j.kind.key == "" {
			changedItem = identity(j.edited.list.find(j.unmigrated[i], namedPrefix))
		}
		var left, overreach []string
		for _, place := range slices.Compact(slices.Concat(want.without(now), now.without(want))) {
			switch {
			case strings.Contains(place+now.values[place], admissionValue):
			case !slices.Contains(touched, place):
				overreach = append(overreach, place)
			case !strings.Contains(place, changedItem):
				left = append(left, place)
			}
		}
		if len(left) > 0 {
			j.report(undoIncomplete, "%s is not reverted at %v", subjectName(i), left)
		}
		if len(overreach) > 0 {
			j.report(undoOverreached, "%s is changed at %v", subjectName(i), overreach)
		}
	}
	return j.found
}
