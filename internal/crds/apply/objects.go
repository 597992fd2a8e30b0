package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/kube"
	helmreleases "github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/pkg/report"
)

// This file has the stages that work on objects.

// converts returns once the webhook converts an object between all served versions. With false and no error, it does not,
// and the stage is to be left out.
func (a *Applier) converts(ctx context.Context, r *route, s stage) (bool, error) {
	if !r.now.HasWebhook() || !r.hasObjects {
		return true, nil
	}
	mayWait := s.isOptional && !a.IsReleased
	err := ready.Converts(ctx, a.clientFor(r.now, !mayWait), r.now)
	if err == nil || !isOutage(ctx, err) && !kube.IsConversionRefused(err) {
		return err == nil, err
	}
	if a.down[r.now.Webhook()] = true; !mayWait {
		return false, fmt.Errorf("%w\nIf the release's webhook does not run yet, first run this with --phase pre, then upgrade the operator", err)
	}
	a.note(report.Warning, "webhook-awaited", r, fault.Advice{
		What: fmt.Sprintf("its conversion webhook (%s) does not convert to %s yet, so nothing shows that it loses nothing", r.now.Webhook(), r.wanted.Storage()),
		Why:  "Until it does, requests for its objects may fail", Fix: "upgrade the operator, then run this command again"})
	r.stages = slices.DeleteFunc(r.stages, func(later stage) bool { return later.isOptional && later.action != s.action })
	return false, nil
}

// prove holds each object's view at the old versions against that at the storage version to come.
func (a *Applier) prove(ctx context.Context, r *route, s stage) (_ report.State, changed int, err error) {
	if converts, err := a.converts(ctx, r, s); !converts {
		return report.Skipped, 0, err
	}
	if g := gate.New(a.Env, storing(r.now, s.def.Storage()), s.versions, a.Safety); g != nil {
		err = g.Check(ctx, kube.Query{}, func(kube.Item) bool { return false }, nil)
	}
	return report.Applied, 0, err
}

// backUpIgnored saves the objects that lose a value to the wanted schema of their own version, as --ignore allows.
// No write of ours takes that away, so nothing else would save them.
func (a *Applier) backUpIgnored(ctx context.Context, r *route) error {
	if a.Backup == nil || len(a.Safety.Ignore) == 0 || r.now == nil || !r.hasObjects || r.isDown || len(r.stages) == 0 || !r.wanted.Lists(r.now.Readable()) {
		return nil
	}
	version := r.now.Readable()
	return kube.Each(ctx, a.Env.Client, kube.Query{Resource: kube.ResourceOf(r.now, version)}, func(item kube.Item) error {
		if pruned := r.wanted.Schema(version).Prune(item.Object); !object.Equal(pruned, item.Object) {
			return a.Backup(object.Mutation{Before: item.Object, After: pruned})
		}
		return nil
	})
}

func targetOf(def *crd.Definition, retiring []string) storageversion.Target {
	return storageversion.Target{Resource: kube.ResourceOf(def, def.Storage()), Def: def, Retiring: retiring}
}

// settle waits once, for as long as the CRD that changed last needs it. A kind with no objects needs no wait.
func (a *Applier) settle(ctx context.Context, routes []*route) (err error) {
	client := a.Env.Client
	var until time.Time
	for _, r := range routes {
		if r.now, err = client.RereadCRD(ctx, r.now); err != nil {
			return err
		}
		if !r.hasObjects {
			first, err := kube.First(ctx, client, kube.Query{Resource: kube.ResourceOf(r.now, r.now.Storage()), MetadataOnly: true})
			if r.hasObjects = first.Exists(); err != nil {
				return err
			}
		}
		isSkipped := r.stages[0].isOptional && !a.IsReleased && r.now.HasWebhook() && a.down[r.now.Webhook()]
		if at := targetOf(r.now, nil).SettleTime(ctx, client, a.Settle); r.hasObjects && len(r.now.OldStored()) > 0 && !isSkipped && at.After(until) {
			until = at
		}
	}
	return storageversion.AwaitSettled(ctx, client, until)
}

func (a *Applier) rewrite(ctx context.Context, r *route, s stage) (_ report.State, changed int, err error) {
	if s.action == rewrite {
		if converts, err := a.converts(ctx, r, s); !converts {
			return report.Skipped, 0, err
		}
	}
	if r.now, err = a.Env.Client.RereadCRD(ctx, r.now); err != nil {
		return report.Failed, 0, err
	}
	result, err := a.Storage(ctx, targetOf(r.now, s.versions))
	if fault.ExitCode(err) != fault.ExitRefused || result.Changed > 0 || s.action != rewrite || r.switchedFrom == nil || !r.now.HasWebhook() {
		return report.Applied, result.Changed, err
	}
	// Everyone else's writes would store what this one has refused to.
	before := r.switchedFrom.Storage()
	if failure := a.write(ctx, r, storing(r.now, before), false); failure != nil {
		return report.Failed, 0, fault.Join(err, failure)
	}
	return report.Failed, 0, fmt.Errorf("%w\nThe CRD stores %s again", err, before)
}

func (a *Applier) mappings(routes []*route) (mappings []helmreleases.Mapping) {
	for _, r := range routes {
		isRetired := func(version string) bool { return version != r.now.Storage() && !r.wanted.Serves(version) }
		mappings = append(mappings, helmreleases.ToStorageVersion(a.Env, r.now, isRetired, a.Safety))
	}
	return mappings
}
