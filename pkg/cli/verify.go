package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/conversion/verify"
)

func (a *app) verifyCommand() *cobra.Command {
	options := &a.flags.run.VerifyOptions
	command := &cobra.Command{
		Use:   "verify CRD...",
		Short: "Check that conversion between versions loses nothing",
		Long: `Verify converts live objects, samples and objects generated from the schema to other versions and back, and reports
what is lost, what makes the webhook fail, and whose fault that is. It writes nothing. CRD is a name as kubectl takes it, or a glob.

It goes through the API server, with reads and dry-runs. Where it can, it also calls the webhook directly, which shows
more: at the CRD's URL, at its Service from a pod, through the API server's service proxy, or at --webhook-url.
The report says what was not checked.`,
		Example: `  upgrade verify widgets.example.com
  upgrade verify '*.example.com' --sample config/samples --write-accept accept.yaml
  upgrade verify '*.example.com' --sample config/samples --accept accept.yaml

  kubectl -n widgets port-forward service/widget-webhook 9443:443 &
  upgrade verify widgets.example.com --webhook-url https://127.0.0.1:9443`,
		Args: crdArguments, ValidArgsFunction: a.completeCRDs,
		RunE: a.action(func(ctx context.Context, patterns []string) (err error) {
			a.flags.run.Verify = patterns
			if options.Samples, err = verify.ReadSamples(a.flags.samples, a.stdin); err != nil {
				return err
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
	a.flags.addWriteAccept(set)
	a.flags.addWebhookURL(set)
	a.flags.addSamples(set)
	set.Var(atLeast(&options.Live, verify.DefaultLive, 1), "live", "how many live objects to take through the API server")
	set.Uint64Var(&options.Seed, "seed", 0, "a number `N` that picks the generated values")
	return command
}
