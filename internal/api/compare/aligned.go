package compare

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// aligned returns have with the items of its lists in the order of want's, wherever a field tells them apart.
func aligned(want, have any) any {
	switch have := have.(type) {
	case map[string]any:
		wanted, _ := want.(map[string]any)
		result := make(map[string]any, len(have))
		for key, value := range have {
			result[key] = aligned(wanted[key], value)
		}
		return result
	case []any:
		wanted, _ := want.([]any)
		result := slices.Clone(inOrderOf(wanted, have))
		for i := range min(len(wanted), len(result)) {
			result[i] = aligned(wanted[i], result[i])
		}
		return result
	}
	return have
}

// inOrderOf sorts have by the first field whose value leads from each wanted item to another one of have.
func inOrderOf(want, have []any) []any {
	if len(want) < 2 || len(want) != len(have) {
		return have
	}
	first, _ := want[0].(map[string]any)
	for _, key := range append([]string{"name"}, slices.Sorted(maps.Keys(first))...) {
		identity := func(item any) string {
			fields, _ := item.(map[string]any)
			return string(object.JSON(fields[key]))
		}
		left := map[string]any{}
		for _, item := range have {
			left[identity(item)] = item
		}
		var sorted []any
		for _, item := range want {
			if twin, found := left[identity(item)]; found {
				sorted = append(sorted, twin)
				delete(left, identity(item))
			}
		}
		if len(sorted) == len(want) {
			return sorted
		}
	}
	return have
}
