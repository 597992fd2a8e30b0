package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/kube"
)

// shapeOf names the fields in which two views differ. What the new view gains is part of that: a replica that drops
// a renamed field lacks the same old path as a sound one, and must not pass on the sound one's record.
func shapeOf(old, converted kube.Item, suspects []object.Leaf) string {
	var shape []string
	for _, leaf := range (compare.Tolerance{}).Lost(converted.Object, old.Object) {
		shape = append(shape, "+"+leaf.Path.Pattern().String())
	}
	for _, leaf := range suspects {
		shape = append(shape, leaf.Path.Pattern().String())
	}
	slices.Sort(shape)
	return strings.Join(slices.Compact(shape), " ")
}

// checkSteady converts an object several more times, once for each reason, and wants the same answer. A dry-run and
// the view to be written are separate conversions, so the first vouches for the second only if no replica is faulty.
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
	trip := g.trip(slices.Concat(g.served, g.unserved)[0])
	for ; done < reads; done++ {
		again, err := g.env.Client.GetRevision(ctx, g.storage, converted)
		if err != nil {
			return err
		}
		if differs := g.accepted.Refused(trip.Varying(converted.Object, again.Object, g.safety.Ignore)); len(differs) > 0 {
			return &LossError{Code: "unsteady-conversion", Object: converted.String(), Changes: differs,
				What: "converting to " + g.def.Storage() + " twice gives two results for",
				Cure: fmt.Sprintf("Look for a faulty or outdated replica of the webhook (%s). If that field is meant to vary, %s", g.def.Webhook(), verdict.HowToAccept)}
		}
	}
	return nil
}

// Variation holds the places in which a webhook's answers differ from call to call, and do no harm by it: the order of
// a list that is made from a map, or a time stamp that is accepted. It is safe for concurrent use.
type Variation struct {
	env      *Env
	def      *crd.Definition
	resource kube.Resource
	safety   Safety

	mu    sync.Mutex
	loose []object.Path
	looks int
}

// NewVariation knows of no place yet.
func NewVariation(env *Env, def *crd.Definition, r kube.Resource, safety Safety) *Variation {
	return &Variation{env: env, def: def, resource: r, safety: safety}
}

// Loose returns the places, which hold each list whole. A write cannot test what the server has there.
func (v *Variation) Loose() []object.Path {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clip(v.loose)
}

// Learn is for a view that the server's copy differed from, when so many places were known. It reports whether
// more are known now.
func (v *Variation) Learn(ctx context.Context, view kube.Item, known int) (bool, error) {
	// Two answers can agree by chance, so the first few objects get more reads.
	const thorough, reads = 16, 8
	v.mu.Lock()
	v.looks++
	last := 0
	if v.looks <= thorough {
		last = reads
	}
	v.mu.Unlock()
	read := v.env.Client.GetCached
	for i := 0; i <= last && len(v.Loose()) == known; i, read = i+1, v.env.Client.Get {
		again, err := read(ctx, v.resource, view.Namespace(), view.Name())
		if err != nil {
			return false, err
		}
		if kube.SameRevision(again, view) {
			v.compare(view.Object, again.Object)
		}
	}
	return len(v.Loose()) > known, nil
}

func (v *Variation) compare(a, b object.Object) {
	for _, other := range v.def.Spec.Versions {
		trip := verdict.Trip{Def: v.def, From: other.Name, To: v.resource.Version()}
		if trip.From == trip.To || len(v.env.Accepted(v.safety).Refused(trip.Varying(a, b, v.safety.Ignore))) > 0 {
			continue
		}
		v.mu.Lock()
		for _, change := range object.DiffFields(compare.Content(a), compare.Content(b)) {
			if !change.Path.Under(v.loose) {
				v.loose = append(v.loose, v.def.Schema(trip.To).Pattern(change.Path))
			}
		}
		v.mu.Unlock()
	}
}
