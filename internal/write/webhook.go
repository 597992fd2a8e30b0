package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
)

// byWebhook is for a CRD whose versions a webhook converts.
type byWebhook struct {
	custom
	direct *gate.Direct
	owners *gate.Owners
}

// prepare takes the entries through the conversion. Those for which that cannot be worked out stay as they are.
func (b byWebhook) prepare(ctx context.Context, u *update) (object.Object, error) {
	declared, _ := u.Base.Get(managedfields.LastApplied)
	if now, _ := u.After.Get(managedfields.LastApplied); u.status || len(u.changes) == 0 || b.w.Schema == nil || now != declared ||
		!object.Equal(u.Base.ManagedFields(), u.After.ManagedFields()) {
		return b.custom.prepare(ctx, u)
	}
	followed, _, err := b.owners.Follow(ctx, u.Base.Object, b.w.CRD.Superseded, false)
	if err != nil {
		return nil, err
	}
	sent := u.After.Apply(object.DiffFields(u.Base.Object, followed))
	return b.relabel(sent, func(version string) bool { return !b.w.CRD.Lists(version) }), nil
}

func (b byWebhook) relabel(obj object.Object, stale func(string) bool) object.Object {
	relabelled, dead := b.relabelled(obj, stale)
	// Entries of a version that the CRD lacks would be erased for certain.
	unlisted := slices.ContainsFunc(managedfields.Entries(obj), func(entry object.Object) bool {
		return !b.w.CRD.Lists(object.Version(entry.APIVersion()))
	})
	if unlisted || len(dead) == 0 && b.w.Schema != nil {
		return relabelled
	}
	return obj
}

// views looks only for what is ignored or accepted, since the gate has shown that the webhook drops nothing else.
func (b byWebhook) views(ctx context.Context, base kube.Item) ([]object.Object, error) {
	ignore := append(b.w.safety.LetGo(), b.w.env.Accepted(b.w.safety).Paths(b.w.CRD.Name, verdict.Dropped, verdict.Changed, verdict.Emptied)...)
	isIgnored := func(leaf object.Leaf) bool { return leaf.Path.Under(ignore) }
	return b.olderViews(ctx, base, func(string) bool { return len(ignore) > 0 }, isIgnored)
}

// lostAtThisVersion has the webhook convert the object back to the storage version, which no request to the API server shows.
func (b byWebhook) lostAtThisVersion(ctx context.Context, u *update) ([]verdict.Change, error) {
	w, base, storage := b.w, u.Base, b.w.CRD.Storage()
	doubt := func(why string) error {
		why = fmt.Sprintf("a write at %s may drop what only the storage version holds, and %s", w.Resource.Version(), why)
		return w.env.Unverifiable(w.safety, base.String(), why, "write this step for the storage version")
	}
	if !w.CRD.Serves(storage) {
		return nil, doubt("that version is not served")
	}
	var atStorage gate.Reader = gate.Plain{Env: &w.env.Env, Resource: kube.ResourceOf(w.CRD, storage)}
	if w.gate != nil {
		atStorage = w.gate
	}
	stored, err := atStorage.Get(ctx, base.Namespace(), base.Name())
	if err != nil || !kube.SameRevision(stored, base) {
		return nil, cmp.Or(err, kube.ErrConflict)
	}
	tolerance := compare.Tolerance{Ignore: w.safety.LetGo(), Schema: w.CRD.Schema(storage)}
	if len(tolerance.Lost(stored.Object, base.Object)) == 0 {
		return nil, nil
	}
	var converted []object.Object
	failure, err := b.direct.Do(ctx, gate.ViaServer(ctx, w.env.Client, w.CRD, base.Object), func(hook *webhook.Client) (err error) {
		converted, err = hook.Convert(ctx, []object.Object{base.Object}, w.CRD.APIVersion(storage))
		return err
	})
	if err != nil {
		return nil, err
	}
	if failure != nil {
		return nil, doubt("the webhook cannot be asked directly: " + failure.Error())
	}
	trip := verdict.Trip{Def: w.CRD, From: storage, To: w.Resource.Version(), Original: stored.Object, Converted: base.Object,
		Back:  tolerance.Schema.Default(converted[0]), // A default comes back by itself.
		Probe: b.direct.Probe(ctx, w.env.Client, w.CRD, w.Resource.Version(), base.Object), Rewritten: true}
	found, err := trip.Judge(tolerance.Lost(stored.Object, trip.Back))
	return found.Changes, err
}
