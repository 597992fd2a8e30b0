package neighbours

import (
	"fmt"
	"slices"
	"strings"
)

// holder returns the object that has to hold a subject's markers: the original while it lives, or its replacement.
func (j *judge) holder(i int) content {
	original := j.now.get(j.kind.resource, subjectName(i))
	copied := j.now.get(j.finalResource(), subjectName(i))
	if copied != nil && (original == nil || terminating(original)) {
		return copied
	}
	return original
}

// subjectKept checks the markers that the migration does not name.
func (j *judge) subjectKept(i int) {
	name, holder := subjectName(i), j.holder(i)
	if j.verb == deletion && (holder == nil || terminating(holder)) {
		return
	}
	if holder == nil {
		j.report(objectLost, "%s is not in etcd", name)
		return
	}
	before, now := markersOf(j.unmigrated[i]), markersOf(holder)
	var named []string
	if j.operation != unedited {
		named = before.without(markersOf(j.migrated(j.unmigrated[i])))
	}
	lost := slices.DeleteFunc(before.without(now), func(place string) bool {
		// The intent record holds an original's finalizers while it is being replaced.
		return slices.Contains(named, place) || terminating(holder) && strings.HasPrefix(place, finalizersPath.jq())
	})
	if len(lost) > 0 {
		j.report(valueLost, "%s lacks %v", name, lost)
	}
	written := j.statuses[uidPath.text(holder)]
	if lost := markersOf(written).without(now); len(lost) > 0 {
		j.report(operatorLost, "%s lacks %v", name, lost)
	}
	// Where a neighbour writes a list whole, no order is the right one.
	if !j.has(reorders, readds) && written == nil {
		if lists := markersOf(j.initial.get(j.kind.resource, name)).reordered(now); len(lists) > 0 {
			j.report(orderLost, "%s has %v in another order", name, lists)
		}
	}
}

// othersKept checks all that the migration does not match.
func (j *judge) othersKept() {
	for key, was := range j.initial {
		now := j.now[key]
		switch role := labelsPath.child("role").text(was); {
		case key.folder == endpoints.folder && role != "hand-made":
			// The endpoints controller makes these anew for each Service.
		case key.folder == endpoints.folder:
			j.dependentKept(was, now, endpointsLost, endpointsLost)
		case key.folder == secrets.folder:
			j.dependentKept(was, now, tokenLost, tokenLost)
		case key.folder == replicaSets.folder || role == "child":
			if j.verb != deletion || j.orphan {
				j.dependentKept(was, now, childLost, childValueLost)
			}
		case role == "bystander":
			if change := difference(was, now); change != "" {
				j.report(bystanderChanged, "%s", change)
			}
		case key.folder == j.kind.destination().folder:
			if change := difference(was, now); change != "" {
				j.report(targetTaken, "the target of %s: %s", key.name, change)
			} else if j.now.get(j.kind.resource, key.name) == nil {
				j.report(targetTaken, "the original of %s is deleted", key.name)
			}
		}
	}
}

func (j *judge) dependentKept(was, now content, gone, changed class) {
	name := fmt.Sprint(was["kind"], " ", namePath.text(was))
	if uidPath.text(now) != uidPath.text(was) || terminating(now) || j.doomed(now) {
		j.report(gone, "%s is deleted, or all of its owners are", name)
		return
	}
	lost := markersOf(was).without(markersOf(now))
	if was["kind"] == replicaSets.kind {
		// The deployment controller copies a Deployment's annotations there.
		lost = slices.DeleteFunc(lost, func(place string) bool { return strings.HasPrefix(place, annotationPath.jq()) })
	}
	if len(lost) > 0 {
		j.report(changed, "%s lacks %v", name, lost)
	}
}

// doomed reports whether a controller is bound to delete an object, so that a slow one hides nothing.
func (j *judge) doomed(o content) bool {
	var owners []string
	for _, owner := range ownersPath.items(o) {
		owners = append(owners, path{"uid"}.text(owner.(content)))
	}
	if account := tokenAccountUID.text(o); account != "" {
		owners = append(owners, account)
	}
	return len(owners) > 0 && !slices.ContainsFunc(owners, j.now.hasUID)
}
