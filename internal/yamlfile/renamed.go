package yamlfile

import (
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
			for _, from := range asItem(n.value, nil).Expand(rename.From) {
				to := from.RenamedInTurn(renames[i:])
				_, arrived := after.Get(to)
				_, stayed := after.Get(from)
				if e := n.entryAt(from); e != nil && arrived && !stayed && n.entryAt(to) == nil {
					parent, _ := after.Get(to[:len(to)-1])
					found[e] = slot{key: to[len(to)-1].Key, in: asItem(parent, nil)}
				}
			}
		}
	}
	search(root, asItem(want, nil))
	return found
}

// entryAt returns the entry at a path, or nil.
func (n *node) entryAt(path object.Path) (e *entry) {
	for _, segment := range path {
		if e = n.find(segment.Key); n.kind == listNode && segment.Is == object.IsIndex && segment.Index < len(n.entries) {
			e = n.entries[segment.Index]
		} else if e == nil {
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
