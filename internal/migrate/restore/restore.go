// Package restore takes back recorded mutations: those of a backup for `restore`, and those of a journal for `undo`.
// Both put an object back in the same way, and through the one write.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

// Restorer puts objects back. It is safe for concurrent use.
type Restorer struct {
	Cluster store.Cluster
	Safety  gate.Safety
	// Execute runs a step with Go code in the place of its expressions.
	Execute func(context.Context, *spec.Step, step.Env) (report.Step, error)
	// MayRecreate says that there is a place for intent records, and IsPlan that nothing is written.
	MayRecreate, IsPlan bool

	// keepsOthers leaves alone an object that someone has made in the place of a deleted one.
	keepsOthers bool
	kinds       sync.Map
	// recreating is held by each recreate, which takes all the intent records for its own.
	recreating sync.Mutex
}

func (r *Restorer) findings() *fault.Findings { return r.Cluster.Env().Findings }

// Permissions returns what it takes to put objects back, short of recreating one.
func Permissions(resolver step.Resolver, all []state.Saved) (list []rbac.Permission) {
	type place struct{ apiVersion, kind, namespace string }
	places := map[place]bool{}
	for _, saved := range all {
		view := saved.Views[0]
		at := place{view.APIVersion(), view.Kind(), view.Namespace()}
		places[at] = places[at] || view["status"] != nil
	}
	for at, hasStatus := range places {
		for _, r := range resolver.Kind([]string{at.apiVersion}, at.kind) {
			list = append(list, rbac.On(r.GroupResource(), at.namespace, "", "get", "patch")...)
			if hasStatus && r.KeepsStatus() {
				list = append(list, rbac.On(r.Status(), at.namespace, "", "patch")...)
			}
		}
	}
	return list
}

// Restore puts objects back as they were saved, and returns a result for each kind. One that is refused is left as it is,
// and so are its children, which would be collected.
func (r *Restorer) Restore(ctx context.Context, all []state.Saved) (results []report.Step, err error) {
	start := time.Now()
	tallies := map[schema.GroupKind]*fault.Tally{}
	for _, saved := range all {
		tallies[saved.Key().GroupKind] = &fault.Tally{}
	}
	for _, level := range ownersFirst(all) {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(r.Cluster.Env().Client.Concurrency())
		for _, saved := range level {
			group.Go(kube.Safely(func() error {
				tally := tallies[saved.Key().GroupKind]
				tally.Matched.Add(1)
				changed, err := r.putBack(ctx, saved)
				if changed {
					tally.Changed.Add(1)
				}
				if fault.EndsStep(err) && !fault.IsDamage(err) { // Here no object's write tells of another's.
					err = fault.Refusedf("%s", err.Error())
				}
				return tally.Absorb(saved.Views[0].String(), err)
			}))
		}
		if err = group.Wait(); err != nil {
			break
		}
	}
	errs := []error{err}
	for _, kind := range slices.SortedFunc(maps.Keys(tallies), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }) {
		results, errs = append(results, r.resultOf(tallies[kind], start, kind.Kind, err)), append(errs, tallies[kind].Err())
	}
	return results, r.findings().Hidden.ScrubError(fault.Join(errs...))
}

func (r *Restorer) resultOf(tally *fault.Tally, start time.Time, kind string, err error) report.Step {
	result := tally.Step(r.findings(), start)
	result.Verb, result.Target, result.State = "restore", kind, report.Applied
	if err != nil || result.Failed > 0 {
		result.State = report.Failed
	} else if r.IsPlan {
		result.State = report.Planned
	}
	return result
}

// neededKeys returns what may have to exist before an object can: its owners, its Namespace, its CRD and its volume.
func neededKeys(obj object.Object, crds map[schema.GroupKind]object.Key) []object.Key {
	keys := []object.Key{{GroupKind: schema.GroupKind{Kind: "Namespace"}, Name: obj.Namespace()}, crds[obj.GroupKind()],
		{GroupKind: schema.GroupKind{Kind: "PersistentVolume"}, Name: obj.Text("spec", "volumeName")}}
	for _, owner := range obj.Owners() {
		// A reference does not say whether its owner has a namespace.
		for _, namespace := range []string{obj.Namespace(), ""} {
			keys = append(keys, object.Key{GroupKind: owner.GroupKind(), Namespace: namespace, Name: owner.Text("name")})
		}
	}
	return keys
}

// pool finds saved objects by their keys.
type pool struct {
	saved map[object.Key]state.Saved
	crds  map[schema.GroupKind]object.Key
}

func newPool(all []state.Saved) pool {
	p := pool{map[object.Key]state.Saved{}, map[schema.GroupKind]object.Key{}}
	for _, saved := range all {
		obj := saved.Views[0]
		if p.saved[obj.Key()] = saved; obj.GroupKind() == kube.CRDs.GroupKind() {
			p.crds[schema.GroupKind{Group: obj.Text("spec", "group"), Kind: obj.Text("spec", "names", "kind")}] = obj.Key()
		}
	}
	return p
}

