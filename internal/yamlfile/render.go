package yamlfile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Render prints an object as YAML, in kubectl's layout.
func Render(o object.Object) string {
	return (&editor{style: style{}.completed()}).newBlock(map[string]any(o), 0)
}

// style is how a file lays out what is nested. A field is zero until the file has shown it.
type style struct {
	// indent is from a key to the keys of its map, and dash from a dash to its item.
	indent, dash int
	// list is from a key to the dashes of its list, plus one.
	list  int
	quote byte
	// jsonIndent is one level of a JSON file, and colon what follows its keys.
	jsonIndent, colon string
}

// learn fills in what a tree shows first.
func (s *style) learn(text string, n *node) {
	if n.kind == scalarNode && n.content < n.end {
		s.quote = cmp.Or(s.quote, quoteAt(text, n.content))
	}
	for _, e := range n.entries {
		if n.isBlock() && e.value.isBlock() {
			switch step := e.value.entries[0].column - e.column; {
			case n.kind == listNode:
				s.dash = cmp.Or(s.dash, max(step, 2))
			case e.value.kind == listNode:
				s.list = cmp.Or(s.list, step+1)
			default:
				s.indent = cmp.Or(s.indent, step)
			}
		}
		s.learn(text, e.value)
	}
}

func (s *style) learnJSON(text string, root *node) {
	if len(root.entries) > 0 {
		first := root.entries[0]
		s.colon = text[first.keyEnd:first.value.start]
		if start := lineStart(text, first.start); start > root.start {
			s.jsonIndent = text[start:first.start]
		}
	}
}

// or takes from another style what s has not shown.
func (s style) or(other style) style {
	s.indent, s.dash, s.list = cmp.Or(s.indent, other.indent), cmp.Or(s.dash, other.dash), cmp.Or(s.list, other.list)
	s.quote, s.colon = cmp.Or(s.quote, other.quote), cmp.Or(s.colon, other.colon)
	return s
}

// completed takes from kubectl's style what s has not shown.
func (s style) completed() style {
	return s.or(style{indent: 2, dash: 2, list: 1, quote: '"', colon: ": "})
}

