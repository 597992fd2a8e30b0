package leftover

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// retired is a type that a step takes objects away from.
type retired struct {
	spec.Kind
	to spec.Kind
	by *spec.Step
	// The patterns match its apiVersion, and its version and its group by themselves.
	apiVersion, version, group *regexp.Regexp
}

func retiredBy(ctx context.Context, one *spec.Step, env jq.Env) (list []retired) {
	for _, apiVersion := range one.Match.APIVersions {
		from := spec.Kind{APIVersion: apiVersion, Kind: one.Match.Kind}
		to := from
		if one.Move != nil {
			to = one.Move.To
		} else if one.Edit != nil {
			to.APIVersion = one.Edit.VersionAfter(ctx, env, object.Object{"apiVersion": apiVersion, "kind": from.Kind, "metadata": map[string]any{"name": "a"}})
		}
		if to == from {
			continue
		}
		group, version, lower := regexp.QuoteMeta(object.Group(apiVersion)), object.Version(apiVersion), strings.ToLower(from.Kind)
		list = append(list, retired{Kind: from, to: to, by: one,
			apiVersion: regexp.MustCompile(`(?:^|[^\w.-])` + group + `/` + version + `(?:$|[^\w.-]|\.(?:\D|$))(?:([A-Z]\w+))?`),
			version:    regexp.MustCompile(`(?:^|[^A-Za-z0-9])` + version + `(?:$|[^A-Za-z0-9.]|\.\D)`),
			// Not as the prefix of a label, nor in the name of a host or of another group.
			group: regexp.MustCompile(`(?:^|[^\w./@-]|\b` + lower[:len(lower)-1] + `[a-z]*\.)` + group + `(?:$|[^\w./-]|/v\d)`)})
	}
	return list
}

// hint is a text that each mention has, unless it has the kind.
func (r retired) hint() string {
	label, _, _ := strings.Cut(r.APIVersion, ".")
	label, _, _ = strings.Cut(label, "/")
	return label
}

// isTarget reports a type that a step takes objects to.
func (s *Scanner) isTarget(apiVersion, kind string) bool {
	return slices.ContainsFunc(s.retired, func(r retired) bool { return r.to == spec.Kind{APIVersion: apiVersion, Kind: kind} })
}

var (
	versionKey   = regexp.MustCompile(`(?i)\b(?:api)?versions?\\?["']?\s*[:=]`)
	resourcePath = regexp.MustCompile(`/apis/[\w.-]+/\w+/(?:namespaces/[^/\s]+/)?([a-z]+)(?:$|[^a-z/]|/[^/]*$)`)
	imageTag     = regexp.MustCompile(`/[\w.-]+:v\d`)
	word         = regexp.MustCompile(`\w+`)
	definition   = regexp.MustCompile(`^kind: *["']?CustomResourceDefinition\b`)
)

func (s *scan) noteManifests(file *yamlfile.File) {
	for _, found := range file.Objects {
		isNamed := func(r retired) bool {
			return object.Group(r.APIVersion) == found.Object.GroupKind().Group && (r.APIVersion == found.Object.APIVersion() || object.Group(r.to.APIVersion) != object.Group(r.APIVersion)) ||
				r.to.Kind != r.Kind.Kind && r.Kind.Kind == found.Object.Kind()
		}
		if slices.ContainsFunc(s.retired, isNamed) {
			s.own[file.Line(found.Place.Below(object.Keys("apiVersion")))], s.own[file.Line(found.Place.Below(object.Keys("kind")))] = true, true
		}
	}
}

// mentions finds the lines that name a retired type. A CRD is meant to, and a manifest has had its turn.
func (s *scan) mentions(text string) {
	if len(s.retired) == 0 {
		return
	}
	lines := strings.Split(text, "\n")
	eachDocument(lines, func(start int, lines []string) {
		if slices.ContainsFunc(lines, definition.MatchString) {
			return
		}
		for at := range lines {
			if !s.own[start+at+1] && slices.ContainsFunc(s.retired, func(r retired) bool { return r.isAt(lines, at) }) {
				s.add(start+at+1, Mention)
			}
		}
	})
}

func eachDocument(lines []string, visit func(start int, lines []string)) {
	start := 0
	for i := range len(lines) + 1 {
		if i == len(lines) || strings.HasPrefix(lines[i], "---") {
			visit(start, lines[start:i])
			start = i
		}
	}
}

