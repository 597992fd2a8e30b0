// Package cli tests the command line, the library, and the examples in the README and migrations/.
package cli

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
