package fault

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/pkg/report"
)

// Advice is a finding's message in its parts. Any but What may be empty.
type Advice struct {
	// What is the fault, in one sentence. Why says more of it, By names who causes it, and Fix is the cure.
	What, Why, By, Fix string
}

// String joins the parts into a message. A command in Fix ends its line.
func (a Advice) String() string {
	message := a.What
	if a.Why != "" {
		message += ". " + a.Why
	}
	if a.By != "" {
		message += "\nby: " + a.By
	}
	if a.Fix != "" {
		message += "\nfix: " + a.Fix
	}
	return message
}

var (
	sentenceEnd = regexp.MustCompile(`\. [A-Z]`)
	// statement matches the start of a sentence that explains. The others tell the reader what to do.
	statement = regexp.MustCompile(`^(A|An|Any|Every|Go writes|Going|It|Its|No|Nothing|Objects|One|Server-side|Such|That|The|They|This|Until)\b`)
	command   = regexp.MustCompile(`(?m)(?:: |^)((?:upgrade (?:run|plan|status|storage|verify|check|files|undo|mark)\b|kubectl |helm ).*)$`)
)

// AdviceOf takes a message apart. In one with no labels, the cure starts at the first sentence that is no statement.
func AdviceOf(finding report.Finding) (a Advice) {
	text, fix, labelled := strings.Cut(finding.Message, "\nfix: ")
	text, a.By, _ = strings.Cut(text, "\nby: ")
	a.What, a.Fix = text, fix
	ends := sentenceEnd.FindAllStringIndex(text, -1)
	if len(ends) == 0 {
		return a
	}
	a.What, a.Why = text[:ends[0][0]], text[ends[0][1]-1:]
	for _, end := range ends {
		if rest := text[end[1]-1:]; !labelled && finding.Severity != report.Info && !statement.MatchString(rest) {
			a.Why, a.Fix = text[min(ends[0][1]-1, end[0]):end[0]], rest
			break
		}
	}
	return a
}

// stages has the commands in the order in which they are to be run. AfterRelease stands for applying the release.
var stages = []string{"kubectl annotate", "kubectl label", "kubectl patch", "kubectl edit", "upgrade run --to", "upgrade run --phase pre", "upgrade storage", "",
	"kubectl apply", "kubectl replace", AfterRelease, "upgrade verify", "upgrade run"}

// AfterRelease is the line before the commands that come after the new release is applied.
const AfterRelease = "# once the new release is applied"

// Commands returns the commands that some cures name, each once, in the order in which to run them.
func Commands(cures []string) (commands []string) {
	for _, cure := range cures {
		for _, match := range command.FindAllStringSubmatch(cure, -1) {
			if !slices.Contains(commands, match[1]) {
				commands = append(commands, match[1])
			}
		}
	}
	slices.SortStableFunc(commands, func(a, b string) int { return cmp.Compare(stageOf(a), stageOf(b)) })
	return commands
}

// AroundRelease returns the commands with AfterRelease in its place, if any comes after that.
func AroundRelease(commands []string) []string {
	at := slices.IndexFunc(commands, func(line string) bool { return stageOf(line) > stageOf(AfterRelease) })
	if at < 0 {
		return commands
	}
	return slices.Insert(slices.Clone(commands), at, AfterRelease)
}

func stageOf(line string) int {
	if at := slices.IndexFunc(stages, func(start string) bool { return start != "" && strings.HasPrefix(line, start) }); at >= 0 {
		return at
	}
	return slices.Index(stages, "")
}
