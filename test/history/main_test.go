// Package history tests the ledger, the order of migrations, undo and backups.
package history

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
