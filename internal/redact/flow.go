package offline

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// minInside is the length from which a Secret's value is hidden also as part of a longer text.
// Shorter ones turn up there by chance.
const minInside = 6

// secrets follows values into and out of Secrets, so that a diff hides them in other objects too.
// The zero value is ready to use.
type secrets struct {
	kinds step.Confidential
	// near says that the current step may meet a Secret's value, and source is its migration's text.
	near   bool
	source string

	// derived holds what such a step wrote that was not in plain sight before.
	derived map[string]bool
	// stored holds, decoded, the values that it put into a Secret.
	stored []string
}

// follow begins a step, and reports whether that may meet a Secret's value.
func (s *secrets) follow(m *spec.Migration, next *spec.Step) bool {
	if s.kinds == nil {
		s.kinds = step.Confidential{}
	}
	s.near, s.source = s.kinds.Follow(next), string(m.Source)
	return s.near
}

// note looks at a write. from is the object as it was, or the one that it was made from.
func (s *secrets) note(from, written object.Object) {
	if !s.near {
		return
	}
	if s.derived == nil {
		s.derived = map[string]bool{}
	}
	public := map[string]bool{written.Name(): true, written.Namespace(): true, written.APIVersion(): true, written.Kind(): true}
	for _, leaf := range object.Leaves(nil, from) {
		if text := fmt.Sprint(leaf.Value); !isSecretValue(from, leaf) && !s.derived[text] {
			public[text] = true
		}
	}
	for _, leaf := range object.Leaves(nil, written) {
		text := fmt.Sprint(leaf.Value)
		if !public[text] && !isSecretValue(written, leaf) && !strings.Contains(s.source, text) {
			s.derived[text] = true
		}
	}
	if !written.IsSecret() {
		return
	}
	had, data := from.FoldStringData().Map("data"), written.FoldStringData().Map("data")
	for key := range data {
		if value, err := base64.StdEncoding.DecodeString(data.Text(key)); err == nil && len(value) > 0 && (!from.IsSecret() || had.Text(key) != data.Text(key)) {
			s.stored = append(s.stored, string(value))
		}
	}
}

func isSecretValue(obj object.Object, leaf object.Leaf) bool {
	return obj.IsSecret() && slices.ContainsFunc(leaf.Path, func(segment object.Segment) bool { return redact.IsSecretKey(segment.Key) })
}

// hider returns nil if there is nothing to hide outside the Secrets themselves.
func (s *secrets) hider() yamlfile.Hider {
	if len(s.derived)+len(s.stored) == 0 {
		return nil
	}
	return func(_ object.Object, scalar any) bool {
		text := fmt.Sprint(scalar)
		return s.derived[text] || slices.ContainsFunc(s.stored, func(value string) bool {
			return text == value || len(value) >= minInside && strings.Contains(text, value)
		})
	}
}
