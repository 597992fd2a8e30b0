package verdict

import (
	"fmt"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// Kind says what happened to a value that was not kept. These are the words of an accept file.
type Kind string

// The kinds.
const (
	// Changed: it comes back as something else.
	Changed Kind = "changed"
	// Emptied: it was false, 0 or empty, and comes back unset.
	Emptied Kind = "emptied"
	// Dropped: the converted object does not depend on it.
	Dropped Kind = "dropped"
	// Added: there was none, and now there is.
	Added Kind = "added"
)

// Kinds lists them, the worst first.
var Kinds = []Kind{Dropped, Changed, Added, Emptied}

// Cause says which versions have a field.
type Cause string

// The causes, the worst first.
const (
	Both Cause = "both-have-it"
	// NoRoom: the older version lacks it.
	NoRoom Cause = "no-room"
	// Removed: the newer version lacks it.
	Removed Cause = "removed"
)

// CauseAt returns the cause of a loss at a path, on the way from one version to another.
func CauseAt(def *crd.Definition, from, to string, path object.Path) Cause {
	switch {
	case def.Schema(to).Has(path):
		return Both
	case crd.Older(to, from):
		return NoRoom
	}
	return Removed
}

// Change is one value that a conversion did not keep.
type Change struct {
	// The value was read at From, and converted to To.
	CRD, From, To string
	Kind          Kind
	Cause         Cause
	// Place is where it stood. Path is the pattern of that, with no index and no key of a user's.
	Place, Path object.Path
	// Before and After are nil for unset.
	Before, After any
	// MovedTo is set if another field now depends on it.
	MovedTo object.Path
	// WasDefault and IsDefault say that Before, and After, is a schema's default.
	WasDefault, IsDefault bool
	// IsEnum says that the schema lists its values, which are therefore no secret.
	IsEnum bool
}

// Change describes what happened at a place of the original.
func (t Trip) Change(kind Kind, place object.Path, before, after any) Change {
	from, to := t.Def.Schema(t.From), t.Def.Schema(t.To)
	return Change{
		CRD: t.Def.Name, From: t.From, To: t.To, Kind: kind, Cause: CauseAt(t.Def, t.From, t.To, place),
		Place: place, Path: from.Pattern(place), Before: before, After: after, IsEnum: len(from.Enum(place)) > 0,
		WasDefault: before != nil && object.Equal(from.DefaultAt(place), before),
		IsDefault:  after != nil && (object.Equal(from.DefaultAt(place), after) || object.Equal(to.DefaultAt(place), after)),
	}
}

// Pruned describes the loss of whatever an object may hold at or below a path.
func (t Trip) Pruned(path object.Path) Change {
	change := t.Change(Dropped, path, nil, nil)
	if !t.Def.Schema(t.From).IsScalar(path) { // Only an entry for any depth covers that.
		change.Place, change.Path = path.Any().Any().Any(), path.Deep()
	}
	return change
}

// Shown returns the place to name in a sentence. It stops above any depth.
func (c Change) Shown() object.Path {
	if last := len(c.Path) - 1; c.Path[last].Is == object.IsDeep {
		return c.Path[:last]
	}
	return c.Place
}

// Report returns the change as a finding has it. With withhold, it shows no value that could be a user's secret.
func (c Change) Report(withhold bool) report.PathChange {
	show := func(value any, isDefault bool) string {
		const longest = 80
		_, isBool := value.(bool)
		switch {
		case value == nil:
			return ""
		case withhold && !c.IsEnum && !isDefault && !isBool && !object.IsEmpty(value, object.OmitEmpty):
			return "(a live value)"
		}
		return fault.Cut(string(object.Readable(value)), longest)
	}
	shown := report.PathChange{Path: c.Path.String(), From: c.From, To: c.To, Change: string(c.Kind),
		Before: show(c.Before, c.WasDefault), After: show(c.After, c.IsDefault)}
	before, after := shown.Before, shown.After
	if c.WasDefault {
		before += " (a default that nobody need have set)"
	}
	if c.IsDefault {
		after = "the default " + after
	}
	switch {
	case c.Kind == Added:
		shown.Message = "unset comes back as " + after
	case c.Kind == Emptied:
		shown.Message = before + " comes back unset"
	case c.MovedTo != nil:
		shown.Message = fmt.Sprintf("%s is moved to %s, and does not come back", before, c.MovedTo)
	case c.Kind == Changed:
		shown.Message = fmt.Sprintf("%s is changed to %s", before, after)
	case c.Before == nil:
		shown.Message = "any value is dropped"
	case c.After != nil:
		shown.Message = fmt.Sprintf("%s is dropped, and %s takes its place", before, after)
	default:
		shown.Message = before + " is dropped"
	}
	return shown
}
