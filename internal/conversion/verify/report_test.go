package verify_test

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestTheExampleHasOnlyWhatShowsTheFault(t *testing.T) {
	t.Parallel()
	got := offline(t, widgets(t, "", ""), towards("v2", func(o object.Object) {
		if o.Map("spec")["paused"] == true {
			delete(o.Map("spec"), "note")
		}
	}), verify.Options{})
	example := object.Object(got.find(t, "field-lost").Example)
	if spec := example.Map("spec"); len(spec) != 2 || spec["paused"] != true || spec["note"] == nil || example["status"] != nil || len(example.Labels()) > 0 {
		t.Errorf("want an example with spec.paused and spec.note alone, got %s", got)
	}
}

func TestObjectsWithOneCauseAreCountedAndTheSmallestIsNamed(t *testing.T) {
	t.Parallel()
	var opts verify.Options
	for name, note := range map[string]string{"a": "a long note", "b": "short", "c": "a longer note"} {
		opts.Samples = append(opts.Samples, parse(t, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: `+name+`}, spec: {note: `+note+`}}`))
	}
	got := offline(t, widgets(t, "", ""), widget.Handler(widget.Group, widget.DropNote), opts)
	if lost := got.find(t, "field-lost"); lost.Count != 3 || lost.Object != "sample Widget b" || len(got.grave()) != 1 || got.findings[1].Severity != report.Info {
		t.Errorf("want one finding for 3 objects that names b, got %s", got)
	}
}

func TestIgnoreAcceptsOnlyItsOwnPath(t *testing.T) {
	t.Parallel()
	handler := widget.Handler(widget.Group, widget.DropNote, widget.DropStatus)
	got := offline(t, widgets(t, "", ""), handler, verify.Options{Ignore: []object.Path{object.Keys("status")}})
	if want := []string{"error field-lost .spec.note"}; !slices.Equal(got.grave(), want) {
		t.Errorf("want %q, got %s", want, got)
	}
}

// picky refuses any colour, and a note that is no duration. It also forgets spec.paused.
func picky(o object.Object, _ string) error {
	if _, err := time.ParseDuration(o.Text("spec", "note")); err != nil && o.Text("spec", "note") != "" {
		return err
	}
	if o.Text("spec", "colour") != "" {
		return errors.New("unknown colour")
	}
	delete(o.Map("spec"), "paused")
	return nil
}

func TestARejectedObjectIsMadeSmallerAndTheRestIsChecked(t *testing.T) {
	t.Parallel()
	got := offline(t, widgets(t, "", ""), converting(picky), verify.Options{})
	if want := []string{"error field-lost .spec.paused"}; !slices.Equal(got.grave(), want) {
		t.Errorf("want %q, got %s", want, got)
	}
	if !strings.Contains(got.find(t, "checked").Message, "11 of 13 at v1 (84%)") || !strings.Contains(got.find(t, "fields-not-exercised").Message, "with .spec.colour.") {
		t.Errorf("want all fields but spec.colour and the free-form spec.config exercised, got %s", got)
	}
}

func TestACrashOnOneFieldDoesNotHideTheLossOfAnother(t *testing.T) {
	t.Parallel()
	got := offline(t, widgets(t, "", ""), towards("v2", func(o object.Object) {
		if o.Map("spec")["quota"] != nil {
			panic("quota")
		}
		delete(o.Map("status"), "phase")
	}), verify.Options{})
	if want := []string{"error field-lost .status.phase", "error webhook-crash .spec.quota"}; !slices.Equal(got.grave(), want) {
		t.Errorf("want %q, got %s", want, got)
	}
}

func TestTheSameSeedGivesTheSameReport(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) []any {
		got := offline(t, widgets(t, "", ""), widget.Handler(widget.Group, widget.DropNote, widget.CrashOnPartial), verify.Options{Seed: seed})
		return []any{got.findings, got.err.Error()}
	}
	if first := run(1); !reflect.DeepEqual(first, run(1)) || reflect.DeepEqual(first, run(2)) {
		t.Error("want a report to depend on its seed, and on nothing else")
	}
}

func TestSchemasAreComparedWhereThereIsNoWebhook(t *testing.T) {
	t.Parallel()
	got := offline(t, widgets(t, "", ""), nil, verify.Options{})
	if want := []string{"error schemas-differ .spec.replicas", "error schemas-differ .spec.size"}; !slices.Equal(got.grave(), want) {
		t.Errorf("want %q, got %s", want, got)
	}
	if got := offline(t, widgets(t, `replicas: {type: integer}`, `size: {type: integer}`), nil, verify.Options{}); got.err != nil || got.grave() != nil {
		t.Errorf("want equal schemas to pass, got %s", got)
	}
}

func TestSamplesThatDoNotFitTheSchemaAreReported(t *testing.T) {
	t.Parallel()
	check := func(text string) result {
		return offline(t, widgets(t, "", ""), widget.Handler(widget.Group), verify.Options{Samples: []object.Object{parse(t, text)}})
	}
	got := check(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: many, sise: 1}}`)
	if want := []string{"warning sample-pruned .spec.sise", "warning sample-rejected"}; !slices.Equal(got.grave(), want) {
		t.Errorf("want %q, got %s", want, got)
	}
	if got := check(`{apiVersion: example.com/v9, kind: Widget, metadata: {name: a}}`); fault.ExitCode(got.err) != fault.ExitUsage {
		t.Errorf("want a sample of an unknown version to be bad input, got %s", got)
	}
}

