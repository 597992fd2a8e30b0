package step

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

func (r *run) assert(ctx context.Context) error {
	m, err := r.open(ctx, false)
	if m == nil {
		return err
	}
	return r.each(ctx, m, func(ctx context.Context, item kube.Item) error { return r.checkAssertion(ctx, item.Object) })
}

func (r *run) checkAssertion(ctx context.Context, obj object.Object) error {
	holds, err := r.Assert.That.Test(ctx, r.jq, obj)
	if err == nil && !holds {
		return fault.Refusedf("assertion failed: %s", r.Assert.Message)
	}
	return err
}
