package verdict

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// That a result changes with a value does not show that it holds all of it: an int32 made from an int64 does so too.
// This file looks for the value itself, in the forms that conversions give it.

// A conversion may split a string, or join several, between words and at the joints within one.
var (
	betweenWords = regexp.MustCompile(`[\s,;]+`)
	withinWord   = regexp.MustCompile(`[:/@=.|_-]+`)
)

// parts splits a text. What a word starts or ends with, such as a minus sign, stays on its first or its last part.
func parts(text string) (found []string) {
	for _, word := range betweenWords.Split(strings.TrimSpace(text), -1) {
		start := 0
		for _, at := range withinWord.FindAllStringIndex(word, -1) {
			if at[0] > 0 && at[1] < len(word) {
				found, start = append(found, word[start:at[0]]), at[1]
			}
		}
		if word != "" {
			found = append(found, word[start:])
		}
	}
	return found
}

func numberOf(value any) (float64, bool) {
	number, err := strconv.ParseFloat(string(object.JSON(value)), 64)
	return number, err == nil
}

// traces are the leaves of a result that depend on some values.
type traces struct {
	texts   []string
	numbers map[float64]bool
	// units are the factors by which an amount may have been scaled.
	units []float64
	// whole has the texts, and left counts the parts that no value has been found in yet.
	whole map[string]bool
	left  map[string]int
	// rejoined has each text with spaces for its separators.
	rejoined map[string]bool
	// sequence has the parts in order, if they all stand in one string or one list.
	sequence []string
}

func tracesOf(leaves []object.Leaf) traces {
	t := traces{numbers: map[float64]bool{}, whole: map[string]bool{}, left: map[string]int{}, rejoined: map[string]bool{}}
	t.units = []float64{1, 60, 100, 3600, 86400, 1e3, 1e6, 1e9, 1 << 10, 1 << 20, 1 << 30}
	leaves = slices.SortedFunc(slices.Values(leaves), func(a, b object.Leaf) int { return a.Path.Compare(b.Path) })
	inOrder := true
	for _, leaf := range slices.CompactFunc(leaves, func(a, b object.Leaf) bool { return slices.Equal(a.Path, b.Path) }) {
		spelt := text(leaf.Value)
		if number, ok := numberOf(leaf.Value); ok {
			t.numbers[number] = true
		}
		t.texts, t.whole[spelt], t.sequence = append(t.texts, spelt), true, append(t.sequence, parts(spelt)...)
		found := parts(spelt)
		t.rejoined[strings.Join(found, " ")] = true
		for _, segment := range leaf.Path {
			found = append(found, parts(segment.Key)...)
		}
		for _, part := range found {
			t.left[part]++
		}
		inOrder = inOrder && slices.Equal(leaf.Path.Pattern(), leaves[0].Path.Pattern())
	}
	if !inOrder {
		t.sequence = nil
	}
	return t
}

// hold reports whether a string or a number is there: whole, in another unit or encoding, in parts, or parsed.
func (t traces) hold(leaf object.Leaf) bool {
	spelt := text(leaf.Value)
	if t.whole[spelt] || t.whole[base64.StdEncoding.EncodeToString([]byte(spelt))] || t.holdAmount(leaf.Value) {
		return true
	}
	if _, isText := leaf.Value.(string); !isText {
		inText := regexp.MustCompile(`(^|[^-0-9.])` + regexp.QuoteMeta(spelt) + `($|[^0-9.])`)
		return slices.ContainsFunc(t.texts, inText.MatchString)
	}
	if decoded, err := base64.StdEncoding.DecodeString(spelt); err == nil && t.whole[string(decoded)] || t.holdParts(parts(spelt)) {
		return true
	}
	if documents := compare.Documents(spelt); len(documents) > 0 && !slices.ContainsFunc(object.Leaves(nil, documents), func(inner object.Leaf) bool {
		return !object.IsEmpty(inner.Value, object.OmitEmpty) && !t.hold(inner)
	}) {
		return true
	}
	return slices.ContainsFunc(t.texts, func(now string) bool {
		return strings.Contains(now, spelt) || compare.Tolerance{}.IsRespelled(leaf, now)
	})
}

