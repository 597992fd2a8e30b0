package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/testenv/surface"
)

// This part of test/compat is here because no output of the binary shows a hidden flag.
func TestEveryReleasedCommandAndFlagIsKept(t *testing.T) {
	root := newTestRoot()
	root.InitDefaultHelpCmd()
	for _, line := range surface.WantKept(t, "commands.txt", describeCommand(root)) {
		t.Log("new:", line)
	}
}

// describeCommand returns a line for a command and one for each flag that it takes, and the same for its subcommands.
func describeCommand(command *cobra.Command) []string {
	lines := []string{command.CommandPath()}
	describeFlag := func(f *pflag.Flag) {
		// A flag with choices may gain more at the end, so there is a line for each list that it may have had.
		choices := strings.Split(f.Value.Type(), "|")
		for n := min(len(choices), 2); n <= len(choices); n++ {
			line := fmt.Sprintf("%s --%s %s default=%q", command.CommandPath(), f.Name, strings.Join(choices[:n], "|"), f.DefValue)
			if f.NoOptDefVal != "" {
				line += fmt.Sprintf(" bare=%q", f.NoOptDefVal)
			}
			lines = append(lines, line)
		}
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", command.CommandPath(), f.Shorthand, f.Name))
		}
	}
	command.InitDefaultHelpFlag()
	command.LocalFlags().VisitAll(describeFlag)
	command.InheritedFlags().VisitAll(describeFlag)
	for _, subcommand := range command.Commands() {
		lines = append(lines, describeCommand(subcommand)...)
	}
	return lines
}
