package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/migrate/spec"
)

func (a *app) storageCommand() *cobra.Command {
	var via string
	var dryRun bool
	command := &cobra.Command{
		Use:   "storage CRD...",
		Short: "Rewrite objects at their storage version, so that old versions can be removed",
		Long: `Storage proves that no object loses anything to conversion, rewrites each at the storage version, relabels its
managedFields, and then trims status.storedVersions. One loss stops it before any write. It needs no files or ledger.

CRD is a name as kubectl takes it, or a glob. A built-in resource, such as secrets or deployments.apps, is only rewritten.`,
		Example: `  upgrade storage widgets.example.com
  upgrade storage '*.example.com' --dry-run
  upgrade storage widgets.example.com --version v2 --accept accept.yaml --children v1/Secret
  upgrade storage secrets`,
		Args: crdArguments, ValidArgsFunction: a.completeCRDs,
		RunE: a.action(func(ctx context.Context, patterns []string) error {
			a.flags.run.Storage, a.flags.run.StorageOptions.ViaStatus = patterns, via == "status"
			if dryRun || a.flags.writeAccept != "" {
				a.planWith("auto")
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = (*printer).work
			return r.MigrateStorage(ctx)
		}),
	}
	set, keys := command.Flags(), &a.flags.run.StorageOptions
	a.flags.addCluster(set)
	a.flags.addOptional(set)
	a.flags.addSettle(set)
	a.flags.addBackup(set)
	a.flags.addHelmReleases(set)
	a.flags.addScope(set)
	set.Lookup("object-namespace").Hidden = true // It is there to be refused with the reason.
	a.addSafetyFlags(command)
	a.flags.addWriteAccept(set)
	set.Var(optional(&keys.Version, "string", spec.CheckStorageVersion), "version",
		"refuse if the storage version is older than `VERSION`")
	set.Var(renames(&keys.Renamed), "renamed", "a hint: a field's path in the old version and in the new; repeatable")
	set.Var(list(&keys.Children, "APIVERSION/KIND", parseChild), "children", "a kind whose ownerReferences are to name the new version; repeatable")
	set.Var(choice(&via, spec.Vias...), "via", "the resource to write through; status avoids most admission webhooks")
	set.BoolVar(&keys.Force, "force", false, "rewrite even if storedVersions lists only the storage version")
	set.BoolVar(&dryRun, "dry-run", false, "check everything, and write nothing")
	return command
}

func (a *app) addSafetyFlags(command *cobra.Command) {
	a.flags.addIgnore(command.Flags())
	a.flags.addWebhookURL(command.Flags())
	command.Flags().BoolVar(&a.flags.run.StorageOptions.Unverified, "unverified", false, "go on where safety cannot be shown; a loss that is shown still stops it")
}
