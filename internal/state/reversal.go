package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Reversal is a stretch of the journal that one step wrote, on one kind.
type Reversal struct {
	stretch
	// Fields is by uid.
	Fields     map[string][]FieldEdit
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
	for _, edit := range edits {
		if of := (stretch{edit.Step, edit.APIVersion, edit.Kind}); r == nil || r.stretch != of || r.hash != edit.Hash {
			r = &Reversal{stretch: of, hash: edit.Hash, Fields: map[string][]FieldEdit{}, Namespaces: map[string]bool{}}
			list = append(list, r)
		}
		r.Namespaces[edit.Namespace] = true
		r.Records++
		r.Confidential = r.Confidential || edit.Confidential
		var line history
		for _, field := range edit.Fields {
			path, _ := object.ParsePath(field.Path) // Reverted reports one that cannot be read.
			line = append(line, write{field, path, r})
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

// history is the writes of one object's fields, the oldest first.
type history []write

type write struct {
	FieldEdit
	path object.Path
	in   *Reversal
}

// standingAt leaves out the writes that next shows not to be in effect. A line is saved before its write, which may
// then fail, and an undo that is killed takes writes back and leaves their lines.
func (h history) standingAt(next write) history {
	isSameField := func(w write) bool { return w.Path == next.Path }
	if !slices.ContainsFunc(h, isSameField) || next.path == nil || h.leadsTo(next) {
		return h
	}
	for i, w := range slices.Backward(h) {
		// The field is as it was before w. So w is not in effect, and neither is what has been built on it.
		if isSameField(w) && w.Added == next.Added && object.Equal(w.Old, next.Old) && maps.Equal(w.Within, next.Within) {
			return append(h[:i], slices.DeleteFunc(h[i:], func(later write) bool { return later.path.HasPrefix(next.path) })...)
		}
	}
	// Someone else has changed it. If the same step writes it again, its earlier try lost that conflict.
	return slices.DeleteFunc(h, func(w write) bool {
		return isSameField(w) && (w.in.Step == next.in.Step || w.in.hash != "" && w.in.hash == next.in.hash)
	})
}

// leadsTo reports whether next starts from what the earlier writes leave, if all of them landed.
func (h history) leadsTo(next write) bool {
	written := object.Object{}
	for _, w := range h {
		if w.path != nil && (w.path.HasPrefix(next.path) || next.path.HasPrefix(w.path)) {
			written = written.Apply([]object.Change{{Path: w.path, New: w.New, Removed: w.Removed}})
		}
	}
	value, found := written.Get(next.path)
	return found != next.Added && object.Equal(value, next.Old)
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
