package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/repo"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/offline"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) filesCommand() *cobra.Command {
	var opts offline.FilesOptions
	var crds []string
	command := &cobra.Command{
		Use:   "files PATH...",
		Short: "Apply the migrations to manifests on disk",
		Long: `Files applies migrations to the YAML and JSON manifests in files and folders, and prints a diff. It needs no cluster.
Comments and layout stay. Patches and selectors of kustomize follow, and each kustomization must render what it did, migrated.
What is left to change by hand is listed by file and line. --write changes all of the files or none.

With - it reads standard input and prints the migrated manifests.`,
		Example: `  upgrade files --from 6 deploy/
  upgrade files --from 6 --write deploy/
  helm template shop ./chart | upgrade files -`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			opts.Paths = args
			return a.files(ctx, opts, crds)
		}),
	}
	set := command.Flags()
	a.flags.addDir(set)
	a.flags.addParams(set)
	a.flags.addExitCode(set)
	set.Var(single(&opts.From, "VERSION", "", spec.ParseVersion), "from", "the last migration that the files have already")
	set.Var(versionValue(&opts.To), "to", "the last migration to apply")
	addNextCRDs(set, &crds)
	set.Var(each(&opts.Exclude, "GLOB", checked(repo.CheckGlob)), "exclude", "leave out the files and folders that match, as in .gitignore; repeatable")
	set.BoolVar(&opts.Write, "write", false, "change the files")
	return command
}

func (a *app) files(ctx context.Context, opts offline.FilesOptions, crds []string) (err error) {
	if len(opts.Paths) == 0 {
		return fault.Usagef("name the files or folders to migrate, or - for standard input")
	}
	if err := a.loadSet(false); err != nil {
		return err
	}
	opts.Set, opts.Params, opts.Stdin, opts.Strict = a.flags.run.Set, a.flags.run.Params, a.stdin, a.flags.strict
	if !a.usesEmbedded() {
		opts.Dir = a.flags.dir
	}
	// Standard output is the diff or the manifests and nothing else, so that it can be piped.
	a.ownsStdout = !a.flags.isData()
	if a.ownsStdout {
		opts.Show = func(data []byte) error { return a.show(data, opts.Paths[0] != "-") }
	}
	if opts.CRDs, err = a.nextCRDs(crds); err != nil {
		return err
	}
	// What is live is one file and its results, so collecting more often costs little.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	result, err := offline.Files(ctx, opts)
	a.adopt(result)
	if err != nil {
		return err
	}
	a.render = func(p *printer) { p.files(opts.Write, opts.Paths[0] == "-") }
	if changed := countFiles(result.Files, report.Changed); changed > 0 && a.flags.run.ExitCode {
		return fault.Refusedf("the migrations change %s, and --exit-code is set", fault.Count(changed, "file"))
	}
	return nil
}

// show prints a diff, or manifests as they are.
func (a *app) show(data []byte, isDiff bool) error {
	if isDiff {
		p := &printer{colored: isTerminal(a.stdout) && os.Getenv("NO_COLOR") == ""}
		p.diff("", string(data))
		data = p.Bytes()
	}
	if _, err := a.stdout.Write(data); err != nil {
		return fmt.Errorf("writing to standard output: %w", err)
	}
	return nil
}

func addNextCRDs(set *pflag.FlagSet, paths *[]string) {
	set.Var(each(paths, "PATH", parseText), "crds", "the next release's CRD manifests, which must take the results; repeatable")
}

func (a *app) nextCRDs(paths []string) ([]*crd.Definition, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	input, err := check.Read(paths, a.stdin, &fault.Findings{}, false)
	return input.Definitions(), err
}

// adopt makes the results of a command that needs no cluster those of the program.
func (a *app) adopt(result report.Report) {
	a.report = result
	a.findings.Adopt(result.Findings)
}

func countFiles(files []report.File, state report.State) int {
	n := 0
	for _, file := range files {
		if file.State == state {
			n++
		}
	}
	return n
}

// files prints what goes with a diff: the files that were skipped, and the counts.
func (p *printer) files(written, piped bool) {
	const mostSkipped = 20
	skipped := 0
	for _, file := range p.report.Files {
		if file.State == report.Skipped {
			if skipped++; skipped <= mostSkipped || p.verbose {
				p.linef("skipped %s: %s", file.Path, file.Message)
			}
		}
	}
	if skipped > mostSkipped && !p.verbose {
		p.linef("skipped %d more, which -v lists", skipped-mostSkipped)
	}
	changed, unchanged := countFiles(p.report.Files, report.Changed), countFiles(p.report.Files, report.Unchanged)
	switch {
	case piped:
	case written || changed == 0:
		p.linef("%s changed, %d unchanged, %d skipped.", fault.Count(changed, "file"), unchanged, skipped)
	default:
		p.linef("%s would change, %d unchanged, %d skipped. Nothing was written: add --write.", fault.Count(changed, "file"), unchanged, skipped)
	}
}
