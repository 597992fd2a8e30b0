package runner

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// VerifyOnly checks the conversion of everything in Verify, and writes nothing.
func (r *Runner) VerifyOnly(ctx context.Context) (err error) {
	if err := r.Validate(); err != nil {
		return err
	}
	if err := r.Wait(ctx); err != nil {
		return err
	}
	if r.Verify, err = r.fullNames(ctx, r.Verify, isCustom); err != nil {
		return err
	}
	return r.verify(ctx, nil)
}

// verify checks each CRD in Verify. due holds the migrations that are about to run.
func (r *Runner) verify(ctx context.Context, due spec.Set) error {
	migrated := slices.Clone(r.Storage)
	for _, m := range due {
		for _, s := range m.Steps {
			if s.Storage != nil {
				migrated = append(migrated, s.Storage.CRD)
			}
		}
	}
	defs, err := r.toVerify(ctx)
	if err != nil {
		return err
	}
	var errs fault.Collector
	for _, def := range defs {
		opts := r.VerifyOptions
		opts.InPod, opts.Namespaces, opts.Progress = r.InPod, r.ObjectNamespaces, r.Progress
		opts.Accept, opts.Draft = r.Accept, r.Draft
		opts.Namespace = cmp.Or(opts.Namespace, r.Home.Namespace)
		opts.StorageFollows = slices.ContainsFunc(migrated, func(pattern string) bool {
			matches, _ := path.Match(pattern, def.Name)
			return matches
		})
		if !errs.Add(verify.Run(ctx, r.Client, def, opts, r.Findings)) {
			break
		}
	}
	return errs.Err()
}

// toVerify returns what Verify names, each once. It refuses samples of which none would be checked,
// so that a wrong file does not look like a pass.
func (r *Runner) toVerify(ctx context.Context) ([]*crd.Definition, error) {
	var defs []*crd.Definition
	for _, pattern := range r.Verify {
		found, err := r.Client.FindCRDs(ctx, pattern)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && !r.Optional && r.Phase != spec.Pre {
			return nil, crd.NoMatch(pattern)
		}
		for _, def := range found {
			if !slices.ContainsFunc(defs, func(other *crd.Definition) bool { return other.Name == def.Name }) {
				defs = append(defs, def)
			}
		}
	}
	return defs, verify.MatchSamples(r.VerifyOptions.Samples, defs)
}
