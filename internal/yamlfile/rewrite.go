package yamlfile

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// Change says what becomes of one object of a file.
type Change struct {
	// Object takes its place. nil removes it.
	Object object.Object
	// After are new objects to put behind it.
	After []object.Object
}

// Hints say what may have been done to the objects. They help comments to stay with their keys.
type Hints struct {
	// Renames are in order.
	Renames []object.Rename
	// Removes are the places whose comments go with them.
	Removes []object.Path
}

// Rewritten is a file's new content.
type Rewritten struct {
	Data []byte
	// Objects counts those that it holds.
	Objects int
	// Reformatted has the position of each document whose layout could not be kept, and Uncommented of each that lost a comment.
	Reformatted, Uncommented []string

	// The documents of after are not loaded.
	before, after *File
	stretches     []stretch
}

// Rewrite returns the file with the changes made. Their keys are indexes into Objects. Nothing is written.
// The result is parsed again and compared with what was asked for: if it differs, Rewrite refuses.
func (f *File) Rewrite(changes map[int]Change, hints Hints) (Rewritten, error) {
	return f.RewriteParts(func(*File) map[int]Change { return changes }, hints)
}

// RewriteParts is Rewrite with the changes of each of the Parts.
func (f *File) RewriteParts(changesOf func(part *File) map[int]Change, hints Hints) (Rewritten, error) {
	r := &rewriter{file: f, Hints: hints, added: map[*doc]string{}}
	for part := range f.Parts() {
		r.changes = changesOf(part)
		for i, found := range part.Objects {
			change, changed := r.changes[i]
			if !changed {
				change.Object = found.Object
			}
			for _, o := range append([]object.Object{change.Object}, change.After...) {
				r.wanted.add(map[string]any(o))
			}
		}
		for _, d := range part.docs {
			want, after, next := d.value, []object.Object(nil), d.first
			if d.count > 0 && len(r.changes) > 0 {
				want, after = r.rebuild(d.value, nil, &next)
			}
			r.texts = append(r.texts, r.document(d, want, after))
		}
	}
	return r.finish()
}

// RewriteValues is Rewrite with a new value for each of Values.
func (f *File) RewriteValues(values []any, hints Hints) (Rewritten, error) {
	r := &rewriter{file: f, Hints: hints, added: map[*doc]string{}, byValues: true}
	for i, d := range f.docs {
		r.wanted.add(values[i])
		r.texts = append(r.texts, r.document(d, values[i], nil))
	}
	return r.finish()
}

type rewriter struct {
	Hints
	file *File
	// changes are those of the part at hand.
	changes map[int]Change
	// texts has the new text of each document so far, and wanted their objects or, byValues, their values.
	texts                    []string
	wanted                   digests
	byValues, isChanged      bool
	reformatted, uncommented []string
	// added has the text of the new documents that follow one.
	added map[*doc]string
	// fileStyle is what the documents show, once it is needed.
	fileStyle *style
}

func (r *rewriter) finish() (Rewritten, error) {
	f, texts := r.file, r.texts
	if !r.isChanged {
		return Rewritten{Data: f.Data, Objects: f.count, before: f, after: f}, nil
	}
	if !f.json {
		r.tidyEnds(texts)
	}
	var origin []int
	var stretches []stretch
	line := 0
	for i, d := range f.docs {
		if at := strings.LastIndex(texts[i], r.added[d]); r.added[d] != "" && at >= 0 {
			rest := strings.Count(texts[i][at+len(r.added[d]):], "\n")
			stretches = append(stretches, stretch{line + max(strings.Count(d.text(), "\n")-rest, 0), len(origin) + strings.Count(texts[i][:at], "\n")})
		}
		origin = append(origin, lineOrigins(d.text(), texts[i], line)...)
		line += strings.Count(d.text(), "\n")
		stretches = append(stretches, stretch{line, len(origin)})
	}
	after, err := cut(f.Path, f.form.Encode(strings.Join(texts, ""), origin))
	if err != nil || !r.readsBack(after) {
		return Rewritten{}, fault.Refusedf("%s: cannot be rewritten so that it reads back as the migrated objects. "+
			"Nothing was written. Change this file by hand, or leave it out", f.Path)
	}
	return Rewritten{after.Data, len(r.wanted), r.reformatted, r.uncommented, f, after, stretches}, nil
}

// digests stand for values in any order, in little memory.
type digests []string

func (list *digests) add(value any) {
	if content, isMap := value.(map[string]any); value != nil && (!isMap || content != nil) {
		sum := sha256.Sum256(object.JSON(value))
		*list = append(*list, string(sum[:]))
	}
}

