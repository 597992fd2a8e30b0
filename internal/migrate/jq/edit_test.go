package jq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

func TestOperationsGiveTheWantedSpecAndLeaveTheirInput(t *testing.T) {
	o := operations{t}
	for _, c := range []struct {
		name       string
		op         Operation
		spec, want string
	}{
		{"set makes parents", o.set(".spec.a.b", "1"), "{}", "{a: {b: 1}}"},
		{"set replaces a null parent", o.set(".spec.a.b", "1"), "{a: null}", "{a: {b: 1}}"},
		{"set at many places", o.set(".spec.l[].p", "x"), "{l: [{}, {p: y}]}", "{l: [{p: x}, {p: x}]}"},
		{"set through nothing", o.set(".spec.a.l[]?.p", "x"), "{}", "{}"},
		{"set from the end", o.set(".spec.l[-1]", "9"), "{l: [1, 2]}", "{l: [1, 9]}"},
		{"set starts a list", o.set(".spec.l[0]", "9"), "{}", "{l: [9]}"},
		{"set at a param's key", o.set(".spec[$params.key]", "true"), "{}", "{k: true}"},
		{"default keeps false and 0", o.byDefault(".spec[]", "x"), `{a: false, b: 0, c: "", d: null, e: []}`, "{a: false, b: 0, c: x, d: x, e: []}"},
		{"remove items together", o.remove(".spec.l[] | select(. < 3)"), "{l: [1, 2, 3, 1]}", "{l: [3]}"},
		{"remove a parent and its child", o.remove(".spec | .a.b, .a, .a"), "{a: {b: 1}, c: 2}", "{c: 2}"},
		{"remove a null", o.remove(".spec.a"), "{a: null}", "{}"},
		{"remove below nothing", o.remove(".spec.a.b.c"), "{}", "{}"},
		{"remove through an absent list", o.remove(".spec.a[] | .b[].c"), "{}", "{}"},
		{"remove past either end", o.remove(".spec.l[5, -5]"), "{l: [1]}", "{l: [1]}"},
		{"rename", o.rename(".spec.a", ".spec.b.c", false), "{a: false}", "{b: {c: false}}"},
		{"rename of nothing", o.rename(".spec.a", ".spec.b.c", false), "{}", "{}"},
		{"rename of an empty string", o.rename(".spec.a", ".spec.b", false), `{a: "", b: 1}`, `{a: "", b: 1}`},
		{"rename onto the same value", o.rename(".spec.a", ".spec.b", false), "{a: 1, b: 1}", "{b: 1}"},
		{"rename onto an empty string", o.rename(".spec.a", ".spec.b", false), `{a: 1, b: ""}`, "{b: 1}"},
		{"rename overwrites", o.rename(".spec.a", ".spec.b", true), "{a: 1, b: 2}", "{b: 1}"},
		{"rename into itself", o.rename(".spec.a", ".spec.a.name", false), "{a: x}", "{a: {name: x}}"},
		{"rename onto its parent", o.rename(".spec.a.name", ".spec.a", true), "{a: {name: x}}", "{a: x}"},
		{"rename onto a parent that holds no more", o.rename(".spec.a.b.c", ".spec.a", false), "{a: {b: {c: x}}}", "{a: x}"},
		{"rename onto a parent that holds more", o.rename(".spec.a.b", ".spec.a", false), "{a: {b: {c: 1, d: 2}, d: 2, e: 3}}", "{a: {c: 1, d: 2, e: 3}}"},
		{"rename in each item", o.rename(".spec.l[].a", ".spec.l[].b.c", false), "{l: [{a: 1}, {d: 2}, x, {a: 3}]}", "{l: [{b: {c: 1}}, {d: 2}, x, {b: {c: 3}}]}"},
		{"rename in each value of a map", o.rename(".spec.m[].l[].a", ".spec.m[].l[].b", false), "{m: {k: {l: [{a: 1}]}}}", "{m: {k: {l: [{b: 1}]}}}"},
		{"rename onto each item", o.rename(".spec.l[].name", ".spec.l[]", false), "{l: [{name: a}, b]}", "{l: [a, b]}"},
		{"rename in no list", o.rename(".spec.l[].a", ".spec.l[].b", false), "{}", "{}"},
		{"rename out of a list", o.rename(".spec.l[0]", ".spec.first", false), "{l: [1, 2]}", "{l: [2], first: 1}"},
		{"jq deletes", o.jq("del(.spec.a.b)"), "{a: {b: 1, c: x}}", "{a: {c: x}}"},
		{"jq adds lists", o.jq(".spec.l = ([.spec.l, .spec.l] | add)"), "{l: [a]}", "{l: [a, a]}"},
		{"jq moves an old null with its item", o.jq("del(.spec.l[0])"), "{l: [{}, {a: null}]}", "{l: [{a: null}]}"},
		{"jq moves an old null with its map", o.jq(".spec = {b: .spec.a}"), "{a: {t: null}}", "{b: {t: null}}"},
		{"jq keeps large integers", o.jq(".spec.b = (.spec.a - 1 | floor) | .spec.c = (.spec.a | tojson | fromjson)"), "{a: 9223372036854775807}",
			"{a: 9223372036854775807, b: 9223372036854775806, c: 9223372036854775807}"},
		{"jq gives whole numbers as integers", o.jq(".spec.a = 1.5 * 2"), "{}", "{a: 3}"},
		{"func stores Go values", o.spec(func(spec map[string]any) {
			spec["a"], spec["l"], spec["m"] = int32(1), []string{"x"}, map[string]string{"k": "v"}
			object.Object(spec).Map("deep")["b"] = 2
		}), "{deep: {}}", "{a: 1, l: [x], m: {k: v}, deep: {b: 2}}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			input := widget(t, c.spec)
			got, err := NewEdit(c.op).Apply(t.Context(), Env{Params: map[string]string{"key": "k"}}, input)
			if want := widget(t, c.want); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %s, %v; want %s", object.JSON(got), err, object.JSON(want))
			}
			if !reflect.DeepEqual(input, widget(t, c.spec)) {
				t.Errorf("the input became %s", object.JSON(input))
			}
		})
	}
}

