package yaml12

import (
	"cmp"
	"fmt"
	"regexp"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// This file words the faults of YAML for manifests and migration files alike. No message here may quote a value,
// or the parser's own message, which may quote one: a manifest may be a Secret.

// The faults that both the parser and builder find.
const (
	ownAnchor  = "an alias inside its own anchor. Write the value out"
	keyNotText = "a key that is a map or a list. If this is a template's {{ }} or a jq expression, put it in quotes"
	badMerge   = `"<<" merges a map or a list of maps, as in "<<: *name"`
	notJSON    = "infinity or NaN, which JSON cannot hold. Put it in quotes if it is text"
)

const (
	misfit      = "this line does not fit those above. Check its indentation and quotes"
	openBracket = "expected ','"
)

// causes reword the parser's messages. The first whose problem is in the message counts.
var causes = []struct{ problem, reason string }{
	{"unknown anchor", `an alias that has no anchor above it. If it is text that starts with "*", put it in quotes`},
	{"contains itself", ownAnchor},
	{"excessive aliasing", "aliases expand to too much. Write the values out"},
	{"max depth", "values are nested deeper than the parser allows"},
	{"map key", keyNotText},
	{"map merge", badMerge},
	{"unsupported value", notJSON},
	{"mapping values are not allowed", `a misplaced ":". Check the indentation, and put text that holds ": " in quotes`},
	{"could not find expected ':'",
		`a key with no ": " after it, on this line or just above. Add the colon and a space`},
	{"unexpected end of stream", "a quote that is never closed. Close it"},
	{"escape", "an unknown escape inside double quotes. Double the backslash, or use single quotes"},
	{"cannot start any token", "a value that starts with a reserved character. Put it in quotes"},
	{openBracket, "a bracket or brace that is not closed, or a missing comma"},
	{"did not find expected", misfit},
	{"not allowed in this context", misfit},
}

// slips say more than causes, where the parser has the problem and a line near it has the form.
var slips = []struct {
	problem string
	form    *regexp.Regexp
	reason  string
}{
	{"", regexp.MustCompile(`^[ -]*\t`), "a tab in the indentation, which YAML forbids. Indent with spaces"},
	{openBracket, regexp.MustCompile(`[{\[,]\s*(?:[\w./-]+:\s+)?[^\s'"{\[,]*\$\{`),
		`inside { } or [ ], a value with ${...} must be in quotes: "${name}"`},
	{openBracket, regexp.MustCompile(`[{\[,]\s*(?:[\w./-]+:\s+)?[^\s'"{\[,:][^,:]*[\[{?]`),
		"inside { } or [ ], a value that holds a bracket, a brace or a question mark must be in single quotes"},
	{openBracket, regexp.MustCompile(`[{\[][^}\]]* #`),
		`YAML takes " #" for the start of a comment. Put the value in single quotes`},
	{"mapping values are not allowed", regexp.MustCompile(`: +[^\s'"].*: `),
		`a value that holds ": " must be in single quotes, or in a block after "|"`},
	{"did not find expected", regexp.MustCompile(`: +(?:"[^"]*"|\[.*\]|\{.*\}) *[^\s#,}\]]`),
		`a value that starts with a quote, a bracket or a brace and goes on after it must be in single quotes, ` +
			`or in a block after "|"`},
}

var (
	conflictMarker = regexp.MustCompile(`^(?:<{7}|={7}|>{7})(?: |$)`)
	lineInError    = regexp.MustCompile(`^yaml: line \d+`)
)

// Explain finds the line and the cause of the error that parse gave for some YAML, which starts on line first.
func Explain(content string, first int, err error, parse func(string) error) error {
	lines := strings.Split(strings.TrimSuffix(content, "\n"), "\n")
	for i, line := range lines {
		if conflictMarker.MatchString(line) {
			return text.Errorf(first+i, "a Git conflict marker. Resolve the conflict")
		}
		if strings.HasPrefix(line, "```") {
			return text.Errorf(first+i, "a Markdown code fence. Remove it, and the one that closes it")
		}
	}
	if strings.Contains(err.Error(), "control characters") {
		if err := checkCharacters(content, first); err != nil {
			return err
		}
	}
	// The parser's own line is often that of the enclosing map, or missing.
	// So look for the shortest start of the text that fails in the same way.
	gist := func(err error) string { return lineInError.FindString(err.Error()) + causeOf(err) }
	at := sort.Search(len(lines)-1, func(i int) bool {
		shorter := parse(strings.Join(lines[:i+1], "\n") + "\n")
		return shorter != nil && gist(shorter) == gist(err)
	})
	problem := err.Error()
	// A tab or an invisible character may show only on the next line.
	found := cmp.Or(findSlip(lines[at], first+at, problem), findSlip(lines[max(at-1, 0)], first+at-1, ""))
	// A text that is cut inside brackets fails in the same way too, so there the slip may be further down.
	const mostBelow = 20
	for i := at + 1; i < min(len(lines), at+mostBelow) && strings.Contains(problem, openBracket); i++ {
		found = cmp.Or(found, findSlip(lines[i], first+i, problem))
	}
	return cmp.Or(found, text.Errorf(first+at, "%s", causeOf(err)))
}

func causeOf(err error) string {
	for _, cause := range causes {
		if strings.Contains(err.Error(), cause.problem) {
			return cause.reason
		}
	}
	return "not valid YAML. Check the indentation, quotes and tags"
}

func findSlip(content string, line int, problem string) error {
	if strings.HasPrefix(strings.TrimLeft(content, " "), "#") {
		return nil
	}
	for _, slip := range slips {
		if strings.Contains(problem, slip.problem) && slip.form.MatchString(content) {
			return text.Errorf(line, "%s", slip.reason)
		}
	}
	return CheckVisible(content, line)
}

// DuplicateKey is the error for a key that a map has on two lines.
func DuplicateKey(key string, first, line int) error {
	advice := "Remove one of the two"
	if key == "apiVersion" || key == "kind" {
		advice += `, or put a "---" line between the objects`
	}
	return text.Errorf(line, "duplicate key %.80q, first on line %d. %s", key, first, advice)
}

// checkCharacters refuses what the parser would report with no line, or take for a line end that no editor shows.
func checkCharacters(content string, line int) error {
	for _, r := range content {
		switch {
		case r == '\n':
			line++
		case r == '\t', r == '\r':
		case unicode.IsControl(r), r == '\u2028', r == '\u2029', r == '\ufffe', r == '\uffff':
			return text.Errorf(line,
				`a control character (%U). Remove it, or write it as "\u%04x" in double quotes`, r, r)
		}
	}
	return nil
}

// Invisible names the first character that passes for a space or for nothing, or returns "".
func Invisible(content string) string {
	for _, r := range content {
		switch {
		case r < utf8.RuneSelf:
		case r == '\u00a0':
			return "a non-breaking space (U+00A0)"
		case unicode.IsSpace(r), unicode.Is(unicode.Bidi_Control, r),
			strings.ContainsRune("\u200b\u2060\ufeff\u00ad", r):
			return fmt.Sprintf("an invisible character (%U)", r)
		}
	}
	return ""
}

// CheckVisible refuses a part of a line that has an Invisible character.
func CheckVisible(content string, line int) error {
	if name := Invisible(content); name != "" {
		return text.Errorf(line, "%s, as text copied from a web page has. "+
			"Type plain spaces, or put the text in quotes", name)
	}
	return nil
}

func checkPlain(source *yaml.Node) error {
	if first, _ := utf8.DecodeRuneInString(source.Value); strings.ContainsRune("“”‘’", first) {
		return text.Errorf(source.Line, "YAML does not take the curly quote %c for a quote; use straight ones", first)
	}
	return CheckVisible(source.Value, source.Line)
}
