package crd

import (
	"maps"
	"math"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Schema is the schema of one version. A nil Schema keeps and allows everything.
type Schema struct {
	Structural *structural.Structural
	values     func() validation.SchemaValidator
	rules      func() *cel.Validator
}

func newSchema(external *apiextensionsv1.JSONSchemaProps) *Schema {
	var props apiextensions.JSONSchemaProps
	if external == nil || apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &props, nil) != nil {
		return nil
	}
	root, err := structural.NewStructural(&props)
	if err != nil {
		return nil // The server accepts such a schema only for a CRD that prunes nothing.
	}
	return &Schema{
		Structural: root,
		values: sync.OnceValue(func() validation.SchemaValidator {
			// The server's own constructor drops the formats that it does not know. It takes any structural schema.
			validator, _, _ := validation.NewSchemaValidator(&props)
			return validator
		}),
		rules: sync.OnceValue(func() *cel.Validator { return cel.NewValidator(root, true, celconfig.PerCallLimit) }),
	}
}

// rework changes a deep copy of the object. Metadata is shared, as no schema acts on it.
func (s *Schema) rework(obj object.Object, change func(map[string]any)) object.Object {
	if s == nil {
		return obj
	}
	content := runtime.DeepCopyJSON(obj.Without(object.Keys("metadata")))
	change(content)
	if metadata, ok := obj["metadata"]; ok {
		content["metadata"] = metadata
	}
	return content
}

