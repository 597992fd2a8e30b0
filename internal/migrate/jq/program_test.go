package jq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

func TestConditionsThatHold(t *testing.T) {
	obj := widget(t, `{n: 3, big: 9007199254740993, config: "# why\nb:   on\n\na: [1, 0o17]\n", other: "{a: [1, 15], b: on}"}`)
	env := Env{Params: map[string]string{"p": "v"}, Reader: shelf{objects: []object.Object{obj}}}
	for _, text := range []string{
		`.spec.n == 3 and (.spec.n | type) == "number"`,
		`.spec.big == 9007199254740993 and .spec.big != 9007199254740992 and (.spec.big | tostring) == "9007199254740993"`,
		`$params == {p: "v"}`,
		`lookup("example.com/v1"; "Widget"; "shop"; "cart").spec.n == 3`,
		`lookup("example.com/v1"; "Widget"; null; "absent") == null`,
		`list("example.com/v1"; "Widget"; ""; "") | map(.spec.n) == [3]`,
		`(.spec.config | fromyaml) == {a: [1, 15], b: "on"}`,
		`.spec.config | (fromyaml | toyaml) == .`,
		`.spec.config | (fromyaml | .b = "on" | toyaml) == .`,
		`.spec | [.config, .other] | (map(fromyaml) | map(toyaml)) == .`,
		`(.spec.config | fromyaml | .a = "1:2" | toyaml) == "a: \"1:2\"\nb: on\n"`,
		`("{404: 1_000, old: 1, tls: off, v: 1.10}" | fromyaml | del(.old) | toyaml) == "404: 1_000\ntls: off\nv: 1.10\n"`,
		`("{a: [{v: 1}, {v: 1.10}], tls: off}" | fromyaml | del(.a[0]) | .new = "off" | toyaml) == "a:\n  - v: 1.10\nnew: \"off\"\ntls: off\n"`,
		`("{a: {v: 1.10}, b: {v: 1.1}, 'on': 'no'}" | fromyaml | .c = 1 | toyaml) == "a:\n  v: 1.10\nb:\n  v: 1.1\nc: 1\n\"on\": \"no\"\n"`,
		`(["{a: 1, m: 'off'}", "{b: 1, m: off}"] | map(fromyaml) | map(.z = 1 | toyaml)) == ["a: 1\nm: \"off\"\nz: 1\n", "b: 1\nm: off\nz: 1\n"]`,
		`("[{v: on}, {v: 'on'}]" | fromyaml | del(.[0]) | toyaml) == "- v: \"on\"\n"`,
		`("{tls: {m: off}}" | fromyaml | .log.m = "off" | toyaml) == "log:\n  m: \"off\"\ntls:\n  m: off\n"`,
		`("" | fromyaml) == null`,
		`try ("a: 1\na: 2" | fromyaml) catch test("line 2: duplicate key")`,
		`def now: true; now`,
		`true as $ENV | $ENV`,
		`0 | todate == "1970-01-01T00:00:00Z"`,
	} {
		if holds, err := condition(t, text).Test(t.Context(), env, obj); !holds || err != nil {
			t.Errorf("%s: got %v, %v", text, holds, err)
		}
	}
}

func TestAConditionYieldsOneBoolean(t *testing.T) {
	for text, want := range map[string]string{
		".spec.absent": "where (line 4): yields null", "empty": "nothing", "repeat(true)": "more than one", ".kind": "a string",
	} {
		_, err := condition(t, text).Test(t.Context(), Env{}, widget(t, "{}"))
		wantRefusal(t, err, want)
	}
}

