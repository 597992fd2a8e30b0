package offline

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/gitops/repo"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// inputs holds the files that a run is given, and the kustomizations around them. Its paths are real ones.
type inputs struct {
	entries []yamlfile.Entry
	// names has the path, as it was given, of each manifest that may be changed.
	names map[string]string
	tree  kustomize.Tree
	// flux holds the Kustomizations of Flux as files have them.
	flux []kustomize.Rendered
	// tops are the folders that were searched for those.
	tops []string

	migrations string
	excluded   repo.Globs
	ignored    repo.Ignored
}

func newInputs(opts FilesOptions) (*inputs, error) {
	in := &inputs{names: map[string]string{}}
	if opts.Dir != "" {
		in.migrations = yamlfile.RealPath(opts.Dir)
	}
	here := yamlfile.RealPath(".")
	dirs := []string{here}
	for _, path := range opts.Paths {
		if path = yamlfile.RealPath(path); !slices.Contains(dirs, path) {
			dirs = append(dirs, path)
		}
		if top := repo.Top(path); top != "" && !slices.Contains(dirs, top) {
			dirs = append(dirs, top)
		}
	}
	in.excluded, in.ignored.Roots = repo.NewGlobs(opts.Exclude, dirs), dirs
	err := yamlfile.Walk(opts.Paths, in.leavesOut, func(entry yamlfile.Entry) error {
		if in.entries = append(in.entries, entry); entry.IsManifest {
			in.names[yamlfile.RealPath(entry.Path)] = entry.Name()
		}
		return nil
	})
	if err != nil || opts.Paths[0] == "-" {
		return in, err
	}
	for _, entry := range in.entries {
		if entry.IsManifest && yamlfile.IsKustomization(entry.Path) {
			in.tree.Open(yamlfile.RealPath(filepath.Dir(entry.Path)))
		}
	}
	for _, path := range opts.Paths {
		if top := in.topOf(yamlfile.RealPath(path), here); !slices.ContainsFunc(in.tops, func(known string) bool { return known == top || repo.Below(known, top) != nil }) {
			in.tops = append(in.tops, top)
			in.search(top)
		}
	}
	// A kustomization may take its objects and patches from a file of any name.
	for i, entry := range in.entries {
		if entry.IsManifest || entry.InHidden || entry.Skip != "" {
			continue
		}
		if path := yamlfile.RealPath(entry.Path); in.tree.RoleOf(path)&^kustomize.AsInput != 0 && in.names[path] == "" {
			in.entries[i].IsManifest, in.names[path] = true, entry.Name()
		}
	}
	return in, nil
}

// leavesOut is a yamlfile.Filter.
func (in *inputs) leavesOut(path string, isDir, named bool) string {
	// A symbolic link is ignored by its own name.
	own := filepath.Join(yamlfile.RealPath(filepath.Dir(path)), filepath.Base(path))
	switch {
	case in.excluded.Match(own, isDir):
		return "left out by --exclude"
	case named:
		return ""
	case isDir && yamlfile.RealPath(path) == in.migrations:
		return "the migrations and their test cases: name it to have it read"
	case in.ignored.Has(own, isDir) && !in.isInIgnored(own):
		return "ignored by Git: name it to have it read"
	}
	return ""
}

// isInIgnored reports a path below a folder that was named though Git ignores it.
func (in *inputs) isInIgnored(path string) bool {
	return slices.ContainsFunc(in.ignored.Roots[1:], func(root string) bool { return repo.Below(root, path) != nil && in.ignored.Has(root, true) })
}

// topOf returns the folder in which kustomizations may build on a path: its Git repository. With none, the working
// folder stands in, where the path has to do with kustomize at all.
func (in *inputs) topOf(path, here string) string {
	if top := repo.Top(path); top != "" {
		return top
	}
	top := path
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if in.tree.Open(dir) != nil {
			top = dir
		}
	}
	if len(in.tree.All()) > 0 && repo.Below(here, top) != nil && here != filepath.Dir(here) {
		return here
	}
	return top
}

// search opens each kustomization below a folder, and notes Flux's. What cannot be read is passed over.
func (in *inputs) search(top string) {
	builder := kustomize.Builder{Traced: []string{"Kustomization"}}
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fs.SkipDir
		case entry.IsDir() && path != top && (entry.Name() == ".git" || path == in.migrations || in.ignored.Has(path, true) && !in.isInIgnored(filepath.Join(path, "."))):
			return fs.SkipDir
		case entry.IsDir():
			in.tree.Open(path)
		case entry.Type().IsRegular() && (strings.HasSuffix(path, ".yaml") || strings.HasSuffix(path, ".yml")) && !in.excluded.Match(path, false) && !in.ignored.Has(path, false):
			// Flux's own CRD names the group too, and is large.
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(kustomize.FluxGroup+"/v")) {
				in.flux = append(in.flux, builder.Objects(path, func(string) ([]byte, error) { return data, nil })...)
			}
		}
		return nil
	})
}

// topFor returns the one of tops that holds a file.
func (in *inputs) topFor(file string) string {
	if i := slices.IndexFunc(in.tops, func(top string) bool { return repo.Below(top, file) != nil }); i >= 0 {
		return in.tops[i]
	}
	return filepath.Dir(file)
}

// shown returns a path as the user would write it.
func (in *inputs) shown(path string) string {
	if name, given := in.names[path]; given {
		return name
	}
	if relative, err := filepath.Rel(yamlfile.RealPath("."), path); err == nil {
		return relative
	}
	return path
}

// isManifest reports a file whose objects are migrated: it was given, and is no patch, nor what a generator reads.
func (in *inputs) isManifest(file string) bool {
	role := in.tree.RoleOf(file)
	return in.names[file] != "" && (role == 0 || role&kustomize.AsResource != 0 && role&kustomize.AsConfig == 0)
}
