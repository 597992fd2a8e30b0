// Package yaml12 reads YAML 1.2 into a bounded tree that knows its lines, and writes YAML that versions
// 1.1 and 1.2 read alike. Migration files and jq's fromyaml share it. It also explains the faults of any YAML.
package yaml12

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// The limits of one text. Values and their bytes are counted with aliases expanded.
const (
	MaxSize     = 2 << 20
	MaxDepth    = 100
	MaxValues   = 500_000
	maxExpanded = 8 << 20
)

// Kind is the shape of a Node.
type Kind uint8

// The shapes.
const (
	Scalar Kind = iota
	List
	Map
)

// Node is a value with its aliases and merge keys expanded. Aliases share their nodes.
type Node struct {
	Kind Kind
	Line int
	// Text is a scalar as written, without quotes, and Scalar is its nil, bool, int64, float64 or string.
	Text   string
	Scalar any
	// Plain marks a scalar with no quotes, and Block one that starts on the line after its "|" or ">".
	Plain, Block bool
	Items        []*Node
	Fields       []Field

	values, bytes, depth int
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node
	// Plain marks a key with no quotes.
	Plain bool
}

// Value returns the node as a JSON value that shares nothing with the tree.
func (n *Node) Value() any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Value()
		}
		return items
	case Map:
		content := make(map[string]any, len(n.Fields))
		for _, field := range n.Fields {
			content[field.Key] = field.Value.Value()
		}
		return content
	default:
		return n.Scalar
	}
}

// Field returns the entry of a key. It is zero if n is nil, is no map or lacks the key.
func (n *Node) Field(key string) Field {
	if n != nil {
		for _, field := range n.Fields {
			if field.Key == key {
				return field
			}
		}
	}
	return Field{}
}

// Get returns the value of that entry.
func (n *Node) Get(key string) *Node { return n.Field(key).Value }

// Parse reads text that a program may have written. It returns the one document that is not empty,
// or nil if there is none. Every error is a *text.Error.
func Parse(content string) (*Node, error) { return parse(content, false) }

// ParseStrict reads text that a person wrote: it also refuses legal YAML that is nearly always a slip.
func ParseStrict(content string) (*Node, error) {
	if err := checkCharacters(content, 1); err != nil {
		return nil, err
	}
	// A block scalar at the very end would otherwise lose its last line feed.
	if !strings.HasSuffix(content, "\n") {
		content += "\n"
	}
	return parse(content, true)
}

func parse(content string, strict bool) (*Node, error) {
	if len(content) > MaxSize+1 {
		return nil, text.Errorf(1, "the text is larger than the limit of %d MiB; split it", MaxSize>>20)
	}
	decoder := newDecoder(content)
	var root *Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, Explain(content, 1, err, checkSyntax)
		}
		if len(document.Content) == 0 || isEmpty(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, text.Errorf(document.Line,
				`a second YAML document starts here, and only one is read; remove the "---" or split the file`)
		}
		b := builder{strict: strict, anchored: map[*yaml.Node]*Node{}}
		if strict {
			b.bareTags = findBareTags(content)
		}
		var err error
		if root, err = b.node(document.Content[0], 1); err != nil {
			return nil, err
		}
	}
}

// newDecoder hides a "%YAML 1.2" directive from the parser, which accepts only 1.1.
func newDecoder(content string) *yaml.Decoder {
	if strings.HasPrefix(content, "%YAML 1.2") {
		content = "#" + content[1:]
	}
	return yaml.NewDecoder(strings.NewReader(content))
}

