package render

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// Expressions lets what only Helm will know, such as the release's namespace, pass through code that wants
// a name. Each expression gets a placeholder that is valid as any name, and Render puts the expression back.
// The zero value is ready to use.
type Expressions struct {
	list      []string
	variables []variable
}

type variable struct{ Name, Value string }

var (
	action      = regexp.MustCompile(`\{\{(?:- )?\s*(.*?)\s*(?: -)?\}\}`)
	placeholder = regexp.MustCompile(`zq0helm(\d+)zq`)
)

// Hide replaces each {{ expression }} in a flag's value with a placeholder. It is never for the text of a migration.
func (e *Expressions) Hide(text string) string {
	return action.ReplaceAllStringFunc(text, func(match string) string {
		code := action.FindStringSubmatch(match)[1]
		// The action template prints, and include is the function that gives the same text.
		if arguments, ok := strings.CutPrefix(code, "template "); ok {
			code = "include " + arguments
		}
		if code != ".Release.Namespace" && code != ".Release.Name" {
			code = "(" + code + " | toString)"
		}
		return e.add(code)
	})
}

// Show is the reverse of Hide, for messages.
func (e *Expressions) Show(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string { return "{{ " + e.code(match) + " }}" })
}

// In reports whether text holds a placeholder.
func (e *Expressions) In(text string) bool { return hasPlaceholder(text) }

func (e *Expressions) add(code string) string {
	if !slices.Contains(e.list, code) {
		e.list = append(e.list, code)
	}
	return fmt.Sprintf("zq0helm%dzq", slices.Index(e.list, code))
}

func (e *Expressions) code(match string) string {
	if i, err := strconv.Atoi(placeholder.FindStringSubmatch(match)[1]); err == nil && i < len(e.list) {
		return e.list[i]
	}
	return strconv.Quote(match)
}

// variable is add for code that is too long to repeat.
func (e *Expressions) variable(name, code string) string {
	e.variables = append(e.variables, variable{"$" + name, code})
	return e.add("$" + name)
}

func hasPlaceholder(text string) bool { return placeholder.MatchString(text) }

// expression returns template code that yields the text. All but its placeholders is data.
func (e *Expressions) expression(text string) string {
	var parts []string
	end := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		if at[0] > end {
			parts = append(parts, strconv.Quote(text[end:at[0]]))
		}
		parts, end = append(parts, e.code(text[at[0]:at[1]])), at[1]
	}
	if end < len(text) || text == "" {
		parts = append(parts, strconv.Quote(text[end:]))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "(print " + strings.Join(parts, " ") + ")"
}

var (
	bare = regexp.MustCompile(`^(--|/)?[A-Za-z]([-A-Za-z0-9_./=:@]*[A-Za-z0-9])?$`)
	// notString matches the words that YAML 1.1 reads as something else.
	notString = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// quote writes a string for YAML, whose escapes include Go's. Helm deletes "<no value>" from what it renders.
func quote(text string) string {
	return strings.ReplaceAll(strconv.Quote(text), "<no value>", `\x3cno value>`)
}

// scalar writes any string as one YAML scalar.
func (o Options) scalar(text string) string {
	switch {
	case o.Format == Helm && (hasPlaceholder(text) || strings.Contains(text, "{{")):
		return "{{ toJson " + o.Expressions.expression(text) + " }}"
	case bare.MatchString(text) && !notString.MatchString(text):
		return text
	}
	return quote(text)
}

// argument is scalar for a container's argument, in which the kubelet would expand $(NAME).
func (o Options) argument(text string) string { return o.scalar(strings.ReplaceAll(text, "$", "$$")) }

func (o Options) list(items []string) string {
	written := make([]string, len(items))
	for i, item := range items {
		if written[i] = o.scalar(item); written[i] == item && strings.Contains(item, ":") {
			written[i] = quote(item)
		}
	}
	return "[" + strings.Join(written, ", ") + "]"
}

// chart is what only the Helm template has.
type chart struct {
	Variables []variable
	// Required are the params that the chart's user must give.
	Required             []string
	HasPre               bool
	Timeout, Grace       int
	NotText, TooManyCRDs string
}

func newChart(o Options) chart {
	required := map[string]bool{}
	for _, m := range o.Set {
		for name, value := range m.Declared {
			if _, given := o.Params[name]; value == nil && !given {
				required[name] = true
			}
		}
	}
	return chart{
		Variables: o.Expressions.variables, Required: slices.Sorted(maps.Keys(required)), HasPre: o.hasPre(), NotText: notText, TooManyCRDs: tooManyCRDs,
		Timeout: max(int(cmp.Or(o.Timeout, helmTimeout).Seconds()), 1), Grace: int(deadlineMargin.Seconds()),
	}
}

// permissions returns what a Job needs. Under Helm the chart's values may set any param, so the rules follow
// the params that name namespaces and objects. One that picks a kind is taken as it is now.
func (o Options) permissions(phase spec.Phase) ([]rbac.Permission, error) {
	if o.Format != Helm {
		return o.Permissions(o.Set, o.Params, phase)
	}
	declared := map[string]*string{}
	for _, m := range o.Set {
		maps.Copy(declared, m.Declared)
	}
	names := slices.Sorted(maps.Keys(declared))
	// What has no value yet can only stay open. Each of the others does if that changes no kind.
	open := newChart(o).Required
	needed, err := o.permissionsWith(open, phase)
	if err != nil {
		return nil, err
	}
	if picksKind(needed) {
		return nil, fault.Usagef("a required param or a {{ template }} decides a kind or a CRD, so no RBAC can be written for it. " +
			"Give its value now, as in --param KEY=VALUE")
	}
	for _, name := range names {
		wider := append(slices.Clone(open), name)
		if list, err := o.permissionsWith(wider, phase); err == nil && !picksKind(list) {
			open, needed = wider, list
		}
	}
	return needed, nil
}

func picksKind(list []rbac.Permission) bool {
	return slices.ContainsFunc(list, func(r rbac.Permission) bool { return hasPlaceholder(r.Group + r.Resource) })
}

// permissionsWith makes the open params placeholders. Each migration has its own default, so they go in as defaults.
func (o Options) permissionsWith(open []string, phase spec.Phase) ([]rbac.Permission, error) {
	set := make(spec.Set, len(o.Set))
	for i, m := range o.Set {
		changed := *m
		changed.Declared = maps.Clone(m.Declared)
		for _, name := range slices.Sorted(maps.Keys(m.Declared)) {
			value, code := m.Declared[name], fmt.Sprintf("(get $params %q)", name)
			if given, ok := o.Params[name]; ok {
				value = &given
			} else if value != nil {
				code = fmt.Sprintf("(dig %q %q $params)", name, *value)
			}
			// An empty namespace or name stands for all, which takes other rules.
			if slices.Contains(open, name) && (value == nil || *value != "") {
				value = new(o.Expressions.add(code))
			}
			changed.Declared[name] = value
		}
		set[i] = &changed
	}
	return o.Permissions(set, nil, phase)
}
