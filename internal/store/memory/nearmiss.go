package offline

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/upgrade/upgrade/internal/migrate/step"
)

// warnOfMisspelling warns of a type that differs from the step's only in case, width, spaces or punctuation.
func (c *collection) warnOfMisspelling(r *record) {
	obj := r.current
	if c.mode != step.Files || obj.Kind() == c.req.Kind && slices.Contains(c.req.APIVersions, obj.APIVersion()) || letters(obj.Kind()) != letters(c.req.Kind) {
		return
	}
	for _, apiVersion := range c.req.APIVersions {
		if letters(apiVersion) == letters(obj.APIVersion()) {
			c.findings.Warn("misspelt-type", r.String(), "", fmt.Sprintf(
				"it is a %q of %q, and so no match for the %q of %q that a step wants. Correct one of the two", obj.Kind(), obj.APIVersion(), c.req.Kind, apiVersion))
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
func (c *collection) warnOfNoNamespace(r *record) {
	anywhere := c.req
	anywhere.Namespace = ""
	if c.mode == step.Files && r.current.Namespace() == "" && c.Resource().Namespaced && anywhere.Selects(r.current) {
		c.findings.Warn("no-namespace", r.String(), "", "it has no namespace, so a step that is limited to one passed it by. "+
			"If it is applied to that namespace, set metadata.namespace and run again")
	}
}