func TestOperationsRefuseWhatWouldLoseOrBreakSomething(t *testing.T) {
	o := operations{t}
	for _, c := range []struct {
		op         Operation
		spec, want string
	}{
		{o.set(".spec.a.b", "1"), "{a: text}", "set (line 7): .spec.a is a string"},
		{o.set(".spec.l[3]", "1"), "{l: [1]}", "outside .spec.l"},
		{o.set(".spec.l[-3]", "1"), "{l: [1]}", "outside .spec.l"},
		{o.set(".spec.l[1:]", "[]"), "{l: [1]}", "slice"},
		{o.set(".spec.l[].a", "1"), "{}", `write "[]?"`},
		{o.set(`.spec.a["b", 0]`, "1"), "{}", "overlaps"},
		{o.set(".metadata.name", "other"), "{}", "changes .metadata.name"},
		{o.remove(".metadata.namespace"), "{}", "changes .metadata.namespace"},
		{o.remove("select(true)"), "{}", "whole object"},
		{o.set(".metadata.resourceVersion", "x"), "{}", "only the server sets"},
		{o.set(".kind", "Gadget"), "{}", "changes .kind"},
		{o.set(".apiVersion", "example.org/v1"), "{}", ".apiVersion"},
		{o.set(".apiVersion", "example.com/"), "{}", ".apiVersion"},
		{o.rename(".spec.a", ".spec.b", false), "{a: 1, b: 0}", "rename (line 7): .spec.b holds another value"},
		{o.rename(`.spec["a", "b"]`, ".spec.c", false), "{a: 1, b: 2}", "from names 2 places"},
		{o.rename(".spec.a", ".spec.b | numbers", false), "{a: 1}", "to names 0 places"},
		{o.rename(".spec.a.b", ".spec.a", false), "{a: {b: 1, c: 2}}", ".spec.a holds more than .spec.a.b"},
		{o.rename(".spec.a.b", ".spec.a", false), "{a: {b: {c: 1}, c: 2}}", ".spec.a.c holds another value than .spec.a.b.c"},
		{o.rename(".spec.l[].a", ".spec.l[].b", false), "{l: [{a: 1}, {a: 1, b: 2}]}", ".spec.l[1].b holds another value"},
		{o.rename(".spec.a", ".spec.b.c", true), "{a: 1, b: 2}", ".spec.b is a number"},
		{o.jq("select(.spec.a)"), "{}", "jq (line 7): yields nothing"},
		{o.jq("., ."), "{}", "more than one"},
		{o.jq(".kind"), "{}", "yields a string"},
		{o.jq(".spec"), "{}", "changes .kind"},
		{o.jq(".spec.b = .spec.a | del(.spec.a)"), "{b: 1}", "new null at .spec.b"},
		{o.jq(".spec.b = .spec.a"), "{a: null}", "new null at .spec.b"},
		{o.jq(".spec.l[2] = 1"), "{}", "new null at .spec.l[0]"},
		{o.jq(".spec.a += 1"), "{a: 9223372036854775807}", "64 bits at .spec.a"},
		{o.jq(".spec.a = [nan]"), "{}", "NaN or an infinity, which JSON cannot hold, at .spec.a[0]"},
		{o.jq(".spec.a = -infinite"), "{}", "infinity"},
		{o.jq(`.spec.a = ("/w==" | @base64d)`), "{}", "not UTF-8"},
		{o.jq(`error("no\u001b[2J")`), "{}", `jq (line 7): no\x1b[2J`},
		{o.spec(func(map[string]any) { panic("oops") }), "{}", "func fix (line 7): panic: oops"},
		{o.spec(func(spec map[string]any) { spec["a"] = nil }), "{}", "new null at .spec.a"},
		{o.spec(func(spec map[string]any) { spec["a"] = t.Name }), "{}", "JSON cannot hold"},
		{o.spec(func(spec map[string]any) { spec["a"] = uint64(math.MaxUint64) }), "{}", "64 bits"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := NewEdit(c.op).Apply(t.Context(), Env{}, widget(t, c.spec))
			wantRefusal(t, err, c.want)
		})
	}
}

