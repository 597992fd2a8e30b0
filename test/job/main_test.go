// Package job tests what a run in a Job needs: manifests, RBAC, sidecars and Events.
package job

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
