// Package offline tests what the binary and the library do with no cluster. Commands run in a testenv.Offline,
// so any request to the cluster fails the test.
package offline

import (
	"log"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) {
	remove, err := testenv.BuildOnce()
	if err != nil {
		log.Fatal(err)
	}
	defer remove()
	m.Run()
}

// inGroup puts a migration of package kit in the group of examples/widget.
func inGroup(migration string) string { return strings.ReplaceAll(migration, "$GROUP", "example.com") }

// recolor returns a set whose one migration renames spec.colour to spec.color.
func recolor(env *testenv.Env) *testenv.Set {
	return env.Set(map[string]string{"0001_color.yaml": inGroup(kit.Editing(kit.RenameColour))})
}
