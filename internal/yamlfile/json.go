package yamlfile

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

const jsonSpace = " \t\n"

// splitJSON reads one JSON value or, as kubectl does, several in a row.
func splitJSON(content string) ([]*doc, error) {
	var docs []*doc
	decoder := json.NewDecoder(strings.NewReader(content))
	for offset, line := 0, 1; ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			docs[len(docs)-1].tail = content[offset:]
			return docs, nil
		}
		if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
			before := content[:min(max(int(bad.Offset)-1, 0), len(content))]
			return nil, text.Errorf(1+strings.Count(before, "\n"),
				"not valid JSON. Look for a missing or extra comma, a comment, a wrong quote, NaN or Infinity")
		} else if err != nil {
			return nil, text.Errorf(strings.Count(ended(content), "\n"),
				"the JSON ends too early. Close its braces, or restore the file")
		}
		end := int(decoder.InputOffset())
		d := &doc{marker: content[offset : end-len(raw)], body: content[end-len(raw) : end]}
		d.line = line + strings.Count(d.marker, "\n")
		d.start = d.line
		docs, offset, line = append(docs, d), end, d.line+strings.Count(d.body, "\n")
	}
}

func (d *doc) loadJSON() error {
	if kjson.Unmarshal([]byte(d.body), &d.value) != nil {
		return text.Errorf(d.line, "this object holds a number that is too large. Put it in quotes")
	}
	scan := jsonScanner{text: d.body, line: d.line}
	scan.value(d.value)
	return scan.err
}

// jsonScanner finds where the values are in text that is known to be valid JSON.
type jsonScanner struct {
	text      string
	pos, line int
	err       error
}

func (s *jsonScanner) skip(chars string) {
	for ; s.pos < len(s.text) && strings.IndexByte(chars, s.text[s.pos]) >= 0; s.pos++ {
		if s.text[s.pos] == '\n' {
			s.line++
		}
	}
}

func (s *jsonScanner) value(value any) *node {
	s.skip(jsonSpace)
	n := &node{start: s.pos, content: s.pos, line: s.line, value: value, flow: true}
	switch s.text[s.pos] {
	case '{':
		n.kind = mapNode
		s.entries(n)
	case '[':
		n.kind = listNode
		s.entries(n)
	case '"':
		s.pos = quoteEnd(s.text, s.pos)
	default:
		for s.pos < len(s.text) && strings.IndexByte(",]}"+jsonSpace, s.text[s.pos]) < 0 {
			s.pos++
		}
	}
	n.end = s.pos
	return n
}

func (s *jsonScanner) entries(n *node) {
	content, _ := n.value.(map[string]any)
	list, _ := n.value.([]any)
	seen := map[string]int{}
	s.pos++
	for s.skip(jsonSpace); s.text[s.pos] != '}' && s.text[s.pos] != ']'; s.skip(jsonSpace + ",") {
		e := &entry{start: s.pos, keyEnd: s.pos, mark: s.pos}
		var value any
		if n.kind == mapNode {
			e.keyEnd = quoteEnd(s.text, s.pos)
			_ = json.Unmarshal([]byte(s.text[e.start:e.keyEnd]), &e.key) // The text is valid.
			if first, twice := seen[e.key]; twice && s.err == nil {
				s.err = yaml12.DuplicateKey(e.key, first, s.line)
			}
			seen[e.key], value, s.pos = s.line, content[e.key], e.keyEnd
			s.skip(jsonSpace)
			s.pos++
			e.mark = s.pos
		} else if len(n.entries) < len(list) {
			value = list[len(n.entries)]
		}
		e.value = s.value(value)
		e.end = s.pos
		n.entries = append(n.entries, e)
	}
	s.pos++
}
