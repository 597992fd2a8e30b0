package spec

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/jq"
)

func TestBindFillsInACopyAndEveryKeyArrives(t *testing.T) {
	loaded := load(t, everyKey)
	m, err := loaded.Bind(map[string]string{"release": "demo", "undeclared": "x"})
	must(t, err)
	first, secrets := m.Steps[0], []Kind{{"v1", "Secret"}}
	edited, err := first.Edit.Settled(t.Context(), jq.Env{Params: m.Params}, nil, object.Object{"spec": map[string]any{"c": true, "d": false, "e": ""}})
	must(t, err)

	for i, pair := range [][2]any{
		{[]any{m.Description, m.Phase, m.Params}, []any{"All of it", Pre, map[string]string{"release": "demo", "ns": "shop"}}},
		{fmt.Sprint(first.Match.APIVersions, first.Match.Labels, first.Match.Optional), "[example.com/v2 old.example.com/v1] app=demo true"},
		{[]string{first.Position, first.Match.Kind, first.Match.Namespace, first.Match.Name}, []string{"m/0001_a.yaml:7", "Widget", "shop", "demo-a"}},
		{fmt.Sprint(first.Ignore, first.Unverified, first.RetryDenied), "[.spec.old] true 3"},
		{first.Reads, []jq.Read{{APIVersion: "v1", Kind: "ConfigMap", Namespace: new("shop"), Name: new("c")}}},
		{string(object.JSON(edited)), `{"spec":{"a":{"shop":["${ns} demo",1]},"b":"on","d":true,"f":"demo"}}`},
		{[]any{m.Steps[1].Create.Kinds, m.Steps[1].Create.KeepExisting, len(m.Steps[1].Reads)}, []any{secrets, true, 0}},
		{*m.Steps[2].Delete, Delete{"Orphan", true}},
		{*m.Steps[3].Move, Move{Kind{"a.io/v1", "Pod"}, secrets}},
		{fmt.Sprintf("%v %v %v", m.Steps[3].Edit.Paths(), m.Steps[4].Verb, m.Steps[4].Edit.Paths()), "[.a] recreate [.a]"},
		{*m.Steps[5].Wait, Wait{Gone: true}},
		{m.Steps[6].Wait.Until != nil, true},
		{m.Steps[7].Assert.Message, "fix demo"},
		{fmt.Sprint(*m.Steps[8].Storage), "{*.example.com v2 [{.spec.l[].a .spec.m[].b}] [{v1 Pod}] true true true}"},

		{[]any{loaded.Params == nil, loaded.Steps[0].Match.Name, loaded.Steps[0].Match.Labels, loaded.Steps[0].Hash}, []any{true, "${release}-a", nil, first.Hash}},
		{*load(t, minimal).Steps[0].Delete, Delete{Propagation: "Background"}},
		{load(t, minimal).Phase, Post},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("check %d: got %v, want %v", i, pair[0], pair[1])
		}
	}
}

func TestBindChecksWhatParamsMake(t *testing.T) {
	for _, c := range []struct{ step, value, want string }{
		{"{match: {apiVersion: v1, kind: A, name: '${p}'}, delete: {}}", "", "widen the match"},
		{"{match: {apiVersion: v1, kind: A, namespace: '${p}'}, delete: {}}", "", "widen the match"},
		{"{match: {apiVersion: v1, kind: A, labelSelector: '${p}'}, delete: {}}", " ", "widen the match"},
		{"{match: {apiVersion: v1, kind: A, name: '${p}'}, delete: {}}", "../b", "not the name of an object"},
		{"{match: {apiVersion: v1, kind: A, labelSelector: 'a=${p}'}, delete: {}}", "b c", "with its params filled in"},
		{"{match: {apiVersion: a.io/v1, kind: A}, move: {apiVersion: '${p}', kind: A}}", "a.io/v2", "another group or kind"},
		{"{" + pods + ", edit: [set: {path: .a, value: {k: 1, '${p}': 2}}]}", "k", "duplicate key"},
		{"{storage: {crd: '${p}'}}", "", "not a name"},
	} {
		_, err := load(t, "params: {p: null}\nsteps: ["+c.step+"]").Bind(map[string]string{"p": c.value})
		wantUsage(t, err, "m/0001_a.yaml:2: ", c.want)
	}
	_, err := load(t, everyKey).Bind(nil)
	wantUsage(t, err, "m/0001_a.yaml:4: ", "--param release=VALUE")
	_, err = load(t, everyKey).Bind(map[string]string{"release": "\xff"})
	wantUsage(t, err, "m/0001_a.yaml:4: ", "not UTF-8")
}

func TestAParamsValueIsOnlyText(t *testing.T) {
	const value = `"}, a: ${p} $${ \(1)`
	m, err := load(t, "params: {p: null}\nsteps: [{"+pods+", assert: {that: true, message: '${p}'}}]").Bind(map[string]string{"p": value})
	if err != nil || m.Steps[0].Assert.Message != value {
		t.Errorf("got %v, %v", m, err)
	}
}

func TestAParamThatNoMigrationDeclaresIsRefused(t *testing.T) {
	set := Set{load(t, minimal), load(t, everyKey)}
	must(t, set.CheckParams(map[string]string{"release": "a"}))
	wantUsage(t, set.CheckParams(map[string]string{"relaese": "a"}), "no migration declares", `did you mean "release"?`)
}
