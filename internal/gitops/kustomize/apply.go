package kustomize

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Apply returns an object as one document of a patch leaves it, which is nil if that deletes it.
func Apply(patch any, obj object.Object) (_ object.Object, err error) {
	defer func() {
		if cause := recover(); cause != nil { // Both libraries panic on some malformed patches.
			err = fmt.Errorf("%v", cause)
		}
	}()
	if operations, isList := patch.([]any); isList {
		return applyOperations(operations, obj)
	}
	return merge(object.Of(patch), obj)
}

func applyOperations(operations []any, obj object.Object) (object.Object, error) {
	// During a build every object has annotations, which patches rely on.
	annotations := object.Keys("metadata", "annotations")
	if obj.Map("metadata", "annotations") == nil {
		obj = obj.With(annotations, map[string]any{})
	}
	patch, err := jsonpatch.DecodePatch(object.JSON(operations))
	if err != nil {
		return nil, err
	}
	data, err := patch.Apply(object.JSON(obj))
	if err != nil {
		return nil, err
	}
	if obj, err = object.Decode(data); len(obj.Map("metadata", "annotations")) == 0 {
		obj = obj.Without(annotations)
	}
	return obj, err
}

func merge(patch, obj object.Object) (object.Object, error) {
	// These say which object is meant, and change nothing.
	for _, path := range []object.Path{object.Keys("apiVersion"), object.Keys("kind"), object.Keys("metadata", "name"), object.Keys("metadata", "namespace")} {
		if value, has := obj.Get(path); has {
			patch = patch.With(path, value)
		} else {
			patch = patch.Without(path)
		}
	}
	from, err := kyaml.FromMap(patch)
	if err != nil {
		return nil, err
	}
	into, err := kyaml.FromMap(obj)
	if err != nil {
		return nil, err
	}
	building.Lock()
	defer building.Unlock()
	nodes, err := patchstrategicmerge.Filter{Patch: from}.Filter([]*kyaml.RNode{into})
	if err != nil || len(nodes) == 0 || nodes[0].IsNilOrEmpty() {
		return nil, err
	}
	r, err := rendered(nodes[0])
	return r.Object, err
}

// Last is the index that "-" stands for in a JSON Pointer.
const Last = math.MaxInt32

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// ParsePointer reads a JSON Pointer. It takes each number for an index.
func ParsePointer(pointer string) (path object.Path) {
	for _, name := range strings.Split(pointer, "/")[1:] {
		if index, err := strconv.Atoi(name); err == nil && index >= 0 && strconv.Itoa(index) == name {
			path = path.Index(index)
		} else if name == "-" {
			path = path.Index(Last)
		} else {
			path = path.Key(pointerEscapes.Replace(name))
		}
	}
	return path
}

// Pointer is the inverse of ParsePointer.
func Pointer(path object.Path) string {
	if last := len(path) - 1; last >= 0 && path[last].Index == Last {
		return path[:last].Pointer() + "/-"
	}
	return path.Pointer()
}

// FirstItems returns a path with 0 for each index, so that an object which holds nothing else has no gaps.
func FirstItems(path object.Path) object.Path {
	path = slices.Clone(path)
	for i := range path {
		path[i].Index = 0
	}
	return path
}

// Matches reports whether a key of a selector, which is a regular expression, is unset or matches one of some texts.
func Matches(pattern string, texts ...string) bool {
	if pattern == "" || slices.Contains(texts, pattern) {
		return true
	}
	form, err := regexp.Compile("^(?:" + pattern + ")$")
	return err == nil && slices.ContainsFunc(texts, form.MatchString)
}
