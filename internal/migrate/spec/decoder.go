package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

type node = yaml12.Node

const (
	maxMessage = 600
	maxErrors  = 20
)

// errorAt is the form of every error of this package that is about a file.
func errorAt(file string, line int, format string, args ...any) error {
	return fault.Usagef("%s", fault.Printable(fmt.Sprintf("%s:%d: %s", file, line, fault.Cut(fmt.Sprintf(format, args...), maxMessage))))
}

// together reports the first errors, one a line. It is nil if there are none.
func together(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	if more := len(errs) - maxErrors; more > 0 {
		errs = append(errs[:maxErrors:maxErrors], errors.New("and "+fault.Count(more, "more error")))
	}
	return fault.Usagef("%w", fault.Join(errs...))
}

// parseFile returns the text of a file and its one document.
func parseFile(file string, data []byte) (string, *node, error) {
	var root *node
	content, _, err := text.Decode(data)
	if err == nil {
		root, err = yaml12.ParseStrict(content)
	}
	if bad, ok := errors.AsType[*text.Error](err); ok {
		return content, nil, errorAt(file, bad.Line, "%s", bad.Reason)
	}
	if root == nil {
		return content, nil, errorAt(file, 1, "the file is empty; fill it in, or delete it")
	}
	return content, root, nil
}

// decoder reads typed values out of one file's tree. After a fault its methods return zero values,
// and further faults are dropped until the next section, as they would mostly follow from the first.
type decoder struct {
	file   string
	errs   []error
	failed bool
}

func (d *decoder) failf(line int, format string, args ...any) {
	if d.failed {
		return
	}
	d.failed = true
	err := errorAt(d.file, line, format, args...)
	// An anchor's fault would come again with each alias.
	if !slices.ContainsFunc(d.errs[:min(len(d.errs), maxErrors)], func(seen error) bool { return seen.Error() == err.Error() }) {
		d.errs = append(d.errs, err)
	}
}

func (d *decoder) nextSection() { d.failed = false }

func (d *decoder) position(line int) string { return fmt.Sprintf("%s:%d", d.file, line) }

// entry is a key and its value. Value is nil where the key is absent.
type entry = yaml12.Field

// record is a map whose keys have been checked.
type record struct {
	d *decoder
	entry
}

// record checks that e holds a map with no keys but those given.
func (d *decoder) record(e entry, keys []string) record {
	if e.Value == nil {
		return record{d, e}
	}
	if e.Value.Kind != yaml12.Map {
		d.failf(e.Line, "%s must be a map with the keys %s, and is %s", e.Key, strings.Join(keys, ", "), describe(e.Value))
	}
	for _, field := range e.Value.Fields {
		if !d.failed && !slices.Contains(keys, field.Key) {
			d.failf(field.Line, "unknown key %.60q in %s; %s", field.Key, e.Key, suggest(field.Key, "keys", keys))
		}
	}
	return record{d, e}
}

func (r record) optional(key string) entry {
	return cmp.Or(r.Value.Field(key), entry{Key: key, Line: r.Line})
}

func (r record) required(key string) entry {
	e := r.optional(key)
	if e.Value == nil {
		r.d.failf(r.Line, "%s needs the key %q", r.Key, key)
	}
	return e
}

// one returns the only entry whose key is among keys.
func (r record) one(noun string, keys []string) entry {
	var found entry
	for _, field := range r.Value.Fields {
		if !slices.Contains(keys, field.Key) {
			continue
		}
		if found.Value != nil {
			r.d.failf(field.Line, `%s has both %s and %s, and takes one %s; start another with "- "`, r.Key, found.Key, field.Key, noun)
			break
		}
		found = field
	}
	if found.Value == nil {
		r.d.failf(r.Line, "%s needs one of %s", r.Key, strings.Join(keys, ", "))
	}
	return found
}

// list returns the items of a list, each as an entry with the given name.
func (d *decoder) list(e entry, itemName string) []entry {
	if e.Value == nil {
		return nil
	}
	if e.Value.Kind != yaml12.List {
		d.failf(e.Line, `%s must be a list, and is %s; start each item with "- "`, e.Key, describe(e.Value))
	}
	items := make([]entry, len(e.Value.Items))
	for i, item := range e.Value.Items {
		items[i] = entry{Key: itemName, Line: item.Line, Value: item}
	}
	return items
}

func (d *decoder) nonEmptyList(e entry, itemName string) []entry {
	items := d.list(e, itemName)
	if e.Value != nil && len(items) == 0 {
		d.failf(e.Line, "%s is an empty list, and needs at least one item", e.Key)
	}
	return items
}

// mapping returns the entries of a map whose keys are free.
func (d *decoder) mapping(e entry) []entry {
	if e.Value == nil {
		return nil
	}
	if e.Value.Kind != yaml12.Map {
		d.failf(e.Line, "%s must be a map, and is %s", e.Key, describe(e.Value))
	}
	return e.Value.Fields
}

// literal returns a string as it stands, or "" for an absent key.
func (d *decoder) literal(e entry) string {
	if e.Value == nil {
		return ""
	}
	value, ok := e.Value.Scalar.(string)
	switch {
	case ok:
	case e.Value.Kind == yaml12.Scalar && e.Value.Text != "":
		d.failf(e.Line, "%s must be a string, and is %s; put it in quotes: %.60q", e.Key, describe(e.Value), e.Value.Text)
	default:
		d.failf(e.Line, "%s must be a string, and is %s", e.Key, describe(e.Value))
	}
	return value
}

func (d *decoder) boolean(e entry) bool {
	if e.Value == nil {
		return false
	}
	value, ok := e.Value.Scalar.(bool)
	if !ok {
		d.failf(e.Line, "%s must be true or false, with no quotes, and is %s", e.Key, describe(e.Value))
	}
	return value
}

func (d *decoder) integer(e entry, most int) int {
	if e.Value == nil {
		return 0
	}
	value, ok := e.Value.Scalar.(int64)
	if !ok || value < 0 || value > int64(most) {
		d.failf(e.Line, "%s must be a whole number from 0 to %d, and is %s", e.Key, most, describe(e.Value))
	}
	return int(value)
}

// choice returns one of the choices, and the first for an absent key.
func (d *decoder) choice(e entry, choices []string) string {
	if e.Value == nil {
		return choices[0]
	}
	value := d.literal(e)
	if !slices.Contains(choices, value) {
		d.failf(e.Line, "%s cannot be %.60q; %s", e.Key, value, suggest(value, "choices", choices))
	}
	return value
}

func describe(n *node) string {
	switch {
	case n.Kind == yaml12.Map:
		return "a map"
	case n.Kind == yaml12.List:
		return "a list"
	case n.Text == "" && n.Plain:
		return `empty (is the next line indented too little, or does the value start with "#"?)`
	}
	switch n.Scalar.(type) {
	case nil:
		return "null"
	case bool:
		return "the boolean " + n.Text
	case string:
		return fmt.Sprintf("the string %.60q", n.Text)
	default:
		return "the number " + n.Text
	}
}

// suggest names the known word that is nearest to a typo, or lists them all if none is near.
func suggest(word, plural string, known []string) string {
	if len(known) == 0 {
		return "there are no " + plural
	}
	best, least := "", max(len(word)/3, 1)+1
	for _, candidate := range known {
		if d := distance(strings.ToLower(fault.Cut(word, 100)), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the " + plural + " are " + strings.Join(known, ", ")
}

// distance counts the bytes to insert, delete, replace or swap to turn a into b.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + rows[i-2][j-2]
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
