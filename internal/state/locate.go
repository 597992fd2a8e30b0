package state

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// locate returns where a recorded field is now. That is its path, but for lines of the first release, which know
// a list's item by its index and at most a name. all holds the fields that the step wrote in this object.
func (f FieldEdit) locate(obj object.Object, all []FieldEdit) (_ object.Path, found bool) {
	recorded, err := object.ParsePath(f.Path)
	path := f.byName(obj, recorded)
	if err != nil || path == nil {
		return nil, false
	}
	for i, segment := range recorded {
		if key, _ := f.nameAt(recorded[:i+1]); segment.Is != object.IsIndex || key != "" {
			continue
		}
		// Whoever changes a list that has no keys comes to own it whole.
		owners := slices.Compact(managedfields.Of(obj, path[:i]))
		takenOver := len(owners) > 0 && !slices.Contains(owners, kube.Manager) && !f.Removed
		if takenOver || !slices.Equal(owners, []string{kube.Manager}) && f.hasLookalike(obj, path, i, all) {
			return nil, false
		}
	}
	return path, true
}

// nameAt returns the field that names the item at a recorded path, and its value.
func (f FieldEdit) nameAt(item object.Path) (key, name string) {
	for _, key := range []string{"name", "key", "type", "id", "uid"} {
		if name, ok := f.Within[item.Key(key).String()]; ok {
			return key, name
		}
	}
	return "", ""
}

// byName follows each named item on a path to the index that it has now. It returns nil if one cannot be told.
func (f FieldEdit) byName(obj object.Object, recorded object.Path) object.Path {
	path := slices.Clone(recorded)
	for i := range recorded {
		key, name := f.nameAt(recorded[:i+1])
		if key == "" {
			continue
		}
		named := itemsWhere(obj, path[:i], func(item object.Path) bool {
			value, _ := obj.Get(item.Key(key))
			return value == name
		})
		switch {
		case len(named) == 1:
			path[i].Index = named[0]
		case !slices.Contains(named, path[i].Index):
			return nil
		}
	}
	return path
}

// hasLookalike reports whether the list at path[:depth] has an item that holds what was written, though no line
// is for its index. The items may then have moved.
func (f FieldEdit) hasLookalike(obj object.Object, path object.Path, depth int, all []FieldEdit) bool {
	recorded, _ := object.ParsePath(f.Path)
	return len(itemsWhere(obj, path[:depth], func(item object.Path) bool {
		value, found := obj.Get(slices.Concat(item, path[depth+1:]))
		place := slices.Concat(recorded[:depth], item[depth:], recorded[depth+1:]).String()
		return found != f.Removed && object.Equal(value, f.New) &&
			!slices.ContainsFunc(all, func(other FieldEdit) bool { return other.Path == place })
	})) > 0
}

func itemsWhere(obj object.Object, list object.Path, test func(item object.Path) bool) (indexes []int) {
	value, _ := obj.Get(list)
	items, _ := value.([]any)
	for i := range items {
		if test(list.Index(i)) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
