package replace

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/kube"
)

// adoptChildren first makes the copy whole, and sees that the write which completes it would pass.
func (r *replacement) adoptChildren(ctx context.Context) error {
	if err := r.checkWhole(ctx); err != nil {
		return err
	}
	if err := r.copyStatus(ctx); err != nil {
		return err
	}
	if err := r.restoreManagers(ctx, true); err != nil {
		return err
	}
	// A child that is given to a copy which has gone is collected. For the first, that dry-run has shown the copy to be there.
	if r.managersPassed == "" {
		if err := r.checkCopy(ctx); err != nil {
			return err
		}
	}
	return r.Reparent(ctx, Handover{Original: r.Original, From: r.Original, To: r.asOwner(),
		Between: func() error { return r.checkCopy(ctx) },
		Handed: func(before, _ kube.Item) {
			if !before.Terminating() {
				r.handed = append(r.handed, before.String())
			}
		}})
}

func (r *replacement) takeChildrenBack(ctx context.Context) error {
	err := r.Reparent(ctx, Handover{Original: r.Original, From: r.asOwner(), To: r.Original,
		Handed: func(_, after kube.Item) {
			r.handed = slices.DeleteFunc(r.handed, func(name string) bool { return name == after.String() && !after.Terminating() })
		}})
	if err == nil {
		r.reportLostChildren()
	}
	return err
}

// reportLostChildren names those that the copy had when it went, or that went before they could be taken back.
func (r *replacement) reportLostChildren() {
	for _, child := range r.handed {
		r.Findings.Error("child-collected", child, "", "it belonged to the copy of "+r.Original.String()+", and is deleted along with that or has lost its owner. "+
			"If no operator makes it again, `upgrade restore` takes it from the file of --backup")
	}
	r.handed = nil
}
