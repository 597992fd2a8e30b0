package redact_test

import (
	"testing"

	"github.com/upgrade/upgrade/internal/redact"
)

func TestHiddenValuesAreScrubbedInAnyCaseUnlessShortOrPublic(t *testing.T) {
	var hidden redact.Values
	for _, value := range []string{"Swordfish\n", "swordfish-2", "1234", "password", ""} {
		hidden.Add(value, "Secret shop/db password")
	}
	for text, want := range map[string]string{
		"ConfigMap shop/swordfish":  "ConfigMap shop/(hidden)",
		"İ SWORDFISH-2 and sword":   "İ (hidden) and sword",
		"12345 in .data.password\n": "12345 in .data.password\n",
	} {
		if got := hidden.Scrub(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if !hidden.IsShort("1234") || hidden.IsShort("123") || hidden.IsShort("") {
		t.Error("a short value counts only whole")
	}
}
