package yaml12

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// The forms of the YAML 1.2 core schema. The parser's own resolver mixes in those of 1.1.
var (
	integer     = regexp.MustCompile(`^(?:[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+)$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9]+$`)
	float       = regexp.MustCompile(`^[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?$`)
	notFinite   = regexp.MustCompile(`^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)
)

func checkTag(source *yaml.Node) error {
	core := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}
	if source.Style&yaml.TaggedStyle == 0 || slices.Contains(core, source.Tag) {
		return nil
	}
	return text.Errorf(source.Line,
		`YAML reads %.60q as a tag, and tags are not supported; put text that starts with "!" in quotes`, source.Tag)
}

// findBareTags finds what the parser leaves no trace of: it reads "! legacy" as "legacy", the opposite label selector.
func findBareTags(content string) map[[2]int]bool {
	found := map[[2]int]bool{}
	line, column := 1, 0
	for i, r := range content {
		if column++; r == '\n' {
			line, column = line+1, 0
		} else if strings.HasPrefix(content[i:], "! ") {
			found[[2]int{line, column}] = true
		}
	}
	return found
}

func (b *builder) scalar(n *Node, source *yaml.Node) error {
	n.Text, n.Scalar = source.Value, source.Value
	n.Plain, n.Block = source.Style == 0, source.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	if b.bareTags[[2]int{source.Line, source.Column}] {
		return text.Errorf(source.Line, `YAML reads "!" as a tag and drops it; put text that starts with "!" in quotes`)
	}
	if n.Plain && b.strict {
		if err := checkPlain(source); err != nil {
			return err
		}
	}
	if !n.Plain && (source.Style&yaml.TaggedStyle == 0 || source.Tag == "!!str") {
		return nil
	}
	switch n.Text {
	case "", "~", "null", "Null", "NULL":
		n.Scalar = nil
	case "true", "True", "TRUE":
		n.Scalar = true
	case "false", "False", "FALSE":
		n.Scalar = false
	default:
		if strings.IndexByte("+-.0123456789", n.Text[0]) >= 0 {
			return n.number()
		}
	}
	return nil
}

func (n *Node) number() (err error) {
	switch {
	case leadingZero.MatchString(n.Text):
		return text.Errorf(n.Line,
			"%.60s has a leading zero: YAML 1.1 reads such a number as octal, and 1.2 as decimal. "+
				"Write octal as 0o755, decimal without the zero, or text in quotes", n.Text)
	case notFinite.MatchString(n.Text):
		return text.Errorf(n.Line, notJSON)
	case integer.MatchString(n.Text):
		n.Scalar, err = strconv.ParseInt(n.Text, 0, 64)
	case float.MatchString(n.Text):
		n.Scalar, err = strconv.ParseFloat(n.Text, 64)
	}
	if err != nil {
		return text.Errorf(n.Line, "the number %.60s does not fit in 64 bits; put it in quotes if it is text", n.Text)
	}
	return nil
}
