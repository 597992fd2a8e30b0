package kustomize

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

func TestAFieldPathFollowsRenames(t *testing.T) {
	var renames []object.Rename
	for _, pair := range [][2]string{{".spec.ports", ".spec.net.ports"}, {".spec.net.ports[].name", ".spec.net.ports[].id"}, {`.metadata.labels["a.io/b"]`, `.metadata.labels["c.io/d"]`}} {
		from, _ := object.ParsePath(pair[0])
		to, _ := object.ParsePath(pair[1])
		renames = append(renames, object.Rename{From: from, To: to})
	}
	for path, want := range map[string]string{
		"spec.size":                    "spec.size",
		".spec.ports.0.name":           ".spec.net.ports.0.id",
		"spec.ports[1].port":           "spec.net.ports[1].port",
		"spec.ports.*.name":            "spec.net.ports.*.id",
		"spec.ports.[name=a.b].port":   "spec.net.ports.[id=a.b].port",
		"metadata.labels.[a.io/b]":     "metadata.labels.[c.io/d]",
		`metadata.labels.a\.io/b`:      "metadata.labels.[c.io/d]",
		`metadata.annotations.a\.io/b`: `metadata.annotations.a\.io/b`,
	} {
		if got := RenamedFieldPath(path, renames); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
