// Package verdict decides what a conversion did to each value of an object: it kept, changed or dropped it.
// It also holds what a person has accepted. It is pure, but for the Probe that it is given.
package verdict

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Trip is one object converted to another version and back.
type Trip struct {
	Def *crd.Definition
	// From is the version of Original and Back, and To that of Converted.
	From, To string
	// Converted has the defaults of its version. It or Back is nil where the route does not show it.
	Original, Converted, Back object.Object

	// Probe converts variants of Original: to To or, with ProbesBack, there and back. If it is nil,
	// a value is judged by its looks, and none that fails to come back counts as kept.
	Probe      compare.Probe
	ProbesBack bool
	// Rewritten says that Back gets stored in its turn, as when an old client writes what it has read.
	// A value that has moved is then kept only if Back still leads to it.
	Rewritten bool
}

// Verdicts are the values that did not simply come back.
type Verdicts struct {
	Changes []Change
	// Moved holds those that are kept in another place or form.
	Moved []object.Leaf
}

// Kept returns those of the judged leaves that have no change.
func (v Verdicts) Kept(leaves []object.Leaf) []object.Leaf {
	changed := map[string]bool{}
	for _, change := range v.Changes {
		changed[change.Place.String()] = true
	}
	return slices.DeleteFunc(slices.Clone(leaves), func(leaf object.Leaf) bool { return changed[leaf.Path.String()] })
}

// suspect is a value that has not come back. after is what stands in its place, or nil.
type suspect struct {
	object.Leaf
	after   any
	pattern string
	reach   reach
	// movedTo is a place that depends on it.
	movedTo object.Path
}

// Judge gives the verdicts on some leaves of Original.
//
// A field or an annotation that comes back is kept, as the webhook has it in some form. A label must be in Converted
// itself, since selectors see only that.
func (t Trip) Judge(leaves []object.Leaf) (found Verdicts, err error) {
	if len(leaves) == 0 {
		return found, nil
	}
	schema := t.Def.Schema(t.From)
	instead := map[string]any{}
	if t.Back != nil {
		compare.Tolerance{Schema: schema}.EachLost(t.Original, t.Back, func(leaf object.Leaf, place object.Path) {
			instead[leaf.Path.String()], _ = t.Back.Get(place)
		})
	}
	var suspects, probed []*suspect
	for _, leaf := range leaves {
		after, gone := instead[leaf.Path.String()]
		s := &suspect{Leaf: leaf, after: after, pattern: schema.Pattern(leaf.Path).String()}
		switch {
		case leaf.Path.HasPrefix(compare.Labels):
			if !gone {
				s.after, _ = t.Converted.Get(leaf.Path)
			}
		case t.Back == nil:
			s.after, _ = t.Converted.Get(leaf.Path)
		case gone:
			probed = append(probed, s)
		case t.isFilledMap(leaf):
			s.after, _ = t.Back.Get(leaf.Path)
		default:
			continue
		}
		suspects = append(suspects, s)
	}
	if err := t.measure(probed); err != nil {
		return found, err
	}
	for _, s := range suspects {
		if change, kept := t.decide(s); kept {
			found.Moved = append(found.Moved, s.Leaf)
		} else {
			found.Changes = append(found.Changes, change)
		}
	}
	return found, nil
}

// isFilledMap reports an empty map that comes back with content, other than the defaults of its fields.
func (t Trip) isFilledMap(leaf object.Leaf) bool {
	now, _ := t.Back.Get(leaf.Path)
	return object.IsEmpty(leaf.Value, object.EmptyMap) && !object.IsEmpty(now, object.OmitEmpty) &&
		(t.Def.Schema(t.From).IsMap(leaf.Path) || object.Equal(t.Def.Schema(t.To).DefaultAt(leaf.Path), now))
}

