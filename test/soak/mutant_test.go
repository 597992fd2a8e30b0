//go:build soak

package soak

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
)

func TestTheCheckerFailsWhenAGuardIsTakenOut(t *testing.T) {
	for name, m := range map[string]struct{ file, guard, without, violation string }{
		"the carrying over of what others write": {
			"internal/migrate/replace/refresh.go", "if len(changes) == 0 {", "if true {", "annotation rival-",
		},
		"the intent record": {
			"internal/state/intent.go", "return s.vault.write(ctx, s.client, packed)", "return nil", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			binary, caught, tried := mutant(t, m.file, m.guard, m.without), 0, 0
			// Only a kill at the right moment shows that some guards are missing.
			for ; caught == 0 && tried < 10*waveSize; tried += waveSize {
				for _, s := range wave(t, binary, tried+1, waveSize) {
					if i := slices.IndexFunc(s.violations, func(v string) bool { return strings.HasPrefix(v, "when ") && strings.Contains(v, m.violation) }); i >= 0 {
						if caught++; caught == 1 {
							t.Logf("seed %d: %s", s.seed, s.violations[i])
						}
					}
				}
			}
			if t.Logf("caught in %d of %d seeds", caught, tried); caught == 0 {
				t.Error("the checker passed a program that lacks this guard")
			}
		})
	}
}

// mutant builds the program with one piece of one file replaced.
func mutant(t *testing.T, file, guard, without string) string {
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(root, file))
	if err != nil || strings.Count(string(source), guard) != 1 {
		t.Fatalf("%s must hold %q once (%v)", file, guard, err)
	}
	dir := t.TempDir()
	changed, overlay, binary := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "upgrade")
	for path, content := range map[string][]byte{
		changed: []byte(strings.Replace(string(source), guard, without, 1)),
		overlay: object.JSON(map[string]map[string]string{"Replace": {filepath.Join(root, file): changed}}),
	} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	build := exec.Command("go", "build", "-overlay", overlay, "-o", binary, "./cmd/upgrade")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}