// holdParts takes each part once, so that one which is there twice must be found twice.
// One string with other separators is another string.
func (t traces) holdParts(wanted []string) bool {
	if len(wanted) > 1 && t.rejoined[strings.Join(wanted, " ")] {
		return false
	}
	rest := t.sequence
	for _, part := range wanted {
		if t.left[part]--; t.left[part] < 0 {
			return false
		}
		if at := slices.Index(rest, part); at >= 0 {
			rest = rest[at+1:]
		} else if slices.Contains(t.sequence, part) {
			return false
		}
	}
	return true
}

// isIn reports whether an amount is there in a unit. Above 2^53, two integers can be the same float.
func (t traces) isIn(unit float64, value any) bool {
	amount, ok := amountOf(value)
	has := func(scaled float64) bool {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(scaled, 'g', 15, 64), 64) // 0.07 * 100 is not quite 7.
		return t.numbers[scaled] || t.numbers[rounded]
	}
	return ok && max(amount, -amount) < 1<<53 && (has(amount*unit) || has(amount/unit))
}

// holdAmount looks for a number, a duration or a quantity in another unit of time or size.
func (t traces) holdAmount(value any) bool {
	if slices.ContainsFunc(t.units, func(unit float64) bool { return t.isIn(unit, value) }) {
		return true
	}
	amount, _ := amountOf(value)
	_, isNumber := numberOf(value)
	return isNumber && slices.ContainsFunc(t.texts, func(now string) bool {
		there, ok := amountOf(now)
		return ok && strings.ContainsAny(now, "hmsikKMG") && slices.Contains([]float64{there, there * 1e3, there / 60, there / 3600, there / 86400, there / (1 << 20), there / (1 << 30)}, amount)
	})
}

// amountOf gives a duration in seconds. "500m" is taken for 500 minutes, which is also 500 of something.
func amountOf(value any) (float64, bool) {
	spelt, isText := value.(string)
	if !isText {
		return numberOf(value)
	}
	if duration, err := time.ParseDuration(spelt); err == nil {
		return duration.Seconds(), true
	}
	var quantity resource.Quantity
	ok := !strings.ContainsAny(spelt, "eE") && quantity.UnmarshalJSON([]byte(strings.TrimSuffix(spelt, "%"))) == nil
	return quantity.AsApproximateFloat64(), ok
}

// holdsAll reports whether the result has the values of a group, in the leaves that depend on them, and anywhere
// the keys under which a user has put them.
func (p *prober) holdsAll(group []*suspect, gone []object.Leaf) bool {
	schema, found := p.Def.Schema(p.From), tracesOf(gone)
	if len(group) > 1 {
		// Among many values, one could pass for another in some unit.
		found.sequence, found.units = nil, slices.DeleteFunc(found.units, func(unit float64) bool {
			return slices.ContainsFunc(group, func(s *suspect) bool { return !found.isIn(unit, s.Value) })
		})
	}
	everything := ""
	return !slices.ContainsFunc(group, func(s *suspect) bool {
		for i, segment := range schema.Pattern(s.Path) {
			if key := s.Path[i]; segment.Is == object.IsAny && key.Is == object.IsKey && !found.whole[key.Key] {
				if everything == "" {
					everything = string(object.JSON(p.base))
				}
				if !strings.Contains(everything, strings.Trim(string(object.JSON(key.Key)), `"`)) {
					return true
				}
			}
		}
		// Each other value of these has been tried, and gave another result.
		_, isBool := s.Value.(bool)
		return !isBool && len(schema.Enum(s.Path)) == 0 && !object.IsEmpty(s.Value, object.OmitEmpty) && !found.hold(s.Leaf)
	})
}
