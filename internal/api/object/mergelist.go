package object

import (
	"cmp"
	"slices"
)

// listMerge makes the change from one list to another in a third, which others have changed meanwhile.
type listMerge struct {
	path                   Path
	before, after, current []any
	listType               ListType

	// became pairs before with after, and now pairs before with current.
	became, now []Twin
	// at holds, for each item of after, its index in current, or -1.
	at []int
	// blocked says that another item has the name which one is to get. Any that is to go may be that one, renamed.
	blocked bool
	left    []Path
}

func (o Object) rebaseList(path Path, before, after []any, lists ListTypes) (Object, []Path) {
	value, _ := o.Get(path)
	m := listMerge{path: path, before: before, after: after, listType: lists(path)}
	m.current, _ = value.([]any)
	if IsSequence(m.listType, slices.Concat(before, after)) {
		if merged, ok := rebaseSequence(before, after, m.current); ok {
			return o.withList(path, m.current, merged), nil
		}
		return o, []Path{path}
	}
	m.pair()

	// The merged list has the current items at their indexes, until those that go are taken out at the end.
	merged, goes := slices.Clone(m.current), make([]bool, len(m.current))
	for i, became := range m.became {
		now := m.now[i]
		switch {
		case became.Is != Unpaired && Equal(before[i], after[became.Index]):
		case became.Is != Unpaired && m.at[became.Index] >= 0 && now.Is != Same: // It is changed already.
		case became.Is == Unpaired && now.Is <= Placed: // It has gone already.
		case now.Is != Same || m.isAmbiguous(i), m.blocked && became.Is != Same, became.Is <= Placed && !Equal(before[i], m.current[now.Index]):
			m.leave(i)
		case became.Is == Unpaired:
			goes[now.Index] = true
		case became.Is == Placed:
			merged[now.Index] = after[became.Index]
		default:
			item := path.Index(now.Index)
			rebased, left := o.Rebase(diff(nil, item, before[i], after[became.Index], false), lists)
			merged[now.Index], _ = rebased.Get(item)
			m.left = append(m.left, left...)
		}
	}
	m.reorder(merged)
	return o.withList(path, m.current, m.withNewItems(merged, goes)), m.left
}

// withList makes no empty list where there is none.
func (o Object) withList(path Path, current, merged []any) Object {
	if slices.EqualFunc(current, merged, Equal) {
		return o
	}
	return o.With(path, merged)
}

// pair finds each item of after in current: through the item that it was, or else among those that before lacks.
func (m *listMerge) pair() {
	m.became, m.now = Pair(m.before, m.after, m.listType.Keys), Pair(m.before, m.current, m.listType.Keys)
	m.at = slices.Repeat([]int{-1}, len(m.after))
	spare := Spare(m.now, len(m.current), Same)
	arrived := Pick(m.current, spare)
	m.blocked = m.isNameTaken(arrived)
	there := map[string]bool{}
	for _, item := range arrived {
		there[string(JSON(item))] = true
	}
	for i, became := range m.became {
		if became.Is == Unpaired || m.now[i].Is != Same {
			continue
		}
		// An item cannot turn into one that is there already. It goes, and that one stands for the new one.
		if next := m.after[became.Index]; there[string(JSON(next))] && m.identity(next) != m.identity(m.before[i]) {
			m.became[i].Is = Unpaired
		} else {
			m.at[became.Index] = m.now[i].Index
		}
	}
	var unfound []int
	for k, at := range m.at {
		if at < 0 {
			unfound = append(unfound, k)
		}
	}
	for n, twin := range Pair(Pick(m.after, unfound), arrived, m.listType.Keys) {
		if twin.Is == Same {
			m.at[unfound[n]] = spare[twin.Index]
		}
	}
}

// isNameTaken reports an item that others have added under a name which only after has, and with other content.
func (m *listMerge) isNameTaken(arrived []any) bool {
	coming := map[string]any{}
	for _, item := range m.after {
		coming[m.identity(item)] = item
	}
	for _, item := range m.before {
		delete(coming, m.identity(item))
	}
	return slices.ContainsFunc(arrived, func(other any) bool {
		item, taken := coming[m.identity(other)]
		return taken && !Equal(item, other)
	})
}

func (m *listMerge) identity(item any) string {
	return cmp.Or(nameOf(item, m.listType.Keys), string(JSON(item)))
}

// isAmbiguous reports an item that has equals, of which it cannot be told which is which.
func (m *listMerge) isAmbiguous(i int) bool {
	if len(m.before) == len(m.current) && m.now[i].Index == i {
		return false
	}
	for k, item := range m.before {
		if k != i && m.now[k].Is != Same && Equal(item, m.before[i]) {
			return true
		}
	}
	return false
}

// leave reports the change to an item as not made.
func (m *listMerge) leave(i int) {
	if m.became[i].Is == Unpaired {
		m.left = append(m.left, m.path.Index(i))
		return
	}
	for _, change := range diff(nil, m.path.Index(i), m.before[i], m.after[m.became[i].Index], false) {
		m.left = append(m.left, change.Path)
	}
}

// reorder gives the items their new order, if they still have the old one.
func (m *listMerge) reorder(merged []any) {
	var kept, places []int
	for i, became := range m.became {
		if became.Is > Placed && m.now[i].Is == Same {
			kept, places = append(kept, became.Index), append(places, m.now[i].Index)
		}
	}
	slices.Sort(kept)
	switch {
	case InOrder(m.became, m.after), slices.IsSortedFunc(kept, func(a, b int) int { return m.at[a] - m.at[b] }):
	case slices.IsSorted(places):
		items := slices.Clone(merged)
		for n, k := range kept {
			merged[places[n]], m.at[k] = items[m.at[k]], places[n]
		}
	case !m.listType.Unordered:
		m.left = append(m.left, m.path)
	}
}

// withNewItems puts each item that only after has behind the one that it follows there, and leaves out those that go.
func (m *listMerge) withNewItems(merged []any, goes []bool) []any {
	isNew := map[int]bool{}
	for _, k := range Spare(m.became, len(m.after), Placed) {
		isNew[k] = true
	}
	behind, last := map[int][]any{}, -1
	for k, item := range m.after {
		switch {
		case m.at[k] >= 0:
			if last = m.at[k]; isNew[k] && !Equal(m.current[last], item) {
				m.left = append(m.left, m.path.Index(last)) // Someone has made another item like it.
			}
		case isNew[k]:
			behind[last] = append(behind[last], item)
		}
	}
	result := append([]any{}, behind[-1]...)
	for j, item := range merged {
		if !goes[j] {
			result = append(result, item)
		}
		result = append(result, behind[j]...)
	}
	return result
}
