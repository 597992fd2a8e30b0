// Package faults tests the lock, and runs that meet outages, throttling and kills.
package faults

import (
	"testing"

	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
