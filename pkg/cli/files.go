package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/offline"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) filesCommand() *cobra.Command {
	var opts offline.FilesOptions
	command := &cobra.Command{
		Use:   "files PATH...",
		Short: "Apply the migrations to manifests on disk",
		Long: `Files applies migrations to the YAML and JSON manifests in files and folders, and prints a diff. It needs no cluster.
Comments and layout stay. --write changes all of the files or none.

With - it reads standard input and prints the migrated manifests.`,
		Example: `  upgrade files --from 6 deploy/
  upgrade files --from 6 --write deploy/
  helm template shop ./chart | upgrade files -`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			opts.Paths = args
			return a.files(ctx, opts)
		}),
	}
	set := command.Flags()
	a.flags.addDir(set)
	a.flags.addParams(set)
	a.flags.addExitCode(set)
	set.Var(single(&opts.From, "VERSION", "", spec.ParseVersion), "from", "the last migration that the files have already")
	set.Var(versionValue(&opts.To), "to", "the last migration to apply")
	set.BoolVar(&opts.Write, "write", false, "change the files")
	return command
}

func (a *app) files(ctx context.Context, opts offline.FilesOptions) error {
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
	a.ownsStdout = a.flags.output != outputJSON
	result, migrated, err := offline.Files(ctx, opts)
	a.adopt(result)
	if err != nil {
		return err
	}
	if opts.Paths[0] != "-" {
		p := &printer{colored: isTerminal(a.stdout) && os.Getenv("NO_COLOR") == ""}
		for _, file := range result.Files {
			p.diff("", file.Diff)
		}
		migrated = p.Bytes()
	}
	if a.ownsStdout {
		if _, err := a.stdout.Write(migrated); err != nil {
			return fmt.Errorf("writing to standard output: %w", err)
		}
	}
	a.render = func(p *printer) { p.files(opts.Write, opts.Paths[0] == "-") }
	if changed := countFiles(result.Files, report.Changed); changed > 0 && a.flags.run.ExitCode {
		return fault.Refusedf("the migrations change %s, and --exit-code is set", fault.Count(changed, "file"))
	}
	return nil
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
