package cli

import (
	"context"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  upgrade version\n  upgrade version -o json",
		Args:    cobra.NoArgs,
		RunE: a.action(func(context.Context, []string) error {
			a.ownsStdout = true
			if a.flags.isData() {
				return encode(a.stdout, a.flags.output, map[string]string{"version": version.String(), "go": runtime.Version(), "platform": platform}, "")
			}
			_, err := fmt.Fprintln(a.stdout, versionLine())
			return err
		}),
	}
}

const platform = runtime.GOOS + "/" + runtime.GOARCH

func versionLine() string {
	return fmt.Sprintf("upgrade %s (%s, %s)", version.String(), runtime.Version(), platform)
}
