package offline

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/gitops/leftover"
	"github.com/upgrade/upgrade/internal/gitops/overlay"
	"github.com/upgrade/upgrade/internal/gitops/repo"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/store/memory"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// FilesOptions says which migrations to apply to which manifests.
type FilesOptions struct {
	Set spec.Set
	// Dir is the folder that Set came from, if any.
	Dir string
	// The migrations with From < version <= To run. A To of 0 sets no limit.
	From, To uint64
	Params   map[string]string
	// Paths are files and folders, or just "-" for Stdin. Exclude holds patterns as in .gitignore.
	Paths, Exclude []string
	Stdin          io.Reader
	// CRDs, if any, are those of the next release.
	CRDs []*crd.Definition
	// Write replaces the files that change. With Strict, a warning prevents that.
	Write, Strict bool
	// Show, if set, gets each diff once all has gone well, and the report then has none. For "-" it gets the new content.
	Show func([]byte) error
}

// Files migrates manifests. The report has Migrations, Files and Findings, also with an error, after which nothing was written.
func Files(ctx context.Context, opts FilesOptions) (report.Report, error) {
	run := &filesRun{FilesOptions: opts, held: map[string]map[int]*memory.Record{}, failed: map[string]bool{}}
	run.report.Migrations, run.drafts.Spool = []report.Migration{}, &run.spool
	defer run.spool.Close()
	err := run.all(ctx)
	run.report.Findings = run.findings.List()
	return run.report, err
}

type filesRun struct {
	FilesOptions
	*inputs
	migrator *migrator
	next     release
	scanner  *leftover.Scanner
	builder  *kustomize.Builder
	builds   builds
	overlays overlay.Migrator

	// piped is the content of Stdin.
	piped []byte
	// held has the records of the objects that the migrator holds, by file and number, from 1.
	held   map[string]map[int]*memory.Record
	spool  repo.Spool
	drafts repo.Drafts
	shows  []repo.Blob

	findings fault.Findings
	left     left
	report   report.Report
	// errs are all that is wrong, and failed the files in which it is.
	errs    []error
	failed  map[string]bool
	invalid int
	// hasSources says that the paths hold a manifest, a template or a part of a kustomization.
	hasSources bool
}

func (r *filesRun) all(ctx context.Context) error {
	if slices.Contains(r.Paths, "-") && (r.Write || len(r.Paths) > 1) {
		return fault.Usagef(`"-" reads standard input and prints the migrated manifests. Give it alone, and without --write`)
	}
	set, err := r.selected()
	if err != nil {
		return err
	}
	if r.inputs, err = newInputs(r.FilesOptions); err != nil {
		return err
	}
	if r.Paths[0] == "-" {
		if r.piped, err = yamlfile.ReadFile("-", r.Stdin); err != nil {
			return err
		}
	}
	r.migrator, r.next, r.scanner = newMigrator(set), newRelease(r.CRDs, set, &r.findings), leftover.New(ctx, set)
	r.scanner.Migrate = func(obj object.Object) (object.Object, bool, error) {
		record, _ := r.migrator.one(ctx, kustomize.Rendered{Object: obj})
		return record.Object, len(record.Descendants()) > 0, record.Refusal
	}
	r.buildAll(ctx)
	r.migrateHeld(ctx)
	r.migrateOverlays(ctx)
	r.scanner.Inline = r.tree.InlineUses()
	for _, entry := range r.entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.visit(ctx, entry)
	}
	r.errs = append(r.errs, r.checkRenders(ctx))
	return r.conclude(ctx)
}

func (r *filesRun) conclude(ctx context.Context) error {
	r.findings.Adopt(r.left.findings())
	if !r.hasSources && len(r.failed) == 0 {
		r.findings.Warn("no-objects", "", "", "there is no manifest to migrate. Check the paths")
	}
	if r.invalid > 0 {
		r.errs = append(r.errs, fault.Refusedf("the CRDs would refuse %s. Nothing was written", fault.Count(r.invalid, "migrated object")))
	}
	for i := range r.report.Migrations {
		if m := &r.report.Migrations[i]; m.Ran && m.State != report.Failed {
			m.State = report.Applied
		}
	}
	if err := fault.Join(r.spool.Err(), r.together()); err != nil {
		return err
	}
	switch {
	case !r.Write:
	case r.Strict && r.findings.Has(report.Warning):
		return fault.Refusedf("there are warnings, and --strict is set. Nothing was written. Deal with them, or leave --strict out")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		if err := r.drafts.Write(); err != nil {
			return err
		}
	}
	for _, blob := range r.shows {
		if err := r.Show(r.spool.Get(blob)); err != nil {
			return err
		}
	}
	return r.spool.Err()
}

// together returns the errors as one. Of very many it keeps the class, and the findings name the objects.
func (r *filesRun) together() error {
	const most = 200
	errs := slices.DeleteFunc(r.errs, func(err error) bool { return err == nil })
	if more := len(errs) - most; more > 0 {
		errs = append(errs[:most:most], fault.Restate(fault.Join(errs[most:]...), fmt.Sprintf("and %d more", more)))
	}
	return fault.Join(errs...)
}

// selected binds the migrations in the range.
func (r *filesRun) selected() (spec.Set, error) {
	if r.To != 0 && r.To < r.From {
		return nil, fault.Usagef("--to %d is below --from %d, and migrations do not run backwards. Swap them", r.To, r.From)
	}
	if err := r.Set.CheckParams(r.Params); err != nil {
		return nil, err
	}
	var set spec.Set
	for _, m := range r.Set {
		if m.Version <= r.From || r.To != 0 && m.Version > r.To {
			continue
		}
		bound, err := m.Bind(r.Params)
		if err != nil {
			return nil, err
		}
		// Files are a part of a cluster, so an object that a match names may be elsewhere.
		for i := range bound.Steps {
			bound.Steps[i].Match.Optional = true
		}
		for _, warning := range m.Warnings {
			r.findings.Add(warning)
		}
		set, r.report.Migrations = append(set, bound), append(r.report.Migrations, pending(bound))
	}
	if len(set) == 0 {
		r.findings.Info("no-migrations", "", "", "no migration is in the range. --from is the last version that the files have already")
	}
	return set, nil
}
