package write

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

func (w *Writer) predictTouch(ctx context.Context, p *Prediction, depth Depth) error {
	switch {
	case depth == DryRun, depth == AsNeeded && w.dryRunEach.Load():
		return w.dryRunUpdate(ctx, p)
	case depth == AsNeeded:
		return w.sample(ctx, p, w.dryRunUpdate)
	}
	return nil
}

// sendTouch stores an object again with no change, through a request that cannot erase managedFields: an apply fails
// where a patch would erase them.
func (w *Writer) sendTouch(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	via := *cmp.Or(p.via, &w.Resource)
	if !dryRun { // Its answer must be seen, also after a signal.
		var cancel context.CancelFunc
		ctx, cancel = Outlast(ctx)
		defer cancel()
	}
	// The uid keeps an apply from creating the object if it has been deleted.
	metadata := map[string]any{"name": p.Base.Name(), "uid": p.Base.UID(), "resourceVersion": p.Base.ResourceVersion()}
	kind, patch := types.ApplyPatchType, object.JSON(object.Object{"apiVersion": via.APIVersion, "kind": via.Kind, "metadata": metadata})
	if len(p.Base.ManagedFields()) == 0 { // An apply would start tracking managers, and a patch has none to erase.
		kind, patch = types.JSONPatchType, jsonPatch(p.Base, nil, false)
	}
	written, err := w.env.Client.Patch(ctx, via, p.Base.Object, kind, patch, kube.Write{DryRun: dryRun, Status: p.via == nil})
	return written, w.env.Client.Explain(ctx, via, p.Base.Object, err)
}

// verifyTouch compares what was stored with Base, since an apply cannot test that beforehand.
func (w *Writer) verifyTouch(ctx context.Context, p *Prediction, written kube.Item) (kube.Item, error) {
	if p.via != nil {
		reading, cancel := Outlast(ctx)
		defer cancel()
		stored, err := w.env.Client.Get(reading, w.Resource, p.Base.Namespace(), p.Base.Name())
		if err != nil || !kube.SameRevision(stored, written) {
			return stored, err
		}
		written = stored
	}
	found := p.differences(written.Object)
	if lost := slices.Concat(found.Dropped, found.Overwritten); len(lost) > 0 {
		return written, w.putBack(ctx, p.Base.Object, written, "storing it again dropped "+compare.Paths(lost))
	}
	return written, nil
}
