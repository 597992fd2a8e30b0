package state

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// itemKeys are the fields that most often tell the items of a list apart.
var itemKeys = []string{"name", "key", "type", "id", "uid"}

// editOf completes the record of a write. One that the server turns into no change has no fields, and still counts.
func editOf(edit Edit, m object.Mutation) Edit {
	before, after := m.Before, m.After
	edit.APIVersion, edit.Kind = before.APIVersion(), before.Kind()
	edit.Namespace, edit.Name, edit.UID = before.Namespace(), before.Name(), before.UID()
	own := object.Diff(before, after)
	for n, change := range slices.Concat(own, m.Implied) {
		field := FieldEdit{Path: change.Path.String(), Old: change.Old, New: change.New, Added: change.Added, Removed: change.Removed, Implied: n >= len(own)}
		for i, segment := range change.Path {
			if segment.Is != object.IsIndex {
				continue
			}
			for _, key := range itemKeys {
				path := change.Path[:i+1].Key(key)
				was, _ := before.Get(path)
				is, _ := after.Get(path)
				if name, ok := was.(string); ok && is == was {
					if field.Within == nil {
						field.Within = map[string]string{}
					}
					field.Within[path.String()] = name
					break
				}
			}
		}
		edit.Fields = append(edit.Fields, field)
	}
	return edit
}

// Reverted takes back each field that still holds what was written, and returns the places that it left.
// What the server added goes only if all else does, since a value that is left may need it.
func Reverted(obj object.Object, fields []FieldEdit) (object.Object, []string) {
	isImplied := func(field FieldEdit) bool { return field.Implied }
	own, left := takenBack(obj, slices.DeleteFunc(slices.Clone(fields), isImplied))
	if len(left) > 0 || !slices.ContainsFunc(fields, isImplied) {
		return own, left
	}
	all, _ := takenBack(obj, fields)
	return all, nil
}

func takenBack(obj object.Object, fields []FieldEdit) (object.Object, []string) {
	var left []string
	original := obj
	for _, field := range slices.Backward(fields) {
		var conflicts []string
		if obj, conflicts = field.takenBack(obj); !field.superseded {
			left = append(left, conflicts...)
		}
	}
	// A field that two writes changed, and that is back at its first value, holds nothing that the second wrote.
	return obj, slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(left))), func(path string) bool {
		i := slices.IndexFunc(fields, func(field FieldEdit) bool { return field.Path == path })
		return i >= 0 && isAsBefore(original, fields[i])
	})
}

func (f FieldEdit) takenBack(obj object.Object) (_ object.Object, left []string) {
	path, err := object.ParsePath(f.Path)
	if err != nil || !isWithin(obj, f.Within) {
		return obj, []string{f.Path}
	}
	obj, conflicts := obj.Rebase([]object.Change{{Path: path, Old: f.New, New: f.Old, Added: f.Removed, Removed: f.Added}})
	for _, conflict := range conflicts {
		left = append(left, conflict.String())
	}
	return obj, left
}

func isAsBefore(obj object.Object, field FieldEdit) bool {
	path, err := object.ParsePath(field.Path)
	value, found := obj.Get(path)
	return err == nil && isWithin(obj, field.Within) && found != field.Added && object.Equal(value, field.Old)
}

func isWithin(obj object.Object, names map[string]string) bool {
	for text, name := range names {
		path, err := object.ParsePath(text)
		if value, _ := obj.Get(path); err != nil || value != name {
			return false
		}
	}
	return true
}
