package step

import (
	"context"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migration"
	"github.com/upgrade/upgrade/internal/object"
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

// storageOptions adds the keys of a storage step to the settings of a run.
func storageOptions(opts retire.Options, s *migration.Step) retire.Options {
	opts.Ignore, opts.Unverified, opts.Renamed = s.Ignore, s.Unverified, s.Storage.Renamed
	opts.Version, opts.ViaStatus, opts.Force, opts.Children = s.Storage.Version, s.Storage.ViaStatus, s.Storage.Force, nil
	for _, kind := range s.Storage.Children {
		opts.Children = append(opts.Children, retire.Child(kind))
	}
	return opts
}

// CheckScope refuses a migration that cannot be limited to some namespaces.
func CheckScope(m *migration.Migration, namespaces []string) error {
	if len(namespaces) == 0 || !slices.ContainsFunc(m.Steps, func(s migration.Step) bool { return s.Storage != nil }) {
		return nil
	}
	return fault.Refusedf("%s: `storage` must rewrite the objects of every namespace before it can trim storedVersions, "+
		"so it cannot run under --object-namespace. Have a cluster administrator run `upgrade storage`, and leave it out of this set", m.File)
}

func (r *run) storage(ctx context.Context) error {
	env, keys := r.cluster().Env, r.Step.Storage
	planned := r.Mode == Plan && r.cluster().Overlay.Has(object.Key{GroupKind: kube.CRDs.GroupKind(), Name: keys.CRD})
	targets, err := retire.Find(ctx, env.Client, keys.CRD, keys.Optional || r.Migration.Phase == migration.Pre || planned)
	if err != nil || len(targets) == 0 && retire.Unforeseeable(env, r.Env.Storage, keys.CRD, nil) {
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
	return errors.Join(errs...)
}
