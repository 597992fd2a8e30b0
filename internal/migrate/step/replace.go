package step

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
)

// openReplaced is open for a move or a recreate.
func (r *run) openReplaced(ctx context.Context) (*matched, error) {
	m, err := r.open(ctx, true)
	if m == nil && err == nil {
		err = r.checkFinished(ctx)
	}
	return m, err
}

// checkFinished refuses to skip the step while an earlier run's intent record holds one of its objects.
func (r *run) checkFinished(ctx context.Context) error {
	if r.Mode != Run {
		return nil
	}
	// A step outside --object-namespace has no right to the records, and has left none.
	if err := state.CheckFinished(ctx, r.cluster().Env.Client, r.cluster().Home, r.Match.Kind); !kube.IsForbidden(err) {
		return err
	}
	return nil
}

// replacer prepares a move or a recreate, and counts the objects that it finishes for an earlier run.
func (r *run) replacer(ctx context.Context, m *matched, how store.Replacement) (store.Replace, error) {
	how.Selects = func(ctx context.Context, obj object.Object) (bool, error) { return r.selects(ctx, m, obj) }
	replace, resumed, err := m.Replacer(ctx, how)
	r.tally.Changed.Add(int64(resumed))
	if r.Move != nil { // A recreated object is matched again by the walk.
		r.tally.Matched.Add(int64(resumed))
	}
	if r.onCluster() {
		replace = inTurn(m, replace)
	}
	return replace, err
}

// inTurn replaces an object that is owned by another of its kind only while nothing else is replaced.
// Its replacement could otherwise name an owner that has just gone, and be collected.
func inTurn(m *matched, replace store.Replace) store.Replace {
	var turn sync.RWMutex
	return func(ctx context.Context, item kube.Item, next object.Object) error {
		if !slices.ContainsFunc(item.Owners(), func(owner object.Object) bool { return owner.GroupKind() == item.GroupKind() }) {
			turn.RLock()
			defer turn.RUnlock()
			return replace(ctx, item, next)
		}
		turn.Lock()
		defer turn.Unlock()
		if now, err := m.Get(ctx, item.Namespace(), item.Name()); err != nil || now.ResourceVersion() != item.ResourceVersion() {
			return cmp.Or(err, kube.ErrConflict)
		}
		return replace(ctx, item, next)
	}
}

func (r *run) editReplacement(ctx context.Context, obj object.Object) (object.Object, error) {
	if r.Edit == nil {
		return obj, nil
	}
	where := r.Match.Where
	if r.Move != nil { // A moved object is not matched again.
		where = nil
	}
	next, err := r.Edit.Settled(ctx, r.jq, where, obj)
	if err == nil && next.APIVersion() != obj.APIVersion() {
		err = fault.Refusedf("the edit of a %s cannot change .apiVersion", r.Verb)
	}
	return next, err
}

// checkReplaceable refuses an object that must not be deleted, even for a moment.
func (r *run) checkReplaceable(obj object.Object) error {
	switch kind := obj.GroupKind(); {
	case obj.Terminating():
		return fault.Refusedf("it is being deleted, and a copy would bring it back. Let it finish, then run again")
	case !r.onCluster():
	case kind == namespaceKind || kind == kube.CRDs.GroupKind():
		return fault.Refusedf("deleting it would delete everything in it. Use an edit")
	case kind.Group == "" && (kind.Kind == "PersistentVolumeClaim" || kind.Kind == "PersistentVolume") && !r.Unverified:
		return fault.Refusedf("deleting it can delete the volume's data. Set the volume's reclaim policy to Retain, then add `unverified: true`")
	}
	return nil
}
