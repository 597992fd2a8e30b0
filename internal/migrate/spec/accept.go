package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

// ParseAccepted reads an accept file.
func ParseAccepted(file string, data []byte) (verdict.Accepted, error) {
	content, root, err := parseFile(file, data)
	if content != "" && onlyComments.MatchString(content) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	b := &builder{decoder: decoder{file: file}, parsed: &parsed{content: content, root: root}}
	list := b.record(entry{Key: "an accept file", Line: root.Line, Value: root}, acceptFileKeys).required("accepted")
	if b.failed || list.Value.Kind == yaml12.Scalar && list.Value.Scalar == nil { // The last entry was taken out.
		return nil, together(b.errs)
	}
	return b.accepted(list), together(b.errs)
}

func (b *builder) accepted(list entry) (accepted verdict.Accepted) {
	var kinds []string
	for _, kind := range verdict.Kinds {
		kinds = append(kinds, string(kind))
	}
	for _, item := range b.list(list, "an accepted change") {
		r := b.record(item, acceptKeys)
		e := &verdict.Entry{
			CRD:      b.checked(r.required("crd"), checkCRD),
			From:     b.checked(r.optional("from"), CheckStorageVersion),
			To:       b.checked(r.optional("to"), CheckStorageVersion),
			Path:     b.pattern(r.required("path")),
			Kind:     verdict.Kind(b.choice(r.required("change"), kinds)),
			Reason:   b.literal(r.optional("reason")),
			Position: b.position(item.Line),
		}
		if values := r.optional("values"); values.Value != nil {
			e.Values = map[string]string{}
			for _, pair := range b.mapping(values) {
				if e.Values[pair.Key] = pair.Value.Text; pair.Value.Kind != yaml12.Scalar {
					b.failf(pair.Line, "values must give each value the one that it becomes, or null, and has %s", describe(pair.Value))
				} else if pair.Value.Scalar == nil {
					e.Values[pair.Key] = ""
				}
			}
		}
		accepted = append(accepted, e)
	}
	return accepted
}

func (b *builder) pattern(e entry) (parsed object.Path) {
	b.checked(e, func(text string) (err error) {
		parsed, err = object.ParsePattern(text)
		return err
	})
	return parsed
}

// fieldsOf returns the keys of an entry in the order in which they are written, each with its value.
func fieldsOf(e *verdict.Entry) (fields []string) {
	for _, pair := range [][2]string{{"crd", e.CRD}, {"from", e.From}, {"to", e.To}, {"path", e.Path.String()}, {"change", string(e.Kind)}} {
		if pair[1] != "" {
			fields = append(fields, pair[0]+": "+quoted(pair[1]))
		}
	}
	var values []string
	for _, before := range slices.Sorted(maps.Keys(e.Values)) {
		after := "null"
		if e.Values[before] != "" {
			after = quoted(e.Values[before])
		}
		values = append(values, quoted(before)+": "+after)
	}
	if e.Values != nil {
		fields = append(fields, "values: {"+strings.Join(values, ", ")+"}")
	}
	return fields
}

var (
	plainWord = regexp.MustCompile(`^\.?[A-Za-z][-A-Za-z0-9_.*]*$`)
	// keyword matches the words that a YAML 1.1 or 1.2 reader does not take for a string.
	keyword      = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null|\.inf|\.nan)$`)
	onlyComments = regexp.MustCompile(`^(\s*#.*\n?)*\s*$`)
	emptyList    = regexp.MustCompile(`(?m)^accepted: *\[ *\]`)
	firstItem    = regexp.MustCompile(`(?m)^( *)- `)
)

// quoted writes text as a YAML string that is safe between braces too.
func quoted(text string) string {
	if plainWord.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return fault.Printable(string(object.Readable(text)))
}

// InlineAccepted writes an entry as an accept file of one line.
func InlineAccepted(e *verdict.Entry) string {
	return "{accepted: [{" + strings.Join(fieldsOf(e), ", ") + " }]}"
}

// AppendAccepted returns an accept file with the entries of a draft that it lacks, and their number.
// What it holds already stays as it is. data is empty for a new file.
func AppendAccepted(file string, data []byte, draft *verdict.Draft) (_ []byte, added int, err error) {
	var existing verdict.Accepted
	if len(data) > 0 {
		if existing, err = ParseAccepted(file, data); err != nil {
			return nil, 0, err
		}
	}
	fresh := draft.Entries(existing)
	content, form, _ := text.Decode(data) // It has been read.
	if content == "" {
		content = "# Each entry accepts one kind of change at one path. Keep only those that do no harm, and give each a reason.\n"
	}
	if onlyComments.MatchString(content) {
		content = strings.TrimSuffix(content, "\n") + "\naccepted:\n"
	}
	if len(fresh) == 0 {
		return form.Encode(content, nil), 0, nil
	}
	content = strings.TrimSuffix(emptyList.ReplaceAllString(content, "accepted:"), "\n") + "\n"
	indent := "  "
	if match := firstItem.FindStringSubmatch(content); match != nil {
		indent = match[1]
	}
	for _, e := range fresh {
		content += fmt.Sprintf("%s- %s\n", indent, strings.Join(fieldsOf(e), "\n  "+indent))
	}
	if all, err := ParseAccepted(file, []byte(content)); err != nil || len(all) != len(existing)+len(fresh) {
		return nil, 0, fault.Usagef("%s does not end with its list in block style, so nothing can be added to it. Take out what follows the list, or give --write-accept another file", file)
	}
	return form.Encode(content, nil), len(fresh), nil
}
