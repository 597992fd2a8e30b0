package storageversion

import (
	"cmp"
	"context"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
)

func findChildren(ctx context.Context, client *kube.Client, kinds []spec.Kind) (children []kube.Resource, err error) {
	for _, kind := range kinds {
		r, found, err := client.Find(ctx, kind.APIVersion, kind.Kind)
		if !found {
			return nil, cmp.Or(err, fault.Refusedf("the cluster does not serve %s %s. Correct `children`", kind.APIVersion, kind.Kind))
		}
		children = append(children, r)
	}
	return children, nil
}

// repointed returns the object with its references to the target at the storage version.
// The garbage collector silently stops collecting an object whose owner it cannot look up.
func (t Target) repointed(obj object.Object) object.Object {
	path := object.Keys("metadata", "ownerReferences")
	for i, owner := range obj.Owners() {
		if owner.GroupKind() == t.Resource.GroupKind() && t.isStale(object.Version(owner.APIVersion())) {
			obj = obj.With(path.Index(i).Key("apiVersion"), t.Resource.APIVersion)
		}
	}
	return obj
}

func (t Target) namesOldOwner(obj object.Object) bool { return !object.Equal(t.repointed(obj), obj) }

func (t Target) repoint(ctx context.Context, c store.Cluster, child kube.Resource, opts Options, tally *fault.Tally) error {
	if needed, err := anyObject(ctx, c.Env().Client, child, t.namesOldOwner); err != nil || !needed {
		return err
	}
	query := store.Query{Rewrite: true, Safety: gate.Safety{Unverified: opts.Unverified}}
	objects, err := store.OpenServed(ctx, c, child.APIVersion, child.Kind, query)
	if err != nil {
		return err
	}
	selection := store.Selection{
		Collection: objects, Label: "updating owners of " + child.Plural, Tally: tally, MetadataOnly: true,
		Filter: func(listed kube.Item) (matched, wanted bool) {
			matched = t.namesOldOwner(listed.Object)
			return matched, matched
		},
	}
	return store.Mutate(ctx, selection, store.Mutator{
		HandOver: true,
		Change:   func(_ context.Context, obj object.Object) (object.Object, error) { return t.repointed(obj), nil },
	})
}
