package jq

import (
	"context"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

func parse(t testing.TB, text string) any {
	t.Helper()
	root, err := yaml12.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return root.Value()
}

// widget makes an object with the given spec.
func widget(t testing.TB, spec string) object.Object {
	t.Helper()
	return object.Object{
		"apiVersion": "example.com/v1", "kind": "Widget", "spec": parse(t, spec),
		"metadata": map[string]any{"name": "cart", "namespace": "shop", "uid": "u1", "generation": int64(3)},
	}
}

func compile(t testing.TB, text string, use Use) *Program {
	t.Helper()
	program, err := Defs{}.Compile(text, use)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return program
}

// operations builds operations that stand on line 7.
type operations struct{ t testing.TB }

func (o operations) set(path, value string) Operation {
	return Set(7, compile(o.t, path, ForPaths), parse(o.t, value))
}

func (o operations) byDefault(path, value string) Operation {
	return Default(7, compile(o.t, path, ForPaths), parse(o.t, value))
}

func (o operations) remove(path string) Operation { return Remove(7, compile(o.t, path, ForRemoval)) }

func (o operations) jq(text string) Operation { return JQ(7, compile(o.t, text, ForValues)) }

func (o operations) rename(from, to string, overwrite bool) Operation {
	op, err := Rename(7, compile(o.t, from, ForRemoval), compile(o.t, to, ForPaths), overwrite)
	if err != nil {
		o.t.Fatal(err)
	}
	return op
}

func (o operations) spec(change func(spec map[string]any)) Operation {
	return Call(7, "fix", func(_ context.Context, obj map[string]any) error {
		change(object.Object(obj).Map("spec"))
		return nil
	})
}

func condition(t testing.TB, text string) *Condition {
	t.Helper()
	return NewCondition(Site{"where", 4}, compile(t, text, ForValues))
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !fault.OneObject(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal of one object with %q", err, words)
	}
}

// shelf is a Reader over a list, which calls before on each read.
type shelf struct {
	objects []object.Object
	before  func() error
}

func (s shelf) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (object.Object, error) {
	objects, err := s.List(ctx, apiVersion, kind, namespace, "")
	for _, obj := range objects {
		if obj.Name() == name {
			return obj, err
		}
	}
	return nil, err
}

func (s shelf) List(context.Context, string, string, string, string) ([]object.Object, error) {
	if s.before != nil {
		if err := s.before(); err != nil {
			return nil, err
		}
	}
	return s.objects, nil
}
