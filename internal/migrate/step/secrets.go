package step

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/migration"
	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/pkg/report"
)

// Confidential holds the kinds, besides Secret, that earlier steps may have copied a Secret's value to or from.
// A password that one step moves into a Secret would otherwise show in the diff of the step that removes it.
type Confidential map[schema.GroupKind]bool

// Follow reports whether a step may handle a Secret's value, and if so adds the kinds that it works on.
// It is to be called for each step in order.
func (c Confidential) Follow(s *migration.Step) bool {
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

func (c Confidential) reaches(s *migration.Step) bool {
	return slices.ContainsFunc(kindsSeen(s), func(kind schema.GroupKind) bool { return kind == object.Secret || c[kind] })
}

// touchesSecrets reports whether a step matches, reads or makes Secrets.
func touchesSecrets(s *migration.Step) bool { return Confidential(nil).reaches(s) }

// hide keeps the values of an object that an expression gets to see out of all messages, if it is a Secret.
func (r *run) hide(obj object.Object) {
	if !obj.IsSecret() {
		return
	}
	data := FoldStringData(obj).Map("data")
	// Hiding the word "secret" or "password" would garble messages, and give the value away.
	public := obj.String() + " " + strings.Join(slices.Collect(maps.Keys(data)), " ")
	for key := range data {
		encoded := data.Text(key)
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		r.Findings.Hidden.Add(string(plain), public)
		r.Findings.Hidden.Add(strings.TrimRight(encoded, "="), public)
	}
}

// hideName keeps the name of a new object out of all messages, if that is a Secret's value of a few letters.
func (r *run) hideName(obj, source object.Object) {
	hidden := &r.Findings.Hidden
	if obj.Name() != source.Name() && hidden.IsShort(obj.Name()) || obj.Namespace() != source.Namespace() && hidden.IsShort(obj.Namespace()) {
		hidden.Add(obj.String(), "")
	}
}

// scrub takes hidden values out of the names and keys in a step's result and its error.
func (r *run) scrub(result *report.Step, err error) error {
	scrub := r.Findings.Hidden.Scrub
	each := func(texts []string) {
		for i := range texts {
			texts[i] = scrub(texts[i])
		}
	}
	each(result.Removed)
	for i := range result.Changes {
		result.Changes[i].Diff = scrub(result.Changes[i].Diff)
		each(result.Changes[i].Objects)
	}
	if err == nil {
		return nil
	}
	if text := scrub(err.Error()); text != err.Error() {
		return withheld{err, text}
	}
	return err
}
