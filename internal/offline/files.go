package offline

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/replace"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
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
	// Paths are files and folders, or just "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Write replaces the files that change. With Strict, a warning prevents that.
	Write, Strict bool
}

// Files migrates manifests. The report has Migrations, Files and Findings, also with an error, after which nothing
// was written. For "-", migrated is the new content.
func Files(ctx context.Context, opts FilesOptions) (result report.Report, migrated []byte, err error) {
	run := &filesRun{FilesOptions: opts, records: map[*yamlfile.File][]*memory.Record{}}
	run.report.Migrations = []report.Migration{}
	err = run.all(ctx)
	run.report.Findings = run.findings.List()
	return run.report, run.migrated, err
}

type filesRun struct {
	FilesOptions
	findings fault.Findings
	secrets  redact.Flow
	// records are those of each file's Objects.
	records  map[*yamlfile.File][]*memory.Record
	report   report.Report
	migrated []byte
}

func (r *filesRun) all(ctx context.Context) error {
	piped := slices.Contains(r.Paths, "-")
	if piped && (r.Write || len(r.Paths) > 1) {
		return fault.Usagef(`"-" reads standard input and prints the migrated manifests. Give it alone, and without --write`)
	}
	set, err := r.selected()
	if err != nil {
		return err
	}
	var own []string
	if r.Dir != "" {
		own = append(own, r.Dir)
	}
	files, err := yamlfile.Load(r.Paths, r.Stdin, own...)
	if err != nil {
		return err
	}
	stores := r.stores(files, set)
	for i, m := range set {
		r.warnOfUnseen(m, files)
		if r.report.Migrations[i], err = apply(ctx, m, replace.InManifests, stores...); err != nil {
			return err
		}
	}
	renames := renamesOf(set)
	var changed []yamlfile.Rewritten
	for _, file := range files {
		result, err := r.rewrite(file, renames)
		if err != nil {
			return err
		}
		if result.After != file {
			changed = append(changed, result)
		}
		if piped {
			r.migrated = result.After.Data
		}
	}
	switch {
	case !r.Write:
		return nil
	case r.Strict && r.findings.Has(report.Warning):
		return fault.Refusedf("there are warnings, and --strict is set. Nothing was written. Deal with them, or leave --strict out")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return yamlfile.Write(changed)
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

// stores returns one store for all the objects, unless some are there more than once.
func (r *filesRun) stores(files []*yamlfile.File, set spec.Set) []*memory.Store {
	var concerned []schema.GroupKind
	for _, m := range set {
		for i := range m.Steps {
			concerned = append(concerned, step.Concerns(&m.Steps[i])...)
		}
	}
	var all []placed
	for _, file := range files {
		way := wayTo(file.Path)
		for _, found := range file.Objects {
			made := &memory.Record{Object: found.Object, Position: found.Position}
			r.records[file], all = append(r.records[file], made), append(all, placed{made, way, slices.Contains(concerned, found.Object.GroupKind())})
		}
	}
	if len(all) == 0 {
		r.findings.Warn("no-objects", "", "", "there is no manifest to migrate. Check the paths")
	}
	parts := groups(all, 0)
	if len(parts) > 1 {
		first, second := duplicate(all, 0)
		r.findings.Info("duplicate-object", second.String(), "", fmt.Sprintf(
			"it is also at %s, so the files or folders are migrated apart, and lookup and list do not see from one into another", first.Position))
	}
	var stores []*memory.Store
	for _, group := range parts {
		stores = append(stores, memory.OfManifests(&r.findings, &r.secrets, group))
	}
	return stores
}

var readsData = regexp.MustCompile(`\.data\b`)

// warnOfUnseen warns of what a cluster would show to a migration, and files do not.
func (r *filesRun) warnOfUnseen(m *spec.Migration, files []*yamlfile.File) {
	var kinds []string
	for i := range m.Steps {
		if s := &m.Steps[i]; !step.NeedsCluster(s) {
			kinds = append(kinds, regexp.QuoteMeta(s.Match.Kind))
		}
	}
	if len(kinds) == 0 {
		return
	}
	// SOPS may have encrypted the kind too.
	mentioned := regexp.MustCompile(`kind"?:\s*["']?(ENC\[|(` + strings.Join(kinds, "|") + `)\b)`)
	source := string(m.Source)
	dataOnly := slices.Contains(kinds, "Secret") && readsData.MatchString(source) && !strings.Contains(source, "stringData")
	for _, file := range files {
		for _, skipped := range file.Skipped {
			if skipped.Opaque && (mentioned.MatchString(skipped.Text) || skipped.Text == "" && mentioned.Match(file.Data)) {
				r.findings.Warn("not-migrated", skipped.Path, "", "it may hold a kind that the migrations match, but is "+skipped.Reason)
			}
		}
		for _, found := range r.records[file] {
			if dataOnly && found.Object.IsSecret() && len(found.Object.Map("stringData")) > 0 {
				r.findings.Warn("string-data", found.String(), ".stringData",
					"a migration works on .data, and does not see these keys, which a server would move there. Check them by hand")
			}
		}
	}
}

func renamesOf(set spec.Set) []object.Rename {
	var renames []object.Rename
	for _, m := range set {
		for i := range m.Steps {
			if edit := m.Steps[i].Edit; edit != nil {
				renames = append(renames, edit.Renames()...)
			}
		}
	}
	return renames
}

// rewrite reports on a file. If it does not change, the result's After is the file itself.
func (r *filesRun) rewrite(file *yamlfile.File, renames []object.Rename) (yamlfile.Rewritten, error) {
	changes := map[int]yamlfile.Change{}
	for i, now := range r.records[file] {
		if after := now.Descendants(); len(after) > 0 || now.Object == nil || !object.Equal(now.Object, file.Objects[i].Object) {
			changes[i] = yamlfile.Change{Object: now.Object, After: after}
		}
	}
	result := yamlfile.Rewritten{Before: file, After: file}
	switch {
	case len(changes) > 0:
		var err error
		if result, err = file.Rewrite(changes, renames...); err != nil {
			return result, err
		}
		r.report.Files = append(r.report.Files, report.File{Path: file.Path, State: report.Changed, Diff: result.Diff(r.secrets.Hider())})
		if len(result.After.Objects) == 0 {
			r.findings.Info("file-emptied", file.Path, "", "no object is left in it. Delete it, and any kustomization's entry for it")
		}
	case len(file.Objects) > 0:
		r.report.Files = append(r.report.Files, report.File{Path: file.Path, State: report.Unchanged})
	}
	for _, position := range result.Reformatted {
		r.findings.Warn("reformatted", position, "", "this document's layout could not be kept. Check its diff for lost comments")
	}
	for _, skipped := range file.Skipped {
		r.report.Files = append(r.report.Files, report.File{Path: skipped.Path, State: report.Skipped, Message: skipped.Reason})
	}
	return result, nil
}
