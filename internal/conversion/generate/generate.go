// Package generate makes objects from a CRD's schema, and cuts objects down to chosen fields.
// It is pure and seeded.
package generate

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

const (
	// Objects are made until a few in a row show no new field or enum value, within these bounds.
	maxObjects, maxIdle = 24, 3
	maxBytes            = 2 << 20
	// maxItems bounds the lists and maps that minItems and minProperties ask for.
	maxItems = 256
	// maxPartners bounds the fields of an object among which one looks for another that it needs.
	maxPartners = 16
)

// Generator makes objects of one version. It is not safe for concurrent use.
type Generator struct {
	apiVersion, kind string
	root             *node
	random           *rand.Rand
	serial           int
	edges            bool
}

// New returns a generator. The same seed gives the same objects.
func New(def *crd.Definition, version string, seed uint64) *Generator {
	return &Generator{
		apiVersion: def.APIVersion(version), kind: def.Spec.Names.Kind,
		root: newRoot(def.Schema(version)), random: rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // Test data, which must repeat.
	}
}

// Objects returns objects that the schema allows, and that between them have a value that is not zero in
// as many fields as could be satisfied. One is not enough, as fields may exclude each other.
// Their metadata has only a name.
func (g *Generator) Objects() []object.Object {
	var objects []object.Object
	seen := map[string]bool{}
	for tries, idle, size := 0, 0, 0; tries < maxObjects && idle < maxIdle && size < maxBytes; tries++ {
		obj, known := g.object(), len(seen)
		if obj == nil {
			continue
		}
		g.Mark(seen, obj)
		if idle++; len(seen) > known || objects == nil {
			objects, idle, size = append(objects, obj), 0, size+len(object.JSON(obj))
		}
	}
	return objects
}

// Edges returns an object with the values that Go types mishandle: integers that a float64 cannot hold, a string where
// an integer is allowed too, and false or 0 where the default is something else. It is nil if none could be made.
func (g *Generator) Edges() object.Object {
	g.edges = true
	defer func() { g.edges = false }()
	return g.object()
}

func (g *Generator) object() object.Object {
	head := map[string]any{"apiVersion": g.apiVersion, "kind": g.kind}
	fields := g.fields(g.root, false)
	for _, name := range g.names() {
		head["metadata"] = map[string]any{"name": name}
		maps.Copy(fields, head)
		if content, ok := g.satisfy(g.root, fields); ok {
			return content
		}
	}
	return nil
}

// names are the names to try: a free one, and then those that a singleton's rules may ask for.
func (g *Generator) names() []any {
	names := []any{"verify-" + g.word()}
	if name := g.root.name; name != nil && !name.allows(names[0]) {
		if value, ok := g.scalar(name); ok {
			names[0] = value
		}
	}
	if g.root.mentions("metadata.name") {
		names = append(names, g.root.literals()...)
	}
	return names
}

// value makes a value that the node allows. Lists have two items, since a webhook may mishandle all but
// the first. Inside a second item they are thin, with one, or nested lists would double at every level.
func (g *Generator) value(n *node, thin bool) (any, bool) {
	defer func() { n.uses++ }()
	switch {
	case len(n.limits.Enum) > 0:
		return g.scalar(n)
	case n.item != nil:
		return g.list(n, thin)
	case n.schema.Type == "object" || n.schema.Type == "" && !n.schema.XIntOrString:
		return g.satisfy(n, g.fields(n, thin))
	}
	return g.scalar(n)
}

func (g *Generator) fields(n *node, thin bool) map[string]any {
	fields := map[string]any{}
	for _, key := range n.keys {
		if value, ok := g.value(n.fields[key], thin); ok {
			fields[key] = value
		}
	}
	for i := 0; n.entry != nil && i < min(max(number(n.limits.MinProperties), 1), maxItems); i++ {
		if value, ok := g.value(n.entry, thin); ok {
			fields[g.word()] = value
		}
	}
	switch {
	case n.schema.XEmbeddedResource:
		for key, value := range map[string]any{"apiVersion": "v1", "kind": "ConfigMap"} {
			if field := n.fields[key]; field == nil || field.allows(value) {
				fields[key] = value
			}
		}
		fields["metadata"] = g.metadata()
	case n.isFree() && strings.HasSuffix(n.pattern, ".metadata"):
		return g.metadata()
	case n.isFree():
		fields[FreeKey] = g.word()
	}
	return fields
}

// FreeKey is the key that is made up for an object whose schema names none, and keeps any.
const FreeKey = "anyKey"

