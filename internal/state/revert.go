package state

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// lineOf returns the line that undo needs of a write, if it needs one.
func lineOf(line Edit, m object.Mutation) (_ Edit, isNeeded bool, err error) {
	named, replaces := m.Before, line.Verb == "move" || line.Verb == "recreate"
	switch {
	case m.FollowUp || m.Before == nil && m.After == nil:
		return line, false, nil
	case line.Verb == "":
		return editOf(line, m), isJournalled(m), nil
	case m.Before == nil:
		named = m.After
	case m.Replacement != nil:
		line.Into, line.ManagedFields = &Type{m.Replacement.APIVersion(), m.Replacement.Kind()}, m.Before.ManagedFields()
		line.Owners = m.Before.List("metadata", "ownerReferences")
		after := m.Replacement.With(object.Keys("apiVersion"), m.Before.APIVersion()).With(object.Keys("kind"), m.Before.Kind())
		line.Fields = editOf(Edit{}, object.Mutation{Before: Creatable(m.Before), After: Creatable(after)}).Fields
	case m.After == nil && m.Replaces == replaces:
		views, err := viewsOf(m)
		if err != nil {
			return line, false, err
		}
		named = views[len(views)-1]
		line.Deleted = named
	case m.After != nil && !object.Equal(m.Before.List("metadata", "ownerReferences"), m.After.List("metadata", "ownerReferences")):
		line.IsChild = true
	default:
		return line, false, nil
	}
	if line.Into == nil {
		line.Children = nil
	}
	line.APIVersion, line.Kind = named.APIVersion(), named.Kind()
	line.Namespace, line.Name, line.UID = named.Namespace(), named.Name(), named.UID()
	return line, true, nil
}

// editOf completes the record of a write. One that the server turns into no change has no fields, and still counts.
func editOf(edit Edit, m object.Mutation) Edit {
	edit.APIVersion, edit.Kind = m.Before.APIVersion(), m.Before.Kind()
	edit.Namespace, edit.Name, edit.UID = m.Before.Namespace(), m.Before.Name(), m.Before.UID()
	own := object.DiffFields(m.Before, m.After)
	for n, change := range slices.Concat(own, object.DiffFields(m.After, m.After.Apply(m.Implied))) {
		edit.Fields = append(edit.Fields, FieldEdit{Path: change.Path.String(), Old: change.Old, New: change.New,
			Added: change.Added, Removed: change.Removed, Implied: n >= len(own)})
	}
	return edit
}

// Reverted takes back each field that still holds what was written, and returns the places that it left.
// What the server added goes only if all else does, since a value that is left may need it.
func Reverted(obj object.Object, fields []FieldEdit, lists object.ListTypes) (object.Object, []string) {
	own, left := takenBack(obj, WithoutImplied(fields), lists)
	if len(left) > 0 || len(WithoutImplied(fields)) == len(fields) {
		return own, left
	}
	all, _ := takenBack(obj, fields, lists)
	return all, nil
}

// Landed returns the fields of a write that is known to have been made.
func Landed(fields []FieldEdit) []FieldEdit {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].landed = true
	}
	return fields
}

// WithoutImplied returns the fields that the migration itself wrote.
func WithoutImplied(fields []FieldEdit) []FieldEdit {
	return slices.DeleteFunc(slices.Clone(fields), func(field FieldEdit) bool { return field.Implied })
}

func takenBack(original object.Object, fields []FieldEdit, lists object.ListTypes) (object.Object, []string) {
	var left []string
	obj := original
	for _, field := range slices.Backward(fields) {
		path, found := field.locate(original, fields)
		conflicts := []string{field.Path}
		if found && (field.landed || !field.isSomeoneElses(obj, path)) {
			var places []object.Path
			obj, places = obj.Rebase([]object.Change{{Path: path, Old: field.New, New: field.Old, Added: field.Removed, Removed: field.Added}}, lists)
			conflicts = nil
			for _, place := range places {
				conflicts = append(conflicts, place.String())
			}
		}
		// A field that two writes changed, and that is back at its first value, holds nothing that the second wrote.
		first := fields[slices.IndexFunc(fields, func(other FieldEdit) bool { return other.Path == field.Path })]
		if !field.superseded && !first.isAsBefore(original) {
			left = append(left, conflicts...)
		}
	}
	return obj, slices.Compact(slices.Sorted(slices.Values(left)))
}

// isSomeoneElses reports a field that has the written value from another manager, so that our write did not land.
func (f FieldEdit) isSomeoneElses(obj object.Object, path object.Path) bool {
	if value, found := obj.Get(path); !found || !object.Equal(value, f.New) {
		return false
	}
	entries := slices.DeleteFunc(managedfields.Entries(obj), func(entry object.Object) bool {
		return !managedfields.Names(entry, path)
	})
	return len(entries) > 0 && len(managedfields.Without(entries, kube.Manager)) == len(entries)
}

func (f FieldEdit) isAsBefore(obj object.Object) bool {
	path, err := object.ParsePath(f.Path)
	value, found := obj.Get(path)
	return err == nil && slices.Equal(f.byName(obj, path), path) && found != f.Added && object.Equal(value, f.Old)
}
