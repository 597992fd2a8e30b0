package neighbours

import (
	"cmp"
	"errors"
	"slices"
)

// review is one request to an admission webhook.
type review struct {
	write       write
	object, old content
	user        string
}

// loss is what admission drops.
type loss string

const (
	lostSetting   loss = "a field"
	lostLabel     loss = "a label"
	lostItem      loss = "an item"
	lostItemField loss = "a field of an item"
)

func (s scenario) losses() []loss {
	losses := []loss{lostSetting}
	if s.admission().on != onStatus {
		losses = append(losses, lostLabel)
	}
	if s.kind.main.list != nil {
		losses = append(losses, lostItem, lostItem, lostItem)
	}
	if s.kind.field != "" {
		losses = append(losses, lostItemField)
	}
	return losses
}

// concerns reports whether a write is the program's, or one that it sets the garbage collector to.
// What admission does to anyone else's write is not the program's doing.
func (t *trial) concerns(r review) bool {
	if r.user == t.plane.controllers.Name {
		return r.write == onUpdate && (terminating(r.old) || namePath.text(r.object) == childName(t.victim))
	}
	return r.user == t.plane.program.Name
}

func (t *trial) validate(r review) error {
	name := namePath.text(r.object)
	deniedObject := t.has(deniesObject) && r.write == t.denied && t.isVictim(name)
	deniedChild := t.has(deniesChild) && r.write == onUpdate && name == childName(t.victim)
	if t.concerns(r) && (deniedObject || deniedChild) {
		return errors.New("this object is frozen")
	}
	return nil
}

func (t *trial) mutate(r review) error {
	name, admission := namePath.text(r.object), t.admission()
	if !t.concerns(r) {
		return nil
	}
	if name == childName(t.victim) && t.has(dropsFromChild) && r.write == onUpdate {
		path{"data", "legacy"}.remove(r.object)
	}
	if _, isSubject := subjectIndex(name); !isSubject || r.write != admission.on {
		return nil
	}
	in := t.kind.main
	if r.write == onStatus {
		in = statusSection
	}
	switch {
	case admission.does == adds:
		t.add(r.object, in)
	case admission.does == reorders:
		// Sorted, since admission that changes its own result would never let an edit settle.
		slices.SortFunc(in.list.items(r.object), func(a, b any) int { return cmp.Compare(identity(b), identity(a)) })
	case admission.does == drops && t.isVictim(name):
		t.drop(r.object, in)
	case admission.does == readds && t.isVictim(name):
		t.readd(r.object, in)
	}
	return nil
}

func (t *trial) isVictim(name string) bool {
	i, ok := subjectIndex(name)
	return ok && i == t.victim
}

func (t *trial) add(o content, in section) {
	in.settings.child("injected").set(o, admissionValue)
	if in.list != nil && in.list.find(o, admissionValue) == nil {
		// An edit that would change this item too is rightly refused, since it does not settle.
		in.list.insert(o, t.position, t.kind.itemWithField(admissionValue, admissionValue, admissionValue))
	}
}

func (t *trial) drop(o content, in section) {
	switch t.dropped {
	case lostSetting:
		in.settings.child("legacy").remove(o)
	case lostLabel:
		labelsPath.child("team").remove(o)
	case lostItem:
		in.list.removeItems(o, droppedPrefix)
	case lostItemField:
		delete(in.list.find(o, droppedPrefix), t.kind.field)
	}
}

// readd takes the migration's edit back. An item need not come back where it was.
func (t *trial) readd(o content, in section) {
	original := clone(t.initial.get(t.kind.resource, subjectName(t.victim)))
	switch t.operation {
	case removeItem:
		if in.list.find(o, namedPrefix) == nil {
			in.list.insert(o, t.position, in.list.find(original, namedPrefix))
		}
	case setInItem, removeFromItem:
		if item := in.list.find(o, namedPrefix); item != nil {
			item[t.kind.field] = in.list.find(original, namedPrefix)[t.kind.field]
		}
	default:
		mode := in.settings.child("mode")
		mode.set(o, mode.get(original))
	}
}
