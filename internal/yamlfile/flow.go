package yamlfile

import "strings"

// flowValue returns the new text of a node in brackets, which is every node of a JSON file.
// spread says that its parent has a line for each entry.
func (ed *editor) flowValue(n *node, want any, spread bool) string {
	defer ed.noteAnchor(n, want)
	switch kind := kindOf(want); {
	case ed.keeps(n, want):
		return ed.text[n.start:n.end]
	case n.kind == kind && len(n.entries) > 0:
		return ed.text[n.start:n.content] + ed.flow(n, want)
	case kind != scalarNode:
		return anchorText(n) + ed.newFlow(want, ed.margin(n.start, spread))
	case n.kind == scalarNode && n.content < n.end:
		return anchorText(n) + ed.inline(want, quoteAt(ed.text, n.content), true)
	default:
		return anchorText(n) + ed.inline(want, 0, true)
	}
}

// margin returns the line break and indentation for new JSON beside an offset, or "" to keep it on one line.
func (ed *editor) margin(at int, spread bool) string {
	if !spread || ed.style.jsonIndent == "" {
		return ""
	}
	line := ed.text[lineStart(ed.text, at):]
	return "\n" + line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// joint is the text between two entries, or between an entry and a bracket.
type joint struct {
	source string
	comma  bool
	// comment is on the line of the entry before, and belongs to it. rest belongs to what follows.
	comment, rest string
}

func jointOf(source string) joint {
	j := joint{source: source}
	j.rest, j.comma = strings.CutPrefix(strings.TrimLeft(source, " \t\n"), ",")
	if !j.comma {
		j.rest = source
	}
	j.comment = commentAt(j.rest, 0)
	j.rest = j.rest[len(j.comment):]
	return j
}

// flow returns a map or a list from bracket to bracket.
func (ed *editor) flow(n *node, want any) string {
	// joints[i] is before entry i.
	joints, at := []joint{}, n.content+1
	index := map[*entry]int{}
	for i, e := range n.entries {
		joints, at, index[e] = append(joints, jointOf(ed.text[at:e.start])), e.end, i
	}
	closing := jointOf(ed.text[at : n.end-1])
	usual := joints[len(joints)-1].rest
	spread := strings.Contains(usual, "\n")
	if spread {
		usual = usual[lineStart(usual, len(usual))-1:]
	} else if len(joints) == 1 {
		usual = ed.comma()[1:]
	}
	joints = append(joints, closing)

	var out strings.Builder
	// write puts a comment, and the line break that must follow it, before rest.
	write := func(comma bool, comment, rest string) {
		if comma {
			out.WriteByte(',')
		}
		if comment != "" && !strings.HasPrefix(rest, "\n") {
			rest = "\n" + spaces(n.entries[0].start-lineStart(ed.text, n.entries[0].start))
		}
		out.WriteString(comment + rest)
	}
	out.WriteString(ed.text[n.content:n.content+1] + joints[0].source)
	// after is the index of the joint that followed the last entry written, or -1 if that is new.
	// comment is that joint's.
	after, comment := -1, ""
	for i, s := range ed.pair(n, want) {
		own, old := index[s.old]
		switch {
		case i == 0:
		case old && own == after:
			out.WriteString(joints[own].source)
		case old && own > 0:
			write(true, comment, joints[own].rest)
		default:
			write(true, comment, usual)
		}
		if !old {
			after, comment = -1, ""
			out.WriteString(ed.newFlowEntry(n.kind, s, ed.margin(n.entries[0].start, spread)))
			continue
		}
		after, comment = own+1, joints[own+1].comment
		space, value := ed.text[s.old.mark:s.old.value.start], ed.flowValue(s.old.value, s.value, spread)
		if s.old.value.start == s.old.value.end && value != "" {
			space = " "
		}
		out.WriteString(ed.head(s, true) + space + value)
	}
	if after == len(n.entries) {
		out.WriteString(closing.source)
	} else {
		write(closing.comma, comment, closing.rest)
	}
	return out.String() + ed.text[n.end-1:n.end]
}
