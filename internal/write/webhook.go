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
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
)

// byWebhook is for a CRD whose versions a webhook converts.
type byWebhook struct {
	custom
	direct *gate.Direct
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

// views looks only for what is ignored, since the gate has shown that the webhook drops nothing else.
func (b byWebhook) views(ctx context.Context, base kube.Item) ([]object.Object, error) {
	ignore := b.w.safety.LetGo()
	isIgnored := func(leaf object.Leaf) bool { return leaf.Path.Under(ignore) }
	return b.olderViews(ctx, base, func(string) bool { return len(ignore) > 0 }, isIgnored)
}

// lostAtThisVersion has the webhook convert the object back to the storage version, which no request to the API server shows.
func (b byWebhook) lostAtThisVersion(ctx context.Context, u *update) ([]object.Leaf, error) {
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
	// Whichever version the object is stored in, one of these reads converts it.
	viaServer := func() error {
		_, err := b.viewAt(ctx, w.Resource.Version(), base)
		if err == nil {
			_, err = b.viewAt(ctx, storage, base)
		}
		return err
	}
	var converted []object.Object
	failure, err := b.direct.Do(ctx, viaServer, func(hook *webhook.Client) (err error) {
		converted, err = hook.Convert(ctx, []object.Object{base.Object}, w.CRD.APIVersion(storage))
		return err
	})
	if err != nil {
		return nil, err
	}
	if failure != nil {
		return nil, doubt("the webhook cannot be asked directly: " + failure.Error())
	}
	// A default comes back by itself.
	return tolerance.Lost(stored.Object, tolerance.Schema.Default(converted[0])), nil
}
