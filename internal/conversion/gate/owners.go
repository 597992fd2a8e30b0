package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Owners takes managedFields through a conversion webhook, to the storage version. It is safe for concurrent use.
type Owners struct {
	env    *Env
	def    *crd.Definition
	safety Safety
	direct *Direct

	mu    sync.Mutex
	known map[[sha256.Size]byte]*shape
}

// NewOwners is for a CRD that has a webhook.
func NewOwners(env *Env, def *crd.Definition, safety Safety) *Owners {
	return &Owners{env: env, def: def, safety: safety, direct: NewDirect(env, def, safety), known: map[[sha256.Size]byte]*shape{}}
}

// Follow returns an object at the storage version with its entries of stale versions there too, and the owned paths
// whose new place it could not work out. An entry that has such a path is left as it is, unless forced.
// So is one whose version the CRD does not list, since nothing converts that.
func (o *Owners) Follow(ctx context.Context, obj object.Object, stale func(version string) bool, force bool) (_ object.Object, open []object.Path, err error) {
	var versions []string
	for _, entry := range managedfields.Entries(obj) {
		if version := object.Version(entry.APIVersion()); version != o.def.Storage() && stale(version) && o.def.Lists(version) && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	followed := obj
	for _, version := range versions {
		mapping, err := o.mapping(ctx, obj, version)
		if err != nil {
			return nil, nil, err
		}
		if followed, err = mapping.Apply(followed, force); err != nil {
			return nil, nil, fault.Refusedf("%w", err)
		}
		open = append(open, mapping.Open()...)
		if o.def.Serves(version) && len(mapping.Open()) == 0 {
			o.warnOfSticky(obj, version, mapping.Sticky)
		}
	}
	return followed, open, nil
}

func (o *Owners) warnOfSticky(obj object.Object, version string, paths []object.Path) {
	for _, path := range paths {
		o.env.Findings.Warn("apply-at-old-version", obj.String(), path.String(), fmt.Sprintf(
			"this is now owned at %[1]s. The next server-side apply at %[2]s cannot remove it or a part of it, and may conflict over it: the webhook fills it in, "+
				"or %[1]s holds as one value what had several owners or items. Move the manifests to %[1]s before they change it", o.def.Storage(), version))
	}
}

// shape holds the Mapping of the first object of one shape. Its lock is held while that is worked out.
type shape struct {
	sync.Mutex
	mapping *managedfields.Mapping
}

// mapping asks the cluster only about the first object of each shape, if the answer fits the others.
func (o *Owners) mapping(ctx context.Context, obj object.Object, version string) (*managedfields.Mapping, error) {
	const maxShapes = 2000
	key := managedfields.Shape(obj, o.def.Schema(o.def.Storage()), o.def.APIVersion(version))
	o.mu.Lock()
	known := o.known[key]
	if known == nil {
		if len(o.known) >= maxShapes {
			clear(o.known)
		}
		known = &shape{}
		o.known[key] = known
	}
	o.mu.Unlock()

	known.Lock()
	first := known.mapping
	if first == nil {
		defer known.Unlock()
		mapping, err := o.workOut(ctx, obj, version)
		known.mapping = mapping
		return mapping, err
	}
	if known.Unlock(); first.FitsShape {
		return first, nil
	}
	return o.workOut(ctx, obj, version)
}

func (o *Owners) workOut(ctx context.Context, obj object.Object, version string) (*managedfields.Mapping, error) {
	before, err := o.viewAt(ctx, obj, version)
	if err != nil {
		return nil, err
	}
	var probeErr error
	storage := o.def.Storage()
	probe := o.direct.Probe(ctx, o.env.Client, o.def, storage, obj)
	mapping, err := managedfields.Reshape{
		Before: before, After: obj, From: o.def.Schema(version), To: o.def.Schema(storage), Renamed: o.safety.Renamed, FromServed: o.def.Serves(version),
		Probe: func(objs []object.Object) (results []object.Object, _ error) {
			results, probeErr = probe(objs)
			return results, probeErr
		},
	}.Converted(o.def.APIVersion(version))
	if err != nil && probeErr == nil {
		err = fault.Refusedf("%w", err)
	}
	return mapping, err
}

// viewAt returns the object at another version, or nil if neither the API server nor the webhook will give that.
func (o *Owners) viewAt(ctx context.Context, obj object.Object, version string) (object.Object, error) {
	if o.def.Serves(version) {
		view, err := o.env.Client.GetRevision(ctx, kube.ResourceOf(o.def, version), kube.Item{Object: obj})
		return view.Object, err
	}
	views, err := o.direct.Probe(ctx, o.env.Client, o.def, version, obj)([]object.Object{obj})
	if err != nil {
		return nil, err
	}
	return views[0], nil
}
