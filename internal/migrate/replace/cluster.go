// Package replace replaces an object with a new one, of the same kind or another, so that a kill at any point
// loses neither the object nor its children. It may import ledger, guard, owners, loss, kube, object and fault.
//
// The original is saved in an intent record, and its finalizers are swapped for one of ours: its controller then
// cleans nothing up, and it stays until the garbage collector has let its children go. Whatever others write to it
// until it has gone is carried over to the replacement.
package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/write"
)

// Handover replaces objects of one kind. From and To are the same for a recreate.
type Handover struct {
	Env      *write.Env
	From, To *write.Writer
	// Selects and Build are called if an object changes on the way: is it still to be replaced, and by what?
	Selects func(ctx context.Context, original object.Object) (bool, error)
	Build   func(ctx context.Context, original object.Object) (object.Object, error)
	// Renamed holds the fields that Build moves, so that their managers follow them to another kind.
	Renamed []object.Rename
	// Edit, if set, is what Build does in a recreate. With it, Rehearse and Replace may fail with guard.ErrUnchanged.
	Edit *write.Edit
	// Adopt points the children of the original at the replacement. It may be nil, and must bear repeating.
	Adopt func(ctx context.Context, original, replacement object.Object) error

	free  chan *state.Slot
	stuck atomic.Bool

	dated     sync.Once
	watchedAt time.Time
}

func (h *Handover) moves() bool { return h.From.Resource.GroupKind() != h.To.Resource.GroupKind() }

// Resume finishes what the slots say was left half done, and returns how many that was. It must come before Replace.
func (h *Handover) Resume(ctx context.Context, slots []*state.Slot) (resumed int, err error) {
	h.free = make(chan *state.Slot, len(slots))
	for _, slot := range slots {
		if slot.Used() {
			intent, err := slot.Intent()
			if err != nil {
				return resumed, err
			}
			if intent.Original.GroupKind() != h.From.Resource.GroupKind() || intent.Replacement.GroupKind() != h.To.Resource.GroupKind() {
				return resumed, fault.Refusedf("%s holds the unfinished replacement of %s, by another step. Run that step's migration again first", slot, intent.Original)
			}
			if intent.Original.APIVersion() != h.From.Resource.APIVersion || intent.Replacement.APIVersion() != h.To.Resource.APIVersion {
				return resumed, fault.Refusedf("%s holds the unfinished replacement of %s at %s. Run the step at that version first", slot, intent.Original, intent.Original.APIVersion())
			}
			h.Env.Client.Log.Info("finishing an interrupted replacement", "object", intent.Original.String())
			// A refusal that was rolled back comes up again, and is counted, when the step reaches the object.
			switch err := h.finish(ctx, &replacement{Handover: h, slot: slot, Intent: intent, resumed: true}); {
			case err == nil:
				resumed++
			case !errors.Is(err, kube.ErrGone) && !fault.OneObject(err):
				return resumed, fmt.Errorf("%s: %w", intent.Original, err)
			}
		}
		h.free <- slot
	}
	return resumed, nil
}

// differs refuses an object that is in the way of a replacement.
func (h *Handover) differs(next, existing object.Object) error {
	if existing.Terminating() {
		return fault.Refusedf("%s %s is in the way, and is being deleted. Run again when it has gone", existing.APIVersion(), existing)
	}
	if lacking := h.To.Lacks(h.To.Creatable(next), existing); len(lacking) > 0 {
		return fault.Refusedf("%s %s exists already and differs in %s. Delete it or make it match", existing.APIVersion(), existing, compare.Paths(lacking))
	}
	return nil
}

// keepsStatus reports whether status takes a write of its own. Controllers rebuild that of built-in kinds.
func (h *Handover) keepsStatus(next object.Object) bool {
	return h.To.Resource.HasStatus && !kube.IsBuiltIn(h.To.Resource.Group()) && len(next.Map("status")) > 0
}

// awaitCollector returns once the garbage collector watches the new kind. Until then it would not take an owner off a
// copy when that owner is deleted as Orphan, and would later delete the copy for want of its owner.
func (h *Handover) awaitCollector(ctx context.Context) error {
	// The collector looks for new kinds every 30 s, and has no API that tells which it knows.
	const noticed = 40 * time.Second
	h.dated.Do(func() {
		if left := noticed - h.To.Age(); left > 0 {
			h.watchedAt = time.Now().Add(left)
			h.Env.Client.Log.Info("letting the garbage collector notice a new kind", "kind", h.To.Resource.GroupKind().String(), "for", left.Round(time.Second))
		}
	})
	return kube.Sleep(ctx, time.Until(h.watchedAt))
}

// Replace replaces one object with next, which Build made from it.
func (h *Handover) Replace(ctx context.Context, original kube.Item, next object.Object) error {
	if h.moves() && len(next.Owners()) > 0 {
		if err := h.awaitCollector(ctx); err != nil {
			return err
		}
	}
	var slot *state.Slot
	select {
	case slot = <-h.free:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { h.free <- slot }()
	if h.stuck.Load() { // The slot may hold a record, and the step is about to stop with the cause.
		<-ctx.Done()
		return context.Cause(ctx)
	}
	if _, err := h.Rehearse(ctx, original, next); err != nil {
		return err
	}
	if err := h.Env.Announce(ctx, original.Object, nil); err != nil {
		return err
	}
	r := &replacement{Handover: h, slot: slot, Intent: state.Intent{Original: original.Object, Replacement: next}}
	if err := r.save(ctx); err != nil {
		if !fault.OneObject(err) {
			h.stuck.Store(true)
		}
		return err
	}
	err := h.finish(ctx, r)
	if errors.Is(err, errPassedOver) {
		return kube.ErrConflict // The step looks at it again.
	}
	return err
}

// finish carries a saved replacement through. A signal gives it a little time, as it may be the object's only copy.
func (h *Handover) finish(ctx context.Context, r *replacement) error {
	ctx, cancel := write.Outlast(ctx)
	defer cancel()
	err := r.run(ctx)
	if err == nil || r.settled {
		if clearErr := r.slot.Clear(ctx); clearErr != nil {
			err = clearErr
		} else {
			return err
		}
	}
	h.stuck.Store(true)
	// The cause must not read as a conflict or as one object's refusal, or the step would go on with the slot in use.
	stop := fault.Retryf
	if fault.ExitCode(err) == fault.ExitRefused {
		stop = fault.Refusedf
	}
	if errors.Is(err, state.ErrLockLost) {
		return fault.Retryf("%w", state.ErrLockLost)
	}
	return fault.Fatal(stop("%s.\nThe object is saved in %s, and the next run goes on from there", err.Error(), r.slot))
}

// hold is our finalizer.
const hold = "upgrade.github.io/upgrade-replacing"

var finalizersPath = object.Keys("metadata", "finalizers")

func finalizers(obj object.Object) []any { return obj.List("metadata", "finalizers") }

func hasFinalizer(obj object.Object, name string) bool {
	return slices.Contains(finalizers(obj), any(name))
}

func withFinalizers(obj object.Object, list []any) object.Object {
	if len(list) == 0 {
		return obj.Without(finalizersPath)
	}
	return obj.With(finalizersPath, list)
}
