package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check PATH...",
		Short: "Before an upgrade: will the cluster take these CRDs?",
		Long: `Check reads the next release's CRDs from files, folders or stdin (-), and reports a stored version that would be
dropped, managedFields that name a dropped version, and live objects that the new schema would refuse or prune.
With --name it also reports pending migrations whose version would no longer be served. It writes nothing.`,
		Example: `  upgrade check chart/crds/
  helm template widgets ./chart --include-crds | upgrade check - --name widgets -n widgets-system`,
		Args: needs("a file or a folder of the next release's CRDs, or -"),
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
	found, skipped, err := yamlfile.ReadObjects(paths, a.stdin)
	if err != nil {
		return nil, err
	}
	for _, file := range skipped {
		a.findings.Info("file-skipped", file.Path, "", file.Reason)
	}
	var definitions []*crd.Definition
	for _, item := range found {
		if item.Object.GroupKind() != kube.CRDs.GroupKind() {
			continue
		}
		def, err := crd.Parse(object.JSON(item.Object))
		switch {
		case err != nil:
			return nil, fault.Usagef("%s: %w", item.Position, err)
		case item.Object.APIVersion() != kube.CRDs.APIVersion:
			return nil, fault.Usagef("%s: Kubernetes no longer serves %s. Convert the CRD to %s",
				item.Position, item.Object.APIVersion(), kube.CRDs.APIVersion)
		case def.Name == "" || def.Storage() == "":
			return nil, fault.Usagef("%s: the CRD lacks a name or a storage version. "+
				"If it is a patch, pass the rendered manifests", item.Position)
		}
		definitions = append(definitions, def)
	}
	if len(definitions) == 0 {
		return nil, fault.Usagef("no CustomResourceDefinition was found in %s. For a chart, pipe in `helm template --include-crds`", strings.Join(paths, ", "))
	}
	return definitions, nil
}
