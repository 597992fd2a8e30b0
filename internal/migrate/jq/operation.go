package jq

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Operation is one entry of an edit.
type Operation struct {
	site Site
	// apply returns obj itself, or a changed copy.
	apply func(ctx context.Context, env Env, obj object.Object) (object.Object, error)
	// places covers what it may change. named says that the author wrote them as paths.
	places      []object.Path
	named       bool
	readsSecret bool
	// sets and removes are those of its named places that get a whole value, and that go.
	sets, removes []object.Path
	// removesAll holds the path of a remove that has no filter, so that every place of it goes.
	removesAll []object.Path
	// renames holds the two paths of a rename, if both are of keys and "[]".
	renames []object.Rename
}

func pathOperation(site Site, paths ...*Program) Operation {
	op := Operation{site: site, named: true}
	for _, path := range paths {
		op.places = append(op.places, path.places...)
		op.readsSecret = op.readsSecret || path.readsSecret
	}
	return op
}

// Set puts a value, which holds no null, at each place that a path names.
func Set(line int, path *Program, value any) Operation {
	return assign(Site{"set", line}, path, value, func(any) bool { return true })
}

// Default is Set for the places that are unset.
func Default(line int, path *Program, value any) Operation {
	return assign(Site{"default", line}, path, value, func(old any) bool { return object.IsEmpty(old, object.Unset) })
}

func assign(site Site, path *Program, value any, wanted func(old any) bool) Operation {
	op := pathOperation(site, path)
	op.sets = path.places
	op.apply = func(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
		places, err := path.locate(ctx, env, site, obj)
		if err != nil {
			return nil, err
		}
		places = slices.DeleteFunc(places, func(place object.Path) bool {
			old, _ := obj.Get(place)
			return !wanted(old) || object.Equal(old, value)
		})
		for _, place := range places {
			if err := checkRoom(site, obj, place); err != nil {
				return nil, err
			}
		}
		result := rewritten(obj, places, value)
		for _, place := range places {
			if held, _ := result.Get(place); !object.Equal(held, value) {
				return nil, site.refusef("the path names %s and another place that overlaps it; name each place once", place)
			}
		}
		return result, nil
	}
	return op
}

// Remove deletes each place that a path names.
func Remove(line int, path *Program) Operation {
	site := Site{"remove", line}
	op := pathOperation(site, path)
	op.removes = path.places
	if path.pattern != nil {
		op.removesAll = []object.Path{path.pattern}
	}
	op.apply = func(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
		places, err := path.locate(ctx, env, site, obj)
		if err != nil {
			return nil, err
		}
		return rewritten(obj, slices.DeleteFunc(places, func(place object.Path) bool {
			_, exists := obj.Get(place)
			return !exists
		}), removed{}), nil
	}
	return op
}

// JQ replaces the object with what a program yields.
func JQ(line int, program *Program) Operation {
	site := Site{"jq", line}
	op := Operation{site: site, places: program.places, readsSecret: program.readsSecret}
	op.apply = func(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
		values, err := program.run(ctx, env, site, obj, 2)
		if err != nil {
			return nil, err
		}
		if len(values) == 1 {
			if result, ok := values[0].(map[string]any); ok {
				return result, checkNulls(site, obj, result)
			}
		}
		return nil, site.refusef(`yields %s, and must yield exactly one object; write "if ... then ... end" to leave some objects alone`,
			describeResults(values))
	}
	return op
}

// Call lets a Go function change the object.
func Call(line int, name string, fn Func) Operation {
	site := Site{"func " + name, line}
	op := Operation{site: site, places: []object.Path{nil}}
	op.apply = func(ctx context.Context, env Env, obj object.Object) (object.Object, error) {
		changed := runtime.DeepCopyJSON(obj)
		err := callSafely(ctx, fn, changed)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return nil, site.failed(env, "%v", err)
		}
		value, err := new(exporter).export(changed, nil, 0)
		if err != nil {
			return nil, site.notExported(err)
		}
		result, _ := value.(map[string]any)
		return result, checkNulls(site, obj, result)
	}
	return op
}

func callSafely(ctx context.Context, fn Func, obj map[string]any) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return fn(ctx, obj)
}
