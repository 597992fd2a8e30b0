// Package literal makes values from the YAML in a test's table. Unlike testenv, it brings no client with it.
package literal

import (
	"testing"

	"sigs.k8s.io/yaml"
)

// FromYAML gives decode the text as JSON, and ends the test if either fails.
func FromYAML[T any](t *testing.T, decode func([]byte) (T, error), text string) T {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	value, err := decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return value
}
