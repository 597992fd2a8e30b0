package leftover_test

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/leftover"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

const migration = `steps:
  - match: {apiVersion: example.com/v1, kind: Widget}
    edit: [set: {path: .apiVersion, value: example.com/v2}, rename: {from: .spec.colour, to: .spec.color}]
  - match: {apiVersion: old.io/v1, kind: Route}
    move: {apiVersion: new.io/v1}
`

func scanner(t *testing.T) *leftover.Scanner {
	set, err := spec.Load(fstest.MapFS{"1_a.yaml": {Data: []byte(migration)}}, "", spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := leftover.New(t.Context(), set)
	s.Migrate = func(obj object.Object) (_ object.Object, _ bool, err error) {
		if obj.APIVersion() == "example.com/v1" {
			obj, err = set[0].Steps[0].Edit.Apply(t.Context(), jq.Env{}, obj)
		}
		return obj, false, err
	}
	return s
}

// Each line that is to be listed ends in "#!", and each that cannot be told in "#?".
func TestWhatIsListed(t *testing.T) {
	for name, text := range map[string]string{
		"branches": `apiVersion: {{ include "version" . }}
kind: Widget
metadata:
  labels: {{- include "labels" . | nindent 4 }}
spec:
  {{- if .Values.a }}
  colour: red #!
  {{- else }}
  colour: {{ .Values.colour }} #!
  {{- end }}
  theme:
    colour: stays`,
		"only the version is done": "apiVersion: example.com/v2\nkind: Widget\nmetadata:\n  name: {{ .name }}\nspec:\n  colour: red #!",
		"all is done":              "apiVersion: example.com/v2\nkind: Widget\nmetadata:\n  name: {{ .name }}\nspec:\n  color: {{ .colour }}",
		"content from values":      "apiVersion: example.com/v2\nkind: Widget #?\nmetadata:\n  name: a\nspec:\n  {{- toYaml .Values.spec | nindent 2 }}",
		"another group":            "apiVersion: other.io/v1\nkind: Widget\nmetadata:\n  name: {{ .name }}\nspec:\n  colour: red",
		"a script":                 "kubectl apply -f - <<EOF\napiVersion: example.com/v1 #!\nkind: Widget\nspec:\n  colour: $COLOUR #!\nEOF\ncolour: no\nkubectl get widgets.v1.example.com #!",
		"Terraform": `manifest = {
  apiVersion = "example.com/v1" #!
  kind       = "Widget"
  spec = {
    colour = var.colour #!
  }
}`,
		"references": `a: {apiVersion: example.com/v1, kind: Widget, name: a} #!
b: {apiVersion: example.com/v1, kind: Gadget, name: a}
c:
  - kind: Gadget
    apiVersion: example.com/v1
  - kind: Widget
    apiVersion: example.com/v1 #!
d: [example.com/v1beta1, sub.example.com/v1, "shop/widget:v1", example.com/v1/Gadget]
e: example.com/v1/Widget #!
# $schema=https://schemas.test/example.com/widget_v1.json #!
# $schema=https://schemas.test/example.com/gadget_v1.json
f:
  group: example.com
  version: v1 #!
  kind: Widget
g: {kind: Service, version: v1}
rules:
  - apiGroups: [example.com]
    apiVersions:
      - v1 #!
    resources: [widgets]
  - apiGroups: [old.io] #!
    resources: [routes]
  - apiGroups: [old.io]
    resources: [others]
labels: {old.io/route: a, host: www.old.io}`,
		"patches": `patches:
  - target: {kind: Widget}
    patch: |
      - op: add
        path: /spec/colour #!
        value: red
      - {op: remove, path: /spec/size}
  - target: {kind: Service}
    patch: '[{"op": "remove", "path": "/spec/colour"}]'
  - patch: |
      apiVersion: example.com/v2
      kind: Widget
      metadata: {name: a}
      spec: {colour: null} #!`,
		"a condition around an entry": "apiVersion: example.com/v2\nkind: Widget {{/* ours */}}\nspec:\n  {{ if .c }}colour: {{ .c }}{{ end }} #!",
		"an expression of two lines":  "apiVersion: example.com/v2\nkind: Widget\nmetadata:\n  name: {{ printf \"%s\"\n    .name }}-a\nspec:\n  colour: red #!",
		"a kind with a default":       "apiVersion: example.com/v2\nkind: {{ .kind | default \"Widget\" }}\nspec:\n  colour: red #!",
		"keys from values":            "apiVersion: example.com/v2\nkind: Widget #?\nspec:\n  {{- range $k, $v := .spec }}\n  {{ $k }}: {{ $v }}\n  {{- end }}",
		"a deeper key in Terraform":   "m = {\n  kind = \"Widget\"\n  spec = {\n    theme = {\n      colour = var.c\n    }\n  }\n}",
		"several kinds on a line": `a: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: example.com/v1, kind: Widget}] #!
b: [{apiVersion: example.com/v1, kind: Gadget}, {apiVersion: example.com/v2, kind: Widget}]`,
		"paths and images": "a: /apis/example.com/v1/gadgets\nb: /apis/example.com/v1/namespaces/a/widgets #!\nimage: images.test/example/widget-operator:v1",
		"replacements": `replacements:
  - source:
      kind: Widget
      fieldPath: spec.colour #!
    targets:
      - select: {kind: Widget}
        fieldPaths:
          - spec.size
          - spec.colour #!
      - {select: {kind: Service}, fieldPaths: [spec.colour]}`,
		"a patch of the kind": "patches: [{target: {name: a}, patch: '[{op: replace, path: /kind, value: Other}]'}]",
		"a CRD":               "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: routes.old.io}\nspec: {group: old.io, names: {kind: Route}}",
	} {
		var want, got []leftover.Item
		for i, line := range strings.Split(text, "\n") {
			if strings.HasSuffix(line, "#!") || strings.HasSuffix(line, "#?") {
				want = append(want, leftover.Item{Line: i + 1, Cause: map[byte]leftover.Cause{'?': leftover.Unknown}[line[len(line)-1]]})
			}
		}
		subject := leftover.Subject{Text: text}
		if file, err := yamlfile.Parse("a.yaml", []byte(text)); err == nil && file.IsParsed() {
			subject.Parsed = file
		}
		for _, item := range scanner(t).Scan(subject) {
			if item.Cause != leftover.Unknown {
				item.Cause = 0
			}
			got = append(got, item)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestATemplateIsRetypedOnlyWhereThatIsAll(t *testing.T) {
	const route = "apiVersion: \"old.io/v1\" # kept\nkind: Route\nmetadata:\n  name: {{ .name }}\n"
	for text, want := range map[string]string{
		route + "---\n" + route:                    strings.ReplaceAll(route+"---\n"+route, "old.io", "new.io"),
		"apiVersion: example.com/v1\nkind: Widget": "",
		"apiVersion: old.io/v1\nkind: Other":       "",
		"{{ if .new }}\napiVersion: new.io/v1\n{{ else }}\napiVersion: old.io/v1\n{{ end }}\nkind: Route": "",
	} {
		if got := scanner(t).Retype(text); want == "" && got != text || want != "" && got != want {
			t.Errorf("got\n%s", got)
		}
	}
}
