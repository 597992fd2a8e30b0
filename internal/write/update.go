package write

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

func (w *Writer) predictUpdate(ctx context.Context, p *Prediction, depth Depth) (err error) {
	if err := p.checkLocally(); err != nil {
		return err
	}
	if depth != SchemaOnly {
		if p.sent, err = w.strategy.prepare(ctx, &p.update); err != nil {
			return err
		}
	}
	p.Expected = w.Schema.Default(p.sent)
	switch known := w.evidence(p); {
	case depth == DryRun, depth == AsNeeded && p.needsDryRun(known):
		err = w.dryRunUpdate(ctx, p)
	case depth == AsNeeded && !known.revisionPassed:
		err = w.sample(ctx, p, w.dryRunUpdate)
	}
	if err != nil {
		return err
	}
	return w.checkEdit(p)
}

// sendUpdate sees to it that the outcome of a real write is known where the server may erase managedFields:
// also when the step is stopped meanwhile, or when the answer is lost.
func (w *Writer) sendUpdate(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	converts := slices.ContainsFunc(managedfields.Entries(p.sent), func(entry object.Object) bool {
		return entry.APIVersion() != w.Resource.APIVersion
	})
	if dryRun || p.tolerance.Typed || !converts && !p.mendsType() {
		return w.sendExact(ctx, p, dryRun)
	}
	if ctx.Err() != nil {
		return kube.Item{}, context.Cause(ctx)
	}
	const answerTime = 3 * time.Second
	sending, cancel := outlastBy(ctx, answerTime)
	defer cancel()
	written, err := w.sendExact(sending, p, false)
	if err == nil || kube.Code(err)/100 == 4 && !kube.MayHaveWritten(err) {
		return written, err
	}
	reading, cancel := outlastBy(ctx, answerTime)
	defer cancel()
	// One try: a read that the webhook fails is of an object that was not stored again.
	now, readErr := w.env.Client.Once().Get(reading, w.Resource, p.Base.Namespace(), p.Base.Name())
	if readErr == nil && now.UID() == p.Base.UID() && managedfields.Erased(p.sent, now.Object) {
		if _, err := w.restoreManagedFields(ctx, p.sent, now); err != nil {
			return now, err
		}
	}
	return written, err
}

// sendExact patches an object. Where the watch cache holds another conversion of it than the one that was proven,
// it stores the proven one and fails with kube.ErrConflict, so that the next try passes.
func (w *Writer) sendExact(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	options := kube.Write{DryRun: dryRun, Status: p.status, Strict: len(p.changes) > 0}
	if len(p.changes) == 0 && p.OwnersOnly && p.redeclares() {
		options.Manager = managedfields.LastAppliedManager(p.sent)
	}
	loose := len(w.variation.Loose())
	answer, err := w.patch(ctx, p.Base, p.sent, w.ByWebhook, options)
	if !errors.Is(err, errMismatch) {
		return answer, err
	}
	if explained, err := w.variation.Learn(ctx, p.Base, loose); explained || err != nil {
		return answer, cmp.Or(err, kube.ErrConflict)
	}
	g, atStorage := w.Reader.(*gate.Gate)
	if !atStorage {
		return answer, gate.StaleCacheError(w.Resource)
	}
	fresh, via, err := g.Bypass(ctx, p.Base, dryRun)
	if err == nil {
		_, err = w.Write(ctx, Request{Base: fresh, After: fresh.Object, Touch: true, Unpredicted: true, via: &via})
	}
	return answer, cmp.Or(err, kube.ErrConflict)
}

// verifyUpdate compares the answer with what was asked, and takes back a write that did harm.
func (w *Writer) verifyUpdate(ctx context.Context, p *Prediction, written kube.Item) (_ kube.Item, err error) {
	if written.Terminating() && len(written.List("metadata", "finalizers")) == 0 {
		return written, nil // That write let the object go.
	}
	if managedfields.Erased(p.sent, written.Object) {
		if written, err = w.restoreManagedFields(ctx, p.sent, written); err != nil {
			return written, err
		}
	}
	if err := w.judge(&p.update, written.Object); err != nil {
		harm, _, _ := strings.Cut(err.Error(), "\n")
		if p.Unpredicted {
			return written, fault.Fatalf("%w: %s", ErrNotWhole, harm)
		}
		return written, w.putBack(ctx, p.Base.Object, written, harm)
	}
	return written, p.checkManagedFields(written.Object)
}
