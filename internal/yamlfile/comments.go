package yamlfile

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
)

// marker matches a comment by which a tool finds the value on its line: Flux's $imagepolicy, kpt's setters and the like.
var marker = regexp.MustCompile(`"\$[\w-]+"\s*:|kpt-set:|renovate:|x-release-please`)

// comment is one in a document, and the innermost entry that it is on or right above.
type comment struct {
	text  string
	start int
	path  object.Path
	// beside is the scalar that it follows on its line, or nil.
	beside *node
}

// scalar is a scalar of a document.
type scalar struct {
	*node
	path object.Path
}

// commentsOf lists the comments of a document, and its scalars.
func commentsOf(text string, root *node) (comments []comment, scalars []scalar) {
	at := 0
	var last *node
	// read takes the comments up to an offset. There is no scalar on the way, so each "#" starts one.
	read := func(end int, path object.Path) {
		for at < end {
			start := strings.IndexByte(text[at:end], '#')
			if start < 0 {
				break
			}
			c := comment{text: strings.TrimSpace(text[at+start : lineEnd(text, at+start)]), start: at + start, path: path}
			if last != nil && lineStart(text, last.end) == lineStart(text, c.start) {
				c.beside = last
			}
			comments, at = append(comments, c), lineEnd(text, c.start)
		}
		at = max(at, end)
	}
	var visit func(n *node, path object.Path)
	visit = func(n *node, path object.Path) {
		for i, e := range n.entries {
			below := path.Key(e.key)
			if n.kind == listNode {
				below = path.Index(i)
			}
			read(e.start, below)
			at = max(at, e.keyEnd)
			read(e.value.content, below)
			visit(e.value, below)
			read(e.end, below)
		}
		if n.kind == scalarNode && n.content < n.end {
			at, last, scalars = max(at, n.end), n, append(scalars, scalar{n, path})
		}
	}
	visit(root, nil)
	read(len(text), nil)
	return comments, scalars
}

// keepComments puts a comment that the new body has parted from its value beside that again, where there is one place
// for it. kept is false if a comment is lost though its entry was not removed, or a marker has lost its value.
func (r *rewriter) keepComments(old string, oldRoot *node, body string, want any) (_ string, kept bool) {
	if !strings.Contains(old, "#") {
		return body, true
	}
	root := treeOf(body, want, false)
	if root == nil {
		return body, strings.Count(body, "#") >= strings.Count(old, "#")
	}
	before, _ := commentsOf(old, oldRoot)
	after, scalars := commentsOf(body, root)
	was, is := object.Object{"": oldRoot.value}, object.Object{"": want}
	rooted := func(path object.Path) object.Path { return slices.Concat(object.Keys(""), path) }
	fresh := slices.DeleteFunc(scalars, func(s scalar) bool {
		held, _ := was.Get(rooted(s.path))
		return object.Equal(held, s.value)
	})
	left := map[string][]comment{}
	for _, c := range after {
		left[c.text] = append(left[c.text], c)
	}
	take := func(c comment, fits func(comment) bool) (comment, bool) {
		i := slices.IndexFunc(left[c.text], fits)
		if i < 0 {
			return comment{}, false
		}
		found := left[c.text][i]
		left[c.text] = slices.Delete(left[c.text], i, i+1)
		return found, true
	}
	gainsNothing := sync.OnceValue(func() bool { return len(object.Missing(is, was)) == 0 })
	var edits []splice
	kept = true
	for _, c := range before {
		// A marker's value may have changed, but there must be one.
		isMarker := c.beside != nil && marker.MatchString(c.text)
		if _, stays := take(c, func(now comment) bool { return !isMarker || now.beside != nil }); stays {
			continue
		}
		if to := r.placeFor(c, fresh, body); to != nil {
			edits = append(edits, splice{to.end, to.end, " " + c.text})
			fresh = slices.DeleteFunc(fresh, func(s scalar) bool { return s.node == to })
			if stray, has := take(c, func(comment) bool { return true }); has {
				edits = append(edits, splice{len(strings.TrimRight(body[:stray.start], " ")), lineEnd(body, stray.start), ""})
			}
			continue
		}
		kept = kept && (r.isRemoved(c.path) || isInShorterList(rooted(c.path), was, is) || gainsNothing())
	}
	if mended := spliced(body, edits); len(edits) == 0 || bodyReadsAs(mended, want) {
		return mended, kept
	}
	return body, false
}

// placeFor returns the one new scalar that has the value of a comment's, if the rest of its line is free.
func (r *rewriter) placeFor(c comment, fresh []scalar, body string) (to *node) {
	if c.beside == nil || r.isRemoved(c.path) {
		return nil
	}
	for _, s := range fresh {
		if !object.Equal(s.value, c.beside.value) {
			continue
		}
		if to != nil || s.flow || isBlockScalar(body, s.node) || strings.TrimSpace(body[s.end:lineEnd(body, s.end)]) != "" {
			return nil
		}
		to = s.node
	}
	return to
}

// isRemoved reports a place that a remove names, at any time between the renames.
func (r *rewriter) isRemoved(path object.Path) bool {
	if len(path) > 2 && path[0].Key == "items" {
		path = path[2:]
	}
	for i := range len(r.Renames) + 1 {
		if path.RenamedInTurn(r.Renames[:i]).Under(r.Removes) {
			return true
		}
	}
	return false
}

// isInShorterList reports a place in a list that has lost items, and so most likely this one.
func isInShorterList(path object.Path, was, is object.Object) bool {
	for i, segment := range path {
		before, _ := was.Get(path[:i])
		after, _ := is.Get(path[:i])
		items, _ := before.([]any)
		if left, isList := after.([]any); segment.Is == object.IsIndex && isList && len(left) < len(items) {
			return true
		}
	}
	return false
}

// splice replaces a part of a text.
type splice struct {
	start, end int
	text       string
}

func spliced(text string, edits []splice) string {
	slices.SortFunc(edits, func(a, b splice) int { return a.start - b.start })
	var out strings.Builder
	at := 0
	for _, edit := range edits {
		out.WriteString(text[at:max(at, edit.start)] + edit.text)
		at = max(at, edit.end)
	}
	return out.String() + text[at:]
}
