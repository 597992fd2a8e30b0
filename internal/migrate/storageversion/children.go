package storageversion

import (
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/write"
)

func findChild(ctx context.Context, client *kube.Client, child spec.Kind) (kube.Resource, error) {
	r, found, err := client.Find(ctx, child.APIVersion, child.Kind)
	if err == nil && !found {
		err = fault.Refusedf("the cluster does not serve %s %s. Correct `children`", child.APIVersion, child.Kind)
	}
	return r, err
}

// repointed returns the object with its references to the target at the storage version.
// The garbage collector silently stops collecting an object whose owner it cannot look up.
func (t Target) repointed(obj object.Object) object.Object {
	path := object.Keys("metadata", "ownerReferences")
	for i, owner := range obj.Owners() {
		if owner.GroupKind() == t.Resource.GroupKind() && t.Def.Retired(object.Version(owner.APIVersion())) {
			obj = obj.With(path.Index(i).Key("apiVersion"), t.Resource.APIVersion)
		}
	}
	return obj
}

func (t Target) namesOldOwner(obj object.Object) bool { return !object.Equal(t.repointed(obj), obj) }

func (t Target) repoint(ctx context.Context, env *write.Env, child spec.Kind, opts Options, tally *fault.Tally) error {
	r, err := findChild(ctx, env.Client, child)
	if err != nil {
		return err
	}
	if needed, err := anyObject(ctx, env.Client, r, t.namesOldOwner); err != nil || !needed {
		return err
	}
	writer, err := write.Open(ctx, env, r, write.Safety{Unverified: opts.Unverified})
	if err != nil {
		return err
	}
	if err := writer.Gate(ctx, kube.Query{}, func(item kube.Item) bool { return !t.namesOldOwner(item.Object) }, nil); err != nil {
		return err
	}
	return env.Walk(ctx, "updating owners of "+r.Plural, kube.Query{Resource: r, MetadataOnly: true}, func(ctx context.Context, listed kube.Item) error {
		if !t.namesOldOwner(listed.Object) {
			return nil
		}
		tally.Matched.Add(1)
		changed, err := writer.Change(ctx, listed.Namespace(), listed.Name(), t.repointed)
		if changed {
			tally.Changed.Add(1)
		}
		return tally.Absorb(listed.String(), err)
	})
}
