package replace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/internal/write"
)

// OnCluster returns the Method for a run. A kill at any point loses neither the object nor its children.
//
// The original is saved in an intent record, and its finalizers are swapped for one of ours: its controller then
// cleans nothing up, and it stays until the garbage collector has let its children go. Whatever others write to it
// until it has gone is carried over to the replacement.
func OnCluster(home state.Home) Method {
	return func(ctx context.Context, s Spec) (Batch, error) {
		r, err := newReplacer(s, s.From.(*cluster.Collection), s.Into.(*cluster.Collection))
		if err != nil {
			return Batch{}, err
		}
		slots, err := state.Slots(ctx, r.env.Client, home)
		if err != nil {
			return Batch{}, err
		}
		l := &live{replacer: r, free: make(chan *state.Slot, len(slots)), parked: map[string]bool{}}
		l.collectorReady = sync.OnceValue(func() time.Time { return l.whenCollectorKnowsKind(ctx) })
		l.aftermath = &aftermath{replacer: r, step: ctx}
		resumed, err := l.resume(ctx, slots)
		return Batch{Replace: r.checked(l.replace), Resumed: resumed, aftermath: l.aftermath}, err
	}
}

// live is a replacer that really writes.
type live struct {
	*replacer
	free chan *state.Slot
	// stuck says that a slot holds a record which must stay, and that the step is about to stop.
	stuck          atomic.Bool
	collectorReady func() time.Time
	// parked holds the uids of the originals whose move an earlier run began, and that cannot go on.
	parked map[string]bool
	first  write.FirstAlone
	// leftAlone says that an original's children were not adopted again.
	leftAlone atomic.Bool
	aftermath *aftermath
}

// resume finishes what the slots say was left half done, and returns how many that was.
func (l *live) resume(ctx context.Context, slots []*state.Slot) (resumed int, err error) {
	from, to := l.from.Resource, l.to.Resource
	for _, slot := range slots {
		if !slot.Used() {
			l.free <- slot
			continue
		}
		intent, err := slot.Intent()
		switch original, replacement := intent.Original, intent.Replacement; {
		case err != nil:
			return resumed, err
		case original.GroupKind() != from.GroupKind() || replacement.GroupKind() != to.GroupKind():
			return resumed, fault.Refusedf("%s holds the unfinished replacement of %s, by another step. Run that step's migration again first",
				slot, original)
		case original.APIVersion() != from.APIVersion || replacement.APIVersion() != to.APIVersion:
			return resumed, fault.Refusedf("%s holds the unfinished replacement of %s at %s. Run the step at that version first",
				slot, original, original.APIVersion())
		}
		l.env.Client.Log.Info("finishing an interrupted replacement", "object", intent.Original.String())
		// A refusal that was rolled back comes up again, and is counted, when the step reaches the object.
		r := &replacement{live: l, slot: slot, Intent: intent, resumed: true}
		switch err = r.finish(ctx); {
		case err == nil:
			resumed++
		case !errors.Is(err, kube.ErrGone) && outcomeOf(err) == failed:
			return resumed, fmt.Errorf("%s: %w", intent.Original, err)
		case slot.Used():
			l.parked[intent.Original.UID()] = true
			_ = l.Tally.Absorb(intent.Original.String(), err) // It is one object's.
			continue
		}
		l.free <- slot
	}
	if len(l.free) == 0 {
		return resumed, fault.Fatal(l.Tally.Err())
	}
	return resumed, nil
}

// whenCollectorKnowsKind returns when the garbage collector will watch the new kind. Until then it would not take
// an owner off a copy when that owner is deleted as Orphan, and would later delete the copy for want of its owner.
func (l *live) whenCollectorKnowsKind(ctx context.Context) time.Time {
	if l.to.CRD == nil {
		return time.Time{}
	}
	// The collector looks for new kinds every 30 s, and has no API that tells which it knows.
	left := 40 * time.Second
	if established := apihelpers.FindCRDCondition(l.to.CRD.CustomResourceDefinition, apiextensionsv1.Established); established != nil {
		left -= l.env.Client.Age(ctx, established.LastTransitionTime.Time)
	}
	if left > 0 {
		l.env.Client.Log.Info("letting the garbage collector notice a new kind", "kind", l.to.Resource.GroupKind().String(), "for", left.Round(time.Second))
	}
	return time.Now().Add(left)
}

