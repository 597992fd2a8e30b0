package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "write the command reference again")

const (
	referencePath = "../../docs/commands.md"
	referenceMark = "<!-- The rest of this page is generated: make docs -->\n"
)

func newTestRoot() *cobra.Command { return newApp(Options{}, nil, io.Discard, io.Discard).newRoot() }

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	written, _, found := strings.Cut(string(page), referenceMark)
	if !found {
		t.Fatalf("%s lacks the line %s", referencePath, referenceMark)
	}
	want := written + referenceMark + reference(newTestRoot())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is out of date. Run: make docs", referencePath)
	}
}

func reference(root *cobra.Command) string {
	cluster := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(flags).addCluster(cluster)
	var page strings.Builder
	fmt.Fprintf(&page, "\n## Flags of every command\n%s", flagTable(root.PersistentFlags(), nil))
	fmt.Fprintf(&page, "\n## Cluster flags\n%s", flagTable(cluster, nil))
	for _, command := range root.Commands() {
		about := command.Long
		if about == "" || command.Name() == "completion" {
			about = command.Short + "."
		}
		example := strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")
		fmt.Fprintf(&page, "\n## `upgrade %s`\n\n%s\n\n```sh%s\n```\n", strings.TrimSuffix(command.Use, " [flags]"), about, example)
		var shared *pflag.FlagSet
		if command.Flags().Lookup("kubeconfig") != nil {
			shared = cluster
			page.WriteString("\nIt takes the [cluster flags](#cluster-flags).\n")
		}
		page.WriteString(flagTable(command.LocalNonPersistentFlags(), shared))
	}
	return page.String()
}

func flagTable(set, except *pflag.FlagSet) string {
	var rows strings.Builder
	set.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || except != nil && except.Lookup(f.Name) != nil {
			return
		}
		kind, usage := pflag.UnquoteUsage(f)
		name, initial := strings.TrimSpace("--"+f.Name+" "+kind), ""
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "[]" {
			initial = "`" + f.DefValue + "`"
		}
		escape := strings.NewReplacer("|", `\|`).Replace
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", escape(name), initial, escape(usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n|---|---|---|\n" + rows.String()
}

var (
	fenced      = regexp.MustCompile("(?s)```(?:sh|console|bash)\n(.*?)```")
	commandLine = regexp.MustCompile(`(?m)(?:^|\$ |\| )upgrade ([a-z].*)$`)
	shellWord   = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
)

func TestEveryCommandLineInTheManualIsAccepted(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	seen, acceptFile := 0, filepath.Join(t.TempDir(), "accept.yaml")
	if err := os.WriteFile(acceptFile, []byte("accepted: []"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range append(pages, "../../README.md") {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range fenced.FindAllStringSubmatch(string(page), -1) {
			for _, line := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(block[1], "\\\n", " "), -1) {
				seen++
				command, args, err := newTestRoot().Find(shellWords(strings.ReplaceAll(line[1], "accept.yaml", acceptFile)))
				if err == nil {
					err = command.ParseFlags(args)
				}
				if err != nil {
					t.Errorf("%s: upgrade %s: %v", filepath.Base(path), line[1], err)
				}
			}
		}
	}
	if seen == 0 {
		t.Fatal("no command line was found")
	}
}

// shellWords splits a line up to its first pipe, redirection or comment.
func shellWords(line string) []string {
	var words []string
	for _, word := range shellWord.FindAllString(line, -1) {
		if strings.ContainsAny(word[:1], "|>#&") {
			break
		}
		if word[0] == '\'' || word[0] == '"' {
			word = word[1 : len(word)-1]
		}
		words = append(words, word)
	}
	return words
}
