package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// print writes the report: results to stdout, and the error, unless the JSON holds it, to stderr.
func (a *app) print() error {
	out := a.stdout
	if a.ownsStdout {
		out = a.stderr
	}
	var err error
	switch {
	case a.flags.isData() && !a.ownsStdout:
		err = encode(out, a.flags.output, a.report, "  ")
	case a.ownsStdout && a.flags.logFormat == outputJSON:
		for _, finding := range a.report.Findings {
			a.log.Warn(finding.Message, "severity", finding.Severity, "code", finding.Code, "object", finding.Object, "path", finding.Path)
		}
	default:
		p := &printer{report: &a.report, verbose: a.flags.verbose, colored: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
		if !a.ownsStdout {
			p.header()
		}
		if a.render != nil {
			a.render(p)
		}
		p.findings()
		_, err = out.Write(p.Bytes())
	}
	switch {
	case a.report.Error == "":
	case a.flags.logFormat == outputJSON:
		a.log.Error(a.report.Error, "exitCode", a.report.ExitCode)
	default:
		_, _ = fmt.Fprintf(a.stderr, "Error: %s\n", fault.Printable(a.errorText()))
	}
	return err
}

func encode[T any](out io.Writer, format string, value T, indent string) error {
	if format == outputYAML {
		content, err := object.Decode(object.JSON(value))
		if err == nil {
			_, err = io.WriteString(out, yamlfile.Render(content))
		}
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// errorText is the error, without what the findings above it have said.
func (a *app) errorText() string {
	if a.flags.isData() {
		return a.report.Error
	}
	return a.findings.Shorten(a.report.Error)
}

// printer writes a report for people. All text passes through fault.Printable, as much of it comes from objects.
type printer struct {
	bytes.Buffer
	report           *report.Report
	verbose, colored bool
	// verdict comes after the findings, and then the commands that cures name.
	verdict string
	cures   []string
	// beforeRelease says that some of those are for the time after an upgrade.
	beforeRelease bool
}

// The colours of a terminal.
const (
	plain  = ""
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

func (p *printer) linef(format string, args ...any) { p.colorf(plain, format, args...) }

func (p *printer) colorf(color, format string, args ...any) {
	text := fault.Printable(fmt.Sprintf(format, args...))
	if p.colored && color != plain {
		text = "\x1b[" + color + "m" + text + "\x1b[0m"
	}
	p.WriteString(text + "\n")
}

// gap sets what follows apart from what came before.
func (p *printer) gap() {
	if p.Len() > 0 && !bytes.HasSuffix(p.Bytes(), []byte("\n\n")) {
		p.WriteString("\n")
	}
}

// diff prints lines that begin with + and - in colour.
func (p *printer) diff(indent, text string) {
	for line := range strings.Lines(text) {
		color := plain
		switch {
		case strings.HasPrefix(line, "+++"), strings.HasPrefix(line, "---"):
			color = bold
		case strings.HasPrefix(line, "+"):
			color = green
		case strings.HasPrefix(line, "-"):
			color = red
		case strings.HasPrefix(line, "@@"):
			color = cyan
		}
		p.colorf(color, "%s%s", indent, strings.TrimRight(line, "\r\n"))
	}
}

func (p *printer) table(rows [][]string) {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.Join(strings.Fields(cell), " ")
		}
		_, _ = io.WriteString(writer, strings.Join(row, "\t")+"\n")
	}
	_ = writer.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.linef("%s", strings.TrimRight(line, " \n"))
	}
}

func (p *printer) indented(text string) {
	for line := range strings.Lines(text) {
		p.linef("  %s", strings.TrimSuffix(line, "\n"))
	}
}
