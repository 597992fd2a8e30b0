package compare

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// AsStored returns sent with each value that differs from before as the answer has it. It leaves out whatever else
// the server did, such as adding to other places or giving a list of maps another order.
func (t Tolerance) AsStored(before, sent, answer object.Object) object.Object {
	whole := func(obj object.Object) field { return field{map[string]any(obj), true} }
	stored, _ := t.asStored(nil, whole(before), whole(sent), whole(answer)).value.(map[string]any)
	return stored
}

func (t Tolerance) asStored(path object.Path, was, sent, have field) field {
	if was.present == sent.present && object.Equal(was.value, sent.value) {
		return sent
	}
	oldMap, wasMap := was.value.(map[string]any)
	newMap, isMap := sent.value.(map[string]any)
	oldList, wasList := was.value.([]any)
	newList, isList := sent.value.([]any)
	switch {
	case isMap && (wasMap || inMetadata(path)): // Metadata has no defaults, so all else there is admission's.
		stored := map[string]any{}
		for key := range object.Object(oldMap).Union(newMap) {
			if below := t.asStored(path.Key(key), was.key(key), sent.key(key), have.key(key)); below.present {
				stored[key] = below.value
			}
		}
		return field{stored, true}
	case wasList && isList && (have.present || len(newList) > 0):
		list, _ := have.value.([]any)
		keys := t.Schema.ListType(path).Keys
		stored, twins := slices.Clone(newList), object.Pair(newList, list, keys)
		for i, origin := range object.Pair(newList, oldList, keys) {
			var old field
			if origin.Is != object.Unpaired {
				old = field{oldList[origin.Index], true}
			}
			if twins[i].Is != object.Unpaired {
				stored[i] = t.asStored(path.Index(i), old, field{newList[i], true}, field{list[twins[i].Index], true}).value
			}
		}
		if sameItems := len(list) == len(stored) && object.Holds(list, stored); sameItems && object.IsSequence(t.Schema.ListType(path), stored) {
			return have // Its order is part of its value.
		}
		return field{stored, true}
	}
	return have
}
