// Package write is the one way in which a user's object is changed. Predict works out what the server will store,
// and Commit records the change, sends it with a precondition, and compares the answer with what was asked.
package write

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/kube"
)

// Env is what the writes of one step share.
type Env struct {
	gate.Env
	// Record is called just before each real write, which its error stops.
	Record func(context.Context, object.Mutation) error
	// Retract is called for a recorded write that surely did not land, as someone else changed the object first.
	Retract func(object.Mutation)
	// DryRunEach makes every prediction a dry-run, and so exact.
	DryRunEach bool
}

// Request asks for one write. It fails with kube.ErrConflict or kube.ErrGone if the object is no longer Base,
// and a create with kube.ErrExists if the name is taken.
type Request struct {
	// Base is the object as the Writer's Reader gave it. For a create it does not exist.
	Base kube.Item
	// After is nil for a delete. If it equals Base, the object is stored again.
	After       object.Object
	Propagation metav1.DeletionPropagation
	// Edit is set if a user's edit made After. The write may then fail with ErrUnchanged.
	Edit *Edit
	// Touch stores Base again through its status subresource, which few admission webhooks watch.
	// It cannot relabel managedFields.
	Touch bool
	// FollowUp marks a write that completes or takes back an earlier one, which had the checks for both.
	// It keeps only its precondition.
	FollowUp bool

	// via is set for a touch that goes to the main resource at another version instead.
	via *kube.Resource
}

// Depth says how far a prediction may go.
type Depth int

// The depths.
const (
	// AsNeeded makes a dry-run where only that can tell.
	AsNeeded Depth = iota
	// DryRun makes one in any case.
	DryRun
	// SchemaOnly sends no request.
	SchemaOnly
)

// Prediction is a Request that has passed its checks.
type Prediction struct {
	// Expected is what the server will store.
	Expected object.Object

	update
	writer *Writer
	verb   verb
	// dryRan says that the checks went as far as a dry-run.
	dryRan bool
}

// verb holds the parts in which creating, updating, touching and deleting differ. All but send may be nil.
type verb struct {
	predict func(context.Context, *Prediction, Depth) error
	send    func(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error)
	verify  func(ctx context.Context, p *Prediction, answer kube.Item) (kube.Item, error)
}

func (w *Writer) verbOf(req Request) verb {
	switch {
	case req.After == nil:
		return verb{predict: w.predictDirect, send: w.sendDelete}
	case req.Touch:
		return verb{predict: w.predictDirect, send: w.sendTouch, verify: w.verifyTouch}
	case !req.Base.Exists() && req.FollowUp:
		return verb{send: w.sendCreate}
	case !req.Base.Exists():
		return verb{predict: w.predictCreate, send: w.sendCreate}
	case req.FollowUp:
		return verb{send: w.sendFollowUp}
	}
	return verb{predict: w.predictUpdate, send: w.sendUpdate, verify: w.verifyUpdate}
}

// Write is Predict and Commit.
func (w *Writer) Write(ctx context.Context, req Request) (kube.Item, error) {
	p, err := w.Predict(ctx, req, AsNeeded)
	if err != nil {
		return kube.Item{}, err
	}
	return p.Commit(ctx)
}

// Predict refuses a write that would fail or lose something, and changes nothing. The Prediction is never nil.
func (w *Writer) Predict(ctx context.Context, req Request, depth Depth) (*Prediction, error) {
	p := &Prediction{Expected: req.After, update: w.newUpdate(req), writer: w, verb: w.verbOf(req)}
	if p.verb.predict == nil {
		return p, nil
	}
	return p, p.verb.predict(ctx, p, depth)
}

// Commit really writes, and returns what the server stored.
func (p *Prediction) Commit(ctx context.Context) (kube.Item, error) {
	w := p.writer
	mutation := object.Mutation{Before: p.Base.Object, After: p.After, FollowUp: p.FollowUp}
	if p.Base.Exists() && p.After != nil {
		mutation.After, mutation.Implied = p.asStored(p.Expected)
		mutation.Views = func() ([]object.Object, error) { return w.strategy.views(ctx, p.Base) }
	}
	if err := w.env.Record(ctx, mutation); err != nil {
		return kube.Item{}, err
	}
	w.env.Written.Store(true)

	answer, err := p.verb.send(ctx, p, false)
	if errors.Is(err, kube.ErrConflict) && !kube.MayHaveWritten(err) {
		w.env.Retract(mutation)
	}
	if err != nil || p.verb.verify == nil {
		return answer, err
	}
	return p.verb.verify(ctx, p, answer)
}
