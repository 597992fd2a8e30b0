package step

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
)

func storagePermissions(a Access, s *spec.Step) []rbac.Permission {
	list := PatternPermissions(s.Storage.CRD)
	for _, r := range a.Resolver.Pattern(s.Storage.CRD) {
		list = append(list, storageversion.Permissions(r, s.Storage.ViaStatus)...)
	}
	for _, r := range a.resolve(s.Storage.Children...) {
		list = append(list, a.toRewrite(r, "", "")...)
	}
	return list
}

// PatternPermissions are those that it takes to find the CRDs that a name or a glob matches.
func PatternPermissions(pattern string) []rbac.Permission {
	switch {
	case crd.IsGlob(pattern):
		return rbac.On(kube.CRDs.GroupResource(), "", "", "list")
	case storageversion.IsBuiltIn(pattern):
		return nil
	}
	return rbac.On(kube.CRDs.GroupResource(), "", pattern, "get")
}

// storageOptions adds the keys of a storage step to the settings of a run.
func storageOptions(opts storageversion.Options, s *spec.Step) storageversion.Options {
	opts.Ignore, opts.Unverified, opts.Renamed = s.Ignore, s.Unverified, s.Storage.Renamed
	opts.Version, opts.ViaStatus, opts.Force, opts.Children = s.Storage.Version, s.Storage.ViaStatus, s.Storage.Force, nil
	for _, kind := range s.Storage.Children {
		opts.Children = append(opts.Children, spec.Kind(kind))
	}
	return opts
}

// CheckScope refuses a migration that cannot be limited to some namespaces.
func CheckScope(m *spec.Migration, namespaces []string) error {
	if len(namespaces) == 0 || !slices.ContainsFunc(m.Steps, func(s spec.Step) bool { return s.Storage != nil }) {
		return nil
	}
	return fault.Refusedf("%s: `storage` must rewrite the objects of every namespace before it can trim storedVersions, "+
		"so it cannot run under --object-namespace. Have a cluster administrator run `upgrade storage`, and leave it out of this set", m.File)
}

func (r *run) storage(ctx context.Context) error {
	env, keys := r.cluster().Env, r.Step.Storage
	planned := r.Mode == Plan && r.cluster().Overlay.Has(object.Key{GroupKind: kube.CRDs.GroupKind(), Name: keys.CRD})
	targets, err := storageversion.Find(ctx, env.Client, keys.CRD, keys.Optional || r.Migration.Phase == spec.Pre || planned)
	if err != nil || len(targets) == 0 && storageversion.Unforeseeable(env, r.Env.Storage, keys.CRD, nil) {
		return err
	}
	r.skipped = len(targets) == 0
	// A CRD that is refused does not hold up the others.
	var errs []error
	for _, target := range targets {
		err := target.Run(ctx, env, storageOptions(r.Env.Storage, r.Step), &r.tally)
		if errs = append(errs, err); err != nil && fault.ExitCode(err) != fault.ExitRefused {
			break
		}
	}
	return fault.Join(errs...)
}
