package generate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
)

func define(t *testing.T, root string) *crd.Definition {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(`{spec: {group: example.com, names: {kind: Thing}, versions: [{name: v1, schema: {openAPIV3Schema: ` + root + `}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	def, err := crd.Parse(data)
	if err != nil || def.Schema("v1") == nil {
		t.Fatalf("not a structural schema: %v", err)
	}
	return def
}

func withField(schema string) string {
	return `{type: object, properties: {spec: {type: object, properties: {field: ` + schema + `}}}}`
}

// wantAllFields checks with the API server's own validation that the objects, and the parts that Keep makes, are allowed.
func wantAllFields(t *testing.T, def *crd.Definition, seed uint64) (size int) {
	t.Helper()
	g, schema := generate.New(def, "v1", seed), def.Schema("v1")
	seen := map[string]bool{}
	for _, obj := range g.Objects() {
		g.Mark(seen, obj)
		size += len(object.JSON(obj))
		places := generate.Places(obj)
		for _, part := range []object.Object{obj, g.Keep(obj, nil), g.Keep(obj, places[len(places)/2:]), g.Edges()} {
			if errs := schema.Validate(t.Context(), schema.Default(part)); len(errs) > 0 || !object.Equal(schema.Prune(part), part) {
				t.Fatalf("seed %d: the schema does not keep %.2000s: %v", seed, object.JSON(part), errs)
			}
		}
	}
	if missed := g.Coverage(seen).Missed; len(missed) > 0 {
		t.Fatalf("seed %d: no object has %q", seed, missed)
	}
	return size
}

func TestEveryFieldGetsAValueThatItsSchemaAllows(t *testing.T) {
	const text = `{type: string}`
	for _, schema := range []string{
		`{type: string, enum: ["", a, b]}`,
		`{type: string, minLength: 40, maxLength: 40}`,
		`{type: string, maxLength: 1}`,
		`{type: string, pattern: '^[A-Z]{2}-\d{3,5}(/[a-f0-9]+)?$'}`,
		`{type: string, pattern: '^sha256:[a-f0-9]{64}$'}`,
		`{type: string, pattern: '^[A-Z]+$', minLength: 30}`,
		`{type: string, format: date-time}`, `{type: string, format: date}`, `{type: string, format: byte}`, `{type: string, format: uuid}`,
		`{type: string, format: ipv6}`, `{type: string, format: cidr}`, `{type: string, format: email}`, `{type: string, format: duration}`,
		`{type: string, anyOf: [{format: ipv4}, {format: ipv6}]}`,
		`{type: string, x-kubernetes-validations: [{rule: "duration(self) >= duration('1s')"}]}`,
		`{type: string, x-kubernetes-validations: [{rule: "self in ['x', 'z']"}]}`,
		`{type: integer, minimum: 1024, maximum: 1025, exclusiveMinimum: true}`,
		`{type: integer, maximum: -5}`, `{type: integer, multipleOf: 512, minimum: 100000}`, `{type: integer, format: int64, default: 5}`,
		`{type: number, minimum: 0, maximum: 1, exclusiveMinimum: true, exclusiveMaximum: true}`,
		`{x-kubernetes-int-or-string: true}`, `{x-kubernetes-int-or-string: true, pattern: '^\d+(Mi|Gi)$'}`,
		`{x-kubernetes-preserve-unknown-fields: true}`,
		`{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}`,
		`{type: object, minProperties: 3, additionalProperties: {type: array, items: ` + text + `}}`,
		`{type: array, minItems: 3, x-kubernetes-list-type: set, items: {type: string, enum: [a, b, c]}}`,
		`{type: array, maxItems: 1, items: ` + text + `}`,
		`{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: boolean}}}}`,
		`{type: array, x-kubernetes-validations: [{rule: "self.all(x, x.effect in ['Stop'])"}], items: {type: object, properties: {effect: ` + text + `}}}`,
		`{type: object, maxProperties: 1, properties: {a: ` + text + `, b: ` + text + `, c: ` + text + `}}`,
		`{type: object, oneOf: [{required: [a]}, {required: [b]}], properties: {a: ` + text + `, b: ` + text + `, c: ` + text + `}}`,
		`{type: object, properties: {a: ` + text + `, b: ` + text + `, c: ` + text + `},
		  x-kubernetes-validations: [{rule: "has(self.a) == has(self.b)"}, {rule: "has(self.a) != has(self.c)"}]}`,
		`{type: object, required: [type], properties: {type: {type: string, enum: [Git, S3]}, git: ` + text + `, s3: ` + text + `},
		  x-kubernetes-validations: [{rule: "has(self.git) == (self.type == 'Git')"}, {rule: "has(self.s3) == (self.type == 'S3')"}]}`,
		`{type: object, properties: {min: {type: integer}, max: {type: integer}}, required: [min, max], x-kubernetes-validations: [{rule: "self.min < self.max"}]}`,
	} {
		def := define(t, withField(schema))
		t.Run(fmt.Sprintf("%.60s", schema), func(t *testing.T) {
			for seed := range uint64(8) {
				wantAllFields(t, def, seed)
			}
		})
	}
}

func TestValuesAreNotZeroAndListsHaveTwoItems(t *testing.T) {
	def := define(t, withField(`{type: array, items: {type: object, properties: {
		s: {type: string}, e: {type: string, enum: ["", a]}, i: {type: integer, minimum: 0, maximum: 1}, b: {type: boolean}, f: {type: number}}}}`))
	for seed := range uint64(20) {
		obj := generate.New(def, "v1", seed).Objects()[0]
		leaves := object.Leaves(nil, obj.Map("spec"))
		if len(leaves) != 10 || slices.ContainsFunc(leaves, func(leaf object.Leaf) bool {
			return leaf.Value == "" || leaf.Value == false || object.Equal(leaf.Value, int64(0))
		}) {
			t.Fatalf("seed %d: got %s", seed, object.JSON(obj))
		}
	}
}

func TestASingletonGetsTheNameThatItsRuleWants(t *testing.T) {
	def := define(t, `{type: object, x-kubernetes-validations: [{rule: "self.metadata.name == 'cluster'"}], properties: {spec: {type: string}}}`)
	if objs := generate.New(def, "v1", 0).Objects(); len(objs) == 0 || objs[0].Name() != "cluster" {
		t.Errorf("got %s", object.JSON(objs))
	}
}

func TestAFieldThatNothingSatisfiesIsLeftOut(t *testing.T) {
	def := define(t, withField(`{type: string, x-kubernetes-validations: [{rule: "size(self) < 0"}]}`))
	if objs := generate.New(def, "v1", 0).Objects(); len(objs) != 1 || string(object.JSON(objs[0]["spec"])) != "{}" {
		t.Errorf("got %s", object.JSON(objs))
	}
}

func TestObjectsOfALargeSchemaStaySmallEnoughToSend(t *testing.T) {
	schema := `{type: string, maxLength: 63, pattern: '^[a-z0-9]+$'}`
	for range 5 {
		var fields []string
		for i := range 4 {
			fields = append(fields, fmt.Sprintf("field%d: %s", i, schema))
		}
		schema = `{type: array, items: {type: object, description: ` + strings.Repeat("words ", 80) + `, properties: {` + strings.Join(fields, ", ") + `}}}`
	}
	def := define(t, withField(schema))
	if size := wantAllFields(t, def, 0); len(schema) < 200<<10 || size > len(schema) {
		t.Errorf("a schema of %d bytes gave objects of %d", len(schema), size)
	}
}
