package object_test

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

func TestWildcards(t *testing.T) {
	for _, c := range []struct {
		pattern, path    string
		matches, isUnder bool
	}{
		{".spec.*", ".spec.a", true, true},
		{".spec.*", ".spec.a.b", false, true},
		{".spec.*", ".spec", false, false},
		{".spec.a[*].b", ".spec.a[2].b", true, true},
		{".spec.**.mode", ".spec.mode", true, true},
		{".spec.**.mode", ".spec.a[1].mode.b.mode", true, true},
		{".spec.**.mode", ".spec.a.mode.b", false, true},
		{".spec.**.mode", ".status.mode", false, false},
		{".spec.**", ".spec", true, true},
		{".**.a.b.**.c", ".a.a.b.a.b.c", true, true},
		{`.spec["*"]`, ".spec.a", false, false},
	} {
		pattern, err := object.ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		path, err := object.ParsePath(c.path)
		if err != nil {
			t.Fatal(err)
		}
		if path.Matches(pattern) != c.matches || path.HasPrefix(pattern) != c.isUnder {
			t.Errorf("%+v: got %v and %v", c, path.Matches(pattern), path.HasPrefix(pattern))
		}
	}
	for _, text := range []string{".spec.***", ".spec.a*", ".spec.*a", "*"} {
		if _, err := object.ParsePattern(text); err == nil {
			t.Errorf("%s passes for a pattern", text)
		}
	}
	if _, err := object.ParsePath(".spec.**"); err == nil {
		t.Error("a wildcard passes for a plain path")
	}
}
