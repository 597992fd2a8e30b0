package spec

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

// Case is one test of a migration.
type Case struct {
	// Migration is as it is in the set. It binds to Params.
	Migration *Migration
	// File is the test file's path to show, and Position is "file:line".
	File, Position, Name string
	Params               map[string]string
	// Want is not set where nothing should change, or where the case should be refused.
	Given, Want Objects
	// Refused is text that the refusal must hold, or "".
	Refused string
}

// Objects are written in a case, or in a file of manifests.
type Objects struct {
	Set bool
	// File is a clean path in the file system that LoadCases was given. It is "" for Inline.
	File   string
	Inline []object.Object
}

// LoadCases reads the test files at the root of fsys, in the order of their migrations.
func LoadCases(fsys fs.FS, dir string, set Set) ([]Case, error) {
	f, err := openFolder(fsys, dir)
	if err != nil {
		return nil, err
	}
	var cases []Case
	var errs []error
	for _, base := range f.names {
		name := parseName(base)
		if !name.isTest {
			continue
		}
		i := slices.IndexFunc(set, func(m *Migration) bool { return m.Version == name.version && m.Name == name.name })
		if i < 0 {
			errs = append(errs, errorAt(f.show(base), 1,
				"no migration has this test file's number and name; the tests of 0007_replicas.yaml are in 0007_replicas.test.yaml"))
			continue
		}
		found, faults := f.cases(base, set[i])
		cases, errs = append(cases, found...), append(errs, faults...)
	}
	if len(errs) > 0 {
		return nil, together(errs)
	}
	slices.SortStableFunc(cases, func(a, b Case) int { return cmp.Compare(a.Migration.Version, b.Migration.Version) })
	return cases, nil
}

func (f folder) parse(base string) (string, *node, error) {
	data, err := f.read(base)
	if err != nil {
		return "", nil, err
	}
	return parseFile(f.show(base), data)
}

func (f folder) cases(base string, m *Migration) ([]Case, []error) {
	_, root, err := f.parse(base)
	if err != nil {
		return nil, []error{err}
	}
	d := &decoder{file: f.show(base)}
	top := d.record(entry{Key: "a test file", Line: root.Line, Value: root}, testKeys)
	var cases []Case
	for _, e := range d.nonEmptyList(top.required("cases"), "a case") {
		d.nextSection()
		r := d.record(e, caseKeys)
		c := Case{Migration: m, File: d.file, Position: d.position(e.Line), Name: d.literal(r.required("name"))}
		c.Params = d.caseParams(r.optional("params"), m)
		c.Given, c.Want = f.objects(d, r.required("given")), f.objects(d, r.optional("want"))
		refused := r.optional("refused")
		if c.Refused = d.literal(refused); refused.Value != nil && c.Refused == "" {
			d.failf(refused.Line, "refused is empty; give some words of the refusal that you expect")
		} else if refused.Value != nil && c.Want.Set {
			d.failf(refused.Line, "a case has want or refused, not both")
		}
		cases = append(cases, c)
	}
	return cases, d.errs
}

func (d *decoder) caseParams(e entry, m *Migration) map[string]string {
	params := map[string]string{}
	declared := slices.Sorted(maps.Keys(m.Declared))
	for _, field := range d.mapping(e) {
		if !d.failed && !slices.Contains(declared, field.Key) {
			d.failf(field.Line, "the migration does not declare the param %.60q; %s", field.Key, suggest(field.Key, "params", declared))
		}
		params[field.Key] = d.literal(field)
	}
	for _, name := range declared {
		if _, ok := params[name]; !ok && m.Declared[name] == nil {
			d.failf(e.Line, "the param %s is required; give it in the case, as params: {%[1]s: VALUE}", name)
		}
	}
	return params
}

func (f folder) objects(d *decoder, e entry) Objects {
	if e.Value == nil {
		return Objects{}
	}
	if e.Value.Kind == yaml12.Scalar {
		file := path.Clean(d.literal(e))
		if !fs.ValidPath(file) || file == "." {
			d.failf(e.Line, "%s must name a file in or below the folder of migrations, or be a list of objects", e.Key)
		} else if _, err := fs.Stat(f.fsys, file); err != nil {
			d.failf(e.Line, "%s: cannot read %s: %v", e.Key, f.show(file), withoutPath(err))
		}
		return Objects{Set: true, File: file}
	}
	objects := Objects{Set: true}
	for _, item := range d.list(e, "an object") {
		content, _ := item.Value.Value().(map[string]any)
		obj := object.Object(content)
		if obj.APIVersion() == "" || obj.Kind() == "" || obj.Name() == "" {
			d.failf(item.Line, "each object in %s needs apiVersion, kind and metadata.name, as strings", e.Key)
		}
		objects.Inline = append(objects.Inline, obj)
	}
	return objects
}

// fixtures returns a test of whether some case names a file in given or want. The test files are read only
// if it is called, and one that does not parse is searched as text: it must not stop a run.
func (f folder) fixtures() func(base string) bool {
	named := sync.OnceValue(func() map[string]bool {
		named := map[string]bool{}
		for _, base := range f.names {
			if !parseName(base).isTest {
				continue
			}
			content, root, _ := f.parse(base)
			cases := root.Get("cases")
			if cases == nil || cases.Kind != yaml12.List {
				for _, match := range fixtureName.FindAllStringSubmatch(content, -1) {
					named[path.Clean(match[1])] = true
				}
				continue
			}
			for _, c := range cases.Items {
				for _, file := range []*node{c.Get("given"), c.Get("want")} {
					if file != nil {
						named[path.Clean(file.Text)] = true
					}
				}
			}
		}
		return named
	})
	return func(base string) bool { return named()[base] }
}

var fixtureName = regexp.MustCompile(`(?:given|want)["']?:\s*["']?([^\s,{}"']+)`)
