package loss

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/upgrade/upgrade/internal/object"
)

// Unmet lists the places where an answer does not show a change that was sent. What the server adds does not count.
// typed says that the object passes through Go structs, which drop zero values and respell quantities.
// Metadata always does.
func Unmet(changes []object.Change, answer object.Object, typed bool) []object.Leaf {
	var unmet []object.Leaf
	for _, change := range changes {
		have, _ := answer.Get(change.Path)
		typed := typed || change.Path[0].Key == "metadata"
		switch {
		case change.Removed && isZero(have) && (have == nil || !object.Equal(have, change.Old)):
		case change.Removed && typed && object.Equal(have, map[string]any{}): // A Go struct is written even if it is empty.
		case change.Removed, isShortened(change) && object.Equal(have, change.Old):
			unmet = append(unmet, object.Leaf{Path: change.Path, Value: change.Old})
		default:
			unmet = unmetBelow(unmet, change.Path, change.New, have, typed)
		}
	}
	return unmet
}

// Lacks lists the leaves of want that have does not hold, with the tolerance of Unmet.
func Lacks(want, have object.Object, typed bool) []object.Leaf {
	return Unmet(object.Diff(object.Object{}, want), have, typed)
}

func isShortened(change object.Change) bool {
	before, _ := change.Old.([]any)
	after, isList := change.New.([]any)
	return isList && len(after) < len(before)
}

func unmetBelow(unmet []object.Leaf, path object.Path, want, have any, typed bool) []object.Leaf {
	if object.Holds(have, want) || have == nil && (want == nil || typed && isZero(want)) {
		return unmet
	}
	switch want := want.(type) {
	case map[string]any:
		if content, ok := have.(map[string]any); len(want) > 0 && (ok || have == nil) {
			for _, change := range object.Diff(object.Object{}, want) {
				key := change.Path[0].Key
				unmet = unmetBelow(unmet, path.Key(key), want[key], content[key], typed || key == "metadata")
			}
			return unmet
		}
	case []any:
		if list, ok := have.([]any); ok && len(list) >= len(want) {
			for i, item := range want {
				missing := unmetBelow(nil, path.Index(i), item, list[i], typed)
				if len(missing) > 0 && !slices.ContainsFunc(list, func(other any) bool { return len(unmetBelow(nil, path.Index(i), item, other, typed)) == 0 }) {
					unmet = append(unmet, missing...)
				}
			}
			return unmet
		}
	default:
		if typed && isQuantityPlace(path) && sameQuantity(want, have) {
			return unmet
		}
	}
	return append(unmet, object.Leaf{Path: path, Value: want})
}

func isZero(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || object.Equal(value, int64(0))
}

// isQuantityPlace rules out the free text of labels, annotations and data, where "1k" is not "1000".
func isQuantityPlace(path object.Path) bool {
	return !slices.ContainsFunc(path, func(segment object.Segment) bool {
		return segment.Key == "labels" || segment.Key == "annotations" || segment.Key == "data" || segment.Key == "env" || segment.Key == "args"
	})
}

// quantity bounds the exponent, as parsing 1e999999999 would take for ever.
var quantity = regexp.MustCompile(`^"?[-+]?[0-9.]{1,30}([A-Za-z]{0,2}|[eE][-+]?[0-9]{1,2})"?$`)

func sameQuantity(a, b any) bool {
	var first, second resource.Quantity
	textA, textB := object.JSON(a), object.JSON(b)
	return quantity.Match(textA) && quantity.Match(textB) &&
		first.UnmarshalJSON(textA) == nil && second.UnmarshalJSON(textB) == nil && first.Cmp(second) == 0
}
