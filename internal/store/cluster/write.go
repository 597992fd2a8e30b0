package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// Write implements store.Collection.
func (c *Collection) Write(ctx context.Context, req store.Request) (kube.Item, error) {
	depth := write.AsNeeded
	if req.DryRun {
		depth = write.DryRun
	}
	p, err := c.Predict(ctx, req, depth)
	if err != nil || req.DryRun {
		return kube.Item{}, err
	}
	written, err := p.Commit(ctx)
	if err != nil || len(req.Hidden.Leaves) == 0 {
		return written, err
	}
	return written, c.checkHidden(ctx, req.Hidden, written)
}

func (c *Collection) checkHidden(ctx context.Context, hidden store.Hidden, written kube.Item) error {
	w, err := c.Writer()
	if err != nil {
		return err
	}
	version := object.Version(hidden.APIVersion)
	view, err := c.Env().Client.Get(ctx, kube.ResourceOf(w.CRD, version), written.Namespace(), written.Name())
	if err != nil || !kube.SameRevision(view, written) {
		return err
	}
	return hidden.Check(view.Object, w.CRD.Schema(version), c.Query.Ignore)
}

// Predict is the Writer's, and also refuses an edit that does not settle on what the server would store.
func (c *Collection) Predict(ctx context.Context, req store.Request, depth write.Depth) (p *write.Prediction, err error) {
	w := write.ForDeletes(c.store.Writes, c.resource)
	if req.After != nil {
		if w, err = c.Writer(); err != nil {
			return &write.Prediction{}, err
		}
	}
	p, err = w.Predict(ctx, req.Request, depth)
	if err != nil || req.Reapply == nil || c.Query.Unverified || !p.Amended() {
		return p, err
	}
	const unsettled = "the edit does not settle on its result as the server stores it, with defaults and what admission adds"
	again, err := req.Reapply(ctx, p.Expected)
	if fault.OneObject(err) {
		return p, fmt.Errorf("%s: %w", unsettled, err)
	}
	if err != nil {
		return p, err
	}
	if places := p.WouldChange(again); len(places) > 0 {
		return p, fault.Refusedf("%s: a resumed run would change %s again. "+
			"Write the defaults out, or leave migrated objects alone with where", unsettled, compare.Paths(places))
	}
	return p, nil
}

// Admit implements store.Collection.
func (c *Collection) Admit(obj, _ object.Object) (object.Object, error) {
	if !c.resource.Namespaced {
		obj = obj.Without(object.Keys("metadata", "namespace"))
	}
	switch only := c.store.Scope.Only; {
	case c.resource.Namespaced && obj.Namespace() == "":
		return nil, store.ErrNoNamespace
	case len(only) > 0 && !slices.Contains(only, obj.Namespace()):
		return nil, fault.Refusedf("it would be outside --object-namespace. Add its namespace, or run over the whole cluster")
	case c.resource.HasStatus && len(obj.Map("status")) > 0:
		return nil, fault.Refusedf("the server ignores status in a create. Set it in an edit step that follows")
	}
	return obj.FoldStringData(), nil
}
