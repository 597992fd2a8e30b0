package yamlfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/redact"
)

// Hider reports whether a scalar of an object may have come from a Secret.
type Hider func(o object.Object, scalar any) bool

// maskMarks matches what tells two masked values apart while they are compared. No decoded text has a NUL.
var maskMarks = regexp.MustCompile("\x00[0-9]+\x00")

// masker hides values and keeps the number of lines.
type masker struct {
	hide Hider
	ids  map[string]int
}

func (m *masker) mask(source string) string {
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		content := strings.TrimLeft(line, " \t")
		if _, known := m.ids[content]; !known {
			m.ids[content] = len(m.ids)
		}
		if content != "" {
			lines[i] = fmt.Sprintf("%s***\x00%d\x00", line[:len(line)-len(content)], m.ids[content])
		}
	}
	return strings.Join(lines, "\n")
}

var anyComment = regexp.MustCompile(`#.*`)

// comments hides the comments in text that has no scalar. Beside a Secret they often hold its decoded or former value.
func (m *masker) comments(source string) string {
	return anyComment.ReplaceAllStringFunc(source, func(comment string) string { return "# " + m.mask(comment) })
}

func (m *masker) file(f *File) string {
	var out strings.Builder
	for _, d := range f.docs {
		body := d.body
		if !f.json {
			body = ended(body)
		}
		secret := holdsSecret(d.value)
		if !secret && m.hide == nil || d.value == nil {
			out.WriteString(d.text())
			continue
		}
		w := &maskWalk{masker: m, text: body, secret: secret}
		if root := treeOf(body, d.value, f.json); root != nil {
			w.node(root, nil, false)
			w.copyTo(len(body))
			body = w.out.String()
		} else if secret || slices.ContainsFunc(f.Objects[d.first:d.first+d.count], m.hidesAny) {
			body = m.mask(body)
		}
		if !strings.HasSuffix(d.body, "\n") {
			body = strings.TrimSuffix(body, "\n")
		}
		out.WriteString(d.marker + body + d.tail)
	}
	return out.String()
}

func (m *masker) hidesAny(found Found) bool {
	return slices.ContainsFunc(object.Leaves(nil, found.Object), func(leaf object.Leaf) bool { return m.hide(found.Object, leaf.Value) })
}

func holdsSecret(value any) bool {
	o := asItem(value, nil)
	return o.Kind() == "Secret" || o.Kind() == "SecretList" || slices.ContainsFunc(o.List("items"), holdsSecret)
}

type maskWalk struct {
	*masker
	text string
	// secret says that the document holds a Secret.
	secret bool
	pos    int
	out    strings.Builder
}

func (w *maskWalk) copyTo(end int) {
	between := w.text[w.pos:max(end, w.pos)]
	if w.secret {
		between = w.comments(between)
	}
	w.out.WriteString(between)
	w.pos = max(end, w.pos)
}

// node copies a node of owner, which is nil above the objects.
func (w *maskWalk) node(n *node, owner object.Object, hidden bool) {
	if o := asItem(n.value, owner); owner == nil || isList(owner) && o.Kind() != "" {
		owner = o
	}
	// An alias may carry an anchored value into the Secret.
	hidden = hidden || w.secret && n.anchor != ""
	for _, e := range n.entries {
		w.node(e.value, owner, hidden || owner.Kind() == "Secret" && redact.IsSecretKey(e.key))
	}
	if n.kind != scalarNode || n.content == n.end {
		return
	}
	w.copyTo(n.content)
	source := w.text[n.content:n.end]
	if hidden || w.hide != nil && w.hide(owner, n.value) {
		source = w.mask(source)
	}
	w.out.WriteString(source)
	w.pos = n.end
}