// decide turns what is known of a value into its verdict.
func (t Trip) decide(s *suspect) (change Change, kept bool) {
	from, to := t.Def.Schema(t.From), t.Def.Schema(t.To)
	change = t.Change(Dropped, s.Path, s.Value, s.after)
	unset := object.IsEmpty(s.after, object.Unset|object.EmptyCollection)
	// Both versions have the field, so a reader of either looks for the value there.
	misplaced := to.Declares(s.Path) && t.wouldFit(s.Leaf)
	if s.reach >= stranded {
		change.Cause = Both
	}
	switch {
	case s.reach == follows && unset && !misplaced:
		return change, true
	case object.IsEmpty(s.Value, object.OmitEmpty) && s.after == nil:
		change.Kind = Emptied
		if preset := from.DefaultAt(s.Path); preset != nil && !object.Equal(preset, s.Value) && to.Has(s.Path) {
			change = t.Change(Changed, s.Path, s.Value, preset)
		}
	case object.IsEmpty(s.Value, object.OmitEmpty):
		change.Kind = Changed
	case s.reach == stranded && unset:
		change.MovedTo = s.movedTo
	case s.reach >= depends && unset:
		change.Kind, change.MovedTo = Changed, s.movedTo
	case s.reach >= depends, s.reach != independent && !unset && !change.IsDefault && !isBlankDocument(s.after):
		change.Kind = Changed
	}
	return change, false
}

// wouldFit reports whether the other version's field of the same name has the value's type.
func (t Trip) wouldFit(leaf object.Leaf) bool {
	return t.Def.Schema(t.To).Mistyped(object.Object{}.With(leaf.Path, leaf.Value)) == nil
}

func isBlankDocument(value any) bool {
	text, _ := value.(string)
	return slices.Contains([]string{"{}", "{}\n", "[]", "[]\n", "null", "null\n"}, text)
}

// Reordered lists the lists of Original whose order means something at both versions, and is another in a later form.
func (t Trip) Reordered(later object.Object, ignore []object.Path) (paths []object.Path) {
	from, to := t.Def.Schema(t.From), t.Def.Schema(t.To)
	original := fields(t.Original)
	for _, path := range (compare.Tolerance{Schema: from, Ignore: ignore}).Answer(original, original, later).Reordered {
		if !to.ListType(path).Unordered {
			paths = append(paths, from.Pattern(path))
		}
	}
	return paths
}

// Varying lists the values in which two conversions of one object differ. The order of a list does not count.
// One that is new each time, as a time stamp is, was added. One that either lacks was dropped.
func (t Trip) Varying(a, b object.Object, ignore []object.Path) (changes []Change) {
	for _, pair := range [][2]object.Object{{a, b}, {b, a}} {
		compare.Tolerance{Ignore: ignore}.EachLost(pair[0], pair[1], func(leaf object.Leaf, place object.Path) {
			change := t.Change(Dropped, leaf.Path, leaf.Value, nil)
			if other, _ := pair[1].Get(place); !object.IsEmpty(other, object.OmitEmpty) && !object.IsEmpty(leaf.Value, object.OmitEmpty) {
				change = t.Change(Added, leaf.Path, nil, leaf.Value)
			}
			if !slices.ContainsFunc(changes, func(known Change) bool { return known.Kind == change.Kind && slices.Equal(known.Path, change.Path) }) {
				changes = append(changes, change)
			}
		})
	}
	return changes
}

// Invented lists the values that Back has where Original has none.
func (t Trip) Invented(ignore []object.Path) (changes []Change) {
	schema := t.Def.Schema(t.From)
	original := schema.Default(t.Original)
	compare.Tolerance{Schema: schema, Ignore: ignore}.EachLost(t.Back, original, func(leaf object.Leaf, place object.Path) {
		if _, had := original.Get(place); !had && leaf.Path[0].Key != "metadata" {
			change := t.Change(Added, leaf.Path, nil, leaf.Value)
			change.IsDefault = change.IsDefault || t.isRenamedDefault(leaf)
			changes = append(changes, change)
		}
	})
	return changes
}

// isRenamedDefault reports a value that the other version has as the default of a field of another name.
func (t Trip) isRenamedDefault(leaf object.Leaf) bool {
	from, to := t.Def.Schema(t.From), t.Def.Schema(t.To)
	return !to.Declares(leaf.Path) && slices.ContainsFunc(object.Leaves(nil, t.Converted), func(there object.Leaf) bool {
		return object.Equal(there.Value, leaf.Value) && object.Equal(to.DefaultAt(there.Path), leaf.Value) && !from.Declares(there.Path)
	})
}
