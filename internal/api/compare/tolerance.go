package compare

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Tolerance says which differences between two forms of an object do not count.
type Tolerance struct {
	// Ignore covers what the user lets go.
	Ignore []object.Path
	// Renamed says where the new version keeps a field of the old one.
	Renamed []object.Rename
	// Schema is that of the object before. It tells an empty map, which holds nothing,
	// from an empty struct such as `selfSigned: {}`, which says something by being there.
	Schema *crd.Schema
	// Typed says that the server decodes the object into Go structs, as it does a built-in kind and any metadata.
	// Those drop zero values, and respell others.
	Typed bool
}

func inMetadata(path object.Path) bool { return path.HasPrefix(object.Keys("metadata")) }

// isEmpty reports a leaf that holds no data, so that a conversion may leave it out.
func (t Tolerance) isEmpty(leaf object.Leaf) bool {
	path, ways := leaf.Path, object.Null|object.EmptyList
	if len(path) <= 1 || inMetadata(path) || t.Schema.IsMap(path) {
		ways |= object.EmptyMap
	}
	// A label, another map entry or a list's item with an empty value is still there.
	if last := len(path) - 1; last >= 0 && !inMetadata(path) && path[last].Is == object.IsKey && !t.Schema.IsMap(path[:last]) {
		ways |= object.EmptyString
	}
	return object.IsEmpty(leaf.Value, ways)
}

// IsRespelled reports whether now is the leaf's value as Kubernetes' Go types write it. Code that decodes into
// a Duration, a Quantity or a Time returns "1m" as "1m0s", 0.5 as "500m", and every time in UTC.
func (t Tolerance) IsRespelled(leaf object.Leaf, now any) bool {
	before, isQuantity := quantityOf(leaf.Value)
	if t.Typed && slices.ContainsFunc(leaf.Path, holdsFreeText) {
		return false
	}
	if after, ok := quantityOf(now); t.Typed && isQuantity && ok && before.Cmp(after) == 0 {
		return true
	}
	canonical, isText := now.(string)
	if _, wasText := leaf.Value.(string); !isText || !wasText && t.Schema.TellsNumbersFromText(leaf.Path) {
		return false
	}
	text := fmt.Sprint(leaf.Value)
	if duration, err := time.ParseDuration(text); err == nil && duration.String() == canonical {
		return true
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UTC().Format(time.RFC3339Nano) == canonical
	}
	// With no unit on either side it may be a version or an id, where "1.0" is not "1" and "007" is not "7".
	// So may "1e3".
	hasUnit := strings.ContainsFunc(text+canonical, unicode.IsLetter) && !exponent.MatchString(text)
	return isQuantity && (hasUnit || text == canonical) && before.String() == canonical
}

// holdsFreeText reports a field of built-in kinds below which "1k" is not "1000".
func holdsFreeText(segment object.Segment) bool {
	return slices.Contains([]string{"labels", "annotations", "data", "env", "args"}, segment.Key)
}

var (
	// quantity bounds the exponent, as parsing 1e999999999 would take for ever.
	quantity = regexp.MustCompile(`^"?[-+]?[0-9.]{1,30}([A-Za-z]{0,2}|[eE][-+]?[0-9]{1,2})"?$`)
	exponent = regexp.MustCompile(`[eE][-+]?[0-9]`)
)

func quantityOf(value any) (parsed resource.Quantity, ok bool) {
	text := object.JSON(value)
	ok = quantity.Match(text) && parsed.UnmarshalJSON(text) == nil
	return parsed, ok
}
