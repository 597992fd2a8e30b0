package jq

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// locate returns the places that a path expression names in an object. They need not exist.
func (p *Program) locate(ctx context.Context, env Env, site Site, obj object.Object) ([]object.Path, error) {
	if p.plain != nil {
		return []object.Path{p.plain}, nil
	}
	values, err := p.run(ctx, env, site, obj, maxPlaces+1)
	if err != nil {
		return nil, err
	}
	if len(values) > maxPlaces {
		return nil, site.stopped(fmt.Errorf("names more than %d places", maxPlaces))
	}
	paths := make([]object.Path, len(values))
	for i, value := range values {
		segments, _ := value.([]any)
		if len(segments) == 0 {
			return nil, site.refusef("the path names the whole object; name a field in it")
		}
		for _, segment := range segments {
			switch segment := segment.(type) {
			case string:
				paths[i] = append(paths[i], object.Segment{Key: segment})
			case int64:
				paths[i] = append(paths[i], object.Segment{Index: fromStart(obj, paths[i], segment), Is: object.IsIndex})
			default:
				return nil, site.refusef("the path has a slice or a fraction after %s; name whole items, or use a jq operation", paths[i])
			}
		}
	}
	return paths, nil
}

// fromStart resolves an index that counts from the end. One before the start becomes one that no list has.
func fromStart(obj object.Object, at object.Path, index int64) int {
	if index < 0 {
		value, _ := obj.Get(at)
		list, _ := value.([]any)
		if index += int64(len(list)); index < 0 {
			return maxItems
		}
	}
	return int(index)
}

// checkRoom refuses a place that could be made only by replacing a value above it, or by padding a list with nulls.
func checkRoom(site Site, obj object.Object, path object.Path) error {
	for i, segment := range path {
		parent, _ := obj.Get(path[:i])
		_, isMap := parent.(map[string]any)
		list, isList := parent.([]any)
		switch {
		case parent != nil && !isMap && segment.Is == object.IsKey, parent != nil && !isList && segment.Is == object.IsIndex:
			return site.refusef("%s is %s, so it has no place for %s; leave such objects out with where", path[:i], describe(parent), path)
		case segment.Is == object.IsIndex && segment.Index > len(list):
			return site.refusef("the index is outside %s, which has %d items, and the gap would hold null", path[:i], len(list))
		}
	}
	return nil
}

// removed stands in for the value of a place that is to go.
type removed struct{}

// rewrite returns a copy of parent with value at each of the paths, from depth on. It copies each map
// and list once, and removes items only after all else, so that no path moves the place of another.
func rewrite(parent any, paths []object.Path, depth int, value any) any {
	groups := map[object.Segment][]object.Path{}
	for _, path := range paths {
		if len(path) == depth {
			return value
		}
		groups[path[depth]] = append(groups[path[depth]], path)
	}
	if paths[0][depth].Is == object.IsIndex {
		old, _ := parent.([]any)
		list := append(slices.Clone(old), removed{})
		for segment, group := range groups {
			list[segment.Index] = rewrite(list[segment.Index], group, depth+1, value)
		}
		return slices.DeleteFunc(list, func(item any) bool { return item == removed{} })
	}
	old, _ := parent.(map[string]any)
	content := make(map[string]any, len(old)+1)
	maps.Copy(content, old)
	for segment, group := range groups {
		if content[segment.Key] = rewrite(old[segment.Key], group, depth+1, value); content[segment.Key] == (removed{}) {
			delete(content, segment.Key)
		}
	}
	return content
}

func rewritten(obj object.Object, paths []object.Path, value any) object.Object {
	if len(paths) == 0 {
		return obj
	}
	content, _ := rewrite(map[string]any(obj), paths, 0, value).(map[string]any)
	return content
}
