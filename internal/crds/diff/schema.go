package diff

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// walk compares two schemas.
type walk struct {
	version, to string
	found       []Change
}

// InStatus reports a change to what only the operator writes.
func (c Change) InStatus() bool { return c.Path.HasPrefix(object.Keys("status")) }

func (w *walk) addf(code Code, impact Impact, path object.Path, holds, format string, args ...any) *Change {
	change := Change{Code: code, Impact: impact, Version: w.version, To: w.to, Path: path, holds: holds, Detail: fmt.Sprintf(format, args...)}
	if change.Path == nil {
		change.Path = object.Path{}
	}
	if change.InStatus() {
		change.Impact = max(impact-1, Harmless)
	}
	w.found = append(w.found, change)
	return &w.found[len(w.found)-1]
}

func shown(value any) string { return fault.Cut(string(object.Readable(value)), 120) }

func typeOf(node *structural.Structural) string {
	if node.XIntOrString {
		return "integer or string"
	}
	return node.Type
}

// holdsType is the jq that tests for each type.
var holdsType = map[string]string{
	"integer": `type == "number" and . == floor`, "integer or string": `type == "string" or (type == "number" and . == floor)`,
	"number": `type == "number"`, "string": `type == "string"`, "boolean": `type == "boolean"`, "array": `type == "array"`, "object": `type == "object"`,
}

func (w *walk) compare(path object.Path, old, next *structural.Structural) {
	before, after := typeOf(old), typeOf(next)
	isWider := after == "" || before == "integer" && after == "number" || next.XIntOrString && (before == "integer" || before == "string")
	switch {
	case before == after || isWider || len(path) == 0:
	case before == "":
		w.addf(FieldRetyped, Doubtful, path, holdsType[after], "it could be anything, and must be of the type %s", after)
	default:
		w.addf(FieldRetyped, Breaking, path, holdsType[after], "its type changes from %s to %s", before, after)
		return
	}
	if next.XEmbeddedResource && !old.XEmbeddedResource && len(path) > 0 {
		w.addf(FieldNarrowed, Breaking, path, `has("apiVersion") and has("kind")`, "it must be a whole object, with an apiVersion and a kind")
	}
	w.compareDefaults(path, old, next)
	w.compareMergeTypes(path, old, next)
	w.compareValues(path, old, next)
	w.compareFields(path, old, next)
	if old.Items != nil && next.Items != nil {
		w.compare(path.Any(), old.Items, next.Items)
	} else if before == "" && old.XPreserveUnknownFields && next.Items != nil {
		w.compare(path.Any(), anything(), next.Items)
	}
}

// anything stands for what a schema keeps without describing it.
func anything() *structural.Structural {
	return &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
}

func (w *walk) compareDefaults(path object.Path, old, next *structural.Structural) {
	switch before, after := old.Default.Object, next.Default.Object; {
	case object.Equal(before, after), isRespelled(before, after), isRespelled(after, before):
	case before == nil:
		w.addf(DefaultChanged, Doubtful, path, "", "it gets the default %s", shown(after))
	case after == nil:
		w.addf(DefaultChanged, Doubtful, path, "", "it loses the default %s", shown(before))
	default:
		w.addf(DefaultChanged, Breaking, path, "", "its default changes from %s to %s", shown(before), shown(after))
	}
}

func isRespelled(value, other any) bool {
	return value != nil && compare.Tolerance{}.IsRespelled(object.Leaf{Value: value}, other)
}

// mergeType says how server-side apply merges a list or a map.
func mergeType(node *structural.Structural) string {
	switch {
	case node.Type == "object":
		return ptr.Deref(node.XMapType, "granular")
	case len(node.XListMapKeys) > 0:
		return "a map by " + strings.Join(slices.Sorted(slices.Values(node.XListMapKeys)), " and ")
	}
	return ptr.Deref(node.XListType, "atomic")
}

func (w *walk) compareMergeTypes(path object.Path, old, next *structural.Structural) {
	if before, after := mergeType(old), mergeType(next); before != after && old.Type == next.Type {
		w.addf(MergeTypeChanged, Doubtful, path, "", "it was %s, and is %s", before, after)
	}
}

func limitsOf(node *structural.Structural) *structural.ValueValidation {
	return cmp.Or(node.ValueValidation, &structural.ValueValidation{})
}

