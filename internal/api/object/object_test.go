package object_test

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

// parse reads JSON in which ' stands for ".
func parse(t *testing.T, text string) object.Object {
	t.Helper()
	obj, err := object.Decode([]byte(strings.ReplaceAll(text, "'", `"`)))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return obj
}

func path(t *testing.T, text string) object.Path {
	t.Helper()
	parsed, err := object.ParsePath(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestAPathIsReadAsJQWritesIt(t *testing.T) {
	for _, c := range []struct{ text, canonical, pointer string }{
		{".spec.size", ".spec.size", "/spec/size"},
		{`.metadata.labels["a/b~c"]`, `.metadata.labels["a/b~c"]`, "/metadata/labels/a~1b~0c"},
		{`.data."a.b"?`, `.data["a.b"]`, "/data/a.b"},
		{`.["spec"].ports.[2].name`, ".spec.ports[2].name", "/spec/ports/2/name"},
		{`.data["7"]`, `.data["7"]`, "/data/7"},
		{`.[""]`, `.[""]`, "/"},
	} {
		if got := path(t, c.text); got.String() != c.canonical || got.Pointer() != c.pointer {
			t.Errorf("%s: got %s and %s, want %s and %s", c.text, got, got.Pointer(), c.canonical, c.pointer)
		}
	}
	for _, text := range []string{"", ".", "spec", ".spec.", ".a[-1]", ".a | .b", ".a-b", `.a["b]`} {
		if got, err := object.ParsePath(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestTheLongestRenameMapsAPath(t *testing.T) {
	renames := []object.Rename{
		{From: path(t, ".spec.ports"), To: path(t, ".spec.listeners")},
		{From: path(t, ".spec.ports[].number"), To: path(t, ".spec.net.listeners[].port")},
	}
	for from, want := range map[string]string{
		".spec.ports[1].name":   ".spec.listeners[1].name",
		".spec.ports[3].number": ".spec.net.listeners[3].port",
		".spec.portsOpen":       ".spec.portsOpen",
		".spec":                 ".spec",
	} {
		if got, renamed := path(t, from).Renamed(renames); got.String() != want || renamed != (from != want) {
			t.Errorf("%s became %s (%t), want %s", from, got, renamed, want)
		}
	}
}

func TestEqualKeepsLargeIntegersApart(t *testing.T) {
	for _, c := range []struct {
		a, b  any
		equal bool
	}{
		{int64(1), 1.0, true},
		{int64(1<<53 + 1), float64(1 << 53), false},
		{int64(1<<63 - 1), float64(1 << 63), false},
		{"1", int64(1), false},
		{nil, map[string]any{}, false},
		{"a", []any{"a"}, false},
		{object.Object{"a": nil}, map[string]any{"a": nil}, true},
		{object.Object{"a": nil}, map[string]any{"b": nil}, false},
	} {
		if object.Equal(c.a, c.b) != c.equal || object.Equal(c.b, c.a) != c.equal {
			t.Errorf("%#v and %#v: want equal=%t both ways", c.a, c.b, c.equal)
		}
	}
}

func TestMissingListsTheLeavesThatAreNotHeld(t *testing.T) {
	for _, c := range []struct{ want, have, missing string }{
		{`{'a':1}`, `{'a':1,'b':2}`, ""},
		{`{'a':{'b':1,'c':false}}`, `{'a':'text'}`, ".a.b .a.c"},
		{`{'a':[1,2]}`, `{'a':[2,3,1]}`, ""},
		{`{'a':[1,1]}`, `{'a':[1]}`, ".a[1]"},
		{`{'a':[{'n':1,'p':2}]}`, `{'a':[{'n':1}]}`, ".a[0].p"},
		{`{'a':[{'n':1},{'n':2}]}`, `{'a':[{'n':2}]}`, ".a[0].n"},
		{`{'a':{},'b':[],'c':null}`, `{}`, ".a .b .c"},
	} {
		var got []string
		for _, leaf := range object.Missing(parse(t, c.want), parse(t, c.have)) {
			got = append(got, leaf.Path.String())
		}
		if strings.Join(got, " ") != c.missing {
			t.Errorf("%s in %s: got %q, want %q", c.want, c.have, got, c.missing)
		}
	}
}

func TestADiffAppliedGivesTheOtherObjectAndChangesNeither(t *testing.T) {
	texts := []string{`{}`, `{'a':null}`, `{'a':[1,2,3]}`, `{'a':[3,{'b':1},null]}`, `{'a':[1]}`, `{'a':{'b':{'c':1},'d':2}}`, `{'a':{'b':[]},'e':''}`}
	for _, from := range texts {
		for _, to := range texts {
			before, after := parse(t, from), parse(t, to)
			if got := before.Apply(object.Diff(before, after)); !object.Equal(got, parse(t, to)) || !object.Equal(before, parse(t, from)) {
				t.Errorf("%s to %s gave %v, and left %v", from, to, got, before)
			}
		}
	}
}

func TestRebaseOverwritesNobodysWork(t *testing.T) {
	for _, c := range []struct{ before, after, current, want, left string }{
		{`{'a':1}`, `{'a':2}`, `{'a':1,'b':1}`, `{'a':2,'b':1}`, ""},
		{`{'a':1}`, `{'a':2}`, `{'a':2}`, `{'a':2}`, ""},
		{`{'a':1}`, `{'a':2}`, `{'a':3}`, `{'a':3}`, ".a"},
		{`{'m':{'a':1}}`, `{}`, `{'m':{'a':1,'b':1}}`, `{'m':{'b':1}}`, ""},
		{`{}`, `{'m':{'a':1}}`, `{'m':{'b':1}}`, `{'m':{'a':1,'b':1}}`, ""},
		{`{'l':[{}]}`, `{'l':[{'a':1}]}`, `{'l':[]}`, `{'l':[]}`, ".l[0].a"},
	} {
		got, left := parse(t, c.current).Rebase(object.DiffFields(parse(t, c.before), parse(t, c.after)), noSchema)
		var places []string
		for _, place := range left {
			places = append(places, place.String())
		}
		if !object.Equal(got, parse(t, c.want)) || strings.Join(places, " ") != c.left {
			t.Errorf("%+v: got %v, leaving %v", c, got, left)
		}
	}
}

func TestUnionJoinsTwoViewsOfOneObject(t *testing.T) {
	got := parse(t, `{'v':2,'l':[{'a':1}],'m':{'a':1}}`).Union(parse(t, `{'v':1,'l':[{'b':1}],'m':{'b':1},'x':1}`))
	if want := parse(t, `{'v':2,'l':[{'a':1,'b':1}],'m':{'a':1,'b':1},'x':1}`); !object.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func noSchema(object.Path) object.ListType { return object.ListType{} }
