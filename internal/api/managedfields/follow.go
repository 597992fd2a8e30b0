package managedfields

import (
	"maps"
	"math/bits"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// Reshape is one object before and after a conversion or an edit. From it follows who owns what afterwards:
// each value belongs to whoever owned the values that it was made from.
type Reshape struct {
	// Before is nil where it cannot be had.
	Before, After object.Object
	// From and To are their schemas.
	From, To *crd.Schema
	// Probe does to variants of Before what was done to it. It may be nil.
	Probe compare.Probe
	// Renamed spares probes, and stands in for them.
	Renamed []object.Rename
	// FromServed says that clients can still apply at the version of Before.
	FromServed bool
}

// owners has a bit for each of some sets of fields.
type owners uint64

const maxOwners = 64

// source is an owned member of Before.
type source struct {
	member
	owners owners
	whole  bool
	// stays says that After has it as it is. It may have been copied all the same.
	stays bool
}

// target is a whole member of After, and what is known of its origin.
type target struct {
	member
	// fresh says that Before does not have it as it is.
	fresh bool
	// known says that owners is final. It is empty for a value that was made from one that nobody owned.
	known  bool
	owners owners
	// isMerged says that it is made from values of different owners.
	isMerged bool
	// needs holds the fewest owners without whose values it is not there, if needed is set.
	needs  owners
	needed bool
}

// tracer works out the origins of the targets.
type tracer struct {
	Reshape
	before, after finder
	sources       []source
	targets       []*target
	// gone holds the sources whose paths are theirs no more, and open those whose new place is not known.
	gone, open []source
	// appliers are the owners whose next apply removes what it leaves out.
	appliers owners
}

func (r Reshape) newTracer(targets []member) *tracer {
	t := &tracer{Reshape: r, before: newFinder(r.Before), after: newFinder(r.After)}
	for _, m := range targets {
		t.targets = append(t.targets, &target{member: m, fresh: !t.before.holds(m)})
	}
	return t
}

// sourcesOf finds the members of some sets in Before.
func (t *tracer) sourcesOf(sets []*fieldpath.Set) (sources []source) {
	all := fieldpath.NewSet()
	for _, set := range sets {
		all = all.Union(set)
	}
	ends := all.Leaves()
	for _, owned := range pathsOf(all) {
		m, found := t.before.find(owned)
		s := source{member: m, whole: ends.Has(owned) && (owned[len(owned)-1].Key == nil || t.From.IsAtomicMap(m.Path))}
		if t.Before == nil {
			m, found = t.after.find(owned)
			s.member, s.stays = member{owned, object.Leaf{Path: plainPath(owned), Value: m.Value}}, found
			found = found || !t.To.Has(s.Path)
		} else if s.whole = s.whole && (t.From == nil || owned[len(owned)-1].Value != nil || isWhole(t.From, m.Leaf)); s.whole {
			s.stays = t.after.holds(m)
		} else {
			_, s.stays = t.after.find(owned)
		}
		for i, set := range sets {
			if set.Has(owned) {
				s.owners |= 1 << i
			}
		}
		if found {
			sources = append(sources, s)
		}
	}
	return sources
}

// trace gives each target its owners. With copies, a value that stays may be the origin of another too.
func (t *tracer) trace(sets []*fieldpath.Set, copies bool) error {
	var moved, staying []source
	index := t.indexTargets()
	t.sources = t.sourcesOf(sets)
	if copies {
		if err := t.findDisplaced(index); err != nil {
			return err
		}
	}
	for _, s := range t.sources {
		switch {
		case s.stays && s.whole:
			t.keepInPlace(s, index)
			staying = append(staying, s)
		case s.stays, t.followHint(s, index, true):
		default:
			moved = append(moved, s)
		}
	}
	if len(t.unexplained()) == 0 {
		return nil
	}
	if !copies {
		staying = nil
	}
	unanswered, err := t.probe(moved, staying)
	if err != nil {
		return err
	}
	unanswered = slices.DeleteFunc(unanswered, func(s source) bool { return t.followHint(s, index, false) })
	t.followValues(unanswered)
	for _, s := range moved {
		if now, there := t.after.find(s.owned); there && s.whole {
			t.gone = append(t.gone, s)
			for _, same := range index.at(now.Path) {
				if !same.known {
					same.give(s.owners)
				}
			}
		}
	}
	isDoubtful := func(n *target) bool {
		return !isKey(n.owned) && !object.Equal(t.To.DefaultAt(n.Path), n.Value) && !object.IsEmpty(n.Value, object.Null|object.EmptyCollection)
	}
	if slices.ContainsFunc(t.unexplained(), isDoubtful) {
		t.open = append(t.open, unanswered...)
	} else if slices.ContainsFunc(t.targets, func(n *target) bool { return n.fresh && n.known }) {
		t.gone = append(t.gone, unanswered...)
	}
	return nil
}

func (n *target) give(to owners) {
	n.isMerged = n.isMerged || n.known && n.owners != 0 && to != 0 && n.owners != to
	n.known, n.owners = true, n.owners|to
}

// isContested reports that values of different owners have moved within one part of the object, such as its spec.
// Which of them goes where may then depend on another value.
func (t *tracer) isContested() bool {
	first := map[string]owners{}
	return slices.ContainsFunc(t.gone, func(s source) bool {
		if part := s.Path[0].Key; s.whole && first[part] == 0 {
			first[part] = s.owners
		}
		return s.whole && first[s.Path[0].Key] != s.owners
	})
}

func (t *tracer) unexplained() []*target {
	return slices.DeleteFunc(slices.Clone(t.targets), func(n *target) bool { return !n.fresh || n.known })
}

// targetIndex has, for each place in After, the targets at or below it.
type targetIndex map[string][]*target

func (t *tracer) indexTargets() targetIndex {
	index := targetIndex{}
	for _, n := range t.targets {
		for end := range n.Path {
			index[n.Path[:end+1].Pointer()] = append(index[n.Path[:end+1].Pointer()], n)
		}
	}
	return index
}

// at returns the targets that make up a place, or the one that it is a part of.
func (index targetIndex) at(place object.Path) []*target {
	for end := len(place); end > 0; end-- {
		if found := index[place[:end].Pointer()]; len(found) > 0 && (end == len(place) || len(found[0].Path) == end) {
			return found
		} else if len(found) > 0 {
			break
		}
	}
	return nil
}

// keepInPlace deals with a value that has not moved. A list may still be owned by its items now, or as a whole.
func (t *tracer) keepInPlace(s source, index targetIndex) {
	now, _ := t.after.find(s.owned)
	targets := index.at(now.Path)
	for _, n := range targets {
		if n.owners |= s.owners; t.Before == nil {
			n.known = true
		}
	}
	if len(targets) > 0 && !targets[0].owned.Equals(s.owned) {
		t.gone = append(t.gone, s)
	}
}

// followHint applies Renamed. If it must be exact, the hint counts only where it leads to the same value.
func (t *tracer) followHint(s source, index targetIndex, exact bool) bool {
	path, renamed := plainPath(s.owned).Renamed(t.Renamed)
	if !renamed {
		return false
	}
	there := member{ownedPath(path, s.owned), s.Leaf}
	now, found := t.after.find(there.owned)
	if !found || exact && s.whole && t.Before != nil && !t.after.holds(there) {
		return false
	}
	if t.gone = append(t.gone, s); s.whole {
		for _, n := range index.at(now.Path) {
			n.give(s.owners)
		}
	}
	return true
}

// followValues stands in for probes: a new value belongs to the owners of the same old value, if those are not in doubt.
func (t *tracer) followValues(sources []source) {
	if t.Before == nil {
		return
	}
	holders := map[string]map[owners]bool{}
	for _, s := range append(t.unowned(), sources...) {
		for _, leaf := range object.Leaves(nil, s.Value) {
			if text := string(object.JSON(leaf.Value)); s.whole && holders[text] == nil {
				holders[text] = map[owners]bool{s.owners: true}
			} else if s.whole {
				holders[text][s.owners] = true
			}
		}
	}
	for _, n := range t.unexplained() {
		candidates := map[owners]bool{}
		for _, leaf := range object.Leaves(nil, n.Value) {
			maps.Copy(candidates, holders[string(object.JSON(leaf.Value))])
		}
		for only := range candidates {
			if len(candidates) == 1 {
				n.give(only)
			}
		}
	}
}

// unowned lists the values that nobody owned and that have moved, such as a default. What is made from them has no owner.
func (t *tracer) unowned() (sources []source) {
	owned := map[string]bool{}
	for _, entry := range Entries(t.Before) {
		if set, err := parse(entry); err == nil && entry.APIVersion() == t.Before.APIVersion() {
			for _, s := range t.sourcesOf([]*fieldpath.Set{set}) {
				owned[s.Path.Pointer()] = owned[s.Path.Pointer()] || s.whole
			}
		}
	}
	leaves := object.Missing(compare.Content(t.Before), t.After)
	for _, s := range t.sources {
		if !s.stays && s.owned[len(s.owned)-1].Key != nil { // With another key it is another item, whatever else it keeps.
			leaves = append(leaves, object.Leaves(s.Path, s.Value)...)
		}
	}
	for _, leaf := range leaves {
		end := len(leaf.Path)
		for end > 0 && !owned[leaf.Path[:end].Pointer()] {
			end--
		}
		if end == 0 {
			sources = append(sources, source{member: member{Leaf: leaf}, whole: true})
		}
	}
	return sources
}

// changes returns what one set gains and loses.
func (t *tracer) changes(i int, set *fieldpath.Set) (gained, lost *fieldpath.Set) {
	gained, lost = fieldpath.NewSet(), fieldpath.NewSet()
	for _, s := range t.gone {
		// A false that omitempty has left out is still its manager's word on that field.
		_, there := t.after.find(s.owned)
		isOmitted := !there && t.From != t.To && s.whole && object.IsEmpty(s.Value, object.ZeroScalar) && t.To.Declares(s.Path)
		if s.owners&(1<<i) != 0 && !isOmitted {
			lost.Insert(s.owned)
		}
	}
	for _, n := range t.targets {
		switch {
		case n.owners&(1<<i) == 0:
		case set.Has(n.owned):
			gained.Insert(n.owned)
		default:
			for _, owned := range withItems(n.owned) {
				gained.Insert(owned)
			}
		}
	}
	return gained, lost
}

func (o owners) count() int { return bits.OnesCount64(uint64(o)) }
