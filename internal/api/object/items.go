package object

import (
	"cmp"
	"slices"
)

// ListType is what a schema says of one list.
type ListType struct {
	// Keys are the fields that identify an item: x-kubernetes-list-map-keys.
	Keys []string
	// Unordered says that the list is a set or a map, so that the order of its items means nothing.
	Unordered bool
}

// ListTypes gives the type of the list at a path.
type ListTypes func(Path) ListType

// Likeness says on what grounds an item was paired with another.
type Likeness int

// The grounds, from none to the best.
const (
	Unpaired Likeness = iota
	// Placed items have nothing in common, but one has taken the other's place.
	Placed
	// Alike items share some values.
	Alike
	// Same is identity: the keys or the name are equal, or the twin has all of the item's content and no other has.
	Same
)

// Twin is the counterpart of an item in another list.
type Twin struct {
	Index int
	Is    Likeness
}

// Pair finds the twin in others of each item. No two get the same. Only Same says that an item is that very one;
// the weaker grounds serve to describe a difference.
func Pair(items, others []any, keys []string) []Twin {
	p := pairing{items: items, others: others, keys: keys, twins: make([]Twin, len(items)), taken: make([]bool, len(others))}
	for _, stage := range []func(){p.pairEqual, p.pairNamed, p.pairByContent, p.pairByPlace} {
		if p.paired == min(len(items), len(others)) {
			break
		}
		stage()
	}
	return p.twins
}

// Spare returns the indexes in a list of count items that are nobody's twin on at least the given grounds.
func Spare(twins []Twin, count int, least Likeness) []int {
	taken := make([]bool, count)
	for _, twin := range twins {
		if twin.Is >= least {
			taken[twin.Index] = true
		}
	}
	var spare []int
	for i := range taken {
		if !taken[i] {
			spare = append(spare, i)
		}
	}
	return spare
}

// Pick returns the items at some indexes.
func Pick(list []any, indexes []int) []any {
	picked := make([]any, len(indexes))
	for i, index := range indexes {
		picked[i] = list[index]
	}
	return picked
}

// InOrder reports whether the twins stand in others in the order of their items. Equal ones may stand for each other.
func InOrder(twins []Twin, others []any) bool {
	rest := others
	for _, twin := range twins {
		if twin.Is <= Placed {
			continue
		}
		next := slices.IndexFunc(rest, func(other any) bool { return Equal(other, others[twin.Index]) })
		if next < 0 {
			return false
		}
		rest = rest[next+1:]
	}
	return true
}

type pairing struct {
	items, others []any
	keys          []string

	twins  []Twin
	taken  []bool
	paired int
}

func (p *pairing) join(i, j int, is Likeness) {
	if p.twins[i].Is == Unpaired && !p.taken[j] {
		p.twins[i], p.taken[j] = Twin{j, is}, true
		p.paired++
	}
}

// left returns the indexes, in each list, of the items that have no twin yet.
func (p *pairing) left() (items, others []int) {
	for i, twin := range p.twins {
		if twin.Is == Unpaired {
			items = append(items, i)
		}
	}
	return items, Spare(p.twins, len(p.others), Placed)
}

func (p *pairing) pairEqual() {
	for i := 0; i < len(p.items) && len(p.items) == len(p.others); i++ {
		if Equal(p.items[i], p.others[i]) {
			p.join(i, i, Same)
		}
	}
	items, others := p.left()
	holders := map[string][]int{}
	for _, j := range others {
		text := string(JSON(p.others[j]))
		holders[text] = append(holders[text], j)
	}
	for _, i := range items {
		text := string(JSON(p.items[i]))
		if queue := holders[text]; len(queue) > 0 {
			p.join(i, queue[0], Same)
			holders[text] = queue[1:]
		}
	}
}

// nameOf returns what an item is called, or "". Where the schema has no keys, Kubernetes' conventions name it.
func nameOf(item any, keys []string) string {
	fields, _ := item.(map[string]any)
	if len(keys) > 0 && fields != nil {
		values := make([]any, len(keys))
		for i, key := range keys {
			values[i] = fields[key]
		}
		return string(JSON(values))
	}
	for _, key := range []string{"mountPath", "name", "key", "id", "uid"} {
		if name, _ := fields[key].(string); name != "" {
			return key + "=" + name
		}
	}
	if IsCondition(item) {
		return "type=" + Object(fields).Text("type")
	}
	return ""
}