// Prune returns the object without the fields that the schema lacks, as the server would keep it.
func (s *Schema) Prune(obj object.Object) object.Object {
	return s.rework(obj, func(content map[string]any) {
		pruning.Prune(content, s.Structural, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(content, s.Structural)
		// The metadata of an embedded resource keeps only what ObjectMeta has. Told to drop the rest, this cannot fail.
		_ = objectmeta.Coerce(nil, content, s.Structural, false, true)
	})
}

// Default returns the object with the schema's defaults filled in.
func (s *Schema) Default(obj object.Object) object.Object {
	return s.rework(obj, func(content map[string]any) { defaulting.Default(content, s.Structural) })
}

// Has reports whether the schema keeps something at a path or a pattern.
func (s *Schema) Has(path object.Path) bool {
	_, kept := s.at(path)
	return kept
}

// IsMap reports whether the schema has a map with free keys at a path.
func (s *Schema) IsMap(path object.Path) bool {
	node, _ := s.at(path)
	return node != nil && node.AdditionalProperties != nil
}

// ListType is an object.ListTypes. It knows the lists of metadata even with no schema.
func (s *Schema) ListType(path object.Path) object.ListType {
	if len(path) == 2 && path[0].Key == "metadata" {
		keys := map[string][]string{"ownerReferences": {"uid"}, "managedFields": {"manager", "operation", "subresource", "apiVersion"}}
		return object.ListType{Keys: keys[path[1].Key], Unordered: true}
	}
	node, _ := s.at(path)
	if node == nil || node.XListType == nil {
		return object.ListType{}
	}
	return object.ListType{Keys: node.XListMapKeys, Unordered: *node.XListType != "atomic"}
}

// TellsNumbersFromText reports an integer or string that is no quantity, where "80" is a name and 80 is not.
func (s *Schema) TellsNumbersFromText(path object.Path) bool {
	node, _ := s.at(path)
	return node != nil && node.XIntOrString && (node.ValueValidation == nil || node.ValueValidation.Pattern == "")
}

// at returns the node for a path. It is nil where the path is kept without one.
func (s *Schema) at(path object.Path) (node *structural.Structural, kept bool) {
	if s == nil {
		return nil, true
	}
	node = s.Structural
	for i, segment := range path {
		property, named := node.Properties[segment.Key]
		switch {
		case (i == 0 || node.XEmbeddedResource) && isResourceKey(segment.Key):
			return nil, true
		case segment.Is != object.IsKey && node.Items != nil:
			node = node.Items
		case segment.Is == object.IsKey && named:
			node = &property
		case node.AdditionalProperties != nil && node.AdditionalProperties.Structural != nil:
			node = node.AdditionalProperties.Structural
		default:
			return nil, node.XPreserveUnknownFields || node.AdditionalProperties != nil ||
				segment.Is == object.IsAny && len(node.Properties) > 0
		}
	}
	return node, true
}

func isResourceKey(key string) bool { return key == "metadata" || key == "apiVersion" || key == "kind" }

// Untrackable reports whether the server may be unable to track who owns the object's fields,
// for a value of the wrong type or a repeated list key.
func (s *Schema) Untrackable(obj object.Object) bool {
	return s != nil && (s.Mistyped(obj) != nil || len(listtype.ValidateListSetsAndMaps(nil, s.Structural, obj)) > 0)
}

// Mistyped returns the first place where the object's value has another type than the schema's, or nil.
// Since 1.30 the server lets such an old value pass, but erases the object's managedFields as it does.
func (s *Schema) Mistyped(obj object.Object) object.Path {
	return s.firstMistyped(obj, func(object.Path, any) bool { return true })
}

// MistypedMap is Mistyped for the values that are or hold a map. The server prunes all keys of those as it reads them,
// so that nobody sees what is stored. It passes over the ignored paths.
func (s *Schema) MistypedMap(obj object.Object, ignore ...object.Path) object.Path {
	return s.firstMistyped(obj, func(path object.Path, value any) bool { return holdsMap(value) && !path.Under(ignore) })
}

func (s *Schema) firstMistyped(obj object.Object, counts func(object.Path, any) bool) object.Path {
	if s == nil {
		return nil
	}
	// Every write comes here. The walk ends at its first find, so all its paths can share one array.
	const usualDepth = 16
	return mistyped(s.Structural, make(object.Path, 0, usualDepth), map[string]any(obj.Without(object.Keys("metadata"))), counts)
}

// UntypeFirst is the way to convert a value that no edit can reach under its new type.
const UntypeFirst = "First apply the CRD with no type and `x-kubernetes-preserve-unknown-fields: true` for that field, " +
	"then convert the value with an edit, and then give the field its new type"

func holdsMap(value any) bool {
	_, isMap := value.(map[string]any)
	items, _ := value.([]any)
	return isMap || slices.ContainsFunc(items, holdsMap)
}

func mistyped(node *structural.Structural, at object.Path, value any, counts func(object.Path, any) bool) object.Path {
	fits := func(types ...string) bool {
		if node.XIntOrString {
			return slices.Contains(types, "integer") || slices.Contains(types, "string")
		}
		return node.Type == "" || slices.Contains(types, node.Type)
	}
	ok := true
	switch value := value.(type) {
	case map[string]any:
		ok = fits("object")
		for key, below := range value {
			var child *structural.Structural
			if property, named := node.Properties[key]; named {
				child = &property
			} else if node.AdditionalProperties != nil {
				child = node.AdditionalProperties.Structural
			}
			if child == nil {
				continue
			}
			if path := mistyped(child, append(at, object.Segment{Key: key}), below, counts); path != nil {
				return path
			}
		}
	case []any:
		ok = fits("array")
		for i := 0; i < len(value) && node.Items != nil; i++ {
			if path := mistyped(node.Items, append(at, object.Segment{Index: i, Is: object.IsIndex}), value[i], counts); path != nil {
				return path
			}
		}
	case string:
		ok = fits("string")
	case bool:
		ok = fits("boolean")
	case int64:
		ok = fits("integer", "number")
	case float64:
		ok = fits("number") || value == math.Trunc(value) && fits("integer")
	}
	if ok || !counts(at, value) {
		return nil
	}
	return at
}

// Dropped returns the patterns at which this schema can hold something that next would prune,
// or that has another type there.
func (s *Schema) Dropped(next *Schema) []object.Path {
	switch {
	case next == nil:
		return nil
	case s == nil:
		return []object.Path{object.Path{}.Any()}
	}
	return dropped(nil, s.Structural, next.Structural)
}

// free stands for content that a schema keeps without describing it.
func free() *structural.Structural {
	return &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
}

// below returns the schema of a key of a map, or nil if it is pruned. The key "" stands for any that is not named.
func below(node *structural.Structural, key string) *structural.Structural {
	property, named := node.Properties[key]
	switch {
	case node.XEmbeddedResource && key == "metadata":
		return free()
	case node.XEmbeddedResource && isResourceKey(key):
		return &structural.Structural{Generic: structural.Generic{Type: "string"}}
	case named:
		return &property
	case node.AdditionalProperties != nil && node.AdditionalProperties.Structural != nil:
		return node.AdditionalProperties.Structural
	case node.AdditionalProperties != nil: // `additionalProperties: true` keeps the key, and prunes the maps below it.
		return &structural.Structural{}
	case node.XPreserveUnknownFields:
		return free()
	}
	return nil
}

// keepsAll reports whether nothing at or below a node is pruned.
func keepsAll(node *structural.Structural) bool {
	for _, property := range node.Properties {
		if !keepsAll(&property) {
			return false
		}
	}
	return node.XPreserveUnknownFields && !node.XEmbeddedResource && node.AdditionalProperties == nil && (node.Items == nil || keepsAll(node.Items))
}

func dropped(path object.Path, from, to *structural.Structural) []object.Path {
	switch {
	case from == nil:
		return nil
	case to == nil, to.Type != "" && from.Type != to.Type && (from.Type != "integer" || to.Type != "number"):
		return []object.Path{path}
	case to.Type == "" && keepsAll(to):
		return nil
	}
	var paths []object.Path
	if len(path) > 0 && to.XEmbeddedResource && !from.XEmbeddedResource && below(from, "metadata") != nil {
		paths = append(paths, path.Key("metadata"))
	}
	keys := slices.Collect(maps.Keys(from.Properties))
	if from.XEmbeddedResource {
		keys = append(keys, "apiVersion", "kind", "metadata")
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if len(path) > 0 || !isResourceKey(key) {
			paths = append(paths, dropped(path.Key(key), below(from, key), below(to, key))...)
		}
	}
	if from.Items != nil {
		paths = append(paths, dropped(path.Any(), from.Items, to.Items)...)
	}
	// A key that from does not name may be one that to names, or any other.
	unnamed := below(from, "")
	if unnamed == nil {
		return paths
	}
	if other := dropped(path.Any(), unnamed, below(to, "")); len(other) > 0 {
		return append(paths, other...)
	}
	for key := range to.Properties {
		target := below(to, key)
		if slices.Contains(keys, key) || len(path) == 0 && isResourceKey(key) || unnamed.XPreserveUnknownFields && keepsAll(target) {
			continue
		}
		if len(dropped(path.Any(), unnamed, target)) > 0 {
			return append(paths, path.Any())
		}
	}
	return paths
}
