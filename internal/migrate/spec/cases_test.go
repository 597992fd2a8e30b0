package spec

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

const everyCaseKey = `cases:
  - name: from files
    params: {release: demo}
    given: ./data/in.yaml
    want: []
  - name: inline
    params: {release: "${x}"}
    given: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]
    refused: no
`

func TestCasesArriveAsWritten(t *testing.T) {
	m := load(t, everyKey)
	got, err := LoadCases(files("1_a.TEST.yml", everyCaseKey, "data/in.yaml", ""), "m", Set{m})
	pod := object.Object{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": "a"}}
	want := []Case{
		{m, "m/1_a.TEST.yml", "m/1_a.TEST.yml:2", "from files", map[string]string{"release": "demo"}, Objects{Set: true, File: "data/in.yaml"}, Objects{Set: true}, ""},
		{m, "m/1_a.TEST.yml", "m/1_a.TEST.yml:6", "inline", map[string]string{"release": "${x}"}, Objects{Set: true, Inline: []object.Object{pod}}, Objects{}, "no"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFaultsInCasesNameTheirLine(t *testing.T) {
	set := Set{load(t, "params: {p: null}\n"+minimal)}
	for fields, want := range map[string]string{
		"params: {p: a}, given: [], wants: []":            `did you mean "want"?`,
		"params: {p: a}":                                  `needs the key "given"`,
		"given: []":                                       "the param p is required",
		"params: {p: a, q: b}, given: []":                 `does not declare the param "q"`,
		"params: {p: a}, given: absent.yaml":              "cannot read m/absent.yaml",
		"params: {p: a}, given: ../in.yaml":               "in or below the folder",
		"params: {p: a}, given: {kind: A}":                "must be a list",
		"params: {p: a}, given: [{kind: A}]":              "needs apiVersion, kind and metadata.name",
		"params: {p: a}, given: [], refused: ''":          "refused is empty",
		"params: {p: a}, given: [], want: [], refused: x": "not both",
	} {
		_, err := LoadCases(files("0001_a.test.yaml", fmt.Sprintf("cases:\n- {name: a, %s}", fields)), "m", set)
		wantUsage(t, err, "m/0001_a.test.yaml:2: ", want)
	}
	_, err := LoadCases(files("0001_b.test.yaml", everyCaseKey), "m", set)
	wantUsage(t, err, "m/0001_b.test.yaml:1: ", "no migration")
}
