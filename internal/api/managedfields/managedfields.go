// Package managedfields reads and relabels metadata.managedFields, and makes ownership follow a value that moves.
// It is pure.
package managedfields

import (
	"bytes"
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Path is where an object keeps its entries.
var Path = object.Keys("metadata", "managedFields")

// Entries returns the object's entries. The empty one, with which a client clears the list, is none.
func Entries(obj object.Object) []object.Object {
	var entries []object.Object
	for _, value := range obj.ManagedFields() {
		if entry, _ := value.(map[string]any); len(entry) > 0 {
			entries = append(entries, entry)
		}
	}
	return entries
}

// With returns the object with these entries.
func With(obj object.Object, entries []object.Object) object.Object {
	list := make([]any, len(entries))
	for i, entry := range entries {
		list[i] = map[string]any(entry)
	}
	return obj.With(Path, list)
}

// Of returns the managers that own something at, above or below a path. Within a list it stops at the list.
func Of(obj object.Object, path object.Path) []string {
	var managers []string
	for _, entry := range Entries(obj) {
		node := entry.Map("fieldsV1")
		for _, segment := range path {
			// An empty node is a value owned whole.
			if segment.Is != object.IsKey || len(node) == 0 {
				break
			}
			node = node.Map("f:" + segment.Key)
		}
		if node != nil {
			managers = append(managers, entry.Text("manager"))
		}
	}
	return managers
}

// Names reports whether an entry names a path itself. It does not follow one into a list.
func Names(entry object.Object, path object.Path) bool {
	node := entry.Map("fieldsV1")
	for _, segment := range path {
		if node = node.Map("f:" + segment.Key); segment.Is != object.IsKey {
			return false
		}
	}
	return node != nil
}

// Except returns the entries that have no counterpart among others.
func Except(entries, others []object.Object) []object.Object {
	return slices.DeleteFunc(slices.Clone(entries), func(entry object.Object) bool {
		return slices.ContainsFunc(others, func(other object.Object) bool { return sameIdentity(entry, other) })
	})
}

// Without returns the entries of every manager but one.
func Without(entries []object.Object, manager string) []object.Object {
	return slices.DeleteFunc(slices.Clone(entries), func(entry object.Object) bool { return entry.Text("manager") == manager })
}

// Erased reports whether the server dropped all entries in answer to a write. Kubernetes 1.34 does so, with 200,
// whenever it fails to update them: a conversion failed, a value has the wrong type, or the object is too large.
func Erased(sent, answer object.Object) bool {
	if len(answer.ManagedFields()) > 0 {
		return false
	}
	// An entry also goes, rightly, once the last field that it owns has.
	return slices.ContainsFunc(Entries(sent), func(entry object.Object) bool {
		set, err := parse(entry)
		if err != nil {
			return false
		}
		outlived := false
		for owned := range set.Leaves().All() { // This iterator panics if the loop ends early.
			path := plainPath(owned)
			if i := slices.IndexFunc(path, func(s object.Segment) bool { return s.Is != object.IsKey }); i >= 0 {
				path = path[:i]
			}
			_, kept := answer.Get(path)
			outlived = outlived || kept || entry.APIVersion() != sent.APIVersion()
		}
		return outlived
	})
}

// Relabeller moves entries to the version To.
//
// An entry at a version that the CRD no longer lists makes every server-side apply fail,
// and can make any other write erase all entries.
type Relabeller struct {
	// To is an apiVersion, and Schema its schema.
	To     string
	Schema *crd.Schema
	// Stale selects the entries to move, by their version.
	Stale   func(version string) bool
	Renamed []object.Rename
}

// Apply returns the object with its entries relabelled, and the owned paths that the schema lacks.
// Those are kept, so that a later call with more renames can still map them.
func (r Relabeller) Apply(obj object.Object) (relabelled object.Object, dead []object.Path, err error) {
	var entries []object.Object
	changed := false
	for _, entry := range Entries(obj) {
		stale := entry.APIVersion() != r.To && r.Stale(object.Version(entry.APIVersion()))
		if stale || entry.APIVersion() == r.To && len(r.Renamed) > 0 {
			moved, lacking, err := r.move(entry, stale)
			if err != nil {
				return nil, nil, err
			}
			changed = changed || !object.Equal(entry, moved)
			entry, dead = moved, append(dead, lacking...)
		}
		entries = append(entries, entry)
	}
	if !changed {
		return obj, nil, nil
	}
	return With(obj, Merged(entries)), dead, nil
}

// Follow returns the object with each entry's paths taken through the renames, one after another.
func Follow(obj object.Object, renames []object.Rename) (_ object.Object, err error) {
	entries := Entries(obj)
	for i := range entries {
		for _, rename := range renames {
			if entries[i], _, err = (Relabeller{To: entries[i].APIVersion(), Renamed: []object.Rename{rename}}).move(entries[i], true); err != nil {
				return nil, err
			}
		}
	}
	return With(obj, entries), nil
}

// move maps the paths of an entry. In one that is not stale, it maps only those that the schema lacks.
func (r Relabeller) move(entry object.Object, stale bool) (object.Object, []object.Path, error) {
	set, err := parse(entry)
	if err != nil {
		return nil, nil, err
	}
	var dead []object.Path
	mapped, anyRenamed := fieldpath.NewSet(), false
	for owned := range set.All() {
		path := plainPath(owned)
		if moved, renamed := path.Renamed(r.Renamed); renamed && r.Schema.Has(moved) && (stale || !r.Schema.Has(path)) {
			owned, anyRenamed = ownedPath(moved, owned), true
		} else if stale && !r.Schema.Has(path) && !path.Under(dead) {
			dead = append(dead, path.Pattern())
		}
		mapped.Insert(owned)
	}
	entry = entry.With(object.Keys("apiVersion"), r.To)
	if anyRenamed {
		entry, err = withFields(entry, mapped)
	}
	return entry, dead, err
}

// Merged joins the entries that have one identity, of which the server would keep only the last.
func Merged(entries []object.Object) []object.Object {
	var merged []object.Object
	for _, entry := range entries {
		if i := slices.IndexFunc(merged, func(other object.Object) bool { return sameIdentity(entry, other) }); i >= 0 {
			// The server stores no entry that cannot be read, so this fails only on one that it would ignore.
			if both, err := merge(merged[i], entry); err == nil {
				merged[i] = both
				continue
			}
		}
		merged = append(merged, entry)
	}
	return merged
}

func sameIdentity(a, b object.Object) bool {
	return !slices.ContainsFunc([]string{"manager", "operation", "subresource", "apiVersion"}, func(key string) bool {
		return a.Text(key) != b.Text(key)
	})
}

func merge(a, b object.Object) (object.Object, error) {
	first, err := parse(a)
	if err != nil {
		return nil, err
	}
	second, err := parse(b)
	if err != nil {
		return nil, err
	}
	if b.Text("time") > a.Text("time") {
		a = b
	}
	return withFields(a, first.Union(second))
}

func parse(entry object.Object) (*fieldpath.Set, error) {
	set := fieldpath.NewSet()
	if fields := entry.Map("fieldsV1"); fields != nil {
		if err := set.FromJSON(bytes.NewReader(object.JSON(fields))); err != nil {
			return nil, fmt.Errorf("the managedFields entry of %q cannot be read: %w", entry.Text("manager"), err)
		}
	}
	return set, nil
}

func withFields(entry object.Object, set *fieldpath.Set) (object.Object, error) {
	data, err := set.ToJSON()
	if err != nil {
		return nil, err
	}
	fields, err := object.Decode(data)
	return entry.With(object.Keys("fieldsV1"), fields), err
}

// plainPath turns an owned path into an object's. An item of a list becomes an index into owned itself,
// by which ownedPath finds its key again.
func plainPath(owned fieldpath.Path) object.Path {
	path := make(object.Path, len(owned))
	for i, element := range owned {
		if element.FieldName != nil {
			path[i].Key = *element.FieldName
		} else {
			path[i] = object.Segment{Index: i, Is: object.IsIndex}
		}
	}
	return path
}

func ownedPath(path object.Path, original fieldpath.Path) fieldpath.Path {
	owned := make(fieldpath.Path, len(path))
	for i, segment := range path {
		if segment.Is == object.IsKey {
			owned[i].FieldName = &segment.Key
		} else {
			owned[i] = original[min(segment.Index, len(original)-1)]
		}
	}
	return owned
}
