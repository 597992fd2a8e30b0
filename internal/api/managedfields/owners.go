package managedfields

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// FollowOwners returns before with the uids that its owners have in after: in its ownerReferences, and in its entries,
// which know a reference by that. An owner that was moved or recreated has another uid, but the same name.
func FollowOwners(before, after object.Object) object.Object {
	place := func(owner object.Object) object.Path {
		return object.Keys("fieldsV1", "f:metadata", "f:ownerReferences", "k:"+string(object.JSON(map[string]string{"uid": owner.Text("uid")})))
	}
	isAmong := func(owner object.Object, owners []object.Object) bool {
		return slices.ContainsFunc(owners, func(other object.Object) bool { return other.Text("uid") == owner.Text("uid") })
	}
	for i, old := range before.Owners() {
		at := slices.IndexFunc(after.Owners(), func(owner object.Object) bool {
			return owner.Text("name") == old.Text("name") && !isAmong(owner, before.Owners())
		})
		if at < 0 || isAmong(old, after.Owners()) {
			continue
		}
		now, entries := after.Owners()[at], Entries(before)
		for j, entry := range entries {
			if owned, owns := entry.Get(place(old)); owns {
				entries[j] = entry.Without(place(old)).With(place(now), owned)
			}
		}
		before = With(before, entries).With(object.Keys("metadata", "ownerReferences").Index(i), map[string]any(now))
	}
	return before
}
