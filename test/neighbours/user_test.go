package neighbours

// userActs is the user's one write to a subject while the program runs.
func (t *trial) userActs(i int) {
	switch {
	case t.has(userInserts):
		t.insertItem(i)
	case t.has(userEditsFirst) && i == t.victim:
		t.change(i, t.editsStatus(), t.applyEdit)
	}
}

// userActsBeforeUndo is what the user does between the migration and its undo.
func (t *trial) userActsBeforeUndo() {
	if t.has(userChangesItem) {
		note := t.markers.next()
		t.change(t.victim, t.editsStatus(), func(o content) { t.edited.list.find(o, namedPrefix)["note"] = note })
	}
	if t.has(userInserts) {
		for i := range t.subjects {
			t.insertItem(i)
		}
	}
}

// insertItem adds an item that has the value which the migration writes, so it looks migrated though it never was.
func (t *trial) insertItem(i int) {
	name, value := t.markers.next(), t.markers.next()
	if t.edited.list == nil {
		t.change(i, false, func(o content) { t.edited.settings.child(name).set(o, migrationValue) })
		return
	}
	item := t.kind.itemWithField(name, value, migrationValue)
	t.change(i, t.editsStatus(), func(o content) { t.edited.list.insert(o, t.position+i, item) })
}
