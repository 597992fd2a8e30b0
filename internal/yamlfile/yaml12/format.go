package yaml12

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Format writes a JSON value with sorted keys, so that YAML 1.1 and 1.2 both read the same value back.
// What it still has of the one of texts that it is most like is spelt as it was there: to the program that reads it,
// off may be a boolean and 1.10 a version.
func Format(value any, texts ...*Node) (string, error) {
	spelt, source := spellingsOf(value, texts)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(spelt.encode(value, "", source)); err != nil {
		return "", err
	}
	err := encoder.Close()
	return out.String(), err
}

// notText covers all that either version might read as a boolean, a null, a number (also in base 60), a date or a merge.
var notText = regexp.MustCompile(`^(?i:|~|null|y|n|yes|no|on|off|true|false|<<|=|[-+]?\.(?:inf|nan)|` +
	`[-+]?[0-9._][0-9._:]*(?:e[-+]?[0-9_]+)?|[-+]?0[xob][-+]?[0-9a-f_]+|[0-9]{4}-[0-9].*)$`)

// encode writes a value that is under a key, where the source has old.
func (s spellings) encode(value any, key string, old *Node) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node, fields := &yaml.Node{Kind: yaml.MappingNode}, old.byKey()
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name := encodeScalar(key)
			if s.bareKeys[key] {
				name = bare(key)
			}
			node.Content = append(node.Content, name, s.encode(value[key], key, fields[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for i, item := range value {
			node.Content = append(node.Content, s.encode(item, key, old.item(i, len(value))))
		}
		return node
	}
	if text := s.of(value, key, old); text != "" {
		return bare(text)
	}
	return encodeScalar(value)
}

func bare(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func encodeScalar(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case string:
		node.Tag, node.Value = "!!str", value
		// The encoder's block scalars do not survive white space at their start, nor 1.1's extra line ends.
		if notText.MatchString(value) || strings.ContainsAny(value[:1], " \t\n") || strings.ContainsAny(value, "\u0085\u2028\u2029") {
			node.Style = yaml.DoubleQuotedStyle
		}
	case float64:
		// To 1.1, a number with an exponent and no point is text.
		node.Value = strconv.FormatFloat(value, 'g', -1, 64)
		if !strings.Contains(node.Value, ".") {
			node.Value = strings.Replace(node.Value, "e", ".0e", 1)
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}
