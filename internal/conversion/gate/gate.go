package gate

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/roundtrip"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/kube"
)

// Gate is the Reader that proves that storing an object at the storage version loses nothing.
//
// A read at the version in which an object is stored calls no webhook, and so shows the truth. The gate compares
// the view at each old version with the view at the storage version, and pins the latter. Only a pinned view
// is written, under a patch that tests for it, so a webhook that changes its answer cannot slip one in.
type Gate struct {
	env      *Env
	def      *crd.Definition
	safety   Safety
	storage  kube.Resource
	direct   *Direct
	accepted verdict.Accepted
	// served and unserved are the old versions from which something could be lost.
	served, unserved []string
	// pruned holds, for each of those, what its schema has room for and the storage version's has not.
	pruned map[string][]object.Path

	mu sync.Mutex
	// pins holds the hashes of proven views, which include uid and resourceVersion. The value says that the view
	// was read afresh; a list may come from the watch cache, as converted by an earlier webhook.
	pins map[[16]byte]bool
	// steady counts the conversions that gave the same answer again, for each reason and for each busy object.
	steady map[string]int
	// renames holds, for each old version, the user's and those that probes have shown. asked has the fields that were probed.
	renames map[string][]object.Rename
	asked   map[string]bool

	checked    atomic.Int64
	staleCache atomic.Bool
}

// New returns nil where nothing can be lost from any of the old versions.
func New(env *Env, def *crd.Definition, old []string, safety Safety) *Gate {
	g := &Gate{env: env, def: def, safety: safety, storage: kube.ResourceOf(def, def.Storage()), pins: map[[16]byte]bool{}, steady: map[string]int{}}
	g.direct, g.accepted = NewDirect(env, def, safety), env.Accepted(safety)
	g.pruned, g.renames, g.asked = map[string][]object.Path{}, map[string][]object.Rename{}, map[string]bool{}
	for _, version := range old {
		g.renames[version] = safety.Renamed
		g.pruned[version] = Pruned(def, version, def.Storage(), safety.Ignore)
		switch {
		case !def.HasWebhook() && len(g.pruned[version]) == 0:
		case def.Serves(version):
			g.served = append(g.served, version)
		default:
			g.unserved = append(g.unserved, version)
		}
	}
	if len(g.served)+len(g.unserved) == 0 {
		return nil
	}
	return g
}

// Pruned lists what one schema can hold that another cannot, but for what the user lets go.
func Pruned(def *crd.Definition, from, to string, ignore []object.Path) []object.Path {
	return slices.DeleteFunc(def.Schema(from).Dropped(def.Schema(to)), func(path object.Path) bool { return path.Under(ignore) })
}

func (g *Gate) tolerance(version string) compare.Tolerance {
	g.mu.Lock()
	defer g.mu.Unlock()
	return compare.Tolerance{Ignore: g.safety.LetGo(), Renamed: g.renames[version], Schema: g.def.Schema(version)}
}

func pinOf(item kube.Item) [16]byte {
	sum := sha256.Sum256(item.Raw)
	return [16]byte(sum[:16])
}

func (g *Gate) pin(item kube.Item, fresh bool) {
	key := pinOf(item)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pins[key] = g.pins[key] || fresh
}

func (g *Gate) pinned(item kube.Item) bool {
	key := pinOf(item)
	g.mu.Lock()
	defer g.mu.Unlock()
	fresh, ok := g.pins[key]
	return ok && (fresh || !g.staleCache.Load())
}

// Check implements Reader.
func (g *Gate) Check(ctx context.Context, query kube.Query, skip func(kube.Item) bool, each kube.Visit) error {
	query.Resource = g.storage
	if err := g.checkUnserved(ctx, query); err != nil {
		return err
	}
	found := &losses{env: g.env}
	prepare := g.paired(query, skip, func(ctx context.Context, item kube.Item, views map[string]kube.Item) error {
		proven, err := g.check(ctx, item, views)
		if err == nil && proven.Exists() && each != nil {
			err = each(ctx, proven)
		}
		return found.absorb(item.String(), err)
	})
	return found.err(g.walk(ctx, "checking "+g.storage.Plural, query, prepare))
}

