package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/store/plan"
)

const planFirstUsage = "write nothing unless all that can be planned would pass"

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [FILE...]",
		Short: "Wait for the cluster, then run the pending migrations",
		Long: `Run waits for the sidecar and the API server, checks its permissions, verifies conversion (--verify), takes the lock,
runs each pending migration, retires old versions (--storage) and asks the sidecar to quit.

It can be stopped at any moment and run again. With nothing to do it writes nothing.
With FILE arguments it runs just those migrations, and keeps no ledger. - is standard input.`,
		Example: `  upgrade run --name widgets -n widgets-system
  upgrade run --name widgets -n widgets-system --wait-for deployment/widget-operator --verify '*.example.com'
  upgrade run fix-colors.yaml --backup before.yaml`,
		Annotations: traits(alwaysWrites),
		RunE:        a.action(a.run),
	}
	a.addRunFlags(command.Flags())
	a.flags.addBackup(command.Flags())
	a.flags.addLock(command.Flags())
	command.Flags().BoolVar(&a.flags.run.PlanFirst, "plan-first", false, planFirstUsage)
	command.Flags().Var(each(&a.flags.crds, "PATH", parseText), "apply-crds", "the release's CRDs, to check and apply around the migrations; repeatable")
	return command
}

func (a *app) planCommand() *cobra.Command {
	var mode string
	command := &cobra.Command{
		Use:   "plan [FILE...]",
		Short: "Show what run would do, and write nothing",
		Long: `Plan takes the same steps as run, with each write as a dry-run, so that schemas and admission have their say.
Later steps see what earlier ones would have written. It takes no lock and leaves the ledger alone.

What it cannot check is marked unchecked, never passed.`,
		Example: `  upgrade plan --name widgets -n widgets-system
  upgrade plan --name widgets -n widgets-system --exit-code -o json
  upgrade plan fix-colors.yaml -v`,
		Annotations: traits(byHand),
		RunE: a.action(func(ctx context.Context, files []string) error {
			a.planWith(mode)
			return a.run(ctx, files)
		}),
	}
	a.addRunFlags(command.Flags())
	a.flags.addExitCode(command.Flags())
	a.flags.addWriteAccept(command.Flags())
	command.Flags().Var(choice(&mode, "auto", "server", "client"), "dry-run-mode", "who checks each write; auto asks the server, and checks locally where that fails")
	return command
}

// planWith turns the run into a plan.
func (a *app) planWith(mode string) {
	const kept, keptVerbose = 200, 20_000
	a.flags.run.Plan = &plan.Plan{Mode: plan.Mode(mode), MaxChanges: kept}
	if a.flags.verbose {
		a.flags.run.Plan.MaxChanges = keptVerbose
	}
}

func (a *app) addRunFlags(set *pflag.FlagSet) {
	a.flags.addCluster(set)
	a.flags.addName(set, a.options.Name)
	a.flags.addSelection(set)
	a.flags.addWebhookURL(set)
	a.flags.addSamples(set)
}

func (a *app) run(ctx context.Context, files []string) (err error) {
	opts := &a.flags.run
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.IsDir() {
			return fault.Usagef("%s is a folder. For a set of migrations with a ledger, use --dir %s", file, file)
		}
	}
	if opts.VerifyOptions.Samples, err = verify.ReadSamples(a.flags.samples, a.stdin); err != nil {
		return err
	}
	if len(a.flags.crds) > 0 {
		input, err := check.Read(a.flags.crds, a.stdin, &a.findings, false)
		if err != nil {
			return err
		}
		opts.CRDs = &input
	}
	if opts.OneOff = len(files) > 0; opts.OneOff {
		opts.Set, err = spec.LoadFiles(files, a.stdin, runner.LoadOptions(a.options.Funcs))
	} else {
		err = a.loadSet(len(opts.Verify)+len(opts.Storage)+len(a.flags.crds) > 0)
	}
	if err != nil {
		return err
	}
	opts.NamespaceWasGiven = opts.Home.Namespace != ""
	r, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if r.Plan != nil {
		a.render = (*printer).plan
	} else {
		a.render, r.ExtraPermissions = (*printer).work, eventPermissions(r.Home)
	}
	return r.Run(ctx)
}
