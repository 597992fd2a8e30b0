package yamlfile

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// slot is an entry of the new map or list.
type slot struct {
	key   string
	value any
	// old is the entry whose text it keeps, and place the one whose place it takes. Both may be nil.
	old, place *entry
	// in is the map that a new key is in.
	in map[string]any
}

// maxCompared bounds the quadratic search for entries that were renamed or changed.
const maxCompared = 40000

func (ed *editor) pair(n *node, want any) []slot {
	if list, ok := want.([]any); ok {
		return pairItems(n.entries, list)
	}
	content, _ := want.(map[string]any)
	return ed.pairKeys(n, content)
}

// pairKeys keeps the old order, with a renamed key in its old place and new keys last.
func (ed *editor) pairKeys(n *node, want map[string]any) []slot {
	slots := make([]slot, len(n.entries))
	added := maps.Clone(want)
	for i, e := range n.entries {
		if value, kept := want[e.key]; kept && !e.merge {
			slots[i] = slot{key: e.key, value: value, old: e, place: e}
			delete(added, e.key)
		} else if e.merge {
			slots[i] = ed.pairMerge(n, i, want, added)
		}
	}
	keys := keysOf(added)
	for _, pass := range []struct {
		score     func(*entry, slot) float64
		keepsText bool
	}{{ed.knownScore, true}, {ed.guessedScore, true}, {ed.nestedScore, false}} {
		for i, e := range n.entries {
			if slots[i].place != nil || e.merge || len(keys)*len(n.entries) > maxCompared {
				continue
			}
			if j := best(len(keys), func(j int) float64 { return pass.score(e, slot{key: keys[j], value: want[keys[j]], in: want}) }); j >= 0 {
				slots[i] = slot{key: keys[j], value: want[keys[j]], place: e}
				if pass.keepsText {
					slots[i].old = e
				}
				keys = slices.Delete(keys, j, j+1)
			}
		}
	}
	slots = slices.DeleteFunc(slots, func(s slot) bool { return s.place == nil })
	for _, key := range keys {
		slots = append(slots, slot{key: key, value: want[key], in: want})
	}
	return slots
}

// pairMerge keeps a "<<" entry unless it would bring in a key that is not wanted. kubectl's parser lets it
// override the keys above it, so it must agree with those. The keys that it provides are taken out of added.
func (ed *editor) pairMerge(n *node, i int, want, added map[string]any) slot {
	e := n.entries[i]
	source, ok := ed.current(e.value)
	inherited := merged(source)
	for key, value := range inherited {
		wanted, has := want[key]
		own := n.find(key)
		ok = ok && has && (own == nil || own.start > e.start || object.Equal(value, wanted))
	}
	if !ok {
		return slot{}
	}
	for key, value := range inherited {
		if object.Equal(value, want[key]) {
			delete(added, key)
		}
	}
	return slot{key: e.key, value: source, old: e, place: e}
}

// current returns what the value of a "<<" means once the anchors above it are rewritten,
// or false if one is gone or no longer a map.
func (ed *editor) current(n *node) (any, bool) {
	switch n.kind {
	case aliasNode:
		value, ok := ed.anchors[n.target].(map[string]any)
		return value, ok
	case listNode:
		list := make([]any, len(n.entries))
		for i, e := range n.entries {
			var ok bool
			if list[i], ok = ed.current(e.value); !ok {
				return nil, false
			}
		}
		return list, true
	}
	return n.value, true
}

// best returns the first index with the highest score above 0, or -1.
func best(n int, score func(int) float64) int {
	found, highest := -1, 0.0
	for i := range n {
		if s := score(i); s > highest {
			found, highest = i, s
		}
	}
	return found
}

func renamedScore(e *entry, value any) float64 {
	if s := similarity(e.value.value, value); s >= 0.5 {
		return s
	}
	return 0
}

func (ed *editor) knownScore(e *entry, to slot) float64 {
	if _, yes := ed.becomes(e, to); yes {
		return 1
	}
	return 0
}

