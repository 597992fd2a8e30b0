package leftover

import (
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file looks through templates, scripts and prose. An object there is the lines around a kind, by their indentation.

// hole stands for an expression of a template.
const hole = "TEMPLATED"

var (
	expression = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|\{#.*?#\}|%\{[^}\n]*\}`)
	onlyHoles  = regexp.MustCompile(`^\s*(?:` + hole + `\s*)+$`)
	// inserts matches an expression that puts in whole fields.
	inserts = regexp.MustCompile(`\b(toYaml|toJson|to_yaml|to_nice_yaml|include|tpl|template|yamlencode)\b`)
	// madeKey matches an entry whose key is an expression.
	madeKey = regexp.MustCompile(`^\s*(?:- +)*["']?\{\{[^}]*\}\}["']?\s*:`)
	// keyLine matches an entry in YAML, and in the languages that are laid out like it.
	keyLine = regexp.MustCompile(`^\s*(?:- +)*["']?([\w./$-]+)["']?\s*[:=](?:\s|$|["'{\[])`)
	prefix  = regexp.MustCompile(`^\s*(?:- +)*`)
)

// These stand in a text for a moment: for an expression that prints nothing, and for a line end inside an expression.
const silent, lineEnd = "\x01", "\x02"

var (
	printsNothing = regexp.MustCompile(`^(?:\{\{-?\s*(?:(?:if|else|end|range|with)\b|/\*|\$\w+ *:?=)|\{%|\{#|%\{|<%[^=])`)
	// These match what is silent before an entry, and after one whose value has no branches.
	silentBefore = regexp.MustCompile(`^(\s*(?:- +)*)(?:` + silent + `\s*)+`)
	silentAfter  = regexp.MustCompile(`^([^` + silent + `]*[^\s:` + silent + `])(?:\s*` + silent + `)+(\s+#.*|\s*)$`)
)

// filled returns the lines of a text with a hole for each expression. A line that holds nothing else is blank.
func filled(text string) (lines []string) {
	text = expression.ReplaceAllStringFunc(text, func(source string) string {
		return map[bool]string{true: silent, false: hole}[printsNothing.MatchString(source)] + strings.Repeat(lineEnd, strings.Count(source, "\n"))
	})
	for line := range strings.SplitSeq(text, "\n") {
		swallowed := strings.Count(line, lineEnd)
		line = silentBefore.ReplaceAllString(strings.ReplaceAll(line, lineEnd, ""), "$1")
		line = strings.ReplaceAll(silentAfter.ReplaceAllString(line, "$1$2"), silent, hole)
		if onlyHoles.MatchString(line) {
			line = ""
		}
		lines = append(append(lines, line), make([]string, swallowed)...)
	}
	return lines
}

// hasHole reports a value that an expression has a part in, also once a step has changed its case.
func hasHole(value any) bool {
	text, _ := value.(string)
	return strings.Contains(strings.ToUpper(text), hole)
}

// changesOnlyHoles reports a change that leaves all the text around the expressions as it is.
func changesOnlyHoles(change object.Change) bool {
	old, _ := change.Old.(string)
	now, _ := change.New.(string)
	return hasHole(old) && hasHole(now) && !slices.ContainsFunc(strings.Split(old, hole), func(text string) bool { return !strings.Contains(now, text) })
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// column is where the key of a line starts, after any dashes.
func column(line string) int { return len(prefix.FindString(line)) }

func isFiller(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// block returns the lines, from start up to end, of the map that has an entry at a line.
func block(lines []string, at int) (start, end int) {
	own := column(lines[at])
	isEntry := func(line string) bool { return column(line) == own && keyLine.MatchString(line) }
	isInside := func(line string) bool {
		rest := strings.TrimSpace(line)
		return isFiller(line) || indentOf(line) > own ||
			indentOf(line) == own && (isEntry(line) || strings.HasPrefix(rest, "- ") || strings.Trim(rest, "}],") == "")
	}
	start, end = at, at+1
	// An entry that follows a dash is the first.
	for i := at - 1; i >= 0 && indentOf(lines[start]) == own && (isInside(lines[i]) || isEntry(lines[i])); i-- {
		if isEntry(lines[i]) {
			start = i
		}
	}
	for end < len(lines) && isInside(lines[end]) {
		end++
	}
	return start, end
}

// sibling returns the value of a key in the map that has an entry at a line, or on that line itself.
func sibling(lines []string, at int, key string) string {
	form := regexp.MustCompile(`(?:^|[\s{,"'\\])` + key + `\\?["']?\s*[:=]\s*\\?["']?([\w./|*-]+)`)
	if match := form.FindStringSubmatch(lines[at]); match != nil {
		return match[1]
	}
	start, end := block(lines, at)
	for _, line := range lines[start:end] {
		if entry := keyLine.FindStringSubmatch(line); entry != nil && entry[1] == key && column(line) == column(lines[at]) {
			if match := form.FindStringSubmatch(line); match != nil {
				return match[1]
			}
		}
	}
	return ""
}

func (s *scan) text(text string, toFile lines) {
	source, lines := strings.Split(text, "\n"), filled(text)
	for at, line := range lines {
		if entry := keyLine.FindStringSubmatch(line); entry != nil && entry[1] == "patch" {
			s.patchInText(lines, at, toFile)
		}
		// A kind that is an expression most often has its default there.
		if entry := keyLine.FindStringSubmatch(line); entry != nil && entry[1] == "kind" && s.kindName.MatchString(expression.FindString(source[at])) {
			line = strings.Replace(line, hole, s.kindName.FindString(source[at]), 1)
			lines[at] = line
		}
		match := s.kindLine.FindStringSubmatch(line)
		if match == nil || isFiller(line) {
			continue
		}
		start, end := block(lines, at)
		apiVersion := sibling(lines, at, "apiVersion")
		if strings.Contains(apiVersion, hole) {
			apiVersion = ""
		}
		body := undashed(lines[start:end])
		if len(s.stepsFor(apiVersion, match[1])) == 0 || !hasContent.MatchString(strings.Join(body, "\n")) {
			continue
		}
		places, isKnown := s.inBlock(body, apiVersion, match[1])
		for _, place := range places {
			s.add(toFile(start+place+1), InText)
		}
		if len(places) == 0 && !s.onlyRetypes(apiVersion, match[1]) && (!isKnown || insertsContent(source[start:end], column(line))) {
			s.add(toFile(at+1), Unknown)
		}
	}
}

// undashed returns the lines of a map that may be an item, as those of a document.
func undashed(lines []string) []string {
	lines = slices.Clone(lines)
	lines[0] = strings.Repeat(" ", column(lines[0])) + lines[0][column(lines[0]):]
	return lines
}

func (s *scan) patchInText(all []string, at int, toFile lines) {
	start, end := block(all, at)
	text := strings.Join(undashed(all[start:end]), "\n")
	if parsed, err := yamlfile.ParseValues("", []byte(text)); err == nil {
		s.file(Subject{Text: text, Parsed: parsed}, func(line int) int { return toFile(start + line) })
	}
}

var hasContent = regexp.MustCompile(`\b(?:metadata|spec)\\?["']?\s*[:=]`)

// insertsContent reports the lines of an object that takes fields from elsewhere, outside its metadata.
func insertsContent(source []string, own int) bool {
	section := ""
	return slices.ContainsFunc(source, func(line string) bool {
		if section != "metadata" && madeKey.MatchString(line) {
			return true
		}
		if entry := keyLine.FindStringSubmatch(line); entry != nil && column(line) == own {
			section = entry[1]
		}
		// What is included as the value of a key is mostly a name.
		isWhole := !keyLine.MatchString(line) || strings.Contains(line, "indent") || strings.Contains(line, "toYaml") || strings.Contains(line, "toJson")
		return section != "metadata" && isWhole && inserts.MatchString(expression.FindString(line))
	})
}

// inBlock returns the lines of an object, from 0, that are to change. isKnown is false if more may be needed than it can tell.
func (s *Scanner) inBlock(body []string, apiVersion, kind string) (lines []int, isKnown bool) {
	text := []byte(strings.Join(body, "\n"))
	var top yaml.Node
	data, err := kyaml.YAMLToJSON(text)
	obj, _ := object.Decode(data)
	if err != nil || obj.Kind() != kind || yaml.Unmarshal(text, &top) != nil {
		return byKeys(body, s.vacated(apiVersion, kind, undecided)), false
	}
	if apiVersion == "" {
		obj = obj.Without(object.Keys("apiVersion"))
	}
	holes := slices.DeleteFunc(object.Leaves(nil, map[string]any(obj)), func(leaf object.Leaf) bool { return !hasHole(leaf.Value) })
	changed, err := s.changes(obj, false)
	// The branches of a template may have a key twice, and the object has only the last.
	changed = append(changed, s.vacated(apiVersion, kind, func(where *jq.Condition) bool {
		return err == nil && !slices.ContainsFunc(holes, func(leaf object.Leaf) bool { return where.Mentions(leaf.Path[len(leaf.Path)-1].Key) })
	})...)
	eachKey(top.Content[0], nil, func(path object.Path, line int) {
		if slices.ContainsFunc(changed, path.Matches) {
			lines = append(lines, line-1)
		}
	})
	return lines, err == nil && !s.readsAny(apiVersion, kind, holes) && !s.mayBeHalfDone(obj)
}

// readsAny reports whether what the steps do to an object may hang on one of some values.
func (s *Scanner) readsAny(apiVersion, kind string, values []object.Leaf) bool {
	return slices.ContainsFunc(s.stepsFor(apiVersion, kind), func(one *spec.Step) bool {
		isOpaque := false
		if one.Edit != nil {
			_, _, isOpaque = one.Edit.Places()
		}
		return slices.ContainsFunc(values, func(leaf object.Leaf) bool {
			if leaf.Path[0].Key == "metadata" {
				return one.Match.Namespace != "" || one.Match.Name != "" || one.Match.Labels != nil
			}
			return isOpaque || one.Match.Where != nil
		})
	})
}

// mayBeHalfDone reports an object at a new version to which the step that leads there would do more. Its apiVersion may
// have been changed by hand, and nothing else.
func (s *Scanner) mayBeHalfDone(obj object.Object) bool {
	return slices.ContainsFunc(s.retired, func(r retired) bool {
		if r.to != (spec.Kind{APIVersion: obj.APIVersion(), Kind: obj.Kind()}) || r.to.Kind != r.Kind.Kind {
			return false
		}
		places, _ := s.changes(obj.With(object.Keys("apiVersion"), r.APIVersion), false)
		return len(places) > 1
	})
}

func eachKey(n *yaml.Node, path object.Path, visit func(object.Path, int)) {
	for i, child := range n.Content {
		below, line := path.Index(i), child.Line
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			continue
		} else if n.Kind == yaml.MappingNode {
			below, line = path.Key(n.Content[i-1].Value), n.Content[i-1].Line
		}
		visit(below, line)
		eachKey(child, below, visit)
	}
}

// byKeys finds the last key of each place in lines that cannot be parsed, below its other keys.
func byKeys(body []string, places []object.Path) (lines []int) {
	for _, place := range places {
		var keys []string
		for _, segment := range place {
			if segment.Is == object.IsKey {
				keys = append(keys, `(?:^|[^\w.$-])`+regexp.QuoteMeta(segment.Key)+`\\?["']?\s*[:=]`)
			}
		}
		way, last := regexp.MustCompile(`(?s)`+strings.Join(keys, ".*")), regexp.MustCompile(keys[len(keys)-1])
		for i, line := range body {
			if parent := parentKey(body, i); parent != "" && len(keys) > 1 && last.MatchString(keyLine.FindString(line)) &&
				!regexp.MustCompile(keys[len(keys)-2]).MatchString(parent) {
				continue
			}
			if !isFiller(line) && last.MatchString(line) && way.MatchString(strings.Join(body[:i+1], "\n")) {
				lines = append(lines, i)
			}
		}
	}
	return lines
}

// parentKey returns the line with the key that a line is indented under, or "".
func parentKey(lines []string, at int) string {
	for _, line := range slices.Backward(lines[:at]) {
		if keyLine.MatchString(line) && column(line) < column(lines[at]) {
			return line
		}
	}
	return ""
}