func (l *live) replace(ctx context.Context, original kube.Item, next object.Object) error {
	if l.parked[original.UID()] {
		return write.ErrUnchanged
	}
	if l.moves() && len(next.Owners()) > 0 {
		if err := kube.Sleep(ctx, time.Until(l.collectorReady())); err != nil {
			return err
		}
	}
	var slot *state.Slot
	select {
	case slot = <-l.free:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { l.free <- slot }()
	if l.stuck.Load() {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	if l.aftermath.lost.Load() {
		return errChildCollected
	}
	shown, err := l.dryRun(ctx, original, next)
	if err == nil && l.Reparent != nil {
		to := shown.stored
		if !shown.exists {
			to = next.WithNewUID()
		}
		err = l.Reparent(ctx, Handover{Original: original.Object, From: original.Object, To: to, DryRun: true})
	}
	if err != nil {
		return err
	}
	return l.first.Do(ctx, func() (harmed bool, err error) {
		err = l.begin(ctx, slot, state.Intent{Original: original.Object, Replacement: next, Adopted: shown.exists}, shown)
		return l.stuck.Load(), err
	})
}

func (l *live) begin(ctx context.Context, slot *state.Slot, intent state.Intent, shown preview) error {
	// The original is to go, and a backup must have it as it was before its finalizers are swapped.
	mutation := object.Mutation{Before: intent.Original, Replaces: true}
	if !intent.Adopted {
		mutation.Replacement = l.to.Schema.Default(l.to.Schema.Prune(intent.Replacement))
		if l.to.CRD == nil && shown.stored != nil {
			mutation.Replacement = compare.Tolerance{Typed: true}.AsStored(intent.Original, mutation.Replacement, shown.stored)
		}
	}
	if err := l.env.Record(ctx, mutation); err != nil {
		return err
	}
	r := &replacement{live: l, slot: slot, Intent: intent}
	if err := r.save(ctx); err != nil {
		if !fault.OneObject(err) {
			l.stuck.Store(true)
		}
		return err
	}
	err := r.finish(ctx)
	if errors.Is(err, errPassedOver) {
		return kube.ErrConflict // The step looks at it again.
	}
	return err
}

// replacement is one object on its way.
type replacement struct {
	*live
	state.Intent
	slot *state.Slot
	// resumed says that an earlier run began it, maybe long ago.
	resumed  bool
	released released

	knownOriginal, knownReplacement known
	// managersPassed is the revision of the living replacement on which the write that restores its managers has been dry-run.
	managersPassed string
	// handed holds the children that this run has given to the copy, and not taken back.
	handed []string
}

func (r *replacement) save(ctx context.Context) error {
	if lacks(intentRecords) {
		return nil
	}
	return r.slot.Save(ctx, r.Intent)
}

// run takes a saved replacement through its phases. It returns the end that it reached, and why if it did not succeed.
func (r *replacement) run(ctx context.Context) (end phase, cause error) {
	phases := map[phase]func(context.Context) error{
		recallDelete: r.recallDelete, createCopy: r.createCopy, adoptChildren: r.adoptChildren,
		deleteOriginal: r.deleteOriginal, release: r.release, createReplacement: r.createReplacement, complete: r.complete,
		restoreFinalizers: r.restoreFinalizers, withdrawCopy: r.withdrawCopy, deleteCopy: r.deleteCopy, createOriginal: r.createOriginal,
	}
	s := seen{done: begin, moves: r.moves(), resumed: r.resumed}
	for {
		s.deleting, s.created = r.Deleting, r.ReplacementUID != ""
		s.done = s.next()
		if s.done == finished || s.done == interrupted {
			return s.done, cause
		}
		err := phases[s.done](ctx)
		if s.outcome = outcomeOf(err); err != nil { // A way back starts from what the server has now.
			r.knownOriginal, r.knownReplacement = known{}, known{}
		}
		switch {
		case err != nil && cause != nil:
			cause, s.turnedBackBy = fmt.Errorf("%s.\nTurning back failed too: %w", cause.Error(), err), s.outcome
		case err != nil:
			cause, s.turnedBackBy = err, s.outcome
		case s.done == createOriginal:
			cause = fmt.Errorf("its replacement was refused, so it was created again as it was: %w", cause)
		}
	}
}

// finish runs a replacement and clears its record. A signal gives it a little time, as that may be the object's only copy.
func (r *replacement) finish(ctx context.Context) error {
	ctx, cancel := write.Outlast(ctx)
	defer cancel()
	end, err := r.run(ctx)
	if end == finished {
		r.aftermath.watch(r.Original, r.released)
		clearErr := r.slot.Clear(ctx)
		if clearErr == nil {
			return err
		}
		err = clearErr
	}
	saved := fmt.Sprintf("%s.\nThe object is saved in %s, and the next run goes on from there", err, r.slot)
	if r.resumed && r.moves() && !r.Deleting && outcomeOf(err) == refused { // Both objects are whole, so the others can go on.
		return redact.Reword(err, saved)
	}
	r.stuck.Store(true)
	if errors.Is(err, state.ErrLockLost) {
		return fault.Retryf("%w", state.ErrLockLost)
	}
	// The cause must not read as a conflict or as one object's refusal, or the step would go on with the slot in use.
	return fault.Restate(err, saved)
}
