package verdict

import (
	"cmp"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// reach is how far the converted object is made from a value.
type reach int

const (
	unknown reach = iota
	// independent: the result is the same without the value, or with any other.
	independent
	// stranded: the result has it, but the way back loses it.
	stranded
	// depends: the result tells something of the value.
	depends
	// follows: the result tells all of it.
	follows
)

const (
	// These bound the variants of one object that are converted. What they leave open is judged by its looks.
	maxProbes, maxProbeBytes = 600, 96 << 20
	// few is how many values of one field are probed one by one.
	few = 8
)

// effect is how a variant's result differs from the original's. It is nil if the variant got none.
type effect struct {
	// gone holds the leaves that only the original's result has, and count how many differ either way.
	gone  []object.Leaf
	count int
}

// prober asks a conversion what it makes of an object with some values left out, or changed.
type prober struct {
	Trip
	// base is the result for Original, and rewritten that for Back.
	base, rewritten object.Object
	// noise holds the places that differ from one call to the next.
	noise []object.Path
	left  int
}

// fields returns an object without its metadata. A stash in an annotation follows any value, and keeps none by itself.
func fields(obj object.Object) object.Object {
	return compare.Content(obj).Without(object.Keys("metadata"))
}

func (t Trip) newProber() (*prober, error) {
	if t.Probe == nil {
		return nil, nil
	}
	asked := []object.Object{t.Original, t.Original}
	if t.Rewritten {
		asked = append(asked, t.Back)
	}
	results, err := t.Probe(asked)
	if err != nil || results[0] == nil || results[1] == nil {
		return nil, err
	}
	p := &prober{Trip: t, base: fields(results[0]), rewritten: results[len(results)-1],
		left: min(maxProbes, maxProbeBytes/len(object.JSON(t.Original)))}
	for _, leaf := range object.Missing(p.base, results[1]) {
		p.noise = append(p.noise, leaf.Path.Pattern())
	}
	return p, nil
}

// measure finds the reach of each suspect. It asks about many at once, and splits a group whose answer is mixed.
func (t Trip) measure(suspects []*suspect) error {
	if len(suspects) == 0 {
		return nil
	}
	p, err := t.newProber()
	if p == nil {
		return err
	}
	slices.SortStableFunc(suspects, func(a, b *suspect) int { return cmp.Compare(a.pattern, b.pattern) })
	for queue := [][]*suspect{suspects}; len(queue) > 0 && p.left > 0; queue = queue[1:] {
		group := queue[0]
		effects, err := p.effects(p.variants(group))
		if err != nil {
			return err
		}
		if !p.settle(group, effects[0], effects[1:]) {
			queue = append(queue, split(group)...)
		}
	}
	return nil
}

func isOneField(group []*suspect) bool { return group[0].pattern == group[len(group)-1].pattern }

// split halves a group, between two fields if it has several.
func split(group []*suspect) [][]*suspect {
	var starts []int
	for i := 1; i < len(group); i++ {
		if isOneField(group) || group[i].pattern != group[i-1].pattern {
			starts = append(starts, i)
		}
	}
	if len(starts) == 0 {
		return nil
	}
	at := starts[len(starts)/2]
	return [][]*suspect{group[:at], group[at:]}
}

// variants returns the original without the values of a group, and then with each of their other values.
func (p *prober) variants(group []*suspect) []object.Object {
	variants := []object.Object{p.Original}
	for _, s := range slices.Backward(group) { // From the end, so that no item moves before its turn.
		variants[0] = variants[0].Without(s.Path)
		for i, other := range p.Def.Schema(p.From).Others(s.Leaf) {
			if i+1 == len(variants) {
				variants = append(variants, p.Original)
			}
			variants[i+1] = variants[i+1].With(s.Path, other)
		}
	}
	return variants
}

func (p *prober) effects(variants []object.Object) ([]*effect, error) {
	p.left -= len(variants)
	results, err := p.Probe(variants)
	effects := make([]*effect, len(results))
	isNoise := func(leaf object.Leaf) bool { return leaf.Path.Under(p.noise) }
	for i, result := range results {
		if result != nil {
			gone := slices.DeleteFunc(object.Missing(p.base, result), isNoise)
			come := slices.DeleteFunc(object.Missing(fields(result), p.base), func(leaf object.Leaf) bool {
				_, wasThere := p.base.Get(leaf.Path) // A parent that is left empty.
				return isNoise(leaf) || wasThere && object.IsEmpty(leaf.Value, object.EmptyCollection)
			})
			effects[i] = &effect{gone, max(len(gone), len(come))}
		}
	}
	return effects, err
}

// settle gives the values of a group their reach, if the effects show it to be the same for all.
func (p *prober) settle(group []*suspect, removal *effect, changes []*effect) bool {
	hasNone := func(e *effect) bool { return e != nil && e.count == 0 }
	isInert := hasNone(removal) && !slices.ContainsFunc(changes, func(e *effect) bool { return !hasNone(e) })
	if uniform := len(group) == 1 || len(group) > few && isOneField(group); !uniform && !isInert {
		return false
	}
	var gone []object.Leaf
	for _, e := range append(changes, removal) {
		if e != nil {
			gone = append(gone, e.gone...)
		}
	}
	found := reachOf(group, removal, changes, len(p.Def.Schema(p.From).Enum(group[0].Path)) > 0)
	if found == follows && !p.holdsAll(group, gone) {
		if found = depends; removal != nil && removal.count < len(group) {
			found = independent
		}
	}
	switch {
	case isInert:
		found = independent
	case len(group) > 1 && found < follows && (found < depends || p.left > maxProbes/2):
		return false
	// A value that lives nowhere in the result, and gives the same as none, is not kept just because others would be.
	case len(gone) == 0 && hasNone(removal), found == follows && p.lacksAny(p.counts(), gone):
		found = independent
	case found == follows && p.lacksAny(p.rewritten, gone):
		found = stranded
	}
	for _, s := range group {
		if s.reach = found; len(gone) > 0 {
			s.movedTo = p.shown(gone[0].Path)
		}
	}
	return true
}

// shown returns a place in a result with no key that a user's value could have become.
func (p *prober) shown(place object.Path) object.Path {
	schema := p.Def.Schema(p.To)
	if p.ProbesBack {
		schema = p.Def.Schema(p.From)
	}
	for len(place) > 1 && !schema.Declares(place) {
		place = place[:len(place)-1]
	}
	return schema.Pattern(place)
}

// counts returns the result that the object itself got. The probes may have met another replica of the webhook.
func (p *prober) counts() object.Object {
	switch {
	case p.ProbesBack:
		return p.Back
	case p.Converted != nil:
		return p.Converted
	}
	return p.base
}

// lacksAny reports whether a result lacks one of the leaves in which a value lives.
func (p *prober) lacksAny(result object.Object, leaves []object.Leaf) bool {
	lacking := map[string]bool{}
	for _, leaf := range object.Missing(p.base, result) {
		lacking[leaf.Path.String()] = true
	}
	return slices.ContainsFunc(leaves, func(leaf object.Leaf) bool { return lacking[leaf.Path.String()] })
}

// reachOf reads the effects of leaving out the values of one field, and of changing them. It gives the most that they allow.
func reachOf(group []*suspect, removal *effect, changes []*effect, isEnum bool) reach {
	reachesAll := func(e *effect) bool { return e != nil && e.count >= len(group) }
	if !slices.ContainsFunc(group, func(s *suspect) bool { return !object.IsEmpty(s.Value, object.OmitEmpty) }) {
		// All that an empty value says is that it is there.
		switch {
		case removal == nil:
			return unknown
		case reachesAll(removal):
			return follows
		}
		return independent
	}
	_, isNumber := numberOf(group[0].Value) // In a larger unit, the next number may give the same result.
	answered := slices.DeleteFunc(slices.Clone(changes), func(e *effect) bool { return e == nil })
	switch {
	case len(answered) == 0:
		return unknown
	case !slices.ContainsFunc(answered, reachesAll):
		return independent
	case isNumber && !isEnum || !slices.ContainsFunc(answered, func(e *effect) bool { return !reachesAll(e) }):
		return follows
	case removal == nil || reachesAll(removal):
		return depends
	}
	return independent
}

// Renames finds the fields whose value is copied, as it is, to one other place. With those, the next object of
// the same form is proven by looking.
func (t Trip) Renames(leaves []object.Leaf) ([]object.Rename, error) {
	p, err := t.newProber()
	if p == nil || t.ProbesBack {
		return nil, err
	}
	var variants []object.Object
	for _, leaf := range leaves {
		variants = append(variants, t.Original)
		if others := t.Def.Schema(t.From).Others(leaf); len(others) > 0 {
			variants[len(variants)-1] = t.Original.With(leaf.Path, others[0])
		}
	}
	results, err := t.Probe(variants)
	var renames []object.Rename
	for i, result := range results {
		gone := object.Missing(p.base, result)
		if result == nil || len(gone) != 1 || !object.Equal(gone[0].Value, leaves[i].Value) {
			continue
		}
		rename := object.Rename{From: t.Def.Schema(t.From).Pattern(leaves[i].Path), To: t.Def.Schema(t.To).Pattern(gone[0].Path)}
		if to, _ := leaves[i].Path.Renamed([]object.Rename{rename}); slices.Equal(to, gone[0].Path) {
			renames = append(renames, rename)
		}
	}
	return renames, err
}
