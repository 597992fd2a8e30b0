package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv/surface"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	root   = "../.."
	public = "github.com/upgrade/upgrade/pkg/"
)

// A public name can never be taken back, so each is added to go.txt on purpose, and none leaves it.
func TestThePublicGoNamesAreThoseListed(t *testing.T) {
	t.Parallel()
	var lines []string
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				lines = append(lines, describeName(pkg.Scope().Lookup(name))...)
			}
		}
	}
	for _, line := range surface.WantKept(t, "go.txt", lines) {
		t.Errorf("if this is to be public for good, add it to go.txt: %s", line)
	}
}

// publicPackages loads the packages below pkg/ from the compiler's export data.
func publicPackages(t *testing.T) []*types.Package {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", public+"...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	var packages []*types.Package
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		open := func(string) (io.ReadCloser, error) { return os.Open(file) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

func qualifier(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), public) }

// describeName returns a line for an exported name, and for a type also one for each exported field and method.
func describeName(o types.Object) []string {
	name := qualifier(o.Pkg()) + "." + o.Name()
	switch o := o.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, describeType(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{name + " var " + describeType(o.Type())}
	case *types.Func:
		return []string{name + " " + describeType(o.Type())}
	}

	head := name + " type "
	if o.(*types.TypeName).IsAlias() {
		head += "= "
	}
	var lines []string
	if fields, ok := o.Type().Underlying().(*types.Struct); ok {
		lines = append(lines, head+"struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" field "+describeType(field.Type()))
			}
		}
	} else {
		lines = append(lines, head+describeType(o.Type().Underlying()))
	}
	ofValue := types.NewMethodSet(o.Type())
	for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if !method.Obj().Exported() {
			continue
		}
		kind := " method "
		if ofValue.Lookup(o.Pkg(), method.Obj().Name()) == nil {
			kind = " pointer method "
		}
		lines = append(lines, name+"."+method.Obj().Name()+kind+describeType(method.Type()))
	}
	return lines
}

// describeType leaves out the names of a function's parameters and results, which no caller depends on.
func describeType(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok || signature.TypeParams() != nil {
		return types.TypeString(t, qualifier)
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var list []*types.Var
		for v := range tuple.Variables() {
			list = append(list, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(list...)
	}
	params, results := unnamed(signature.Params()), unnamed(signature.Results())
	return types.TypeString(types.NewSignatureType(nil, nil, nil, params, results, signature.Variadic()), qualifier)
}

func TestEveryReleasedFieldOfTheReportIsKept(t *testing.T) {
	t.Parallel()
	for _, line := range surface.WantKept(t, "report.txt", describeJSON("report", reflect.TypeFor[report.Report](), "")) {
		t.Log("new:", line)
	}
}

// describeJSON returns a line for a value and one for each below it: the path, the type, and the options of its tag.
func describeJSON(path string, t reflect.Type, options string) []string {
	line := func(kind string) []string { return []string{strings.TrimSpace(path + " " + kind + " " + options)} }
	switch {
	case t == reflect.TypeFor[time.Time]():
		return line("time")
	case t.Kind() == reflect.Pointer:
		return describeJSON(path, t.Elem(), options)
	case t.Kind() == reflect.Slice:
		return append(line("array"), describeJSON(path+"[]", t.Elem(), "")...)
	case t.Kind() == reflect.Map:
		return append(line("object"), describeJSON(path+".*", t.Elem(), "")...)
	case t.Kind() != reflect.Struct:
		return line(t.Kind().String())
	}
	lines := line("object")
	for field := range t.Fields() {
		if field.IsExported() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			lines = append(lines, describeJSON(path+"."+name, field.Type, options)...)
		}
	}
	return lines
}

// A code may be in any file, and reach a finding in any way, so this looks for it among all string literals.
func TestEveryReleasedFindingCodeIsKept(t *testing.T) {
	t.Parallel()
	var literals []string
	collect := func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // The parser has accepted it.
			literals = append(literals, text)
		}
		return true
	}
	visit := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testenv" || entry.Name() == "testdata":
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			ast.Inspect(file, collect)
		}
		return err
	}
	for _, folder := range []string{"internal", "pkg"} {
		if err := filepath.WalkDir(filepath.Join(root, folder), visit); err != nil {
			t.Fatal(err)
		}
	}
	surface.WantKept(t, "codes.txt", literals)
}
