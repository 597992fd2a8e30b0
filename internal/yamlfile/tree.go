package yamlfile

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	yaml "go.yaml.in/yaml/v3"

	"github.com/upgrade/upgrade/internal/api/object"
)

type nodeKind uint8

const (
	scalarNode nodeKind = iota
	mapNode
	listNode
	aliasNode
)

// node is a value and the bytes of a document's body that spell it.
type node struct {
	kind  nodeKind
	value any
	// start is before the anchor and the tag, and content is after them. An empty value has start == end.
	// A block map or list has content at its first entry, and end after the last line of its last.
	start, content, end int
	// props is where the anchor and the tag end, or 0 if there are none.
	props int
	// line is kept for JSON only.
	line    int
	flow    bool
	anchor  string
	target  *node
	entries []*entry
	// linked means that there is an anchor or an alias here or below.
	linked bool
}

// entry is a key with its value, or an item.
type entry struct {
	key   string
	merge bool
	value *node
	// start is at the key or the dash, and mark after the colon or the dash.
	start, keyEnd, mark int
	// The rest is for block style, where an entry is whole lines: those from gap are the comments and blank lines
	// above it, and those up to end include the comments below that are indented more than its column.
	gap, end, column int
}

func (n *node) isBlock() bool { return (n.kind == mapNode || n.kind == listNode) && !n.flow }

// at returns the node at a path, or the nearest above it.
func (n *node) at(path object.Path) *node {
	for _, segment := range path {
		if segment.Is == object.IsIndex && segment.Index < len(n.entries) {
			n = n.entries[segment.Index].value
		} else if e := n.find(segment.Key); e != nil {
			n = e.value
		}
	}
	return n
}

func (n *node) find(key string) *entry {
	for _, e := range n.entries {
		if n.kind == mapNode && e.key == key && !e.merge {
			return e
		}
	}
	return nil
}

// treeOf returns the tree of a body that is known to parse, or nil if it uses syntax that the scanner does not follow.
func treeOf(body string, value any, isJSON bool) *node {
	if isJSON {
		return (&jsonScanner{text: body}).value(value)
	}
	var top yaml.Node
	if yaml.Unmarshal([]byte(body), &top) != nil || len(top.Content) == 0 {
		return nil
	}
	s := &scanner{text: body, anchors: map[*yaml.Node]*node{}}
	root := s.node(top.Content[0], false)
	if s.lost {
		return nil
	}
	if root.isBlock() {
		root.entries[0].gap = lineStart(body, root.content)
	}
	return root
}

// scanner walks the text beside its syntax tree, because the tree does not say where values end.
// The text ends with a newline.
type scanner struct {
	text    string
	pos     int
	anchors map[*yaml.Node]*node
	lost    bool
}

// next returns the offset of the next token, and its first byte.
func (s *scanner) next() (int, byte) {
	for i := s.pos; i < len(s.text); i++ {
		switch s.text[i] {
		case ' ', '\t', '\n':
		case '#':
			i = lineEnd(s.text, i)
		default:
			return i, s.text[i]
		}
	}
	return len(s.text), 0
}

func (s *scanner) accept(token byte) bool {
	at, found := s.next()
	if found == token {
		s.pos = at + 1
	}
	return found == token
}

func (s *scanner) expect(token byte) { s.lost = !s.accept(token) || s.lost }

func (s *scanner) node(y *yaml.Node, inFlow bool) *node {
	n := &node{anchor: y.Anchor, linked: y.Anchor != "", flow: inFlow || y.Style&yaml.FlowStyle != 0}
	n.start, _ = s.next()
	s.properties(y, n)
	n.content, _ = s.next()
	switch {
	case s.lost:
	case y.Kind == yaml.AliasNode:
		s.expect('*')
		s.letters(y.Value)
		if n.target = s.anchors[y.Alias]; n.target == nil {
			s.lost = true
			break
		}
		n.kind, n.linked, n.value = aliasNode, true, n.target.value
	case y.Kind == yaml.ScalarNode:
		s.scalar(y, n)
	default:
		s.collection(y, n)
	}
	if !n.isBlock() {
		n.end = s.pos
	}
	if y.Anchor != "" {
		s.anchors[y] = n
	}
	return n
}

func (s *scanner) properties(y *yaml.Node, n *node) {
	anchored, tagged := y.Anchor != "", y.Style&yaml.TaggedStyle != 0
	for anchored || tagged {
		switch {
		case anchored && s.accept('&'):
			anchored = false
			s.letters(y.Anchor)
		case tagged && s.accept('!'):
			tagged = false
			s.pos += max(strings.IndexAny(s.text[s.pos:], " \t\n"), 0)
		default:
			s.lost = true
			return
		}
		n.props = s.pos
	}
}

