package storageversion

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// rewriter stores each object of one target again.
type rewriter struct {
	Target
	env    *write.Env
	opts   Options
	writer *write.Writer
	// all is false where only managedFields are outdated.
	all bool
	// checkpoint is a resourceVersion after which every write stored the storage version, or 0.
	checkpoint uint64
	anyDead    atomic.Bool
}

func (t Target) rewrite(ctx context.Context, env *write.Env, opts Options, tally *fault.Tally) error {
	r := &rewriter{Target: t, env: env, opts: opts, all: t.rewritesAll(opts)}
	var err error
	if r.writer, err = write.OpenDefined(ctx, env, t.Resource, t.Def, t.gatedVersions(opts), opts.Safety); err != nil {
		return err
	}
	r.checkpoint = r.readCheckpoint()
	settledAt := t.settleTime(env.Client, opts)

	var inspect kube.Visit
	if r.writer.Gated() || r.writer.Mutated() && !opts.ViaStatus || opts.Strict {
		inspect = r.inspect
	}
	if err := r.writer.Gate(ctx, kube.Query{}, r.isDone, inspect); err != nil {
		return err
	}
	if opts.Strict && r.anyDead.Load() {
		return fault.Refusedf("managedFields of %s own paths that %s lacks, and --strict is set. Nothing was written. Map them with `renamed`", t, t.Resource.Version())
	}
	if env.Mode == write.Write && r.all && t.Def != nil {
		if err := t.settle(ctx, env.Client, settledAt); err != nil {
			return err
		}
		if err := r.saveCheckpoint(ctx); err != nil {
			return err
		}
	}
	if opts.Plan != nil && r.all {
		created := int64(opts.Plan.Created(t.Resource.GroupKind()))
		tally.Matched.Add(created)
		tally.Changed.Add(created)
	}
	return r.writer.Walk(ctx, "rewriting "+t.Resource.Plural, kube.Query{}, func(ctx context.Context, item kube.Item) error {
		return tally.Absorb(item.String(), r.visit(ctx, item, tally))
	})
}

// isDone reports an object that needs no write.
func (r *rewriter) isDone(item kube.Item) bool {
	if r.all {
		// Kubernetes guarantees that the resourceVersions of one resource compare as numbers, if they are numbers.
		version, err := strconv.ParseUint(item.ResourceVersion(), 10, 64)
		if r.checkpoint == 0 || err != nil || version <= r.checkpoint {
			return false
		}
	} else if r.opts.Plan != nil && r.opts.Plan.Retired(r.String()) {
		return true
	}
	return !r.needsRelabel(item.Object, r.opts)
}

// inspect adds to the gate what is known only of the write itself.
func (r *rewriter) inspect(ctx context.Context, item kube.Item) error {
	after, err := r.relabelled(item.Object)
	if err != nil || r.opts.ViaStatus {
		return err
	}
	return r.writer.Rehearse(ctx, item, after)
}

func (r *rewriter) relabelled(obj object.Object) (object.Object, error) {
	after, dead, err := r.relabel(obj, r.opts)
	for _, path := range dead {
		if !path.Under(r.opts.Ignore) {
			r.anyDead.Store(true)
			r.env.Findings.Warn("unmapped-owned-path", r.String(), path.String(), fmt.Sprintf(
				"a manager owns this path, which %s lacks, so nobody will own the field that took its place. "+
					"If conversion moves its value, say where: upgrade storage %s --renamed '%s=NEW'", r.Resource.Version(), r, path))
		}
	}
	return after, err
}

func (r *rewriter) visit(ctx context.Context, listed kube.Item, tally *fault.Tally) error {
	if r.opts.Plan != nil {
		if planned, written := r.opts.Plan.Lookup(listed.Key()); written {
			if planned != nil {
				tally.Matched.Add(1)
				if !r.isDone(kube.Item{Object: planned}) {
					tally.Changed.Add(1)
				}
			}
			return nil
		}
	}
	tally.Matched.Add(1)
	if r.isDone(listed) {
		return nil
	}
	item, err := r.writer.Proven(ctx, listed)
	if err != nil || !item.Exists() {
		return err
	}
	reread := func() (kube.Item, error) { return r.writer.Get(ctx, listed.Namespace(), listed.Name()) }
	return kube.RetryOnConflict(ctx, item, reread, func(item kube.Item) error {
		err := r.write(ctx, item)
		if err == nil {
			tally.Changed.Add(1)
		}
		return err
	})
}

func (r *rewriter) write(ctx context.Context, item kube.Item) error {
	if !r.opts.ViaStatus {
		after, err := r.relabelled(item.Object)
		if err == nil {
			_, err = r.writer.Update(ctx, item, after)
		}
		return err
	}
	item, err := r.writer.Touch(ctx, item)
	if err != nil || !r.needsRelabel(item.Object, r.opts) {
		return err
	}
	// Only the main resource can relabel. The object is stored safely by now, so a denial need not block the trim.
	after, err := r.relabelled(item.Object)
	if err == nil {
		_, err = r.writer.Update(ctx, item, after)
	}
	if kube.IsDenied(err) || kube.Says(err, " is invalid: ") && !errors.Is(err, kube.ErrConflict) && !errors.Is(err, kube.ErrGone) {
		r.env.Findings.Warn("stale-managed-fields", item.String(), "", "it is stored at "+r.Resource.Version()+", but the write that relabels "+
			"its managedFields was refused. Keep the old version in the CRD until a run without `via: status` succeeds")
		return nil
	}
	return err
}

// The checkpoint is "uid generation resourceVersion". It holds only while the CRD stays as it was.
func (r *rewriter) checkpointPrefix() string {
	return fmt.Sprintf("%s %d ", r.Def.UID, r.Def.Generation)
}

func (r *rewriter) readCheckpoint() uint64 {
	if r.opts.Checkpoints == nil || r.Def == nil {
		return 0
	}
	text, ok := strings.CutPrefix(r.opts.Checkpoints.Checkpoint(r.String()), r.checkpointPrefix())
	version, err := strconv.ParseUint(text, 10, 64)
	if !ok || err != nil {
		return 0
	}
	return version
}

func (r *rewriter) saveCheckpoint(ctx context.Context) error {
	if r.opts.Checkpoints == nil || r.checkpoint != 0 {
		return nil
	}
	pager := kube.NewPager(r.env.Client, kube.Query{Resource: r.Resource, MetadataOnly: true})
	page, err := pager.Next(ctx)
	if fault.OneObject(err) || err == nil && len(page) == 0 {
		return nil // The walk deals with a list that fails, and with no object there is nothing to resume.
	}
	if err == nil {
		err = r.env.Announce(ctx, nil, nil)
	}
	if err != nil {
		return err
	}
	return r.opts.Checkpoints.SaveCheckpoint(ctx, r.String(), r.checkpointPrefix()+pager.ResourceVersion())
}
