package write

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// errMismatch says that the server's copy has the resourceVersion of the one read, but other content:
// the two came from conversions that differ.
var errMismatch = errors.New("the server converted the object differently than before")

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// jsonPatch makes a patch that applies only to base. A JSON patch cannot create an object, as an apply can.
// With exact, it also fails unless the server's copy has base's very content, but for the loose places.
func jsonPatch(base kube.Item, changes []object.Change, exact bool, loose ...object.Path) []byte {
	var operations []operation
	if exact {
		operations = tests(nil, base.Raw, map[string]any(base.Object), loose)
	}
	operations = append(operations, operation{"replace", "/metadata/resourceVersion", object.JSON(base.ResourceVersion())})
	for _, change := range changes {
		switch {
		case change.Removed:
			operations = append(operations, operation{Op: "remove", Path: change.Path.Pointer()})
		case change.Added:
			operations = append(operations, operation{"add", change.Path.Pointer(), object.JSON(change.New)})
		default:
			operations = append(operations, operation{"replace", change.Path.Pointer(), object.JSON(change.New)})
		}
	}
	return object.JSON(operations)
}

// tests checks a value against the server's own bytes, since the server compares scalars by their spelling.
// A null in a list crashes that comparison, so the parts around one are tested instead.
func tests(path object.Path, raw json.RawMessage, value any, loose []object.Path) []operation {
	if value == nil || path.Under(loose) {
		return nil
	}
	leadsToLoose := slices.ContainsFunc(loose, func(place object.Path) bool { return len(place) > len(path) && path.HasPrefix(place[:len(path)]) })
	if !leadsToLoose && (!bytes.Contains(raw, []byte("null")) || !hasNullItem(value)) {
		return []operation{{"test", path.Pointer(), raw}}
	}
	var operations []operation
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	if content, ok := value.(map[string]any); ok && json.Unmarshal(raw, &fields) == nil {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			operations = append(operations, tests(path.Key(key), fields[key], content[key], loose)...)
		}
	} else if list, ok := value.([]any); ok && json.Unmarshal(raw, &items) == nil {
		for i := range items {
			operations = append(operations, tests(path.Index(i), items[i], list[i], loose)...)
		}
	}
	return operations
}

func hasNullItem(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, below := range value {
			if hasNullItem(below) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return item == nil || hasNullItem(item) })
	}
	return false
}

// maxOperations is below the 10,000 that the server takes in one patch.
const maxOperations = 5000

// patch writes the difference between base and after.
func (w *Writer) patch(ctx context.Context, base kube.Item, after object.Object, exact bool, options kube.Write) (kube.Item, error) {
	changes, loose := object.Diff(base.Object, after), w.variation.Loose()
	if slices.ContainsFunc(changes, func(change object.Change) bool { return change.Path.Under(loose) }) {
		changes = object.DiffFields(base.Object, after) // An index may stand for another item in the server's copy.
	}
	if len(changes) > maxOperations {
		changes = topLevel(base.Object, after)
	}
	answer, err := w.env.Client.Patch(ctx, w.Resource, base.Object, types.JSONPatchType, jsonPatch(base, changes, exact, loose...), options)
	err = w.env.Client.Explain(ctx, w.Resource, base.Object, err)
	if errors.Is(err, kube.ErrConflict) || errors.Is(err, kube.ErrGone) {
		return answer, err
	}
	// An operation that fails gives only the generic message of 422. On an unchanged object, that is a test.
	if exact && kube.Code(err) == http.StatusUnprocessableEntity && kube.Says(err, "error in our request", "testing value") {
		return answer, errMismatch
	}
	return answer, err
}

func topLevel(before, after object.Object) []object.Change {
	var changes []object.Change
	for key := range before.Union(after) {
		was, had := before[key]
		if is, has := after[key]; had != has || !object.Equal(was, is) {
			changes = append(changes, object.Change{Path: object.Keys(key), New: is, Added: !had, Removed: !has})
		}
	}
	return changes
}
