// Package verify tests `upgrade verify`, which checks the conversion of a live CRD.
package verify

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
