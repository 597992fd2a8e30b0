package spec

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/upgrade/upgrade/internal/api/object"
)

const (
	migrationSchema = "../../../schema/migration.schema.json"
	testSchema      = "../../../schema/test.schema.json"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func compileSchema(t *testing.T, path string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(path)
	must(t, err)
	return schema
}

func valueOf(t *testing.T, content string) any {
	t.Helper()
	_, root, err := parseFile("example", []byte(content))
	must(t, err)
	return root.Value()
}

func TestTheSchemasAndTheManualHaveTheLoadersWords(t *testing.T) {
	manual := readText(t, "../../../docs/migrations.md")
	for file, places := range map[string]map[string][]string{
		migrationSchema: {
			".properties": migrationKeys, ".properties.phase.enum": phases,
			".definitions.step.properties": stepKeys, ".definitions.step.properties.wait.oneOf[0].enum": waits,
			".definitions.accepted.properties": acceptKeys,
			".definitions.match.properties":    matchKeys, ".definitions.operation.properties": operationKeys,
			".definitions.assignment.properties": assignKeys, ".definitions.rename.properties": renameKeys,
			".definitions.kind.properties": kindKeys, ".definitions.create.properties": createKeys,
			".definitions.delete.properties": deleteKeys, ".definitions.delete.properties.propagation.enum": propagations,
			".definitions.move.properties": moveKeys, ".definitions.recreate.properties": recreateKeys,
			".definitions.until.properties": waitKeys, ".definitions.assert.properties": assertKeys,
			".definitions.storage.properties": storageKeys, ".definitions.storage.properties.via.enum": Vias,
		},
		testSchema: {".properties": testKeys, ".definitions.case.properties": caseKeys},
	} {
		schema, err := object.Decode([]byte(readText(t, file)))
		must(t, err)
		for place, words := range places {
			path, err := object.ParsePath(place)
			must(t, err)
			found, _ := schema.Get(path)
			if keys, ok := found.(map[string]any); ok {
				found, words = slices.Sorted(maps.Keys(keys)), slices.Sorted(slices.Values(words))
			}
			if got, want := object.JSON(found), object.JSON(words); string(got) != string(want) {
				t.Errorf("%s has %s at %s, and the loader %s", file, got, place, want)
			}
			for _, word := range words {
				if !strings.Contains(manual, "`"+word+"`") {
					t.Errorf("the manual lacks `%s`", word)
				}
			}
		}
	}
}

// mutants yields the document with each value in turn removed or given another type, and each map given
// a stray key or one of the keys that go only with some verbs.
func mutants(document object.Object, path object.Path, yield func(object.Path, object.Object)) {
	value, _ := document.Get(path)
	if len(path) > 0 {
		yield(path, document.Without(path))
		for _, other := range []any{nil, true, int64(101), []any{}, map[string]any{}} {
			yield(path, document.With(path, other))
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for key, added := range map[string]any{"stray": "x", "unverified": true, "ignore": []any{}, "retryDenied": int64(1), "wait": "ready"} {
			yield(path.Key(key), document.With(path.Key(key), added))
		}
		for key := range value {
			mutants(document, path.Key(key), yield)
		}
	case []any:
		for i := range value {
			mutants(document, path.Index(i), yield)
		}
	}
}

func TestTheSchemasAndTheLoaderAgreeOnEveryMutant(t *testing.T) {
	set := Set{load(t, minimal+"params: {release: a}")}
	for _, c := range []struct {
		schema, content string
		load            func(content string) error
	}{
		{migrationSchema, everyKey, func(content string) error {
			_, err := Load(files("1_a.yaml", content), "", withFix)
			return err
		}},
		{testSchema, everyCaseKey, func(content string) error {
			_, err := LoadCases(files("1_a.test.yaml", content, "data/in.yaml", ""), "", set)
			return err
		}},
	} {
		schema := compileSchema(t, c.schema)
		document, _ := valueOf(t, c.content).(map[string]any)
		must(t, schema.Validate(document))
		mutants(document, nil, func(path object.Path, mutant object.Object) {
			loadErr, schemaErr := c.load(string(object.JSON(mutant))), schema.Validate(map[string]any(mutant))
			// Which params are declared is more than a schema can know.
			if (loadErr == nil) != (schemaErr == nil) && (loadErr == nil || !strings.Contains(loadErr.Error(), "declare")) {
				value, _ := mutant.Get(path)
				t.Errorf("with %v at %s, the loader says %v, and the schema %v", value, path, loadErr, schemaErr)
			}
		})
	}
}

func TestEveryExampleLoadsAndFitsTheSchemas(t *testing.T) {
	migrations, tests := compileSchema(t, migrationSchema), compileSchema(t, testSchema)
	dirs, err := filepath.Glob("../../../examples/cases/*/[0-9]*.test.yaml")
	must(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readText(t, "../../../docs/migrations.md"), -1)
	if len(dirs) == 0 || len(blocks) == 0 {
		t.Fatal("the examples have moved")
	}
	for i := range dirs {
		dirs[i] = filepath.Dir(dirs[i])
	}
	for _, dir := range append(dirs, "../../../migrations") {
		set, err := Load(os.DirFS(dir), dir, Options{})
		must(t, err)
		cases, err := LoadCases(os.DirFS(dir), dir, set)
		must(t, err)
		for _, m := range set {
			must(t, migrations.Validate(valueOf(t, string(m.Source))))
		}
		for _, c := range cases {
			must(t, tests.Validate(valueOf(t, readText(t, c.File))))
		}
	}
	for _, block := range blocks {
		if strings.HasPrefix(block[1], "cases:") {
			must(t, tests.Validate(valueOf(t, block[1])))
		} else {
			must(t, migrations.Validate(valueOf(t, string(load(t, block[1]).Source))))
		}
	}
}