func (ed *editor) guessedScore(e *entry, to slot) float64 {
	if known, _ := ed.becomes(e, to); known {
		return 0
	}
	return renamedScore(e, to.value)
}

// nestedScore is 1 if the entry's value went into a map below.
func (ed *editor) nestedScore(e *entry, to slot) float64 {
	content, _ := to.value.(map[string]any)
	for key, value := range content {
		if below := (slot{key: key, value: value, in: content}); ed.isMove(e, below) || ed.nestedScore(e, below) > 0 {
			return 1
		}
	}
	return 0
}

// isMove guesses whether a new entry is one that was removed elsewhere. Two keys hold true, 0 or {} by chance too often.
func (ed *editor) isMove(from *entry, to slot) bool {
	if known, yes := ed.becomes(from, to); known {
		return yes
	}
	if from.key == to.key {
		return renamedScore(from, to.value) > 0
	}
	return !slices.ContainsFunc([]any{nil, true, false, "", int64(0), map[string]any{}, []any{}},
		func(common any) bool { return object.Equal(common, to.value) }) && object.Equal(from.value.value, to.value)
}

// similarity is 1 for equal values, and 0 for those with nothing in common.
func similarity(a, b any) float64 {
	if kindOf(a) == scalarNode || kindOf(a) != kindOf(b) {
		if object.Equal(a, b) {
			return 1
		}
		return 0
	}
	sum := 0.0
	if first, ok := a.([]any); ok {
		second, _ := b.([]any)
		for i := range min(len(first), len(second)) {
			sum += similarity(first[i], second[i])
		}
		return 2 * sum / float64(len(first)+len(second))
	}
	first, _ := a.(map[string]any)
	second, _ := b.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(first)) {
		if other, ok := second[key]; ok {
			// Having the key counts for a little, as its value may be what changed.
			sum += 0.25 + 0.75*similarity(first[key], other)
		}
	}
	return 2 * sum / float64(len(first)+len(second))
}

// pairItems finds each item's old self: an equal one, else one of the same name, else the most similar.
func pairItems(entries []*entry, want []any) []slot {
	slots := slotsOf(want)
	taken := map[*entry]bool{}
	link := func(i int, e *entry) { slots[i].old, slots[i].place, taken[e] = e, e, true }
	start := 0
	for ; start < min(len(entries), len(want)) && object.Equal(entries[start].value.value, want[start]); start++ {
		link(start, entries[start])
	}
	for i, j := len(want)-1, len(entries)-1; min(i, j) >= start && object.Equal(entries[j].value.value, want[i]); i, j = i-1, j-1 {
		link(i, entries[j])
	}
	free := func() []*entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return taken[e] })
	}
	for _, identity := range []func(any) string{func(value any) string { return string(object.JSON(value)) }, nameOf} {
		waiting := map[string][]*entry{}
		for _, e := range free() {
			id := identity(e.value.value)
			waiting[id] = append(waiting[id], e)
		}
		for i, s := range slots {
			if id := identity(s.value); s.old == nil && id != "" && len(waiting[id]) > 0 {
				link(i, waiting[id][0])
				waiting[id] = waiting[id][1:]
			}
		}
	}
	left := free()
	for _, e := range left {
		if len(left)*len(slots) > maxCompared {
			break
		}
		if i := best(len(slots), func(i int) float64 {
			if slots[i].old != nil {
				return 0
			}
			return renamedScore(e, slots[i].value)
		}); i >= 0 {
			link(i, e)
		}
	}
	// What is left was changed in place if it follows the same item as before.
	index := map[*entry]int{}
	for i, e := range entries {
		index[e] = i
	}
	next := 0
	for i := range slots {
		if slots[i].old == nil && next < len(entries) && !taken[entries[next]] {
			link(i, entries[next])
		}
		if slots[i].old != nil {
			next = index[slots[i].old] + 1
		}
	}
	return slots
}

// nameOf returns what identifies an item by convention, or "".
func nameOf(value any) string {
	o := asItem(value, nil)
	if o.Name() != "" {
		return o.String()
	}
	return o.Text("name")
}
