package write

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// quoted turns JSON in which ' stands for " into real JSON.
func quoted(text string) []byte { return []byte(strings.ReplaceAll(text, "'", `"`)) }

func item(t *testing.T, text string) kube.Item {
	t.Helper()
	obj, err := object.Decode(quoted(text))
	if err != nil {
		t.Fatal(err)
	}
	return kube.Item{Object: obj, Raw: quoted(text)}
}

func TestAnExactPatchTestsTheServersOwnBytes(t *testing.T) {
	const precondition = `{'op':'replace','path':'/metadata/resourceVersion','value':''}]`
	for _, c := range []struct{ raw, tests string }{
		{`{'a':1e+21,'b':'\u003c','c':null}`, `{'op':'test','path':'','value':{'a':1e+21,'b':'\u003c','c':null}},`},
		{`{'a/b':[1.50,null,{'c':[null]}],'d':{'e':1}}`, `{'op':'test','path':'/a~1b/0','value':1.50},{'op':'test','path':'/d','value':{'e':1}},`},
	} {
		if got, want := jsonPatch(item(t, c.raw), nil, true), quoted("["+c.tests+precondition); string(got) != string(want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAPatchAppliesOnlyToTheRevisionThatWasRead(t *testing.T) {
	base, after := item(t, `{'metadata':{'resourceVersion':'7'},'a':1,'b':1}`), item(t, `{'metadata':{'resourceVersion':'7'},'b':null,'c':false}`)
	want := quoted(`[{'op':'replace','path':'/metadata/resourceVersion','value':'7'},{'op':'remove','path':'/a'},` +
		`{'op':'replace','path':'/b','value':null},{'op':'add','path':'/c','value':false}]`)
	if got := jsonPatch(base, object.Diff(base.Object, after.Object), false); string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWhichAdmissionRulesMayMutateAnUpdate(t *testing.T) {
	widgets := kube.Resource{APIVersion: "g/v2", Plural: "widgets"}
	for rule, want := range map[string]bool{
		`{'apiGroups':['g'],'apiVersions':['v1'],'resources':['widgets'],'operations':['UPDATE']}`: true,
		`{'apiGroups':['*'],'resources':['*/*'],'operations':['*']}`:                               true,
		`{'apiGroups':['g'],'resources':['widgets/status'],'operations':['UPDATE']}`:               true,
		`{'apiGroups':['g'],'resources':['widgets'],'operations':['CREATE']}`:                      false,
		`{'apiGroups':[''],'resources':['*'],'operations':['*']}`:                                  false,
		`{'apiGroups':['g'],'resources':['gadgets'],'operations':['*']}`:                           false,
	} {
		if matches(item(t, rule).Object, widgets, "UPDATE") != want {
			t.Errorf("%s: want %t", rule, want)
		}
	}
}
