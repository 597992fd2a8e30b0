package compare

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Differing lists the places that keep two objects from being the same. It is strict: what only one has counts,
// and so do status, spelling and the order of every list. Only a list or a map that is empty is as good as none.
func Differing(a, b object.Object) []object.Leaf {
	var places []object.Leaf
	for _, change := range object.Diff(Written(a), Written(b)) {
		ways := object.Null | object.EmptyList
		if len(change.Path) == 1 || slices.Equal(change.Path, Labels) || slices.Equal(change.Path, Annotations) {
			ways |= object.EmptyMap
		}
		if !object.IsEmpty(change.Old, ways) || !object.IsEmpty(change.New, ways) {
			places = append(places, object.Leaf{Path: change.Path, Value: change.Old})
		}
	}
	return places
}
