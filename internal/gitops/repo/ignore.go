// Package repo knows a Git repository as files: which of them count, and how to change many at once.
package repo

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// Top returns the top folder of the Git repository that holds an absolute path, or "".
func Top(path string) string {
	for {
		if _, err := os.Lstat(filepath.Join(path, ".git")); err == nil {
			return path
		}
		if path == filepath.Dir(path) {
			return ""
		}
		path = filepath.Dir(path)
	}
}

// Below returns the names that lead from a folder to a path, or nil if that is not below it. Both are absolute.
func Below(dir, path string) []string {
	relative, err := filepath.Rel(dir, path)
	if err != nil || relative == "." || !filepath.IsLocal(relative) {
		return nil
	}
	return strings.Split(relative, string(filepath.Separator))
}

// Globs are patterns in the syntax of .gitignore.
type Globs struct {
	matcher gitignore.Matcher
	dirs    []string
}

// CheckGlob refuses a pattern that could match nothing.
func CheckGlob(glob string) error {
	_, err := filepath.Match(glob, "")
	return err
}

// NewGlobs takes patterns that may be relative to any of some absolute folders.
func NewGlobs(globs, dirs []string) Globs {
	var patterns []gitignore.Pattern
	for _, glob := range globs {
		if filepath.IsAbs(glob) {
			dirs = append(dirs, filepath.VolumeName(glob)+string(filepath.Separator))
		}
		patterns = append(patterns, gitignore.ParsePattern(strings.TrimPrefix(filepath.ToSlash(glob), "./"), nil))
	}
	return Globs{gitignore.NewMatcher(patterns), dirs}
}

// Match reports whether they name an absolute path, or a folder above it.
func (g Globs) Match(path string, isDir bool) bool {
	return slices.ContainsFunc(g.dirs, func(dir string) bool { return g.matcher.Match(Below(dir, path), isDir) })
}

// Ignored tells what Git ignores. The zero value is ready to use.
type Ignored struct {
	// Roots are where to stop looking for .gitignore files, outside a repository.
	Roots   []string
	folders map[string]rules
	tracked map[string][]string
}

// rules are those that hold in one folder.
type rules struct {
	top      string
	patterns []gitignore.Pattern
}

// Has reports whether an absolute path is ignored. As in Git, a file that is tracked never is.
func (i *Ignored) Has(path string, isDir bool) bool {
	in := i.rulesIn(filepath.Dir(path))
	names := Below(in.top, path)
	if !gitignore.NewMatcher(in.patterns).Match(names, isDir) {
		return false
	}
	name, tracked := strings.Join(names, "/"), i.trackedIn(in.top)
	if isDir {
		name += "/"
	}
	at, found := slices.BinarySearch(tracked, name)
	return !found && (!isDir || at == len(tracked) || !strings.HasPrefix(tracked[at], name))
}

func (i *Ignored) rulesIn(dir string) rules {
	if known, has := i.folders[dir]; has {
		return known
	}
	in := rules{top: dir}
	switch top := Top(dir); {
	case top == dir:
		in.patterns = readPatterns(filepath.Join(gitDir(dir), "info", "exclude"), nil)
	case top != "" || slices.ContainsFunc(i.Roots, func(root string) bool { return Below(root, dir) != nil }):
		in = i.rulesIn(filepath.Dir(dir))
	}
	in.patterns = append(slices.Clip(in.patterns), readPatterns(filepath.Join(dir, ".gitignore"), Below(in.top, dir))...)
	if i.folders == nil {
		i.folders = map[string]rules{}
	}
	i.folders[dir] = in
	return in
}

// readPatterns returns none if the file cannot be read, so that more is migrated and not less.
func readPatterns(path string, domain []string) (patterns []gitignore.Pattern) {
	data, _ := os.ReadFile(path)
	content, _, _ := text.Decode(data)
	for line := range strings.SplitSeq(content, "\n") {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			patterns = append(patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return patterns
}

// gitDir follows the file that a worktree or a submodule has in the place of the folder .git.
func gitDir(top string) string {
	dir := filepath.Join(top, ".git")
	data, _ := os.ReadFile(dir)
	link, isLink := strings.CutPrefix(strings.TrimSpace(string(data)), "gitdir: ")
	switch {
	case !isLink:
		return dir
	case filepath.IsAbs(link):
		return link
	}
	return filepath.Join(top, link)
}

// trackedIn returns the sorted paths in a repository's index.
func (i *Ignored) trackedIn(top string) []string {
	if names, has := i.tracked[top]; has {
		return names
	}
	var content index.Index
	if file, err := os.Open(filepath.Join(gitDir(top), "index")); err == nil {
		// The entries come first, so they are there even if it fails on an extension.
		_ = index.NewDecoder(bufio.NewReader(file)).Decode(&content)
		_ = file.Close()
	}
	var names []string
	for _, entry := range content.Entries {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	if i.tracked == nil {
		i.tracked = map[string][]string{}
	}
	i.tracked[top] = names
	return names
}
