package object

import "slices"

// IsSequence reports an ordered list of scalars, such as a command line. An item there means something only
// beside its neighbours.
func IsSequence(listType ListType, items []any) bool {
	return !listType.Unordered && !slices.ContainsFunc(items, func(item any) bool {
		_, isMap := item.(map[string]any)
		return isMap
	})
}

// rebaseSequence makes the change from one sequence to another in a third, wholly or not at all. The stretch that
// changes must stand there once, between the same neighbours.
func rebaseSequence(before, after, current []any) (merged []any, ok bool) {
	// An end is a neighbour too: an item that someone has put beyond it may be the value of a flag that is to go.
	// It need not be where items only take the place of others.
	if len(before) != len(after) {
		bounded := func(items []any) []any { return slices.Concat([]any{[]any{"start"}}, items, []any{[]any{"end"}}) }
		if merged, ok = replaceStretch(bounded(before), bounded(after), bounded(current)); ok {
			return merged[1 : len(merged)-1], true
		}
		return nil, false
	}
	return replaceStretch(before, after, current)
}

func replaceStretch(before, after, current []any) (merged []any, ok bool) {
	shorter, head, tail := min(len(before), len(after)), 0, 0
	for head < shorter && Equal(before[head], after[head]) {
		head++
	}
	for head+tail < shorter && Equal(before[len(before)-1-tail], after[len(after)-1-tail]) {
		tail++
	}
	// What is left of the items that go shows that their neighbours meet by chance, and not by this change.
	going := before[head : len(before)-tail]
	remains := len(going) > 0 && len(occurrences(current, going)) > len(occurrences(after, going))
	head, tail = max(head-1, 0), max(tail-1, 0)
	old, next := before[head:len(before)-tail], after[head:len(after)-tail]
	switch at, done := occurrences(current, old), occurrences(current, next); {
	case len(at) == 1 && len(done) == 0:
		return slices.Concat(current[:at[0]], next, current[at[0]+len(old):]), true
	case len(at) == 0 && len(done) > 0 && !remains:
		return current, true
	}
	return nil, false
}

func occurrences(list, stretch []any) (starts []int) {
	for i := 0; i+len(stretch) <= len(list); i++ {
		if slices.EqualFunc(list[i:i+len(stretch)], stretch, Equal) {
			starts = append(starts, i)
		}
	}
	return starts
}
