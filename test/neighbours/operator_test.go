package neighbours

// operatorSees is the operator's write to the status of a subject that the program has read and is about to write.
func (t *trial) operatorSees(i int) {
	if t.kind.custom() {
		seen := t.markers.next()
		t.change(i, true, func(o content) { path{"status", "seen"}.set(o, seen) })
	}
}

// operatorMeets is what the operator does about a subject's replacement, before the program hears that it exists.
func (t *trial) operatorMeets(i int) {
	replacement := t.get(t.finalResource(), subjectName(i))
	if replacement == nil || terminating(replacement) || t.initial.hasUID(uidPath.text(replacement)) {
		return
	}
	t.update(configMaps, childName(i), false, func(child content) bool {
		if ownersPath.get(child) != nil {
			return false
		}
		setOwner(child, replacement)
		return true
	})
	if !t.kind.custom() {
		return
	}
	status := t.operatorStatus(i)
	wrote := t.update(t.finalResource(), subjectName(i), true, func(o content) bool {
		if o["status"] != nil {
			return false
		}
		o["status"] = status
		return true
	})
	if wrote {
		t.statuses[uidPath.text(replacement)] = content{"status": status}
	}
}

// operatorStatus has a field and an item of the operator's own. Where items have a key, it also has a field in one
// that the original has.
func (t *trial) operatorStatus(i int) content {
	items := []any{t.kind.item(t.markers.next(), t.markers.next())}
	if key := t.kind.key; key != "" {
		known := statusSection.list.find(t.unmigrated[i], plainPrefix)
		items = append(items, content{key: known[key], "note": t.markers.next()})
	}
	return content{"adopted": t.markers.next(), "items": items}
}

// operatorInsists makes the victim the owner of its child for as long as it exists, terminating or not.
func (t *trial) operatorInsists() {
	owner := t.get(t.kind.resource, subjectName(t.victim))
	if owner == nil {
		return
	}
	t.update(configMaps, childName(t.victim), false, func(child content) bool {
		if ownedBy(child, owner) {
			return false
		}
		setOwner(child, owner)
		return true
	})
}
