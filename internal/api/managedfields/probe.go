package managedfields

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// maxProbes bounds the groups of sources that are asked about, for one object.
const maxProbes = 64

// probe changes the values of each set of owners, and then leaves them out, and sees which targets react.
// It returns the sources about which it got no answer.
func (t *tracer) probe(moved, staying []source) (unanswered []source, err error) {
	wanted := map[string]bool{}
	for _, n := range t.unexplained() {
		wanted[string(object.JSON(n.Value))] = true
	}
	copied := slices.DeleteFunc(staying, func(s source) bool { return !wanted[string(object.JSON(s.Value))] })
	if t.Probe == nil || t.Before == nil || len(moved)+len(copied) == 0 {
		return moved, nil
	}
	base, err := t.Probe([]object.Object{t.Before, t.Before})
	if err != nil || base[0] == nil || base[1] == nil {
		return moved, err
	}
	// A target that varies by itself, as a time stamp does, tells nothing.
	first, second := newFinder(base[0]), newFinder(base[1])
	var watched []watch
	for _, n := range t.unexplained() {
		if m, found := first.find(n.owned); found && second.holds(m) {
			watched = append(watched, watch{n, m})
		}
	}

	groups := map[owners][]source{}
	for _, s := range slices.Concat(moved, copied, t.unowned()) {
		groups[s.owners] = append(groups[s.owners], s)
	}
	var queue [][]source
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		queue = append(queue, groups[key])
	}
	for asked := 0; len(queue) > 0; queue, asked = queue[1:], asked+1 {
		group, results := queue[0], make([]object.Object, 2)
		if asked < maxProbes {
			if results, err = t.Probe([]object.Object{t.changed(group), t.without(group)}); err != nil {
				return nil, err
			}
		}
		group = slices.DeleteFunc(slices.Clone(group), func(s source) bool { return s.stays })
		switch whole := queue[0]; {
		case (results[0] == nil || results[1] == nil) && len(whole) > 1 && asked < maxProbes/2:
			queue = append(queue, whole[:len(whole)/2], whole[len(whole)/2:])
		case results[0] == nil && results[1] == nil:
			unanswered = append(unanswered, group...)
		default:
			t.observe(whole[0].owners, group, watched, results)
		}
	}
	for _, w := range watched {
		if !w.known && w.needed {
			w.give(w.needs)
		}
	}
	return slices.DeleteFunc(unanswered, func(s source) bool { return s.owners == 0 }), nil
}

// findDisplaced finds the values that only seem to stay, as an equal one of other owners has taken their place.
func (t *tracer) findDisplaced(index targetIndex) error {
	holders := map[string][]*source{}
	for i, s := range t.sources {
		if s.whole && !isKey(s.owned) && !hasParts(s.Value) && s.Path[0].Key != "metadata" {
			key := s.Path[0].Key + string(object.JSON(s.Value))
			holders[key] = append(holders[key], &t.sources[i])
		}
	}
	groups := map[owners][]source{}
	var doubtful []*source
	for _, equal := range holders {
		if slices.ContainsFunc(equal, func(s *source) bool { return s.owners != equal[0].owners }) {
			for _, s := range equal {
				groups[s.owners], doubtful = append(groups[s.owners], *s), append(doubtful, s)
			}
		}
	}
	if t.Probe == nil || t.Before == nil || !slices.ContainsFunc(doubtful, func(s *source) bool { return s.stays }) {
		return nil
	}
	var variants []object.Object
	whose := slices.Sorted(maps.Keys(groups))
	for _, who := range whose {
		variants = append(variants, t.changed(groups[who]))
	}
	results, err := t.Probe(variants)
	for i, result := range results {
		found := newFinder(result)
		for _, s := range doubtful {
			if now, there := found.find(s.owned); there && s.stays && s.owners != whose[i] && !object.Equal(now.Value, s.Value) {
				now, _ = t.after.find(s.owned)
				s.stays = false
				for _, n := range index.at(now.Path) {
					n.fresh = true
				}
			}
		}
	}
	return err
}

// watch is a target, and what the probe makes of it when nothing is changed.
type watch struct {
	*target
	base member
}

// observe notes the targets that react to the sources of one set of owners. One that changes is made from them.
// One that goes may only lie in an item that they hold, so that counts where nothing better is known.
func (t *tracer) observe(who owners, moved []source, watched []watch, results []object.Object) {
	reacted, stashed := map[*target]bool{}, map[*target]bool{}
	for _, result := range results {
		found := newFinder(result)
		for _, w := range watched {
			if result == nil || found.holds(w.base) {
				continue
			}
			_, there := found.find(w.owned)
			switch {
			case there && w.Path.HasPrefix(compare.Annotations):
				// A stash that holds others' values too cannot be given to anyone: an apply would remove it all.
				stashed[w.target] = true
				continue
			case there:
				w.give(who)
			case !w.needed || who.count() < w.needs.count():
				w.needs, w.needed = who, true
			case who.count() == w.needs.count():
				w.needs |= who
			}
			delete(stashed, w.target)
			reacted[w.target] = true
		}
	}
	values := 0
	for _, s := range moved {
		if s.whole && !isKey(s.owned) {
			values++
		}
	}
	switch {
	case who == 0:
	case len(stashed) > 0 && len(reacted) < values && who&t.appliers != 0:
		t.open = append(t.open, moved...)
	case len(reacted) > 0:
		t.gone = append(t.gone, moved...)
	}
}

// changed returns Before with other values in some sources. Keys stay, so that items are known again.
func (t *tracer) changed(sources []source) object.Object {
	obj := t.Before
	for _, s := range sources {
		if !s.whole || isKey(s.owned) {
			continue
		}
		for _, leaf := range object.Leaves(s.Path, s.Value) {
			if others := t.From.Others(leaf); len(others) > 0 {
				obj = obj.With(leaf.Path, others[0])
			}
		}
	}
	return obj
}

// without returns Before as an apply that leaves out some sources would make it.
func (t *tracer) without(sources []source) object.Object {
	var places []object.Path
	for _, s := range sources {
		if isItem := s.Path[len(s.Path)-1].Is == object.IsIndex; !s.stays && s.owners != 0 && (isItem || s.whole && !isKey(s.owned)) {
			places = append(places, s.Path)
		}
	}
	return withoutPlaces(t.Before, places, t.After)
}

// withoutPlaces removes places from an object, and the parents that this leaves empty, unless other has them.
func withoutPlaces(obj object.Object, places []object.Path, other object.Object) object.Object {
	slices.SortFunc(places, object.Path.Compare)
	for _, place := range slices.Backward(places) { // From the end, so that no item moves before its turn.
		obj = obj.Without(place)
		for place = place[:len(place)-1]; len(place) > 1 && place[len(place)-1].Is == object.IsKey; place = place[:len(place)-1] {
			parent, _ := obj.Get(place)
			if _, kept := other.Get(place); kept || !object.IsEmpty(parent, object.EmptyCollection) {
				break
			}
			obj = obj.Without(place)
		}
	}
	return obj
}
