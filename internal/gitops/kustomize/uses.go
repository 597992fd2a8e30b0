package kustomize

import (
	"maps"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
)

// This file tells which patches and field paths the builds have applied. The others are left to a person.

// Use is a patch with one target, which is nil where the patch names its own.
type Use struct {
	Target object.Object
	// Applied holds the documents that have been seen to apply to an object.
	Applied map[int]bool
}

// Uses holds inline patches and field paths, as they read once migrated.
type Uses map[string]Use

func useID(target object.Object, text string) string {
	// The source of a replacement has its path among the keys of its selector.
	return string(object.JSON(target.Without(object.Keys("fieldPath")))) + text
}

// Of returns the use of a text with a target.
func (u Uses) Of(target object.Object, text string) Use {
	return Use{target, u[useID(target, text)].Applied}
}

func (u Uses) add(selector *Selector, text string, applied map[int]bool) {
	var target object.Object
	if selector != nil {
		target = selector.New
	}
	use := Use{target, map[int]bool{}}
	maps.Copy(use.Applied, applied)
	maps.Copy(use.Applied, u.Of(target, text).Applied)
	u[useID(target, text)] = use
}

// UsesOf returns those of a file that is a patch.
func (t *Tree) UsesOf(file string) []Use {
	uses := Uses{}
	for _, patch := range t.parts.patches[file] {
		uses.add(patch.Target, "", patch.Applied)
	}
	return slices.Collect(maps.Values(uses))
}

// InlineUses returns those of what is no file.
func (t *Tree) InlineUses() Uses {
	uses := Uses{}
	for _, patch := range t.parts.patches[""] {
		if len(patch.Applied) > 0 {
			text, _ := t.withFluxPatches(patch.Body.Text(), false).(string)
			uses.add(patch.Target, text, patch.Applied)
		}
	}
	for _, k := range t.byDir {
		for _, reference := range k.References {
			for i := 0; reference.IsApplied && i < len(reference.Paths); i++ {
				uses.add(reference.Selector, reference.Paths[i].New, map[int]bool{0: true})
			}
		}
	}
	return uses
}
