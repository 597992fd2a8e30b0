package compare

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
)

// isSameDocument reports whether two values are strings that hold the same JSON or YAML.
func isSameDocument(a, b any) bool {
	first, second := Documents(a), Documents(b)
	return len(first) > 0 && slices.EqualFunc(first, second, sameContent)
}

// Documents returns the maps and lists that a string holds, or none if it holds anything else.
func Documents(value any) (parsed []any) {
	text, _ := value.(string)
	if !strings.ContainsAny(text, ":[{\n") {
		return nil
	}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var raw json.RawMessage
		var document any
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF):
			return parsed
		case err == nil && len(raw) == 0:
		case err != nil || raw[0] != '{' && raw[0] != '[' || kjson.Unmarshal(raw, &document) != nil:
			return nil
		default:
			parsed = append(parsed, document)
		}
	}
}

// sameContent lets a typed struct add its empty fields, and write null as {}. A key that goes is a loss, even if it
// is empty: `otlp: {}` turns something on.
func sameContent(before, after any) bool {
	const nothing = object.Null | object.EmptyCollection
	was, wasMap := before.(map[string]any)
	is, isMap := after.(map[string]any)
	items, wasList := before.([]any)
	others, isList := after.([]any)
	switch {
	case wasList && isList:
		return slices.EqualFunc(items, others, sameContent)
	case !wasMap || !isMap:
		return object.Equal(before, after) || object.IsEmpty(before, nothing) && object.IsEmpty(after, nothing)
	}
	for key, value := range was {
		if now, kept := is[key]; !kept || !sameContent(value, now) {
			return false
		}
	}
	for key, value := range is {
		if _, had := was[key]; !had && !object.IsEmpty(value, nothing) {
			return false
		}
	}
	return true
}
