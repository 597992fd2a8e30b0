package storageversion

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// rewriter stores each object of one target again.
type rewriter struct {
	*owners
	objects store.Collection
	// all is false where only managedFields are outdated.
	all bool
	// checkpoint is a resourceVersion after which every write stored the storage version, or 0.
	checkpoint uint64
}

func (t Target) rewrite(ctx context.Context, c store.Cluster, owners *owners, tally *fault.Tally) (err error) {
	opts := owners.opts
	r := &rewriter{owners: owners, all: t.rewritesAll(opts)}
	query := store.Query{Rewrite: true, Safety: opts.Safety, CRD: t.Def, OldVersions: t.gatedVersions(opts)}
	if r.objects, err = store.OpenServed(ctx, c, t.Resource.APIVersion, t.Resource.Kind, query); err != nil {
		return err
	}
	r.checkpoint = r.readCheckpoint()
	var settledAt time.Time
	if r.all {
		settledAt = t.SettleTime(ctx, r.env.Client, opts.Settle)
	}
	selection := store.Selection{
		Collection: r.objects, Label: "rewriting " + t.Resource.Plural, Tally: tally,
		Filter:  func(listed kube.Item) (matched, wanted bool) { return true, !r.isDone(listed) },
		Preview: r.preview, PreviewAll: opts.Strict,
		Checked: func(ctx context.Context) error { return r.beforeWrites(ctx, settledAt) },
	}
	mutator := store.Mutator{Rewrite: true, Change: r.relabel}
	if opts.ViaStatus {
		mutator.Write = r.writeViaStatus
	}
	return store.Mutate(ctx, selection, mutator)
}

// beforeWrites comes between the gate and the first write.
func (r *rewriter) beforeWrites(ctx context.Context, settledAt time.Time) error {
	if r.opts.Strict && r.warned.Load() {
		return fault.Refusedf("managedFields of %s own paths whose place in %s is not known, and --strict is set. %s. Map them with `renamed`",
			r, r.Resource.Version(), r.env.WrittenSoFar())
	}
	if !r.all || r.Def == nil {
		return nil
	}
	if err := r.settle(ctx, r.env.Client, settledAt); err != nil {
		return err
	}
	return r.saveCheckpoint(ctx)
}

// isDone reports an object that needs no write.
func (r *rewriter) isDone(item kube.Item) bool {
	if r.all {
		// Kubernetes guarantees that the resourceVersions of one resource compare as numbers, if they are numbers.
		version, err := strconv.ParseUint(item.ResourceVersion(), 10, 64)
		if r.checkpoint == 0 || err != nil || version <= r.checkpoint {
			return false
		}
	} else if r.trimmed {
		return true
	}
	return !r.needsRelabel(item.Object, r.opts)
}

func (r *rewriter) preview(ctx context.Context, item kube.Item) (*write.Request, error) {
	after, err := r.relabel(ctx, item.Object)
	if err != nil || r.opts.ViaStatus {
		return nil, err
	}
	return &write.Request{Base: item, After: after, OwnersOnly: true}, nil
}

// writeViaStatus stores an object through its status, and then relabels it, which only the main resource can.
func (r *rewriter) writeViaStatus(ctx context.Context, req store.Request) (kube.Item, error) {
	req.Touch, req.After = true, req.Base.Object
	item, err := r.objects.Write(ctx, req)
	if err != nil || !r.needsRelabel(item.Object, r.opts) {
		return item, err
	}
	req.Touch, req.Base = false, item
	if req.After, err = r.relabel(ctx, item.Object); err == nil {
		_, err = r.objects.Write(ctx, req)
	}
	// The object is stored safely by now, so a denial need not block the trim.
	if kube.IsDenied(err) || kube.Says(err, " is invalid: ") && !errors.Is(err, kube.ErrConflict) && !errors.Is(err, kube.ErrGone) {
		r.env.Findings.Warn("stale-managed-fields", item.String(), "", "it is stored at "+r.Resource.Version()+", but the write that relabels "+
			"its managedFields was refused. Keep the old version in the CRD until a run without `via: status` succeeds")
		return item, nil
	}
	return item, err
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
	if err != nil {
		return err
	}
	return r.opts.Checkpoints.SaveCheckpoint(ctx, r.String(), r.checkpointPrefix()+pager.ResourceVersion())
}
