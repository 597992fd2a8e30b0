package object

import (
	"maps"
	"slices"
)

// Rebase makes the changes wherever the object still holds their Old value, so that it overwrites nobody's work.
// Maps are merged key by key and lists item by item, so the changes should be those of DiffFields.
// It returns the places that hold neither Old nor New, which it left alone.
func (o Object) Rebase(changes []Change, lists ListTypes) (rebased Object, left []Path) {
	for _, change := range changes {
		var conflicts []Path
		o, conflicts = o.rebase(change, lists)
		left = append(left, conflicts...)
	}
	return o, left
}

func (o Object) rebase(change Change, lists ListTypes) (Object, []Path) {
	current, found := o.Get(change.Path)
	// The server drops an empty list or map, so that and nothing are the same.
	holds := func(value any, absent bool) bool {
		if absent || !found {
			return (absent || IsEmpty(value, Null|EmptyCollection)) && (!found || IsEmpty(current, Null|EmptyCollection))
		}
		return Equal(current, value)
	}
	switch {
	case found && change.Removed && Equal(current, change.Old):
		return o.Without(change.Path), nil
	case !found && change.Added && o.reaches(change.Path): // Even an empty map may mean something, as `emptyDir: {}` does.
		return o.Apply([]Change{change}), nil
	case holds(change.New, change.Removed):
		return o, nil
	case holds(change.Old, change.Added) && o.reaches(change.Path):
		return o.Apply([]Change{change}), nil
	}
	oldMap, wasMap := change.Old.(map[string]any)
	newMap, isMap := change.New.(map[string]any)
	oldList, wasList := change.Old.([]any)
	newList, isList := change.New.([]any)
	_, holdsMap := current.(map[string]any)
	_, holdsList := current.([]any)
	var left []Path
	switch {
	case holdsMap && (wasMap || change.Added) && (isMap || change.Removed):
		o, left = o.Rebase(diff(nil, change.Path, nonNil(oldMap), nonNil(newMap), false), lists)
	case (holdsList || !found && o.reaches(change.Path)) && (wasList || change.Added) && (isList || change.Removed):
		o, left = o.rebaseList(change.Path, oldList, newList, lists)
	default:
		return o, []Path{change.Path}
	}
	if rest, _ := o.Get(change.Path); change.Removed && IsEmpty(rest, Null|EmptyCollection) {
		o = o.Without(change.Path)
	}
	return o, left
}

// reaches reports whether a value can be put at the path without making up a list item or replacing a scalar.
func (o Object) reaches(path Path) bool {
	var value any = map[string]any(o)
	for _, segment := range path {
		_, isMap := value.(map[string]any)
		below, found := child(value, segment)
		if segment.Is == IsIndex && !found || segment.Is == IsKey && !isMap && value != nil {
			return false
		}
		value = below
	}
	return true
}

func nonNil(content map[string]any) map[string]any {
	if content == nil {
		return map[string]any{}
	}
	return content
}

// Union returns the object with whatever only other has. Where both have a value, its own stays.
// It is only for two views of one stored document, in which an index does identify an item. See Join for two objects.
func (o Object) Union(other Object) Object {
	content, _ := union(map[string]any(o), map[string]any(other)).(map[string]any)
	return content
}

func union(own, other any) any {
	switch own := own.(type) {
	case map[string]any:
		more, _ := other.(map[string]any)
		joined := maps.Clone(nonNil(more))
		for key, value := range own {
			joined[key] = union(value, more[key])
		}
		return joined
	case []any:
		joined := slices.Clone(own)
		if more, _ := other.([]any); len(more) == len(own) {
			for i := range joined {
				joined[i] = union(own[i], more[i])
			}
		}
		return joined
	}
	return own
}

// Join returns the object with whatever only other has, the items of lists included. Where both have a value its own
// stays, and overruled lists the places where the other's differs.
func (o Object) Join(other Object, lists ListTypes) (joined Object, overruled []Path) {
	var join func(path Path, own, other any) any
	join = func(path Path, own, other any) any {
		ownMap, isMap := own.(map[string]any)
		otherMap, bothMaps := other.(map[string]any)
		ownList, isList := own.([]any)
		otherList, bothLists := other.([]any)
		switch {
		case own == nil:
			return other
		case other == nil || Equal(own, other):
		case isMap && bothMaps:
			joined := maps.Clone(nonNil(otherMap))
			for _, key := range slices.Sorted(maps.Keys(ownMap)) {
				joined[key] = join(path.Key(key), ownMap[key], otherMap[key])
			}
			return joined
		case isList && bothLists:
			joined, twins := slices.Clone(ownList), Pair(ownList, otherList, lists(path).Keys)
			for i, twin := range twins {
				if twin.Is == Same || twin.Is == Alike && extends(ownList[i], otherList[twin.Index]) {
					joined[i], twins[i].Is = join(path.Index(i), ownList[i], otherList[twin.Index]), Same
				}
			}
			return append(joined, Pick(otherList, Spare(twins, len(otherList), Same))...)
		default:
			overruled = append(overruled, path)
		}
		return own
	}
	joined, _ = join(nil, map[string]any(o), map[string]any(other)).(map[string]any)
	return joined, overruled
}