func TestAnEditMayChangeTheVersion(t *testing.T) {
	got, err := NewEdit(operations{t}.set(".apiVersion", "example.com/v2")).Settled(t.Context(), Env{}, nil, widget(t, "{}"))
	if err != nil || got.APIVersion() != "example.com/v2" {
		t.Errorf("got %v, %v", got.APIVersion(), err)
	}
}

func TestAnEditMustSettle(t *testing.T) {
	o := operations{t}
	input := widget(t, "{note: a, size: '1'}")
	grow := NewEdit(o.set(".spec.b", "1"), JQ(9, compile(t, `.spec.note += "x"`, ForValues)))

	_, err := grow.Settled(t.Context(), Env{}, nil, input)
	wantRefusal(t, err, "jq (line 9): the edit does not settle: applied to its own result, it changes .spec.note again")
	_, err = grow.Settled(t.Context(), Env{}, condition(t, "true"), input)
	wantRefusal(t, err, "does not settle")
	_, err = NewEdit(o.jq(".spec.size |= fromjson")).Settled(t.Context(), Env{}, nil, input)
	wantRefusal(t, err, "fails on its own result: jq (line 7)")

	got, err := grow.Settled(t.Context(), Env{}, condition(t, `.spec.note | endswith("x") | not`), input)
	if err != nil || got.Text("spec", "note") != "ax" {
		t.Errorf("with where: got %v, %v", got["spec"], err)
	}
	got, err = NewEdit(o.jq(".spec.size |= .")).Settled(t.Context(), Env{}, nil, input)
	if err != nil || !object.SameMap(got, input) {
		t.Errorf("an edit that changes nothing gave another object, or %v", err)
	}
}

