package write

import (
	"context"

	"github.com/upgrade/upgrade/internal/kube"
)

// sendDelete deletes an object if it still has the uid of Base, and its resourceVersion if Base has one.
func (w *Writer) sendDelete(ctx context.Context, p *Prediction, dryRun bool) (kube.Item, error) {
	err := w.env.Client.Delete(ctx, w.Resource, p.Base.Object, p.Propagation, dryRun)
	return kube.Item{}, w.env.Client.Explain(ctx, w.Resource, p.Base.Object, err)
}
