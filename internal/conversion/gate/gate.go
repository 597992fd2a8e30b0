package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/roundtrip"
	"github.com/upgrade/upgrade/internal/kube"
)

// Gate is the Reader that proves that storing an object at the storage version loses nothing.
//
// A read at the version in which an object is stored calls no webhook, and so shows the truth. The gate compares
// the view at each old version with the view at the storage version, and pins the latter. Only a pinned view
// is written, under a patch that tests for it, so a webhook that changes its answer cannot slip one in.
type Gate struct {
	env     *Env
	def     *crd.Definition
	safety  Safety
	storage kube.Resource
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

	checked    atomic.Int64
	staleCache atomic.Bool
}

// New returns nil where nothing can be lost from any of the old versions.
func New(env *Env, def *crd.Definition, old []string, safety Safety) *Gate {
	g := &Gate{env: env, def: def, safety: safety, storage: kube.ResourceOf(def, def.Storage()), pins: map[[16]byte]bool{}, steady: map[string]int{}}
	g.pruned = map[string][]object.Path{}
	for _, version := range old {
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
	return compare.Tolerance{Ignore: g.safety.LetGo(), Renamed: g.safety.Renamed, Schema: g.def.Schema(version)}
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

// check proves a listed object from its listed old views where they suffice, at the cost of no request.
// A sample is read afresh all the same, which shows a faulty webhook, or replica, behind a sound cache.
func (g *Gate) check(ctx context.Context, listed kube.Item, views map[string]kube.Item) (kube.Item, error) {
	const firstSampled, sampleEvery = 64, 50
	count := g.checked.Add(1)
	sampled := g.def.HasWebhook() && (count <= firstSampled || count%sampleEvery == 0 || g.staleCache.Load() || len(g.unserved) > 0)
	atStorage := listed.APIVersion() == g.storage.APIVersion
	if atStorage && !sampled && !slices.ContainsFunc(g.served, func(version string) bool {
		old := views[version]
		return !kube.SameRevision(old, listed) || len(g.suspects(version, old, listed)) > 0
	}) {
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

// suspects lists the data of the old view that the new one does not plainly hold.
func (g *Gate) suspects(version string, old, converted kube.Item) []object.Leaf {
	if !g.def.HasWebhook() {
		return g.tolerance(version).Lost(old.Object, g.def.Schema(g.def.Storage()).Prune(old.Object))
	}
	if len(g.tolerance(version).Lost(old.Object, converted.Object)) == 0 {
		return nil
	}
	return g.tolerance(version).Lost(old.Object, g.defaulted(converted))
}

// defaulted returns a converted view as it reads once it is stored. The server defaults an object before it converts it,
// so a view can lack a value, such as a false that omitempty drops, which the storage version's default brings back.
func (g *Gate) defaulted(converted kube.Item) object.Object {
	return g.def.Schema(g.def.Storage()).Default(converted.Object)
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
	suspects := g.suspects(version, old, converted)
	lost := suspects
	if g.def.HasWebhook() && slices.ContainsFunc(suspects, func(leaf object.Leaf) bool { return !leaf.Path.HasPrefix(compare.Labels) }) {
		back, err := g.roundTrip(ctx, version, old)
		if err != nil {
			return err
		}
		lost = g.tolerance(version).Stored(old.Object, g.defaulted(converted), back)
	}
	switch {
	case len(lost) == 0:
		return g.trustRoundTrip(ctx, old, converted, suspects)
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
	return g.lossError(version, converted.Object, lost)
}

// roundTrip returns the old view as it would be after a write: a dry-run converts it up and down again.
// Where no dry-run is to be had and that is accepted, it returns the view unchanged.
func (g *Gate) roundTrip(ctx context.Context, version string, old kube.Item) (object.Object, error) {
	r := kube.ResourceOf(g.def, version)
	var back object.Object
	ran, err := g.env.DryRun(g.safety, old.String(), func() (err error) {
		back, err = roundtrip.Through(r, old.Object, func(patch []byte, status bool) (object.Object, error) {
			answer, err := g.env.Client.Patch(ctx, r, old.Object, types.MergePatchType, patch, kube.Write{DryRun: true, Status: status})
			return answer.Object, g.env.Client.Explain(ctx, r, old.Object, err)
		})
		return err
	})
	if !ran {
		return old.Object, err
	}
	return back, err
}

// trustRoundTrip checks the fields that only the round trip vouches for. That and the view to be written are
// separate conversions, so the webhook must answer steadily, as it does not when one replica is faulty.
func (g *Gate) trustRoundTrip(ctx context.Context, old, converted kube.Item, suspects []object.Leaf) error {
	if len(suspects) == 0 {
		return nil
	}
	// What the new view gains is part of the shape: a replica that drops a renamed field lacks the same old path
	// as a sound one, and must not pass on the sound one's record.
	var shape []string
	for _, leaf := range (compare.Tolerance{}).Lost(converted.Object, old.Object) {
		shape = append(shape, "+"+leaf.Path.Pattern().String())
	}
	for _, leaf := range suspects {
		pattern := leaf.Path.Pattern()
		shape = append(shape, pattern.String())
		_, renamed := leaf.Path.Renamed(g.safety.Renamed)
		schema := g.def.Schema(g.def.Storage())
		if _, there := converted.Get(leaf.Path); !there && !renamed && schema != nil && schema.Has(leaf.Path) && !leaf.Path.HasPrefix(compare.Annotations) {
			g.env.Findings.Warn("unproven-field", converted.String(), pattern.String(), fmt.Sprintf(
				"%s has this field, but conversion leaves it out and fills it in again on the way back. Check that the webhook keeps its value",
				g.def.Storage()))
		}
	}
	slices.Sort(shape)
	return g.checkSteady(ctx, converted, strings.Join(slices.Compact(shape), " "))
}

// checkSteady converts an object several more times, once for each reason, and wants the same answer.
func (g *Gate) checkSteady(ctx context.Context, converted kube.Item, reason string) error {
	const reads, maxReasons = 8, 10_000
	// An object that keeps changing could never be read so often at one revision, so its count is kept between tries.
	own := converted.UID() + reason
	g.mu.Lock()
	done := max(g.steady[reason], g.steady[own])
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.steady, own)
		if done == reads {
			own = reason
		}
		if len(g.steady) < maxReasons {
			g.steady[own] = done
		}
	}()
	tolerance := compare.Tolerance{Ignore: g.safety.Ignore}
	for ; done < reads; done++ {
		again, err := g.env.Client.GetRevision(ctx, g.storage, converted)
		if err != nil {
			return err
		}
		differs := append(tolerance.Lost(converted.Object, again.Object), tolerance.Lost(again.Object, converted.Object)...)
		if len(differs) > 0 {
			return &LossError{Code: "unsteady-conversion", Object: converted.String(), Lost: differs[:1],
				What: "converting to " + g.def.Storage() + " twice gives two results for",
				Cure: fmt.Sprintf("Look for a faulty or outdated replica of the webhook (%s). If that field is meant to vary, `ignore` it", g.def.Webhook())}
		}
	}
	return nil
}
