package write

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// sendDelete deletes an object if it still has the uid of Base, and its resourceVersion if Base has one.
func (w *Writer) sendDelete(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	err := w.env.Client.Delete(ctx, w.Resource, p.Base.Object, p.Propagation, dryRun)
	return kube.Item{}, w.env.Client.Explain(ctx, w.Resource, p.Base.Object, err)
}

// viewsOfDeleted returns the object at its storage version, since the version that a step matches may show less.
func (w *Writer) viewsOfDeleted(ctx context.Context, base kube.Item) ([]object.Object, error) {
	if w.Resource.IsBuiltIn() || w.Resource.StorageHash == "" || w.Resource.IsStorage() {
		return []object.Object{base.Object}, nil
	}
	served, err := w.env.Client.DiscoverGroup(ctx, w.Resource.Group())
	for _, r := range served {
		if r.Kind == w.Resource.Kind && r.IsStorage() {
			base, err = w.env.Client.GetRevision(ctx, r, base)
		}
	}
	return []object.Object{base.Object}, err
}
