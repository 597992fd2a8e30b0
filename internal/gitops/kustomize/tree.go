// Package kustomize reads the kustomizations of a repository, and Flux's, and builds them with kustomize's own library.
// A build reads local files, and runs nothing. All paths are real ones, as yamlfile.RealPath gives them.
package kustomize

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Role says what kustomizations use a file for. It may have several.
type Role uint8

// The roles.
const (
	// AsResource is for whole objects.
	AsResource Role = 1 << iota
	// AsPatch is for a strategic merge patch or a JSON patch.
	AsPatch
	// AsConfig is for a kustomization, and what configures its transformers.
	AsConfig
	// AsInput is for what a generator reads.
	AsInput
)

// Kustomization is a folder's, or what one of Flux's Kustomizations makes of a folder.
type Kustomization struct {
	// Dir is the folder, and File holds the kustomization, or Flux's object.
	Dir, File   string
	IsComponent bool
	// Err says why it cannot be read.
	Err error

	// Resources are files and folders, and Components folders.
	Resources, Components []string
	// Patches are in the order in which kustomize applies them.
	Patches    []*Patch
	References []*Reference
	Generators []Generator
	// Namespace, Prefix and Suffix are what it gives to its objects.
	Namespace, Prefix, Suffix string

	// Settings are the FluxSettings that it stands for, if any.
	Settings object.Object

	// files are those that it reads itself, and folders the kustomizations that it builds on.
	files   map[string]Role
	folders []string
	// omitted names what it has that a build leaves out.
	omitted []string
	// flux is the kustomization that Flux would write.
	flux *types.Kustomization
}

// Generator is an entry of configMapGenerator or secretGenerator.
type Generator struct {
	Kind, Name string
	At         Place
}

// IsFlux reports one that stands for a Kustomization of Flux.
func (k *Kustomization) IsFlux() bool { return k.flux != nil }

// Tree holds the kustomizations that have been opened, with all that they build on. The zero value is ready to use.
type Tree struct {
	byDir map[string]*Kustomization
	roles map[string]Role
	parts parts
}

// FileIn returns the kustomization of a folder, or "".
func FileIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return yamlfile.RealPath(filepath.Join(dir, name))
		}
	}
	return ""
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Open returns the kustomization of a folder, or nil if it has none.
func (t *Tree) Open(dir string) *Kustomization {
	if k, known := t.byDir[dir]; known {
		return k
	}
	if t.byDir == nil {
		t.byDir, t.roles = map[string]*Kustomization{}, map[string]Role{}
	}
	k := &Kustomization{Dir: dir, File: FileIn(dir), files: map[string]Role{}}
	if k.File == "" {
		return nil
	}
	values, err := readValues(k.File)
	at := slices.IndexFunc(values, func(value any) bool { return value != nil })
	content := object.Object{}
	if at >= 0 {
		content = object.Of(values[at])
	}
	if group := object.Group(content.APIVersion()); group != "" && group != object.Group(types.KustomizationVersion) {
		return nil // It is a manifest under that name.
	}
	t.byDir[dir] = k
	t.use(k, k.File, AsConfig)
	var typed types.Kustomization
	if k.Err = err; err == nil {
		typed, k.omitted, k.Err = localOnly(dir, object.JSON(content))
	}
	k.IsComponent = content.Kind() == types.ComponentKind
	t.readFiles(k, typed)
	t.readParts(k, content, Place{k.File, yamlfile.Place{Document: max(at, 0)}})
	return k
}

// readFiles notes what a kustomization reads, but for its patches and replacements.
func (t *Tree) readFiles(k *Kustomization, typed types.Kustomization) {
	k.Namespace, k.Prefix, k.Suffix = typed.Namespace, typed.NamePrefix, typed.NameSuffix
	for _, name := range typed.Resources {
		k.Resources = append(k.Resources, t.useEither(k, name, AsResource))
	}
	for _, name := range typed.Components {
		k.Components = append(k.Components, t.useEither(k, name, AsResource))
	}
	for _, name := range slices.Concat(typed.Configurations, typed.Crds) {
		t.use(k, k.resolve(name), AsConfig)
	}
	for _, name := range generatorInputs(typed) {
		t.use(k, k.resolve(name), AsInput)
	}
}

func generatorInputs(typed types.Kustomization) (names []string) {
	var sources []types.KvPairSources
	for _, generator := range typed.ConfigMapGenerator {
		sources = append(sources, generator.KvPairSources)
	}
	for _, generator := range typed.SecretGenerator {
		sources = append(sources, generator.KvPairSources)
	}
	for _, source := range sources {
		for _, file := range source.FileSources {
			names = append(names, fileOfSource(file))
		}
		names = append(names, source.EnvSources...)
	}
	return names
}

// fileOfSource takes "path" or "key=path".
func fileOfSource(source string) string { return source[strings.Index(source, "=")+1:] }

func (k *Kustomization) resolve(name string) string {
	if filepath.IsAbs(name) {
		return yamlfile.RealPath(name)
	}
	return yamlfile.RealPath(filepath.Join(k.Dir, name))
}

func (t *Tree) use(k *Kustomization, file string, role Role) {
	k.files[file] |= role
	t.roles[file] |= role
}

// useEither takes a name that may be a file's or a folder's, and returns its path.
func (t *Tree) useEither(k *Kustomization, name string, role Role) string {
	path := k.resolve(name)
	if isDir(path) {
		t.Open(path)
		k.folders = append(k.folders, path)
	} else {
		t.use(k, path, role)
	}
	return path
}

// RoleOf returns 0 for a file that no kustomization names.
func (t *Tree) RoleOf(file string) Role { return t.roles[file] }

// At returns the kustomization of a folder that has been opened, or nil.
func (t *Tree) At(dir string) *Kustomization { return t.byDir[dir] }

// All returns those of folders, in order of path.
func (t *Tree) All() []*Kustomization {
	return slices.SortedFunc(maps.Values(t.byDir), func(a, b *Kustomization) int { return cmp.Compare(a.Dir, b.Dir) })
}

// Under returns a kustomization and all that it builds on, each once.
func (t *Tree) Under(k *Kustomization) []*Kustomization {
	all, seen := []*Kustomization{k}, map[*Kustomization]bool{k: true, nil: true}
	for i := 0; i < len(all); i++ {
		for _, dir := range all[i].folders {
			if below := t.byDir[dir]; !seen[below] {
				all, seen[below] = append(all, below), true
			}
		}
	}
	return all
}

// Files returns all that the build of a kustomization reads.
func (t *Tree) Files(k *Kustomization) map[string]Role {
	files := map[string]Role{}
	for _, below := range t.Under(k) {
		for file, role := range below.files {
			files[file] |= role
		}
	}
	return files
}

// Omitted names what the build of a kustomization leaves out, such as "a remote resource".
func (t *Tree) Omitted(k *Kustomization) (all []string) {
	for _, below := range t.Under(k) {
		all = append(all, below.omitted...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func readValues(path string) ([]any, error) {
	data, err := yamlfile.ReadFile(path, nil)
	if err != nil {
		return nil, err
	}
	return parseValues(path, string(data))
}

func parseValues(name, text string) ([]any, error) {
	file, err := yamlfile.ParseValues(name, []byte(text))
	if err != nil {
		return nil, err
	}
	return file.Values(), nil
}
