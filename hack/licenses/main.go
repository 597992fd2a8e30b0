// Command licenses prints the licence and notice texts of all that a program is built from.
//
//	licenses PROGRAM
//
// It reads the program's own list of modules, and takes their texts from the module cache.
package main

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var legal = regexp.MustCompile(`(?i)^(?:licen[cs]e|copying|notice|patents)(?:[-._][\w.-]*)?$`)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: licenses PROGRAM")
		os.Exit(2)
	}
	if err := run(os.Stdout, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "licenses:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, program string) error {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return err
	}
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is built from the following, each under its own terms.\n", filepath.Base(info.Path))
	if err := printTexts(out, "Go "+info.GoVersion, string(bytes.TrimSpace(root)), false); err != nil {
		return err
	}
	args := []string{"list", "-m", "-f", "{{.Dir}}"}
	for _, module := range info.Deps {
		args = append(args, module.Path+"@"+module.Version)
	}
	dirs, err := exec.Command("go", args...).Output()
	if err != nil {
		return fmt.Errorf("finding the modules: %w", err)
	}
	for i, dir := range strings.Split(strings.TrimSuffix(string(dirs), "\n"), "\n") {
		if err := printTexts(out, info.Deps[i].Path+" "+info.Deps[i].Version, dir, true); err != nil {
			return err
		}
	}
	return nil
}

// printTexts looks below the top of a module too, where code that it has taken from others keeps its own.
func printTexts(out io.Writer, name, dir string, below bool) error {
	found := false
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (!below || entry.Name() == "testdata"):
			return fs.SkipDir
		case entry.IsDir() || !legal.MatchString(entry.Name()) || filepath.Ext(path) == ".go":
			return nil
		}
		text, err := os.ReadFile(filepath.Join(dir, path))
		found = true
		fmt.Fprintf(out, "\n======== %s: %s\n\n%s", name, path, text)
		return err
	})
	if err == nil && !found {
		err = errors.New("it has no licence file")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
