package storageversion

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
)

func (t Target) isStale(version string) bool {
	return t.Def.IsOld(version) || slices.Contains(t.Retiring, version)
}

func (t Target) relabeller(opts Options) managedfields.Relabeller {
	return managedfields.Relabeller{To: t.Resource.APIVersion, Schema: t.Def.Schema(t.Def.Storage()), Renamed: opts.Renamed, Stale: t.isStale}
}

// needsRelabel looks only at metadata.
func (t Target) needsRelabel(obj object.Object, opts Options) bool {
	if t.Def == nil {
		return false
	}
	relabelled, _, err := t.relabeller(opts).Apply(obj)
	return err != nil || !object.Equal(relabelled.ManagedFields(), obj.ManagedFields())
}

// owners takes the managedFields of a target's objects to its storage version.
type owners struct {
	Target
	env  *gate.Env
	opts Options
	// converted is nil with no webhook, where no value moves.
	converted *gate.Owners
	// warned says that some ownership is in doubt, and left that an entry stays at an old version for that.
	warned, left atomic.Bool
}

func (t Target) newOwners(env *gate.Env, opts Options) *owners {
	o := &owners{Target: t, env: env, opts: opts}
	if t.Def != nil && t.Def.HasWebhook() {
		o.converted = gate.NewOwners(env, t.Def, opts.Safety)
	}
	return o
}

func (o *owners) relabel(ctx context.Context, obj object.Object) (_ object.Object, err error) {
	if o.Def == nil {
		return obj, nil
	}
	relabeller := o.relabeller(o.opts)
	if o.converted != nil {
		var open []object.Path
		if obj, open, err = o.converted.Follow(ctx, obj, o.isStale, o.opts.Unverified); err != nil {
			return nil, err
		}
		for _, path := range open {
			o.reportOpen(path)
		}
		// An entry at a version that the CRD lacks cannot be left: the next write would erase them all.
		relabeller.Stale = func(version string) bool { return !o.Def.Lists(version) }
	}
	obj, dead, err := relabeller.Apply(obj)
	if err != nil {
		return nil, fault.Refusedf("%w", err)
	}
	for _, path := range dead {
		o.reportDead(path)
	}
	return obj, nil
}

const unmapped = "unmapped-owned-path"

func (o *owners) reportOpen(path object.Path) {
	outcome := "Its entry in managedFields is left as it is"
	if o.opts.Unverified {
		outcome = "Going on, as the step is marked unverified: an apply that leaves the field out will not remove it"
	} else {
		o.left.Store(true)
	}
	o.warned.Store(true)
	o.env.Findings.Warn(unmapped, o.String(), path.String(), fmt.Sprintf(
		"a manager owns this path, and what it would own for that in %s could not be worked out. %s", o.Resource.Version(), outcome))
}

func (o *owners) reportDead(path object.Path) {
	letGo := append(o.env.Accepted(o.opts.Safety).Paths(o.Def.Name, verdict.Dropped), o.opts.Ignore...)
	if o.converted == nil && path.Under(letGo) { // With no webhook, nothing can have taken its place.
		o.env.Findings.Info(unmapped, o.String(), path.String(), "a manager owns this path, which "+o.Resource.Version()+" lacks. Take it out of that manager's manifests")
		return
	}
	o.warned.Store(true)
	o.env.Findings.Warn(unmapped, o.String(), path.String(), fmt.Sprintf(
		"a manager owns this path, which %s lacks, so nobody will own the field that took its place. "+
			"If its value was moved, say where: upgrade storage %s --renamed '%s=NEW'", o.Resource.Version(), o, path))
}

// err says that the old versions are still needed.
func (o *owners) err() error {
	if !o.left.Load() {
		return nil
	}
	return fault.Refusedf("some managedFields of %s still need an old version, so none is retired, and storedVersions was left as it is.\n"+
		"If their values live on only in one stash annotation, have those managers apply at the new version, or give up that ownership "+
		"with `unverified: true` (--unverified). If the webhook could not be called from here, grant the permission to create services/proxy "+
		"in its namespace, forward its port and pass --webhook-url, or say where they went with --renamed OLD=NEW", o)
}
