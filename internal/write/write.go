// Package write is the one way in which a user's object is changed. Predict works out what the server will store,
// and Commit records the change, sends it with a precondition, and compares the answer with what was asked.
package write

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Env is what the writes of one step share.
type Env struct {
	gate.Env
	// Record is called just before each real write, which its error stops.
	Record func(context.Context, object.Mutation) error
	// Outcome is told whether a recorded write has landed, where that is certain.
	Outcome func(ctx context.Context, m object.Mutation, landed bool)
	// SaveOutcomes comes before a handover. Until then, our own entry in managedFields shows that a write has landed.
	SaveOutcomes func(context.Context)
	// DryRunEach makes every prediction a dry-run, and so exact.
	DryRunEach bool
}

// ErrNotWhole says that a write has landed with another result than was asked, and was not taken back.
var ErrNotWhole = errors.New("it was not stored as it was sent")

// Request asks for one write. It fails with kube.ErrConflict or kube.ErrGone if the object is no longer Base,
// and a create with kube.ErrExists if the name is taken.
type Request struct {
	// Base is the object as the Writer's Reader gave it. For a create it does not exist.
	Base kube.Item
	// After is nil for a delete. If it equals Base, the object is stored again.
	After       object.Object
	Propagation metav1.DeletionPropagation
	// Original is what After was made from, where that is not Base: the object that a new one replaces, or a view
	// with the fields of another version. What it has and After lacks was taken out on purpose.
	Original object.Object
	// Edit is set if a user's edit made After. The write may then fail with ErrUnchanged.
	Edit *Edit
	// HandOver gives what the write changes to whoever owned the values that it was made from, by a second write.
	// Redo, if set, does to any object what made After of Base, and so shows which those are.
	HandOver bool
	Redo     func(context.Context, object.Object) (object.Object, error)
	// OwnersOnly says that After differs in who owns what, which kubectl's last-applied annotation is a part of.
	OwnersOnly bool
	// Touch stores Base again through its status subresource, which few admission webhooks watch.
	// It cannot relabel managedFields.
	Touch bool
	// FollowUp marks a write that completes or takes back an earlier one, and so is not recorded.
	FollowUp bool
	// Unpredicted marks a write that has been predicted before, or must be made whatever comes of it.
	// Its answer is judged all the same, but it is not taken back.
	Unpredicted bool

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
	// Shown says of a create that Expected is the server's word.
	Shown bool

	update
	writer *Writer
	verb   verb
	// dryRan says that the checks went as far as a dry-run.
	dryRan bool
	// isSample says that the dry-run is one that nothing known calls for.
	isSample bool
}

// verb holds the parts in which creating, updating, touching and deleting differ.
type verb struct {
	predict func(context.Context, *Prediction, Depth) error
	send    func(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error)
	// verify and first are nil for a delete, which has no answer to judge.
	verify func(ctx context.Context, p *Prediction, answer kube.Item) (kube.Item, error)
	first  *FirstAlone
}

func (w *Writer) verbOf(u update) verb {
	switch {
	case u.After == nil:
		return verb{predict: w.predictDelete, send: w.sendDelete}
	case u.Touch:
		return verb{w.predictTouch, w.sendTouch, w.verifyTouch, &w.firstTouch}
	case !u.Base.Exists():
		return verb{w.predictCreate, w.sendCreate, w.verifyCreate, &w.firstCreate}
	case u.status:
		return verb{w.predictUpdate, w.sendUpdate, w.verifyUpdate, &w.firstStatus}
	}
	return verb{w.predictUpdate, w.sendUpdate, w.verifyUpdate, &w.firstUpdate}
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
	u := w.newUpdate(req)
	p := &Prediction{Expected: req.After, update: u, writer: w, verb: w.verbOf(u)}
	if req.Unpredicted {
		return p, nil
	}
	return p, p.verb.predict(ctx, p, depth)
}

// Commit really writes, and returns what the server stored.
func (p *Prediction) Commit(ctx context.Context) (stored kube.Item, err error) {
	// Whoever makes a follow-up has let the first object go alone, and may have to go on after harm.
	if p.verb.first == nil || p.FollowUp {
		return p.commit(ctx)
	}
	err = p.verb.first.Do(ctx, func() (harmed bool, err error) {
		stored, err = p.commit(ctx)
		return fault.EndsStep(err), err
	})
	return stored, err
}

func (p *Prediction) commit(ctx context.Context) (kube.Item, error) {
	w := p.writer
	mutation := object.Mutation{Before: p.Base.Object, After: p.After, FollowUp: p.FollowUp}
	if p.Base.Exists() && p.After != nil {
		mutation.After, mutation.Implied = p.asStored(p.Expected)
		mutation.Views = func() ([]object.Object, error) { return w.strategy.views(ctx, p.Base) }
	} else if p.Base.Exists() {
		mutation.Views = func() ([]object.Object, error) { return w.viewsOfDeleted(ctx, p.Base) }
	}
	if err := w.env.Record(ctx, mutation); err != nil {
		return kube.Item{}, err
	}
	w.env.Written.Store(true)

	answer, err := p.verb.send(ctx, p, false)
	if (errors.Is(err, kube.ErrConflict) || kube.Code(err)/100 == 4) && !kube.MayHaveWritten(err) {
		w.env.Outcome(ctx, mutation, false)
	}
	if err == nil && p.verb.verify != nil {
		answer, err = p.verb.verify(ctx, p, answer)
	}
	if err != nil {
		return answer, err
	}
	if !p.Base.Exists() {
		mutation.After = answer.Object // It has its uid.
	}
	switch w.env.Outcome(ctx, mutation, true); {
	case p.OwnersOnly && !p.Touch && len(p.changes) == 0:
		return w.revokeCredit(ctx, p, answer)
	case p.HandOver:
		return w.handOver(ctx, p, answer)
	}
	return answer, nil
}
