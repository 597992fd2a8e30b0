package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	maxChangeObjects = 5
	maxDiffLines     = 200
	maxDiffValue     = 200
	maxRemovedPaths  = 1000
)

// diff groups the objects that a step changes in the same way, in bounded memory.
type diff struct {
	most int
	// masked hides every value, as any of them may come from a Secret.
	masked bool

	mu      sync.Mutex
	groups  map[[2]string]*report.Change
	removed map[string]bool
}

func (d *diff) add(mutation object.Mutation) {
	before, after := mutation.Before, mutation.After
	if before == nil && after == nil {
		return
	}
	action, name := "update", before.String()
	var lines, removed []string
	switch {
	case after == nil:
		action = "delete"
	case before == nil:
		action, name = "create", after.String()
		rest := after.Without(object.Keys("metadata", "name")).Without(object.Keys("metadata", "namespace"))
		lines, _ = d.lines(object.Object{"metadata": map[string]any{}}, rest)
	default:
		lines, removed = d.lines(before.Unassigned(), after.Unassigned())
	}
	if len(lines) > maxDiffLines {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("  and %d more lines", len(lines)-maxDiffLines))
	}
	key := [2]string{action, strings.Join(lines, "\n")}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.groups == nil {
		d.groups, d.removed = map[[2]string]*report.Change{}, map[string]bool{}
	}
	for _, path := range removed {
		if len(d.removed) < maxRemovedPaths {
			d.removed[path] = true
		}
	}
	if d.groups[key] == nil && len(d.groups) >= d.most {
		key[1] = "  other changes, too varied to list"
	}
	if d.groups[key] == nil {
		d.groups[key] = &report.Change{Action: key[0], Diff: key[1]}
	}
	group := d.groups[key]
	group.Count++
	group.Objects = append(group.Objects, name)
	slices.Sort(group.Objects)
	group.Objects = group.Objects[:min(len(group.Objects), maxChangeObjects)]
}

func (d *diff) lines(before, after object.Object) (lines, removed []string) {
	masked := d.masked || after.IsSecret()
	show := func(sign string, path object.Path, value any) {
		leaves := object.Leaves(path, value)
		if path.HasPrefix(managedfields.Path) { // An entry says enough by its manager.
			leaves = slices.DeleteFunc(leaves, func(leaf object.Leaf) bool { return len(leaf.Path) > 3 && leaf.Path[3].Key != "manager" })
		}
		for _, leaf := range leaves {
			text := fault.Cut(string(object.Readable(leaf.Value)), maxDiffValue)
			if top := leaf.Path.String(); masked && top != ".apiVersion" && top != ".kind" {
				text = redact.Mask
			}
			lines = append(lines, fmt.Sprintf("%s %s: %s", sign, leaf.Path, text))
		}
	}
	for _, change := range object.Diff(before, after) {
		oldItems, wasList := change.Old.([]any)
		newItems, isList := change.New.([]any)
		if wasList && isList {
			// Show only the items that go and come.
			for _, i := range absentFrom(oldItems, newItems) {
				show("-", change.Path.Index(i), oldItems[i])
				removed = append(removed, change.Path.Pattern().Any().String())
			}
			for _, i := range absentFrom(newItems, oldItems) {
				show("+", change.Path.Index(i), newItems[i])
			}
			continue
		}
		if oldText, ok := change.Old.(string); ok && !masked {
			if newText, ok := change.New.(string); ok {
				lines = append(lines, diffText(change.Path, oldText, newText)...)
				continue
			}
		}
		if !change.Added {
			show("-", change.Path, change.Old)
		}
		if !change.Removed {
			show("+", change.Path, change.New)
		}
		if _, wasMap := change.Old.(map[string]any); change.Removed || wasMap || wasList {
			removed = append(removed, change.Path.Pattern().String())
		}
	}
	return lines, removed
}

// diffText shows where two strings differ, which may be far into a file that an object holds.
func diffText(path object.Path, before, after string) (lines []string) {
	show := func(sign, mark, text string) {
		lines = append(lines, fmt.Sprintf("%s %s: %s%s", sign, path, mark, fault.Cut(string(object.Readable(text)), maxDiffValue)))
	}
	if strings.Contains(before, "\n") && strings.Contains(after, "\n") {
		oldLines, newLines := strings.Split(before, "\n"), strings.Split(after, "\n")
		for _, i := range absentFrom(oldLines, newLines) {
			show("-", "line ", oldLines[i])
		}
		for _, i := range absentFrom(newLines, oldLines) {
			show("+", "line ", newLines[i])
		}
		if len(lines) > 0 {
			return lines
		}
	}
	const lead = 20
	same, mark := 0, ""
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	if same > maxDiffValue/2 {
		before, after, mark = strings.ToValidUTF8(before[same-lead:], ""), strings.ToValidUTF8(after[same-lead:], ""), "..."
	}
	show("-", mark, before)
	show("+", mark, after)
	return lines
}

// absentFrom returns the indexes of the items that others has no equal for.
func absentFrom[T any](items, others []T) []int {
	have := map[string]int{}
	for _, other := range others {
		have[string(object.JSON(other))]++
	}
	var indexes []int
	for i, item := range items {
		key := string(object.JSON(item))
		if have[key]--; have[key] < 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// list returns the groups, the largest first, and every path that is removed from any object.
// The names and keys in them pass through scrub.
func (d *diff) list(scrub func(string) string) (groups []report.Change, removed []string) {
	for _, group := range d.groups {
		group.Diff = scrub(group.Diff)
		for i, name := range group.Objects {
			group.Objects[i] = scrub(name)
		}
		groups = append(groups, *group)
	}
	for _, path := range slices.Sorted(maps.Keys(d.removed)) {
		removed = append(removed, scrub(path))
	}
	slices.SortFunc(groups, func(a, b report.Change) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Objects[0], b.Objects[0]), cmp.Compare(a.Diff, b.Diff))
	})
	return groups, removed
}
