package spec

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
	"github.com/upgrade/upgrade/pkg/report"
)

// edit is nil for an absent key.
func (b *builder) edit(e entry) *jq.Edit {
	if e.Value == nil {
		return nil
	}
	var operations []jq.Operation
	for _, item := range b.nonEmptyList(e, "an operation") {
		operations = append(operations, b.operation(b.record(item, operationKeys).one("of them", operationKeys)))
	}
	return jq.NewEdit(operations...)
}

func (b *builder) operation(e entry) jq.Operation {
	switch e.Key {
	case "set", "default":
		r := b.record(e, assignKeys)
		path, value := b.program(r.required("path"), jq.ForPaths), b.value(r.required("value").Value)
		if b.failed {
			break
		}
		if e.Key == "set" {
			return jq.Set(e.Line, path, value)
		}
		return jq.Default(e.Line, path, value)
	case "rename":
		return b.rename(b.record(e, renameKeys))
	case "remove":
		if path := b.program(e, jq.ForRemoval); !b.failed {
			return jq.Remove(e.Line, path)
		}
	case "jq":
		if program := b.program(e, jq.ForValues); !b.failed {
			return jq.JQ(e.Line, program)
		}
	case "func":
		name := b.literal(e)
		if len(b.funcs) == 0 {
			b.failf(e.Line, "func %.60q is not in this program; a func needs the operator's own build of upgrade, which registers it in Go", name)
		} else if b.funcs[name] == nil {
			b.failf(e.Line, "func %.60q is not registered; %s", name, suggest(name, "funcs", slices.Sorted(maps.Keys(b.funcs))))
		}
		return jq.Call(e.Line, name, b.funcs[name])
	}
	return jq.Operation{}
}

func (b *builder) rename(r record) jq.Operation {
	from, to := b.program(r.required("from"), jq.ForRemoval), b.program(r.required("to"), jq.ForPaths)
	overwrite := b.boolean(r.optional("overwrite"))
	if b.failed {
		return jq.Operation{}
	}
	operation, err := jq.Rename(r.Line, from, to, overwrite)
	if err != nil {
		b.failf(r.Line, "rename: %v", err)
	}
	return operation
}

// value returns the literal of set or default, with params filled into its strings and keys.
func (b *builder) value(n *node) any {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml12.List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = b.value(item)
		}
		return items
	case n.Kind == yaml12.Map:
		content := make(map[string]any, len(n.Fields))
		for _, field := range n.Fields {
			key, _ := b.expand(field.Line, field.Key)
			if _, taken := content[key]; taken {
				b.failf(field.Line, "duplicate key %.60q once params are filled in", key)
			}
			content[key] = b.value(field.Value)
		}
		return content
	case n.Scalar == nil:
		b.failf(n.Line, `a value cannot be or hold null, and this is %s; take a field away with remove, and write "" for an empty string`, describe(n))
	}
	if text, ok := n.Scalar.(string); ok {
		text, _ = b.expand(n.Line, text)
		return text
	}
	return n.Scalar
}

// condition is nil for an absent key.
func (b *builder) condition(e entry) *jq.Condition {
	if e.Value == nil {
		return nil
	}
	// YAML's true is jq's true as well.
	if value, ok := e.Value.Scalar.(bool); ok {
		text := strconv.FormatBool(value)
		e.Value = &node{Line: e.Line, Text: text, Scalar: text}
	}
	return jq.NewCondition(jq.Site{Key: e.Key, Line: e.Line}, b.program(e, jq.ForValues))
}

// program compiles an expression. It is nil only after a fault, or for an absent key.
func (b *builder) program(e entry, use jq.Use) *jq.Program {
	if e.Value == nil || b.failed {
		return nil
	}
	if e.Value.Kind != yaml12.Scalar {
		b.failf(e.Line, `%s must be one jq expression, and YAML reads it as %s; put it in single quotes, or in a block after "|"`, e.Key, describe(e.Value))
		return nil
	}
	text := b.literal(e)
	b.checkNoPlaceholder(e)
	key := programKey{text, use}
	program := b.programs[key]
	if program == nil {
		var err error
		if program, err = b.defs.Compile(text, use); err != nil {
			b.failCompile(e, use, err)
			return nil
		}
		b.programs[key] = program
	}
	for _, name := range program.Params() {
		b.checkDeclared(e.Line, name)
	}
	if program.AssignsAlternative() {
		b.warn(e.Line, "jq-alternative-assign", `"//=" overwrites false as well as null; use the default operation, or test for == null`)
	}
	b.reads, b.called = append(b.reads, program.Reads(b.params)...), append(b.called, program.Called()...)
	return program
}

// define reads the key defs.
func (b *builder) define(e entry) {
	if text := b.literal(e); e.Value != nil && !b.failed {
		b.checkNoPlaceholder(e)
		var err error
		if b.defs, err = jq.Define(text); err != nil {
			b.failCompile(e, jq.ForValues, err)
		}
	}
}

// checkNoPlaceholder refuses "${name}" in jq, where it would stay as it is and match nothing.
func (b *builder) checkNoPlaceholder(e entry) {
	for _, match := range placeholder.FindAllStringSubmatch(e.Value.Text, -1) {
		if _, ok := b.declared[match[1]]; ok {
			b.failf(e.Line, `%s is jq, where ${%s} is not filled in; write $params.%[2]s, or "\($params.%[2]s)" inside a string`, e.Key, match[1])
		}
	}
}

func (b *builder) failCompile(e entry, use jq.Use, err error) {
	line, text, advice := e.Line, e.Value.Text, ""
	syntax, isSyntax := errors.AsType[*jq.SyntaxError](err)
	if isSyntax && e.Value.Block {
		line = e.Value.Line + 1 + syntax.Line
	}
	switch undefined := strings.HasPrefix(err.Error(), "function not defined"); {
	case isSyntax && e.Value.Plain && strings.Contains(b.content, text+" #"):
		advice = `; YAML takes " #" for the start of a comment and cut the expression short there, so put it in single quotes`
	case isSyntax && yaml12.Invisible(text) != "":
		advice = "; the expression holds " + yaml12.Invisible(text)
	case isSyntax && strings.ContainsAny(text, "“”‘’'"):
		advice = "; a string in jq takes straight double quotes"
	case undefined && use != jq.ForValues && !strings.HasPrefix(text, "."):
		advice = `; a path starts with ".", as in .spec.size`
	case undefined && strings.ContainsAny(text, "-/"):
		advice = `; a key with "-" or "/" in it is written .metadata.labels["a/b-c"]`
	}
	b.failf(line, "%s: %v%s", e.Key, err, advice)
}

func (b *builder) warn(line int, code, message string) {
	position := b.position(line)
	same := func(f report.Finding) bool { return f.Code == code && f.Object == position }
	if len(b.warnings) < maxWarnings && !slices.ContainsFunc(b.warnings, same) {
		b.warnings = append(b.warnings, report.Finding{Severity: report.Warning, Code: code, Object: position, Message: message})
	}
}
