// Package plan tests `upgrade plan`: its counts, its dry-run modes and its output.
package plan

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
