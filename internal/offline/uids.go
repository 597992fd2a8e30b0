package offline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// asStored returns the objects of a case as a server would hold them: each has a uid, which the references to it
// share unless the case says otherwise, and stringData is in data.
func asStored(objects []object.Object) []object.Object {
	objects = slices.Clone(objects)
	ownerOf := func(child, reference object.Object) int {
		return slices.IndexFunc(objects, func(owner object.Object) bool {
			return owner.GroupKind() == reference.GroupKind() && owner.Name() == reference.Text("name") &&
				(owner.Namespace() == "" || owner.Namespace() == child.Namespace())
		})
	}
	for _, child := range objects {
		for _, reference := range child.Owners() {
			if i := ownerOf(child, reference); i >= 0 && objects[i].UID() == "" && reference.Text("uid") != "" {
				objects[i] = objects[i].With(object.Keys("metadata", "uid"), reference.Text("uid"))
			}
		}
	}
	for i := range objects {
		if objects[i] = objects[i].FoldStringData(); objects[i].UID() == "" {
			objects[i] = objects[i].WithNewUID()
		}
	}
	for i, child := range objects {
		for n, reference := range child.Owners() {
			if owner := ownerOf(child, reference); owner >= 0 && reference.Text("uid") == "" {
				objects[i] = objects[i].With(object.Keys("metadata", "ownerReferences").Index(n).Key("uid"), objects[owner].UID())
			}
		}
	}
	return objects
}

// canonical sorts the objects and leaves out what a server assigns. A uid becomes the name of its object.
func canonical(objects []object.Object) []object.Object {
	names := map[string]string{}
	for _, obj := range objects {
		names[obj.UID()] = "(that of " + obj.String() + ")"
	}
	result := make([]object.Object, len(objects))
	for i, obj := range objects {
		obj = obj.Unassigned()
		for _, leaf := range object.Leaves(nil, obj) {
			uid, isText := leaf.Value.(string)
			switch {
			case !isText || !strings.HasSuffix(strings.ToLower(leaf.Path[len(leaf.Path)-1].Key), "uid"):
			case names[uid] != "":
				obj = obj.With(leaf.Path, names[uid])
			case leaf.Path.HasPrefix(object.Keys("metadata", "ownerReferences")):
				obj = obj.Without(leaf.Path)
			}
		}
		result[i] = obj
	}
	slices.SortStableFunc(result, func(a, b object.Object) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.APIVersion(), b.APIVersion()))
	})
	return result
}
