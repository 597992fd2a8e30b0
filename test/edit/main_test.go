// Package edit tests the edit verb, on live objects and on files.
package edit

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
