package crd

import (
	"regexp"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/upgrade/upgrade/internal/api/object"
)

// This file says what a schema knows of one field.

// Declares reports whether the schema describes a path, and does not merely keep it.
func (s *Schema) Declares(path object.Path) bool {
	node, _ := s.at(path)
	return node != nil
}

// Pattern returns the path with "[]" for every index, and for every key of a map with free keys.
func (s *Schema) Pattern(path object.Path) object.Path {
	pattern := path.Pattern()
	for i := 1; i < len(path); i++ {
		if parent, _ := s.at(path[:i]); parent != nil && parent.AdditionalProperties != nil {
			if _, named := parent.Properties[path[i].Key]; !named {
				pattern[i] = object.Segment{Is: object.IsAny}
			}
		}
	}
	return pattern
}

// Enum returns the values that the schema allows at a path, if it lists them.
func (s *Schema) Enum(path object.Path) (values []any) {
	for _, choice := range s.Limits(path).Enum {
		values = append(values, choice.Object)
	}
	return values
}

// DefaultAt returns the default of the field at a path, or nil.
func (s *Schema) DefaultAt(path object.Path) any {
	if node, _ := s.at(path); node != nil {
		return node.Default.Object
	}
	return nil
}

// Requires reports whether the field at a path must be there if its parent is.
func (s *Schema) Requires(path object.Path) bool {
	parent, _ := s.at(path[:len(path)-1])
	return parent != nil && parent.ValueValidation != nil && slices.Contains(parent.ValueValidation.Required, path[len(path)-1].Key)
}

// IsScalar reports whether the schema has a string, a number or a boolean at a path.
func (s *Schema) IsScalar(path object.Path) bool {
	node, _ := s.at(path)
	return node != nil && (node.XIntOrString || node.Type != "" && node.Type != "object" && node.Type != "array")
}

// IsAtomicMap reports a map or a struct that has one owner as a whole. It knows an ownerReference even with no schema.
func (s *Schema) IsAtomicMap(path object.Path) bool {
	if len(path) == 3 && path[0].Key == "metadata" && path[1].Key == "ownerReferences" {
		return true
	}
	node, _ := s.at(path)
	return node != nil && node.XMapType != nil && *node.XMapType == "atomic"
}

// Others returns values that could stand in a leaf's place: the rest of an enum, or else the nearest of its own form.
// A string is changed at its end, and at its start. An amount also gets a larger one, for a conversion that rounds,
// and another unit.
func (s *Schema) Others(leaf object.Leaf) []any {
	if enum := s.Enum(leaf.Path); len(enum) > 1 {
		const most = 16
		others := slices.DeleteFunc(enum, func(value any) bool { return value == nil || object.Equal(value, leaf.Value) })
		return others[:min(len(others), most)]
	}
	const larger = 1024
	switch value := leaf.Value.(type) {
	case bool:
		return []any{!value}
	case int64:
		if last := value % 10; last == 9 || last < 0 && last > -9 {
			return []any{value - 1, value*2 + larger}
		}
		return []any{value + 1, value*2 + larger}
	case float64:
		return []any{value * 1.01, value*2 + larger}
	case string:
		isDigit := func(r rune) bool { return r >= '0' && r <= '9' }
		isPlain := func(r rune) bool { return isDigit(r) || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' }
		first, last := strings.IndexFunc(value, isPlain), strings.LastIndexFunc(value, isPlain)
		// What follows the last digit may be a unit, which has few spellings.
		if digit := strings.LastIndexFunc(value, isDigit); digit >= 0 && last-digit <= len("ms") {
			last = digit
		}
		if first < 0 {
			return []any{value + "x"}
		}
		others := slices.Compact([]any{nudged(value, last), nudged(value, first)})
		if isDigit(rune(value[0])) {
			others = append(others, "10"+value)
		}
		if match := withUnit.FindStringSubmatch(value); match != nil {
			others = append(others, match[1]+otherUnit[match[2]])
		}
		return others
	}
	return nil
}

var (
	withUnit  = regexp.MustCompile(`^([0-9.]+)(ms|[smh]|[KMGT]i)$`)
	otherUnit = map[string]string{"ms": "s", "s": "h", "m": "h", "h": "m", "Ki": "Gi", "Mi": "Gi", "Gi": "Ti", "Ti": "Gi"}
)

// nudged returns the text with the next letter or digit in one place.
func nudged(text string, at int) string {
	changed := []byte(text)
	if strings.ContainsRune("9zZ", rune(text[at])) {
		changed[at]--
	} else {
		changed[at]++
	}
	return string(changed)
}

// Limits returns what the schema asks of the value at a path. It is empty where that is nothing.
func (s *Schema) Limits(path object.Path) structural.ValueValidation {
	if node, _ := s.at(path); node != nil && node.ValueValidation != nil {
		return *node.ValueValidation
	}
	return structural.ValueValidation{}
}

// HasRules reports whether the schema has a CEL rule at a path, or above it.
func (s *Schema) HasRules(path object.Path) bool {
	for end := range len(path) + 1 {
		if node, _ := s.at(path[:end]); node != nil && len(node.XValidations) > 0 {
			return true
		}
	}
	return false
}
