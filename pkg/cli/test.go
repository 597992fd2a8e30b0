package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/offline"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) testCommand() *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:   "test",
		Short: "Validate the migrations and run their test cases",
		Long: `Test validates every migration, and runs the cases in its .test.yaml file twice: the second run must write nothing.
It also replays the whole set over its own output, and warns of any change. It needs no cluster.`,
		Example: `  upgrade test
  upgrade test --dir config/migrations --crds config/crd --strict`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if err := a.loadSet(false); err != nil {
				return err
			}
			crds, err := a.nextCRDs(paths)
			if err != nil {
				return err
			}
			result, err := offline.Test(ctx, a.flags.run.Set, a.migrationFiles(), a.flags.dir, crds)
			a.adopt(result)
			if fault.ExitCode(err) == fault.ExitDone || fault.ExitCode(err) == fault.ExitRefused {
				a.render = (*printer).cases
			}
			return err
		}),
	}
	a.flags.addDir(command.Flags())
	addNextCRDs(command.Flags(), &paths)
	return command
}

// cases prints each test case below its file, and why those that failed did.
func (p *printer) cases() {
	file, passed := "", 0
	for _, c := range p.report.Cases {
		if c.File != file {
			file = c.File
			p.colorf(bold, "%s", file)
		}
		if c.State == report.Passed {
			passed++
			p.colorf(green, "ok    %s", c.Name)
			continue
		}
		p.colorf(red, "FAIL  %s", c.Name)
		p.indented(c.Message)
		p.diff("  ", c.Diff)
	}
	p.gap()
	p.linef("%s valid; %s passed, %d failed.", fault.Count(len(p.report.Migrations), "migration"), fault.Count(passed, "case"), len(p.report.Cases)-passed)
}
