package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "audit [CRD...]",
		Short: "Which CRDs of this cluster need attention?",
		Long: `Audit shows each CRD that has an old stored version, objects that are applied at an old or a deprecated one, or
something broken, with the command for it. It then lists the sets of migrations that have run. CRD is a name or a glob.
It needs no files, and only the permissions to get and list. It exits 3 if something is broken now.`,
		Example: `  upgrade audit
  upgrade audit '*.example.com' --exit-code`,
		Annotations: traits(byHand), ValidArgsFunction: a.completeCRDs,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return crdArguments(command, args)
		},
		RunE: a.action(func(ctx context.Context, patterns []string) error {
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			count, err := r.Audit(ctx, patterns)
			if count > 0 || err == nil {
				a.render = func(p *printer) { p.audit(count) }
			}
			return err
		}),
	}
	a.flags.addCluster(command.Flags())
	command.Flags().BoolVar(&a.flags.run.ExitCode, "exit-code", false, "exit 3 if there is anything to do")
	return command
}

func (p *printer) audit(count int) {
	listed := func(items []string) string { return cmp.Or(strings.Join(items, ","), "-") }
	rows := [][]string{{"CRD", "STORED", "SERVED", "DEPRECATED", "OBJECTS", "APPLIED AT OLD VERSIONS BY", "WEBHOOK", "RELEASE"}}
	for _, row := range p.report.CRDs {
		objects, managers := strconv.Itoa(row.Objects), row.OldManagers
		if row.Objects < 0 {
			objects = "?"
		}
		if most := 2; len(managers) > most && !p.verbose {
			managers = append(slices.Clip(managers[:most]), fmt.Sprintf("%d more", len(managers)-most))
		}
		rows = append(rows, []string{row.Name, listed(row.Stored), listed(row.Served), listed(row.Deprecated), objects,
			cmp.Or(strings.Join(managers, ", "), "-"), row.Webhook, cmp.Or(row.Release, "-")})
		p.cures = append(p.cures, row.Next)
	}
	if len(rows) > 1 {
		p.table(rows)
	}
	p.gap()
	p.linef("Attention is needed for %d of %s.", len(rows)-1, fault.Count(count, "CRD"))
	if slices.ContainsFunc(p.report.CRDs, func(row report.CRD) bool { return len(row.OldManagers) > 0 }) {
		p.linef("Move the manifests that are applied at old versions to a current one first.")
	}

	rows = [][]string{{"SET", "APPLIED", "LATEST", "STATE"}}
	for _, set := range p.report.Sets {
		applied := slices.DeleteFunc(slices.Clone(set.Migrations), func(m report.Migration) bool { return m.State != report.Applied })
		latest := set.Migrations[len(set.Migrations)-1]
		rows = append(rows, []string{set.Namespace + "/" + set.Name, strconv.Itoa(len(applied)), title(latest), string(latest.State)})
	}
	if len(rows) > 1 {
		p.gap()
		p.table(rows)
	}
}
