package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show which migrations are applied, pending, failed or changed",
		Long:  "Status lays the ledger beside the migration files, and says who holds the lock. With no files it shows the ledger alone.",
		Example: `  upgrade status --name widgets -n widgets-system
  upgrade status --name widgets -n widgets-system --exit-code`,
		Args:        cobra.NoArgs,
		Annotations: traits(byHand),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			// A pipeline that asks what is pending must not pass because it ran in the wrong folder.
			if err := a.loadSet(!a.flags.run.ExitCode); err != nil {
				return err
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = (*printer).history
			return r.Status(ctx)
		}),
	}
	a.addLedgerFlags(command)
	a.flags.addExitCode(command.Flags())
	return command
}

func (a *app) addLedgerFlags(command *cobra.Command) {
	a.flags.addCluster(command.Flags())
	a.flags.addName(command.Flags(), a.options.Name)
	a.flags.addDir(command.Flags())
	a.flags.addScope(command.Flags())
}

func (a *app) markCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mark applied|pending VERSION...",
		Short: "Edit the ledger",
		Long: `Mark records migrations as applied without running them, or as pending so that they run again from their first step.
It changes no other object.`,
		Example: `  upgrade mark applied 1 2 --name widgets -n widgets-system
  upgrade mark pending 7 --name widgets -n widgets-system`,
		ValidArgs:   []string{string(report.Applied), string(report.Pending)},
		Annotations: traits(byHand, alwaysWrites),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if len(args) < 2 || args[0] != string(report.Applied) && args[0] != string(report.Pending) {
				return fault.Usagef("mark takes `applied` or `pending`, and then one or more versions")
			}
			versions, err := parseVersions(args[1:])
			if err != nil {
				return err
			}
			if err := a.loadSet(args[0] == string(report.Pending)); err != nil {
				return err
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = (*printer).history
			return r.Mark(ctx, report.State(args[0]), versions)
		}),
	}
	a.addLedgerFlags(command)
	a.flags.addLock(command.Flags())
	return command
}

func (a *app) undoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "undo VERSION",
		Short: "Revert a migration that has `undo: true`",
		Long: `Undo reverts a migration from its journal, and needs no files. It reverts only the fields that still hold what
the migration wrote, and reports the others. What was created is deleted, and what was deleted, moved or recreated
comes back. Run then leaves the migration alone until it is marked pending.`,
		Example:     `  upgrade undo 7 --name widgets -n widgets-system`,
		Args:        cobra.ExactArgs(1),
		Annotations: traits(byHand, alwaysWrites),
		RunE: a.action(func(ctx context.Context, args []string) error {
			versions, err := parseVersions(args)
			if err != nil {
				return err
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = (*printer).work
			return r.Undo(ctx, versions[0])
		}),
	}
	set := command.Flags()
	a.flags.addCluster(set)
	a.flags.addName(set, a.options.Name)
	a.flags.addBackup(set)
	a.flags.addLock(set)
	a.addSafetyFlags(command)
	// Scripts pass one set of flags to every command.
	a.flags.addDir(set)
	set.Lookup("dir").Hidden = true
	return command
}

func parseVersions(args []string) ([]uint64, error) {
	versions := make([]uint64, len(args))
	for i, arg := range args {
		var err error
		if versions[i], err = spec.ParseVersion(arg); err != nil {
			return nil, fault.Usagef("%w", err)
		}
	}
	return versions, nil
}
