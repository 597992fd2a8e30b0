package write

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// Delete really deletes an object, if it still has the uid and the resourceVersion that it was read with.
func (w *Writer) Delete(ctx context.Context, obj object.Object, propagation metav1.DeletionPropagation) error {
	if err := w.env.Announce(ctx, obj, nil); err != nil {
		return err
	}
	return w.env.failed(obj, w.env.Client.Explain(ctx, w.Resource, obj, w.env.Client.Delete(ctx, w.Resource, obj, propagation, false)))
}

// RehearseDelete finds out whether the server would let an object be deleted.
func (w *Writer) RehearseDelete(ctx context.Context, obj object.Object, propagation metav1.DeletionPropagation) error {
	_, err := w.env.Rehearse(w.safety, obj.String(), func() error {
		return w.env.Client.Explain(ctx, w.Resource, obj, w.env.Client.Delete(ctx, w.Resource, obj, propagation, true))
	})
	return err
}

// Deleter returns a Writer that is good only for deleting, which needs no schema and no proof.
func Deleter(env *Env, r kube.Resource) *Writer { return &Writer{Resource: r, env: env} }