// Walk implements Reader.
func (g *Gate) Walk(ctx context.Context, label string, query kube.Query, visit kube.Visit) error {
	return g.walk(ctx, label, query, func(context.Context, kube.Item) (kube.Visit, error) { return visit, nil })
}

// Proven implements Reader.
func (g *Gate) Proven(ctx context.Context, listed kube.Item) (kube.Item, error) {
	if listed.APIVersion() == g.storage.APIVersion && g.pinned(listed) {
		return listed, nil
	}
	return g.Get(ctx, listed.Namespace(), listed.Name())
}

// Get implements Reader.
func (g *Gate) Get(ctx context.Context, namespace, name string) (kube.Item, error) {
	return g.prove(ctx, namespace, name, nil)
}

// check proves a listed object from its listed old views where they suffice, with no request to the API server.
// A sample is read afresh all the same, which shows a faulty webhook, or replica, behind a sound cache.
func (g *Gate) check(ctx context.Context, listed kube.Item, views map[string]kube.Item) (kube.Item, error) {
	const firstSampled, sampleEvery = 32, 50
	count := g.checked.Add(1)
	sampled := g.def.HasWebhook() && (count <= firstSampled || count%sampleEvery == 0 || g.staleCache.Load() || len(g.unserved) > 0)
	atStorage := listed.APIVersion() == g.storage.APIVersion
	proven := atStorage && !sampled
	for _, version := range g.served {
		if proven = proven && kube.SameRevision(views[version], listed); proven {
			found, err := g.judge(ctx, version, views[version], listed, false)
			if err != nil {
				return kube.Item{}, err
			}
			proven = found.whole && len(found.refused) == 0
		}
	}
	if proven {
		if err := g.ownedButAbsent(listed.Object); err != nil {
			return kube.Item{}, err
		}
		g.pin(listed, !g.def.HasWebhook())
		return listed, nil
	}
	fresh, err := g.prove(ctx, listed.Namespace(), listed.Name(), views)
	if err == nil && atStorage && roundtrip.Differs(fresh.Object, listed.Object) {
		g.staleCache.Store(true)
	}
	return fresh, err
}

// prove reads an object afresh, proves it and pins it. views may hold old views that are already at hand.
func (g *Gate) prove(ctx context.Context, namespace, name string, views map[string]kube.Item) (kube.Item, error) {
	read := func() (kube.Item, error) { return g.env.Client.Get(ctx, g.storage, namespace, name) }
	first, err := read()
	if err != nil || !first.Exists() || g.pinned(first) {
		return first, err
	}
	var proven kube.Item
	err = kube.RetryOnConflict(ctx, first, read, func(converted kube.Item) error {
		for _, version := range g.served {
			if err := g.proveFrom(ctx, version, views[version], converted); err != nil {
				return err
			}
		}
		if err := g.ownedButAbsent(converted.Object); err != nil {
			return err
		}
		g.pin(converted, true)
		proven = converted
		return nil
	})
	return proven, err
}

func (g *Gate) proveFrom(ctx context.Context, version string, old, converted kube.Item) error {
	listed := kube.SameRevision(old, converted)
	if !listed {
		var err error
		if old, err = g.env.Client.GetRevision(ctx, kube.ResourceOf(g.def, version), converted); err != nil {
			return err
		}
	}
	found, err := g.judge(ctx, version, old, converted, true)
	switch {
	case err != nil:
		return err
	case len(found.refused) == 0 && found.byDryRun != nil:
		return g.checkSteady(ctx, converted, shapeOf(old, converted, found.byDryRun))
	case len(found.refused) == 0:
		return nil
	case listed && g.def.HasWebhook():
		// The listed view may be an old webhook's work. The loss stands unless a fresh one differs from it.
		fresh, err := g.env.Client.Get(ctx, kube.ResourceOf(g.def, version), converted.Namespace(), converted.Name())
		if err != nil {
			return err
		}
		if !object.Equal(fresh.Object, old.Object) {
			return g.proveFrom(ctx, version, kube.Item{}, converted)
		}
	}
	return g.lossError(converted.Object, found.refused)
}
