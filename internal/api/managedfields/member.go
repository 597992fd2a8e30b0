package managedfields

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// member is something in an object that a manager can own.
type member struct {
	owned fieldpath.Path
	object.Leaf
}

// isKey reports a field by which its item is known.
func isKey(owned fieldpath.Path) bool {
	last := len(owned) - 1
	return last > 0 && owned[last].FieldName != nil && owned[last-1].Key != nil &&
		slices.ContainsFunc(*owned[last-1].Key, func(key value.Field) bool { return key.Name == *owned[last].FieldName })
}

func field(name string) fieldpath.PathElement { return fieldpath.PathElement{FieldName: &name} }

// withItems returns a path, and the items and their keys that an apply of it would own too.
func withItems(owned fieldpath.Path) []fieldpath.Path {
	paths := []fieldpath.Path{owned}
	for i, element := range owned {
		if element.Key != nil {
			item := slices.Clip(owned[:i+1])
			paths = append(paths, item)
			for _, key := range *element.Key {
				paths = append(paths, append(item, field(key.Name)))
			}
		}
	}
	return paths
}

// isWhole reports a value whose parts have no owners of their own.
func isWhole(schema *crd.Schema, leaf object.Leaf) bool {
	switch content := leaf.Value.(type) {
	case map[string]any:
		return len(content) == 0 || schema.IsAtomicMap(leaf.Path)
	case []any:
		return len(content) == 0 || !schema.ListType(leaf.Path).Unordered
	}
	return true
}

// leavesOf lists the whole members of all that a conversion can change.
func leavesOf(obj object.Object, schema *crd.Schema) (leaves []member) {
	var visit func(at member)
	visit = func(at member) {
		below := func(element fieldpath.PathElement, place object.Path, content any) member {
			return member{append(slices.Clip(at.owned), element), object.Leaf{Path: place, Value: content}}
		}
		if len(at.Path) > 0 && isWhole(schema, at.Leaf) {
			leaves = append(leaves, at)
			return
		}
		fields, _ := at.Value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			visit(below(field(key), at.Path.Key(key), fields[key]))
		}
		items, _ := at.Value.([]any)
		for i, item := range items {
			if keys := schema.ListType(at.Path).Keys; len(keys) > 0 {
				visit(below(fieldpath.PathElement{Key: keyOf(item, keys)}, at.Path.Index(i), item))
			} else {
				whole := value.NewValueInterface(item)
				leaves = append(leaves, below(fieldpath.PathElement{Value: &whole}, at.Path.Index(i), item))
			}
		}
	}
	visit(member{Leaf: object.Leaf{Value: map[string]any(compare.Content(obj))}})
	return leaves
}

func keyOf(item any, keys []string) *value.FieldList {
	fields, _ := item.(map[string]any)
	var list value.FieldList
	for _, key := range keys {
		if content, has := fields[key]; has {
			list = append(list, value.Field{Name: key, Value: value.NewValueInterface(content)})
		}
	}
	list.Sort()
	return &list
}

// finder finds owned paths in one object. It indexes each list once.
type finder struct {
	obj   object.Object
	lists map[string]map[string]int
}

func newFinder(obj object.Object) finder { return finder{obj, map[string]map[string]int{}} }

func (f finder) find(owned fieldpath.Path) (found member, ok bool) {
	found = member{owned, object.Leaf{Value: map[string]any(f.obj)}}
	for _, element := range owned {
		fields, _ := found.Value.(map[string]any)
		items, _ := found.Value.([]any)
		if element.FieldName != nil {
			found.Path = found.Path.Key(*element.FieldName)
			found.Value, ok = fields[*element.FieldName]
		} else {
			var index int
			if index, ok = f.index(found.Path, items, element); ok {
				found.Path, found.Value = found.Path.Index(index), items[index]
			}
		}
		if !ok {
			break
		}
	}
	return found, ok
}

func (f finder) index(list object.Path, items []any, element fieldpath.PathElement) (int, bool) {
	if element.Index != nil {
		return *element.Index, *element.Index >= 0 && *element.Index < len(items)
	}
	var keys []string
	if element.Key != nil {
		for _, key := range *element.Key {
			keys = append(keys, key.Name)
		}
	}
	id := list.String() + string(object.JSON(keys))
	if f.lists[id] == nil {
		f.lists[id] = map[string]int{}
		for i, item := range slices.Backward(items) {
			whole := value.NewValueInterface(item)
			name := fieldpath.PathElement{Value: &whole}
			if element.Key != nil {
				name = fieldpath.PathElement{Key: keyOf(item, keys)}
			}
			f.lists[id][nameOf(name)] = i
		}
	}
	index, ok := f.lists[id][nameOf(element)]
	return index, ok
}

// nameOf spells an element as fieldsV1 does, where 1 and 1.0 are the same.
func nameOf(element fieldpath.PathElement) string {
	name, _ := fieldpath.SerializePathElement(element) // It fails only on an empty one.
	return name
}

// holds reports whether the object has a member, with the same value but for the order of lists.
func (f finder) holds(m member) bool {
	there, ok := f.find(m.owned)
	return ok && object.Holds(there.Value, m.Value) && object.Holds(m.Value, there.Value)
}

// pathsOf lists the members of a set. Its own iterator uses one path again and again.
func pathsOf(set *fieldpath.Set) (paths []fieldpath.Path) {
	set.Iterate(func(owned fieldpath.Path) { paths = append(paths, owned.Copy()) })
	return paths
}
