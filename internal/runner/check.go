package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/pkg/report"
)

// Check finds out what applying the next release's CRDs would break. With a set, that includes its pending migrations.
func (r *Runner) Check(ctx context.Context, next []*crd.Definition) (err error) {
	var h history
	if len(r.Set) > 0 {
		h, err = r.readHistory(ctx)
	} else {
		err = r.Wait(ctx)
	}
	if err != nil {
		return err
	}
	r.Report.Migrations = h.report()
	for _, def := range next {
		next := check.CRD{Walker: kube.Walker{Client: r.Client, Progress: r.Progress}, Findings: r.Findings, Next: def, Ignore: r.StorageOptions.Ignore}
		if err := next.Run(ctx); err != nil {
			return fmt.Errorf("checking CRD %s: %w", def.Name, err)
		}
		for _, s := range h {
			// A pre migration runs while the old CRD is still in place.
			if !s.open() || s.Phase == spec.Pre {
				continue
			}
			for i := range s.Steps {
				if err := r.checkStep(ctx, s.Migration, &s.Steps[i], def); err != nil {
					return err
				}
			}
		}
	}
	if r.Findings.Has(report.Error) {
		return fault.Refusedf("the cluster is not ready for these CRDs. Each finding names its cure")
	}
	return nil
}

// checkStep reports a pending step that would be refused once the CRD is applied.
func (r *Runner) checkStep(ctx context.Context, m *spec.Migration, s *spec.Step, next *crd.Definition) error {
	if s.Storage != nil && s.Storage.CRD == next.Name && s.Storage.Version != "" && crd.Older(next.Storage(), s.Storage.Version) {
		r.Findings.Error("storage-version-too-old", s.Position, "", fmt.Sprintf(
			"the step expects %s to store %s, but the new CRD stores %s. Set `storage: true` on that version", next.Name, s.Storage.Version, next.Storage()))
	}
	own := slices.DeleteFunc(slices.Clone(s.Match.APIVersions), func(apiVersion string) bool { return object.Group(apiVersion) != next.Spec.Group })
	if s.Match.Kind != next.Spec.Names.Kind || len(own) == 0 || slices.ContainsFunc(own, func(apiVersion string) bool { return next.Serves(object.Version(apiVersion)) }) {
		return nil
	}
	resource, err := cluster.ResolveAny(ctx, r.Client, own, s.Match.Kind)
	if errors.Is(err, store.ErrAbsent) {
		return nil
	}
	if err != nil {
		return err
	}
	first, err := kube.First(ctx, r.Client, kube.Query{Resource: resource, MetadataOnly: true})
	if first.Exists() {
		r.Findings.Error("migration-version-dropped", s.Position, "", fmt.Sprintf(
			"this pending step matches %s at %s, which the new CRD does not serve. Run it first: upgrade run --to %d", s.Match.Kind, strings.Join(own, ", "), m.Version))
	}
	return err
}
