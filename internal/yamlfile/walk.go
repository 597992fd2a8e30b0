package yamlfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Entry is a file that Walk has come upon, or a file or a folder that it skips.
type Entry struct {
	Path string
	// IsManifest says that the file was named, or ends in .yaml, .yml or .json and is in no hidden folder.
	IsManifest bool
	// InHidden says that it is in a hidden folder.
	InHidden bool
	// Skip says why manifests may be missed here.
	Skip string
}

// Name is the path to show.
func (e Entry) Name() string {
	if e.Path == "-" {
		return Stdin
	}
	return e.Path
}

// Filter returns why a file or a folder is to be left out, or "". named says that it is one of Walk's paths.
type Filter func(path string, isDir, named bool) string

// Walk visits files, and those in folders at any depth, in order of name. It follows symbolic links, and visits
// no manifest twice. With a filter it also enters hidden folders, but for Git's.
func Walk(paths []string, filter Filter, visit func(Entry) error) error {
	w := &walker{filter, visit, map[string]bool{}}
	for _, path := range paths {
		if err := w.enter(path, true, false); err != nil {
			return err
		}
	}
	return nil
}

type walker struct {
	filter Filter
	visit  func(Entry) error
	// seen says by its real path whether a file or a folder was visited for its manifests.
	seen map[string]bool
}

// HasManifestName reports a file that is read in a folder.
func HasManifestName(path string) bool {
	base := filepath.Base(path)
	return base == "Kustomization" || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(base)))
}

func (w *walker) enter(path string, named, inHidden bool) error {
	if path == "-" && named {
		return w.once(path, Entry{Path: path, IsManifest: true})
	}
	base := filepath.Base(path)
	wanted := named || !inHidden && HasManifestName(base)
	skip := func(reason string, matters bool) error {
		if !matters || inHidden {
			return nil
		}
		return w.visit(Entry{Path: path, Skip: reason})
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && !named && errors.Is(err, fs.ErrNotExist):
		return skip("a symbolic link to nothing", wanted)
	case err != nil && wanted:
		return unreadable(path, err)
	// A ConfigMap volume keeps a second copy of its files in folders that start with "..".
	case err != nil, !named && (base == ".git" || info.IsDir() && strings.HasPrefix(base, "..") || !info.IsDir() && !info.Mode().IsRegular()):
		return nil //nolint:nilerr // What cannot be read and is no manifest is only not searched.
	}
	if w.filter != nil {
		if reason := w.filter(path, info.IsDir(), named); reason != "" {
			return skip(reason, wanted || info.IsDir())
		}
	}
	if !info.IsDir() {
		return w.once(RealPath(path), Entry{Path: path, IsManifest: wanted, InHidden: inHidden})
	}
	if !named && strings.HasPrefix(base, ".") {
		if err := skip("a hidden folder: name it to have it read", true); err != nil || w.filter == nil {
			return err
		}
		inHidden = true
	}
	return w.folder(path, inHidden)
}

// isNew reports the first visit of a path. One that was passed by may still be visited for its manifests.
func (w *walker) isNew(target string, forManifests bool) bool {
	before, known := w.seen[target]
	w.seen[target] = before || forManifests
	return !known || forManifests && !before
}

func (w *walker) once(target string, entry Entry) error {
	if !w.isNew(target, entry.IsManifest) {
		return nil
	}
	return w.visit(entry)
}

func (w *walker) folder(path string, inHidden bool) error {
	if !w.isNew(RealPath(path), !inHidden) {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil && !inHidden {
		return unreadable(path, err)
	}
	for _, entry := range entries {
		if err := w.enter(filepath.Join(path, entry.Name()), false, inHidden); err != nil {
			return err
		}
	}
	return nil
}