func TestSizeChecksChangeNoResult(t *testing.T) {
	obj := widget(t, `{s: "a.b-c", n: 2, f: 2.5, l: [3, 1, 2], m: {a: {b: 1}}, rows: [[1, 2], [3]]}`)
	for _, text := range []string{
		`(1, 2) * (10, 20)`, `.n * .f * 2`, `.s * 2`, `.m * {a: {c: 2}}`, `.l[] *= (2, .n + 1)`, `(1, 2) + (10, 20)`, `.s += ("x", "y")`,
		`.l - [.n]`, `.l[.n], .l[-1], .l[1:], .l[.l[1]]?`, `path(.l[.n], getpath(["m", "a"]), (.l[] | select(. > 1)))`, `.l[.n] = 7`,
		`"\(.m) and \("\(.n)")"`, `@base64 "x\(.s)"`, `.l | @csv, @json`, `{"k\(.n)": .n * 2, (.s): -.n}`, `.l | join("-", "+")`,
		`.l | add, add(.[] * 2), sort, unique, min, max, sort_by(-.), index(2), contains([1])`, `.rows | transpose, flatten, flatten(0)`,
		`.s | gsub("[.-]"; "_"), split("."), split("-"; null), [scan("[a-c]")], sub("a"; "b"), explode`, `.f, .n | floor, ceil, round`,
		`try (.s | floor) catch .`, `.n | IN(1, 2), IN(1, 3; 3)`, `INDEX(.l[]; .)`, `fromstream(tostream)`, `setpath(["l", 4]; 1)`,
		`del(.l[0, 1], .m.a)`, `try error(.m) catch .a`, `def join(f): 1; join(2)`, `def f: 2; .n * f`, `.l | tojson[1:], (sort[0])?`,
		`label $out | .l[] * (1, break $out)`, `. as {n: $n, $f} | {$n, $f}`, `reduce .l[] as $x (1; . * $x)`,
	} {
		text = "[.spec | " + text + "]"
		query, err := gojq.Parse(text)
		if err != nil {
			t.Fatal(text, err)
		}
		want, _ := query.Run(jqValue(obj, true)).Next()
		got, err := compile(t, text, ForValues).run(t.Context(), Env{}, Site{}, obj, 1)
		if err != nil || string(object.JSON(got[0])) != string(object.JSON(want)) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestCompileRefusesWhatReachesOutside(t *testing.T) {
	for text, want := range map[string]string{
		"env.HOME": "no environment", "$ENV.HOME": "no environment", "{$ENV}": "no environment", `"\(env)"`: "no environment",
		"now": "no clock", "(def now: 1; now), now": "no clock", ".[0 | localtime]": "no clock", `strflocaltime("%H")`: "no clock",
		"input": "no files", "[inputs]": "no files", `import "a" as a; .`: "no files", "halt": "error(", "halt_error(1)": "error(",
		"debug": "prints nothing", "stderr": "prints nothing", "_multiply(1; 2)": "internal", "# nothing": "empty",
		`lookup(.apiVersion; "A"; ""; "a")`: "string literals", `list("v1"; "\(1)"; ""; "")`: "string literals",
		`lookup("v1", "A", "", "a")`: "semicolons", `list("apps"; "A"; ""; "")`: "not an apiVersion", "nope": "not defined",
		strings.Repeat(".|", maxSource) + ".": "limit of 64 KiB",
	} {
		if _, err := (Defs{}).Compile(text, ForValues); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

func TestReadsNameWhatIsKnown(t *testing.T) {
	program := compile(t, `lookup("v1"; "Secret"; $params.ns; "a"), list("apps/v1"; "Deployment"; null; "a=b"),
		lookup("v1"; "Pod"; .metadata.namespace; $params.ns + "x"), ({} as $params | lookup("v1"; "Pod"; $params.ns; $params.ns[1:]))`, ForValues)
	got := string(object.JSON(program.Reads(map[string]string{"ns": "shop"})))
	want := `[{"APIVersion":"v1","Kind":"Secret","List":false,"Namespace":"shop","Name":"a"},` +
		`{"APIVersion":"apps/v1","Kind":"Deployment","List":true,"Namespace":"","Name":null},` +
		`{"APIVersion":"v1","Kind":"Pod","List":false,"Namespace":null,"Name":null},` +
		`{"APIVersion":"v1","Kind":"Pod","List":false,"Namespace":null,"Name":null}]`
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFailedReadIsNeverCaught(t *testing.T) {
	forbidden := errors.New("forbidden")
	env := Env{Secret: true, Reader: shelf{before: func() error { return forbidden }}}
	for _, form := range []string{"%s == null", "try %s catch true", "[%s?] == []", "(%s // true)", ". as [$a] ?// $a | %s"} {
		for _, read := range []string{`lookup("v1"; "Pod"; ""; "a")`, `list("v1"; "Pod"; ""; "")`} {
			text := fmt.Sprintf(form, read)
			if _, err := condition(t, text).Test(t.Context(), env, widget(t, "{}")); !errors.Is(err, forbidden) || fault.OneObject(err) {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
	_, err := condition(t, `[lookup("v1"; "Pod"; ""; .spec.absent)?] == []`).Test(t.Context(), Env{Reader: shelf{}}, widget(t, "{}"))
	wantRefusal(t, err, "the name is null")
}

func TestTimeInAReadDoesNotCount(t *testing.T) {
	const limit = 500 * time.Millisecond
	env := Env{timeLimit: limit, Reader: shelf{before: func() error { time.Sleep(limit * 3 / 2); return nil }}}
	if holds, err := condition(t, `list("v1"; "Pod"; ""; "") + [range(50)] | length == 50`).Test(t.Context(), env, widget(t, "{}")); !holds {
		t.Error(err)
	}
}

func TestCancellingGivesTheCause(t *testing.T) {
	signal := errors.New("signal")
	ctx, cancel := context.WithCancelCause(t.Context())
	env := Env{Reader: shelf{before: func() error { cancel(signal); return nil }}}
	_, err := condition(t, `list("v1"; "Pod"; ""; "") | try last(repeat(1)) catch true`).Test(ctx, env, widget(t, "{}"))
	if !errors.Is(err, signal) || fault.ExitCode(err) != fault.ExitRetry {
		t.Errorf("got %v", err)
	}
}

func TestRunawayProgramsAreStopped(t *testing.T) {
	const shared, long = "reduce range(60) as $i (1; [., .])", "builds a string of more than"
	for _, c := range []struct {
		text, want string
		limit      time.Duration
	}{
		{"def f: f; f", "ran for more than", 20 * time.Millisecond},
		{"try last(repeat(1)) catch .", "ran for more than", 20 * time.Millisecond},
		{"[range(4000)] | . - map(-.)", "ran for more than", 10 * time.Millisecond},
		{`[repeat("x" * 1e6)]`, "256 MiB of memory", 0},
		{"def f: 1 + f; f", "64 MiB of memory", 0},
		{`"x" | last(recurse(. + .))`, long, 0},
		{`{a: [1]} | last(recurse(.a += .a))`, long, 0},
		{`"x" | last(recurse("\(.)\(.)"))`, "more than 32 MiB", 0},
		{`"x" | last(recurse([., .] | add))`, long, 0},
		{`"x" | last(recurse(add(., .)))`, long, 0},
		{`try ("x" * 1e9) catch .`, long, 0},
		{`.kind *= 1e8`, long, 0},
		{`.l[1e8] = 1`, long, 0},
		{`.l[100000000] |= 1`, long, 0},
		{`setpath(["l", 1e8]; 1)`, long, 0},
		{`fromstream([[1e8], 1])`, long, 0},
		{`[range(1e4)] | join("x" * 1e6)`, long, 0},
		{`[range(1e4)] | [., (.[] | [])] | transpose`, long, 0},
		{`3 | last(recurse(. * .))`, "bits", 0},
		{`"x" * 3e5 | gsub(""; "y")`, "matches more than", 0},
		{".spec = " + shared, "more than 32 MiB", 0},
		{shared + " | tojson", "more than 32 MiB", 0},
		{shared + ` | "\(.)"`, "more than 32 MiB", 0},
		{shared + " | flatten", "more than 32 MiB", 0},
		{shared + " | toyaml", "more than 32 MiB", 0},
		{shared + " | . == .", "builds a value", 0},
		{"reduce range(2e4) as $i (1; [.])", "nested more than", 0},
		{`last(repeat(lookup("v1"; "Pod"; ""; "a")))`, "more than 10000 times", 0},
	} {
		env := Env{timeLimit: c.limit, Reader: shelf{}}
		if c.limit == 0 {
			env.timeLimit = time.Minute
		}
		_, err := NewEdit(operations{t}.jq(c.text)).Apply(t.Context(), env, widget(t, "{}"))
		if fault.ExitCode(err) != fault.ExitRefused || fault.OneObject(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a fatal refusal with %q", c.text, err, c.want)
		}
	}
}

func TestTheLargestObjectIsWithinTheLimits(t *testing.T) {
	obj := widget(t, "{l: ["+strings.Repeat("{name: a, port: 80}, ", 20_000)+"], text: "+strings.Repeat("a.", 500_000)+"}")
	o := operations{t}
	edit := NewEdit(o.set(".spec.l[].port", "81"), o.jq(`.spec.text |= (sub("."; "b") | @base64 | @base64d) | .spec.n = (tojson | length > 1e6)`))
	got, err := edit.Apply(t.Context(), Env{timeLimit: time.Minute}, obj)
	if err != nil || got.Map("spec")["n"] != true || !object.Equal(got.List("spec", "l")[19_999], parse(t, "{name: a, port: 81}")) {
		t.Error("the edit was not made:", err)
	}
}

// gojq's del writes to every map that it walks, so without care this dies of concurrent map writes.
func TestEvaluationsShareInputsConstantsAndListsSafely(t *testing.T) {
	obj := widget(t, "{a: {b: c}}")
	var others []object.Object
	for range 2 * minCachedList {
		others = append(others, widget(t, "{a: {b: c}}"))
	}
	env := Env{Reader: shelf{objects: others}}
	edit := NewEdit(operations{t}.jq(`.spec += {constant: {a: {b: 1}}, all: list("v1"; "A"; ""; ""), one: lookup("v1"; "A"; ""; "cart")} | del(.spec.a)`),
		operations{t}.jq(`.spec.n = (list("v1"; "A"; ""; "") | map(.metadata.generation) | add)`))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 20 {
				if got, err := edit.Settled(t.Context(), env, nil, obj); err != nil || got.Map("spec")["n"] != int64(3*len(others)) {
					t.Errorf("got %v, %v", got.Map("spec")["n"], err)
				}
			}
		})
	}
	group.Wait()
}

func TestAListThatChangedIsSeen(t *testing.T) {
	objects := make([]object.Object, minCachedList)
	seen := condition(t, `list("v1"; "A"; ""; "")[-1].spec == .spec`)
	for _, obj := range []object.Object{widget(t, "1"), widget(t, "2")} {
		objects[len(objects)-1] = obj
		if holds, err := seen.Test(t.Context(), Env{Reader: shelf{objects: objects}}, obj); !holds {
			t.Errorf("spec %v was not seen: %v", obj["spec"], err)
		}
	}
}

func TestGeneratorsYieldNamedObjects(t *testing.T) {
	generate := func(text string) ([]object.Object, error) {
		return NewGenerator(Site{"create", 5}, compile(t, text, ForValues)).Objects(t.Context(), Env{}, widget(t, "{n: 1}"))
	}
	got, err := generate(`{apiVersion, kind, metadata: {name: ("a", "b"), labels: .metadata.labels}, n: .spec.n}`)
	if want := parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: b}, n: 1}"); len(got) != 2 || !object.Equal(got[1], want) {
		t.Errorf("got %s, %v", object.JSON(got), err)
	}
	for text, want := range map[string]string{
		"[.]": "create (line 5): yields a list", "del(.kind)": "no text at .kind", ".metadata.name = 1": "no text at .metadata.name",
		".metadata.namespace = 1": "namespace is a number",
	} {
		_, err := generate(text)
		wantRefusal(t, err, want)
	}
	if _, err := generate("repeat(.)"); err == nil || fault.OneObject(err) || !strings.Contains(err.Error(), "more than 10000 objects") {
		t.Errorf("endless objects: got %v", err)
	}
}
