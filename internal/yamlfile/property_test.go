package yamlfile_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

var samples = []string{
	header + `spec:   # the spec
  size: 3

  # ports
  ports:
  - name: http   # first
    port: 80
    # old: 1
  -   name: "dns"
      hosts: [a, 'b c', {k: v}]
  -
    - nested
    - - deeper
  empty:
  script: |
    #!/bin/sh
      echo

  folded: >-
    some long
    text
  plain: goes
    on
  kept: |+
    x

  flow: {
    a: 1, # one
    b: [],
  }
# the end
`,
	header + `base: &base
    labels: &labels {app: &app shop}
    list: &list
        - *app
        - &item
          k: v
copy: *base
merged:
    <<: *base
    own: *list
both: {<<: [*labels, *item], z: *item}
`,
	`{
  "apiVersion": "v1", "kind": "Widget",
  "metadata": {"name": "w"},
  "spec": {
    "list": [1, 2.5, {"a": null}, []],
    "map": {
      "k": "v"
    }
  }
}`,
}

var awkward = []any{nil, true, int64(-7), int64(1) << 62, 0.5, 1e-9, 1e30, "", " ", "word", "no", "007", "1_000", "0x1F", "-", "- a", "a #b", "a:",
	"<<", "*x", "it's", `"q"`, "a\\b", "a\nb", "a\n", "a\n\n", "\n", " a\nb\n", "\ta\nb", "a \n b", "a\r\nb", "---", "a\n---\nb\n", "\u0085", "\u2028", "\u00a0", "\x00",
	"\ufeff", "😀", "[a]", "a,b", "? a", "%", strings.Repeat("long ", 300)}

func randomValue(r *rand.Rand, depth int) any {
	switch choice := r.IntN(6); {
	case choice == 0 && depth < 3:
		list := []any{}
		for range r.IntN(3) {
			list = append(list, randomValue(r, depth+1))
		}
		return list
	case choice == 1 && depth < 3:
		content := map[string]any{}
		for range r.IntN(3) {
			content[randomKey(r)] = randomValue(r, depth+1)
		}
		return content
	default:
		return awkward[r.IntN(len(awkward))]
	}
}

func randomKey(r *rand.Rand) string {
	if key, ok := awkward[r.IntN(len(awkward))].(string); ok && len(key) < 100 && r.IntN(2) == 0 {
		return key
	}
	return "k" + string(rune('a'+r.IntN(26)))
}

// mutate sets, removes, adds or moves a value somewhere outside the object's identity.
func mutate(r *rand.Rand, o object.Object) object.Object {
	leaves := slices.DeleteFunc(object.Leaves(nil, o), func(leaf object.Leaf) bool {
		return slices.Contains([]string{"apiVersion", "kind", "metadata"}, leaf.Path[0].Key)
	})
	if len(leaves) == 0 {
		return o.With(object.Keys("spec"), randomValue(r, 0))
	}
	path := leaves[r.IntN(len(leaves))].Path
	path = path[:len(path)-r.IntN(len(path))/2]
	value, _ := o.Get(path)
	above := path[:len(path)-1]
	parent, _ := o.Get(above)
	list, inList := parent.([]any)
	switch choice := r.IntN(5); {
	case choice == 0:
		return o.With(path, randomValue(r, 0))
	case choice == 1:
		return o.Without(path)
	case inList:
		return o.With(above, slices.Insert(slices.Clone(list), r.IntN(len(list)+1), randomValue(r, 0)))
	case choice == 2:
		return o.With(above.Key(randomKey(r)), randomValue(r, 0))
	case choice == 3:
		return o.Without(path).With(above.Key(randomKey(r)), value)
	default:
		return o.Without(path).With(object.Keys("moved", randomKey(r)), value)
	}
}

func TestRandomEditsReadBackWithNoReformattingAndLeaveNeighboursAlone(t *testing.T) {
	const above, below = "# above\r\napiVersion: v1\nkind:   A\r\nmetadata: {name: a}\n---\n", "--- # below\r\n" + header
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 0))
		content, index := samples[seed%uint64(len(samples))], 0
		if content[0] != '{' {
			content, index = above+content+below, 1
		}
		file := parse(t, "in", content)
		want := file.Objects[index].Object
		for range 1 + r.IntN(4) {
			want = mutate(r, want)
		}
		got := rewrite(t, file, map[int]yamlfile.Change{index: {Object: want}})
		if !object.Equal(parse(t, "out", got).Objects[index].Object, want) {
			t.Fatalf("seed %d: another object came back:\n%s", seed, got)
		}
		if index == 1 && (!strings.HasPrefix(got, above) || !strings.HasSuffix(got, below)) {
			t.Fatalf("seed %d: another document changed:\n%q", seed, got)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	for i, sample := range samples {
		f.Add([]byte(sample), uint64(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		file, err := yamlfile.Parse("in", data)
		if err != nil || len(file.Objects) == 0 {
			return
		}
		if same, err := file.Rewrite(nil, yamlfile.Hints{}); err != nil || !slices.Equal(same.Data, data) {
			t.Fatalf("no change gave another file: %v", err)
		}
		want := mutate(rand.New(rand.NewPCG(seed, 0)), file.Objects[0].Object)
		result, err := file.Rewrite(map[int]yamlfile.Change{0: {Object: want, After: []object.Object{named("a")}[:seed%2]}}, yamlfile.Hints{})
		if err != nil {
			return
		}
		if !object.Equal(parse(t, "a.yaml", string(result.Data)).Objects[0].Object, want) {
			t.Fatalf("another object came back:\n%s", result.Data)
		}
		if strings.Contains(result.Diff(func(object.Object, any) bool { return true }), "\x00") {
			t.Fatal("the diff has a mark of the mask in it")
		}
	})
}
