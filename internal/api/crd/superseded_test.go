package crd_test

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/crd"
)

func TestWhichVersionsAreSuperseded(t *testing.T) {
	def, err := crd.Parse([]byte(`{"spec":{"versions":[{"name":"v1","served":true},{"name":"v2","served":true,"storage":true},` +
		`{"name":"v3alpha1","served":true},{"name":"v4"}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	for version, want := range map[string]bool{"v1": true, "v2": false, "v3alpha1": false, "v4": true, "v5": true} {
		if def.Superseded(version) != want {
			t.Errorf("%s: want %t", version, want)
		}
	}
}
