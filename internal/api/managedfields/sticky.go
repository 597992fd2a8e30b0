package managedfields

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// The API server works out what an apply removes at the version of the manager's entry. If the apply is at another
// version, it converts what is left, and puts back whole each member that is then still there. No entry can prevent that.

// sticky lists the places in After that an apply at Before's version can no longer make smaller, or remove.
func (t *tracer) sticky() (paths []object.Path, err error) {
	if t.Before == nil || t.From == nil {
		return nil, nil
	}
	refilled, err := t.withoutApplied()
	if err != nil {
		return nil, err
	}
	movesWhole := slices.ContainsFunc(t.gone, func(s source) bool { return s.whole && hasParts(s.Value) })
	for _, n := range t.targets {
		if n.owners&t.appliers == 0 || isKey(n.owned) || n.Path.HasPrefix(compare.Annotations) {
			continue
		}
		was, wasThere := t.before.find(n.owned)
		isCoarser := hasParts(n.Value) && (wasThere && !isWhole(t.From, was.Leaf) || !wasThere && !movesWhole)
		left, isLeft := refilled.find(n.owned)
		if path := t.To.Pattern(n.Path); (isCoarser || n.isMerged || isLeft && !object.Equal(left.Value, n.Value)) && !path.Under(paths) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func hasParts(value any) bool {
	fields, _ := value.(map[string]any)
	items, _ := value.([]any)
	return len(fields)+len(items) > 0
}

// withoutApplied returns what the conversion makes of Before with no value that an applier could leave out.
func (t *tracer) withoutApplied() (finder, error) {
	obj := t.Before
	for _, s := range t.sources {
		if s.whole && s.owners&t.appliers != 0 && s.Path[len(s.Path)-1].Is == object.IsKey && !isKey(s.owned) && !t.From.Requires(s.Path) {
			obj = obj.Without(s.Path)
		}
	}
	if t.Probe == nil || t.appliers == 0 {
		return newFinder(nil), nil
	}
	results, err := t.Probe([]object.Object{obj})
	if err != nil {
		return finder{}, err
	}
	return newFinder(results[0]), nil
}
