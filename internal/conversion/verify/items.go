package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

// removeItems plays a client that takes the first item out of each list, for a stash that goes by the index.
func (e *edits) removeItems(ctx context.Context, view object.Object, stash []object.Leaf) error {
	const most = 60
	schema := e.def.Schema(e.way.from)
	for _, place := range generate.Places(view) {
		for end, segment := range place {
			list := place[:end]
			if segment.Is != object.IsIndex || segment.Index != 1 || e.lists[schema.Pattern(list).String()] || len(e.lists) == most {
				continue
			}
			e.lists[schema.Pattern(list).String()] = true
			if edited := view.Without(list.Index(0)); len(schema.Validate(ctx, edited)) == 0 {
				if err := e.removeItem(ctx, view, edited, list, stash); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (e *edits) removeItem(ctx context.Context, view, edited object.Object, list object.Path, stash []object.Leaf) error {
	var trips [4]roundTrip
	var errs [4]error
	for i, obj := range []object.Object{view, withoutStash(view, stash), edited, withoutStash(edited, stash)} {
		if trips[i], errs[i] = e.direct.roundTrip(ctx, obj, e.way.to); errs[i] != nil && webhook.KindOf(errs[i]) == 0 {
			return errs[i]
		}
	}
	before, bareBefore, after, bareAfter := trips[0], trips[1], trips[2], trips[3]
	what := ""
	switch {
	case errs[0] != nil || errs[1] != nil || errs[3] != nil:
	case errs[2] != nil:
		what = "the webhook fails once an item is removed: " + errs[2].Error()
	case lengthAt(after.back, list) > lengthAt(bareAfter.back, list):
		what = "an item that is removed comes back"
	case slices.ContainsFunc(object.Missing(before.converted, bareBefore.converted), func(restored object.Leaf) bool {
		return isInherited(restored, before.converted, after.converted)
	}):
		what = "an item gets the stashed values of one that is removed"
	}
	change := verdict.Trip{Def: e.def, From: e.way.from, To: e.way.to}.Change(verdict.Changed, list, nil, nil)
	if what != "" && !list.Under(e.opts.Ignore) && !e.opts.Accept.Covers(change) {
		p := e.overridden(change, stash)
		p.line = report.PathChange{Path: p.line.Path, From: p.line.From, To: p.line.To, Change: p.line.Change, Message: what}
		p.message = fmt.Sprintf("a client of %s cannot take an item out of %s, because of %s. Let the stash know items by their keys. %s",
			e.way.from, p.path, stash[0].Path, e.fix)
		e.record(p, subjectOf(fromSchema, view))
	}
	return nil
}

func lengthAt(obj object.Object, list object.Path) int {
	value, _ := obj.Get(list)
	items, _ := value.([]any)
	return len(items)
}

// isInherited reports a value of a list's first item that is still there after that item has gone, and was not the next one's.
func isInherited(leaf object.Leaf, before, after object.Object) bool {
	for end, segment := range leaf.Path {
		if list := leaf.Path[:end]; segment.Is == object.IsIndex && segment.Index == 0 && lengthAt(after, list) == lengthAt(before, list)-1 {
			next, _ := before.Get(slices.Concat(list.Index(1), leaf.Path[end+1:]))
			now, _ := after.Get(leaf.Path)
			return object.Equal(now, leaf.Value) && !object.Equal(next, leaf.Value)
		}
	}
	return false
}
