package generate

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// node is one place in a schema. It checks only its own constraints, and trusts the values below it:
// objects are built from the leaves up, so that a large schema is not validated again at every level.
type node struct {
	schema  *structural.Structural
	limits  *structural.ValueValidation // never nil
	pattern string

	keys        []string
	fields      map[string]*node
	item, entry *node
	// fixed are the keys that an object needs besides those that its schema requires.
	fixed []string
	// name is the root's schema for metadata.name.
	name *node

	rules  *cel.Validator
	values validation.SchemaValidator
	others map[string][]any

	// uses counts the values made here, and kept how often each field was chosen over others.
	uses int
	kept map[string]int
}

func newRoot(schema *crd.Schema) *node {
	root := &structural.Structural{Generic: structural.Generic{Type: "object"}, Extensions: structural.Extensions{XPreserveUnknownFields: true}}
	if schema != nil {
		root = schema.Structural
	}
	n := newNode(nil, root, cel.NewValidator(root, true, celconfig.PerCallLimit))
	if metadata := n.fields["metadata"]; metadata != nil {
		n.name = metadata.fields["name"]
	}
	n.fixed = []string{"apiVersion", "kind", "metadata"}
	for _, key := range n.fixed {
		delete(n.fields, key)
	}
	n.keys = slices.Sorted(maps.Keys(n.fields))
	return n
}

func newNode(path object.Path, schema *structural.Structural, rules *cel.Validator) *node {
	n := &node{schema: schema, pattern: path.String(), kept: map[string]int{}, others: map[string][]any{}}
	n.limits = cmp.Or(schema.ValueValidation, &structural.ValueValidation{})
	if rules == nil {
		rules = &cel.Validator{}
	} else if len(schema.XValidations) > 0 {
		own := *rules
		own.Properties, own.Items, own.AdditionalProperties = nil, nil, nil
		n.rules = &own
	}
	n.keys, n.fields = slices.Sorted(maps.Keys(schema.Properties)), make(map[string]*node, len(schema.Properties))
	for key, property := range schema.Properties {
		var below *cel.Validator
		if found, ok := rules.Properties[key]; ok {
			below = &found
		}
		n.fields[key] = newNode(path.Key(key), &property, below)
	}
	if schema.Items != nil {
		n.item = newNode(path.Any(), schema.Items, rules.Items)
		n.item.fixed = append(n.item.fixed, schema.XListMapKeys...)
	}
	if extra := schema.AdditionalProperties; extra != nil && extra.Structural != nil {
		n.entry = newNode(path.Any(), extra.Structural, rules.AdditionalProperties)
	}
	if schema.XEmbeddedResource {
		n.fixed = []string{"apiVersion", "kind"}
	}
	return n
}

func (n *node) isLeaf() bool { return len(n.keys) == 0 && n.item == nil && n.entry == nil }

func (n *node) isFree() bool { return n.isLeaf() && n.schema.XPreserveUnknownFields }

func (n *node) requires(key string) bool {
	return slices.Contains(n.limits.Required, key) || slices.Contains(n.fixed, key)
}

// below returns the node of a key or an item. It is nil, like n may be, where the schema says nothing.
func (n *node) below(segment object.Segment) *node {
	switch {
	case n == nil:
		return nil
	case n.item != nil:
		return n.item
	case n.fields[segment.Key] != nil:
		return n.fields[segment.Key]
	}
	return n.entry
}

