package cli

import (
	"context"
	"encoding/json"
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
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if a.flags.output == outputJSON {
				return json.NewEncoder(a.stdout).Encode(map[string]string{"version": version.String(), "go": runtime.Version(), "platform": platform})
			}
			_, err := fmt.Fprintf(a.stdout, "upgrade %s (%s, %s)\n", version.String(), runtime.Version(), platform)
			return err
		}),
	}
}
