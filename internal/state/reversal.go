package state

import (
	"cmp"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Reversal is a stretch of the journal that one step wrote: on one kind, if it is an edit.
type Reversal struct {
	stretch
	// Fields has an edit's, by uid. Lines has those of any other Verb.
	Fields     map[string][]FieldEdit
	Verb       string
	Lines      []Edit
	Namespaces map[string]bool
	Records    int
	// Status says that a field under .status was written.
	Confidential, Status bool

	hash string
}

type stretch struct {
	// Step is the index that the step had then.
	Step             int
	APIVersion, Kind string
}

// Reversals returns the lines of a journal in the order in which to undo them, which is the reverse of the order
// in which they were written. Indexes do not tell that, as steps may have been inserted or moved between attempts.
func Reversals(edits []Edit) []*Reversal {
	var list []*Reversal
	var r *Reversal
	histories := map[string]history{}
	landed := map[int]bool{}
	for _, edit := range edits {
		for _, number := range slices.Concat(edit.Landed, edit.Unmade) {
			landed[number] = slices.Contains(edit.Landed, number)
		}
	}
	for number, edit := range edits {
		made, known := landed[number]
		if known && !made || edit.tellsOnlyOutcomes() {
			continue
		}
		of := stretch{edit.Step, edit.APIVersion, edit.Kind}
		if edit.Verb != "" {
			of = stretch{Step: edit.Step}
		}
		if r == nil || r.stretch != of || r.hash != edit.Hash {
			r = &Reversal{stretch: of, Verb: edit.Verb, hash: edit.Hash, Fields: map[string][]FieldEdit{}, Namespaces: map[string]bool{}}
			list = append(list, r)
		}
		r.Namespaces[edit.Namespace] = true
		r.Records++
		r.Confidential = r.Confidential || edit.Confidential
		if edit.Verb != "" {
			r.Lines = append(r.Lines, edit)
			continue
		}
		var line history
		for _, field := range edit.Fields {
			field.landed = made
			path, _ := object.ParsePath(field.Path) // Reverted reports one that cannot be read.
			line = append(line, write{FieldEdit: field, path: path, in: r})
			r.Status = r.Status || path.HasPrefix(object.Keys("status"))
		}
		h := histories[edit.UID]
		for _, next := range line {
			h = h.standingAt(next)
		}
		histories[edit.UID] = append(h, line...)
	}
	for uid, h := range histories {
		for _, w := range h {
			w.in.Fields[uid] = append(w.in.Fields[uid], w.FieldEdit)
		}
	}
	slices.Reverse(list)
	return list
}

func (e Edit) tellsOnlyOutcomes() bool { return e.UID+e.Verb == "" && e.hasOutcomes() }

// history is the writes of one object's fields, the oldest first.
type history []write

type write struct {
	FieldEdit
	path object.Path
	in   *Reversal
	// overtaken says that someone else has written here since, so that later lines tell nothing about this one.
	overtaken bool
}

// standingAt deals with the writes that next shows not to be in effect. A line is saved before its write, which may
// then fail, and an undo that is killed takes writes back and leaves their lines.
//
// Only an earlier try of next is left out, with what was built on it. Other writes are marked, so that a wrong
// inference costs no value.
func (h history) standingAt(next write) history {
	isRepeated := false
	for _, w := range h.notInEffect(next) {
		w.superseded = true
		if isRepeated = isRepeated || next.repeats(w); isRepeated {
			*w = write{}
		}
	}
	return slices.DeleteFunc(h, func(w write) bool { return w.in == nil })
}

// repeats reports whether w is another try of earlier, by the same step or by one that took its place.
func (w write) repeats(earlier *write) bool {
	return w.Path == earlier.Path && w.in.Step == earlier.in.Step &&
		(w.in.hash == earlier.in.hash || w.Added == earlier.Added && object.Equal(w.Old, earlier.Old))
}

// overlaps reports whether one write's field is or holds the other's. Items that had one index in turn do not.
func (w write) overlaps(other write) bool {
	for path, name := range w.Within {
		if now, ok := other.Within[path]; ok && now != name {
			return false
		}
	}
	return w.path != nil && (w.path.HasPrefix(other.path) || other.path.HasPrefix(w.path))
}

func (h history) notInEffect(next write) []*write {
	var related []*write
	for i, w := range h {
		if !w.superseded && !w.overtaken && w.overlaps(next) {
			related = append(related, &h[i])
		}
	}
	for i := len(related); i >= 0 && len(next.path) > 0; i-- {
		if next.startsBetween(related[:i], related[i:]) {
			return related[i:]
		}
	}
	// Someone else has changed the field. If a step writes it again, moved or corrected, its earlier try did not land,
	// unless the journal says so. In a list, the two may have been for different items.
	for _, w := range related {
		w.overtaken = true
	}
	return slices.DeleteFunc(related, func(w *write) bool {
		_, isList := w.New.([]any)
		return w.landed || isList || w.Path != next.Path || w.in.Step != next.in.Step && (w.in.hash == "" ||
			w.in.hash != next.in.hash)
	})
}

// startsBetween reports whether w found what the writes in effect leave, and what the others started from.
func (w write) startsBetween(inEffect, others []*write) bool {
	found := object.Object{}.With(w.path, w.Old)
	if w.Added {
		found = found.Without(w.path)
	}
	after, before := found, found
	for _, e := range inEffect {
		after = after.Apply([]object.Change{{Path: e.path, New: e.New, Removed: e.Removed}})
	}
	for _, o := range slices.Backward(others) {
		before = before.Apply([]object.Change{{Path: o.path, New: o.Old, Removed: o.Added}})
	}
	return w.startsFrom(after) && w.startsFrom(before)
}

func (w write) startsFrom(obj object.Object) bool {
	switch parent, _ := obj.Get(w.path[:len(w.path)-1]); parent.(type) {
	case map[string]any, []any:
		value, found := obj.Get(w.path)
		return found != w.Added && object.Equal(value, w.Old)
	}
	return false
}

// Unreverted returns the Reversals that an undo has yet to go through, by the counts in its ledger entry.
func (e Entry) Unreverted(list []*Reversal) []*Reversal {
	// The first release joins all stretches of one index and kind, and begins with the highest index.
	var joined []stretch
	for _, r := range slices.Backward(list) {
		if !slices.Contains(joined, r.stretch) {
			joined = append(joined, r.stretch)
		}
	}
	slices.SortStableFunc(joined, func(a, b stretch) int { return cmp.Compare(a.Step, b.Step) })
	done := joined[max(len(joined)-e.Reverted, 0):]
	list = slices.DeleteFunc(slices.Clone(list), func(r *Reversal) bool { return slices.Contains(done, r.stretch) })
	return list[min(e.Reversed, len(list)):]
}
