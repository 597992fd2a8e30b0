package verdict_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

// Both versions have these fields of the spec. Only v1 has old, and only v2 has new.
const shared = `note: {type: string}, count: {type: integer}, paused: {type: boolean}, live: {type: boolean, default: true},
  config: {type: string}, mode: {type: string, enum: [Fast, Quick, Slow]}, tier: {type: string, default: free},
  args: {type: array, items: {type: string}}, tags: {type: object, additionalProperties: {type: string}},
  rules: {type: array, items: {type: object, properties: {name: {type: string}, old: {type: string}, new: {type: string}}}}`

func definition(t *testing.T) *crd.Definition {
	t.Helper()
	const version = `{name: %s, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s: {type: string}, %s}}}}}}`
	return literal.FromYAML(t, crd.Parse, fmt.Sprintf(`{metadata: {name: widgets.example.com}, spec: {versions: [%s, %s]}}`,
		fmt.Sprintf(version, "v1", "old", shared), fmt.Sprintf(version, "v2", "new", shared)))
}

func parse(t *testing.T, text string) object.Object {
	t.Helper()
	return literal.FromYAML(t, object.Decode, text)
}

// conversion changes a spec in place.
type conversion func(spec object.Object)

func (convert conversion) of(obj object.Object) object.Object {
	result, _ := object.Decode(object.JSON(obj))
	if convert != nil && result.Map("spec") != nil {
		convert(result.Map("spec"))
	}
	return result
}

func (convert conversion) probe(objs []object.Object) (results []object.Object, _ error) {
	for _, obj := range objs {
		results = append(results, convert.of(obj))
	}
	return results, nil
}

func moving(from, to string, recode func(string) string) conversion {
	return func(spec object.Object) {
		if text := spec.Text(from); text != "" {
			delete(spec, from)
			spec[to] = recode(text)
		}
	}
}

func dropping(field string) conversion { return func(spec object.Object) { delete(spec, field) } }

func setting(field string, value any) conversion {
	return func(spec object.Object) { spec[field] = value }
}

func asItIs(text string) string { return text }

func tripOf(t *testing.T, original object.Object, up, down conversion) verdict.Trip {
	t.Helper()
	return verdict.Trip{Def: definition(t), From: "v1", To: "v2", Original: original, Converted: up.of(original),
		Back: down.of(up.of(original)), Probe: up.probe}
}

// judge gives the verdicts on what the converted object does not plainly hold.
func judge(t *testing.T, trip verdict.Trip) []verdict.Change {
	t.Helper()
	verdicts, err := trip.Judge(compare.Tolerance{Schema: trip.Def.Schema("v1")}.Lost(trip.Original, trip.Converted))
	if err != nil {
		t.Fatal(err)
	}
	return verdicts.Changes
}

func sentences(changes []verdict.Change) string {
	var lines []string
	for _, change := range changes {
		lines = append(lines, fmt.Sprintf("%s %s (%s): %s", change.Kind, change.Path, change.Cause, change.Report(false).Message))
	}
	return strings.Join(lines, "\n")
}

