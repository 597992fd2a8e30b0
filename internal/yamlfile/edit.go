package yamlfile

import (
	"cmp"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// editor writes a document's new text from its old text, keeping every part whose value stays.
// Its methods must be called in the order of the new text, because an alias depends on the anchors above it.
type editor struct {
	text  string
	json  bool
	style style
	// quoteAll rules out new block scalars, which take in a comment below them that is indented enough.
	quoteAll bool
	// coarse writes each top-level entry that changes anew.
	coarse bool
	// renamed holds what is known to become of entries. Others are paired by their values.
	renamed map[*entry]slot

	// anchors has the new value of each anchored node that was written so far.
	anchors map[*node]any
	// dropped collects the map entries that were left out. A later pass has them as movable, so that one that
	// turns up elsewhere keeps its text, and collects those in taken. The last pass has those as moved.
	dropped, movable []*entry
	taken, moved     map[*entry]bool
}

// document returns the new body.
func (ed *editor) document(root *node, want any) string {
	var body string
	for range 3 {
		ed.anchors, ed.dropped, ed.moved, ed.taken = map[*node]any{}, nil, ed.taken, map[*entry]bool{}
		if root.isBlock() {
			body = ed.text[:root.entries[0].gap] + ed.block(root, want) + ed.text[root.end:]
		} else {
			body = ed.text[:root.start] + ed.flowValue(root, want, true) + ed.text[root.end:]
		}
		if ed.movable == nil {
			ed.movable = ed.dropped
		}
		if len(ed.movable) == 0 || ed.coarse {
			break
		}
	}
	return body
}

// drop notes that an entry of a block, and all below it, is left out.
func (ed *editor) drop(parent nodeKind, e *entry) {
	if parent == mapNode && !e.merge {
		ed.dropped = append(ed.dropped, e)
	}
	ed.dropBelow(e.value)
}

func (ed *editor) dropBelow(n *node) {
	if n.isBlock() {
		for _, e := range n.entries {
			ed.drop(n.kind, e)
		}
	}
}

func (ed *editor) takeMoved(s slot) *entry {
	for _, e := range ed.movable[:min(len(ed.movable), 1000)] {
		if !ed.taken[e] && ed.isMove(e, s) {
			ed.taken[e] = true
			return e
		}
	}
	return nil
}

// gapOf returns the comments and blank lines above an entry.
func (ed *editor) gapOf(e *entry) string { return ed.text[e.gap:lineStart(ed.text, e.start)] }

// headComments returns the end of the gap that is about the entry: the comments in its column, right above it.
func (ed *editor) headComments(e *entry) string {
	gap := ed.gapOf(e)
	at := len(gap)
	for at > 0 && strings.HasPrefix(gap[lineStart(gap, at-1):], spaces(e.column)+"#") {
		at = lineStart(gap, at-1)
	}
	return gap[at:]
}

// block returns the lines of a block map or list, with spaces for any dashes before its first entry.
// The comments above an entry stay even if it goes, as they may be about more than that entry.
func (ed *editor) block(n *node, want any) string {
	slots := ed.pair(n, want)
	kept, placed := map[*entry]bool{}, map[*entry]bool{}
	for _, s := range slots {
		kept[s.old], placed[s.place] = true, true
	}
	gaps, pending := map[*entry]string{}, ""
	for _, e := range n.entries {
		gap := ed.gapOf(e)
		if !kept[e] {
			ed.drop(n.kind, e)
			if ed.moved[e] {
				gap = strings.TrimSuffix(gap, ed.headComments(e))
			}
		}
		if pending += gap; placed[e] {
			gaps[e], pending = pending, ""
		}
	}
	var out strings.Builder
	for _, s := range slots {
		out.WriteString(gaps[s.place])
		if s.old == nil || ed.coarse && (s.old.value.linked || s.key != s.old.key || !object.Equal(s.old.value.value, s.value)) {
			out.WriteString(ed.newEntry(n.kind, s, n.entries[0].column))
		} else {
			out.WriteString(ed.blockEntry(n.kind, s))
		}
	}
	return out.String() + pending
}

// head returns an entry's text up to its colon or dash.
func (ed *editor) head(s slot, inFlow bool) string {
	e := s.old
	if s.key == e.key {
		return ed.text[e.start:e.mark]
	}
	start := e.start
	if strings.HasPrefix(ed.text[start:], "? ") {
		start += 2
	}
	return ed.text[e.start:start] + ed.stringText(s.key, quoteAt(ed.text, start), inFlow) + ed.text[e.keyEnd:e.mark]
}

func quoteAt(text string, at int) byte {
	if at < len(text) && (text[at] == '"' || text[at] == '\'') {
		return text[at]
	}
	return 0
}

// keeps reports whether a node's text can stay as it is.
func (ed *editor) keeps(n *node, want any) bool {
	if n.kind == aliasNode {
		value, ok := ed.anchors[n.target]
		return ok && object.Equal(value, want)
	}
	return (!n.linked || len(n.entries) == 0) && object.Equal(n.value, want)
}

func (ed *editor) noteAnchor(n *node, value any) {
	if n.anchor != "" {
		ed.anchors[n] = value
	}
}

// blockEntry returns the lines of an entry that has an old self.
func (ed *editor) blockEntry(parent nodeKind, s slot) string {
	e, n := s.old, s.old.value
	head := spaces(e.column) + ed.head(s, false)
	defer ed.noteAnchor(n, s.value)
	switch kind := kindOf(s.value); {
	case ed.keeps(n, s.value):
		return head + ed.text[e.mark:e.end]
	case n.isBlock() && n.kind == kind:
		first, lines := n.entries[0], ed.block(n, s.value)+ed.text[n.end:e.end]
		if first.gap > e.mark {
			return head + ed.text[e.mark:first.gap] + lines
		}
		// The first entry is on the line of the dash.
		head += ed.text[e.mark:first.start]
		above := lineStart(head, len(head))
		return head[:above] + withPrefix(head[above:], lines)
	case n.flow && n.kind == kind && len(n.entries) > 0:
		return head + ed.text[e.mark:n.start] + ed.flowValue(n, s.value, false) + ed.text[n.end:e.end]
	case n.kind == scalarNode && kind == scalarNode:
		if lines, ok := ed.changedScalar(e, s.value); ok {
			return head + lines
		}
	}
	return ed.replaced(parent, head, e, s.value)
}

// changedScalar returns an entry's text after its mark, where the new scalar can have the style of the old.
func (ed *editor) changedScalar(e *entry, want any) (string, bool) {
	n := e.value
	source := ed.text[n.content:n.end]
	content, isString := want.(string)
	before, after := ed.text[e.mark:n.start]+anchorText(n), ed.text[n.end:e.end]
	if patched, ok := patchWords(e, source, content); ok && isString {
		return before + patched + after, true
	}
	if !isBlockScalar(ed.text, n) {
		_, _, literal := ed.literal(want, e.column, ed.style.indent)
		return before + ed.inline(want, quoteAt(ed.text, n.content), false) + after, source != "" && !literal
	}
	header, lines, _ := strings.Cut(source, "\n")
	step := ed.style.indent
	if strings.TrimSpace(lines) != "" {
		step = indentOf(strings.TrimLeft(lines, "\n")) - e.column
	}
	if step < 1 {
		return "", false
	}
	newHeader, lines, ok := ed.blockScalar(content, e.column, step)
	return before + newHeader + strings.TrimLeft(header, "|>+-0123456789") + "\n" + strings.TrimSuffix(lines, "\n") + after, ok
}

// patchWords changes just the words that differ in a scalar of several lines, so that it is not folded anew.
func patchWords(e *entry, source, want string) (string, bool) {
	old, _ := e.value.value.(string)
	if !strings.Contains(source, "\n") || old == "" {
		return "", false
	}
	start, end := 0, 0
	for start < min(len(old), len(want)) && old[start] == want[start] {
		start++
	}
	start = strings.LastIndexAny(old[:start], " \n") + 1
	for start+end < min(len(old), len(want)) && old[len(old)-1-end] == want[len(want)-1-end] {
		end++
	}
	for end > 0 && old[len(old)-end] != ' ' && old[len(old)-end] != '\n' {
		end--
	}
	from, to := old[start:len(old)-end], want[start:len(want)-end]
	if from == "" || strings.Contains(to, "\n") || strings.Count(source, from) != 1 {
		return "", false
	}
	patched := strings.Replace(source, from, to, 1)
	value, _ := readValue(spaces(e.column) + "k: " + patched + "\n")
	return patched, object.Equal(value, map[string]any{"k": want})
}

func isBlockScalar(text string, n *node) bool {
	return n.kind == scalarNode && n.content < n.end && (text[n.content] == '|' || text[n.content] == '>')
}

// anchorText is what goes before a node's new value. Its tag is left out, as that was about the old one.
func anchorText(n *node) string {
	if n.anchor == "" {
		return ""
	}
	return "&" + n.anchor + " "
}

// replaced returns an entry with a value of another shape. The comments beside and below the old one stay.
func (ed *editor) replaced(parent nodeKind, head string, e *entry, want any) string {
	n := e.value
	ed.dropBelow(n)
	comment, above, below := "", "", ""
	switch {
	case n.isBlock():
		comment, below = commentAt(ed.text, max(e.mark, n.props)), ed.text[n.end:e.end]
		if gap := ed.gapOf(n.entries[0]); !ed.moved[n.entries[0]] && strings.Contains(gap, "#") {
			above = gap
		}
	case isBlockScalar(ed.text, n):
		header := ed.text[n.content:lineEnd(ed.text, n.content)]
		comment, below = strings.TrimLeft(header, "|>+-0123456789"), ed.text[nextLine(ed.text, n.end):e.end]
	default:
		comment = cmp.Or(commentAt(ed.text, n.end), commentAt(ed.text, e.mark))
		below = ed.text[nextLine(ed.text, n.end):e.end]
	}
	if n.anchor != "" && parent == listNode && kindOf(want) != scalarNode {
		// On the line of the item's first key, the anchor would be that key's.
		comment = " &" + n.anchor + comment
	} else if n.anchor != "" {
		head += " &" + n.anchor
	}
	lines := ed.withValue(parent, head, comment, want, e.column)
	if kindOf(want) == scalarNode {
		return shift(above, e.column-indentOf(above)) + lines + below
	}
	first := nextLine(lines, len(head))
	return lines[:first] + above + lines[first:] + below
}

// commentAt returns the rest of a line if that is a comment, with the spaces before it.
func commentAt(text string, at int) string {
	if rest := text[at:lineEnd(text, at)]; strings.HasPrefix(strings.TrimLeft(rest, " \t"), "#") {
		return rest
	}
	return ""
}
