package write

import (
	"context"
	"fmt"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// schemasOnly is for a CRD with no webhook. Its versions are one document, pruned by different schemas.
type schemasOnly struct{ custom }

// relabel never costs a field here, since no path can mean another.
func (s schemasOnly) relabel(obj object.Object, stale func(string) bool) object.Object {
	relabelled, _ := s.relabelled(obj, stale)
	return relabelled
}

func (s schemasOnly) convert(obj object.Object) (object.Object, bool) {
	return s.w.Schema.Prune(obj.With(object.Keys("apiVersion"), s.w.Resource.APIVersion)), true
}

func (s schemasOnly) views(ctx context.Context, base kube.Item) ([]object.Object, error) {
	mayHoldMore := func(version string) bool { return len(gate.Pruned(s.w.CRD, version, s.w.Resource.Version(), nil)) > 0 }
	return s.olderViews(ctx, base, mayHoldMore, func(object.Leaf) bool { return true })
}

func (s schemasOnly) widen(ctx context.Context, base kube.Item, matched object.Object) (object.Object, error) {
	w, joined := s.w, base.Object
	for _, version := range w.CRD.Status.StoredVersions {
		if version == w.Resource.Version() || len(gate.Pruned(w.CRD, version, w.Resource.Version(), w.safety.Ignore)) == 0 {
			continue
		}
		var view kube.Item
		var err error
		if w.CRD.Serves(version) {
			view, err = s.viewAt(ctx, version, base)
		} else {
			why := fmt.Sprintf("it may be stored in %s, which is not served and has fields that %s lacks", version, w.Resource.Version())
			err = w.env.Unverifiable(w.safety, base.String(), why, "serve "+version+" again")
		}
		if err != nil {
			return nil, err
		}
		joined = joined.Union(view.Object)
	}
	return joined.Union(matched), nil
}

func (s schemasOnly) lostAtThisVersion(ctx context.Context, u *update) ([]verdict.Change, error) {
	stored, err := s.widen(ctx, u.Base, nil)
	if err != nil {
		return nil, err
	}
	storage := s.w.CRD.Storage()
	schema := s.w.CRD.Schema(storage)
	if pruned := u.tolerance.Lost(u.After, schema.Prune(u.After)); len(pruned) > 0 {
		return nil, fault.Refusedf("the storage version %s lacks %s, so a write would drop it. "+
			"Move the value in an edit that sets .apiVersion, or `ignore` it", storage, compare.Paths(pruned))
	}
	trip := verdict.Trip{Def: s.w.CRD, From: storage, To: s.w.Resource.Version(), Original: stored, Back: schema.Default(u.Base.Union(u.Original))}
	found, err := trip.Judge(u.tolerance.Lost(stored, trip.Back))
	return found.Changes, err
}