// IsCondition reports whether an item of a list has the form of a metav1.Condition.
func IsCondition(item any) bool {
	fields, _ := item.(map[string]any)
	return Object(fields).Text("type") != "" &&
		slices.Contains([]string{"True", "False", "Unknown"}, Object(fields).Text("status"))
}

// pairNamed goes only by names that no second item has, in either list.
func (p *pairing) pairNamed() {
	byName := func(list []any) map[string][]int {
		indexes := map[string][]int{}
		for i, item := range list {
			name := nameOf(item, p.keys)
			indexes[name] = append(indexes[name], i)
		}
		return indexes
	}
	others := byName(p.others)
	for name, items := range byName(p.items) {
		if name != "" && len(items) == 1 && len(others[name]) == 1 {
			p.join(items[0], others[name][0], Same)
		}
	}
}

// candidate is a possible pair. lacking and extra count the values that only the item has, and only the other.
type candidate struct{ i, j, shared, lacking, extra int }

func better(a, b candidate) int {
	distance := func(c candidate) int { return max(c.i-c.j, c.j-c.i) }
	return cmp.Or(min(a.lacking, 1)-min(b.lacking, 1), b.shared-a.shared, a.extra-b.extra, distance(a)-distance(b), a.i-b.i, a.j-b.j)
}

// pairByContent pairs the items that share the most values.
func (p *pairing) pairByContent() {
	items, others := p.left()
	values, holders := map[int]map[string]bool{}, map[string][]int{}
	for _, j := range others {
		values[j] = valuesOf(p.others[j])
		for value := range values[j] {
			holders[value] = append(holders[value], j)
		}
	}
	var best []candidate
	// These count, for each item of either list, the possible pairs in which the other only has fields added.
	extensions, extended := map[int]int{}, map[int]int{}
	for _, i := range items {
		own, name := valuesOf(p.items[i]), nameOf(p.items[i], p.keys)
		var found []candidate
		for _, j := range likelyHolders(own, holders) {
			if other := nameOf(p.others[j], p.keys); name != "" && other != "" && other != name {
				continue
			}
			shared := 0
			for value := range own {
				if values[j][value] {
					shared++
				}
			}
			found = append(found, candidate{i, j, shared, len(own) - shared, len(values[j]) - shared})
			if shared == len(own) && extends(p.others[j], p.items[i]) {
				extensions[i]++
				extended[j]++
			}
		}
		const kept = 8
		slices.SortFunc(found, better)
		best = append(best, found[:min(len(found), kept)]...)
	}
	slices.SortFunc(best, better)
	for _, c := range best {
		if extensions[c.i] == 1 && extended[c.j] == 1 && extends(p.others[c.j], p.items[c.i]) {
			p.join(c.i, c.j, Same)
		} else {
			p.join(c.i, c.j, Alike)
		}
	}
}

// valuesOf returns the leaves of an item, each as text that has its place too.
func valuesOf(item any) map[string]bool {
	values := map[string]bool{}
	for _, leaf := range Leaves(nil, item) {
		values[leaf.Path.Pattern().Pointer()+string(JSON(leaf.Value))] = true
	}
	return values
}

// likelyHolders returns the items that have one of the rarest of some values. That keeps the search far from quadratic.
func likelyHolders(values map[string]bool, holders map[string][]int) []int {
	const rarest, most = 3, 256
	var held []string
	for value := range values {
		if len(holders[value]) > 0 {
			held = append(held, value)
		}
	}
	slices.SortFunc(held, func(a, b string) int { return cmp.Or(len(holders[a])-len(holders[b]), cmp.Compare(a, b)) })
	var likely []int
	for _, value := range held[:min(len(held), rarest)] {
		if len(holders[value]) <= most {
			likely = append(likely, holders[value]...)
		}
	}
	slices.Sort(likely)
	return slices.Compact(likely)
}

// extends reports whether wider differs from value only by keys that were added to its maps.
func extends(wider, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		content, ok := wider.(map[string]any)
		for key, below := range value {
			if other, found := content[key]; !found || !extends(other, below) {
				return false
			}
		}
		return ok
	case []any:
		list, ok := wider.([]any)
		return ok && slices.EqualFunc(list, value, extends)
	}
	return Equal(wider, value)
}

func (p *pairing) pairByPlace() {
	items, others := p.left()
	for n, i := range items {
		if len(items) == len(others) {
			p.join(i, others[n], Placed)
		} else if i < len(p.others) {
			p.join(i, i, Placed)
		}
	}
}
