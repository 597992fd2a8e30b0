package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/document"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/object"
)

func (a *app) storageCommand() *cobra.Command {
	var via string
	var dryRun bool
	command := &cobra.Command{
		Use:   "storage CRD...",
		Short: "Rewrite objects at their storage version, so that old versions can be removed",
		Long: `Storage proves that no object loses anything to conversion, rewrites each at the storage version, relabels its
managedFields, and then trims status.storedVersions. One loss stops it before any write. It needs no files or ledger.

CRD is a name or a glob. A built-in resource, such as secrets or deployments.apps, is only rewritten.`,
		Example: `  upgrade storage widgets.example.com
  upgrade storage '*.example.com' --dry-run
  upgrade storage widgets.example.com --version v2 --renamed .spec.size=.spec.replicas --children v1/Secret
  upgrade storage secrets`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.action(func(ctx context.Context, patterns []string) error {
			a.flags.run.Storage, a.flags.run.StorageOptions.ViaStatus = patterns, via == "status"
			if dryRun {
				a.planWith("auto")
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			a.render = (*printer).work
			return r.Retire(ctx)
		}),
	}
	set, keys := command.Flags(), &a.flags.run.StorageOptions
	a.flags.addCluster(set)
	a.flags.addOptional(set)
	a.flags.addSettle(set)
	a.flags.addBackup(set)
	a.flags.addScope(set)
	set.Lookup("object-namespace").Hidden = true // It is there to be refused with the reason.
	a.addSafetyFlags(command)
	set.StringVar(&keys.Version, "version", "", "refuse if the storage version is older than `VERSION`")
	set.Var(each(&keys.Renamed, "FROM=TO", parseRename), "renamed", "a field's path in the old version and in the new; repeatable")
	set.Var(list(&keys.Children, "APIVERSION/KIND", parseChild), "children", "a kind whose ownerReferences are to name the new version; repeatable")
	set.Var(choice(&via, "main", "status"), "via", "the resource to write through; status avoids most admission webhooks")
	set.BoolVar(&keys.Force, "force", false, "rewrite even if storedVersions lists only the storage version")
	set.BoolVar(&dryRun, "dry-run", false, "check everything, and write nothing")
	return command
}

func (a *app) addSafetyFlags(command *cobra.Command) {
	a.flags.addIgnore(command.Flags())
	a.flags.addWebhookURL(command.Flags())
	command.Flags().BoolVar(&a.flags.run.StorageOptions.Unverified, "unverified", false, "go on where safety cannot be shown; a loss that is shown still stops it")
}

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check PATH...",
		Short: "Before an upgrade: will the cluster take these CRDs?",
		Long: `Check reads the next release's CRDs from files, folders or stdin (-), and reports a stored version that would be
dropped, managedFields that name a dropped version, and live objects that the new schema would refuse or prune.
With --name it also reports pending migrations whose version would no longer be served. It writes nothing.`,
		Example: `  upgrade check chart/crds/
  helm template widgets ./chart --include-crds | upgrade check - --name widgets -n widgets-system`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.action(func(ctx context.Context, paths []string) error {
			next, err := a.readCRDs(paths)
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
			a.render = func(p *printer) {
				if p.report.OK {
					p.linef("The cluster is ready for %s.", fault.Count(len(next), "CRD"))
				}
			}
			return r.Check(ctx, next)
		}),
	}
	a.addLedgerFlags(command)
	a.flags.addIgnore(command.Flags())
	return command
}

// readCRDs reads the CRDs among some manifests. None is an error, since a check of nothing would pass.
func (a *app) readCRDs(paths []string) ([]*crd.Definition, error) {
	found, skipped, err := document.ReadObjects(paths, a.stdin)
	if err != nil {
		return nil, err
	}
	for _, file := range skipped {
		a.findings.Info("file-skipped", file.Path, "", file.Reason)
	}
	var definitions []*crd.Definition
	for _, manifest := range found {
		if manifest.Object.GroupKind() != kube.CRDs.GroupKind() {
			continue
		}
		def, err := crd.Parse(object.JSON(manifest.Object))
		switch {
		case err != nil:
			return nil, fault.Usagef("%s: %w", manifest.Position, err)
		case manifest.Object.APIVersion() != kube.CRDs.APIVersion:
			return nil, fault.Usagef("%s: Kubernetes no longer serves %s. Convert the CRD to %s", manifest.Position, manifest.Object.APIVersion(), kube.CRDs.APIVersion)
		case def.Name == "" || def.Storage() == "":
			return nil, fault.Usagef("%s: the CRD lacks a name or a storage version. If it is a patch, pass the rendered manifests", manifest.Position)
		}
		definitions = append(definitions, def)
	}
	if len(definitions) == 0 {
		return nil, fault.Usagef("no CustomResourceDefinition was found in %v. For a chart, pipe in `helm template --include-crds`", paths)
	}
	return definitions, nil
}
