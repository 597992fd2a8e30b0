package write

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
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
	return evidence{each: w.dryRunEach.Load(),
		revisionPassed: w.passed.has(hashOf(p.revision())), shapePassed: w.passed.has(hashOf(p.shape()))}
}

func (u update) traits() []uint64 { return traitsOf(fmt.Sprint(u.status, u.Touch), u.Base.Object) }

// Preview is Predict for a write that comes later. If it takes a dry-run, the write then takes none.
func (w *Writer) Preview(ctx context.Context, req Request) error {
	p, err := w.Predict(ctx, req, AsNeeded)
	if err == nil && p.dryRan {
		w.passed.add(hashOf(p.revision()))
	}
	return err
}

// sample dry-runs some of the writes that need none by all that is known, since admission may not be listed.
func (w *Writer) sample(ctx context.Context, p *Prediction, dryRun func(context.Context, *Prediction) error) error {
	return w.passed.sample(p.traits(), func() error {
		p.isSample = true
		return dryRun(ctx, p)
	})
}

// dryRun returns the server's answer to a dry-run. Where none is to be had it validates locally, and returns nil.
func (w *Writer) dryRun(ctx context.Context, p *Prediction) (object.Object, error) {
	name := p.After.String()
	if p.After == nil {
		name = p.Base.String()
	}
	var answer kube.Item
	ran, err := w.env.DryRun(w.safety, name, func() (err error) {
		if answer, err = p.verb.send(ctx, p, true); p.isSample && kube.IsDryRunUnsupported(err) {
			return nil // The first write still goes alone.
		}
		return err
	})
	if err == nil && !ran && p.After != nil {
		err = p.validate(ctx)
		p.derived = []object.Path{nil} // Nothing can tell them, and that risk is accepted.
	}
	p.dryRan = true
	return answer.Object, err
}

// predictDelete makes a dry-run only on request, as that tells no more than the delete itself would.
func (w *Writer) predictDelete(ctx context.Context, p *Prediction, depth Depth) (err error) {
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
		if kube.Code(err) == http.StatusUnprocessableEntity { // Before 1.30 the server validates the values that a write leaves alone too.
			if path := w.Schema.Mistyped(p.sent); path != nil && w.isOutOfReach(p, path) {
				return fmt.Errorf("%w. %s", err, correctEarlier)
			}
		}
		if answer != nil && managedfields.Erased(p.sent, answer) {
			if path := w.Schema.Mistyped(p.sent); path != nil {
				cure := "Correct that value first, or in the same edit"
				if w.isOutOfReach(p, path) {
					cure = correctEarlier
				}
				return fault.Refusedf("%s has the wrong type for %s, so a write would erase its managedFields. %s", path, w.Resource.APIVersion, cure)
			}
			if !p.mendsType() {
				continue
			}
			answer = managedfields.With(answer, managedfields.Entries(p.sent)) // A second write puts them back.
		}
		if answer != nil {
			err = cmp.Or(w.judgeDryRun(ctx, p, answer), p.checkManagedFields(answer))
		}
		if err == nil {
			w.passed.add(append(p.traits(), hashOf(p.shape()))...)
		}
		return err
	}
	return fault.Refusedf("a write would erase its managedFields, as the server cannot convert them. " +
		"Check the conversion webhook, or relabel them first with `upgrade storage`")
}

const correctEarlier = "Correct that value in an earlier step. If status and the rest both have one, neither can go first. " + crd.UntypeFirst

// isOutOfReach reports a value in status for a write of the rest, and the other way round.
func (w *Writer) isOutOfReach(p *Prediction, path object.Path) bool {
	return w.Resource.IsStatus(object.Change{Path: path}) != p.status
}

// judgeDryRun takes the answer to a dry-run as what will be stored, and refuses it if that is not what was asked.
func (w *Writer) judgeDryRun(ctx context.Context, p *Prediction, answer object.Object) error {
	if len(compare.Differing(p.Expected, answer)) > 0 { // More than the schema is at work.
		w.dryRunEach.Store(true)
	}
	p.Expected = answer
	if err := w.findDerived(ctx, p); err != nil {
		return err
	}
	return w.judge(&p.update, answer)
}

// findDerived tells the values that follow from a change, such as a checksum or a Pod's serviceAccount, from those
// that admission overwrites in any write. It asks what a write with no change would do.
func (w *Writer) findDerived(ctx context.Context, p *Prediction) error {
	overwritten := withoutStamps(p.differences(p.Expected).Overwritten, p.source)
	if len(p.changes) == 0 || len(overwritten) == 0 {
		return nil
	}
	base := p.Base.Object
	answer, err := w.patch(ctx, p.Base, base, false, kube.Write{DryRun: true, Status: p.status})
	if fault.OneObject(err) { // The object may be valid only with the change.
		answer, err = p.Base, nil
	}
	var anyway []object.Path
	for _, leaf := range w.tolerance.Answer(base, base, answer.Object).Overwritten {
		anyway = append(anyway, leaf.Path.Pattern())
	}
	for _, leaf := range overwritten {
		if !leaf.Path.Under(anyway) {
			p.derived = append(p.derived, leaf.Path)
		}
	}
	return err
}
