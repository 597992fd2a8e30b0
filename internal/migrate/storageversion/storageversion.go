// Package storageversion stores the objects of a resource again at its storage version, and then trims
// status.storedVersions, so that older versions can be removed.
package storageversion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// DefaultSettle outlasts a write that began before the storage version changed: the server ends one after 34 s.
const DefaultSettle = 40 * time.Second

// Options are the keys of a storage step, and what the run adds to them.
type Options struct {
	gate.Safety
	// Version is the oldest storage version that will do. It may be empty.
	Version string
	// Children are the kinds whose ownerReferences are to name the storage version.
	Children  []spec.Kind
	ViaStatus bool
	Force     bool
	// HelmReleases is for the caller to act on, once for all targets.
	HelmReleases bool

	Settle time.Duration
	// Strict stops before any write if ownership of a field would be lost.
	Strict bool
	// Checkpoints lets a rewrite go on where a killed one stopped. It may be nil.
	Checkpoints Checkpoints
}

// Checkpoints keeps one note for each CRD.
type Checkpoints interface {
	Checkpoint(crd string) string
	SaveCheckpoint(ctx context.Context, crd, note string) error
}

// Target is one resource to rewrite.
type Target struct {
	// Resource is at the storage version of Def, which is nil for a built-in resource.
	Resource kube.Resource
	Def      *crd.Definition
	// Retiring has versions that are to go, though they may be served and newer than the storage version.
	Retiring []string
	// trimmed says that an earlier step has done the work, though Def and the objects do not show it.
	trimmed bool
}

func (t Target) String() string { return t.Resource.GroupResource().String() }

// IsBuiltIn reports whether a storage argument names a built-in resource, such as "secrets" or "deployments.apps".
func IsBuiltIn(pattern string) bool {
	return !crd.IsGlob(pattern) && kube.IsBuiltIn(schema.ParseGroupResource(pattern).Group)
}

// Find returns the targets that a name or a glob matches. None is an error, unless optional.
func Find(ctx context.Context, client *kube.Client, pattern string, optional bool) ([]Target, error) {
	var targets []Target
	var found []*crd.Definition
	var err error
	if !IsBuiltIn(pattern) {
		found, err = client.FindCRDs(ctx, pattern)
	}
	// A newer Kubernetes has groups that this program does not know.
	if name := schema.ParseGroupResource(pattern); err == nil && len(found) == 0 && (IsBuiltIn(pattern) || !crd.IsGlob(pattern) && strings.HasSuffix(name.Group, ".k8s.io")) {
		var served []kube.Resource
		served, err = client.DiscoverGroup(ctx, name.Group)
		if i := slices.IndexFunc(served, func(r kube.Resource) bool { return r.Plural == name.Resource && r.Persistent && r.IsBuiltIn() }); i >= 0 {
			return []Target{{Resource: served[i]}}, nil
		}
	}
	switch {
	case err != nil || len(found) == 0 && optional:
		return nil, err
	case IsBuiltIn(pattern):
		return nil, fault.Refusedf("the cluster has no built-in resource %q. Give a plural with its group, such as widgets.example.com or deployments.apps", pattern)
	case len(found) == 0:
		return nil, crd.NoMatch(pattern)
	}
	for _, def := range found {
		targets = append(targets, Target{Resource: kube.ResourceOf(def, def.Storage()), Def: def})
	}
	return targets, nil
}

// Permissions are those that Run needs on a resource. Those on the children are the permissions of an edit.
func Permissions(r kube.Resource, viaStatus bool) []rbac.Permission {
	list := append(rbac.On(r.GroupResource(), "", "", "get", "list", "patch"), write.AdmissionPermissions()...)
	if onStatus := rbac.On(r.Status(), "", "", "patch"); viaStatus {
		list = append(list, onStatus...)
	} else if r.HasStatus && !r.IsBuiltIn() {
		// The gate dry-runs through status where admission denies writes at the old version.
		list = append(list, rbac.Optional(onStatus)...)
	}
	if name := r.GroupResource().String(); !r.IsBuiltIn() {
		list = slices.Concat(list, rbac.On(kube.CRDs.GroupResource(), "", name, "get"), rbac.On(kube.CRDs.Status(), "", name, "patch"))
	}
	return list
}

