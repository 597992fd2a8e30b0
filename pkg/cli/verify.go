package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/document"
)

func (a *app) verifyCommand() *cobra.Command {
	var samples []string
	command := &cobra.Command{
		Use:   "verify CRD...",
		Short: "Check that conversion between versions loses nothing",
		Long: `Verify converts live, sample and generated objects between every pair of served versions, through the API server
and, where it can be reached, directly through the webhook. It writes nothing. CRD is a name or a glob.`,
		Example: `  upgrade verify widgets.example.com
  upgrade verify '*.example.com' --sample config/samples/ --webhook-url https://localhost:9443/convert`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.action(func(ctx context.Context, patterns []string) error {
			a.flags.run.Verify = patterns
			found, _, err := document.ReadObjects(samples, a.stdin)
			if err != nil {
				return err
			}
			for _, sample := range found {
				a.flags.run.VerifyOptions.Samples = append(a.flags.run.VerifyOptions.Samples, sample.Object)
			}
			r, err := a.connect(ctx)
			if err != nil {
				return err
			}
			return r.VerifyOnly(ctx)
		}),
	}
	set := command.Flags()
	a.flags.addCluster(set)
	a.flags.addScope(set)
	a.flags.addOptional(set)
	a.flags.addIgnore(set)
	a.flags.addWebhookURL(set)
	set.Var(each(&samples, "FILE", parseText), "sample", "a file or a folder of objects to check too; repeatable")
	set.Uint64Var(&a.flags.run.VerifyOptions.Seed, "seed", 0, "picks the generated values")
	return command
}
