package replace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

var errChildCollected = fault.Damagef("an operator adopts children again as their owners go. " +
	"Stop it, restore what was collected, then run again")

// released holds the children that were seen not to name an original, just before that went.
type released struct {
	at       time.Time
	children map[dependent]object.Object
}

// aftermath looks at released children once more. An operator that has read an original can name it in a child
// at any later time, and nothing then holds the garbage collector back.
type aftermath struct {
	*replacer
	// step outlives the work on one object.
	step  context.Context
	looks errgroup.Group
	lost  atomic.Bool
}

func (a *aftermath) watch(original object.Object, r released) {
	if len(r.children) == 0 {
		return
	}
	a.looks.Go(kube.Safely(func() error {
		err := kube.Sleep(a.step, time.Until(r.at.Add(lastLook)))
		for child, seen := range r.children {
			if err == nil {
				err = a.look(a.step, original, child, seen)
			}
		}
		return err
	}))
}

func (a *aftermath) finish(walk error) error {
	err := cmp.Or(walk, a.looks.Wait())
	if a.lost.Load() && !errors.Is(err, errChildCollected) {
		return fault.Join(errChildCollected, err)
	}
	return err
}

func (a *aftermath) look(ctx context.Context, original object.Object, child dependent, seen object.Object) error {
	now, err := a.readChild(ctx, child)
	lives := now.UID() == seen.UID() && !now.Terminating()
	if err != nil || lives && !isOwnedOnlyBy(now.Object, original) {
		return err
	}
	// Its last revisions tell the garbage collector's delete from one that was meant.
	until := ""
	if now.UID() == seen.UID() {
		until = now.ResourceVersion()
	}
	revisions, err := a.env.Client.WritesAfter(ctx, child.resource, seen, until)
	adopted := slices.IndexFunc(revisions, func(item kube.Item) bool { return isOwnedOnlyBy(item.Object, original) })
	switch {
	case adopted >= 0 || lives:
		a.lost.Store(true)
		a.Findings.Error("child-collected", child.String(), "",
			"an operator adopted it again as its owner went, and the garbage collector deletes such a child")
	case err != nil:
		a.Findings.Warn("child-collected", child.String(), "", "it was deleted just after its owner was replaced. "+
			"Without the permission to `watch` it, nothing tells whether its operator meant that, or had adopted it again")
	}
	if adopted < 0 {
		return nil
	}
	return a.env.Record(ctx, object.Mutation{Before: revisions[adopted].Object}) // A backup then has it.
}

func isOwnedOnlyBy(child, owner object.Object) bool {
	return len(child.Owners()) == 1 && isOwnedBy(child, owner)
}
