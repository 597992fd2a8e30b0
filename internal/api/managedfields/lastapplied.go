package managedfields

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// LastApplied is where client-side apply keeps the fields that it will remove when a manifest leaves them out.
var LastApplied = compare.Annotations.Key(corev1.LastAppliedConfigAnnotation)

// lastApplied returns the manifest in that annotation, or nil.
func lastApplied(obj object.Object) object.Object {
	manifest, _ := object.Decode([]byte(obj.Text("metadata", "annotations", corev1.LastAppliedConfigAnnotation)))
	return manifest
}

// LastAppliedManager returns the manager under whose name a change of the annotation leaves its owner as it is, or "".
func LastAppliedManager(obj object.Object) string {
	for _, entry := range Entries(obj) {
		if !IsApply(entry) && entry.Text("subresource") == "" && Names(entry, LastApplied) {
			return entry.Text("manager")
		}
	}
	return ""
}

// declared returns those members of some sets that a manifest has.
func declared(manifest object.Object, sets []*fieldpath.Set) *fieldpath.Set {
	has, found := fieldpath.NewSet(), newFinder(manifest)
	for _, set := range sets {
		for _, owned := range pathsOf(set) {
			if _, ok := found.find(owned); ok {
				has.Insert(owned)
			}
		}
	}
	return has
}

// forBothVersions cuts a shift of the annotation down to what suits a manifest of either version. Client-side apply
// removes each name that the annotation has and the manifest lacks, which does nothing where the version lacks it too.
func (r Reshape) forBothVersions(s shift, manifest object.Object) shift {
	both, declared := shift{gained: fieldpath.NewSet(), lost: fieldpath.NewSet()}, newFinder(manifest)
	for _, owned := range pathsOf(s.lost) {
		if r.To.Has(plainPath(owned)) {
			both.lost.Insert(owned)
		}
	}
	for _, owned := range pathsOf(s.gained) {
		isOldName := false
		for end := range owned {
			if _, there := declared.find(owned[:end+1]); !there {
				isOldName = owned[end].FieldName != nil && r.From.Has(plainPath(owned[:end+1]))
				break
			}
		}
		if !isOldName {
			both.gained.Insert(owned)
		}
	}
	return both
}

// redeclare returns the object with a shift made in its annotation, which then has the object's own apiVersion.
func (s shift) redeclare(obj object.Object) object.Object {
	manifest, live := lastApplied(obj), newFinder(obj)
	if manifest == nil {
		return obj
	}
	var places []object.Path
	old, ends := newFinder(manifest), s.lost.Leaves()
	for _, owned := range pathsOf(s.lost) {
		// A map may hold more than is lost. It goes with its last field.
		if m, ok := old.find(owned); ok && !isKey(owned) && (owned[len(owned)-1].FieldName == nil || ends.Has(owned)) {
			places = append(places, m.Path)
		}
	}
	content := any(map[string]any(withoutPlaces(manifest, places, obj)))
	for _, owned := range pathsOf(s.gained.Leaves()) {
		if m, ok := live.find(owned); ok && !m.Path.HasPrefix(LastApplied) {
			content = graft(content, owned, m.Value)
		}
	}
	manifest, _ = content.(map[string]any)
	return obj.With(LastApplied, string(object.JSON(manifest.With(object.Keys("apiVersion"), obj.APIVersion())))+"\n")
}

// graft returns a copy of parent that has a value at an owned path.
func graft(parent any, owned fieldpath.Path, value any) any {
	if len(owned) == 0 {
		return value
	}
	if name := owned[0].FieldName; name != nil {
		fields, _ := parent.(map[string]any)
		wider := map[string]any{}
		maps.Copy(wider, fields)
		wider[*name] = graft(fields[*name], owned[1:], value)
		return wider
	}
	items, _ := parent.([]any)
	items = slices.Clone(items)
	at, found := newFinder(nil).index(nil, items, owned[0])
	if !found {
		keys := map[string]any{}
		for i := 0; owned[0].Key != nil && i < len(*owned[0].Key); i++ {
			keys[(*owned[0].Key)[i].Name] = (*owned[0].Key)[i].Value.Unstructured()
		}
		at, items = len(items), append(items, keys)
	}
	items[at] = graft(items[at], owned[1:], value)
	return items
}

// User is a manager that has written an object at some version.
type User struct {
	Manager, Version string
	// Applies says that it has a manifest, which it will send again.
	Applies bool
}

// Users has one for each of an object's entries. Client-side apply counts as applying.
func Users(obj object.Object) (users []User) {
	for _, entry := range Entries(obj) {
		users = append(users, User{entry.Text("manager"), object.Version(entry.APIVersion()), IsApply(entry) && entry.Text("subresource") == ""})
	}
	if manifest, manager := lastApplied(obj), LastAppliedManager(obj); manifest != nil && manager != "" && manifest.GroupKind() == obj.GroupKind() {
		user := User{Manager: manager, Version: object.Version(manifest.APIVersion())}
		at := slices.Index(users, user)
		if user.Applies = true; at >= 0 {
			users[at] = user
		}
	}
	return users
}
