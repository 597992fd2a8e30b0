package diff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func version(name, more, spec string) string {
	return fmt.Sprintf(`{name: %s, %s schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %s}, status: {type: object, %[3]s}}}}}`, name, more, spec)
}

func definition(t *testing.T, more string, versions ...string) *crd.Definition {
	t.Helper()
	return literal.FromYAML(t, crd.Parse, `{metadata: {name: widgets.example.com}, spec: {group: example.com, `+more+` versions: [`+strings.Join(versions, ", ")+`]}}`)
}

const stored = "served: true, storage: true,"

// changes writes each as "severity code version path", and leaves out those of the status unless asked.
func changes(old, next *crd.Definition, status bool) string {
	var lines []string
	for _, c := range (diff.Pair{Old: old, New: next}).Changes() {
		if c.InStatus() == status {
			lines = append(lines, strings.TrimRight(fmt.Sprint(c.Severity(), " ", c.Code, " ", c.Version, " ", c.Path), ". "))
		}
	}
	return strings.Join(lines, "; ")
}

func TestChangesOfOneField(t *testing.T) {
	const list, open = "type: array, items: {type: string}", "type: object, x-kubernetes-preserve-unknown-fields: true"
	for _, c := range []struct{ before, after, want string }{
		{"type: string, description: a", "type: string, description: b", ""},
		{"type: integer", "type: number", ""},
		{"type: integer", "x-kubernetes-int-or-string: true", ""},
		{"type: number", "type: integer", "error field-retyped v1 .spec.a"},
		{"type: string", list, "error field-retyped v1 .spec.a"},
		{list, "type: array, items: {type: integer}", "error field-retyped v1 .spec.a[]"},
		{"type: string, enum: [A]", "type: string, enum: [A, B]", ""},
		{"type: string, enum: [A, B]", "type: string", ""},
		{"type: string, enum: [A, B]", "type: string, enum: [A]", "error field-narrowed v1 .spec.a"},
		{"type: string", "type: string, enum: [A]", "error field-narrowed v1 .spec.a"},
		{"type: integer, minimum: 1, maximum: 5", "type: integer, minimum: 0", ""},
		{"type: integer, minimum: 1", "type: integer, minimum: 1, exclusiveMinimum: true", "error field-narrowed v1 .spec.a"},
		{"type: integer, maximum: 5", "type: integer, maximum: 4", "error field-narrowed v1 .spec.a"},
		{"type: string", "type: string, minLength: 0", ""},
		{"type: string, enum: [A]", "type: string, enum: [A], minLength: 1, maxLength: 9", ""},
		{"type: string, enum: [A, BB, CCCC], minLength: 2, maxLength: 3", "type: string, enum: [A, BB, CCCC], minLength: 2, maxLength: 3", ""},
		{"type: integer, minimum: 0, exclusiveMinimum: true", "type: integer, minimum: 1", ""},
		{open, open + ", properties: {b: {type: integer}}", "warning field-retyped v1 .spec.a.b"},
		{open, open + ", properties: {b: {type: object}}", "warning field-retyped v1 .spec.a.b; error field-narrowed v1 .spec.a.b"},
		{open, open + ", x-kubernetes-embedded-resource: true", "error field-narrowed v1 .spec.a"},
		{list, list + ", maxItems: 3", "error field-narrowed v1 .spec.a"},
		{"type: string", "type: string, pattern: a", "error field-narrowed v1 .spec.a"},
		{"type: string, pattern: a", "type: string, pattern: b", "warning rule-changed v1 .spec.a"},
		{"type: string", "type: string, x-kubernetes-validations: [{rule: self == oldSelf}]", "warning rule-changed v1 .spec.a"},
		{"type: string, default: a", "type: string, default: b", "error default-changed v1 .spec.a"},
		{"type: string, default: 1h", "type: string, default: 1h0m0s", ""},
		{"type: string", "type: string, default: b", "warning default-changed v1 .spec.a"},
		{list, list + ", x-kubernetes-list-type: atomic", ""},
		{list, list + ", x-kubernetes-list-type: set", "warning merge-type-changed v1 .spec.a"},
		{"type: object, properties: {b: {type: string}}", "type: object", "error field-removed v1 .spec.a.b"},
		{"type: object, properties: {b: {type: string}}", "type: object, x-kubernetes-preserve-unknown-fields: true", ""},
		{"type: object, x-kubernetes-preserve-unknown-fields: true", "type: object", "error field-narrowed v1 .spec.a"},
		{"type: object", "type: object, required: [b], properties: {b: {type: string}}", "error field-required v1 .spec.a.b"},
		{"type: object", "type: object, required: [b], properties: {b: {type: string, default: x}}", "info default-changed v1 .spec.a.b"},
		{"type: object", "type: object, properties: {b: {type: object, required: [c], properties: {c: {type: string}}}}", ""},
	} {
		of := func(field string) *crd.Definition {
			return definition(t, "", version("v1", stored, "properties: {a: {"+field+"}}"))
		}
		if got := changes(of(c.before), of(c.after), false); got != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.before, c.after, got, c.want)
		}
		if got := changes(of(c.before), of(c.after), true); strings.Contains(got, "error") {
			t.Errorf("%s to %s: the same in the status is %q", c.before, c.after, got)
		}
	}
}

func TestChangesOfTheWholeCRD(t *testing.T) {
	const field, webhook = "properties: {a: {type: string}}", "conversion: {strategy: Webhook},"
	v1, v2 := version("v1", stored, field), version("v2", stored, "")
	oldV1 := func(served bool) string { return version("v1", fmt.Sprintf("served: %t,", served), field) }
	for _, c := range []struct {
		old, next *crd.Definition
		want      string
	}{
		{nil, definition(t, "", v1), "info crd-added"},
		{definition(t, "", v1), nil, "error crd-removed"},
		{definition(t, "scope: Cluster,", v1), definition(t, "scope: Namespaced,", v1), "error scope-changed"},
		{definition(t, "names: {kind: A, shortNames: [w]},", v1), definition(t, "names: {kind: A, singular: a},", v1), "warning name-changed"},
		{definition(t, "", v1), definition(t, webhook, oldV1(true), v2), "info version-added v2; info storage-version-changed v1"},
		{definition(t, "", v1), definition(t, "", oldV1(true), v2), "info version-added v2; info storage-version-changed v1; error field-removed v1 .spec.a"},
		{definition(t, webhook, oldV1(true), v2), definition(t, webhook, oldV1(false), v2), "error version-removed v1"},
		{definition(t, webhook, oldV1(false), v2), definition(t, "", v2), "warning version-removed v1"},
		{definition(t, webhook, oldV1(true), v2), definition(t, "", oldV1(true), v2), "warning conversion-changed"},
		{definition(t, "", version("v1", stored+"subresources: {status: {}}, selectableFields: [{jsonPath: .spec.a}],", field)), definition(t, "", v1),
			"error subresource-changed v1; error selectable-field-removed v1"},
	} {
		if got := changes(c.old, c.next, false); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
