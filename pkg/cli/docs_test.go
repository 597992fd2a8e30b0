package cli

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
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

// reference explains a flag that several commands have only once.
func reference(root *cobra.Command) string {
	cluster := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(flags).addCluster(cluster)
	kubectls := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, kubectls, clientcmd.RecommendedConfigOverrideFlags(""))
	var own, borrowed []string
	cluster.VisitAll(func(f *pflag.Flag) {
		if other := kubectls.Lookup(f.Name); other != nil && other.Usage == f.Usage {
			borrowed = append(borrowed, "`--"+f.Name+"`")
		} else {
			own = append(own, flagLine(f))
		}
	})
	flagsOf := func(command *cobra.Command) (list []*pflag.Flag) {
		command.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && (command.Flags().Lookup("kubeconfig") == nil || cluster.Lookup(f.Name) == nil) {
				list = append(list, f)
			}
		})
		return list
	}
	uses := map[string]int{}
	for _, command := range root.Commands() {
		for _, f := range flagsOf(command) {
			uses[flagLine(f)]++
		}
	}

	var page strings.Builder
	page.WriteString("\n## Flags of every command\n\n")
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { page.WriteString(flagLine(f)) })
	fmt.Fprintf(&page, "\n## Cluster flags\n\n%s\nThese are as in kubectl: %s.\n\n## Shared flags\n\n", strings.Join(own, ""), strings.Join(borrowed, ", "))
	for _, line := range slices.Sorted(maps.Keys(uses)) {
		if uses[line] > 1 {
			page.WriteString(line)
		}
	}
	for _, command := range root.Commands() {
		about := command.Long
		if about == "" || command.Name() == "completion" {
			about = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## `upgrade %s`\n\n%s", strings.TrimSuffix(command.Use, " [flags]"), about)
		var shared, lines []string
		if command.Flags().Lookup("kubeconfig") != nil {
			shared = []string{"the cluster flags"}
		}
		for _, f := range flagsOf(command) {
			if line := flagLine(f); uses[line] > 1 {
				shared = append(shared, "`--"+f.Name+"`")
			} else {
				lines = append(lines, line)
			}
		}
		if len(shared) > 0 {
			fmt.Fprintf(&page, "\n\nIt takes %s.", strings.Join(shared, ", "))
		}
		if page.WriteString("\n"); len(lines) > 0 {
			page.WriteString("\n" + strings.Join(lines, ""))
		}
	}
	return page.String()
}

func flagLine(f *pflag.Flag) string {
	kind, usage := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + kind)
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "[]", "0"}, f.DefValue) {
		usage += " (default `" + f.DefValue + "`)"
	}
	return "- `" + name + "`: " + usage + "\n"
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
