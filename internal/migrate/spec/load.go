package spec

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/jq"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

// Options says what migrations may refer to.
type Options struct {
	// Funcs are the Go functions that "func" can name.
	Funcs map[string]jq.Func
}

// ParseVersion reads a migration's number, with or without leading zeros.
func ParseVersion(text string) (uint64, error) {
	version, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fault.Usagef("%.60q is not a migration's version; give the number that its file's name starts with, such as 0007 or 7", text)
	}
	return version, nil
}

// fileName is what the name of a file says about it.
type fileName struct {
	// version is 0 unless the name is well formed.
	version        uint64
	name           string
	isYAML, isTest bool
}

var (
	yamlSuffix = regexp.MustCompile(`(?i)(\.test)?\.ya?ml$`)
	// numbered allows only what the key of a ConfigMap can hold.
	numbered = regexp.MustCompile(`^([0-9]+)_([-._A-Za-z0-9]+)$`)
)

func parseName(base string) fileName {
	f := fileName{name: base}
	if match := yamlSuffix.FindStringSubmatch(base); match != nil {
		f = fileName{name: strings.TrimSuffix(base, match[0]), isYAML: true, isTest: match[1] != ""}
	}
	if match := numbered.FindStringSubmatch(f.name); match != nil {
		if version, err := ParseVersion(match[1]); err == nil && version > 0 {
			f.version, f.name = version, match[2]
		}
	}
	return f
}

// folder is the root of a file system, and the path to show for it.
type folder struct {
	fsys fs.FS
	dir  string
	// names are those of its files, sorted.
	names []string
}

// openFolder passes over folders and dot names: a ConfigMap volume has each file twice, under "..data" and as a link.
func openFolder(fsys fs.FS, dir string) (folder, error) {
	f := folder{fsys: fsys, dir: dir}
	entries, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return f, fault.Usagef("%s: cannot read the folder of migrations: %w; check --dir", cmp.Or(dir, "."), withoutPath(err))
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") || e.IsDir() {
			continue
		}
		// A broken link stays in, so that reading it fails.
		if info, err := fs.Stat(fsys, e.Name()); err != nil || !info.IsDir() {
			f.names = append(f.names, e.Name())
		}
	}
	return f, nil
}

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

func (f folder) show(name string) string { return filepath.Join(f.dir, name) }

func (f folder) read(name string) ([]byte, error) {
	// Opening a named pipe would block.
	if info, err := fs.Stat(f.fsys, name); err == nil && !info.Mode().IsRegular() {
		return nil, errorAt(f.show(name), 1, "this is not a regular file")
	}
	return readFile(f.show(name), func() (io.ReadCloser, error) { return f.fsys.Open(name) })
}

func readFile(shown string, open func() (io.ReadCloser, error)) ([]byte, error) {
	var data []byte
	file, err := open()
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, yaml12.MaxSize+1))
	}
	if err != nil {
		return nil, errorAt(shown, 1, "cannot read the file: %v", withoutPath(err))
	}
	if len(data) > yaml12.MaxSize {
		return nil, errorAt(shown, 1, "the file is larger than the limit of %d MiB; split it", yaml12.MaxSize>>20)
	}
	return data, nil
}

// Load reads the migrations at the root of fsys. dir is the path to show for that root.
// A file that may have been meant as a migration is an error, never passed over.
func Load(fsys fs.FS, dir string, opts Options) (Set, error) {
	f, err := openFolder(fsys, dir)
	if err != nil {
		return nil, err
	}
	var set Set
	var errs []error
	files := map[uint64]string{}
	fixtures := f.fixtures()
	for _, base := range f.names {
		name := parseName(base)
		if !name.isYAML || name.isTest || name.version == 0 {
			continue
		}
		m := &Migration{Version: name.version, Name: name.name, File: f.show(base)}
		if m.Source, err = f.read(base); err != nil {
			errs = append(errs, err)
			continue
		}
		faults := m.parse(opts)
		if len(faults) > 0 && fixtures(base) && (m.parsed == nil || m.parsed.root.Get("steps") == nil) {
			continue
		}
		if other, taken := files[m.Version]; taken {
			faults = append(faults, errorAt(m.File, 1, "version %d is also that of %s; give one of them a new number", m.Version, other))
		}
		files[m.Version] = base
		set, errs = append(set, m), append(errs, faults...)
	}
	for _, base := range f.names {
		if misnamed(base, files) && !fixtures(base) {
			errs = append(errs, errorAt(f.show(base), 1, "a migration is named like 0007_replicas.yaml: a number from 1, an underscore, "+
				"a name of letters, digits, dashes, dots and underscores, and .yaml. Rename this file, or move it out of the folder"))
		}
	}
	if len(errs) > 0 {
		return nil, together(errs)
	}
	slices.SortFunc(set, func(a, b *Migration) int { return cmp.Compare(a.Version, b.Version) })
	return set, nil
}

// misnamed reports whether a file that was not loaded may have been meant to be.
func misnamed(base string, loaded map[uint64]string) bool {
	name := parseName(base)
	if name.isYAML {
		return !name.isTest && name.version == 0 && !strings.EqualFold(name.name, "kustomization")
	}
	// 0007_replicas.ymal is a slip. An editor's copy beside its migration is none, nor are notes and code.
	number, _, _ := strings.Cut(base, "_")
	version, err := ParseVersion(number)
	_, hasMigration := loaded[version]
	return err == nil && !hasMigration && !slices.Contains([]string{".md", ".go"}, strings.ToLower(path.Ext(base)))
}

// LoadFiles reads migration files in the order given. Their names need no number, and "-" is stdin.
func LoadFiles(paths []string, stdin io.Reader, opts Options) (Set, error) {
	var set Set
	var errs []error
	for _, file := range paths {
		name := parseName(filepath.Base(file))
		m := &Migration{Version: name.version, Name: name.name, File: file}
		open := func() (io.ReadCloser, error) { return os.Open(file) }
		if file == "-" {
			m.Name, m.File = "stdin", "stdin"
			open = func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }
		}
		var err error
		if name.isTest {
			errs = append(errs, errorAt(file, 1, "this is a file of test cases, which only `upgrade test` runs; leave it out"))
		} else if m.Source, err = readFile(m.File, open); err != nil {
			errs = append(errs, err)
		} else {
			set, errs = append(set, m), append(errs, m.parse(opts)...)
		}
	}
	if len(errs) > 0 {
		return nil, together(errs)
	}
	return set, nil
}
