package jq

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// checkIdentity refuses a result that is another object, or that changes what only a server sets.
func checkIdentity(site Site, before, after object.Object) error {
	const advice = "an edit keeps the object's identity; use move or create for a new one"
	if before.Kind() != after.Kind() {
		return site.refusef("changes .kind: %s", advice)
	}
	if was, is := before.APIVersion(), after.APIVersion(); was != is && (object.Group(was) != object.Group(is) || CheckAPIVersion(is) != nil) {
		return site.refusef("changes more of .apiVersion than its version: %s", advice)
	}
	old, metadata := before.Map("metadata"), after.Map("metadata")
	if object.SameMap(old, metadata) {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(metadata))
	slices.Sort(keys)
	for _, key := range keys {
		switch path := object.Keys("metadata", key); {
		case object.Equal(old[key], metadata[key]):
		case key == "name" || key == "namespace":
			return site.refusef("changes %s: %s", path, advice)
		case object.IsAssigned(path):
			return site.refusef("changes %s, which is part of the object's identity and only the server sets; leave it as it is", path)
		}
	}
	return nil
}

// checkNulls refuses a null that the operation made. That is nearly always an absent field that was copied,
// and a server would take it for a removal. A null that the input had may move with its item or its map.
func checkNulls(site Site, before, after object.Object) error {
	if !hasNewNull(map[string]any(after), map[string]any(before), true) {
		return nil
	}
	patterns, holders := map[string]bool{}, map[string]bool{}
	eachNull(nil, map[string]any(before), func(path object.Path, holder any) {
		patterns[path.Pattern().String()], holders[string(object.JSON(holder))] = true, true
	})
	var err error
	eachNull(nil, map[string]any(after), func(path object.Path, holder any) {
		if old, had := before.Get(path); err != nil || had && old == nil {
			return
		}
		if !patterns[path.Pattern().String()] && !holders[string(object.JSON(holder))] {
			err = site.refusef("puts a new null at %s, as copying an absent field does; test for the field first, or use rename or remove", path)
		}
	})
	return err
}

func hasNewNull(value, was any, had bool) bool {
	switch value := value.(type) {
	case nil:
		return !had || was != nil
	case map[string]any:
		old, _ := was.(map[string]any)
		if object.SameMap(value, old) {
			return false
		}
		for key, item := range value {
			if before, ok := old[key]; hasNewNull(item, before, ok) {
				return true
			}
		}
	case []any:
		old, _ := was.([]any)
		for i, item := range value {
			if i < len(old) && hasNewNull(item, old[i], true) || i >= len(old) && hasNewNull(item, nil, false) {
				return true
			}
		}
	}
	return false
}

// eachNull visits the nulls in order of path, with the map that holds each. Of a list it visits only the first.
func eachNull(path object.Path, value any, visit func(path object.Path, holder any)) {
	switch typed := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			if typed[key] == nil {
				visit(path.Key(key), value)
			}
			eachNull(path.Key(key), typed[key], visit)
		}
	case []any:
		if i := slices.Index(typed, nil); i >= 0 {
			visit(path.Index(i), value)
		}
		for i, item := range typed {
			eachNull(path.Index(i), item, visit)
		}
	}
}
