package runner

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/state"
)

// itemKeys are the fields that most often tell the items of a list apart.
var itemKeys = []string{"name", "key", "type", "id", "uid"}

// journalled makes the record of a write. One that the server turns into no change has no fields, and still counts.
func journalled(stepIndex int, before, after object.Object, implied ...object.Change) state.Edit {
	edit := state.Edit{Step: stepIndex, APIVersion: before.APIVersion(), Kind: before.Kind(), Namespace: before.Namespace(), Name: before.Name(), UID: before.UID()}
	own := object.Diff(before, after)
	for n, change := range slices.Concat(own, implied) {
		field := state.FieldEdit{Path: change.Path.String(), Old: change.Old, New: change.New, Added: change.Added, Removed: change.Removed, Implied: n >= len(own)}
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

// joinFields adds the fields of a later record of one step and object. A write that was tried again was recorded again,
// and then only the last record of a field counts. But one that starts from what the earlier wrote shows
// that both were written, as when a step was corrected between two attempts.
func joinFields(earlier, later []state.FieldEdit) []state.FieldEdit {
	return append(slices.DeleteFunc(earlier, func(old state.FieldEdit) bool {
		return slices.ContainsFunc(later, func(field state.FieldEdit) bool {
			return field.Path == old.Path && (field.Added != old.Removed || !object.Equal(field.Old, old.New))
		})
	}), later...)
}

// reverted takes back each field that still holds what was written, and returns the places that it left.
// What the server added goes only if all else does, since a value that is left may need it.
func reverted(obj object.Object, fields []state.FieldEdit) (object.Object, []string) {
	isImplied := func(field state.FieldEdit) bool { return field.Implied }
	own, left := takenBack(obj, slices.DeleteFunc(slices.Clone(fields), isImplied))
	if len(left) > 0 || !slices.ContainsFunc(fields, isImplied) {
		return own, left
	}
	all, _ := takenBack(obj, fields)
	return all, nil
}

func takenBack(obj object.Object, fields []state.FieldEdit) (object.Object, []string) {
	var left []string
	original := obj
	for _, field := range slices.Backward(fields) {
		path, err := object.ParsePath(field.Path)
		if err != nil || !isWithin(obj, field.Within) {
			left = append(left, field.Path)
			continue
		}
		var conflicts []object.Path
		obj, conflicts = obj.Rebase([]object.Change{{Path: path, Old: field.New, New: field.Old, Added: field.Removed, Removed: field.Added}})
		for _, conflict := range conflicts {
			left = append(left, conflict.String())
		}
	}
	// A field that two writes changed, and that is back at its first value, holds nothing that the second wrote.
	return obj, slices.DeleteFunc(sorted(left), func(path string) bool {
		i := slices.IndexFunc(fields, func(field state.FieldEdit) bool { return field.Path == path })
		return i >= 0 && isAsBefore(original, fields[i])
	})
}

func isAsBefore(obj object.Object, field state.FieldEdit) bool {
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
