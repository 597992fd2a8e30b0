// Package check tests `upgrade check`, which judges a new CRD against a cluster.
package check

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