func (s *scanner) scalar(y *yaml.Node, n *node) {
	n.value = y.Value
	switch {
	case y.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		s.pos = quoteEnd(s.text, n.content)
	case y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		s.pos = lineEnd(s.text, n.content)
		s.letters(y.Value)
		s.pos = lineEnd(s.text, s.pos)
		// Blank lines at the end belong to the value as far as it keeps them.
		for extra := strings.Count(y.Value[len(strings.TrimRight(y.Value, " \t\n")):], "\n"); extra > 1 && s.pos+1 < len(s.text); extra-- {
			s.pos = lineEnd(s.text, s.pos+1)
		}
	case y.Value == "":
		n.value, n.content = nil, s.pos
		n.start = min(n.start, s.pos)
	default:
		s.pos = n.content
		s.letters(y.Value)
		if mayNotBeString.MatchString(y.Value) {
			n.value = readScalar(y.Value)
		}
	}
	if y.Style&yaml.TaggedStyle != 0 {
		n.value = readScalar(s.text[n.start:s.pos])
	}
}

// readScalar returns what kubectl makes of a scalar's text.
func readScalar(source string) any {
	value, _ := readValue("k: " + source + "\n")
	if content, ok := value.(map[string]any); ok {
		return content["k"]
	}
	return source
}

// letters moves past the characters of a value that has no escapes. Folding changes only its white space.
func (s *scanner) letters(value string) {
	for _, r := range value {
		if unicode.IsSpace(r) && r != '\u00a0' {
			continue
		}
		rest := strings.TrimLeftFunc(s.text[s.pos:], func(r rune) bool { return unicode.IsSpace(r) && r != '\u00a0' })
		found, size := utf8.DecodeRuneInString(rest)
		if found != r {
			s.lost = true
			return
		}
		s.pos = len(s.text) - len(rest) + size
	}
}

func (s *scanner) collection(y *yaml.Node, n *node) {
	step, opener, closer := 1, byte('['), byte(']')
	n.kind = listNode
	if y.Kind == yaml.MappingNode {
		n.kind, step, opener, closer = mapNode, 2, '{', '}'
	}
	if n.flow {
		s.expect(opener)
	}
	gap := nextLine(s.text, s.pos)
	for i := 0; i < len(y.Content) && !s.lost; i += step {
		e := s.entry(y.Content[i:i+step], n.flow)
		if n.flow {
			s.accept(',')
		} else {
			e.gap = min(gap, lineStart(s.text, e.start))
			gap, n.end = e.end, e.end
		}
		n.entries, n.linked = append(n.entries, e), n.linked || e.value.linked
	}
	if n.flow {
		s.expect(closer)
	}
	n.value = valueOf(n)
}

// entry scans an item, or a key and its value.
func (s *scanner) entry(parts []*yaml.Node, flow bool) *entry {
	e := &entry{}
	e.start, _ = s.next()
	switch {
	case len(parts) == 2:
		// Printers put "? " before a long key.
		if strings.HasPrefix(s.text[e.start:], "? ") {
			s.accept('?')
		}
		key := s.node(parts[0], flow)
		e.key, e.keyEnd, e.merge = keyOf(parts[0]), s.pos, parts[0].Tag == "!!merge"
		s.lost = s.lost || key.linked
		s.expect(':')
		e.mark = s.pos
	case flow:
		e.keyEnd, e.mark = e.start, e.start
	default:
		s.expect('-')
		e.keyEnd, e.mark = e.start, s.pos
	}
	e.value = s.node(parts[len(parts)-1], flow)
	e.end = s.pos
	if flow || s.lost {
		return e
	}
	e.column, e.end = e.start-lineStart(s.text, e.start), nextLine(s.text, s.pos)
	if e.value.isBlock() {
		e.end = e.value.end
	}
	at := e.end
	for line := range strings.Lines(s.text[at:]) {
		blank := strings.TrimSpace(line) == ""
		if !blank && (!isFiller(line) || indentOf(line) <= e.column) {
			break
		}
		if at += len(line); !blank {
			e.end = at
		}
	}
	return e
}

func valueOf(n *node) any {
	if n.kind == listNode {
		list := make([]any, len(n.entries))
		for i, e := range n.entries {
			list[i] = e.value.value
		}
		return list
	}
	content := map[string]any{}
	for _, e := range n.entries {
		if e.merge {
			maps.Copy(content, merged(e.value.value))
		} else {
			content[e.key] = e.value.value
		}
	}
	return content
}

// merged returns the keys that "<<" brings in with a value: a map, or a list of maps of which the first wins.
func merged(value any) map[string]any {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	content := map[string]any{}
	for _, source := range slices.Backward(list) {
		maps.Copy(content, asItem(source, nil))
	}
	return content
}

// quoteEnd returns the offset after the quoted string that starts at start.
func quoteEnd(text string, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch {
		case text[start] == '"' && text[i] == '\\', text[start] == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == text[start]:
			return i + 1
		}
	}
	return len(text)
}

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// lineEnd returns the offset of the next newline, or the end of the text.
func lineEnd(text string, at int) int {
	if i := strings.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i
	}
	return len(text)
}

func nextLine(text string, at int) int { return min(lineEnd(text, at)+1, len(text)) }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
