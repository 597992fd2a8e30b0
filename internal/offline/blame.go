package offline

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file finds the line that is most likely the cause of what is wrong with a build.

// blame is for an object that differs at some paths. The lines are those of the files as they are.
func (c *renderCheck) blame(b *build, source kustomize.Source, paths []object.Path) string {
	if patch := c.suspect(b, source); patch != nil {
		return c.positionOfPatch(patch)
	}
	return c.blameKeys(b, source, paths, os.ReadFile)
}

// blameFailure is for a build that would fail.
func (c *renderCheck) blameFailure(b *build, old []kustomize.Rendered) string {
	for _, found := range old {
		if patch := c.suspect(b, found.Source); patch != nil {
			return c.positionOfPatch(patch)
		}
	}
	if position := c.search(b, kindNames(c.migrator.matched), os.ReadFile); position != "" {
		return position
	}
	return c.shown(b.File) + ":1"
}

// suspect returns a patch of an object that could not be migrated, or that is not among the files to change.
func (c *renderCheck) suspect(b *build, source kustomize.Source) *kustomize.Patch {
	for _, k := range c.tree.Under(b.Kustomization) {
		for _, patch := range k.Patches {
			isStuck := patch.Body.IsChanged() && !c.drafts.Has(patch.Body.At.File) ||
				patch.Target != nil && !object.Equal(patch.Target.Old, patch.Target.New) && !c.drafts.Has(k.File)
			if slices.Contains(c.overlays.Applied(source), patch) && (isStuck || c.overlays.IsDoubtful(patch)) && patch.Body.At.File != "" {
				return patch
			}
		}
	}
	return nil
}

func (c *renderCheck) positionOfPatch(patch *kustomize.Patch) string {
	at := patch.Body.At
	if target := patch.Target; target != nil && target.At.File != "" && !object.Equal(target.Old, target.New) && !c.drafts.Has(target.At.File) {
		at = target.At
	} else if !patch.Body.InFile && at.Path == nil { // One of Flux is known by its text.
		data, _ := os.ReadFile(at.File)
		return fmt.Sprintf("%s:%d", c.shown(at.File), lineOfText(string(data), patch.Body.OldText()))
	}
	return c.position(at)
}

// lineOfText finds the lines of a text in a file, however far they are indented there. It returns 1 if it cannot.
func lineOfText(content, text string) int {
	if at := regexp.MustCompile(strings.Join(strings.Fields(regexp.QuoteMeta(text)), `\s+`)).FindStringIndex(content); at != nil {
		return strings.Count(content[:at[0]], "\n") + 1
	}
	return 1
}

// blameKeys looks for the last keys of some paths in the overlays, and else goes to the object's own file.
func (c *renderCheck) blameKeys(b *build, source kustomize.Source, paths []object.Path, read kustomize.Read) string {
	var words []string
	for _, rename := range slices.Backward(c.migrator.hints().Renames) {
		for _, path := range paths {
			if was, isRenamed := path.Renamed([]object.Rename{{From: rename.To, To: rename.From}}); isRenamed {
				paths = append(slices.Clip(paths), was)
			}
		}
	}
	for _, path := range paths {
		for _, segment := range slices.Backward(path) {
			if segment.Is == object.IsKey && !slices.Contains([]string{"apiVersion", "kind", "name", "spec"}, segment.Key) {
				words = append(words, segment.Key)
				break
			}
		}
	}
	if position := c.search(b, words, read); position != "" {
		return position
	}
	if source.File == "" {
		return c.shown(b.File) + ":1"
	}
	return c.positionOf(source, slices.Concat(paths[:min(len(paths), 1)]...), read)
}

// search returns the first line with one of some words, in the patches and the configuration of a build.
func (c *renderCheck) search(b *build, words []string, read kustomize.Read) string {
	files := c.tree.Files(b.Kustomization)
	for _, word := range words {
		form := regexp.MustCompile(`(?m)^[^#\n]*\b` + regexp.QuoteMeta(word) + `\b`)
		for _, file := range slices.Sorted(maps.Keys(files)) {
			if files[file]&(kustomize.AsPatch|kustomize.AsConfig) == 0 {
				continue
			}
			data, _ := read(file) // It has been built.
			if at := form.FindIndex(data); at != nil {
				return fmt.Sprintf("%s:%d", c.shown(file), strings.Count(string(data[:at[0]]), "\n")+1)
			}
		}
	}
	return ""
}

func (c *renderCheck) position(at kustomize.Place) string {
	data, _ := os.ReadFile(at.File) // It has been built.
	file, err := yamlfile.ParseValues(c.shown(at.File), data)
	if err != nil || at.Document >= len(file.Values()) {
		return c.shown(at.File) + ":1"
	}
	return file.Position(at.Place)
}

// positionOf returns that of a field in an object's own file.
func (c *renderCheck) positionOf(source kustomize.Source, path object.Path, read kustomize.Read) string {
	data, _ := read(source.File) // It has been built.
	if file, err := yamlfile.Parse(c.shown(source.File), data); err == nil {
		for _, found := range file.Objects {
			if found.Object.Key() == source.Key {
				return file.Position(found.Place.Below(path))
			}
		}
	}
	return c.shown(source.File) + ":1"
}