func TestEachValueIsKeptChangedOrDropped(t *testing.T) {
	for _, c := range []struct {
		name, spec string
		up, down   conversion
		want       string
	}{
		{"renamed", "{old: abc}", moving("old", "new", asItIs), moving("new", "old", asItIs), ""},
		{"moved for good", "{old: abc}", moving("old", "new", asItIs), nil, ""},
		{"folded into another field", "{old: abc}", moving("old", "note", func(text string) string { return "kind=" + text }), nil, ""},
		{"a document in another form", `{config: "b: 1\na: x\n"}`, setting("config", `{"a":"x","b":1}`), nil, ""},
		{"a document that is emptied", `{config: "a: x\n"}`, setting("config", "{}\n"), nil,
			`dropped .spec.config (both-have-it): "a: x\n" is dropped, and "{}\n" takes its place`},
		{"a document that loses an empty key", `{config: "a: x\nb: {}\n"}`, func(spec object.Object) {
			spec["config"] = strings.Replace(spec.Text("config"), "b: {}\n", "", 1)
		}, nil, `changed .spec.config (both-have-it): "a: x\nb: {}\n" is changed to "a: x\n"`},
		{"moved in part", "{old: abc-def}", moving("old", "new", func(text string) string { return text[:3] }), nil,
			`changed .spec.old (both-have-it): "abc-def" is moved to .spec.new, and does not come back`},
		{"moved from a field that both versions have", "{note: abc}", moving("note", "new", asItIs), nil,
			`changed .spec.note (both-have-it): "abc" is moved to .spec.new, and does not come back`},
		{"a constant in its place", "{old: abc}", moving("old", "new", func(string) string { return "abc" }), nil,
			`dropped .spec.old (removed): "abc" is dropped`},
		{"forgotten", "{note: abc}", dropping("note"), nil, `dropped .spec.note (both-have-it): "abc" is dropped`},
		{"a synonym", "{mode: Fast}", func(spec object.Object) {
			if spec["mode"] == "Fast" {
				spec["mode"] = "Quick"
			}
		}, nil, `changed .spec.mode (both-have-it): "Fast" is changed to "Quick"`},
		{"a false", "{paused: false}", dropping("paused"), nil, "emptied .spec.paused (both-have-it): false comes back unset"},
		{"a false where unset is true", "{live: false}", dropping("live"), nil, "changed .spec.live (both-have-it): false is changed to the default true"},
		{"a default", "{tier: free}", dropping("tier"), nil,
			`dropped .spec.tier (both-have-it): "free" (a default that nobody need have set) is dropped`},
		{"an empty string where unset is more", `{tier: ""}`, dropping("tier"), nil, `changed .spec.tier (both-have-it): "" is changed to the default "free"`},
		{"an empty list that is filled", "{args: []}", setting("args", []any{"all"}), nil, `changed .spec.args (both-have-it): [] is changed to ["all"]`},
		{"rounded", "{count: 14}", func(spec object.Object) {
			if count, has := spec["count"].(int64); has {
				spec["count"] = count / 10 * 10
			}
		}, nil, "changed .spec.count (both-have-it): 14 is changed to 10"},
		{"a map's values without their keys", "{tags: {admin: abc}}", func(spec object.Object) {
			spec["args"] = slices.Collect(maps.Values(spec.Map("tags")))
			delete(spec, "tags")
		}, nil, `changed .spec.tags[] (both-have-it): "abc" is moved to .spec.args[], and does not come back`},
		{"a user's key", "{tags: {secret: abc}}", dropping("tags"), nil, `dropped .spec.tags[] (both-have-it): "abc" is dropped`},
	} {
		if got := sentences(judge(t, tripOf(t, parse(t, "spec: "+c.spec), c.up, c.down))); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestARoundTripVouchesForAllButLabels(t *testing.T) {
	const field, label, annotation = "spec: {a: 1}", "metadata: {labels: {a: x}}", "metadata: {annotations: {a: x}}"
	for _, c := range []struct{ original, converted, back, want string }{
		{field, "spec: {b: 1}", field, ""},
		{field, field, "{}", ""},
		{field, "{}", "{}", ".spec.a"},
		{field, "{}", "spec: {a: 2}", ".spec.a"},
		{annotation, field, annotation, ""},
		{annotation, "{}", "{}", ".metadata.annotations.a"},
		{label, field, label, ".metadata.labels.a"},
	} {
		got := ""
		for _, change := range judge(t, verdict.Trip{Def: definition(t), From: "v1", To: "v2",
			Original: parse(t, c.original), Converted: parse(t, c.converted), Back: parse(t, c.back)}) {
			got += change.Place.String()
		}
		if got != c.want {
			t.Errorf("%+v: lost %q", c, got)
		}
	}
}

func TestAMoveCountsOnlyWhereItIsShown(t *testing.T) {
	sound := tripOf(t, parse(t, "spec: {old: abc}"), moving("old", "new", asItIs), nil)
	for name, alter := range map[string]func(*verdict.Trip){
		"no probe": func(trip *verdict.Trip) { trip.Probe = nil },
		"no answer": func(trip *verdict.Trip) {
			trip.Probe = func(objs []object.Object) ([]object.Object, error) { return make([]object.Object, len(objs)), nil }
		},
		"the object met a faulty replica": func(trip *verdict.Trip) {
			trip.Converted, trip.Back = parse(t, "spec: {}"), parse(t, "spec: {}")
		},
		"an old client's write loses it": func(trip *verdict.Trip) { trip.Back, trip.Rewritten = parse(t, "spec: {}"), true },
	} {
		trip := sound
		if alter(&trip); len(judge(t, trip)) != 1 {
			t.Errorf("%s: want a loss, got %q", name, sentences(judge(t, trip)))
		}
	}
	down := errors.New("down")
	sound.Probe = func([]object.Object) ([]object.Object, error) { return nil, down }
	if _, err := sound.Judge(object.Leaves(nil, sound.Original)); !errors.Is(err, down) {
		t.Errorf("want the probe's error, got %v", err)
	}
}

func TestALongListIsJudgedAsAShortOne(t *testing.T) {
	for _, length := range []int{3, 3000} {
		var rules []any
		for i := range length {
			rules = append(rules, map[string]any{"name": fmt.Sprint("r", i), "old": fmt.Sprint("value-", i)})
		}
		for _, forgets := range []bool{false, true} {
			up := func(spec object.Object) {
				for i, item := range spec.List("rules") {
					rule := item.(map[string]any)
					if value, has := rule["old"]; has && (!forgets || i != length-2) {
						rule["note"] = value
					}
					delete(rule, "old")
				}
			}
			trip := tripOf(t, object.Object{"spec": map[string]any{"rules": rules}}, up, nil)
			trip.Def = literal.FromYAML(t, crd.Parse, `spec: {versions: [{name: v1}, {name: v2}]}`)
			var lost, want []string
			for _, change := range judge(t, trip) {
				lost = append(lost, change.Place.String())
			}
			if forgets {
				want = []string{fmt.Sprintf(".spec.rules[%d].old", length-2)}
			}
			if !slices.Equal(lost, want) {
				t.Errorf("%d rules: want the losses %v, got %d: %v", length, want, len(lost), lost[:min(len(lost), 5)])
			}
		}
	}
}

func TestWhatVariesAndWhatIsInvented(t *testing.T) {
	trip := verdict.Trip{Def: definition(t), From: "v1", To: "v2"}
	for _, c := range []struct{ a, b, want string }{
		{"{args: [a, b]}", "{args: [b, a]}", ""},
		{"{note: noon}", "{note: night}", `added .spec.note (both-have-it): unset comes back as "noon"`},
		{"{count: 1}", "{count: 1, note: abc}", `dropped .spec.note (both-have-it): "abc" is dropped`},
	} {
		if got := sentences(trip.Varying(parse(t, "spec: "+c.a), parse(t, "spec: "+c.b), nil)); got != c.want {
			t.Errorf("%s and %s: got %q, want %q", c.a, c.b, got, c.want)
		}
	}
	trip.Original, trip.Back = parse(t, "spec: {count: 1}"), parse(t, "spec: {count: 2, tier: free, note: abc}")
	if got, want := sentences(trip.Invented(nil)), `added .spec.note (both-have-it): unset comes back as "abc"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALiveValueIsWithheldUnlessTheSchemaHasIt(t *testing.T) {
	trip := verdict.Trip{Def: definition(t), From: "v1", To: "v2"}
	for _, c := range []struct {
		field         string
		before, after any
		want          string
	}{
		{"note", "hunter2", "hunter", "(a live value) is changed to (a live value)"},
		{"mode", "Fast", "Quick", `"Fast" is changed to "Quick"`},
		{"tier", "gold", "free", `(a live value) is changed to the default "free"`},
	} {
		shown := trip.Change(verdict.Changed, object.Keys("spec", c.field), c.before, c.after).Report(true)
		if shown.Message != c.want || strings.Contains(shown.Before+shown.After, "hunter") {
			t.Errorf("%s: got %+v, want %q", c.field, shown, c.want)
		}
	}
}

func TestAValueThatMovesForGoodMustBeThereWhole(t *testing.T) {
	number := func(change func(int64) any) func(any) any {
		return func(value any) any { return change(value.(int64)) }
	}
	text := func(change func(string) any) func(any) any {
		return func(value any) any { return change(value.(string)) }
	}
	words := func(text string) (items []any) {
		for word := range strings.FieldsSeq(text) {
			items = append(items, word)
		}
		return items
	}
	clamped := func(value any) any {
		var items []any
		for _, item := range value.([]any) {
			items = append(items, min(item.(int64), 100))
		}
		return items
	}
	for _, c := range []struct {
		value  string
		recode func(any) any
		want   verdict.Kind
	}{
		{"2000", number(func(n int64) any { return n / 1000 }), ""},
		{"30", number(func(n int64) any { return fmt.Sprint(n, "s") }), ""},
		{"90", number(func(n int64) any { return (time.Duration(n) * time.Second).String() }), ""},
		{"5m", text(func(s string) any { d, _ := time.ParseDuration(s); return int64(d.Seconds()) }), ""},
		{"hello world", text(func(s string) any { return base64.StdEncoding.EncodeToString([]byte(s)) }), ""},
		{"cp -r b a", text(func(s string) any { return words(s) }), ""},
		{"'db:5432'", text(func(s string) any {
			host, port, _ := strings.Cut(s, ":")
			return map[string]any{"port": port, "server": host}
		}), ""},
		{"0.07", func(value any) any { return int64(math.Round(value.(float64) * 100)) }, ""},
		{"2h", text(func(s string) any { n, _ := strconv.ParseInt(strings.Trim(s, "hms"), 10, 64); return n }), verdict.Changed},
		{"my_name", text(func(s string) any { return strings.ReplaceAll(s, "_", "-") }), verdict.Changed},
		{"1999", number(func(n int64) any { return n / 1000 }), verdict.Changed},
		{"70000", number(func(n int64) any { return n % 65536 }), verdict.Changed},
		{"-5", number(func(n int64) any { return max(n, -n) }), verdict.Changed},
		{"'!prod'", text(func(s string) any { return strings.TrimLeft(s, "!") }), verdict.Changed},
		{"'*.example.com'", text(func(s string) any { return strings.TrimLeft(s, "*.") }), verdict.Changed},
		{"10.8.0.0/8", text(func(s string) any { address, _, _ := strings.Cut(s, "/"); return address }), verdict.Changed},
		{"cp b a", text(func(s string) any { return words(strings.Join(slices.Sorted(strings.FieldsSeq(s)), " ")) }), verdict.Changed},
		{"[1, 2, 3, 4, 5, 6, 7, 8, 9, 500]", clamped, verdict.Dropped},
	} {
		trip := tripOf(t, parse(t, "spec: {old: "+c.value+"}"), func(spec object.Object) {
			if value, has := spec["old"]; has {
				spec["new"] = c.recode(value)
				delete(spec, "old")
			}
		}, nil)
		var got verdict.Kind
		for _, change := range judge(t, trip) {
			got += change.Kind
		}
		if got != c.want {
			t.Errorf("%s as %s: got %q, want %q", c.value, object.JSON(trip.Converted), got, c.want)
		}
	}
}