func (w *walk) compareValues(path object.Path, old, next *structural.Structural) {
	before, after := limitsOf(old), limitsOf(next)
	w.compareEnums(path, before.Enum, after.Enum)
	w.compareBounds(path, before, after, next.Type)
	switch {
	case after.Pattern == "" || after.Pattern == before.Pattern:
	case before.Pattern == "":
		w.addf(FieldNarrowed, Breaking, path, matching(after.Pattern), "it must match %s", shown(after.Pattern))
	default:
		w.addf(RuleChanged, Doubtful, path, matching(after.Pattern), "it must match %s, and had to match %s", shown(after.Pattern), shown(before.Pattern))
	}
	if after.Format != before.Format && after.Format != "" && next.Type == "string" {
		w.addf(RuleChanged, Doubtful, path, "", "it must have the format %s", after.Format)
	}
	if after.MultipleOf != nil && !ptr.Equal(before.MultipleOf, after.MultipleOf) {
		w.addf(RuleChanged, Doubtful, path, "", "it must be a multiple of %v", *after.MultipleOf)
	}
	if old.Nullable && !next.Nullable {
		w.addf(RuleChanged, Doubtful, path, "", "a null is no longer kept")
	}
	combined := func(limits *structural.ValueValidation) []any {
		return []any{limits.AllOf, limits.AnyOf, limits.OneOf, limits.Not}
	}
	if !next.XIntOrString && !reflect.DeepEqual(combined(before), combined(after)) && (len(after.AllOf)+len(after.AnyOf)+len(after.OneOf) > 0 || after.Not != nil) {
		w.addf(RuleChanged, Doubtful, path, "", "its allOf, anyOf, oneOf or not changes")
	}
	var known []string
	for _, rule := range old.XValidations {
		known = append(known, strings.Join(strings.Fields(rule.Rule), " "))
	}
	for _, rule := range next.XValidations {
		if text := strings.Join(strings.Fields(rule.Rule), " "); !slices.Contains(known, text) {
			w.addf(RuleChanged, Doubtful, path, "", "it has the new rule %s", fault.Cut(text, 160))
		}
	}
}

func matching(pattern string) string {
	return `type != "string" or test(` + string(object.Readable(pattern)) + ")"
}

func (w *walk) compareEnums(path object.Path, old, next []structural.JSON) {
	var allowed, gone []string
	for _, value := range next {
		allowed = append(allowed, string(object.Readable(value.Object)))
	}
	for _, value := range old {
		if text := string(object.Readable(value.Object)); !slices.Contains(allowed, text) {
			gone = append(gone, text)
		}
	}
	holds := "IN(" + strings.Join(allowed, ", ") + ")"
	switch {
	case len(next) == 0:
	case len(old) == 0:
		w.addf(FieldNarrowed, Breaking, path, holds, "it must be one of %s", fault.Cut(strings.Join(allowed, ", "), 160))
	case len(gone) > 0:
		w.addf(FieldNarrowed, Breaking, path, holds, "it can no longer be %s", fault.Cut(strings.Join(gone, " or "), 160))
	}
}

// bound is a lower or an upper limit on a number, or on a length.
type bound struct {
	limit     *float64
	exclusive bool
}

func lengthBound(limit *int64) bound {
	if limit == nil {
		return bound{}
	}
	return bound{limit: new(float64(*limit))}
}

// tightens reports whether next allows less than b. sign is 1 for a lower bound, and -1 for an upper one.
func (b bound) tightens(next bound, sign float64, isInteger bool) bool {
	if next.limit == nil || b.limit == nil {
		return next.limit != nil
	}
	before, after := sign**b.limit, sign**next.limit
	if !isInteger {
		return after > before || after == before && next.exclusive && !b.exclusive
	}
	least := func(limit float64, exclusive bool) float64 {
		if exclusive {
			return math.Floor(limit) + 1
		}
		return math.Ceil(limit)
	}
	return least(after, next.exclusive) > least(before, b.exclusive)
}

func (w *walk) compareBounds(path object.Path, old, next *structural.ValueValidation, typeName string) {
	shortest, longest := cmp.Or(old.MinLength, new(int64(0))), old.MaxLength
	for i, value := range old.Enum { // An enum bounds the length by itself.
		text, _ := value.Object.(string)
		if length := int64(utf8.RuneCountInString(text)); i == 0 {
			shortest, longest = &length, &length
		} else {
			shortest, longest = new(min(*shortest, length)), new(max(*longest, length))
		}
	}
	shortest = new(max(*shortest, *cmp.Or(old.MinLength, shortest)))
	if old.MaxLength != nil {
		longest = new(min(*longest, *old.MaxLength))
	}
	none := new(int64(0))
	for _, c := range []struct {
		what, jqType, measure string
		old, next             [2]bound
	}{
		{"it", "number", ".", [2]bound{{old.Minimum, old.ExclusiveMinimum}, {old.Maximum, old.ExclusiveMaximum}},
			[2]bound{{next.Minimum, next.ExclusiveMinimum}, {next.Maximum, next.ExclusiveMaximum}}},
		{"its length", "string", "length", [2]bound{lengthBound(shortest), lengthBound(longest)}, [2]bound{lengthBound(next.MinLength), lengthBound(next.MaxLength)}},
		{"its length", "array", "length", [2]bound{lengthBound(cmp.Or(old.MinItems, none)), lengthBound(old.MaxItems)},
			[2]bound{lengthBound(next.MinItems), lengthBound(next.MaxItems)}},
		{"its number of keys", "object", "length", [2]bound{lengthBound(cmp.Or(old.MinProperties, none)), lengthBound(old.MaxProperties)},
			[2]bound{lengthBound(next.MinProperties), lengthBound(next.MaxProperties)}},
	} {
		for side, sign := range []float64{1, -1} {
			if now := c.next[side]; c.old[side].tightens(now, sign, typeName != "number") {
				relation := []string{">", "<"}[side] + map[bool]string{false: "="}[now.exclusive]
				words := map[string]string{">=": "at least", ">": "over", "<=": "at most", "<": "under"}[relation]
				w.addf(FieldNarrowed, Breaking, path, fmt.Sprintf("type != %q or %s %s %s", c.jqType, c.measure, relation, shown(*now.limit)),
					"%s must be %s %s", c.what, words, shown(*now.limit))
			}
		}
	}
}

