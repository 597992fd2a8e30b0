// Command upgrade finishes a Kubernetes operator upgrade.
package main

import (
	"os"

	"github.com/upgrade/upgrade/pkg/cli"
)

func main() { os.Exit(cli.Main(cli.Options{})) }