// readsBack loads one document at a time, and lets it go again.
func (r *rewriter) readsBack(after *File) bool {
	var list digests
	for i, d := range after.docs {
		if d.load(after.json) != nil {
			return false
		}
		if r.byValues {
			list.add(d.value)
		} else if after.collect(Place{Document: i}, d.value, nil) != nil {
			return false
		}
		for _, found := range after.Objects {
			list.add(map[string]any(found.Object))
		}
		d.value, after.Objects, after.lines, after.linesOf = nil, nil, nil, nil
	}
	slices.Sort(list)
	slices.Sort(r.wanted)
	return slices.Equal(list, r.wanted)
}

// rebuild returns the values that take the place of one, which is a document or an item of list.
// Its own new value is nil if it goes. next counts the objects passed, in the order of collect.
func (r *rewriter) rebuild(value any, list object.Object, next *int) (own any, after []object.Object) {
	o := asItem(value, list)
	if isList(o) && len(o.List("items")) > 0 {
		items := []any{}
		for _, item := range o.List("items") {
			kept, added := r.rebuild(item, o, next)
			if kept != nil || item == nil {
				items = append(items, kept)
			}
			for _, created := range added {
				if itemKind(o) == "" || itemKind(o) == created.Kind() && o.APIVersion() == created.APIVersion() {
					items = append(items, map[string]any(created))
				} else {
					after = append(after, created)
				}
			}
		}
		return map[string]any(retyped(asItem(value, nil).With(object.Keys("items"), items))), after
	}
	if reason, _ := whyNoObject(o); reason != "" || isList(o) {
		return value, nil
	}
	change, changed := r.changes[*next]
	*next++
	switch implied := asItem(value, nil).Kind() == ""; {
	case !changed:
		return value, nil
	case change.Object == nil:
		return nil, change.After
	case implied && change.Object.Kind() == o.Kind() && change.Object.APIVersion() == o.APIVersion():
		return map[string]any(change.Object.Without(object.Keys("apiVersion")).Without(object.Keys("kind"))), change.After
	}
	return map[string]any(change.Object), change.After
}

// retyped gives a typed list the type that all its items now have.
func retyped(list object.Object) object.Object {
	items := list.List("items")
	if itemKind(list) == "" || len(items) == 0 {
		return list
	}
	first := asItem(items[0], list)
	if first.Kind() == "" || slices.ContainsFunc(items, func(item any) bool {
		o := asItem(item, list)
		return o.Kind() != first.Kind() || o.APIVersion() != first.APIVersion()
	}) {
		return list
	}
	return list.With(object.Keys("apiVersion"), first.APIVersion()).With(object.Keys("kind"), first.Kind()+"List")
}

// aboutNext matches comments that stand apart at the end of a document: they introduce the next one.
var aboutNext = regexp.MustCompile(`\n(\n+(#.*\n)+)$`)

// document returns the new text of a document, with the new documents that follow it.
func (r *rewriter) document(d *doc, want any, after []object.Object) string {
	if len(after) == 0 && object.Equal(want, d.value) {
		return d.text()
	}
	r.isChanged = true
	if r.file.json {
		return r.jsonDocument(d, want, after)
	}
	body := ended(d.body)
	root := treeOf(body, d.value, false)
	ed := editor{text: body, style: r.styleFor(body, root)}
	content := ""
	if want != nil {
		content = d.marker + r.edit(ed, d, root, want)
	} else {
		content = r.without(d, root)
	}
	rest := d.tail
	if match := aboutNext.FindStringSubmatch(content); match != nil && rest == "" {
		content, rest = strings.TrimSuffix(content, match[1]), match[1]
	}
	own := len(content)
	for _, created := range after {
		if content != "" || d != r.file.docs[0] || d.marker != "" {
			content += "---\n"
		}
		content += ed.newBlock(map[string]any(created), 0)
	}
	if content == "" {
		return ""
	}
	r.added[d] = content[own:]
	return content + rest
}

// styleFor prefers what the document shows to what the rest of the file does.
func (r *rewriter) styleFor(body string, root *node) style {
	var own style
	if root != nil {
		own.learn(body, root)
	}
	if len(r.file.docs) == 1 {
		return own.completed()
	}
	if r.fileStyle == nil {
		r.fileStyle = &style{}
		const enough = 100
		for _, d := range r.file.docs[:min(len(r.file.docs), enough)] {
			if other := treeOf(ended(d.body), d.value, false); other != nil {
				r.fileStyle.learn(ended(d.body), other)
			}
		}
	}
	return own.or(*r.fileStyle).completed()
}

