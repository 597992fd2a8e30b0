package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

var (
	paramName = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9_]*$`)
	// placeholder matches "$${", "${name}", and a "${" that is never closed.
	placeholder = regexp.MustCompile(`\$\$\{|\$\{(?:([^{}]*)\})?`)
)

func (b *builder) declare(e entry) map[string]*string {
	declared := map[string]*string{}
	for i, field := range b.mapping(e) {
		if i == maxParams {
			b.failf(field.Line, "a migration may have at most %d params", maxParams)
		}
		if err := CheckParamName(field.Key); err != nil {
			b.failf(field.Line, "%v", err)
		}
		declared[field.Key] = nil
		if field.Value.Kind == yaml12.Scalar && field.Value.Scalar == nil {
			continue
		}
		value := placeholder.ReplaceAllStringFunc(b.literal(field), func(match string) string {
			if match != "$${" {
				b.failf(field.Line, `the default of %s cannot use a param; write "$${" for a literal "${"`, field.Key)
			}
			return "${"
		})
		declared[field.Key] = &value
	}
	return declared
}

func (b *builder) checkDeclared(line int, name string) {
	if _, ok := b.declared[name]; !ok && !b.failed {
		b.failf(line, `the param %.60q is not declared under params; %s`, name, suggest(name, "params", slices.Sorted(maps.Keys(b.declared))))
	}
}

// expand fills params into text. While loading, text that holds one stays as it is, and is not complete.
func (b *builder) expand(line int, text string) (expanded string, complete bool) {
	if !strings.Contains(text, "${") {
		return text, true
	}
	complete = true
	expanded = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := strings.TrimSuffix(match[2:], "}")
		if !paramName.MatchString(name) {
			b.failf(line, `%.60q is not a param such as ${name}; write "$${" for a literal "${"`, match)
		}
		b.checkDeclared(line, name)
		complete = b.params != nil
		return b.params[name]
	})
	if !complete {
		return text, false
	}
	return expanded, true
}

// text returns a string with its params filled in, or "" for an absent key.
func (b *builder) text(e entry) (text string, complete bool) { return b.expand(e.Line, b.literal(e)) }

// checked is text, and runs a check on it as soon as it is complete.
func (b *builder) checked(e entry, check func(string) error) string {
	text, complete := b.text(e)
	if e.Value == nil || !complete || b.failed {
		return text
	}
	if err := check(text); err != nil && text != e.Value.Text {
		b.failf(e.Line, "%s %.100q, with its params filled in: %v", e.Key, e.Value.Text, err)
	} else if err != nil {
		b.failf(e.Line, "%s: %v", e.Key, err)
	}
	return text
}

// Bind returns a copy to run, with params filled in and checked. It ignores the keys that m does not declare.
func (m *Migration) Bind(given map[string]string) (*Migration, error) {
	bound := *m
	bound.Steps = slices.Clone(m.Steps)
	bound.Params = make(map[string]string, len(m.Declared))
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(m.Declared)) {
		line := m.parsed.root.Get("params").Field(name).Line
		switch value, ok := given[name]; {
		case !utf8.ValidString(value):
			errs = append(errs,
				errorAt(m.File, line, "the value of the param %s is not UTF-8 text; encode it as base64", name))
		case ok:
			bound.Params[name] = value
		case m.Declared[name] != nil:
			bound.Params[name] = *m.Declared[name]
		default:
			errs = append(errs,
				errorAt(m.File, line, "the param %s is required; give it with --param %[1]s=VALUE", name))
		}
	}
	if len(errs) == 0 && len(m.Declared) > 0 {
		errs = bound.decode()
	}
	if len(errs) > 0 {
		return nil, together(errs)
	}
	return &bound, nil
}

// ParamHashes stands for the params of a bound migration, so that a ledger can tell a change without holding them.
func (m *Migration) ParamHashes() map[string]string {
	hashes := map[string]string{}
	for name, value := range m.Params {
		hashes[name] = digest(value)
	}
	return hashes
}

// CheckParams refuses a key that no migration declares, which is most likely a typo.
func (s Set) CheckParams(given map[string]string) error {
	declared := map[string]*string{}
	for _, m := range s {
		maps.Copy(declared, m.Declared)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := declared[name]; !ok {
			errs = append(errs, fault.Usagef("no migration declares the param %.60q; %s", name, suggest(name, "params", slices.Sorted(maps.Keys(declared)))))
		}
	}
	return together(errs)
}
