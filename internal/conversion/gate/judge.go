package gate

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/roundtrip"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// judgement is what storing one object at the storage version does to its view at an old one.
type judgement struct {
	// whole is false if it would take a dry-run to tell.
	whole   bool
	refused []verdict.Change
	// byDryRun holds the values that only a dry-run vouches for.
	byDryRun []object.Leaf
}

func (g *Gate) trip(version string) verdict.Trip {
	return verdict.Trip{Def: g.def, From: version, To: g.def.Storage()}
}

// judge compares two views of one revision. What the new one does not plainly hold must come back, or be shown
// to have moved. The webhook itself is asked if it can be, and else, with mayDryRun, the API server.
func (g *Gate) judge(ctx context.Context, version string, old, converted kube.Item, mayDryRun bool) (found judgement, err error) {
	trip := g.trip(version)
	trip.Original, trip.Converted = old.Object, converted.Object
	tolerance := g.tolerance(version)
	var vanished []object.Leaf
	if g.def.HasWebhook() {
		g.warnOfOrder(trip)
		vanished = tolerance.Vanished(trip.Original, trip.Converted)
		// The server defaults an object before it converts it. So where omitempty drops a value, the view has
		// nothing, and the stored object will have the storage version's default.
		trip.Converted = g.def.Schema(trip.To).Default(trip.Converted)
	} else {
		trip.Converted = g.def.Schema(trip.To).Prune(old.Object)
	}
	lost := tolerance.Lost(trip.Original, trip.Converted)
	// With nothing new in the converted object, nothing can have taken the place of an empty value.
	var gained []object.Leaf
	if g.def.HasWebhook() {
		gained = compare.Tolerance{Ignore: g.safety.Ignore}.Lost(trip.Converted, trip.Original)
	}
	suspects := slices.Concat(lost, slices.DeleteFunc(vanished, func(empty object.Leaf) bool {
		return len(gained) == 0 || slices.ContainsFunc(lost, func(leaf object.Leaf) bool { return slices.Equal(leaf.Path, empty.Path) })
	}))
	if g.def.HasWebhook() && slices.ContainsFunc(suspects, func(leaf object.Leaf) bool { return !leaf.Path.HasPrefix(compare.Labels) }) {
		back, err := g.direct.Probe(ctx, g.env.Client, g.def, version, old.Object)([]object.Object{trip.Converted})
		switch {
		case err != nil:
			return found, err
		case back[0] != nil:
			trip.Back, trip.Probe = back[0], g.direct.Probe(ctx, g.env.Client, g.def, trip.To, old.Object)
		case !mayDryRun:
			return found, nil
		default:
			if trip.Back, err = g.roundTrip(ctx, version, old); err != nil {
				return found, err
			}
			trip.Probe, trip.ProbesBack = roundtrip.Probe(ctx, g.env.Client, kube.ResourceOf(g.def, version), old.Object), true
			found.byDryRun = suspects
		}
	}
	verdicts, err := trip.Judge(suspects)
	if err != nil {
		return found, err
	}
	if len(verdicts.Changes)+len(verdicts.Moved) == 0 {
		g.warnOfUnproven(trip, lost)
		g.warnOfAdded(trip, gained, tolerance.Renamed)
	}
	if found.whole, found.refused = true, g.accepted.Refused(verdicts.Changes); len(found.refused) == 0 && trip.Probe != nil && !trip.ProbesBack {
		err = g.learnRenames(trip, verdicts.Kept(suspects))
	}
	return found, err
}

// learnRenames probes each field once, so that later objects need no call to the webhook.
func (g *Gate) learnRenames(trip verdict.Trip, kept []object.Leaf) error {
	const maxFields = 256
	g.mu.Lock()
	fresh := slices.DeleteFunc(kept, func(leaf object.Leaf) bool {
		key := trip.From + g.def.Schema(trip.From).Pattern(leaf.Path).String()
		if g.asked[key] || len(g.asked) >= maxFields {
			return true
		}
		g.asked[key] = true
		return false
	})
	g.mu.Unlock()
	if len(fresh) == 0 {
		return nil
	}
	renames, err := trip.Renames(fresh)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.renames[trip.From] = slices.Concat(g.renames[trip.From], renames)
	return err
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

// warnOfUnproven names the fields that come back, though the converted object leaves its own place for them empty.
func (g *Gate) warnOfUnproven(trip verdict.Trip, suspects []object.Leaf) {
	for _, leaf := range suspects {
		_, renamed := leaf.Path.Renamed(g.safety.Renamed)
		schema := g.def.Schema(trip.To)
		if _, there := trip.Converted.Get(leaf.Path); !there && !renamed && schema.Declares(leaf.Path) && !leaf.Path.HasPrefix(compare.Annotations) {
			g.env.Findings.Warn("unproven-field", trip.Converted.String(), leaf.Path.Pattern().String(), fmt.Sprintf(
				"%s has this field, but conversion leaves it out and fills it in again on the way back. Check that the webhook keeps its value", trip.To))
		}
	}
}

// warnOfAdded names the fields of both versions that are unset, and will be stored with a value that is no default.
func (g *Gate) warnOfAdded(trip verdict.Trip, gained []object.Leaf, renames []object.Rename) {
	for _, leaf := range gained {
		if !g.def.Schema(trip.From).Declares(leaf.Path) || leaf.Path[0].Key == "metadata" || object.IsEmpty(leaf.Value, object.OmitEmpty) ||
			slices.ContainsFunc(renames, func(rename object.Rename) bool { return leaf.Path.HasPrefix(rename.To) }) {
			continue
		}
		change := trip.Change(verdict.Added, leaf.Path, nil, leaf.Value)
		if _, had := trip.Original.Get(leaf.Path); !had && !change.IsDefault && !g.accepted.Covers(change) {
			g.env.Draft.Add(change)
			g.env.Findings.Add(report.Finding{Severity: report.Warning, Code: "field-added", Object: trip.Original.String(), Path: change.Path.String(),
				Paths: []report.PathChange{change.Report(false)}, Message: fmt.Sprintf(
					"converting %s to %s sets this, and it will be stored so. If it means the same as unset, %s", trip.From, trip.To, verdict.HowToAccept)})
		}
	}
}

func (g *Gate) warnOfOrder(trip verdict.Trip) {
	for _, path := range trip.Reordered(trip.Converted, g.safety.Ignore) {
		g.env.Findings.Warn("list-reordered", trip.Original.String(), path.String(), fmt.Sprintf(
			"converting %s to %s puts this list in another order. If that does no harm, `ignore` the path", trip.From, trip.To))
	}
}
