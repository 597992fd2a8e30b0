// Package layout checks the shape of the repository: which way imports point, and that the manual holds together.
package layout

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/upgrade/upgrade/"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// dependencies returns every package that the product is built from, each with its imports.
func dependencies(t *testing.T) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...", "./pkg/...")
	list.Dir = root
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		imports[words[0]] = words[1:]
	}
	return imports
}

func TestImportsPointDownTheListInTheManual(t *testing.T) {
	var order []string
	for _, row := range regexp.MustCompile("(?m)^- `((?:cmd|pkg|internal)/[a-z0-9/]+)`: ").FindAllStringSubmatch(read(t, "docs/architecture.md"), -1) {
		order = append(order, module+row[1])
	}
	for name, imports := range dependencies(t) {
		if strings.HasPrefix(name, "sigs.k8s.io/controller-runtime") || name == "testing" {
			t.Errorf("the product depends on %s", name)
		}
		if !strings.HasPrefix(name, module) {
			continue
		}
		if !slices.Contains(order, name) {
			t.Errorf("docs/architecture.md does not list %s", name)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, module) && slices.Index(order, imported) < slices.Index(order, name) {
				t.Errorf("%s imports %s, which is above it", name, imported)
			}
		}
	}
}

// sources calls visit with each Go file of the product below some folders.
func sources(t *testing.T, visit func(path, text string), folders ...string) {
	t.Helper()
	for _, folder := range folders {
		err := fs.WalkDir(os.DirFS(root), folder, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				visit(path, read(t, path))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func pages(t *testing.T) []string {
	t.Helper()
	paths, err := fs.Glob(os.DirFS(root), "docs/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	return paths
}

var heading, notInAnchor = regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)

func anchorOf(title string) string {
	return "#" + strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func TestEveryPageIsListedAndEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		if !strings.Contains(read(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	link := regexp.MustCompile(`\]\(([\w./-]*)(#[\w-]+)?\)`)
	for _, page := range append(pages(t), "README.md", "CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target := filepath.Join(filepath.Dir(page), match[1])
			if match[1] == "" {
				target = page
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), func(h []string) bool {
				return anchorOf(h[1]) == match[2]
			}) {
				t.Errorf("%s links to %s%s, which is no heading", page, target, match[2])
			}
		}
	}
}