func (g *Generator) metadata() map[string]any {
	return map[string]any{"name": g.word(), "labels": map[string]any{"app": g.word()}, "annotations": map[string]any{"note": g.word()}}
}

func (g *Generator) list(n *node, thin bool) (any, bool) {
	least := min(max(number(n.limits.MinItems), 1), maxItems)
	want := least
	if !thin {
		want = max(least, 2)
	}
	var items []any
	for tries := 0; len(items) < want && tries < want+3; tries++ {
		item, ok := g.value(n.item, thin || len(items) > 0 || tries > 1)
		if !ok {
			continue
		}
		candidates := []any{item}
		if fields, ok := item.(map[string]any); ok && n.rules != nil && tries > 1 {
			candidates = append(candidates, n.variants(fields)...)
		}
		for _, item := range candidates {
			if slices.ContainsFunc(items, func(other any) bool { return n.collide(item, other) }) {
				continue
			}
			if longer := append(slices.Clip(items), item); len(longer) < least || n.allows(longer) {
				items = longer
				break
			}
		}
	}
	return items, len(items) >= least
}

// variants returns an item of this list with one field changed to a string from the list's rules,
// or left out, for rules that speak of all items.
func (n *node) variants(fields map[string]any) []any {
	const most = 64
	var changed, cut []any
	for _, key := range n.item.keys {
		if !n.mentions("." + key) {
			continue
		}
		for _, text := range n.literals() {
			other := maps.Clone(fields)
			if other[key] = text; n.item.fields[key].schema.Type == "string" && n.item.fields[key].allows(text) {
				changed = append(changed, other)
			}
		}
		other := maps.Clone(fields)
		if delete(other, key); !n.item.requires(key) {
			cut = append(cut, other)
		}
	}
	variants := slices.Concat(changed, cut)
	return slices.DeleteFunc(variants[:min(len(variants), most)], func(item any) bool { return !n.item.allows(item) })
}

// satisfy returns as many of the fields as the node's rules allow together. It adds them one at a time,
// those that were left out most often first, so that successive objects take turns at a union.
func (g *Generator) satisfy(n *node, fields map[string]any) (map[string]any, bool) {
	if n.allows(fields) {
		return fields, true
	}
	search := &search{node: n, checks: 400 + 2*len(fields)}
	kept, ok := map[string]any{}, false
	var optional []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if n.requires(key) {
			kept[key] = fields[key]
		} else {
			optional = append(optional, key)
		}
	}
	g.random.Shuffle(len(optional), func(i, j int) { optional[i], optional[j] = optional[j], optional[i] })
	slices.SortStableFunc(optional, func(a, b string) int { return cmp.Compare(n.kept[a], n.kept[b]) })
	add := func(keys ...string) {
		wider := maps.Clone(kept)
		for _, key := range keys {
			if _, has := kept[key]; has {
				return
			}
			wider[key] = fields[key]
		}
		if search.mend(wider, !ok, keys) {
			kept, ok = wider, true
		}
	}
	// Some fields are allowed only together. The one whose turn it is gets a partner before others can shut it out.
	for i, key := range optional {
		if add(key); i == 0 && len(optional) <= maxPartners {
			for _, other := range optional[1:] {
				add(key, other)
			}
		}
	}
	for i, key := range optional {
		for _, other := range optional[:i] {
			add(key, other)
		}
	}
	if !ok {
		add()
	}
	if !ok {
		add(optional...)
	}
	for key := range kept {
		n.kept[key]++
	}
	return kept, ok
}

// search looks for values that pass the rules of one node, with a bound on the work.
type search struct {
	node   *node
	checks int
}

func (s *search) allows(fields map[string]any) bool {
	s.checks--
	return s.checks >= 0 && s.node.allows(fields)
}

// mend makes the fields pass by changing at most one of them, such as the discriminator of a union.
// Once an object has passed, only the keys added to it may change.
func (s *search) mend(fields map[string]any, anyKey bool, added []string) bool {
	if s.allows(fields) {
		return true
	}
	for _, key := range s.node.keys {
		before, had := fields[key]
		if s.checks < 0 || !anyKey && !slices.Contains(added, key) || !had && len(s.node.fields[key].limits.Enum) == 0 {
			continue
		}
		for _, other := range s.node.choices(key) {
			if fields[key] = other; s.allows(fields) {
				return true
			}
		}
		if fields[key] = before; !had {
			delete(fields, key)
		}
	}
	return false
}

// number reads a bound of a schema. One that is absent, or negative as only a manifest can have it, is 0.
func number(limit *int64) int { return int(max(ptr.Deref(limit, 0), 0)) }
