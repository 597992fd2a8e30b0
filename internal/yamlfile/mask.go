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

// maySpellSecret matches each text that may hold a Secret or a patch of one, if only in escapes.
var maySpellSecret = regexp.MustCompile(`[sS]ecret|patch|\\`)

func (m *masker) file(f *File) string {
	var out strings.Builder
	for _, d := range f.docs {
		out.WriteString(d.marker + m.body(*d, f.json) + d.tail)
	}
	return out.String()
}

// body takes a copy of the document, so that what it loads is let go again.
func (m *masker) body(d doc, isJSON bool) string {
	if m.hide == nil && !maySpellSecret.MatchString(d.body) {
		return d.body
	}
	if d.value == nil && d.load(isJSON) == nil && d.value == nil {
		return d.body
	}
	body := d.body
	if !isJSON {
		body = ended(body)
	}
	w := &maskWalk{masker: m, text: body, secret: holdsSecret(d.value)}
	if root := treeOf(body, d.value, isJSON); root != nil {
		w.node(root, nil, false)
		w.copyTo(len(body))
		body = w.out.String()
	} else if w.secret || secretInText.MatchString(body) || m.hidesAny(d.value) {
		body = m.mask(body)
	}
	if !strings.HasSuffix(d.body, "\n") {
		body = strings.TrimSuffix(body, "\n")
	}
	return body
}

func (m *masker) hidesAny(value any) bool {
	return m.hide != nil && slices.ContainsFunc(object.Leaves(nil, value), func(leaf object.Leaf) bool { return m.hide(asItem(value, nil), leaf.Value) })
}

// secretInText matches a text that may hold a Secret or a patch of one.
var secretInText = regexp.MustCompile(`(?m)(^|[\s{,"'])kind["']? *: *["']?Secret(Generator)?\b|^\s*secretGenerator:`)

var namesData = regexp.MustCompile(`\b(data|stringData)\b`)

// maySelectSecret takes the target of a patch, whose kind is a pattern, and may be unset.
func maySelectSecret(target object.Object) bool {
	matches, _ := regexp.MatchString("^(?:"+target.Kind()+")$", "Secret")
	return matches || target != nil && target.Kind() == ""
}

// isSecretEntry reports an entry that holds a Secret's values, in a Secret or in a kustomization.
func isSecretEntry(e *entry, parent, owner object.Object) bool {
	text, _ := e.value.value.(string)
	return (owner.Kind() == "Secret" || parent.Kind() == "Secret") && redact.IsSecretKey(e.key) ||
		e.key == "secretGenerator" || e.key == "literals" && parent.Kind() == "SecretGenerator" || secretInText.MatchString(text) ||
		e.key == "patch" && (parent.Text("target", "kind") == "Secret" || maySelectSecret(parent.Map("target")) && namesData.MatchString(text))
}

func holdsSecret(value any) bool {
	o := asItem(value, nil)
	return o.Kind() == "Secret" || o.Kind() == "SecretList" || o.Kind() == "SecretGenerator" || o["secretGenerator"] != nil || slices.ContainsFunc(o.List("items"), holdsSecret)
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
		w.node(e.value, owner, hidden || isSecretEntry(e, asItem(n.value, nil), owner))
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