func TestAnAnswerNearTheTimeoutIsAWarning(t *testing.T) {
	t.Parallel()
	def := widgets(t, "", "")
	var first sync.Once
	hook := webhook.ForHandler(def, towards("v2", func(object.Object) { first.Do(func() { time.Sleep(2100 * time.Millisecond) }) }))
	hook.Timeout = 6 * time.Second
	var findings fault.Findings
	err := verify.Offline(t.Context(), hook, def, verify.Options{}, &findings)
	if got := (result{findings.List(), err}); err != nil || !slices.Equal(got.grave(), []string{"warning webhook-slow"}) {
		t.Errorf("want webhook-slow alone, got %s", got)
	}
}

func TestUnservedSaysWhatStoringWouldLose(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		handler      http.Handler
		ignore       []object.Path
		lost, refuse string
	}{
		"sound":                       {handler: widget.Handler(widget.Group)},
		"labels and a field":          {handler: widget.Handler(widget.Group, widget.DropLabels, widget.DropNote), lost: ".metadata.labels[] and .spec.note"},
		"an ignored field":            {handler: widget.Handler(widget.Group, widget.DropNote), ignore: []object.Path{object.Keys("spec", "note")}},
		"a loss only on the way back": {handler: towards("v1", func(o object.Object) { delete(o.Map("spec"), "note") })},
		"a crash with no annotations": {handler: towards("v2", func(o object.Object) { o.Map("metadata", "annotations")["a"] = "b" }), refuse: "nil map"},
		"too few fields accepted": {refuse: "only 9 of the 13 fields of v1", handler: converting(func(o object.Object, _ string) error {
			if o["status"] != nil {
				return errors.New("no status, please")
			}
			return nil
		})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			def := widgets(t, "", "")
			lost, err := verify.Unserved(t.Context(), webhook.ForHandler(def, c.handler), def, "v1", "v2", compare.Tolerance{Ignore: c.ignore}, nil)
			if c.refuse != "" && (fault.ExitCode(err) != fault.ExitRefused || !strings.Contains(err.Error(), c.refuse)) || c.refuse == "" && err != nil {
				t.Fatalf("want the refusal %q, got %v", c.refuse, err)
			}
			var leaves []object.Leaf
			for _, change := range lost {
				leaves = append(leaves, object.Leaf{Path: change.Shown()})
			}
			if got := compare.Paths(leaves); got != c.lost {
				t.Errorf("want %q lost, got %q", c.lost, got)
			}
		})
	}
}

func TestTheManualExplainsEveryCodeAndNoOther(t *testing.T) {
	t.Parallel()
	file, err := parser.ParseFile(token.NewFileSet(), "codes.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	var declared, explained []string
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil {
			declared = append(declared, strings.Trim(spec.Values[0].(*ast.BasicLit).Value, `"`))
		}
	}
	manual, err := os.ReadFile("../../../docs/conversion.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^- `([a-z-]+)` \\((error|warning|info)").FindAllSubmatch(manual, -1) {
		explained = append(explained, string(row[1]))
	}
	slices.Sort(declared)
	slices.Sort(explained)
	if len(declared) == 0 || !slices.Equal(declared, explained) {
		t.Errorf("the code has %q,\nthe manual has %q", declared, explained)
	}
}
