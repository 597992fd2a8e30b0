package gate

import (
	"cmp"
	"context"

	"github.com/upgrade/upgrade/internal/conversion/roundtrip"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Bypass deals with a server whose copy of a proven object differs from it. If the watch cache is the cause, it returns
// the fresh view, and the version at which a write stores that. Otherwise it fails, with ErrConflict if a new try may pass.
func (g *Gate) Bypass(ctx context.Context, base kube.Item, dryRun bool) (fresh kube.Item, via kube.Resource, err error) {
	g.staleCache.Store(true)
	if fresh, err = g.Get(ctx, base.Namespace(), base.Name()); err != nil {
		return fresh, via, err
	}
	if !kube.SameRevision(fresh, base) {
		return fresh, via, kube.ErrConflict
	}
	// A dry-run converts afresh, so the cache is not what it met.
	if err := g.checkSteady(ctx, fresh, "another copy"); err != nil || dryRun {
		return fresh, via, cmp.Or(err, kube.ErrConflict)
	}
	if stale, err := roundtrip.Stale(ctx, g.env.Client, g.storage, fresh.Object); stale == nil {
		return fresh, via, cmp.Or(err, kube.ErrConflict)
	}
	// Two views of one revision differ, so the object is not stored at the storage version. With a single old
	// version it is stored in that one, whose cache holds the truth: a write there converts afresh.
	if len(g.served) != 1 || len(g.unserved) > 0 {
		return fresh, via, StaleCacheError(g.storage)
	}
	return fresh, kube.ResourceOf(g.def, g.served[0]), nil
}

// StaleCacheError is for a watch cache that holds another conversion than the webhook gives now.
func StaleCacheError(r kube.Resource) error {
	return fault.Fatalf("the API server's cache holds an outdated conversion of it, which a write would store. "+
		"Change anything in the spec of CRD %s (a description will do) or restart the API server, then run again", r.GroupResource())
}
