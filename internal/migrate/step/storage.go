package step

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
)

func storagePermissions(a Access, s *spec.Step) []rbac.Permission {
	list := PatternPermissions(s.Storage.CRD)
	for _, r := range a.Resolver.Pattern(s.Storage.CRD) {
		list = append(list, storageversion.Permissions(r, s.Storage.ViaStatus)...)
	}
	for _, r := range a.resolve(s.Storage.Children...) {
		list = slices.Concat(list, a.toRewrite(r, "", ""), a.toChangeOwners(r, "", ""))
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

// CheckScope refuses a migration that cannot be limited to some namespaces.
func CheckScope(m *spec.Migration, namespaces []string) error {
	if len(namespaces) == 0 || !slices.ContainsFunc(m.Steps, func(s spec.Step) bool { return s.Storage != nil }) {
		return nil
	}
	return fault.Refusedf("%s: `storage` must rewrite the objects of every namespace before it can trim storedVersions, "+
		"so it cannot run under --object-namespace. Have a cluster administrator run `upgrade storage`, and leave it out of this set", m.File)
}

func (r *run) storage(ctx context.Context) error {
	keys, opts := r.Step.Storage, r.Env.Storage
	opts.Ignore, opts.Accept, opts.Unverified, opts.Renamed = r.Ignore, r.Accept, r.Unverified, keys.Renamed
	opts.Version, opts.ViaStatus, opts.Force, opts.Children = keys.Version, keys.ViaStatus, keys.Force, keys.Children

	targets, err := r.Targets, error(nil)
	if targets == nil {
		targets, err = storageversion.Find(ctx, r.Cluster.Env().Client, keys.CRD, keys.Optional || r.Migration.Phase == spec.Pre)
	}
	if len(targets) == 0 && (err == nil || fault.OneObject(err)) {
		if _, unknown := r.Cluster.Trimmed(keys.CRD, nil); unknown != nil {
			return nil //nolint:nilerr // An earlier step makes the CRD, and the store has said so.
		}
	}
	if err != nil {
		return err
	}
	r.skipped = len(targets) == 0
	var errs fault.Collector
	var mappings []releases.Mapping
	for _, target := range targets {
		if len(targets) == 1 && target.Def != nil {
			r.from, r.to = target.Def.OldStored(), target.Def.Storage()
		}
		err := target.Run(ctx, r.Cluster, opts, &r.tally)
		if !errs.Add(err) {
			return errs.Err()
		}
		if err == nil && r.HelmReleases {
			mappings = append(mappings, target.ForReleases(r.Cluster.Env(), opts.Safety)...)
		}
	}
	errs.Add(r.rewriteReleases(ctx, mappings))
	return errs.Err()
}
