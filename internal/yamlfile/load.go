package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Stdin is the Path of the File that "-" stands for.
const Stdin = "stdin"

// maxFile is far above the largest bundles of CustomResourceDefinitions, which have some 10 MiB.
const maxFile = 128 << 20

// ReadObjects returns the objects in files, in folders at any depth, and for "-" in stdin.
func ReadObjects(paths []string, stdin io.Reader) ([]Found, []Skipped, error) {
	files, err := Load(paths, stdin)
	var found []Found
	var skipped []Skipped
	for _, file := range files {
		found, skipped = append(found, file.Objects...), append(skipped, file.Skipped...)
	}
	return found, skipped, err
}

// Load parses what ReadObjects reads. In folders it takes the .yaml, .yml and .json files, in order of name.
// It follows symbolic links, and reads no file twice. It enters a folder of migrations only if paths names it,
// since the manifests there are test cases.
func Load(paths []string, stdin io.Reader, migrations ...string) ([]*File, error) {
	l := &loader{seen: map[string]bool{}}
	for _, dir := range migrations {
		l.migrations = append(l.migrations, realPath(dir))
	}
	for _, path := range paths {
		var err error
		switch {
		case path != "-":
			err = l.visit(path, true)
		case !l.seen[path]:
			l.seen[path] = true
			err = l.read(Stdin, stdin)
		}
		if err != nil {
			return nil, err
		}
	}
	l.skipPatches()
	return l.files, nil
}

type loader struct {
	files      []*File
	seen       map[string]bool
	migrations []string
}

func (l *loader) skip(path, reason string) {
	l.files = append(l.files, skippedFile(path, nil, reason, false))
}

// visit reads a file or a folder. One that the user named is read whatever its name is.
func (l *loader) visit(path string, named bool) error {
	base := filepath.Base(path)
	wanted := named || base == "Kustomization" || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(base)))
	hidden := !named && strings.HasPrefix(base, ".")
	info, err := os.Stat(path)
	switch {
	case err != nil && !named && errors.Is(err, fs.ErrNotExist):
		if wanted {
			l.skip(path, "a symbolic link to nothing")
		}
		return nil
	case err != nil:
		return unreadable(path, err)
	case info.IsDir() && hidden:
		// A ConfigMap volume keeps a second copy of its files in folders that start with "..".
		if base != ".git" && !strings.HasPrefix(base, "..") {
			l.skip(path, "a hidden folder: name it to have it read")
		}
		return nil
	case info.IsDir() && !named && slices.Contains(l.migrations, realPath(path)):
		l.skip(path, "the migrations and their test cases: name it to have it read")
		return nil
	case !info.IsDir() && (!wanted || !named && !info.Mode().IsRegular()):
		return nil
	}
	target := realPath(path)
	if l.seen[target] {
		return nil
	}
	l.seen[target] = true
	if info.IsDir() {
		return l.folder(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return l.read(path, file)
}

func (l *loader) folder(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return unreadable(path, err)
	}
	for _, entry := range entries {
		if err := l.visit(filepath.Join(path, entry.Name()), false); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) read(path string, from io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(from, maxFile+1))
	switch {
	case err != nil:
		return unreadable(path, err)
	case len(data) > maxFile:
		return fault.Usagef("%s: larger than %d MiB. Split it, or leave it out", path, maxFile>>20)
	case path != Stdin && bytes.Contains(data, []byte("{{")) && inChart(path):
		l.files = append(l.files, skippedFile(path, data, templateReason, kindKey.Match(data)))
		return nil
	}
	file, err := Parse(path, data)
	if err == nil {
		l.files = append(l.files, file)
	}
	return err
}

func unreadable(path string, err error) error {
	return fault.Usagef("%s: %w. Check the path and its permissions", path, cause(err))
}

// realPath returns one name for all the ways to reach a file.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// inChart reports whether a file is below the templates folder of a Helm chart.
func inChart(path string) bool {
	for dir := filepath.Dir(realPath(path)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "templates" {
			if _, err := os.Stat(filepath.Join(dir, "..", "Chart.yaml")); err == nil {
				return true
			}
		}
	}
	return false
}

// skipPatches sets aside the files that a kustomization uses as patches. They look like objects but are parts of
// one: a default written into a patch would override the value in its base.
func (l *loader) skipPatches() {
	patches := map[string]bool{}
	for _, file := range l.files {
		if !isKustomization(file.Path) {
			continue
		}
		for _, d := range file.docs {
			content := asItem(d.value, nil)
			for _, patch := range slices.Concat(content.List("patchesStrategicMerge"), content.List("patches")) {
				name, _ := patch.(string)
				if fields, ok := patch.(map[string]any); ok {
					name = object.Object(fields).Text("path")
				}
				patches[realPath(filepath.Join(filepath.Dir(file.Path), name))] = true
			}
		}
	}
	for _, file := range l.files {
		if len(patches) > 0 && len(file.Objects) > 0 && patches[realPath(file.Path)] {
			file.Objects = nil
			file.Skipped = []Skipped{{Path: file.Path, Reason: "a kustomize patch, not a whole object: change it by hand", Opaque: true}}
		}
	}
}