// unnamed returns the schema of the keys that a map does not name, and whether it keeps any.
func unnamed(node *structural.Structural) (*structural.Structural, bool) {
	if node.AdditionalProperties != nil {
		return node.AdditionalProperties.Structural, true
	}
	return nil, node.XPreserveUnknownFields
}

func (w *walk) compareFields(path object.Path, old, next *structural.Structural) {
	oldEntry, wasOpen := unnamed(old)
	nextEntry, isOpen := unnamed(next)
	switch {
	case oldEntry != nil && nextEntry != nil:
		w.compare(path.Any(), oldEntry, nextEntry)
	case wasOpen && !isOpen && next.Type == "object":
		known := object.Readable(append([]string{}, slices.Sorted(maps.Keys(next.Properties))...))
		w.addf(FieldNarrowed, Breaking, path, fmt.Sprintf("keys - %s == []", known), "keys that the schema does not name are no longer kept")
	case wasOpen && nextEntry != nil:
		w.compare(path.Any(), anything(), nextEntry)
	}
	renamed := guessRenames(old, next)
	for _, key := range slices.Sorted(maps.Keys(old.Properties)) {
		before := old.Properties[key]
		switch after, named := next.Properties[key]; {
		case named:
			w.compare(path.Key(key), &before, &after)
		case (len(path) == 0 || next.XEmbeddedResource) && isResourceKey(key):
		case nextEntry != nil:
			w.compare(path.Key(key), &before, nextEntry)
		case renamed[key] != "":
			w.addf(FieldRemoved, Breaking, path.Key(key), "", "it is removed, and may now be %s", path.Key(renamed[key])).renamedTo = path.Key(renamed[key])
		case !isOpen:
			isDefault := ""
			if before.Default.Object != nil {
				isDefault = ". == " + string(object.Readable(before.Default.Object))
			}
			w.addf(FieldRemoved, Breaking, path.Key(key), isDefault, "it is removed")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(next.Properties)) {
		after := next.Properties[key]
		switch _, had := old.Properties[key]; {
		case had, (len(path) == 0 || next.XEmbeddedResource) && isResourceKey(key):
		case wasOpen:
			w.compare(path.Key(key), cmp.Or(oldEntry, anything()), &after)
		case after.Default.Object != nil:
			w.addf(DefaultChanged, Harmless, path.Key(key), "", "it is new, with the default %s", shown(after.Default.Object))
		}
	}
	for _, key := range limitsOf(next).Required {
		wasSet := slices.Contains(limitsOf(old).Required, key) || slices.ContainsFunc(limitsOf(old).Required, func(was string) bool { return renamed[was] == key })
		if !wasSet && next.Properties[key].Default.Object == nil && (len(path) > 0 || !isResourceKey(key)) {
			has := "has(" + string(object.Readable(key)) + ")"
			for was, is := range renamed {
				if is == key {
					has += " or has(" + string(object.Readable(was)) + ")"
				}
			}
			w.addf(FieldRequired, Breaking, path.Key(key), has, "it is now required")
		}
	}
}

func isResourceKey(key string) bool { return key == "apiVersion" || key == "kind" || key == "metadata" }

// guessRenames pairs a field that goes with one that comes, if each has just one such partner: the same schema,
// and the same description or nearly the same name.
func guessRenames(old, next *structural.Structural) map[string]string {
	partners, taken := map[string][]string{}, map[string]int{}
	for gone, before := range old.Properties {
		for come, after := range next.Properties {
			_, stays := next.Properties[gone]
			if _, had := old.Properties[come]; !stays && !had && isSameField(gone, come, before, after) {
				partners[gone] = append(partners[gone], come)
				taken[come]++
			}
		}
	}
	renamed := map[string]string{}
	for gone, list := range partners {
		if len(list) == 1 && taken[list[0]] == 1 {
			renamed[gone] = list[0]
		}
	}
	return renamed
}

func isSameField(oldName, name string, old, next structural.Structural) bool {
	plain := func(text, name string) string {
		return strings.ReplaceAll(strings.ToLower(text), strings.ToLower(name), "")
	}
	letters := strings.NewReplacer("_", "", "-", "")
	isAlike := strings.EqualFold(letters.Replace(oldName), letters.Replace(name)) ||
		old.Description != "" && (old.Description == next.Description || plain(old.Description, oldName) == plain(next.Description, name))
	old.Description, next.Description = "", ""
	return isAlike && reflect.DeepEqual(old, next)
}
