package yaml12

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// checkCharacters refuses what the parser would report with no line, or take for a line end that no editor shows.
func checkCharacters(text string) error {
	line := 1
	for _, r := range text {
		switch {
		case r == '\n':
			line++
		case r == '\t', r == '\r':
		case unicode.IsControl(r), r == '\u2028', r == '\u2029', r == '\ufffe', r == '\uffff':
			return errorAt(line, `the line holds the control character %U; remove it, or write it as "\u%04x" in double quotes`, r, r)
		}
	}
	return nil
}

// Invisible names the first character of text that passes for a space or for nothing, or returns "".
func Invisible(text string) string {
	for _, r := range text {
		switch {
		case r < utf8.RuneSelf:
		case r == '\u00a0':
			return "a non-breaking space (U+00A0)"
		case unicode.IsSpace(r), r == '\u200b', r == '\u2060', r == '\ufeff', r == '\u00ad', unicode.Is(unicode.Bidi_Control, r):
			return "an invisible character (" + strings.Trim(strconv.QuoteRuneToASCII(r), "'") + ")"
		}
	}
	return ""
}

func checkPlain(source *yaml.Node) error {
	if name := Invisible(source.Value); name != "" {
		return errorAt(source.Line, "the line holds %s; type it again with plain spaces, or put the text in quotes", name)
	}
	if first, _ := utf8.DecodeRuneInString(source.Value); strings.ContainsRune("“”‘’", first) {
		return errorAt(source.Line, "YAML does not take the curly quote %c for a quote; use straight ones", first)
	}
	return nil
}

var parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line ([0-9]+): )?(.*)$`)

// causes are the slips behind the parser's messages, which speak only of its own state.
var causes = []struct {
	problem string
	line    *regexp.Regexp
	advice  string
}{
	{"", regexp.MustCompile(`^[ -]*\t`), "the line is indented with a tab; YAML allows only spaces"},
	{"", regexp.MustCompile(`^(?:<{7}|={7}|>{7})`), "this is the marker of a merge conflict; resolve the conflict"},
	{"", regexp.MustCompile("^```"), "this is a Markdown code fence; remove it, and the one that closes it"},
	{"expected ','", regexp.MustCompile(`[{\[,]\s*(?:[\w./-]+:\s+)?[^\s'"{\[,]*\$\{`),
		`inside { } or [ ], a value with ${...} must be in quotes: "${name}"`},
	{"expected ','", regexp.MustCompile(`[{\[,]\s*(?:[\w./-]+:\s+)?[^\s'"{\[,:][^,:]*[\[{?]`),
		"inside { } or [ ], a value that holds a bracket, a brace or a question mark must be in single quotes"},
	{"expected ','", regexp.MustCompile(`[{\[][^}\]]* #`), `YAML takes " #" for the start of a comment; put the value in single quotes`},
	{"mapping values are not allowed", regexp.MustCompile(`: +[^\s'"].*: `),
		`a value that holds ": " must be in single quotes, or in a block after "|"`},
	{"did not find expected", regexp.MustCompile(`: +(?:"[^"]*"|\[.*\]|\{.*\}) *[^\s#,}\]]`),
		`a value that starts with a quote, a bracket or a brace and goes on after it must be in single quotes, or in a block after "|"`},
}

// explain turns the parser's error into one that names the cause. The parser's line is often that of the
// enclosing map or the one before, so the search starts there.
func explain(text string, err error) error {
	line, problem := 1, err.Error()
	if match := parserMessage.FindStringSubmatch(problem); match != nil {
		line, _ = strconv.Atoi(match[1])
		line, problem = max(line, 1), match[2]
	}
	if strings.Contains(problem, "exceeded max depth") {
		return errorAt(line, "values are nested deeper than the limit of %d levels", MaxDepth)
	}
	lines := strings.Split(text, "\n")
	if rest, ok := strings.CutPrefix(problem, "unknown anchor '"); ok {
		name, _, _ := strings.Cut(rest, "'")
		before, _, _ := strings.Cut(text, "*"+name)
		return errorAt(strings.Count(before, "\n")+1, `the alias *%.60s has no anchor above it; put text that starts with "*" in quotes`, name)
	}
	const searched = 20
	for i := line - 1; i < min(len(lines), line+searched); i++ {
		if strings.HasPrefix(strings.TrimLeft(lines[i], " \t"), "#") {
			continue
		}
		if name := Invisible(lines[i]); name != "" {
			return errorAt(i+1, "the line holds %s; type it again with plain spaces (invalid YAML: %s)", name, problem)
		}
		for _, cause := range causes {
			if strings.Contains(problem, cause.problem) && cause.line.MatchString(lines[i]) {
				return errorAt(i+1, "%s (invalid YAML: %s)", cause.advice, problem)
			}
		}
	}
	return errorAt(line, "invalid YAML at or after this line: %s", problem)
}
