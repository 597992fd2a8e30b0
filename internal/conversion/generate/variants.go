package generate

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// This file makes, from filled objects, those that show what a filled one cannot.

// Choices returns a small object for each value of an enum, first for those that the objects lack. A rule may allow
// a value only while some other field is unset, and a webhook may expect that field.
func (g *Generator) Choices(objects []object.Object) (choices []object.Object) {
	const most, triesEach = 200, 4
	filled, chosen, tried := map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, obj := range objects {
		g.Mark(filled, obj)
	}
	for _, seen := range []map[string]bool{filled, chosen} {
		for _, obj := range objects {
			for _, place := range Places(obj) {
				n := g.root.at(place)
				if n == nil {
					continue
				}
				for _, value := range n.unseen(seen) {
					if tried[n.withValue(value)]++; len(choices) == most || tried[n.withValue(value)] > triesEach {
						continue
					}
					if choice := g.Keep(obj.With(place, value), []object.Path{place}); g.root.allowsWhole(map[string]any(choice)) {
						g.Mark(filled, choice)
						g.Mark(chosen, choice)
						choices = append(choices, choice)
					}
				}
			}
		}
	}
	return choices
}

// allowsWhole reports whether a value passes the constraints of this node and of all below it.
func (n *node) allowsWhole(value any) bool {
	if n == nil {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		for key, below := range value {
			if !n.below(object.Segment{Key: key}).allowsWhole(below) {
				return false
			}
		}
	case []any:
		if slices.ContainsFunc(value, func(item any) bool { return !n.item.allowsWhole(item) }) {
			return false
		}
	}
	return n.allows(value)
}

var (
	wholeSeconds = regexp.MustCompile(`^[0-9]+s$`)
	madeUpWord   = regexp.MustCompile(`^[a-z]{2}[0-9]+$`)
)

// Awkward returns objects with the values that the other version's Go types may not hold.
func (g *Generator) Awkward(objects []object.Object) []object.Object {
	return slices.Concat(g.varied(objects, finer), g.varied(objects, extreme), g.varied(objects, zero))
}

// finer gives a duration or a quantity a fraction, which a count of seconds or of cores cannot hold, a word
// a capital letter, and a number an odd last digit.
func finer(n *node, value any) any {
	text, _ := value.(string)
	number, isInteger := value.(int64)
	switch {
	case wholeSeconds.MatchString(text):
		return "1500ms"
	case n.schema.XIntOrString && n.limits.Pattern != "":
		return "1500m"
	case madeUpWord.MatchString(text) && n.limits.Format == "":
		return strings.ToUpper(text[:1]) + text[1:]
	case isInteger:
		return number | 1
	}
	return nil
}

func extreme(n *node, value any) any {
	if _, isInteger := value.(int64); isInteger && n.limits.Maximum != nil && math.Abs(*n.limits.Maximum) < 1<<53 {
		return int64(*n.limits.Maximum)
	}
	return nil
}

func zero(_ *node, value any) any {
	switch value.(type) {
	case bool:
		return false
	case int64:
		return int64(0)
	}
	return nil
}

// varied returns objects that between them have, in each field that allows it, what other gives for its value.
func (g *Generator) varied(objects []object.Object, other func(*node, any) any) (varied []object.Object) {
	seen := map[*node]bool{}
	for _, obj := range objects {
		var places []object.Path
		for _, place := range Places(obj) {
			n := g.root.at(place)
			if n == nil || seen[n] || len(n.limits.Enum) > 0 {
				continue
			}
			value, _ := obj.Get(place)
			if value = other(n, value); value == nil {
				continue
			}
			if seen[n] = true; n.allows(value) {
				obj, places = obj.With(place, value), append(places, place)
			}
		}
		varied = append(varied, g.allowedParts(obj, places)...)
	}
	return varied
}

// allowedParts cuts an object down to some places or, where a rule forbids that, to fewer of them at a time.
func (g *Generator) allowedParts(obj object.Object, places []object.Path) (parts []object.Object) {
	const tries = 16
	queue := [][]object.Path{places}
	for i := 0; i < min(len(queue), tries) && len(places) > 0; i++ {
		if part := g.Keep(obj, queue[i]); g.root.allowsWhole(map[string]any(part)) {
			parts = append(parts, part)
		} else if half := len(queue[i]) / 2; half > 0 {
			queue = append(queue, queue[i][:half], queue[i][half:])
		}
	}
	return parts
}

// Sparse returns objects that between them have each struct of the given ones with only the fields that it needs.
// They show what a conversion makes of a field that is unset.
func (g *Generator) Sparse(objects []object.Object) (sparse []object.Object) {
	const most = 60
	seen := map[*node]bool{}
	for _, obj := range objects {
		byDepth := map[int][]object.Path{}
		g.root.eachStruct(nil, map[string]any(obj), func(n *node, place object.Path, _ map[string]any) {
			if !seen[n] && len(place) > 0 {
				seen[n], byDepth[len(place)] = true, append(byDepth[len(place)], place)
			}
		})
		for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
			sparse = append(sparse, g.Keep(obj, byDepth[depth]))
		}
	}
	return sparse[:min(len(sparse), most)]
}

// eachStruct visits the maps of a value whose schema names their fields, from the top down.
func (n *node) eachStruct(place object.Path, value any, see func(*node, object.Path, map[string]any)) {
	if n == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		if len(n.keys) > 0 {
			see(n, place, value)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.below(object.Segment{Key: key}).eachStruct(place.Key(key), value[key], see)
		}
	case []any:
		for i, item := range value {
			n.item.eachStruct(place.Index(i), item, see)
		}
	}
}

// Absent returns the fields that the object's structs lack, the deepest first. Each comes with the least value
// that it may have and then, if that is another, with a filled one.
func (g *Generator) Absent(obj object.Object) (absent []object.Leaf) {
	g.root.eachStruct(nil, map[string]any(obj), func(n *node, place object.Path, fields map[string]any) {
		var least, filled []object.Leaf
		for _, key := range n.keys {
			if _, has := fields[key]; has {
				continue
			}
			if value, ok := g.value(n.fields[key], true); ok {
				cut := n.fields[key].keep(value, nil)
				if least = append(least, object.Leaf{Path: place.Key(key), Value: cut}); !object.Equal(cut, value) {
					filled = append(filled, object.Leaf{Path: place.Key(key), Value: value})
				}
			}
		}
		absent = slices.Concat(least, filled, absent)
	})
	return absent
}
