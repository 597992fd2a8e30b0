package step

import (
	"context"
	"errors"
	"fmt"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

func (r *run) wait(ctx context.Context) error {
	m, err := r.open(ctx, false)
	if m == nil {
		return err
	}
	m.mayBeGone = r.Wait.Gone
	var gone *store.Selection
	if r.Wait.Gone {
		selection := r.selection(m, "", &fault.Tally{})
		gone = &selection
	}
	return r.Cluster.Await(ctx, r.Position, gone, func() error { return r.poll(ctx, m) })
}

// poll looks at every object once. It asks for another try at the first that is not there yet.
func (r *run) poll(ctx context.Context, m *matched) error {
	r.jq.Reader = newReader(r) // What lookup finds may be the very thing that is awaited.
	var tally fault.Tally
	err := store.Each(ctx, r.selection(m, "", &tally), func(ctx context.Context, item kube.Item) error {
		why, err := r.awaited(ctx, item.Object)
		if err == nil && why != "" {
			return kube.NotYet(errors.New(why))
		}
		return err
	})
	if err == nil {
		err = r.checkNamed(ctx, m, &tally)
	}
	r.tally.Matched.Store(tally.Matched.Load())
	r.tally.Failed.Store(tally.Failed.Load())
	if errors.Is(err, errNoSuchObject) {
		return kube.NotYet(fmt.Errorf("%s %w", object.Name(r.Match.Kind, r.Match.Namespace, r.Match.Name), errNoSuchObject))
	}
	// A CRD goes right after its last object.
	if r.Wait.Gone && kube.IsListError(err) && kube.IsNotFound(err) {
		if _, err := r.Store.Open(ctx, m.query); errors.Is(err, store.ErrAbsent) {
			return nil
		}
		return kube.NotYet(err)
	}
	if refused := tally.Err(); refused != nil {
		return refused
	}
	return err
}

// awaited says what is still missing of an object, or nothing.
func (r *run) awaited(ctx context.Context, obj object.Object) (string, error) {
	switch {
	case r.Wait.Gone && obj.Terminating():
		return fmt.Sprintf("it is still being deleted, with finalizers %v", obj.List("metadata", "finalizers")), nil
	case r.Wait.Gone:
		return "it still exists", nil
	case r.Wait.Ready:
		if isReady, why, err := kube.Ready(obj); err != nil || !isReady {
			return "it is not ready: " + why, err
		}
	default:
		if holds, err := r.Wait.Until.Test(ctx, r.jq, obj); err != nil || !holds {
			return "`until` does not hold yet", err
		}
	}
	return "", nil
}