// allows reports whether the value passes this node's own constraints.
func (n *node) allows(value any) bool {
	limits := n.limits
	length, least, most := -1, limits.MinProperties, limits.MaxProperties
	switch value := value.(type) {
	case map[string]any:
		length = len(value)
		for _, key := range limits.Required {
			if _, has := value[key]; !has && (n.fields[key] == nil || n.fields[key].schema.Default.Object == nil) {
				return false
			}
		}
	case []any:
		length, least, most = len(value), limits.MinItems, limits.MaxItems
	}
	if length >= 0 && (length < number(least) || most != nil && length > number(most)) {
		return false
	}
	combined := len(limits.AllOf)+len(limits.AnyOf)+len(limits.OneOf) > 0 || limits.Not != nil
	if length >= 0 && (combined || n.rules != nil) {
		// The server fills in defaults before it validates.
		value = runtime.DeepCopyJSONValue(value)
		defaulting.Default(value, n.schema)
	}
	if combined || length < 0 && n.schema.ValueValidation != nil {
		if n.values == nil {
			n.values = validation.NewSchemaValidatorFromOpenAPI(n.schema.ToKubeOpenAPI())
		}
		if !n.values.Validate(value).IsValid() {
			return false
		}
	}
	if n.rules == nil {
		return true
	}
	errs, _ := n.rules.Validate(context.Background(), nil, n.schema, value, nil, celconfig.RuntimeCELCostBudget)
	return len(errs) == 0
}

// collide reports whether two items cannot be in this list together.
func (n *node) collide(a, b any) bool {
	first, _ := a.(map[string]any)
	second, _ := b.(map[string]any)
	if keys := n.schema.XListMapKeys; len(keys) > 0 {
		return !slices.ContainsFunc(keys, func(key string) bool { return !object.Equal(first[key], second[key]) })
	}
	return n.schema.XListType != nil && *n.schema.XListType == "set" && object.Equal(a, b)
}

// mentions reports whether any of the node's rules has the text.
func (n *node) mentions(text string) bool {
	return slices.ContainsFunc(n.schema.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		return strings.Contains(rule.Rule, text)
	})
}

var quoted = regexp.MustCompile(`'([^'\\]{1,63})'|"([^"\\]{1,63})"`)

// literals are the strings in the node's rules, which are often the very values that a rule wants.
func (n *node) literals() []any {
	var found []any
	for _, rule := range n.schema.XValidations {
		for _, match := range quoted.FindAllStringSubmatch(rule.Rule, -1) {
			if text := any(match[1] + match[2]); !slices.Contains(found, text) {
				found = append(found, text)
			}
		}
	}
	return found[:min(len(found), 8)]
}

// choices are the values that a field may take in place of its generated one, to satisfy this node's rules.
func (n *node) choices(key string) []any {
	if known, ok := n.others[key]; ok {
		return known
	}
	field := n.fields[key]
	values := field.enum()
	if len(values) == 0 && n.mentions(key) {
		switch field.schema.Type {
		case "string":
			values = n.literals()
		case "integer", "number":
			values = []any{int64(1), int64(100)}
		}
		if preset := field.schema.Default.Object; preset != nil {
			values = append(values, preset)
		}
		if field.schema.Type == "boolean" {
			values = append(values, false)
		}
	}
	n.others[key] = slices.DeleteFunc(values, func(value any) bool { return !field.allows(value) })
	return n.others[key]
}

func (n *node) enum() []any {
	var values []any
	for _, choice := range n.limits.Enum {
		if choice.Object != nil {
			values = append(values, choice.Object)
		}
	}
	return values
}

// visit calls see for each leaf of the schema at which the value has something.
func (n *node) visit(value any, see func(*node, any)) {
	if n == nil || value == nil {
		return
	}
	if n.isLeaf() {
		see(n, value)
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for key, below := range value {
			n.below(object.Segment{Key: key}).visit(below, see)
		}
	case []any:
		for _, item := range value {
			n.item.visit(item, see)
		}
	}
}

// leaves lists the leaves at and below the node.
func (n *node) leaves(found []*node) []*node {
	switch {
	case n == nil:
		return found
	case n.isLeaf():
		return append(found, n)
	}
	for _, key := range n.keys {
		found = n.fields[key].leaves(found)
	}
	return n.entry.leaves(n.item.leaves(found))
}

// at returns the node of a place below this one, or nil.
func (n *node) at(place object.Path) *node {
	for _, segment := range place {
		n = n.below(segment)
	}
	return n
}
