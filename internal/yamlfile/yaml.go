package yamlfile

import (
	"errors"
	"io"
	"regexp"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

const bom = "\ufeff"

var (
	bareMarker = regexp.MustCompile(`^\x{feff}?---([ \t]*|[ \t]+#.*)\n?$`)
	anyMarker  = regexp.MustCompile(`^\x{feff}?---(\s|$)`)
	endMarker  = regexp.MustCompile(`^\.\.\.([ \t]*|[ \t]+#.*)\n?$`)
)

// splitYAML cuts the text at "---" lines, as kubectl does before it parses anything.
func splitYAML(content string) ([]*doc, error) {
	var docs []*doc
	d := &doc{line: 1}
	start, end, offset, number := 0, -1, 0, 0
	finish := func() {
		if end < 0 {
			end = offset
		}
		d.body, d.tail = content[start:end], content[end:offset]
		// Files joined with cat have byte order marks inside.
		if body, marked := strings.CutPrefix(d.body, bom); marked {
			d.marker, d.body = d.marker+bom, body
		}
		if d.text() != "" {
			docs = append(docs, d)
		}
	}
	for line := range strings.Lines(content) {
		number++
		switch {
		case bareMarker.MatchString(line):
			finish()
			d, start, end = &doc{marker: line, line: number + 1}, offset+len(line), -1
		case anyMarker.MatchString(line):
			return nil, text.Errorf(number, `text follows "---", which kubectl refuses. Move it to the next line`)
		case end < 0 && (endMarker.MatchString(line) || strings.HasPrefix(line, "%YAML ")):
			end = offset
		case end >= 0 && !isFiller(line) && !endMarker.MatchString(line) && line[0] != '%':
			return nil, text.Errorf(number,
				`a document starts without "---", so kubectl would not read it. Add a "---" line`)
		}
		offset += len(line)
	}
	finish()
	return docs, nil
}

func (d *doc) loadYAML() error {
	root, value, err := parseYAML(d.body)
	if err != nil {
		return yaml12.Explain(d.body, d.line, err, func(body string) error {
			_, _, err := parseYAML(body)
			return err
		})
	}
	d.value, d.start = value, d.line+max(root.Line-1, 0)
	return checkKeys(root, d.line-1)
}

// isFiller reports whether a line is blank or a comment.
func isFiller(line string) bool {
	line = strings.TrimLeft(line, " \t\n")
	return line == "" || line[0] == '#'
}

// ended adds a missing final newline, as kubectl does. That matters to a block scalar.
func ended(content string) string {
	if content == "" || strings.HasSuffix(content, "\n") {
		return content
	}
	return content + "\n"
}

// parseYAML returns a document's syntax tree, and its value by the YAML 1.1 rules that kubectl follows.
func parseYAML(body string) (*yaml.Node, any, error) {
	decoder := yaml.NewDecoder(strings.NewReader(ended(body)))
	var top yaml.Node
	if err := decoder.Decode(&top); errors.Is(err, io.EOF) {
		return &top, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	// The parser stops quietly where a line is indented less than the first.
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, nil, errors.New("yaml: did not find expected key")
	}
	value, err := readValue(ended(body))
	return top.Content[0], value, err
}

func readValue(body string) (any, error) {
	data, err := kyaml.YAMLToJSON([]byte(body))
	if err != nil {
		return nil, err
	}
	var value any
	err = kjson.Unmarshal(data, &value)
	return value, err
}

// yamlLines returns a function that finds the line, from 0, of the key or the item at a path, or of the nearest above it.
func yamlLines(body string) func(object.Path) int {
	var top yaml.Node
	_ = yaml.Unmarshal([]byte(body), &top) // It has been parsed before.
	return func(path object.Path) int {
		if len(top.Content) == 0 {
			return 0
		}
		n := top.Content[0]
		line := n.Line
		for _, segment := range path {
			above := n
			if segment.Is == object.IsIndex && n.Kind == yaml.SequenceNode && segment.Index < len(n.Content) {
				n, line = n.Content[segment.Index], n.Content[segment.Index].Line
			}
			for i := 0; n == above && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
				if n.Content[i].Value == segment.Key {
					n, line = n.Content[i+1], n.Content[i].Line
				}
			}
			if n == above {
				break
			}
		}
		return line - 1
	}
}

var mayNotBeString = regexp.MustCompile(`^(?i:[-+.0-9~].*|y|n|yes|no|on|off|true|false|null|)$`)

// keyOf returns a key as kubectl reads it: a bare `on` is "true".
func keyOf(key *yaml.Node) string {
	if key.Alias != nil {
		key = key.Alias
	}
	if key.Style == 0 && mayNotBeString.MatchString(key.Value) {
		value, _ := readValue(key.Value + ": 0")
		content, _ := value.(map[string]any)
		for read := range content {
			return read
		}
	}
	return key.Value
}

// oddSpaces pass for spaces, but YAML takes them for letters.
const oddSpaces = "\u00a0\u2002\u2003\u2009\u200b\u202f\u3000\ufeff"

var (
	oddKey = regexp.MustCompile(`^[` + oddSpaces + `]|[` + oddSpaces + `]$|:[` + oddSpaces + `]`)
	// oddEntry matches a key and its value, or a dash and its item, that such a space has joined into one text.
	oddEntry = regexp.MustCompile(`^(?:[\w./-]+:|-)?[` + oddSpaces + `]`)
)

// checkKeys refuses keys that would parse, but not as their author meant.
func checkKeys(n *yaml.Node, linesBefore int) error {
	seen := map[string]int{}
	for i, child := range n.Content {
		line, isInMap := linesBefore+child.Line, n.Kind == yaml.MappingNode
		switch isPlain := child.Kind == yaml.ScalarNode && child.Style == 0; {
		case isInMap && i%2 == 0 && child.Tag != "!!merge":
			key := keyOf(child)
			if first, twice := seen[key]; twice {
				return yaml12.DuplicateKey(key, first, line)
			}
			if seen[key] = line; isPlain && oddKey.MatchString(key) {
				return yaml12.CheckVisible(key, line)
			}
		// After a key on the same line, such a text is prose: French puts that space beside a colon.
		case isPlain && oddEntry.MatchString(child.Value) && (!isInMap || i%2 == 1 && child.Line > n.Content[i-1].Line):
			return yaml12.CheckVisible(child.Value, line)
		}
		if err := checkKeys(child, linesBefore); err != nil {
			return err
		}
	}
	return nil
}
