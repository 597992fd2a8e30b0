package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
)

// refuse notes a change for the draft.
func (c *causes) refuse(change verdict.Change) {
	const most = 20_000
	key := fmt.Sprint(change.From, change.To, change.Path, change.Kind, change.WasDefault, change.IsDefault)
	if change.IsEnum {
		key += fmt.Sprint(change.Before, change.After)
	}
	if c.refused == nil {
		c.refused = map[string]verdict.Change{}
	}
	if len(c.refused) < most {
		c.refused[key] = change
	}
}

// noteKept notes the fields of a round trip that came back, or have moved.
func (c *checker) noteKept(j judge, moved []object.Leaf) {
	if c.opts.Draft == nil {
		return
	}
	if c.kept[j.direction] == nil {
		c.kept[j.direction] = map[string]bool{}
	}
	c.source(j.from).Mark(c.kept[j.direction], j.back)
	for _, leaf := range moved {
		c.kept[j.direction][j.rules.Schema.Pattern(leaf.Path).String()] = true
	}
}

// draft hands on the changes that are not accepted. A part that the other version lacks, and of which nothing
// was ever kept, is one entry.
func (c *checker) draft() {
	if c.opts.Draft == nil {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(c.refused)) {
		change := c.refused[key]
		kept := c.kept[direction{change.From, change.To}]
		for end := 1; kept != nil && change.Cause != verdict.Both && change.After == nil && end < len(change.Path); end++ {
			if part := change.Path[:end]; !c.def.Schema(change.To).Has(change.Place[:end]) && !hasAnyOf(kept, part) {
				change = verdict.Change{CRD: change.CRD, From: change.From, To: change.To, Kind: change.Kind, Path: part.Deep()}
				break
			}
		}
		c.opts.Draft.Add(change)
	}
}

// hasAnyOf reports whether a set of fields has one at or below a pattern.
func hasAnyOf(fields map[string]bool, pattern object.Path) bool {
	prefix := pattern.String()
	for field := range fields {
		if rest, found := strings.CutPrefix(field, prefix); found && (rest == "" || strings.ContainsAny(rest[:1], ".[")) {
			return true
		}
	}
	return false
}
