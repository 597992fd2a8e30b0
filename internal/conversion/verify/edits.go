package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/pkg/report"
)

// maxEdits bounds the edited objects of one direction.
const maxEdits = 120

// edits plays a client that reads an object at another version, where the webhook has stashed a part of it in
// an annotation, and writes it back changed. What the stash restores must not undo that change.
type edits struct {
	*checker
	// way is that of the client's write.
	way direction
	// seen has the fields that were edited, unset those that were set, and lists those that lost an item.
	seen, unset, lists map[string]bool
	left               int
}

func (c *checker) checkEdits(ctx context.Context, accepted []object.Object, way direction) error {
	e := &edits{checker: c, way: direction{way.to, way.from}, seen: map[string]bool{}, unset: map[string]bool{}, lists: map[string]bool{}, left: maxEdits}
	for _, obj := range accepted {
		if !c.def.Serves(way.to) || e.left <= 0 {
			break
		}
		answers, err := c.direct.review(ctx, way.to, withServerMetadata(obj))
		if err == nil {
			err = e.check(ctx, obj, answers[0].Object)
		}
		if err != nil && webhook.KindOf(err) == 0 {
			return err
		}
	}
	return nil
}

func (e *edits) check(ctx context.Context, stored, view object.Object) error {
	stash := object.Missing(object.Object{}.With(compare.Annotations, view.Map("metadata", "annotations")), stored)
	if len(view.Map("metadata", "annotations")) == 0 || len(stash) == 0 {
		return nil
	}
	schema := e.def.Schema(e.way.from)
	var fresh []object.Path
	for _, place := range generate.Places(view) {
		// A stash finds an item again by its key, so that stays.
		last := len(place) - 1
		isKey := last > 1 && place[last-1].Is == object.IsIndex &&
			(place[last].Key == "name" || slices.Contains(schema.ListType(place[:last-1]).Keys, place[last].Key))
		if pattern := schema.Pattern(place).String(); !isKey && !e.seen[pattern] {
			e.seen[pattern], fresh = true, append(fresh, place)
		}
	}
	change := func(obj object.Object, place object.Path) object.Object {
		value, _ := obj.Get(place)
		if others := schema.Others(object.Leaf{Path: place, Value: value}); len(others) > 0 {
			return obj.With(place, others[0])
		}
		return obj
	}
	remove := func(obj object.Object, place object.Path) object.Object {
		if !e.source(e.way.from).IsOptional(place) {
			return obj
		}
		return obj.Without(place)
	}
	var absent []object.Path
	values := map[string]any{}
	for _, field := range e.source(e.way.from).Absent(view) {
		if pattern := schema.Pattern(field.Path).String(); len(field.Path) > 1 && schema.IsScalar(field.Path) && !e.unset[pattern] {
			e.unset[pattern], values[field.Path.String()], absent = true, field.Value, append(absent, field.Path)
		}
	}
	set := func(obj object.Object, place object.Path) object.Object {
		return obj.With(place, values[place.String()])
	}
	if err := e.edit(ctx, view, stash, fresh, change); err != nil {
		return err
	}
	if err := e.edit(ctx, view, stash, fresh, remove); err != nil {
		return err
	}
	if err := e.edit(ctx, view, stash, absent, set); err != nil {
		return err
	}
	return e.removeItems(ctx, view, stash)
}

// edit makes one kind of edit in many places at once, and in fewer where the webhook fails.
func (e *edits) edit(ctx context.Context, view object.Object, stash []object.Leaf, places []object.Path, do func(object.Object, object.Path) object.Object) error {
	for queue := [][]object.Path{places}; len(queue) > 0 && e.left > 0 && len(places) > 0; queue = queue[1:] {
		part, edited := queue[0], view
		for _, place := range part {
			edited = do(edited, place)
		}
		if err := e.write(ctx, view, edited, stash); webhook.KindOf(err) == 0 && err != nil {
			return err
		} else if err != nil && len(part) > 1 {
			queue = append(queue, part[:len(part)/2], part[len(part)/2:])
		}
	}
	return nil
}

func withoutStash(obj object.Object, stash []object.Leaf) object.Object {
	for _, annotation := range stash {
		obj = obj.Without(annotation.Path)
	}
	return obj
}

// write records the edits that are undone with the stash, and are not without it.
func (e *edits) write(ctx context.Context, view, edited object.Object, stash []object.Leaf) error {
	e.left--
	undone, err := e.undone(ctx, view, edited)
	if err != nil || len(undone) == 0 {
		return err
	}
	anyway, err := e.undone(ctx, view, withoutStash(edited, stash))
	if err != nil {
		return err
	}
	for _, change := range undone {
		if !slices.ContainsFunc(anyway, func(other verdict.Change) bool { return slices.Equal(other.Place, change.Place) }) && !e.opts.Accept.Covers(change) {
			e.record(e.overridden(change, stash), subjectOf(fromSchema, view))
		}
	}
	return nil
}

func (e *edits) overridden(change verdict.Change, stash []object.Leaf) problem {
	const advice = "Restore from the stash only what that version has no field for. "
	p := problem{severity: report.Error, code: editOverridden, direction: e.way}.about(change, change.Path, false)
	p.message = fmt.Sprintf("a client's edit of %s in %s %s is undone, as the webhook restores the old value from %s. %s",
		p.path, a(e.kind()), e.way.from, stash[0].Path, advice+e.fix)
	p.together = fmt.Sprintf("a client's edit of these fields of %s does not hold, as the webhook restores the old values from an annotation. %s",
		a(e.kind()), advice+e.fix)
	return p
}

// undone lists the edits that read as before, once the edited object is stored.
func (e *edits) undone(ctx context.Context, view, edited object.Object) (changes []verdict.Change, err error) {
	t, err := e.direct.roundTrip(ctx, edited, e.way.to)
	if err != nil {
		return nil, err
	}
	trip := verdict.Trip{Def: e.def, From: e.way.from, To: e.way.to}
	for _, edit := range object.Diff(compare.Content(view).Without(metadataPath), compare.Content(edited).Without(metadataPath)) {
		kind := verdict.Changed
		if edit.Removed {
			kind = verdict.Added
		} else if edit.Added {
			kind = verdict.Dropped
		}
		now, _ := t.back.Get(edit.Path)
		if change := trip.Change(kind, edit.Path, edit.New, now); object.Equal(now, edit.Old) && !edit.Path.Under(e.opts.Ignore) &&
			(!edit.Removed || !change.IsDefault && !object.IsEmpty(now, object.OmitEmpty)) {
			changes = append(changes, change)
		}
	}
	return changes, nil
}
