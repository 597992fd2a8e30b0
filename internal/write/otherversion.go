package write

import (
	"context"
	"fmt"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// checkDetour proves a write at a version that is not the storage version. Such a write drops the stored fields
// that its version lacks, and neither a dry-run nor the answer shows it.
func (w *Writer) checkDetour(ctx context.Context, base kube.Item, after object.Object) error {
	storage, version := w.def.Storage(), w.Resource.Version()
	var lost []object.Leaf
	if w.def.HasWebhook() {
		var err error
		if lost, err = w.lostByWebhook(ctx, base); err != nil {
			return err
		}
	} else {
		stored, err := w.whole(ctx, base)
		if err != nil {
			return err
		}
		lost = w.rules.Lost(stored, w.def.Schema(storage).Default(base.Object))
		if pruned := w.rules.Lost(after, w.def.Schema(storage).Prune(after)); len(pruned) > 0 {
			return fault.Refusedf("the storage version %s lacks %s, so a write would drop it. Move the value in an edit that sets .apiVersion, or `ignore` it",
				storage, compare.Paths(pruned))
		}
	}
	if len(lost) > 0 {
		return fault.Refusedf("a write at %s would drop %s, which is stored. Write this step for %s", version, compare.Paths(lost), w.def.APIVersion(storage))
	}
	return nil
}

// viewAt reads the same revision of an object at another version. It fails with kube.ErrConflict if that has passed.
func (w *Writer) viewAt(ctx context.Context, version string, base kube.Item) (kube.Item, error) {
	view, err := w.env.Client.Get(ctx, kube.ResourceOf(w.def, version), base.Namespace(), base.Name())
	if err == nil && !kube.SameRevision(view, base) {
		return kube.Item{}, kube.ErrConflict
	}
	return view, err
}

// whole joins the views of an object at every version in which it may be stored. With no webhook they are
// one document, pruned by different schemas.
func (w *Writer) whole(ctx context.Context, base kube.Item) (object.Object, error) {
	joined := base.Object
	for _, version := range w.def.Status.StoredVersions {
		if version == w.Resource.Version() || len(dropped(w.def, version, w.Resource.Version(), w.safety)) == 0 {
			continue
		}
		if !w.def.Serves(version) {
			why := fmt.Sprintf("it may be stored in %s, which is not served and has fields that %s lacks", version, w.Resource.Version())
			if err := w.env.unverifiable(w.safety, base.String(), why, "serve "+version+" again"); err != nil {
				return nil, err
			}
			continue
		}
		view, err := w.viewAt(ctx, version, base)
		if err != nil {
			return nil, err
		}
		joined = joined.Union(view.Object)
	}
	return joined, nil
}

// lostByWebhook lists what the storage version holds that does not survive the way through this one.
func (w *Writer) lostByWebhook(ctx context.Context, base kube.Item) ([]object.Leaf, error) {
	storage := w.def.Storage()
	doubt := func(why string) error {
		return w.env.unverifiable(w.safety, base.String(),
			fmt.Sprintf("a write at %s may drop what only the storage version holds, and %s", w.Resource.Version(), why),
			"write this step for the storage version")
	}
	if !w.def.Serves(storage) {
		return nil, doubt("that version is not served")
	}
	read := func() (kube.Item, error) {
		if w.gate != nil {
			return w.gate.prove(ctx, base.Namespace(), base.Name(), nil)
		}
		return w.env.Client.Get(ctx, kube.ResourceOf(w.def, storage), base.Namespace(), base.Name())
	}
	stored, err := read()
	if err != nil {
		return nil, err
	}
	if !kube.SameRevision(stored, base) {
		return nil, kube.ErrConflict
	}
	rules := compare.Tolerance{Ignore: w.safety.Ignore, Schema: w.def.Schema(storage)}
	if len(rules.Lost(stored.Object, base.Object)) == 0 {
		return nil, nil
	}
	hook, err := w.hook()
	var converted []object.Object
	if err == nil {
		converted, err = hook.Convert(ctx, []object.Object{base.Object}, w.def.APIVersion(storage))
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, doubt("the webhook cannot be asked directly: " + err.Error())
	}
	// A default comes back by itself.
	return rules.Lost(stored.Object, rules.Schema.Default(converted[0])), nil
}