// edit returns the least changed body that reads as want.
func (r *rewriter) edit(ed editor, d *doc, root *node, want any) string {
	if object.Equal(d.value, want) {
		return ed.text
	}
	if kindOf(want) == scalarNode {
		return leadingFiller(ed.text) + ed.inline(want, 0, false) + "\n"
	}
	position := r.file.Path + ":" + strconv.Itoa(d.start)
	for _, way := range []struct{ quoteAll, coarse bool }{{false, false}, {true, false}, {true, true}} {
		if root == nil {
			break
		}
		attempt := ed
		attempt.quoteAll, attempt.coarse, attempt.renamed = way.quoteAll, way.coarse, renamedEntries(root, want, r.Renames)
		if body := attempt.document(root, want); bodyReadsAs(body, want) {
			body, kept := r.keepComments(ed.text, root, body, want)
			if way.coarse {
				r.reformatted = append(r.reformatted, position)
			} else if !kept {
				r.uncommented = append(r.uncommented, position)
			}
			return body
		}
	}
	r.reformatted = append(r.reformatted, position)
	return leadingFiller(ed.text) + ed.newBlock(want, 0)
}

func bodyReadsAs(body string, want any) bool {
	top, value, err := parseYAML(body)
	return err == nil && checkKeys(top, 0) == nil && object.Equal(value, want)
}

func leadingFiller(body string) string {
	at := 0
	for line := range strings.Lines(body) {
		if !isFiller(line) {
			break
		}
		at += len(line)
	}
	return body[:at]
}

// without returns what is left of a document whose object goes: the comments that may be about something else.
// Those are the file's header, and the ones that a blank line sets apart.
func (r *rewriter) without(d *doc, root *node) string {
	body := ended(d.body)
	above, below := leadingFiller(body), ""
	if d != r.file.docs[0] || d.marker != "" {
		above = above[:strings.LastIndex("\n"+above, "\n\n")+1]
	}
	if root != nil {
		below = body[nextLine(body, root.end-1):]
	}
	if !strings.Contains(above+below, "#") {
		return ""
	}
	return d.marker + above + below
}

// tidyEnds keeps the way in which the file starts and ends, whichever documents are there now.
func (r *rewriter) tidyEnds(texts []string) {
	filled := func(content string) bool { return content != "" }
	first := slices.IndexFunc(texts, filled)
	if first < 0 {
		return
	}
	if first > 0 && r.file.docs[0].marker == "" {
		texts[first] = strings.TrimPrefix(texts[first], "---\n")
	}
	last := len(texts) - 1
	for last > first && texts[last] == "" {
		last--
	}
	if strings.HasSuffix(r.file.text, "\n") {
		return
	}
	// Other parsers than kubectl's would cut the newline off a block scalar that is now the last thing in the file.
	trimmed := strings.TrimSuffix(texts[last], "\n")
	lastLine := func(content string) string { return content[lineStart(content, len(content)):] }
	lastDoc := trimmed[strings.LastIndex(trimmed, "\n---\n")+1:]
	with, _ := readValue(lastDoc + "\n")
	without, _ := readValue(lastDoc)
	if lastLine(trimmed) == lastLine(r.file.text) || object.Equal(with, without) {
		texts[last] = trimmed
	}
}

// jsonDocument keeps a file that is one JSON value as one: where that takes it, the value becomes a List.
func (r *rewriter) jsonDocument(d *doc, want any, after []object.Object) string {
	root := treeOf(d.body, d.value, true)
	ed := &editor{text: d.body, json: true}
	ed.style.learnJSON(d.body, root)
	ed.style = ed.style.completed()
	margin := ed.margin(0, true)
	var values []string
	if want != nil {
		values = append(values, ed.document(root, want))
	}
	for _, created := range after {
		values = append(values, ed.newFlow(map[string]any(created), margin))
	}
	switch {
	case len(values) == 0 && len(r.file.docs) > 1:
		return d.tail
	case len(values) == 1 || len(r.file.docs) > 1:
		return d.marker + strings.Join(values, "\n") + d.tail
	}
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": []any{}}
	items := ""
	if len(values) > 0 {
		inner := strings.Repeat(ed.style.jsonIndent, 2)
		items = strings.ReplaceAll(margin+strings.Join(values, ","+margin), "\n", "\n"+inner) + margin + ed.style.jsonIndent
	}
	return d.marker + strings.Replace(ed.newFlow(list, margin), "[]", "["+items+"]", 1) + d.tail
}
