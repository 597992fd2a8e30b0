package object

import "slices"

// listMerge makes the change from one list to another in a third, which others have changed meanwhile.
type listMerge struct {
	path                   Path
	before, after, current []any
	listType               ListType
	// sequence marks an ordered list of scalars, such as a command line. An item there means something only
	// beside its neighbours, so the list is changed wholly or not at all.
	sequence bool

	// became pairs before with after, and now pairs before with current.
	became, now []Twin
	// at holds, for each item of after, its index in current, or -1.
	at   []int
	left []Path
}

func (o Object) rebaseList(path Path, before, after []any, lists ListTypes) (Object, []Path) {
	value, _ := o.Get(path)
	m := listMerge{path: path, before: before, after: after, listType: lists(path)}
	m.current, _ = value.([]any)
	m.sequence = !m.listType.Unordered && !slices.ContainsFunc(slices.Concat(before, after), func(item any) bool {
		_, isMap := item.(map[string]any)
		return isMap
	})
	m.pair()

	// The merged list has the current items at their indexes, until those that go are taken out at the end.
	merged, goes := slices.Clone(m.current), make([]bool, len(m.current))
	for i, became := range m.became {
		now := m.now[i]
		switch {
		case became.Is != Unpaired && Equal(before[i], after[became.Index]):
		case became.Is != Unpaired && m.at[became.Index] >= 0 && now.Is != Same: // It is changed already.
		case became.Is == Unpaired && now.Is <= Placed: // It has gone already.
		case now.Is != Same || m.isAmbiguous(i), became.Is <= Placed && !Equal(before[i], m.current[now.Index]):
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
	merged = m.withNewItems(merged, goes)
	switch {
	case len(m.left) > 0 && m.sequence:
		return o, []Path{path}
	case Equal(merged, append([]any{}, m.current...)):
		return o, m.left
	}
	return o.With(path, merged), m.left
}

// pair finds each item of after in current: through the item that it was, or else among those that before lacks.
func (m *listMerge) pair() {
	m.became, m.now = Pair(m.before, m.after, m.listType.Keys), Pair(m.before, m.current, m.listType.Keys)
	m.at = slices.Repeat([]int{-1}, len(m.after))
	for i, became := range m.became {
		if became.Is != Unpaired && m.now[i].Is == Same {
			m.at[became.Index] = m.now[i].Index
		}
	}
	var unfound []int
	for k, at := range m.at {
		if at < 0 {
			unfound = append(unfound, k)
		}
	}
	spare := Spare(m.now, len(m.current), Same)
	for n, twin := range Pair(Pick(m.after, unfound), Pick(m.current, spare), m.listType.Keys) {
		if twin.Is == Same {
			m.at[unfound[n]] = spare[twin.Index]
		}
	}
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
	isEqual := func(item any) bool { return Equal(item, m.before[i]) }
	return m.sequence &&
		slices.ContainsFunc(slices.Delete(slices.Clone(m.current), m.now[i].Index, m.now[i].Index+1), isEqual)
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
			if last = m.at[k]; isNew[k] && !Holds(m.current[last], item) {
				m.left = append(m.left, m.path.Index(last)) // Someone has made another item of that name.
			}
		case isNew[k]:
			if behind[last] = append(behind[last], item); m.sequence && !m.hasGap(k, isNew, goes) {
				m.left = append(m.left, m.path)
			}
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

// hasGap reports whether the neighbours that a new item has in after are next to each other in current.
func (m *listMerge) hasGap(k int, isNew map[int]bool, goes []bool) bool {
	neighbour := func(step, end int) (index int, found bool) {
		for n := k + step; n >= 0 && n < len(m.after); n += step {
			if m.at[n] >= 0 || !isNew[n] {
				return m.at[n], m.at[n] >= 0
			}
		}
		return end, true
	}
	from, hasFirst := neighbour(-1, -1)
	to, hasSecond := neighbour(1, len(m.current))
	return hasFirst && hasSecond && from < to && !slices.Contains(goes[from+1:to], false)
}
