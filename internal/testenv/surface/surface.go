// Package surface holds the program to what has been released. Each file in test/compat/testdata/surface lists one
// part of the public surface, with a line for each name and all that must not change about it.
package surface

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// lists is the folder of those files, as seen from test/compat and from pkg/cli.
const lists = "../../test/compat/testdata/surface"

// read returns the lines of a file, without comments.
func read(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lists, file))
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return line == "" || strings.HasPrefix(line, "#")
	})
}

// WantKept fails the test for each line of a file that is not among the present ones.
// It returns the present lines that the file lacks.
func WantKept(t *testing.T, file string, present []string) (added []string) {
	t.Helper()
	listed := read(t, file)
	if len(listed) == 0 {
		t.Fatalf("%s lists nothing", file)
	}
	for _, line := range listed {
		if !slices.Contains(present, line) {
			t.Errorf("%s: released, and now changed or missing: %s", file, line)
		}
	}
	for _, line := range present {
		if !slices.Contains(listed, line) {
			added = append(added, line)
		}
	}
	return added
}