// checkSyntax returns the parser's first error in any document.
func checkSyntax(content string) (err error) {
	for decoder := newDecoder(content); err == nil; {
		err = decoder.Decode(new(yaml.Node))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

type builder struct {
	strict bool
	// anchored holds nil for a node that is still being built.
	anchored map[*yaml.Node]*Node
	merged   int
	// bareTags holds the line and column of each "! ".
	bareTags map[[2]int]bool
}

func (b *builder) node(source *yaml.Node, depth int) (*Node, error) {
	line := source.Line
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	n, seen := b.anchored[source]
	if seen && n == nil {
		return nil, text.Errorf(line, ownAnchor)
	}
	if depth > MaxDepth || seen && depth+n.depth > MaxDepth {
		return nil, text.Errorf(line, "values are nested deeper than the limit of %d levels", MaxDepth)
	}
	if seen {
		return n, nil
	}
	if source.Anchor != "" {
		b.anchored[source] = nil
	}
	n = &Node{Line: source.Line, values: 1, bytes: len(source.Value)}
	err := checkTag(source)
	switch {
	case err != nil:
	case source.Kind == yaml.SequenceNode:
		err = b.list(n, source, depth)
	case source.Kind == yaml.MappingNode:
		err = b.fields(n, source, depth)
	default:
		err = b.scalar(n, source)
	}
	if source.Anchor != "" {
		b.anchored[source] = n
	}
	return n, err
}

// count adds a child to the sizes of n, so that an expansion is measured without being made.
func (n *Node) count(child *Node, key string, line int) error {
	n.values, n.bytes, n.depth = n.values+child.values, n.bytes+child.bytes+len(key), max(n.depth, child.depth+1)
	if n.values > MaxValues || n.bytes > maxExpanded {
		return tooMany(line)
	}
	return nil
}

func tooMany(line int) error {
	return text.Errorf(line, "with aliases expanded, the text passes the limit of %d values or %d MiB",
		MaxValues, maxExpanded>>20)
}

func (b *builder) list(n *Node, source *yaml.Node, depth int) error {
	n.Kind, n.Items = List, make([]*Node, len(source.Content))
	for i, item := range source.Content {
		child, err := b.node(item, depth+1)
		if err != nil {
			return err
		}
		if err := n.count(child, "", item.Line); err != nil {
			return err
		}
		n.Items[i] = child
	}
	return nil
}

func (b *builder) fields(n *Node, source *yaml.Node, depth int) error {
	n.Kind, n.Fields = Map, make([]Field, 0, len(source.Content)/2)
	lines := map[string]int{}
	var merges []*Node
	for i := 0; i < len(source.Content); i += 2 {
		key, value := source.Content[i], source.Content[i+1]
		line := key.Line
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if err := b.checkKey(source, key, value); err != nil {
			return err
		}
		if first, ok := lines[key.Value]; ok {
			return DuplicateKey(key.Value, first, line)
		}
		lines[key.Value] = line
		child, err := b.node(value, depth+1)
		switch {
		case err != nil:
			return err
		case key.Tag == "!!merge" && child.Kind == List:
			merges = child.Items
		case key.Tag == "!!merge":
			merges = []*Node{child}
		default:
			n.Fields = append(n.Fields, Field{key.Value, line, child, key.Style == 0})
			if err := n.count(child, key.Value, line); err != nil {
				return err
			}
		}
	}
	return b.merge(n, merges, lines)
}

// merge adds the fields of "<<" that n lacks. The earlier of two maps wins.
func (b *builder) merge(n *Node, merges []*Node, lines map[string]int) error {
	line := lines["<<"]
	for _, from := range merges {
		if from.Kind != Map {
			return text.Errorf(line, badMerge)
		}
		if b.merged += len(from.Fields) + 1; b.merged > MaxValues {
			return tooMany(line)
		}
		for _, field := range from.Fields {
			if _, ok := lines[field.Key]; ok {
				continue
			}
			lines[field.Key] = field.Line
			n.Fields = append(n.Fields, field)
			if err := n.count(field.Value, field.Key, line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) checkKey(parent, key, value *yaml.Node) error {
	if key.Kind != yaml.ScalarNode {
		return text.Errorf(key.Line, keyNotText)
	}
	if err := checkTag(key); err != nil || !b.strict {
		return err
	}
	if parent.Style&yaml.FlowStyle != 0 && isEmpty(value) {
		return text.Errorf(key.Line, "%.60q is a key with no value. Inside { }, a comma ends a value "+
			"and a colon needs a space after it: put a value that holds a comma in quotes", key.Value)
	}
	if key.Style == 0 {
		return checkPlain(key)
	}
	return nil
}
