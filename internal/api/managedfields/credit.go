package managedfields

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Credit is what the server gave to the writer of a patch that was to change only who owns what: each default that
// the stored object lacked, and the last-applied annotation.
type Credit struct {
	sent   []object.Object
	writer object.Object
	fields *fieldpath.Set
}

// Credited compares the entries that were sent with those of the answer. It is nil if no writer has gained a field.
func Credited(sent, answer object.Object) *Credit {
	c := &Credit{sent: Entries(sent)}
	for _, entry := range entriesAt(answer, answer.APIVersion()) {
		at := slices.IndexFunc(c.sent, func(other object.Object) bool { return sameIdentity(entry, other) })
		if IsApply(entry) || at >= 0 && object.Equal(entry["fieldsV1"], c.sent[at]["fieldsV1"]) {
			continue
		}
		if c.writer, c.fields = entry, fieldsOf(entry); at >= 0 {
			c.fields = c.fields.Difference(fieldsOf(c.sent[at]))
		}
		if !c.fields.Empty() {
			return c
		}
	}
	return nil
}

// fieldsOf is for an entry that the server has stored, and so can be read.
func fieldsOf(entry object.Object) *fieldpath.Set {
	if set, err := parse(entry); err == nil {
		return set
	}
	return fieldpath.NewSet()
}

// Revoke returns the object with those fields back where they were, unless someone has taken them meanwhile.
func (c *Credit) Revoke(obj object.Object) object.Object {
	entries := Entries(obj)
	at := slices.IndexFunc(entries, func(entry object.Object) bool { return sameIdentity(entry, c.writer) })
	if at < 0 {
		return obj
	}
	still := fieldsOf(entries[at]).Intersection(c.fields)
	entries[at], _ = withFields(entries[at], fieldsOf(entries[at]).Difference(still)) // A set that was read can be written.
	for _, former := range c.sent {
		if had := fieldsOf(former).Intersection(still); !had.Empty() {
			back, _ := withFields(former, had)
			entries = append(entries, back)
		}
	}
	entries = slices.DeleteFunc(Merged(entries), func(entry object.Object) bool { return sameIdentity(entry, c.writer) && fieldsOf(entry).Empty() })
	if len(entries) == 0 { // With none left, the server would stop tracking.
		return obj
	}
	return With(obj, entries)
}
