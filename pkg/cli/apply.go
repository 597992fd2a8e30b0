package cli

import (
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) applyCommand() *cobra.Command {
	var release string
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply PATH...",
		Short: "Take the cluster's CRDs to those of another release, forward or back",
		Long: `Apply reads a release from files, folders or stdin (-), checks it, and takes each of its CRDs there by a route that
loses nothing. Where a version goes, it serves both for a while, and stores the objects anew. It applies nothing but CRDs,
and deletes none. It can be stopped at any moment and run again.`,
		Example: `  upgrade apply chart/crds/ --dry-run
  helm template widgets ./chart --include-crds | upgrade apply - --helm-releases`,
		Args: needs("a file or a folder of the wanted CRDs, or -"),
		RunE: a.action(func(ctx context.Context, paths []string) error {
			input, err := check.Read(paths, a.stdin, &a.findings, false)
			if err != nil {
				return err
			}
			if dryRun {
				a.planWith("auto")
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = func(p *printer) {
				p.route()
				p.verdict = arrival(p.report, len(input.Definitions()), dryRun)
			}
			return r.Apply(ctx, input, release)
		}),
	}
	set := command.Flags()
	a.flags.addCluster(set)
	a.flags.addSettle(set)
	a.flags.addBackup(set)
	a.flags.addHelmReleases(set)
	a.addSafetyFlags(command)
	set.Var(choice(&a.flags.run.Phase, spec.Post, spec.Pre), "phase", "pre stops where the route needs the new release's webhook, or a version would go under the old operator")
	set.StringVar(&release, "release", "", "the Helm release `NAME` that the input replaces, if its CRDs do not tell")
	set.BoolVar(&dryRun, "dry-run", false, "check, print the route, and write nothing")
	return command
}

func arrival(result *report.Report, count int, isPlan bool) string {
	crds := fault.Count(count, "CRD")
	switch {
	case !result.OK:
		return ""
	case len(result.Route) == 0:
		return "Nothing to do for " + crds + "."
	case isPlan:
		return "This is a plan. Nothing was written."
	case slices.ContainsFunc(result.Route, func(stage report.Stage) bool { return stage.State == report.Pending }):
		return "The rest of the route is for after the release. Then run this again, without --phase pre."
	}
	return "The cluster has " + crds + " as wanted."
}

// route prints a row for each stage.
func (p *printer) route() {
	if len(p.report.Route) == 0 {
		return
	}
	rows := [][]string{{"CRD", "STAGE", "STATE", "CHANGED", "DETAIL"}}
	for _, stage := range p.report.Route {
		changed := "-"
		if stage.Changed > 0 {
			changed = strconv.Itoa(stage.Changed)
		}
		rows = append(rows, []string{stage.CRD, stage.Action, string(stage.State), changed, stage.Detail})
	}
	p.gap()
	p.table(rows)
}
