package object

import (
	"maps"
	"slices"
)

// Rebase makes the changes wherever the object still holds their Old value, so that it overwrites nobody's work.
// Maps are merged key by key. It returns the places that hold neither Old nor New, which it left alone.
func (o Object) Rebase(changes []Change) (rebased Object, left []Path) {
	for _, change := range changes {
		var conflicts []Path
		o, conflicts = o.rebase(change)
		left = append(left, conflicts...)
	}
	return o, left
}

func (o Object) rebase(change Change) (Object, []Path) {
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
	if _, ok := current.(map[string]any); !ok || !wasMap && !change.Added || !isMap && !change.Removed {
		return o, []Path{change.Path}
	}
	o, left := o.Rebase(diff(nil, change.Path, nonNil(oldMap), nonNil(newMap)))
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
// It joins two views of one stored object, so the items of lists pair up by index.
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
