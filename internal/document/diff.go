package document

import (
	"slices"
	"sort"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
	"github.com/aymanbagabas/go-udiff/lcs"
)

// Diff returns a unified diff of the two texts, with LF line ends. The values of Secrets are masked, and so are
// the scalars for which hide, which may be nil, is true.
func (r Rewritten) Diff(hide Hider) string {
	m := &masker{hide: hide}
	return maskMarks.ReplaceAllString(Unified(r.Before.Path, r.After.Path, m.file(r.Before), m.file(r.After)), "")
}

// Unified returns a unified diff with three lines of context, or "" for equal texts.
func Unified(fromName, toName, from, to string) string {
	before, after := slices.Collect(strings.Lines(from)), slices.Collect(strings.Lines(to))
	offsets := []int{0}
	for i, line := range before {
		offsets = append(offsets, offsets[i]+len(line))
	}
	var edits []udiff.Edit
	for _, d := range diffLines(before, after) {
		edits = append(edits, udiff.Edit{Start: offsets[d.Start], End: offsets[d.End], New: strings.Join(after[d.ReplStart:d.ReplEnd], "")})
	}
	// It fails only on edits that overlap or lie outside the text.
	diff, _ := udiff.ToUnified(fromName, toName, from, edits, udiff.DefaultContextLines)
	return diff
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
