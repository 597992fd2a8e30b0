package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// evidence is what is known of an update before its own dry-run.
type evidence struct {
	// each says that no write of the resource can be predicted from another.
	each bool
	// revisionPassed says that storing this very revision again has passed a dry-run,
	// and shapePassed that a change of the same places in some object has.
	revisionPassed, shapePassed bool
}

// needsDryRun decides whether a dry-run must come first. Where nothing but a schema acts on a write,
// one dry-run speaks for all changes of its shape.
func (u update) needsDryRun(known evidence) bool {
	schema, typed := u.tolerance.Schema, u.tolerance.Typed
	switch {
	case known.revisionPassed && len(u.changes) == 0:
		return false
	case known.each, schema.Untrackable(u.sent), typed && u.hasConsequences():
		return true
	}
	return len(u.changes) > 0 && (!known.shapePassed || !typed && schema == nil)
}

// hasConsequences reports a change of a built-in object that the server's code may answer with more, depending on
// the values. A Service's new type, for one, clears its ports and its status.
func (u update) hasConsequences() bool {
	isData := u.Base.IsSecret() || u.Base.GroupKind() == kube.ConfigMaps.GroupKind()
	return !isData && slices.ContainsFunc(u.changes, func(change object.Change) bool { return change.Path[0].Key != "metadata" })
}

// shape names the places that an update changes, whatever their values.
func (u update) shape() string {
	var places []string
	for _, change := range u.changes {
		places = append(places, fmt.Sprint(change.Path.Pattern(), change.Removed))
	}
	slices.Sort(places)
	return strings.Join(slices.Compact(places), " ")
}

func (u update) revision() string { return u.Base.UID() + u.Base.ResourceVersion() }

func (w *Writer) evidence(p *Prediction) evidence {
	shape := p.shape()
	w.mu.Lock()
	defer w.mu.Unlock()
	return evidence{each: w.dryRunEach, revisionPassed: w.passed[p.revision()], shapePassed: w.passed[shape]}
}

// Preview is Predict for a write that comes later. If it takes a dry-run, the write then takes none.
func (w *Writer) Preview(ctx context.Context, req Request) error {
	p, err := w.Predict(ctx, req, AsNeeded)
	if err == nil && p.dryRan {
		w.remember(p.revision())
	}
	return err
}

func (w *Writer) remember(key string) {
	const most = 200_000
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.passed) < most {
		w.passed[key] = true
	}
}

// dryRun returns the server's answer to a dry-run. Where none is to be had it validates locally, and returns nil.
func (w *Writer) dryRun(ctx context.Context, p *Prediction) (object.Object, error) {
	name := p.After.String()
	if p.After == nil {
		name = p.Base.String()
	}
	var answer kube.Item
	ran, err := w.env.DryRun(w.safety, name, func() (err error) {
		answer, err = p.verb.send(ctx, p, true)
		return err
	})
	if err == nil && !ran && p.After != nil {
		err = p.validate(ctx)
	}
	p.dryRan = true
	return answer.Object, err
}

// predictDirect is for a delete or a touch, of which a dry-run tells only what the write itself would.
func (w *Writer) predictDirect(ctx context.Context, p *Prediction, depth Depth) (err error) {
	if depth == DryRun || depth == AsNeeded && w.env.DryRunEach {
		_, err = w.dryRun(ctx, p)
	}
	return err
}

// dryRunUpdate tries again while the answer has lost its managedFields, as it does whenever one conversion fails.
func (w *Writer) dryRunUpdate(ctx context.Context, p *Prediction) error {
	const tries = 8
	for range tries {
		answer, err := w.dryRun(ctx, p)
		if answer != nil && managedfields.Erased(p.sent, answer) {
			if path := w.Schema.Mistyped(p.sent); path != nil {
				return fault.Refusedf("%s has the wrong type for %s, so a write would erase its managedFields. Correct that value first",
					path, w.Resource.APIVersion)
			}
			continue
		}
		if answer != nil {
			p.Expected, err = answer, cmp.Or(p.checkValues(answer), p.checkManagedFields(answer))
		}
		if err == nil {
			w.remember(p.shape())
		}
		return err
	}
	return fault.Refusedf("a write would erase its managedFields, as the server cannot convert them. " +
		"Check the conversion webhook, or relabel them first with `upgrade storage`")
}
