package yamlfile

import (
	"io"
	"os"
	"path/filepath"
	"slices"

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

// Load parses what ReadObjects reads. In folders it takes the files that Walk calls manifests.
func Load(paths []string, stdin io.Reader) (files []*File, err error) {
	err = Walk(paths, nil, func(entry Entry) error {
		if entry.Skip != "" {
			files = append(files, skippedFile(entry.Path, nil, entry.Skip, false))
		}
		if !entry.IsManifest {
			return nil
		}
		data, err := ReadFile(entry.Path, stdin)
		if err != nil {
			return err
		}
		file, err := Parse(entry.Name(), data)
		files = append(files, file)
		return err
	})
	if err != nil {
		return nil, err
	}
	skipPatches(files)
	return files, nil
}

// ReadFile returns the bytes of a file, or for "-" those of stdin.
func ReadFile(path string, stdin io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, unreadable(path, err)
		}
		defer func() { _ = file.Close() }()
		stdin = file
	}
	data, err := io.ReadAll(io.LimitReader(stdin, maxFile+1))
	switch name := (Entry{Path: path}).Name(); {
	case err != nil:
		return nil, unreadable(name, err)
	case len(data) > maxFile:
		return nil, fault.Usagef("%s: larger than %d MiB. Split it, or leave it out", name, maxFile>>20)
	}
	return data, nil
}

func unreadable(path string, err error) error {
	return fault.Usagef("%s: %w. Check the path and its permissions", path, fault.Cause(err))
}

// RealPath returns one name for all the ways to reach a file.
func RealPath(path string) string {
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
	for dir := filepath.Dir(RealPath(path)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "templates" {
			if _, err := os.Stat(filepath.Join(dir, "..", "Chart.yaml")); err == nil {
				return true
			}
		}
	}
	return false
}

// PatchReason says why a patch is skipped.
const PatchReason = "a kustomize patch, not a whole object"

// skipPatches sets aside the files that a kustomization uses as patches. They look like objects but are parts of
// one: a default written into a patch would override the value in its base.
func skipPatches(files []*File) {
	patches := map[string]bool{}
	for _, file := range files {
		if !IsKustomization(file.Path) {
			continue
		}
		for _, d := range file.docs {
			content := asItem(d.value, nil)
			for _, patch := range slices.Concat(content.List("patchesStrategicMerge"), content.List("patches")) {
				name, _ := patch.(string)
				if fields, ok := patch.(map[string]any); ok {
					name = object.Object(fields).Text("path")
				}
				patches[RealPath(filepath.Join(filepath.Dir(file.Path), name))] = true
			}
		}
	}
	for _, file := range files {
		if len(patches) > 0 && len(file.Objects) > 0 && patches[RealPath(file.Path)] {
			file.Objects = nil
			file.Skipped = []Skipped{{Path: file.Path, Reason: PatchReason, Opaque: true}}
		}
	}
}
