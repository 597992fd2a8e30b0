package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

// culprit is the part of an object that makes a round trip fail.
type culprit struct {
	way  direction
	kind webhook.Kind
	// path is nil if no part stands out. With isMissing, it is the lack of it that fails, and value would do there.
	path      object.Path
	isMissing bool
	value     any
	example   object.Object
}

// lacking lists the places in an object at which the culprit is missing.
func (c *culprit) lacking(obj object.Object) (found []object.Path) {
	last := len(c.path) - 1
	for _, parent := range obj.Expand(c.path[:last]) {
		place := append(slices.Clip(parent), c.path[last])
		value, _ := obj.Get(parent)
		_, isStruct := value.(map[string]any)
		if _, has := obj.Get(place); isStruct && !has {
			found = append(found, place)
		}
	}
	return found
}

// culprits are those found so far.
type culprits []*culprit

// in returns a known culprit that an object has, or nil.
func (cs culprits) in(obj object.Object, to string, f failure) *culprit {
	for _, c := range cs {
		switch {
		case c.way != direction{versionOf(obj), to} || c.kind != f.cause.Kind:
		case c.isMissing && len(c.lacking(obj)) > 0, !c.isMissing && len(obj.Expand(c.path)) > 0:
			return c
		}
	}
	return nil
}

// mend gives an object the fields without which a round trip is known to fail, so that the rest can be checked.
func (cs culprits) mend(obj object.Object, way direction) object.Object {
	for _, c := range cs {
		if c.way == way && c.value != nil {
			for _, place := range c.lacking(obj) {
				obj = obj.With(place, c.value)
			}
		}
	}
	return obj
}

// blame shrinks an object that makes the webhook fail, and names the part of it that is at fault.
func (c *checker) blame(ctx context.Context, via route, f failure, obj object.Object, to string) *culprit {
	const most = 24
	if known := c.culprits.in(obj, to, f); known != nil || len(c.culprits) >= most {
		return known
	}
	found := &culprit{way: direction{versionOf(obj), to}, kind: f.cause.Kind, path: f.cause.Path}
	try := func(part object.Object) error {
		_, err := via(ctx, c.culprits.mend(part, found.way), to)
		return err
	}
	c.source(found.way.from).locate(found, obj, try)
	found.example = c.culprits.mend(found.example, found.way)
	c.culprits = append(c.culprits, found)
	return found
}

// locate fills in a culprit's example, and its path if it has none.
func (s *source) locate(found *culprit, obj object.Object, try func(object.Object) error) {
	fails := func(part object.Object) bool { return webhook.KindOf(try(part)) == found.kind }
	example, places := s.shrink(obj, nil, fails)
	if found.example = example; found.path != nil {
		return
	}
	for _, path := range []object.Path{compare.Annotations, compare.Labels} {
		if _, has := example.Get(path); !has && !fails(example.With(path.Key(canary), "x")) {
			found.path, found.isMissing = path, true
			return
		}
	}
	// A leaf may be left only because its parent must be there.
	for len(places) == 1 && len(places[0]) > 1 {
		above := []object.Path{places[0][:len(places[0])-1]}
		part := s.Keep(found.example, above)
		if !fails(part) || above[0][len(above[0])-1].Is != object.IsIndex && object.Equal(part, found.example) && isList(part, above[0]) {
			break
		}
		found.example, places = part, above
	}
	if len(places) > 0 {
		found.path = s.Pattern(places[0])
	}
	for _, place := range places {
		for !place.HasPrefix(found.path) {
			found.path = found.path[:len(found.path)-1]
		}
	}
	const most = 100
	absent := slices.DeleteFunc(s.Absent(found.example), func(field object.Leaf) bool {
		return len(places) > 1 || !field.Path.HasPrefix(found.path)
	})
	for _, field := range absent[:min(len(absent), most)] {
		if try(found.example.With(field.Path, field.Value)) == nil {
			found.path, found.isMissing, found.value = s.Pattern(field.Path), true, field.Value
			return
		}
	}
}

func isList(obj object.Object, place object.Path) bool {
	value, _ := obj.Get(place)
	_, ok := value.([]any)
	return ok
}

// recordFailure records a conversion that failed. blamed is nil if nobody knows what made it fail.
func (c *checker) recordFailure(f failure, who subject, blamed *culprit) (*cause, bool) {
	way, what, when := "to or from "+f.to, a(c.kind()), "with it, "
	if f.from != "" {
		way = "from " + f.from + " to " + f.to
	}
	p := problem{severity: report.Error, code: failureCodes[f.cause.Kind], direction: f.direction, path: f.cause.Path, quoted: true}
	if blamed != nil && blamed.path != nil {
		if p.path = blamed.path; blamed.isMissing {
			what, when = fmt.Sprintf("%s with no %s", what, p.path), "without it, "
		}
	}
	p.message = fmt.Sprintf("the webhook fails to convert %s %s: %s. %s", what, way, f.cause.Cause, c.fix)
	if len(p.path) > 0 {
		p.together, p.line = fmt.Sprintf("the webhook fails to convert a valid %s, because of these fields. %s", c.kind(), c.fix), f.line(p.path, when)
	}
	found, isNew := c.record(p, who)
	if isNew && blamed != nil {
		found.example = blamed.example
	}
	return found, isNew
}

// line stands for a failure in a finding about several.
func (f failure) line(path object.Path, when string) report.PathChange {
	return report.PathChange{Path: path.String(), From: f.from, To: f.to, Message: when + "the webhook fails: " + f.cause.Cause}
}
