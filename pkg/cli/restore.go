package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/state"
)

func (a *app) restoreCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "restore FILE...",
		Short: "Put back what --backup saved",
		Long: `Restore makes each object of a backup what it was, with its status and its field managers. It creates those that
were deleted, owners first, and points their children at the new uids. It overwrites what has changed since.

An object that cannot be put back whole is left as it is. Nothing that a migration created is deleted.`,
		Example: `  upgrade restore before.yaml --dry-run
  upgrade restore before.yaml --backup after.yaml`,
		Args:        needs("a file that --backup wrote, or -"),
		Annotations: traits(byHand),
		RunE: a.action(func(ctx context.Context, paths []string) error {
			saved, err := state.ReadBackups(paths, a.stdin, &a.findings)
			if err != nil {
				return err
			}
			if err := refuseOwnBackup(paths, a.flags.run.Backup); err != nil {
				return err
			}
			a.render = (*printer).work
			if dryRun {
				a.planWith("auto")
				a.render = (*printer).plan
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			return r.Restore(ctx, saved)
		}),
	}
	set := command.Flags()
	a.flags.addCluster(set)
	a.flags.addName(set, "")
	set.Lookup("name").Usage = "the set under whose lock an object is recreated, if the backup does not tell"
	a.flags.addLock(set)
	a.flags.addBackup(set)
	a.addSafetyFlags(command)
	set.BoolVar(&dryRun, "dry-run", false, "check everything, and write nothing")
	return command
}

// refuseOwnBackup keeps what a restore overwrites out of the file that it reads, where it could not be told apart.
func refuseOwnBackup(paths []string, backup string) error {
	written, err := os.Stat(backup)
	for _, path := range paths {
		if read, readErr := os.Stat(path); err == nil && readErr == nil && os.SameFile(read, written) {
			return fault.Usagef("--backup names %s, which is being restored. Give another file", path)
		}
	}
	return nil
}
