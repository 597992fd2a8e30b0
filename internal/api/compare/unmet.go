package compare

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Unmet lists the places where an answer does not show a change that was sent. What the server adds does not count.
func (t Tolerance) Unmet(changes []object.Change, answer object.Object) []object.Leaf {
	var unmet []object.Leaf
	for _, change := range changes {
		have, _ := answer.Get(change.Path)
		t := t.below(change.Path[0].Key)
		switch {
		case change.Removed && object.IsEmpty(have, object.OmitEmpty) && (have == nil || !object.Equal(have, change.Old)):
		case change.Removed && t.Typed && object.IsEmpty(have, object.EmptyMap): // A Go struct is written even if it is empty.
		case change.Removed, isShortened(change) && object.Equal(have, change.Old):
			unmet = append(unmet, object.Leaf{Path: change.Path, Value: change.Old})
		default:
			unmet = t.unmetBelow(unmet, change.Path, change.New, have)
		}
	}
	return slices.DeleteFunc(unmet, func(leaf object.Leaf) bool { return leaf.Path.Under(t.Ignore) })
}

// Lacks lists the leaves of want that have does not hold.
func (t Tolerance) Lacks(want, have object.Object) []object.Leaf {
	return t.Unmet(object.Diff(object.Object{}, want), have)
}

func (t Tolerance) below(key string) Tolerance {
	t.Typed = t.Typed || key == "metadata"
	return t
}

func isShortened(change object.Change) bool {
	before, _ := change.Old.([]any)
	after, isList := change.New.([]any)
	return isList && len(after) < len(before)
}

func (t Tolerance) unmetBelow(unmet []object.Leaf, path object.Path, want, have any) []object.Leaf {
	if object.Holds(have, want) || have == nil && (want == nil || t.Typed && object.IsEmpty(want, object.OmitEmpty)) {
		return unmet
	}
	switch want := want.(type) {
	case map[string]any:
		if content, ok := have.(map[string]any); len(want) > 0 && (ok || have == nil) {
			for _, change := range object.Diff(object.Object{}, want) {
				key := change.Path[0].Key
				unmet = t.below(key).unmetBelow(unmet, path.Key(key), want[key], content[key])
			}
			return unmet
		}
	case []any:
		if list, ok := have.([]any); ok && len(list) >= len(want) {
			for i, item := range want {
				holdsItem := func(other any) bool { return len(t.unmetBelow(nil, path.Index(i), item, other)) == 0 }
				missing := t.unmetBelow(nil, path.Index(i), item, list[i])
				if len(missing) > 0 && !slices.ContainsFunc(list, holdsItem) {
					unmet = append(unmet, missing...)
				}
			}
			return unmet
		}
	default:
		if t.Typed && t.isRespelled(object.Leaf{Path: path, Value: want}, have) {
			return unmet
		}
	}
	return append(unmet, object.Leaf{Path: path, Value: want})
}
