package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) checkCommand() *cobra.Command {
	var release string
	command := &cobra.Command{
		Use:   "check PATH...",
		Short: "Before an upgrade: will it work?",
		Long: `Check reads the next release from files, folders or stdin (-), and holds its CRDs against the cluster: what the
installer will send, what Helm will delete, who still uses a version that goes, and what the new schemas do to live objects.
With --name it first tries the pending migrations on those objects, and reports only what is left. It writes nothing.`,
		Example: `  upgrade check chart/crds/
  helm template widgets ./chart --include-crds | upgrade check - --name widgets -n widgets-system`,
		Args: needs("a file or a folder of the next release's CRDs, or -"),
		RunE: a.action(func(ctx context.Context, paths []string) error {
			input, err := check.Read(paths, a.stdin, &a.findings, release != "")
			if err != nil {
				return err
			}
			if a.flags.run.Home.Name != "" || a.command.Flags().Changed("dir") {
				if err := a.loadSet(false); err != nil {
					return err
				}
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = func(p *printer) { p.beforeRelease, p.verdict = true, readiness(p.report, len(input.Definitions())) }
			return r.Check(ctx, input, release)
		}),
	}
	a.addLedgerFlags(command)
	a.flags.addParams(command.Flags())
	a.flags.addIgnore(command.Flags())
	command.Flags().StringVar(&release, "release", "", "the Helm release `NAME` that the input replaces, if its CRDs do not tell")
	return command
}

// readCRDs reads the CRDs among some manifests.
func (a *app) readCRDs(paths []string) ([]*crd.Definition, error) {
	input, err := check.Read(paths, a.stdin, &a.findings, false)
	return input.Definitions(), err
}

// readiness says "ready" only of what was looked at, and has no warning.
func readiness(result *report.Report, count int) string {
	has := func(wanted func(report.Finding) bool) bool { return slices.ContainsFunc(result.Findings, wanted) }
	crds := fault.Count(count, "CRD")
	switch {
	case !result.OK:
		return ""
	case has(func(f report.Finding) bool { return f.Code == check.Unchecked }):
		return "No error was found for " + crds + ", but not all could be checked."
	case has(func(f report.Finding) bool { return f.Severity == report.Warning }):
		return "No error was found for " + crds + ". Read the warnings before you upgrade."
	case has(func(f report.Finding) bool { return f.Code == check.Migrations }):
		return "The cluster is ready for " + crds + ", if the pending migrations run."
	}
	return "The cluster is ready for " + crds + "."
}
