package yamlfile

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Diff returns a unified diff of the two texts, with LF line ends. The values of Secrets are masked, and so are
// the scalars for which hide, which may be nil, is true.
func (r Rewritten) Diff(hide Hider) string {
	m := &masker{hide: hide, ids: map[string]int{}}
	return unified(r.before.Path, r.after.Path, m.file(r.before), m.file(r.after), r.stretches, udiff.DefaultContextLines)
}

// DiffText returns a unified diff of a file that cannot be parsed. It cannot be masked either, so it has no context.
func DiffText(name, from, to string) string { return unified(name, name, from, to, nil, 0) }

// DiffObjects returns a unified diff between two lists of objects as YAML, masked as Diff masks.
// The objects are in order of name, and no list may have one twice.
func DiffObjects(fromName, toName string, from, to []object.Object, hide Hider) string {
	m := &masker{hide: hide, ids: map[string]int{}}
	pairs := map[string][2]string{}
	for side, objects := range [][]object.Object{from, to} {
		for _, o := range objects {
			name := o.String() + " " + o.GroupKind().Group
			pair := pairs[name]
			pair[side] = m.file(&File{docs: []*doc{{marker: "---\n", body: Render(o), value: map[string]any(o)}}})
			pairs[name] = pair
		}
	}
	var texts [2]strings.Builder
	var stretches []stretch
	var end stretch
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		for side, text := range pairs[name] {
			texts[side].WriteString(text)
			end[side] += strings.Count(text, "\n")
		}
		stretches = append(stretches, end)
	}
	return unified(fromName, toName, texts[0].String(), texts[1].String(), stretches, udiff.DefaultContextLines)
}

// stretch is where a document ends in the old text and in the new, in lines. Documents are compared one by one,
// since their lines are so alike that a diff would otherwise join the start of one to the end of another.
type stretch [2]int

// unified returns a unified diff of masked texts with some lines of context, or "" for equal texts.
func unified(fromName, toName, from, to string, stretches []stretch, context int) string {
	before, after := slices.Collect(strings.Lines(from)), slices.Collect(strings.Lines(to))
	var hunks [][]lcs.Diff
	var start stretch
	lastEnd := 0
	for _, end := range slices.Concat(stretches, []stretch{{len(before), len(after)}}) {
		for _, d := range diffLines(before[start[0]:end[0]], after[start[1]:end[1]]) {
			d = lcs.Diff{Start: start[0] + d.Start, End: start[0] + d.End, ReplStart: start[1] + d.ReplStart, ReplEnd: start[1] + d.ReplEnd}
			if hunks == nil || d.Start-lastEnd > 2*context {
				hunks = append(hunks, nil)
			}
			hunks[len(hunks)-1], lastEnd = append(hunks[len(hunks)-1], d), d.End
		}
		start = end
	}
	if hunks == nil {
		return ""
	}
	// udiff prints hunks too, but counts the lines from the top for each, which takes minutes in a large file.
	var out strings.Builder
	fmt.Fprintf(&out, "--- %s\n+++ %s\n", fromName, toName)
	for _, hunk := range hunks {
		writeHunk(&out, hunk, before, after, context)
	}
	return maskMarks.ReplaceAllString(out.String(), "")
}

func writeHunk(out *strings.Builder, hunk []lcs.Diff, before, after []string, context int) {
	span := func(start, end int) string {
		if end-start == 1 {
			return fmt.Sprint(end)
		}
		return fmt.Sprintf("%d,%d", min(start+1, end), end-start)
	}
	write := func(sign string, lines []string) {
		for _, line := range lines {
			if out.WriteString(sign + line); !strings.HasSuffix(line, "\n") {
				out.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	first, last := hunk[0], hunk[len(hunk)-1]
	above, below := min(context, first.Start), min(context, len(before)-last.End)
	fmt.Fprintf(out, "@@ -%s +%s @@\n", span(first.Start-above, last.End+below), span(first.ReplStart-above, last.ReplEnd+below))
	at := first.Start - above
	for _, d := range hunk {
		write(" ", before[at:d.Start])
		write("-", before[d.Start:d.End])
		write("+", after[d.ReplStart:d.ReplEnd])
		at = d.End
	}
	write(" ", before[at:at+below])
}

// diffLines compares the stretches between lines that both sides have just once. On its own, lcs gives up after
// some hundred differences and calls all the rest changed.
func diffLines(a, b []string) []lcs.Diff {
	var diffs []lcs.Diff
	i, j := 0, 0
	for _, fixed := range append(landmarks(a, b), [2]int{len(a), len(b)}) {
		if !slices.Equal(a[i:fixed[0]], b[j:fixed[1]]) {
			for _, d := range lcs.DiffLines(a[i:fixed[0]], b[j:fixed[1]]) {
				diffs = append(diffs, lcs.Diff{Start: i + d.Start, End: i + d.End, ReplStart: j + d.ReplStart, ReplEnd: j + d.ReplEnd})
			}
		}
		i, j = fixed[0]+1, fixed[1]+1
	}
	return diffs
}

// landmarks returns the indexes in a and b of the most lines that each has once, in the same order.
func landmarks(a, b []string) [][2]int {
	inA, inB, at := map[string]int{}, map[string]int{}, map[string]int{}
	for _, line := range a {
		inA[line]++
	}
	for j, line := range b {
		inB[line]++
		at[line] = j
	}
	type link struct {
		pair     [2]int
		previous *link
	}
	// ends[n] is the rising run of n+1 lines that ends lowest.
	var ends []*link
	for i, line := range a {
		if inA[line] != 1 || inB[line] != 1 {
			continue
		}
		next := &link{pair: [2]int{i, at[line]}}
		n := sort.Search(len(ends), func(n int) bool { return ends[n].pair[1] > next.pair[1] })
		if n > 0 {
			next.previous = ends[n-1]
		}
		if n == len(ends) {
			ends = append(ends, nil)
		}
		ends[n] = next
	}
	pairs := make([][2]int, len(ends))
	for n := len(ends) - 1; n >= 0; n-- {
		if pairs[n] = ends[n].pair; n > 0 {
			ends[n-1] = ends[n].previous
		}
	}
	return pairs
}

// lineOrigins returns, for each newline of to, the line of from that it stands for, counted from first.
// A new line stands for the one that it replaces, or else the one above.
func lineOrigins(from, to string, first int) []int {
	origins := make([]int, 0, strings.Count(to, "\n")+1)
	line := 0
	for _, d := range diffLines(strings.Split(from, "\n"), strings.Split(to, "\n")) {
		for ; line < d.Start; line++ {
			origins = append(origins, first+line)
		}
		for i := range d.ReplEnd - d.ReplStart {
			origins = append(origins, first+min(d.Start+i, d.End-1))
		}
		line = d.End
	}
	for ; len(origins) < strings.Count(to, "\n"); line++ {
		origins = append(origins, first+line)
	}
	return origins[:strings.Count(to, "\n")]
}