func (p pool) neededBy(obj object.Object) (needed []state.Saved) {
	for _, key := range neededKeys(obj, p.crds) {
		if saved, ok := p.saved[key]; ok && key != obj.Key() {
			needed = append(needed, saved)
		}
	}
	return needed
}

// ownersFirst sorts objects into levels, so that each needs only those of earlier levels.
func ownersFirst(all []state.Saved) (levels [][]state.Saved) {
	p, depths := newPool(all), map[object.Key]int{}
	var depthOf func(state.Saved) int
	depthOf = func(saved state.Saved) int {
		key := saved.Key()
		if _, isKnown := depths[key]; !isKnown {
			depths[key] = 0 // That ends a cycle.
			for _, needed := range p.neededBy(saved.Views[0]) {
				depths[key] = max(depths[key], depthOf(needed)+1)
			}
		}
		return depths[key]
	}
	for _, saved := range all {
		depth := depthOf(saved)
		for len(levels) <= depth {
			levels = append(levels, nil)
		}
		levels[depth] = append(levels[depth], saved)
	}
	return levels
}

// open opens a kind once: to write at one version, or else to read at any.
func (r *Restorer) open(ctx context.Context, apiVersion, kind string, toWrite bool) (store.Collection, error) {
	return once(&r.kinds, fmt.Sprint(apiVersion, " ", kind, toWrite), func() (store.Collection, error) {
		query := store.Query{APIVersions: []string{apiVersion}, Kind: kind, Rewrite: toWrite, Safety: r.Safety}
		c, err := r.Cluster.Open(ctx, query)
		if unserved, ok := errors.AsType[*store.Unserved](err); ok && !toWrite {
			query.APIVersions = unserved.Served
			return r.Cluster.Open(ctx, query)
		}
		return c, err
	})
}

// once remembers only a success, since a CRD may be put back later.
func once[T any](known *sync.Map, key string, find func() (T, error)) (T, error) {
	finder, _ := known.LoadOrStore(key, sync.OnceValues(find))
	value, err := finder.(func() (T, error))()
	if err != nil {
		known.Delete(key)
	}
	return value, err
}

// withLiveOwners gives each reference that is new to an object the uid which its owner has now. It refuses one whose owner
// is gone: the garbage collector would delete the object.
func (r *Restorer) withLiveOwners(ctx context.Context, obj, live object.Object) (object.Object, error) {
	for i, owner := range obj.Owners() {
		if slices.ContainsFunc(live.Owners(), func(present object.Object) bool { return object.Equal(present, owner) }) {
			continue
		}
		var found kube.Item
		owners, err := r.open(ctx, owner.APIVersion(), owner.Kind(), false)
		if err == nil {
			found, err = owners.Get(ctx, obj.Namespace(), owner.Text("name"))
		}
		if err != nil && !errors.Is(err, store.ErrAbsent) {
			return nil, err
		}
		if !found.Exists() || found.Terminating() {
			return nil, fault.Refusedf("its owner, %s %s, is gone, so it would be collected. Put that back first", owner.Kind(), owner.Text("name"))
		}
		path := object.Keys("metadata", "ownerReferences").Index(i)
		obj = obj.With(path.Key("uid"), found.UID()).With(path.Key("apiVersion"), found.APIVersion())
	}
	return obj, nil
}

// Resume finishes each recreate that was interrupted, by a restore or by the run that it takes back. Its original would
// otherwise be held for ever, and its intent record would undo the restore at the next run.
func (r *Restorer) Resume(ctx context.Context, home state.Home) error {
	for r.MayRecreate && !r.IsPlan {
		slots, err := state.Slots(ctx, r.Cluster.Env().Client, home)
		if kube.IsForbidden(err) { // Whoever may not read them has left none.
			return nil
		}
		i := slices.IndexFunc(slots, (*state.Slot).Used)
		if i < 0 {
			return err
		}
		intent, err := slots[i].Intent()
		if err != nil {
			return err
		}
		original := intent.Original
		if original.GroupKind() != intent.Replacement.GroupKind() {
			return state.CheckFinished(ctx, r.Cluster.Env().Client, home, original.Kind())
		}
		match := spec.Match{APIVersions: []string{original.APIVersion()}, Kind: original.Kind(), Namespace: original.Namespace(), Name: original.Name()}
		none := &step.Override{Selects: func(object.Object) bool { return false }, Edit: func(_ context.Context, obj object.Object) (object.Object, error) { return obj, nil }}
		if _, err := r.Execute(ctx, r.stepOf(spec.VerbRecreate, match), step.Env{Override: none}); err != nil {
			return err
		}
	}
	return nil
}
