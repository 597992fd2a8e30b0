package step

import (
	"context"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migration"
	"github.com/upgrade/upgrade/internal/retire"
	"github.com/upgrade/upgrade/internal/rights"
)

func storageRights(a Access, s *migration.Step) []rights.Right {
	list := PatternRights(s.Storage.CRD)
	for _, r := range a.Resolver.Pattern(s.Storage.CRD) {
		list = append(list, retire.Rights(r, s.Storage.ViaStatus)...)
	}
	for _, r := range a.resolve(s.Storage.Children...) {
		list = append(list, a.toRewrite(r, "", "")...)
	}
	return list
}

// PatternRights are those that it takes to find the CRDs that a name or a glob matches.
func PatternRights(pattern string) []rights.Right {
	switch {
	case crd.IsGlob(pattern):
		return rights.On(kube.CRDs.GroupResource(), "", "", "list")
	case retire.IsBuiltIn(pattern):
		return nil
	}
	return rights.On(kube.CRDs.GroupResource(), "", pattern, "get")
}

// StorageOptions adds the keys of a storage step to the settings of a run.
func StorageOptions(opts retire.Options, s *migration.Step) retire.Options {
	opts.Ignore, opts.Unverified, opts.Renamed = s.Ignore, s.Unverified, s.Storage.Renamed
	opts.Version, opts.ViaStatus, opts.Force, opts.Children = s.Storage.Version, s.Storage.ViaStatus, s.Storage.Force, nil
	for _, kind := range s.Storage.Children {
		opts.Children = append(opts.Children, retire.Child(kind))
	}
	return opts
}

// ErrStorageScope is the refusal of storage under --object-namespace.
func ErrStorageScope() error {
	return fault.Refusedf("`storage` must rewrite the objects of every namespace before it can trim storedVersions, " +
		"so it cannot run under --object-namespace. Have a cluster administrator run `upgrade storage`, and leave it out of this set")
}

func (r *run) storage(ctx context.Context) error {
	if len(r.Scope.Only) > 0 {
		return ErrStorageScope()
	}
	env, keys := r.cluster().Env, r.Step.Storage
	targets, err := retire.Find(ctx, env.Client, keys.CRD, keys.Optional || r.Migration.Phase == migration.Pre)
	if err != nil {
		return err
	}
	r.skipped = len(targets) == 0
	for _, target := range targets {
		if err := target.Run(ctx, env, StorageOptions(r.Env.Storage, r.Step), &r.tally); err != nil {
			return err
		}
	}
	return nil
}
