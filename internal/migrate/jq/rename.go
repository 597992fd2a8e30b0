package jq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Rename moves a value from one place to another. With "[]" in both paths, it does so in each item.
func Rename(line int, from, to *Program, overwrite bool) (Operation, error) {
	if from.plain != nil && slices.Equal(from.plain, to.plain) || from.pattern != nil && slices.Equal(from.pattern, to.pattern) {
		return Operation{}, errors.New("from and to are the same path")
	}
	r := rename{Site{"rename", line}, from, to, overwrite}
	op := pathOperation(r.site, from, to)
	op.apply, op.sets, op.removes = r.applyOnce, to.places, from.places
	if from.plain != nil && to.plain != nil {
		op.renames = []object.Rename{{From: from.plain, To: to.plain}}
	}
	if from.pattern.Wildcards()+to.pattern.Wildcards() == 0 {
		return op, nil
	}
	op.apply, op.renames = r.applyToItems, []object.Rename{{From: from.pattern, To: to.pattern}}
	return op, checkItemRename(op.renames[0])
}

func checkItemRename(paths object.Rename) error {
	// With "[]" on one side, it would pass on every list of one item, and fail on the first longer one in production.
	if paths.From.Wildcards() == 0 || paths.To.Wildcards() == 0 {
		return errors.New(`"[]" names many places, so both paths need it, as in .spec.ports[].number; or use a jq operation`)
	}
	if last := len(paths.From) - 1; paths.From[last].Is != object.IsKey {
		return fmt.Errorf("%s names whole items; rename the list itself, or a key of each item", paths.From)
	}
	return paths.Check()
}

type rename struct {
	site      Site
	from, to  *Program
	overwrite bool
}

func (r rename) applyToItems(_ context.Context, _ Env, obj object.Object) (_ object.Object, err error) {
	paths := []object.Rename{{From: r.from.pattern, To: r.to.pattern}}
	for _, from := range obj.Expand(r.from.pattern) {
		if value, _ := obj.Get(from); !object.IsEmpty(value, object.Unset) {
			to, _ := from.Renamed(paths)
			if obj, err = r.move(obj, from, to, value); err != nil {
				return nil, err
			}
		}
	}
	return obj, nil
}

func (r rename) applyOnce(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
	sources, err := r.from.locate(ctx, env, r.site, obj)
	if err != nil || len(sources) == 0 {
		return obj, err
	}
	if len(sources) > 1 {
		return nil, r.site.refusef(`from names %d places, and must name one; for the items of a list, write plain paths with "[]" in both`, len(sources))
	}
	value, _ := obj.Get(sources[0])
	if object.IsEmpty(value, object.Unset) {
		return obj, nil
	}
	targets, err := r.to.locate(ctx, env, r.site, obj)
	if err != nil {
		return nil, err
	}
	if len(targets) != 1 {
		return nil, r.site.refusef("to names %d places, and must name one", len(targets))
	}
	return r.move(obj, sources[0], targets[0], value)
}

func (r rename) move(obj object.Object, from, to object.Path, value any) (object.Object, error) {
	if to.HasPrefix(from) {
		obj = obj.With(from, nil)
	} else if from.HasPrefix(to) && !r.overwrite {
		return r.hoist(obj, from, to, value)
	}
	if held, _ := obj.Get(to); !r.overwrite && !object.IsEmpty(held, object.Unset) && !object.Equal(held, value) {
		return nil, r.conflict(to, from)
	}
	if err := checkRoom(r.site, obj, to); err != nil {
		return nil, err
	}
	if obj = obj.With(to, value); to.HasPrefix(from) || from.HasPrefix(to) {
		return obj, nil
	}
	return obj.Without(from), nil
}

func (r rename) conflict(to, from object.Path) error {
	return r.site.refusef("%s holds another value than %s; remove one of them, or set overwrite: true", to, from)
}

// hoist puts a value in the place of a parent. What else the parent holds stays, which takes a value that is a map.
func (r rename) hoist(obj object.Object, from, to object.Path, value any) (object.Object, error) {
	rest := obj.Without(from)
	for above := from[:len(from)-1]; len(above) >= len(to); above = above[:len(above)-1] {
		if held, _ := rest.Get(above); !object.IsEmpty(held, object.EmptyCollection) {
			break
		} else if len(above) == len(to) {
			return obj.With(to, value), nil
		}
		rest = rest.Without(above)
	}
	held, _ := rest.Get(to)
	others, isParentMap := held.(map[string]any)
	fields, isMap := value.(map[string]any)
	if !isParentMap || !isMap {
		return nil, r.site.refusef("%s holds more than %s, which would be lost; move or remove that first, or set overwrite: true", to, from)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !object.IsEmpty(others[key], object.Unset) && !object.Equal(others[key], fields[key]) {
			return nil, r.conflict(to.Key(key), from.Key(key))
		}
		rest = rest.With(to.Key(key), fields[key])
	}
	return rest, nil
}
