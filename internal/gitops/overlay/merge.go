package overlay

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
)

// migratedMerge returns a strategic merge patch that leads from one migrated state to the next, and whether it has found one.
// current is what other objects have made of old so far.
func migratedMerge(old, current object.Object, before, after state, migrate func(object.Object) state) (map[string]any, bool) {
	isFirst := object.Equal(old, current)
	current = retyped(current, before)
	if after.old == nil || isFirst && before.isUnchanged() && after.isUnchanged() {
		return current, true
	}
	candidates := []object.Object{current, withItemsFollowed(current, before, after)}
	// The renames come first, since a patch that pins a value leads to the same object without it.
	if isFirst {
		renamed := withRenames(current, after.renames)
		candidates = []object.Object{withItemsFollowed(renamed, before, after), renamed, current}
	}
	fits := func(patch object.Object) bool { return leadsTo(map[string]any(patch), before.new, after.new) }
	if i := slices.IndexFunc(candidates, fits); i >= 0 {
		return candidates[i], true
	}
	cleared := withoutReshaped(candidates[0], after, migrate)
	// A whole list is the last resort.
	for _, diff := range []func(got, want object.Object) []object.Change{object.Diff, object.DiffFields} {
		if patch := mended(cleared, before.new, after.new, diff); fits(patch) {
			return withoutCopies(patch, old, before.old, fits), true
		}
	}
	return candidates[0], false
}

// retyped makes the head of a patch name the migrated object, wherever it named the old one.
func retyped(patch object.Object, s state) object.Object {
	for _, path := range []object.Path{object.Keys("apiVersion"), object.Keys("kind"), object.Keys("metadata", "name"), object.Keys("metadata", "namespace")} {
		said, _ := patch.Get(path)
		was, _ := s.old.Get(path)
		if is, has := s.new.Get(path); has && said != nil && object.Equal(said, was) {
			patch = patch.With(path, is)
		}
	}
	return patch
}

// withRenames moves whatever a part of an object has at the old places, a null included.
func withRenames(part object.Object, renames []object.Rename) object.Object {
	for i, rename := range renames {
		for _, from := range part.Expand(rename.From) {
			to, _ := from.Renamed(renames[i : i+1])
			value, _ := part.Get(from)
			fields, isMap := value.(map[string]any)
			part = without(part, from)
			if held, _ := part.Get(to); !isMap || held == nil {
				part = part.With(to, value)
				continue
			}
			for key, value := range fields {
				part = part.With(to.Key(key), value)
			}
		}
	}
	return part
}

// without also removes the maps that this leaves empty.
func without(part object.Object, path object.Path) object.Object {
	for part = part.Without(path); len(path) > 1 && path[len(path)-2].Is == object.IsKey; part = part.Without(path) {
		path = path[:len(path)-1]
		if held, _ := part.Get(path); !object.Equal(held, map[string]any{}) {
			break
		}
	}
	return part
}

// withoutReshaped takes out of a patch what the migration changes in other ways than by a rename.
// A value that it moves or changes is set anew, so that the patch still pins one that equals its base's.
func withoutReshaped(patch object.Object, after state, migrate func(object.Object) state) object.Object {
	changes := object.DiffFields(withRenames(after.old, after.renames), after.new)
	for _, change := range changes {
		value, has := patch.Get(change.Path)
		_, wasList := value.([]any)
		_, isList := change.New.([]any)
		if !has || change.Added || wasList && isList {
			continue
		}
		if patch = without(patch, change.Path); !change.Removed {
			patch = patch.With(change.Path, change.New)
		}
		moved := slices.DeleteFunc(slices.Clone(changes), func(other object.Change) bool { return !other.Added || !object.Equal(other.New, value) })
		if change.Removed && len(moved) == 1 {
			patch = patch.With(moved[0].Path, value)
		} else if change.Removed {
			for _, made := range madeOf(change.Path, after, migrate) {
				patch = patch.With(made.Path, made.New)
			}
		}
	}
	return patch
}

// madeOf returns the values that the migration makes of a scalar. They are those that differ if that does.
func madeOf(path object.Path, s state, migrate func(object.Object) state) []object.Change {
	value, _ := s.old.Get(path)
	switch scalar := value.(type) {
	case int64:
		value = scalar + 1
	case bool:
		value = !scalar
	case string:
		value = "1" + scalar
	default:
		return nil
	}
	other := migrate(s.old.With(path, value)).new
	return slices.DeleteFunc(object.DiffFields(other, s.new), func(change object.Change) bool { return other == nil || change.Removed })
}

// mended gives a patch each difference between what it makes of an object, and what it should.
func mended(patch, from, want object.Object, diff func(got, want object.Object) []object.Change) object.Object {
	got, err := kustomize.Apply(map[string]any(patch), from)
	if err != nil || got == nil {
		return patch
	}
	for _, change := range diff(got, want) {
		var place object.Path
		patch, place = placeIn(patch, got, change.Path)
		_, isPatched := patch.Get(place)
		_, isInherited := from.Get(change.Path)
		switch {
		case !change.Removed:
			patch = patch.With(place, change.New)
		case isPatched && !isInherited:
			patch = without(patch, place)
		default:
			patch = patch.With(place, nil)
		}
	}
	return patch
}

// placeIn finds in a patch the place of a field of the patched object. Items are known by their names, as most that merge are.
func placeIn(patch, patched object.Object, path object.Path) (object.Object, object.Path) {
	nameOf := func(item any) string { return object.Of(item).Text("name") }
	var place object.Path
	for i, segment := range path {
		if item, _ := patched.Get(path[:i+1]); segment.Is == object.IsIndex && nameOf(item) != "" {
			held, _ := patch.Get(place)
			items, _ := held.([]any)
			if segment.Index = slices.IndexFunc(items, func(other any) bool { return nameOf(other) == nameOf(item) }); segment.Index < 0 {
				segment.Index, patch = len(items), patch.With(place.Index(len(items)), map[string]any{"name": nameOf(item)})
			}
		}
		place = append(place, segment)
	}
	return patch, place
}
