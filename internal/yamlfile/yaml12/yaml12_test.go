package yaml12

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
	yaml11 "sigs.k8s.io/yaml"
)

func TestScalarsAndMergesFollowVersion12(t *testing.T) {
	for text, want := range map[string]string{
		"[on, no, y, 1:2, 2001-01-01, 1_000, 0b1, <<]":           `["on","no","y","1:2","2001-01-01","1_000","0b1","\u003c\u003c"]`,
		"[~, Null, TRUE, 0o17, 0x1f, -0, +5, 1.10, 1e3, .5]":     `[null,null,true,15,31,0,5,1.1,1000,0.5]`,
		"[9223372036854775807, '1', !!str 1, !!int '1', '0755']": `[9223372036854775807,"1","1",1,"0755"]`,
		"{80: a, true: b}": `{"80":"a","true":"b"}`,
		"[&a {x: 1, y: 1}, &b {y: 2, z: 2}, {x: 3, <<: [*a, *b]}]":    `[{"x":1,"y":1},{"y":2,"z":2},{"x":3,"y":1,"z":2}]`,
		"%YAML 1.2\n---\n# nothing\n---\na: |\n  text\n...\n---\n# x": `{"a":"text\n"}`,
	} {
		root, err := ParseStrict(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got, _ := json.Marshal(root.Value()); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	nest := func(n int, inner string) string { return strings.Repeat("[", n) + inner + strings.Repeat("]", n) }
	for text, want := range map[string]string{
		"a:\n  b: 1\n\tc: 2":                         "line 3: a tab in the indentation",
		"a: 1\n---\nb: 2":                            "line 2: a second YAML document",
		"a: 1\nb: 2\na: 3":                           `line 3: duplicate key "a", first on line 1`,
		"a:\n\u00a0\u00a0b: 1":                       "line 2: a non-breaking space",
		"a: 1\nb:\u00a02\nc: 3":                      "line 2: a non-breaking space",
		"a: x\u200b":                                 `line 1: an invisible character (U+200B)`,
		"a: 1\nb: x\x1b":                             "line 2: a control character (U+001B)",
		"a: “x”":                                     "line 1: YAML does not take the curly quote",
		"a: 1\nb: 0755":                              "line 2: 0755 has a leading zero",
		"a: 9223372036854775808":                     "line 1: the number 9223372036854775808 does not fit",
		"a: .inf":                                    "line 1: infinity or NaN",
		"a: 1\nb: 2\nc: {d: ${x}}":                   "line 3: inside { } or [ ], a value with ${...} must be in quotes",
		"a: 1\nb: {c: .l[0], d: 1}":                  "line 2: inside { } or [ ], a value that holds a bracket",
		"a: 1\nb: {c: .x, .y}":                       `line 2: ".y" is a key with no value`,
		"a: 1\nb: {c: .x == \"a #1\"}\nd":            `line 2: YAML takes " #" for the start of a comment`,
		"a: 1\nb: .x = {c: 1}":                       `line 2: a value that holds ": "`,
		"a: 1\nb: \"x\" | length":                    "line 2: a value that starts with a quote",
		"a: 1\nb: {{ .Values.x }}":                   "line 2: a key that is a map or a list",
		"a: !legacy":                                 `line 1: YAML reads "!legacy" as a tag`,
		"a: hi! there\né: ! legacy":                  `line 2: YAML reads "!" as a tag`,
		"a: 1\nb: *nope":                             "line 2: an alias that has no anchor",
		"a: &a [*a]":                                 "line 1: an alias inside its own anchor",
		"a: {<<: 1}":                                 `line 1: "<<" merges a map`,
		"a: 1\n<<<<<<< HEAD\nb: 1":                   "line 2: a Git conflict marker",
		"a: 1\nb: {c: 1,\n  d: 2,\n  e: 3, f: ${x}}": "line 4: inside { } or [ ], a value with ${...}",
		bomb:                           "line 6: with aliases expanded",
		nest(MaxDepth+1, ""):           "line 1: values are nested deeper",
		nest(20_000, ""):               "line 1: values are nested deeper",
		strings.Repeat("x", MaxSize+1): "line 1: the text is larger",
		"a: &a " + nest(60, "") + "\nb: " + nest(60, "*a"):                                  "line 2: values are nested deeper",
		"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 200) + "]": "line 2: with aliases expanded",
	} {
		if _, err := ParseStrict(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestFormatReadsBackUnderBothVersions(t *testing.T) {
	values := []any{1e21, 1.5e-9, 0.5, int64(-1 << 63), nil, true, []any{}, map[string]any{}}
	words := strings.Fields(`on No y ~ null 1:2 64512:1 0755 0o7 0x1F 1_0 1e3 .5 .inf 2001-01-01 << = - ? : # ' " [ { & * ! | > % @ a é --- ...`)
	words = append(words, "", " ", "\n", "\t", "\r", "\u0085", "\u2028", "\ufeff", "\x00")
	random := rand.New(rand.NewPCG(1, 2))
	for _, word := range words {
		values = append(values, word)
		for range 20 {
			values = append(values, word+words[random.IntN(len(words))]+words[random.IntN(len(words))])
		}
	}
	for _, value := range values {
		key, _ := value.(string)
		want := map[string]any{key: []any{value, map[string]any{"k": value}}}
		text, err := Format(want)
		if err != nil {
			t.Fatalf("%q: %v", value, err)
		}
		if root, err := Parse(text); err != nil || !reflect.DeepEqual(root.Value(), want) {
			t.Errorf("YAML 1.2 misreads %q: %v", text, err)
		}
		var got map[string]any
		if data, err := yaml11.YAMLToJSON([]byte(text)); err != nil || kjson.Unmarshal(data, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("YAML 1.1 misreads %q as %s: %v", text, data, err)
		}
	}
}
