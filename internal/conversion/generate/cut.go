package generate

import (
	"maps"
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Pattern returns the path with "[]" for every index, and for every key of a map with free keys.
func (g *Generator) Pattern(path object.Path) object.Path {
	pattern, n := path.Pattern(), g.root
	for i, segment := range path {
		if n != nil && n.entry != nil && n.fields[segment.Key] == nil && (i > 0 || segment.Key != "metadata") {
			pattern[i] = object.Segment{Is: object.IsAny}
		}
		n = n.below(segment)
	}
	return pattern
}

// Places lists the leaves of an object that Keep can leave out: all but apiVersion, kind and metadata.
func Places(obj object.Object) []object.Path {
	var paths []object.Path
	for _, leaf := range object.Leaves(nil, obj) {
		if len(leaf.Path) > 0 && !slices.Contains([]string{"apiVersion", "kind", "metadata"}, leaf.Path[0].Key) {
			paths = append(paths, leaf.Path)
		}
	}
	return paths
}

// Keep cuts an object down to the given places and whatever the schema then needs to allow it.
// It keeps a spec, however empty, as few webhooks expect an object without one. Items of lists may move up.
func (g *Generator) Keep(obj object.Object, places []object.Path) object.Object {
	kept, _ := g.root.keep(map[string]any(obj), append(slices.Clip(places), object.Keys("spec"))).(map[string]any)
	if metadata, ok := obj["metadata"]; ok {
		kept["metadata"] = metadata
	}
	return kept
}

// Switches cuts an object down to some of its booleans at a time, so that for any two there is a part with the first
// and not the second. While all are true, a conversion that mixes two up loses nothing.
func (g *Generator) Switches(obj object.Object) []object.Object {
	var booleans []object.Path
	seen := map[string]bool{}
	for _, place := range Places(obj) {
		if value, _ := obj.Get(place); value == true && !seen[g.Pattern(place).String()] {
			seen[g.Pattern(place).String()], booleans = true, append(booleans, place)
		}
	}
	var parts []object.Object
	for bit := 1; bit < len(booleans); bit *= 2 {
		sides := map[bool][]object.Path{}
		for i, place := range booleans {
			sides[i&bit == 0] = append(sides[i&bit == 0], place)
		}
		parts = append(parts, g.Keep(obj, sides[true]), g.Keep(obj, sides[false]))
	}
	return parts
}

func (n *node) keep(value any, places []object.Path) any {
	wanted := map[object.Segment][]object.Path{}
	for _, place := range places {
		if len(place) > 0 {
			wanted[place[0]] = append(wanted[place[0]], place[1:])
		}
	}
	switch value := value.(type) {
	case map[string]any:
		return n.keepFields(value, wanted)
	case []any:
		var chosen []int
		for i := range value {
			if wanted[object.Segment{Index: i, Is: object.IsIndex}] != nil {
				chosen = append(chosen, i)
			}
		}
		for i := 0; n != nil && i < len(value) && len(chosen) < max(number(n.limits.MinItems), 1); i++ {
			if !slices.Contains(chosen, i) {
				chosen = append(chosen, i)
			}
		}
		slices.Sort(chosen)
		items := make([]any, len(chosen))
		for at, i := range chosen {
			segment := object.Segment{Index: i, Is: object.IsIndex}
			items[at] = n.below(segment).keep(value[i], wanted[segment])
		}
		if n == nil || n.allows(items) {
			return items
		}
	}
	return value
}

func (n *node) keepFields(fields map[string]any, wanted map[object.Segment][]object.Path) map[string]any {
	kept := map[string]any{}
	add := func(key string) {
		segment := object.Segment{Key: key}
		kept[key] = n.below(segment).keep(fields[key], wanted[segment])
	}
	var others []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case n != nil && slices.Contains(n.fixed, key):
			kept[key] = fields[key]
		case wanted[object.Segment{Key: key}] != nil || n != nil && n.requires(key):
			add(key)
		default:
			others = append(others, key)
		}
	}
	if n == nil || n.allows(kept) {
		return kept
	}
	// A rule wants more. One more field is usually enough, and the whole value is known to pass.
	for _, key := range others {
		if add(key); n.allows(kept) {
			return kept
		}
		delete(kept, key)
	}
	return fields
}

// Retyped returns copies of the object in which the string at a place is a duration, a number, a time or
// an address, as far as the schema allows. A webhook may parse what the schema calls a plain string.
func (g *Generator) Retyped(obj object.Object, place object.Path) []object.Object {
	n := g.root.at(place)
	if n == nil || n.schema.Type != "string" {
		return nil
	}
	var others []object.Object
	for _, value := range g.typed() {
		if n.allows(value) {
			others = append(others, obj.With(place, value))
		}
	}
	return others
}

// PrunedMetadata lists the places of embedded metadata whose schema keeps no labels, which is how
// controller-gen writes an ObjectMeta unless it is given generateEmbeddedObjectMeta.
func PrunedMetadata(schema *crd.Schema) []object.Path {
	if schema == nil {
		return nil
	}
	return prunedMetadata(nil, schema.Structural)
}

func prunedMetadata(path object.Path, schema *structural.Structural) []object.Path {
	var found []object.Path
	for _, key := range slices.Sorted(maps.Keys(schema.Properties)) {
		below := schema.Properties[key]
		if key == "metadata" && len(path) > 0 && !schema.XEmbeddedResource && below.Type == "object" &&
			len(below.Properties) == 0 && below.AdditionalProperties == nil && !below.XPreserveUnknownFields {
			found = append(found, path.Key(key))
		}
		found = append(found, prunedMetadata(path.Key(key), &below)...)
	}
	if schema.Items != nil {
		found = append(found, prunedMetadata(path.Any(), schema.Items)...)
	}
	if extra := schema.AdditionalProperties; extra != nil && extra.Structural != nil {
		found = append(found, prunedMetadata(path.Any(), extra.Structural)...)
	}
	return found
}

// IsOptional reports whether a place is a field that its parent's schema does not require.
func (g *Generator) IsOptional(place object.Path) bool {
	last := len(place) - 1
	parent := g.root.at(place[:last])
	return place[last].Is == object.IsKey && (parent == nil || !parent.requires(place[last].Key))
}