func TestErrorsWithholdASecretsValues(t *testing.T) {
	const value = "hunter2"
	o := operations{t}
	secret := object.Object{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "s"}, "spec": map[string]any{"a": value}}
	quoting := []Operation{
		o.jq(".spec.a | tonumber"), o.jq("error(.spec.a)"), o.jq(`.spec.a + ": [" | fromyaml`), o.remove(".spec.a.b | values"),
		o.jq(`lookup("v1"; "ConfigMap"; ""; .spec.a + "/")`), o.jq(`list("v1"; "ConfigMap"; ""; .spec.a + " (")`),
		o.spec(func(spec map[string]any) { panic(spec["a"]) }),
		Call(7, "fix", func(context.Context, map[string]any) error { return errors.New(value) }),
	}
	check := func(edit *Edit, env Env, obj object.Object) {
		t.Helper()
		env.Reader = shelf{objects: []object.Object{secret}}
		_, err := edit.Apply(t.Context(), env, obj)
		if wantRefusal(t, err, "withheld"); strings.Contains(fmt.Sprintf("%+v", err), value) {
			t.Errorf("%v quotes the value", err)
		}
	}
	for _, op := range quoting {
		check(NewEdit(op), Env{}, secret)
		check(NewEdit(op), Env{Secret: true}, widget(t, "{a: "+value+"}"))
		check(NewEdit(o.jq(`.spec = lookup("v1"; "Secret"; ""; "s").spec`), op), Env{}, widget(t, "{}"))
	}
}

func TestTheTextTellsWhatAnEditMayTouch(t *testing.T) {
	o := operations{t}
	for i, c := range []struct {
		op     Operation
		status bool
		paths  string
	}{
		{o.set(".spec.a", "1"), false, "[.spec.a]"},
		{o.set(`.status.l[]? | select(.a) | .b[0]`, "1"), true, "[.status.l[].b[]]"},
		{o.set(`.spec | (.a, .b)["c", "d"]`, "1"), false, "[.spec.a.c .spec.b.c .spec.a.d .spec.b.d]"},
		{o.set(".spec[$params.a].b", "1"), false, "[.spec]"},
		{o.set(".[$params.a]", "1"), true, "[]"},
		{o.remove(".. | nulls"), true, "[]"},
		{o.remove(".[].a"), true, "[.[].a]"},
		{o.remove("def values: .status; values | .a"), true, "[]"},
		{o.rename(".status.a", ".spec.a", false), true, "[.status.a .spec.a]"},
		{o.jq(".spec.a = .status.a | del(.metadata.labels.b)"), false, "[]"},
		{o.jq(".spec as $s | if $s.a then .status.a += 1 elif $s.b then (.status.l[] | objects) |= . end"), true, "[]"},
		{o.jq("reduce (1, 2) as $i (.; .spec.l[$i] = 1)"), false, "[]"},
		{o.jq("if .a then . else .status = {} end"), true, "[]"},
		{o.jq(". + {status: {}}"), true, "[]"},
		{o.jq(".spec.old | .spec = 1"), true, "[]"},
		{o.jq("def del(f): .status = 1; del(.spec)"), true, "[]"},
		{o.spec(func(map[string]any) {}), true, "[]"},
	} {
		e := NewEdit(c.op)
		if e.MayTouchStatus() != c.status || fmt.Sprint(e.Paths()) != c.paths {
			t.Errorf("case %d: got %v, %v; want %v, %v", i, e.MayTouchStatus(), e.Paths(), c.status, c.paths)
		}
	}
}

func BenchmarkSettled(b *testing.B) {
	o := operations{b}
	obj := widget(b, "{size: 3, colour: red, l: ["+strings.Repeat("{name: a, port: 80, env: {a: b, c: d}}, ", 10)+"]}")
	for name, op := range map[string]Operation{
		"rename": o.rename(".spec.colour", ".spec.color", false),
		"select": o.set(".spec.l[] | select(.port == 80) | .port", "8080"),
		"jq":     o.jq("if .spec.size then .spec.replicas = .spec.size | del(.spec.size) end"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for edit := NewEdit(op); b.Loop(); {
				if _, err := edit.Settled(b.Context(), Env{}, nil, obj); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