// isAt reports a line that names the type, and not another kind of its group.
func (r retired) isAt(lines []string, at int) bool {
	line, group, kind := lines[at], object.Group(r.APIVersion), r.Kind.Kind
	if maps := flowMaps(line); len(maps) > 1 && strings.Count(line, "kind") > 1 {
		return slices.ContainsFunc(maps, func(one string) bool { return r.isAt([]string{one}, 0) })
	}
	if r.to.Kind != kind && strings.Contains(line, kind) && sibling(lines[at:at+1], 0, "kind") == kind {
		if apiVersion := sibling(lines, at, "apiVersion"); apiVersion == "" || object.Group(apiVersion) == group {
			return true
		}
	}
	hasVersion, hasGroup := strings.Contains(line, object.Version(r.APIVersion)) && r.version.MatchString(line), strings.Contains(line, group)
	if group == "" || !hasVersion && !hasGroup {
		return false
	}
	// The stem is in the plural too.
	stem := strings.ToLower(kind[:max(len(kind)-1, 1)])
	if match := r.apiVersion.FindStringSubmatch(line); match != nil {
		if other := sibling(lines, at, "kind"); match[1] == "" && other != "" {
			return other == kind
		}
		if resource := resourcePath.FindStringSubmatch(line); resource != nil {
			return strings.HasPrefix(resource[1], stem)
		}
		return match[1] == "" || match[1] == kind
	}
	if lower := strings.ToLower(line); hasVersion && strings.Contains(lower, r.hint()) && strings.Contains(lower, stem) &&
		sibling(lines[at:at+1], 0, "kind") == "" && !imageTag.MatchString(line) {
		return true // As in the address of a schema.
	}
	owner := ownerOf(lines, at)
	// A line that has the new version too allows for both.
	hasBoth := object.Group(r.to.APIVersion) == group && slices.Contains(word.FindAllString(line, -1), object.Version(r.to.APIVersion))
	isVersion := hasVersion && !hasBoth && versionKey.MatchString(lines[owner])
	if !isVersion && (object.Group(r.to.APIVersion) == group || !r.group.MatchString(line)) {
		return false
	}
	if other := sibling(lines, owner, "kind"); other != "" {
		said := sibling(lines, owner, "group")
		return other == kind && (said == "" || said == group) && (!isVersion || !strings.Contains(line, "/"))
	}
	start, end := block(lines, owner)
	around := strings.ToLower(strings.Join(lines[start:end], "\n"))
	isNamed := strings.Contains(around, stem) || strings.Contains(around, "*") || sibling(lines, owner, "group") == group
	return isNamed && strings.Contains(around, group) && !strings.Contains(line, "/v")
}

// flowMaps returns each map in braces on a line without those inside it, and then the rest of the line.
func flowMaps(line string) (maps []string) {
	open := [][]byte{nil}
	for _, c := range []byte(line) {
		switch last := len(open) - 1; {
		case c == '{':
			open = append(open, nil)
		case c == '}' && last > 0:
			maps, open = append(maps, string(open[last])), open[:last]
		default:
			open[last] = append(open[last], c)
		}
	}
	for _, rest := range open {
		maps = append(maps, string(rest))
	}
	return maps
}

// ownerOf returns the line of the key whose list has a plain item at a line, or else that line.
func ownerOf(lines []string, at int) int {
	for at > 0 && strings.HasPrefix(strings.TrimSpace(lines[at]), "- ") && !keyLine.MatchString(lines[at]) {
		at--
	}
	return at
}

// onlyRetypes reports that each step for a kind gives all of its objects another apiVersion, and does nothing else.
func (s *Scanner) onlyRetypes(apiVersion, kind string) bool {
	return !slices.ContainsFunc(s.stepsFor(apiVersion, kind), func(one *spec.Step) bool {
		m := one.Match
		isNarrow := m.Namespace != "" || m.Name != "" || m.Labels != nil || m.Where != nil
		retypes := one.Verb == spec.VerbEdit && one.Edit.SetsOnlyVersion() || one.Move != nil && one.Edit == nil && one.Move.To.Kind == kind
		return isNarrow || !retypes
	})
}

var apiVersionLine = regexp.MustCompile(`^apiVersion: *["']?([\w./-]+)["']?\s*(?:#.*)?$`)

// Retype returns a template with the new apiVersion in each object for which that is all that the migrations do.
// One that chooses among several versions is left to a person.
func (s *Scanner) Retype(text string) string {
	lines := strings.Split(text, "\n")
	eachDocument(lines, func(_ int, lines []string) {
		only := func(key string) int {
			has := func(line string) bool { return strings.HasPrefix(line, key+":") }
			if at := slices.IndexFunc(lines, has); at >= 0 && !slices.ContainsFunc(lines[at+1:], has) {
				return at
			}
			return -1
		}
		at, kindAt := only("apiVersion"), only("kind")
		if at < 0 || kindAt < 0 {
			return
		}
		old, kind := apiVersionLine.FindStringSubmatch(lines[at]), s.kindLine.FindStringSubmatch(lines[kindAt])
		if old == nil || kind == nil {
			return
		}
		now := spec.Kind{APIVersion: old[1], Kind: kind[1]}
		for _, r := range s.retired {
			if r.Kind == now {
				now = r.to
			}
		}
		if s.onlyRetypes(old[1], kind[1]) && s.onlyRetypes(now.APIVersion, now.Kind) {
			lines[at] = strings.Replace(lines[at], old[1], now.APIVersion, 1)
		}
	})
	return strings.Join(lines, "\n")
}
