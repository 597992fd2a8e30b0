package kustomize

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// FluxGroup is that of Flux's Kustomization.
const FluxGroup = "kustomize.toolkit.fluxcd.io"

// IsFlux reports a Kustomization of Flux.
func IsFlux(obj object.Object) bool {
	return obj.Kind() == "Kustomization" && object.Group(obj.APIVersion()) == FluxGroup
}

// FluxSettings returns what of a Kustomization of Flux decides its build. It is nil if that adds nothing to its folder's own.
func FluxSettings(obj object.Object) object.Object {
	settings := object.Object{}
	for _, key := range []string{"patches", "components", "targetNamespace", "namePrefix", "nameSuffix", "commonMetadata"} {
		if value := obj.Map("spec")[key]; !object.IsEmpty(value, object.Unset|object.EmptyCollection) {
			settings[key] = value
		}
	}
	if len(settings) == 0 {
		return nil
	}
	settings["path"], settings["source"] = obj.Text("spec", "path"), obj.Text("spec", "sourceRef", "name")
	return settings
}

// fluxFolder finds the folder that a Kustomization in a file builds. Its source may be another repository,
// or an artifact that is made of a part of this one, so that is a guess: the first folder above the file that has the path.
func fluxFolder(settings object.Object, file, top string) string {
	path, source := filepath.Clean("./"+settings.Text("path")), settings.Text("source")
	// Every repository has the path ".". This is what `flux bootstrap` calls the one that it is in.
	if path == "." && source != "flux-system" || !filepath.IsLocal(path) {
		return ""
	}
	candidates := []string{filepath.Join(top, path), filepath.Join(top, filepath.Base(source), path)}
	for dir := filepath.Dir(file); len(dir) > len(top); dir = filepath.Dir(dir) {
		candidates = slices.Insert(candidates, 2, filepath.Join(dir, path))
	}
	if i := slices.IndexFunc(candidates, isDir); i >= 0 {
		return yamlfile.RealPath(candidates[i])
	}
	return ""
}

// Flux returns what Flux builds for some FluxSettings in a file below top, or nil if that is not in this repository.
func (t *Tree) Flux(settings object.Object, file, top string) *Kustomization {
	dir := fluxFolder(settings, file, top)
	if dir == "" {
		return nil
	}
	k := &Kustomization{Dir: dir, File: file, Settings: settings, files: map[string]Role{file: AsConfig}}
	content := object.Object{"resources": t.fluxResources(dir), "namespace": settings["targetNamespace"], "commonAnnotations": settings.Map("commonMetadata")["annotations"]}
	for _, key := range []string{"patches", "components", "namePrefix", "nameSuffix"} {
		content[key] = settings[key]
	}
	if labels := settings.Map("commonMetadata", "labels"); labels != nil {
		content["labels"] = []any{map[string]any{"pairs": labels}}
	}
	var typed types.Kustomization
	typed, k.omitted, k.Err = localOnly(dir, object.JSON(content))
	k.flux = &typed
	t.readFiles(k, typed)
	for _, item := range settings.List("patches") {
		k.Patches = append(k.Patches, t.fluxPatch(object.Of(item), file))
	}
	return k
}

// fluxFile returns the kustomization that stands for one of Flux, as it would be in a folder.
func (k *Kustomization) fluxFile(dir string) ([]byte, error) {
	relative := func(paths []string) (names []string) {
		for _, path := range paths {
			name, _ := filepath.Rel(dir, path)
			names = append(names, name)
		}
		return names
	}
	content := *k.flux
	content.Resources, content.Components = relative(k.Resources), relative(k.Components)
	return json.Marshal(content)
}

var holdsKind = regexp.MustCompile(`(?m)(^|[{,] *)"?kind"?:`)

// fluxResources lists a folder as Flux does: its kustomization if it has one, or else its manifests and the kustomizations below.
func (t *Tree) fluxResources(dir string) (names []string) {
	if t.roles == nil {
		t.byDir, t.roles = map[string]*Kustomization{}, map[string]Role{}
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // What cannot be read is no resource.
		name, _ := filepath.Rel(dir, path)
		switch {
		case err != nil, entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir() && t.Open(path) != nil:
			names = append(names, name)
			return fs.SkipDir
		case (filepath.Ext(path) == ".yaml" || filepath.Ext(path) == ".yml") && t.roles[path]&^AsResource == 0:
			if data, _ := os.ReadFile(path); holdsKind.Match(data) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names
}

func fluxID(entry object.Object) string {
	return string(object.JSON([]any{entry["target"], entry["patch"]}))
}

func (t *Tree) fluxPatch(entry object.Object, file string) *Patch {
	p, id := &t.parts, fluxID(entry)
	if p.flux == nil {
		p.flux = map[string]*Patch{}
	}
	if p.flux[id] == nil {
		p.flux[id] = p.patch(p.selector(entry.Map("target"), Place{}), p.inline(entry.Text("patch"), Place{}))
		p.flux[id].Body.At.File = file
	}
	return p.flux[id]
}

// WithFluxPatches returns an object in which each patch of Flux says what it is to say.
func (t *Tree) WithFluxPatches(obj object.Object) object.Object {
	if !IsFlux(obj) {
		return obj
	}
	return object.Of(t.withFluxPatches(map[string]any(obj), true))
}

// withFluxPatches goes into the texts of patches too, since a patch of a Kustomization may give that its own.
// isFlux is false for the entries of a kustomization, which may read the same and are for other objects.
func (t *Tree) withFluxPatches(value any, isFlux bool) any {
	if len(t.parts.flux) == 0 {
		return value
	}
	switch value := value.(type) {
	case string:
		if !strings.Contains(value, "patch") {
			return value
		}
		values, _ := parseValues("", value)
		for i := range values {
			if _, isText := values[i].(string); !isText {
				values[i] = t.withFluxPatches(values[i], true)
			}
		}
		return withValues(value, values)
	case []any:
		items := slices.Clone(value)
		for i := range items {
			items[i] = t.withFluxPatches(items[i], isFlux)
		}
		return items
	case map[string]any:
		fields := maps.Clone(value)
		if _, has := fields["patch"]; has && isFlux {
			if patch := t.parts.flux[fluxID(fields)]; patch != nil {
				if fields["patch"] = patch.Body.Text(); patch.Target != nil {
					fields["target"] = map[string]any(patch.Target.New)
				}
			}
		}
		for key := range fields {
			fields[key] = t.withFluxPatches(fields[key], isFlux)
		}
		return fields
	}
	return value
}
