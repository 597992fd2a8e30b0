package write

import (
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

// ErrUnchanged says that the server would store an edited object just as it is now, so that nothing was written.
var ErrUnchanged = errors.New("the edit changes nothing that the server stores")

// Edit is what a change does not show of the edit that made it. An edit that gives a whole value meets, in the next run,
// that value with the server's defaults in it. It then seems to remove those, and they come back.
type Edit struct {
	// Sets holds the places that get a whole value, and Removes those that are to go.
	Sets, Removes []object.Path
	// Opaque says that jq or Go code takes part, which may do either anywhere.
	Opaque bool
	// Incidental holds the places that go only because the server added them. It may add them again.
	Incidental []object.Path
}

// isNamed reports whether a change takes away what the author named, or metadata, which has no defaults.
func (e *Edit) isNamed(change object.Change) bool {
	return e == nil || change.Path[0].Key == "metadata" || e.Names(change)
}

// mayComeBack reports the removal of a field by jq or Go code, which may only have left it out.
func (e *Edit) mayComeBack(change object.Change) bool {
	return !e.isNamed(change) && e.Opaque && change.Removed && change.Path[len(change.Path)-1].Is == object.IsKey
}

// Names reports whether the edit removes the very place of a change. A pattern above it may stand for other items of a list.
func (e *Edit) Names(change object.Change) bool {
	return slices.ContainsFunc(e.Removes, func(path object.Path) bool { return len(path) == len(change.Path) && change.Path.HasPrefix(path) })
}

// leftOut reports a field, an item or an order that goes only because a new value above it lacks it.
func (e *Edit) leftOut(change object.Change) bool {
	above := change.Path
	if change.Removed {
		above = above[:len(above)-1]
	}
	return !e.isNamed(change) && above.Under(e.Sets)
}

func (w *Writer) warnOfComeback(p *Prediction) {
	if _, doubtful := p.unmet(p.differences(p.Expected), p.Expected); len(doubtful) > 0 {
		w.env.Findings.Warn("comes-back", p.After.String(), doubtful[0].Path.Pattern().String(),
			"the edit takes this out, and a default or a webhook puts it back")
	}
}

// checkEdit warns of what comes back, and fails with ErrUnchanged if the server would store what it has now.
func (w *Writer) checkEdit(p *Prediction) error {
	if p.Edit == nil || len(p.changes) == 0 {
		return nil
	}
	if !p.FollowUp {
		w.warnOfComeback(p)
	}
	// The server may take a field for an instruction and change another, as with a Secret's stringData.
	if len(p.dropped) == 0 && p.isUndoneIn(p.Expected) && object.Equal(compare.Content(p.Base.Object), compare.Content(p.Expected)) && !p.dropsUnseen() {
		return ErrUnchanged
	}
	return nil
}

// dropsUnseen reports an edit that removes what only another version shows.
func (u update) dropsUnseen() bool {
	return u.Original != nil && len(u.tolerance.Lost(u.Original, u.Base.Object)) > 0
}

// Amended reports whether the server will store more than a change, or something else: defaults, or admission's work.
func (p *Prediction) Amended() bool {
	return len(p.changes) > 0 && !object.Equal(compare.Content(p.sent), compare.Content(p.Expected))
}

// WouldChange lists the places where writing again, in the place of Expected, would change something.
func (p *Prediction) WouldChange(again object.Object) []object.Leaf {
	next := p.update
	next.changes = object.Diff(p.Expected, again)
	unmet, _ := next.unmet(p.tolerance.Answer(p.Expected, again, p.Expected), p.Expected)
	return unmet
}
