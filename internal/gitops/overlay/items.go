package overlay

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// This file keeps a merge patch as small as its author wrote it, so that an overlay goes on following its base.

// mergeKeys are those by which the lists of built-in kinds merge. An item that has several goes by the first.
var mergeKeys = []string{"mountPath", "devicePath", "containerPort", "port", "ip", "topologyKey", "name", "type"}

// withItemsFollowed gives each item of a patch the merge key that its item has once migrated, and drops it if that is removed.
func withItemsFollowed(patch object.Object, states ...state) object.Object {
	var pairs []pair
	for _, s := range states {
		pairs = append(pairs, pair{map[string]any(withRenames(s.old, s.renames)), map[string]any(s.new)})
	}
	return object.Of(followItems(map[string]any(patch), pairs))
}

// pair is a value before and after the migration.
type pair struct{ old, new any }

func followItems(part any, pairs []pair) any {
	switch part := part.(type) {
	case map[string]any:
		fields := maps.Clone(part)
		for key := range fields {
			var below []pair
			for _, p := range pairs {
				below = append(below, pair{object.Of(p.old)[key], object.Of(p.new)[key]})
			}
			fields[key] = followItems(fields[key], below)
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range part {
			fields := object.Of(item)
			at := slices.IndexFunc(mergeKeys, func(key string) bool { return fields[key] != nil })
			if at < 0 {
				items = append(items, item)
				continue
			}
			key := mergeKeys[at]
			twins := twinsOf(key, fields[key], pairs)
			if len(twins) > 0 && twins[0].new == nil {
				continue
			}
			if len(twins) > 0 && object.Of(twins[0].new)[key] != nil {
				item = map[string]any(fields.With(object.Keys(key), object.Of(twins[0].new)[key]))
			}
			items = append(items, followItems(item, twins))
		}
		return items
	}
	return part
}

// twinsOf finds an item in pairs of lists. Its new value is nil where the migration removes it.
func twinsOf(key string, value any, pairs []pair) (twins []pair) {
	for _, p := range pairs {
		old, _ := p.old.([]any)
		now, isList := p.new.([]any)
		at := slices.IndexFunc(old, func(item any) bool { return object.Equal(object.Of(item)[key], value) })
		if at < 0 || !isList {
			continue
		}
		twins = append(twins, pair{old: old[at]})
		if twin := object.Pair(old, now, nil)[at]; twin.Is != object.Unpaired {
			twins[len(twins)-1].new = now[twin.Index]
		}
	}
	return twins
}

// withoutCopies takes out of a patch what it fits without, if that is all values of its base that its author did not write.
func withoutCopies(patch, authored, base object.Object, fits func(object.Object) bool) object.Object {
	isCopy := map[string]bool{}
	for _, leaf := range object.Leaves(nil, map[string]any(base)) {
		isCopy[string(object.JSON(leaf.Value))] = true
	}
	for _, leaf := range object.Leaves(nil, map[string]any(authored)) {
		delete(isCopy, string(object.JSON(leaf.Value)))
	}
	var visit func(path object.Path)
	visit = func(path object.Path) {
		value, _ := patch.Get(path)
		if !slices.ContainsFunc(object.Leaves(nil, value), func(leaf object.Leaf) bool { return !isCopy[string(object.JSON(leaf.Value))] }) {
			if smaller := patch.Without(path); fits(smaller) {
				patch = smaller
				return
			}
		}
		for _, key := range slices.Sorted(maps.Keys(object.Of(value))) {
			visit(path.Key(key))
		}
		items, _ := value.([]any)
		for i := range slices.Backward(items) {
			visit(path.Index(i))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		visit(object.Keys(key))
	}
	return patch
}