// keysOf orders new keys as people write them: what names a thing comes first.
func keysOf(content map[string]any) []string {
	first := []string{"apiVersion", "kind", "name", "namespace", "metadata"}
	rank := func(key string) int {
		if i := slices.Index(first, key); i >= 0 {
			return i
		}
		return len(first)
	}
	return slices.SortedFunc(maps.Keys(content), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

// slotsOf lists the entries of a map or a list, and nothing for a scalar.
func slotsOf(value any) []slot {
	var slots []slot
	switch value := value.(type) {
	case map[string]any:
		for _, key := range keysOf(value) {
			slots = append(slots, slot{key: key, value: value[key], in: value})
		}
	case []any:
		for _, item := range value {
			slots = append(slots, slot{value: item})
		}
	}
	return slots
}

// kindOf returns scalarNode also for an empty map or list, which is written on one line.
func kindOf(value any) nodeKind {
	if content, ok := value.(map[string]any); ok && len(content) > 0 {
		return mapNode
	}
	if list, ok := value.([]any); ok && len(list) > 0 {
		return listNode
	}
	return scalarNode
}

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// newBlock returns the lines of a map or a list that is not empty.
func (ed *editor) newBlock(value any, column int) string {
	var out strings.Builder
	for _, s := range slotsOf(value) {
		out.WriteString(ed.newEntry(kindOf(value), s, column))
	}
	return out.String()
}

func (ed *editor) newEntry(parent nodeKind, s slot, column int) string {
	head := spaces(column) + "-"
	if parent == mapNode {
		if from := ed.takeMoved(s); from != nil {
			s.old = from
			return shift(ed.headComments(from)+ed.blockEntry(mapNode, s), column-from.column)
		}
		head = spaces(column) + ed.stringText(s.key, 0, false) + ":"
		// YAML allows no longer key without the "? " form.
		if len(head)-column > 1000 {
			head = spaces(column) + "? " + head[column:len(head)-1] + "\n" + spaces(column) + ":"
		}
	}
	return ed.withValue(parent, head, "", s.value, column)
}

// withValue returns the lines of an entry: head, which ends in a colon or a dash, a comment, and a new value.
func (ed *editor) withValue(parent nodeKind, head, comment string, value any, column int) string {
	step := ed.style.indent
	switch kind := kindOf(value); {
	case kind == scalarNode:
		if header, lines, ok := ed.literal(value, column, step); ok {
			return head + " " + header + comment + "\n" + lines
		}
		return head + " " + ed.inline(value, 0, false) + comment + "\n"
	case parent == listNode && comment == "":
		return withPrefix(head+spaces(ed.style.dash-1), ed.newBlock(value, column+ed.style.dash))
	case parent == listNode:
		step = ed.style.dash
	case kind == listNode:
		step = ed.style.list - 1
	}
	return head + comment + "\n" + ed.newBlock(value, column+step)
}

// withPrefix writes the dashes of an item over the indentation of its first line that is not a comment.
func withPrefix(prefix, lines string) string {
	at := len(leadingFiller(lines))
	return lines[:at] + prefix + lines[at+min(len(prefix), indentOf(lines[at:])):]
}

// shift moves lines to the right, or to the left as far as each can go.
func shift(lines string, by int) string {
	var out strings.Builder
	for line := range strings.Lines(lines) {
		if line != "\n" {
			line = spaces(by) + line[min(max(-by, 0), indentOf(line)):]
		}
		out.WriteString(line)
	}
	return out.String()
}

// literal returns text of several lines as a block scalar, where that can hold it.
func (ed *editor) literal(value any, column, step int) (header, lines string, ok bool) {
	content, _ := value.(string)
	if !strings.Contains(content, "\n") {
		return "", "", false
	}
	return ed.blockScalar(content, column, step)
}

func (ed *editor) blockScalar(content string, column, step int) (header, lines string, ok bool) {
	body, clipped := strings.CutSuffix(content, "\n")
	unfit := func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }
	// Blank lines at the end would be lost to the next editor that trims them.
	if ed.quoteAll || strings.TrimSpace(body[lineStart(body, len(body)):]) == "" || strings.ContainsFunc(body, unfit) || step > 9 {
		return "", "", false
	}
	header = "|"
	if strings.ContainsAny(body[:1], " \t\n") {
		header += strconv.Itoa(step)
	}
	if !clipped {
		header += "-"
	}
	return header, shift(body+"\n", column+step), true
}

// inline returns a value on one line. quote is that of the text that it replaces, or 0.
func (ed *editor) inline(value any, quote byte, inFlow bool) string {
	switch value := value.(type) {
	case string:
		return ed.stringText(value, quote, inFlow)
	case map[string]any, []any:
		return ed.newFlow(value, "")
	case float64:
		// YAML 1.1 reads an exponent only after a decimal point.
		number := string(object.JSON(value))
		if !ed.json && !strings.Contains(number, ".") {
			number = strings.Replace(number, "e", ".0e", 1)
		}
		return number
	default:
		return string(object.JSON(value))
	}
}

// newFlow returns a map or a list in brackets. With a margin, which starts with a newline, each entry has a line.
func (ed *editor) newFlow(value any, margin string) string {
	opener, closer, parent := "[", "]", listNode
	if _, ok := value.(map[string]any); ok {
		opener, closer, parent = "{", "}", mapNode
	}
	inner, comma := "", ed.comma()
	if margin != "" {
		inner, comma = margin+ed.style.jsonIndent, ","
	}
	var parts []string
	for _, s := range slotsOf(value) {
		parts = append(parts, inner+ed.newFlowEntry(parent, s, inner))
	}
	if len(parts) == 0 {
		return opener + closer
	}
	return opener + strings.Join(parts, comma) + margin + closer
}

func (ed *editor) comma() string {
	if strings.HasSuffix(ed.style.colon, " ") {
		return ", "
	}
	return ","
}

func (ed *editor) newFlowEntry(parent nodeKind, s slot, margin string) string {
	head := ""
	if parent == mapNode {
		head = ed.stringText(s.key, 0, true) + ed.style.colon
	}
	if kindOf(s.value) != scalarNode {
		return head + ed.newFlow(s.value, margin)
	}
	return head + ed.inline(s.value, 0, true)
}

var (
	// misread is what YAML 1.1 or 1.2 takes for a boolean, null, number, time or special key.
	misread = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null|~|<<|=|[-+]?\.(inf|nan)|` +
		`[-+]?[0-9_.][0-9_.:]*(e[-+]?[0-9_]+)?|[-+]?0[xob][0-9a-f_]+|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([t ].*)?)$`)
	needsQuotes = regexp.MustCompile("^$|^[ ?:,\\[\\]{}#&*!|>'\"%@`]|^-( |$)|^(---|\\.\\.\\.)|: | #|[: ]$")
)

func (ed *editor) stringText(content string, quote byte, inFlow bool) string {
	if ed.json {
		return string(object.Readable(content))
	}
	switch {
	case strings.ContainsFunc(content, func(r rune) bool { return !strconv.IsPrint(r) }):
		return strconv.Quote(content)
	case quote == 0 && !misread.MatchString(content) && !needsQuotes.MatchString(content) &&
		(!inFlow || !strings.ContainsAny(content, ",[]{}:?")) &&
		(!mayNotBeString.MatchString(content) || object.Equal(readScalar(content), content)):
		return content
	case cmp.Or(quote, ed.style.quote) == '\'', quote == 0 && strings.ContainsAny(content, `"\`):
		return "'" + strings.ReplaceAll(content, "'", "''") + "'"
	default:
		return strconv.Quote(content)
	}
}
