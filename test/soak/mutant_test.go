//go:build soak

package soak

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

func TestTheCheckerFailsWhenAGuardIsTakenOut(t *testing.T) {
	// Each safeguard has a name in internal/migrate/replace, and a kind of violation that its lack must cause.
	for safeguard, violation := range map[string]string{"carrying-over": "annotation rival-", "intent-records": ""} {
		t.Run(safeguard, func(t *testing.T) {
			binary, caught, tried := buildWithout(t, safeguard), 0, 0
			// Only a kill at the right moment shows that some guards are missing.
			for ; caught == 0 && tried < 10*waveSize; tried += waveSize {
				for _, s := range wave(t, binary, tried+1, waveSize) {
					if i := slices.IndexFunc(s.violations, func(v string) bool { return strings.HasPrefix(v, "when ") && strings.Contains(v, violation) }); i >= 0 {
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

// buildWithout builds a program that lacks one safeguard.
func buildWithout(t *testing.T, safeguard string) string {
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(t.TempDir(), "upgrade")
	lack := "-X github.com/upgrade/upgrade/internal/migrate/replace.without=" + safeguard
	build := exec.Command("go", "build", "-tags=broken", "-ldflags", lack, "-o", binary, "./cmd/upgrade")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}
