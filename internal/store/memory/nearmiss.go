package memory

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// warnOfMisspelling warns of a type that differs from the step's only in case, width, spaces or punctuation.
func (c *Collection) warnOfMisspelling(r *Record) {
	obj := r.Object
	if c.whole || obj.Kind() == c.query.Kind && slices.Contains(c.query.APIVersions, obj.APIVersion()) ||
		obj.Kind() != c.query.Kind && letters(obj.Kind()) != letters(c.query.Kind) {
		return
	}
	for _, apiVersion := range c.query.APIVersions {
		if letters(apiVersion) == letters(obj.APIVersion()) {
			c.Findings.Warn("misspelt-type", r.String(), "", fmt.Sprintf(
				"it is a %q of %q, and so no match for the %q of %q that a step wants. Correct one of the two", obj.Kind(), obj.APIVersion(), c.query.Kind, apiVersion))
		}
	}
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(text))
}

// warnOfNoNamespace warns of a manifest that gets its namespace when it is applied, and might be selected then.
func (c *Collection) warnOfNoNamespace(r *Record) {
	anywhere := c.query
	anywhere.Namespace = ""
	if !c.whole && r.Object.Namespace() == "" && c.Resource().Namespaced && anywhere.Selects(r.Object) {
		c.Findings.Warn("no-namespace", r.String(), "", "it has no namespace, so a step that is limited to one passed it by. "+
			"If it is applied to that namespace, set metadata.namespace and run again")
	}
}