// refuseEarly checks what no rewrite can mend.
func (t Target) refuseEarly(opts Options) error {
	if opts.ViaStatus && !t.Resource.HasStatus {
		return fault.Refusedf("%s has no status subresource. Leave out `via: status`", t)
	}
	if t.Def == nil {
		if opts.Version != "" || len(opts.Renamed)+len(opts.Children) > 0 {
			return fault.Refusedf("%s is built in, so it can only be rewritten. Leave out version, renamed and children", t)
		}
		return nil
	}
	storage := t.Def.Storage()
	if opts.Version != "" && crd.Older(storage, opts.Version) {
		return fault.Refusedf("CRD %s stores %s, but %s is expected. Apply the release's CRD first: Helm never upgrades the crds/ folder", t, storage, opts.Version)
	}
	if !t.Def.Serves(storage) {
		return fault.Refusedf("CRD %s does not serve its storage version %s, so what is stored cannot be checked. Serve it", t, storage)
	}
	return nil
}

// oldVersions returns the versions other than the storage version in which objects may be stored.
func (t Target) oldVersions(opts Options) []string {
	if t.Def == nil || t.trimmed {
		return nil
	}
	old := t.Def.OldStored()
	// Nothing validates storedVersions, and guides tell people to patch it by hand. Force does not believe it.
	for _, version := range t.Def.Spec.Versions {
		if opts.Force && t.Def.Superseded(version.Name) && !slices.Contains(old, version.Name) {
			old = append(old, version.Name)
		}
	}
	return old
}

// gatedVersions returns the versions from which a write must be shown to lose nothing. Relabelling stores an object
// too, and an outdated entry is the very trace that a storedVersions trimmed by hand leaves. So it is checked
// against the old versions that can still be read.
func (t Target) gatedVersions(opts Options) []string {
	if t.rewritesAll(opts) {
		return t.oldVersions(opts)
	}
	return slices.DeleteFunc(t.Def.Served(), func(version string) bool { return !t.Def.Superseded(version) })
}

// rewritesAll reports whether every object must be written, and not only those with outdated managedFields.
func (t Target) rewritesAll(opts Options) bool {
	return t.Def == nil || opts.Force || len(t.oldVersions(opts)) > 0
}

var errFound = errors.New("found")

// anyObject reports whether the metadata of any object of a resource passes a test.
func anyObject(ctx context.Context, client *kube.Client, r kube.Resource, test func(object.Object) bool) (bool, error) {
	err := kube.Each(ctx, client, kube.Query{Resource: r, MetadataOnly: true}, func(item kube.Item) error {
		if test(item.Object) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// Needed reports whether Run would write anything. It only reads.
func (t Target) Needed(ctx context.Context, client *kube.Client, opts Options) (bool, error) {
	if err := t.refuseEarly(opts); err != nil || t.rewritesAll(opts) || opts.HelmReleases {
		return true, err
	}
	needed, err := anyObject(ctx, client, t.Resource, func(obj object.Object) bool { return t.needsRelabel(obj, opts) })
	if needed || err != nil {
		return needed, err
	}
	children, err := findChildren(ctx, client, opts.Children)
	for i := 0; i < len(children) && !needed && err == nil; i++ {
		needed, err = anyObject(ctx, client, children[i], t.namesOldOwner)
	}
	return needed, err
}

// Run migrates the target, counting objects in tally.
func (t Target) Run(ctx context.Context, c store.Cluster, opts Options, tally *fault.Tally) (err error) {
	if t.Def != nil {
		if t.trimmed, err = c.Trimmed(t.Def.Name, t.Def); errors.Is(err, store.ErrUnknown) {
			return nil
		}
	}
	if err := cmp.Or(err, t.refuseEarly(opts)); err != nil {
		return err
	}
	children, err := findChildren(ctx, c.Env().Client, opts.Children)
	if err != nil {
		return err
	}
	failedBefore := tally.Failed.Load()
	owners := t.newOwners(c.Env(), opts)
	if err := t.rewrite(ctx, c, owners, tally); err != nil {
		return err
	}
	for _, child := range children {
		if err := t.repoint(ctx, c, child, opts, tally); err != nil {
			return err
		}
	}
	if t.Def == nil {
		return tally.Err()
	}
	if tally.Failed.Load() > failedBefore {
		return fmt.Errorf("%w\nstoredVersions of %s was left as it is. Mend those objects and run again; "+
			"if an admission webhook refuses them, `via: status` may get past it", tally.Err(), t)
	}
	if err := owners.err(); err != nil {
		return err
	}
	if err := c.Trim(ctx, t.Def); err != nil || opts.Checkpoints == nil {
		return err
	}
	return opts.Checkpoints.SaveCheckpoint(ctx, t.String(), "")
}

// ForReleases returns what becomes of the target's objects in Helm's stored manifests. It is nil for a built-in resource.
func (t Target) ForReleases(env *gate.Env, safety gate.Safety) []releases.Mapping {
	if t.Def == nil {
		return nil
	}
	return []releases.Mapping{releases.ToStorageVersion(env, t.Def, t.isStale, safety)}
}
