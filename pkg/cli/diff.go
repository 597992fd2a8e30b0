package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func (a *app) diffCommand() *cobra.Command {
	var draft bool
	command := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "What changes between two releases of some CRDs?",
		Long: `Diff compares the CRDs in two files or folders, one of which may be stdin (-). It needs no cluster.
It exits 3 on a change that breaks objects or clients which worked before: a field that is removed, required, narrowed
or retyped, another default, or a version, a subresource or a name that goes.`,
		Example: `  git show v1.2.0:config/crds.yaml | upgrade diff - config/crds.yaml
  upgrade diff old/crds chart/crds --draft > migrations/0008_draft.yaml
  upgrade diff old/crds chart/crds --dir migrations`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "-" && args[1] == "-" {
				return errors.New("name the old CRDs and the new ones, each a file or a folder. One of them may be -")
			}
			return nil
		},
		RunE: a.action(func(_ context.Context, paths []string) (err error) {
			a.ownsStdout = draft
			var releases [2][]*crd.Definition
			for i := range releases {
				if releases[i], err = a.readCRDs(paths[i : i+1]); err != nil {
					return err
				}
			}
			pairs := diff.Pairs(releases[0], releases[1])
			if draft {
				return a.printDraft(pairs)
			}
			if a.command.Flags().Changed("dir") {
				if err := a.loadSet(true); err != nil {
					return err
				}
			}
			return a.reportChanges(pairs)
		}),
	}
	command.Flags().BoolVar(&draft, "draft", false, "print a migration for the changes")
	a.flags.addDir(command.Flags())
	dir := command.Flags().Lookup("dir")
	dir.DefValue, dir.Usage = "", "a `FOLDER` of migrations; a change that one of their steps names does not fail"
	return command
}

func (a *app) printDraft(pairs []diff.Pair) error {
	text := diff.Draft(pairs)
	if text == "" {
		a.findings.Info("nothing-to-draft", "", "", "no change needs a migration")
	}
	_, err := io.WriteString(a.stdout, text)
	return err
}

func (a *app) reportChanges(pairs []diff.Pair) error {
	set, note := a.flags.run.Set, ""
	if a.command.Flags().Changed("dir") {
		note = "No step in " + a.flags.dir + " covers this"
	}
	for _, pair := range pairs {
		var covered []diff.Change
		open := slices.DeleteFunc(pair.Changes(), func(change diff.Change) bool {
			step := pair.CoveredBy(set, change)
			if step != "" {
				change.Detail += ", which " + step + " covers"
				covered = append(covered, change)
			}
			return step != ""
		})
		diff.Report(&a.findings, pair.Name(), open, diff.Change.Severity, note)
		diff.Report(&a.findings, pair.Name(), covered, func(diff.Change) report.Severity { return report.Info }, "")
	}
	if a.findings.Has(report.Error) {
		return fault.Refusedf("the new CRDs have breaking changes. --draft prints a migration to start from")
	}
	a.render = func(p *printer) { p.verdict = "No breaking change in " + fault.Count(len(pairs), "CRD") + "." }
	if len(set) > 0 {
		a.render = func(p *printer) {
			p.verdict = "A step covers each breaking change in " + fault.Count(len(pairs), "CRD") + "."
		}
	}
	return nil
}
