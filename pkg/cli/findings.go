package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// findings prints each finding, and then the commands that their cures name.
func (p *printer) findings() {
	for _, finding := range merged(p.report.Findings, "gitops-managed") {
		// The error lists these already, if not all the objects.
		if finding.Severity == report.Error && (finding.Code == "object-refused" && (!p.verbose || finding.Count == 0) || finding.Code == "missing-right") {
			continue
		}
		p.gap()
		p.finding(finding)
	}
	if p.verdict != "" {
		p.gap()
		p.linef("%s", p.verdict)
	}
	commands := fault.Commands(p.cures)
	if p.beforeRelease {
		commands = fault.AroundRelease(commands)
	}
	if len(commands) > 0 {
		p.gap()
		p.colorf(bold, "To run, in this order:")
		p.indented(strings.Join(commands, "\n"))
	}
}

// merged makes one of the findings with a code that say the same of other paths, kinds or migrations.
func merged(findings []report.Finding, code string) (list []report.Finding) {
	for _, finding := range findings {
		advice := fault.AdviceOf(finding)
		i := slices.IndexFunc(list, func(other report.Finding) bool {
			return other.Code == code && fault.AdviceOf(other).What == advice.What
		})
		if finding.Code != code || i < 0 {
			list = append(list, finding)
			continue
		}
		first := &list[i]
		add := func(lines, line string) string {
			if slices.Contains(strings.Split(lines, "\n"), line) {
				return lines
			}
			return lines + "\n" + line
		}
		all := fault.AdviceOf(*first)
		all.Fix = add(all.Fix, advice.Fix)
		first.Message, first.Path = all.String(), add(first.Path, finding.Path)
		names := slices.Concat(first.Objects, finding.Objects, []string{first.Object, finding.Object})
		if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 1 {
			first.Objects, first.Count = names, max(len(names), first.Count, finding.Count)
		}
	}
	return list
}

func (p *printer) finding(finding report.Finding) {
	advice := fault.AdviceOf(finding)
	subject, names := finding.Object, finding.Objects
	if kind := fault.KindOf(finding.Object); finding.Count > 1 && kind != "" && !slices.ContainsFunc(names, func(name string) bool { return fault.KindOf(name) != kind }) {
		subject, names = fmt.Sprintf("%s, %d objects", kind, finding.Count), slices.Clone(names)
		for i := range names {
			names[i] = strings.TrimPrefix(names[i], kind+" ")
		}
	} else if finding.Count > 1 {
		subject += fmt.Sprintf(" and %d more", finding.Count-1)
	}
	if subject != "" {
		subject += ": "
	}
	headline, more, _ := strings.Cut(advice.What, "\n")
	color := map[report.Severity]string{report.Error: red, report.Warning: yellow, report.Info: plain}[finding.Severity]
	p.colorf(color, "%s  %s%s  [%s]", finding.Severity, subject, headline, finding.Code)
	p.indented(more)

	const mostPaths, mostNames = 40, 3
	paths := fault.PathLines(finding)
	if len(paths) > mostPaths && !p.verbose {
		paths = append(paths[:mostPaths], fmt.Sprintf("and %d more (-v lists all)", len(paths)-mostPaths))
	} else if len(paths) == 0 && !strings.Contains(headline, finding.Path) {
		paths = []string{finding.Path}
	}
	p.labelled("at", strings.Join(paths, "\n"))
	p.labelled("why", advice.Why)
	p.labelled("by", advice.By)
	switch {
	case len(names) > mostNames && !p.verbose && finding.Code != "not-migrated" && finding.Code != "build-unchecked": // Those are lists to work through.
		p.labelled("e.g.", strings.Join(names[:mostNames], ", ")+" (-v lists all)")
	case len(names) > 0 && len(names) < finding.Count:
		p.labelled("in", fmt.Sprintf("%s\nand %d more", strings.Join(names, "\n"), finding.Count-len(names)))
	case len(names) > mostNames:
		p.labelled("in", strings.Join(names, "\n"))
	default:
		p.labelled("in", strings.Join(names, ", "))
	}
	if finding.Example != nil {
		p.labelled("e.g.", strings.TrimSpace(yamlfile.Render(finding.Example)))
	}
	p.labelled("fix", advice.Fix)
	p.cures = append(p.cures, advice.Fix)
}

// labelled prints text, if there is any, beside a label.
func (p *printer) labelled(label, text string) {
	label += ":"
	for line := range strings.Lines(text) {
		p.linef("  %-6s %s", label, strings.TrimSuffix(line, "\n"))
		label = ""
	}
}
