// Package verbs tests the verbs create, delete, move, recreate, assert and wait, and the recipes.
package verbs

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
