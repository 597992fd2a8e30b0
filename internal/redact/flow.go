package redact

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Flow follows values into and out of Secrets through the steps of a command, so that they stay hidden in other objects.
// A password that one step moves into a Secret would otherwise show in the diff of the step that removes it.
// The zero value is ready to use.
type Flow struct {
	// kinds holds those, besides Secret, that earlier steps may have copied a Secret's value to or from.
	kinds []schema.GroupKind
	// near says that the current step may meet a Secret's value, and source is its migration's text.
	near   bool
	source string

	// derived holds what such a step wrote that was not in plain sight before.
	derived map[string]bool
	// stored holds, decoded, the values that it put into a Secret.
	stored []string
}

// Begin starts a step that sees some kinds and copies values among others, and reports whether it may meet a Secret's value.
func (f *Flow) Begin(seen, copied []schema.GroupKind, source []byte) bool {
	f.near = slices.ContainsFunc(seen, func(kind schema.GroupKind) bool { return kind == object.Secret || slices.Contains(f.kinds, kind) })
	f.source = string(source)
	if f.near {
		f.kinds = append(f.kinds, copied...)
	}
	return f.near
}

// Note looks at a write. from is the object as it was, or the one that it was made from.
func (f *Flow) Note(from, written object.Object) {
	if !f.near {
		return
	}
	if f.derived == nil {
		f.derived = map[string]bool{}
	}
	public := map[string]bool{written.Name(): true, written.Namespace(): true, written.APIVersion(): true, written.Kind(): true}
	for _, leaf := range object.Leaves(nil, from) {
		if text := fmt.Sprint(leaf.Value); !isSecretValue(from, leaf) && !f.derived[text] {
			public[text] = true
		}
	}
	for _, leaf := range object.Leaves(nil, written) {
		text := fmt.Sprint(leaf.Value)
		if !public[text] && !isSecretValue(written, leaf) && !strings.Contains(f.source, text) {
			f.derived[text] = true
		}
	}
	if !written.IsSecret() {
		return
	}
	had, data := from.FoldStringData().Map("data"), written.FoldStringData().Map("data")
	for key := range data {
		if value, err := base64.StdEncoding.DecodeString(data.Text(key)); err == nil && len(value) > 0 && (!from.IsSecret() || had.Text(key) != data.Text(key)) {
			f.stored = append(f.stored, string(value))
		}
	}
}

func isSecretValue(obj object.Object, leaf object.Leaf) bool {
	return obj.IsSecret() && slices.ContainsFunc(leaf.Path, func(segment object.Segment) bool { return IsSecretKey(segment.Key) })
}

// Hider returns a test for the scalars to hide, or nil if there is nothing to hide outside the Secrets themselves.
func (f *Flow) Hider() func(o object.Object, scalar any) bool {
	if len(f.derived)+len(f.stored) == 0 {
		return nil
	}
	return func(_ object.Object, scalar any) bool {
		text := fmt.Sprint(scalar)
		return f.derived[text] || slices.ContainsFunc(f.stored, func(value string) bool {
			return text == value || len(value) >= minHidden && strings.Contains(text, value)
		})
	}
}
