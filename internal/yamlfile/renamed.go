package yamlfile

import (
	"regexp"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// renamedEntries returns the key and the map that each renamed entry of a document ends up in.
// Values alone cannot tell that where two are equal, or where one also changes.
func renamedEntries(root *node, want any, renames []object.Rename) map[*entry]slot {
	found := map[*entry]slot{}
	var search func(n *node, after object.Object)
	search = func(n *node, after object.Object) {
		if items := n.find("items"); items != nil && isList(after) && len(items.value.entries) == len(after.List("items")) {
			for i, item := range after.List("items") {
				search(items.value.entries[i].value, asItem(item, nil))
			}
		}
		for i, rename := range renames {
			to := rename.To
			for _, later := range renames[i+1:] {
				to, _ = to.Renamed([]object.Rename{later})
			}
			_, arrived := after.Get(to)
			_, stayed := after.Get(rename.From)
			if e := n.entryAt(rename.From); e != nil && arrived && !stayed && n.entryAt(to) == nil {
				parent, _ := after.Get(to[:len(to)-1])
				found[e] = slot{key: to[len(to)-1].Key, in: asItem(parent, nil)}
			}
		}
	}
	search(root, asItem(want, nil))
	return found
}

// entryAt returns the entry at a path of keys, or nil.
func (n *node) entryAt(path object.Path) (e *entry) {
	for _, segment := range path {
		if e = n.find(segment.Key); e == nil {
			return nil
		}
		n = e.value
	}
	return e
}

// becomes reports whether an entry is known to have been renamed, and whether it was to this.
func (ed *editor) becomes(e *entry, to slot) (known, yes bool) {
	target, known := ed.renamed[e]
	return known, known && target.key == to.key && object.SameMap(target.in, to.in)
}

var commentText = regexp.MustCompile(`(?m)(?:^|[ \t])(#.*)$`)

// losesComments reports whether a comment of a renamed entry is not in the new body, as when it moves into brackets.
func (ed *editor) losesComments(body string) bool {
	for e := range ed.renamed {
		if ed.reused[e] {
			continue
		}
		for _, match := range commentText.FindAllStringSubmatch(ed.text[e.start:e.end], -1) {
			if strings.Count(body, match[1]) < strings.Count(ed.text, match[1]) {
				return true
			}
		}
	}
	return false
}
