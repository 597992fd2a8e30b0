package write

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// gate proves that storing an object at the storage version loses nothing.
//
// A read at the version in which an object is stored calls no webhook, and so shows the truth. The gate compares
// the view at each old version with the view at the storage version, and pins the latter. Only a pinned view
// is written, under a patch that tests for it, so a webhook that changes its answer cannot slip one in.
type gate struct {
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
	pins   map[[16]byte]bool
	steady map[string]bool

	checked    atomic.Int64
	staleCache atomic.Bool
}

// newGate returns nil where nothing can be lost from any of the old versions.
func newGate(env *Env, def *crd.Definition, old []string, safety Safety) *gate {
	g := &gate{env: env, def: def, safety: safety, storage: kube.ResourceOf(def, def.Storage()), pins: map[[16]byte]bool{}, steady: map[string]bool{}}
	g.pruned = map[string][]object.Path{}
	for _, version := range old {
		switch g.pruned[version] = dropped(def, version, def.Storage(), safety); {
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

// dropped lists what one schema can hold that another cannot, but for what the user lets go.
func dropped(def *crd.Definition, from, to string, safety Safety) []object.Path {
	return slices.DeleteFunc(def.Schema(from).Dropped(def.Schema(to)), func(path object.Path) bool { return path.Under(safety.Ignore) })
}

func (g *gate) rules(version string) compare.Tolerance {
	return compare.Tolerance{Ignore: g.safety.Ignore, Renamed: g.safety.Renamed, Schema: g.def.Schema(version)}
}

func pinOf(item kube.Item) [16]byte {
	sum := sha256.Sum256(item.Raw)
	return [16]byte(sum[:16])
}

func (g *gate) pin(item kube.Item, fresh bool) {
	key := pinOf(item)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pins[key] = g.pins[key] || fresh
}

func (g *gate) pinned(item kube.Item) bool {
	key := pinOf(item)
	g.mu.Lock()
	defer g.mu.Unlock()
	fresh, ok := g.pins[key]
	return ok && (fresh || !g.staleCache.Load())
}

// proven returns the view of a listed object that may be written. It does not exist if the object is gone.
func (g *gate) proven(ctx context.Context, listed kube.Item) (kube.Item, error) {
	if listed.APIVersion() == g.storage.APIVersion && g.pinned(listed) {
		return listed, nil
	}
	return g.prove(ctx, listed.Namespace(), listed.Name(), nil)
}

// check proves a listed object from its listed old views where they suffice, at the cost of no request.
// A sample is read afresh all the same, which shows a faulty webhook, or replica, behind a sound cache.
func (g *gate) check(ctx context.Context, listed kube.Item, views map[string]kube.Item) (kube.Item, error) {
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
	if err == nil && atStorage && kube.SameRevision(fresh, listed) && !object.Equal(fresh.Object, listed.Object) {
		g.staleCache.Store(true)
	}
	return fresh, err
}

// suspects lists the data of the old view that the new one does not plainly hold.
func (g *gate) suspects(version string, old, converted kube.Item) []object.Leaf {
	if !g.def.HasWebhook() {
		return g.rules(version).Lost(old.Object, g.def.Schema(g.def.Storage()).Prune(old.Object))
	}
	if len(g.rules(version).Lost(old.Object, converted.Object)) == 0 {
		return nil
	}
	return g.rules(version).Lost(old.Object, g.defaulted(converted))
}

// defaulted returns a converted view as it reads once it is stored. The server defaults an object before it converts it,
// so a view can lack a value, such as a false that omitempty drops, which the storage version's default brings back.
func (g *gate) defaulted(converted kube.Item) object.Object {
	return g.def.Schema(g.def.Storage()).Default(converted.Object)
}

// prove reads an object afresh, proves it and pins it. views may hold old views that are already at hand.
func (g *gate) prove(ctx context.Context, namespace, name string, views map[string]kube.Item) (kube.Item, error) {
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

func (g *gate) proveFrom(ctx context.Context, version string, old, converted kube.Item) error {
	listed := kube.SameRevision(old, converted)
	if !listed {
		var err error
		if old, err = g.env.Client.Get(ctx, kube.ResourceOf(g.def, version), converted.Namespace(), converted.Name()); err != nil {
			return err
		}
		if !kube.SameRevision(old, converted) {
			return kube.ErrConflict
		}
	}
	suspects := g.suspects(version, old, converted)
	lost := suspects
	if g.def.HasWebhook() && slices.ContainsFunc(suspects, func(leaf object.Leaf) bool { return !leaf.Path.HasPrefix(compare.Labels) }) {
		back, err := g.roundTrip(ctx, version, old)
		if err != nil {
			return err
		}
		lost = g.rules(version).Stored(old.Object, g.defaulted(converted), back)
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
func (g *gate) roundTrip(ctx context.Context, version string, old kube.Item) (object.Object, error) {
	r, back := kube.ResourceOf(g.def, version), old
	// Clearing managedFields spares the conversions that updating them would take.
	cleared := old.With(managedfields.Path, []any{map[string]any{}})
	ran, err := g.env.Rehearse(g.safety, old.String(), func() (err error) {
		back, err = send(ctx, g.env.Client, r, old, cleared, false, kube.Write{DryRun: true})
		// The status subresource converts the same way, but most admission and validation pass it by.
		if fault.OneObject(err) && !errors.Is(err, kube.ErrGone) && !kube.IsConversion(err) && r.HasStatus {
			if viaStatus, statusErr := send(ctx, g.env.Client, r, old, old.Object, false, kube.Write{DryRun: true, Status: true}); statusErr == nil {
				back, err = viaStatus, nil
			} else if kube.IsForbidden(statusErr) {
				err = fmt.Errorf("%w. The right to patch %s would let it be checked that way instead", err, r.Status())
			}
		}
		return err
	})
	if !ran {
		return old.Object, err
	}
	return back.Object, err
}

// trustRoundTrip checks the fields that only the round trip vouches for. That and the view to be written are
// separate conversions, so the webhook must answer steadily, as it does not when one replica is faulty.
func (g *gate) trustRoundTrip(ctx context.Context, old, converted kube.Item, suspects []object.Leaf) error {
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
func (g *gate) checkSteady(ctx context.Context, converted kube.Item, reason string) error {
	const reads, maxReasons = 8, 10_000
	g.mu.Lock()
	known := g.steady[reason]
	g.mu.Unlock()
	if known {
		return nil
	}
	rules := compare.Tolerance{Ignore: g.safety.Ignore}
	for range reads {
		again, err := g.env.Client.Get(ctx, g.storage, converted.Namespace(), converted.Name())
		if err != nil {
			return err
		}
		if !kube.SameRevision(again, converted) {
			return kube.ErrConflict
		}
		if differs := append(rules.Lost(converted.Object, again.Object), rules.Lost(again.Object, converted.Object)...); len(differs) > 0 {
			return &lossError{finding: "unsteady-conversion", name: converted.String(), lost: differs[:1],
				what: "converting to " + g.def.Storage() + " twice gives two results for",
				cure: fmt.Sprintf("Look for a faulty or outdated replica of the webhook (%s). If that field is meant to vary, `ignore` it", g.def.Webhook())}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.steady) < maxReasons {
		g.steady[reason] = true
	}
	return nil
}

// walk visits the objects at the storage version. Where one object that cannot be converted spoils that list,
// it lists at an old version instead, so that the object can be named and the others handled.
func (g *gate) walk(ctx context.Context, label string, query kube.Query, prepare func(context.Context, kube.Item) (kube.Visit, error)) error {
	var last string
	note := func(ctx context.Context, item kube.Item) (kube.Visit, error) {
		last = etcdKey(item)
		return prepare(ctx, item)
	}
	err := g.env.WalkInOrder(ctx, label, query, note)
	for _, version := range g.served {
		if !kube.IsListError(err) || !kube.IsConversion(err) || !fault.OneObject(err) {
			break
		}
		done := last
		query.Resource = kube.ResourceOf(g.def, version)
		err = g.env.WalkInOrder(ctx, label, query, func(ctx context.Context, item kube.Item) (kube.Visit, error) {
			if etcdKey(item) <= done {
				return nil, nil
			}
			return note(ctx, item)
		})
	}
	return err
}
