package neighbours

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
)

// A marker is a value that occurs once in a seed. It is valid as a label's value and as a port's name.
var markerPattern = regexp.MustCompile(`\bm\d{4}\b`)

// These markers are the same in every object. They sort last, so an item that gains one keeps its identity.
const (
	migrationValue = "m9001"
	migrationItem  = "m9002"
	admissionValue = "m9500"
)

// Prefixes of the marker of one item in each list.
const (
	// namedPrefix is on the item that the migration selects.
	namedPrefix = "old-"
	// droppedPrefix is on the item that admission may drop.
	droppedPrefix = "drop-"
	// plainPrefix is on the items that neither touches.
	plainPrefix = "keep-"
)

type markers struct{ last atomic.Int32 }

func (m *markers) next() string { return fmt.Sprintf("m%04d", m.last.Add(1)) }

// identity names a list item by its oldest marker. It is "" for an item with none.
func identity(item any) string {
	found := markerPattern.FindAllString(toJSON(item), -1)
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}

// marked holds an object's markers, and the other values of the list items that have one.
// A place is like .spec.items[m0007].value, so a value that lands in another item is at another place.
type marked struct {
	values map[string]string
	// orders has the identities of each list's items.
	orders map[string][]string
}

func markersOf(o content) marked {
	m := marked{map[string]string{}, map[string][]string{}}
	m.collect("", o, false)
	return m
}

func (m marked) collect(place string, value any, inItem bool) {
	switch value := value.(type) {
	case content:
		for key, field := range value {
			if key != "managedFields" {
				m.collect(place+"."+key, field, inItem)
			}
		}
	case []any:
		for _, item := range value {
			id := identity(item)
			if id == "" {
				continue
			}
			if slices.Contains(m.orders[place], id) {
				id += " again"
			}
			m.orders[place] = append(m.orders[place], id)
			m.collect(place+"["+id+"]", item, true)
		}
	default:
		if text := fmt.Sprint(value); value != nil && (inItem || markerPattern.MatchString(text)) {
			m.values[place] = text
		}
	}
}

// without returns, sorted, the places whose value the other object does not have there.
func (m marked) without(other marked) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.values)), func(place string) bool {
		return other.values[place] == m.values[place]
	})
}

// reordered returns the lists whose common items are in another order in the other object.
func (m marked) reordered(other marked) []string {
	common := func(ids, others []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !slices.Contains(others, id) })
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.orders)), func(list string) bool {
		return slices.Equal(common(m.orders[list], other.orders[list]), common(other.orders[list], m.orders[list]))
	})
}
