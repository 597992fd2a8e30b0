package spec

import (
	"slices"

	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

// forEachKind returns a step as it would be written out for each kind of its match, with that of a move filled in.
// So one step with a list has the hashes of the copies that it stands for, and can take their place.
func (b *builder) forEachKind(step entry) []entry {
	match, move := step.Value.Get("match"), step.Value.Get("move")
	listed := match.Field("kind")
	if listed.Value == nil {
		return []entry{step}
	}
	kinds := []entry{listed}
	if listed.Value.Kind == yaml12.List {
		kinds = b.nonEmptyList(listed, "kind")
	}
	if to := move.Field("kind"); to.Value != nil && len(kinds) > 1 {
		b.failf(to.Line, "the match lists several kinds, so each keeps its own; leave kind out of move, or write a step for each")
	}
	var steps []entry
	seen := map[string]bool{}
	for _, kind := range kinds {
		if seen[kind.Value.Text] {
			b.failf(kind.Line, "kind lists %.60s twice", kind.Value.Text)
		}
		seen[kind.Value.Text] = true
		one := withField(step.Value, "match", withField(match, "kind", kind.Value))
		if move != nil && move.Kind == yaml12.Map && move.Get("kind") == nil {
			one = withField(one, "move", withField(move, "kind", kind.Value))
		}
		steps = append(steps, entry{Key: step.Key, Line: step.Line, Value: one})
	}
	return steps
}

// withField returns a copy of a map in which a key has this value.
func withField(n *node, key string, value *node) *node {
	changed := *n
	changed.Fields = slices.Clone(n.Fields)
	if i := slices.IndexFunc(n.Fields, func(field entry) bool { return field.Key == key }); i >= 0 {
		changed.Fields[i].Value = value
	} else {
		changed.Fields = append(changed.Fields, entry{Key: key, Line: value.Line, Value: value})
	}
	return &changed
}
