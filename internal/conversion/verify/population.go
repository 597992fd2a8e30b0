package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// population is what listLive keeps of the live objects that it listed: their names, and what sets them apart.
type population struct {
	def     *crd.Definition
	members []member
	known   map[object.Key]bool
	traits  map[string]bool

	// mixed groups the objects that have an applier and managers at several versions, by who those are.
	mixed map[string][]object.Object
	// removed has, for each version that the CRD no longer lists, the objects with a manager at it.
	removed map[string][]object.Object
}

type member struct {
	ref  object.Object
	size int
	// novelty counts the traits that no earlier object had.
	novelty int
}

func newPopulation(def *crd.Definition) *population {
	return &population{def: def, known: map[object.Key]bool{}, traits: map[string]bool{},
		mixed: map[string][]object.Object{}, removed: map[string][]object.Object{}}
}

func (p *population) add(item kube.Item) {
	const maxTraits = 100_000
	if p.known[item.Key()] {
		return
	}
	p.known[item.Key()] = true
	m := member{ref: reference(item.Object), size: len(item.Raw)}
	for _, leaf := range object.Leaves(nil, item.Without(managedfields.Path)) {
		if trait := traitOf(leaf); !p.traits[trait] && len(p.traits) < maxTraits {
			p.traits[trait] = true
			m.novelty++
		}
	}
	p.members = append(p.members, m)

	var managers []string
	versions, applied := map[string]bool{}, false
	for _, entry := range entriesOf(item.Object) {
		versions[entry.version], applied = true, applied || entry.applies
		managers = append(managers, fmt.Sprint(entry.manager, " ", entry.version, " ", entry.applies))
	}
	broken := false
	for version := range versions {
		if !p.def.Lists(version) {
			p.removed[version], broken = append(p.removed[version], m.ref), true
		}
	}
	if applied && len(versions) > 1 && !broken {
		slices.Sort(managers)
		key := strings.Join(managers, ",")
		p.mixed[key] = append(p.mixed[key], m.ref)
	}
}

// traitOf names what a conversion may treat in a way of its own: a field, a list of more than one item,
// a zero value, a number or a string of some magnitude.
func traitOf(leaf object.Leaf) string {
	later := slices.ContainsFunc(leaf.Path, func(segment object.Segment) bool { return segment.Index > 0 })
	class := leaf.Value
	switch value := leaf.Value.(type) {
	case string:
		class = len(fmt.Sprint(len(value))) * min(len(value), 1)
	case int64:
		class = len(fmt.Sprint(value)) * cmp.Compare(value, 0)
	case float64:
		class = "fraction"
	}
	return fmt.Sprint(leaf.Path.Pattern(), later, class)
}

// choose picks up to n objects: the largest, those least like the ones before them, and the rest evenly spread.
func (p *population) choose(n int) []object.Object {
	order := func(compare func(a, b member) int) []member {
		return slices.SortedStableFunc(slices.Values(p.members), compare)
	}
	candidates := order(func(a, b member) int { return cmp.Compare(b.size, a.size) })[:min(len(p.members), n/10)]
	for _, m := range order(func(a, b member) int { return cmp.Compare(b.novelty, a.novelty) }) {
		if m.novelty > 0 && len(candidates) < (3*n+3)/4 {
			candidates = append(candidates, m)
		}
	}
	for i, left := 0, min(n-len(candidates), len(p.members)); i < left; i++ {
		candidates = append(candidates, p.members[i*len(p.members)/left])
	}
	var chosen []object.Object
	taken := map[object.Key]bool{}
	for _, m := range append(candidates, p.members...) {
		if len(chosen) < n && !taken[m.ref.Key()] {
			taken[m.ref.Key()], chosen = true, append(chosen, m.ref)
		}
	}
	return chosen
}
