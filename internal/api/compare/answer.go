package compare

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Differences is what an answer does not show of the object that was sent. What the server adds does not count.
type Differences struct {
	// Unmet holds the new values that the answer lacks.
	Unmet []object.Leaf
	// Back holds what the write took away and the answer has: a field, an item, or else the old order of a list.
	// The paths are those of the object before.
	Back []object.Change
	// Dropped and Overwritten hold values that the write did not change. The first have gone, and the second have
	// another value in their place: in a list, in an item that is still known by its keys or its name.
	Dropped, Overwritten []object.Leaf
	// Reordered holds the lists whose order means something and has changed.
	Reordered []object.Path
}

// Answer compares the answer to a write with what was sent. before is what that was made from, and may be nil.
func (t Tolerance) Answer(before, sent, answer object.Object) Differences {
	whole := func(obj object.Object) field { return field{map[string]any(Written(obj)), obj != nil} }
	j := judge{Tolerance: t}
	j.visit(place{identified: true}, whole(before), whole(sent).value, whole(answer))
	return j.found
}

// Written returns the part of an object that its writers decide.
func Written(obj object.Object) object.Object {
	metadata := maps.Clone(obj.Map("metadata"))
	maps.DeleteFunc(metadata, func(key string, _ any) bool {
		return key == "managedFields" || object.IsAssigned(object.Keys("metadata", key))
	})
	if metadata == nil {
		return obj
	}
	return obj.With(object.Keys("metadata"), metadata)
}

// field is a value that may be absent.
type field struct {
	value   any
	present bool
}

func (f field) key(key string) field {
	content, _ := f.value.(map[string]any)
	value, present := content[key]
	return field{value, present}
}

// place is where the judge is.
type place struct {
	// path is the place in the object that was sent, and was the one in the object before.
	path, was object.Path
	// identified is false within an item whose twin in the answer is only a guess.
	identified bool
	// omissible marks a key of a map that the answer has. A Go struct may leave out only such a place.
	omissible bool
}

func (p place) key(key string, parent field) place {
	return place{p.path.Key(key), p.was.Key(key), p.identified, parent.present}
}

type judge struct {
	Tolerance
	found Differences
}

func (j *judge) visit(at place, was field, want any, have field) {
	if have.present && object.Equal(want, have.value) || len(at.path) > 0 && at.path.Under(j.Ignore) {
		return
	}
	content, wantsMap := want.(map[string]any)
	items, wantsList := want.([]any)
	_, hasMap := have.value.(map[string]any)
	list, hasList := have.value.([]any)
	switch {
	case wantsMap && (hasMap || len(content) > 0):
		j.visitMap(at, was, content, have)
	case wantsList && (hasList || len(items) > 0):
		old, _ := was.value.([]any)
		j.visitList(at, old, items, list)
	default:
		j.visitLeaf(at, was, want, have.value)
	}
}

// isTyped reports a place that the server decodes into a Go struct.
func (j *judge) isTyped(path object.Path) bool {
	return j.Typed || slices.Contains(path, object.Segment{Key: "metadata"})
}

func (j *judge) visitMap(at place, was field, want map[string]any, have field) {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		j.visit(at.key(key, have), was.key(key), want[key], have.key(key))
	}
	old, _ := was.value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(old)) {
		now := have.key(key).value
		switch _, kept := want[key]; {
		case kept, now == nil, object.IsEmpty(now, object.OmitEmpty) && !object.Equal(now, old[key]):
		case j.isTyped(at.path.Key(key)) && object.IsEmpty(now, object.EmptyMap): // A Go struct is written even if it is empty.
		default:
			j.cameBack(object.Change{Path: at.was.Key(key), Old: old[key], New: now, Removed: true})
		}
	}
}

func (j *judge) visitList(at place, was, want, have []any) {
	listType := j.Schema.ListType(at.path)
	became, twins := object.Pair(was, want, listType.Keys), object.Pair(want, have, listType.Keys)
	origins := map[int]int{}
	var gone []int
	for i, twin := range became {
		if twin.Is != object.Unpaired {
			origins[twin.Index] = i
		}
		if twin.Is == object.Unpaired || !object.Equal(was[i], want[twin.Index]) {
			gone = append(gone, i)
		}
	}
	for i, twin := range twins {
		item := place{at.path.Index(i), at.was.Index(i), at.identified && twin.Is == object.Same, false}
		var old, now field
		if origin, ok := origins[i]; ok {
			old, item.was = field{was[origin], true}, at.was.Index(origin)
		}
		if twin.Is != object.Unpaired {
			now = field{have[twin.Index], true}
		}
		j.visit(item, old, want[i], now)
	}

	added := object.Pick(have, object.Spare(twins, len(have), object.Placed))
	for n, twin := range object.Pair(object.Pick(was, gone), added, listType.Keys) {
		if twin.Is == object.Same {
			j.cameBack(object.Change{Path: at.was.Index(gone[n]), Old: was[gone[n]], New: added[twin.Index], Removed: true})
		}
	}
	switch {
	case listType.Unordered || object.InOrder(twins, have):
	case object.InOrder(became, want):
		j.found.Reordered = append(j.found.Reordered, at.path)
	default:
		j.cameBack(object.Change{Path: at.was, Old: was, New: have})
	}
}

func (j *judge) cameBack(change object.Change) {
	if !change.Path.Under(j.Ignore) {
		j.found.Back = append(j.found.Back, change)
	}
}

func (j *judge) visitLeaf(at place, was field, want, have any) {
	leaf, t := object.Leaf{Path: at.path, Value: want}, j.Tolerance
	if !was.present || !object.Equal(was.value, want) {
		t.Typed = j.isTyped(at.path)
		leftOut := have == nil && (want == nil || t.Typed && at.omissible && object.IsEmpty(want, object.OmitEmpty))
		if !leftOut && (!t.Typed || !t.IsRespelled(leaf, have)) {
			j.found.Unmet = append(j.found.Unmet, leaf)
		}
		return
	}
	switch {
	case t.isEmpty(leaf), !inMetadata(at.path) && t.IsRespelled(leaf, have):
	case at.identified && !object.IsEmpty(have, object.Unset|object.EmptyCollection):
		j.found.Overwritten = append(j.found.Overwritten, leaf)
	default:
		j.found.Dropped = append(j.found.Dropped, leaf)
	}
}
