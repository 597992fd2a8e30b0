package generate

import (
	"fmt"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Mark adds to a set the patterns of the schema's leaves that the object has, and its values of enums.
func (g *Generator) Mark(set map[string]bool, obj object.Object) {
	g.root.visit(map[string]any(obj), func(n *node, value any) {
		if n.isFree() && object.IsEmpty(value, object.EmptyCollection) {
			return
		}
		if set[n.pattern] = true; len(n.limits.Enum) > 0 {
			set[n.withValue(value)] = true
		}
	})
}

func (n *node) withValue(value any) string { return fmt.Sprint(n.pattern, "=", value) }

// Coverage says how much of a schema some objects have.
type Coverage struct {
	// Fields counts the leaves of the schema, apart from apiVersion, kind and metadata.
	Fields int
	// Missed are the fields that no object has.
	Missed []string
	// Free are those of the others below which the schema describes nothing.
	Free []string
	// Values are the values of enums that no object has, though one has the field, as ".spec.mode=Fast".
	Values []string
}

// Coverage reads a set that Mark has filled.
func (g *Generator) Coverage(set map[string]bool) (found Coverage) {
	for _, n := range g.root.leaves(nil) {
		switch found.Fields++; {
		case !set[n.pattern]:
			found.Missed = append(found.Missed, n.pattern)
		case n.isFree():
			found.Free = append(found.Free, n.pattern)
		default:
			for _, value := range n.unseen(set) {
				found.Values = append(found.Values, n.withValue(value))
			}
		}
	}
	return found
}

// unseen lists the values of the node's enum that a set lacks. A webhook may well leave out the empty one.
func (n *node) unseen(set map[string]bool) (values []any) {
	for _, value := range n.enum() {
		if !set[n.withValue(value)] && !object.IsEmpty(value, object.Unset) {
			values = append(values, value)
		}
	}
	return values
}
