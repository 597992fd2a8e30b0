package step

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// Confidential holds the kinds, besides Secret, that earlier steps may have copied a Secret's value to or from.
// A password that one step moves into a Secret would otherwise show in the diff of the step that removes it.
type Confidential map[schema.GroupKind]bool

// Follow reports whether a step may handle a Secret's value, and if so adds the kinds that it works on.
// It is to be called for each step in order.
func (c Confidential) Follow(s *spec.Step) bool {
	if !c.reaches(s) {
		return false
	}
	if s.Wait == nil && s.Assert == nil && s.Delete == nil { // Those copy nothing.
		for _, kind := range kindsOf(s) {
			c[kind] = true
		}
	}
	return true
}

func (c Confidential) reaches(s *spec.Step) bool {
	return slices.ContainsFunc(kindsSeen(s), func(kind schema.GroupKind) bool { return kind == object.Secret || c[kind] })
}

// touchesSecrets reports whether a step matches, reads or makes Secrets.
func touchesSecrets(s *spec.Step) bool { return Confidential(nil).reaches(s) }
