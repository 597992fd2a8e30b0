package object

import (
	"maps"
	"reflect"
	"slices"
)

// Equal compares two values. 1 and 1.0 are equal, as JSON does not tell them apart.
func Equal(a, b any) bool {
	b = plain(b)
	switch a := plain(a).(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case int64:
		if b, ok := b.(float64); ok {
			return b >= -(1<<63) && b < 1<<63 && int64(b) == a && float64(a) == b
		}
		return b == any(a)
	case float64:
		if b, ok := b.(int64); ok {
			return Equal(b, a)
		}
		return b == any(a)
	default:
		return a == b
	}
}

// SameMap reports whether two maps are one in memory.
func SameMap(a, b map[string]any) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// Change is one difference between two objects.
type Change struct {
	Path     Path
	Old, New any
	// Added means that there was no Old, and Removed that there is no New.
	Added, Removed bool
}

// Diff lists the changes that turn before into after, ordered by path. A list whose length changes
// is one change, so that no change moves the place of another.
func Diff(before, after Object) []Change {
	return diff(nil, nil, map[string]any(before), map[string]any(after), true)
}

// DiffFields is Diff with each list as one value. Its changes have no index, so they hold wherever the items move.
func DiffFields(before, after Object) []Change {
	return diff(nil, nil, map[string]any(before), map[string]any(after), false)
}

func diff(changes []Change, path Path, before, after any, intoLists bool) []Change {
	if Equal(before, after) {
		return changes
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasMap && isMap:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			was, had := oldMap[key]
			is, has := newMap[key]
			if had && has {
				changes = diff(changes, path.Key(key), was, is, intoLists)
			} else {
				changes = append(changes, Change{Path: path.Key(key), Old: was, New: is, Added: !had, Removed: !has})
			}
		}
	case intoLists && wasList && isList && len(oldList) == len(newList):
		for i := range oldList {
			changes = diff(changes, path.Index(i), oldList[i], newList[i], intoLists)
		}
	default:
		changes = append(changes, Change{Path: path, Old: before, New: after})
	}
	return changes
}

// Apply returns a copy of the object with the changes made.
func (o Object) Apply(changes []Change) Object {
	for _, change := range changes {
		if change.Removed {
			o = o.Without(change.Path)
		} else {
			o = o.With(change.Path, change.New)
		}
	}
	return o
}

// Leaf is a scalar, an empty map or an empty list, and its place.
type Leaf struct {
	Path  Path
	Value any
}

// Leaves lists the leaves of a value that lies at path, ordered by path.
func Leaves(path Path, value any) (leaves []Leaf) {
	missing(path, nil, plain(value), nil, false, func(leaf Leaf, _ Path) { leaves = append(leaves, leaf) })
	return leaves
}

// Missing lists the leaves of want that have lacks, or holds another value for, ordered by path.
// What have holds besides does not count, and the items of a list may be in any order.
func Missing(want, have Object) (leaves []Leaf) {
	EachMissing(want, have, func(leaf Leaf, _ Path) { leaves = append(leaves, leaf) })
	return leaves
}

// EachMissing visits the leaves of Missing, each with the place where have would hold it.
func EachMissing(want, have Object, visit func(leaf Leaf, inHave Path)) {
	missing(nil, nil, map[string]any(want), map[string]any(have), true, visit)
}

func missing(path, inHave Path, want, have any, present bool, visit func(Leaf, Path)) {
	content, _ := want.(map[string]any)
	list, _ := want.([]any)
	switch {
	case present && Holds(have, want):
	case len(content) > 0:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			below, found := child(have, Segment{Key: key})
			missing(path.Key(key), inHave.Key(key), content[key], below, found, visit)
		}
	case len(list) > 0:
		others, _ := have.([]any)
		for i, twin := range Pair(list, others, nil) {
			if twin.Is == Unpaired {
				missing(path.Index(i), inHave.Index(len(others)+i), list[i], nil, false, visit)
			} else {
				missing(path.Index(i), inHave.Index(twin.Index), list[i], others[twin.Index], true, visit)
			}
		}
	default:
		visit(Leaf{path, want}, inHave)
	}
}

// FilledLists lists the empty lists of want that have items in have. To Missing, any list holds an empty one.
// It looks only into items that are still in their place.
func FilledLists(want, have Object) (filled []Leaf) {
	var visit func(path Path, want, have any)
	visit = func(path Path, want, have any) {
		switch want := want.(type) {
		case map[string]any:
			others, _ := have.(map[string]any)
			for key, value := range want {
				if IsEmpty(others[key], OmitEmpty) {
					continue
				}
				switch value.(type) {
				case map[string]any, []any:
					visit(path.Key(key), value, others[key])
				}
			}
		case []any:
			others, _ := have.([]any)
			if len(want) == 0 && len(others) > 0 {
				filled = append(filled, Leaf{path, want})
			}
			for i := range min(len(want), len(others)) {
				if !Equal(others[i], want[i]) && Holds(others[i], want[i]) {
					visit(path.Index(i), want[i], others[i])
				}
			}
		}
	}
	visit(nil, map[string]any(want), map[string]any(have))
	slices.SortFunc(filled, func(a, b Leaf) int { return a.Path.Compare(b.Path) })
	return filled
}

// Holds reports whether have holds every leaf of want.
func Holds(have, want any) bool {
	have = plain(have)
	switch want := plain(want).(type) {
	case map[string]any:
		content, ok := have.(map[string]any)
		for key, value := range want {
			if below, found := content[key]; !found || !Holds(below, value) {
				return false
			}
		}
		return ok
	case []any:
		list, ok := have.([]any)
		if !ok || len(list) < len(want) {
			return false
		}
		return slices.EqualFunc(list[:len(want)], want, Holds) ||
			slices.EqualFunc(Pair(want, list, nil), want, func(twin Twin, item any) bool {
				return twin.Is != Unpaired && Holds(list[twin.Index], item)
			})
	default:
		return Equal(have, want)
	}
}
