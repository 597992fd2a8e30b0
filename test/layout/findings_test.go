package layout

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the index of findings again")

const indexPath = "docs/findings.md"

// findingCodes returns those that are released, and the new ones that the source shows.
func findingCodes(t *testing.T) []string {
	t.Helper()
	codes := regexp.MustCompile(`(?m)^[a-z-]+$`).FindAllString(read(t, "test/compat/testdata/surface/codes.txt"), -1)
	reported := regexp.MustCompile(`(?:[fF]indings\.(?:Error|Warn|Info)\(|\bfinding: +|\bCode: +)"([a-z-]+)"`)
	sources(t, func(_, text string) {
		for _, match := range reported.FindAllStringSubmatch(text, -1) {
			codes = append(codes, match[1])
		}
	}, "internal", "pkg")
	return slices.Compact(slices.Sorted(slices.Values(codes)))
}

// explanation returns a link to the section that has an item for a code, or else to the first that names it.
func explanation(t *testing.T, code string) string {
	t.Helper()
	var item, mention string
	for _, page := range pages(t) {
		section := ""
		for line := range strings.Lines(read(t, page)) {
			if title := heading.FindStringSubmatch(line); title != nil {
				section = filepath.Base(page) + anchorOf(title[1])
			}
			if strings.HasPrefix(line, "- `"+code+"` (") || strings.HasPrefix(line, "- `"+code+"`:") {
				item = cmp.Or(item, section)
			} else if strings.Contains(line, "`"+code+"`") && page != indexPath {
				mention = cmp.Or(mention, section)
			}
		}
	}
	if item == "" && mention == "" {
		t.Errorf("no page explains the finding %s", code)
	}
	return cmp.Or(item, mention)
}

func TestTheIndexOfFindingsIsCurrent(t *testing.T) {
	var index strings.Builder
	index.WriteString("# Finding codes\n\n<!-- This page is generated: make docs -->\n\nEach links to its explanation. Codes are stable, and later releases may add more.\n\n")
	for _, code := range findingCodes(t) {
		fmt.Fprintf(&index, "- [`%s`](%s)\n", code, explanation(t, code))
	}
	if *update {
		if err := os.WriteFile(filepath.Join(root, indexPath), []byte(index.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if read(t, indexPath) != index.String() {
		t.Errorf("%s is out of date. Run: make docs", indexPath)
	}
}
