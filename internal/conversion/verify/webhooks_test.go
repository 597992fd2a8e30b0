package verify_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/fault"
)

const (
	extraField = `extra: {type: string}`
	portField  = `port: {x-kubernetes-int-or-string: true}`
	envField   = `env: {type: array, items: {type: object, properties: {name: {type: string}, value: {type: string}}}}`
	refField   = `ref: {type: object, required: [name], properties: {name: {type: string}, kind: {type: string}}}`
	podField   = `template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}`
	// bigSample is a v2 Widget whose extra is to be filled in.
	bigSample = `{apiVersion: example.com/v2, kind: Widget, metadata: {name: big}, spec: {replicas: 1, extra: "%s"}}`
)

func withExtra(size int) string {
	return strings.Replace(bigSample, "%s", strings.Repeat("x", size), 1)
}

type webhookCase struct {
	name    string
	handler http.Handler
	// v1 and v2 are more fields for the spec.
	v1, v2 string
	sample string
	// want is every error and warning, as "severity code path".
	want []string
}

func (c webhookCase) run(t *testing.T) result {
	t.Helper()
	var opts verify.Options
	if c.sample != "" {
		opts.Samples = []object.Object{parse(t, c.sample)}
	}
	got := offline(t, widgets(t, c.v1, c.v2), c.handler, opts)
	if !slices.Equal(got.grave(), c.want) {
		t.Fatalf("want %q, got %q in %s", c.want, got.grave(), got)
	}
	wantExit := fault.ExitDone
	if len(c.want) > 0 && strings.HasPrefix(c.want[0], "error") {
		wantExit = fault.ExitRefused
	}
	if fault.ExitCode(got.err) != wantExit {
		t.Fatalf("want exit %d, got %s", wantExit, got)
	}
	return got
}

func TestEachLossIsCaughtWithItsCodeAndPath(t *testing.T) {
	t.Parallel()
	typed := func(f widget.Fault) http.Handler { return widget.Handler(widget.Group, f) }
	for _, c := range []webhookCase{
		{name: "drops labels", handler: typed(widget.DropLabels), want: []string{"error label-lost .metadata.labels"}},
		{name: "drops annotations", handler: typed(widget.DropAnnotations), want: []string{"error annotation-lost .metadata.annotations"}},
		{name: "forgets a field", handler: typed(widget.DropNote), want: []string{"error field-lost .spec.note"}},
		{name: "forgets the status", handler: typed(widget.DropStatus), want: []string{"error field-lost .status"}},
		{name: "rounds large integers", handler: typed(widget.RoundQuota), want: []string{"warning precision-lost .spec.quota"}},
		{name: "rounds a real integer", handler: typed(widget.RoundQuota),
			sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {quota: 9007199254740995}}`,
			want:   []string{"error field-lost .spec.quota", "warning precision-lost .spec.quota"}},
		{name: "forgets a boolean on the way down", handler: towards("v1", func(o object.Object) { delete(o.Map("spec"), "paused") }),
			want: []string{"error field-lost .spec.paused"}},
		{name: "keeps only the first condition", want: []string{"error field-lost .status.conditions[]"},
			handler: towards("v2", func(o object.Object) {
				if conditions := o.List("status", "conditions"); len(conditions) > 1 {
					o.Map("status")["conditions"] = conditions[:1]
				}
			})},
		{name: "mixes up two fields", want: []string{"error field-lost .spec.color"},
			handler: towards("v2", func(o object.Object) {
				if colour, has := o.Map("spec")["colour"]; has {
					o.Map("spec")["color"] = colour
				}
			})},
		{name: "copies one boolean into another", v1: `tls: {type: boolean}`, v2: `tls: {type: boolean}`,
			want: []string{"error field-added .spec.tls", "error field-lost .spec.tls"},
			handler: towards("v2", func(o object.Object) {
				if paused, has := o.Map("spec")["paused"]; has {
					o.Map("spec")["tls"] = paused
				} else {
					delete(o.Map("spec"), "tls")
				}
			})},
		{name: "keeps only the integer of an integer or string", v1: portField, v2: portField, want: []string{"error field-lost .spec.port"},
			handler: towards("v2", func(o object.Object) {
				if o.Text("spec", "port") != "" {
					o.Map("spec")["port"] = int64(0)
				}
			})},
		{name: "turns a port's number into a name", v1: portField, v2: portField, want: []string{"error field-lost .spec.port"},
			handler: towards("v2", func(o object.Object) {
				if port, has := o.Map("spec")["port"]; has {
					o.Map("spec")["port"] = fmt.Sprint(port)
				}
			})},
		{name: "cuts an int64 to 32 bits", want: []string{"error field-lost .spec.quota"},
			handler: towards("v2", func(o object.Object) {
				if quota, has := o.Map("spec")["quota"].(int64); has {
					o.Map("spec")["quota"] = int64(int32(quota))
				}
			})},
		{name: "forgets one value of an enum", v1: `mode: {type: string, enum: [A, B, C, D]}`, v2: `mode: {type: string, enum: [A, B, C, D]}`,
			want: []string{"error field-lost .spec.mode"},
			handler: towards("v2", func(o object.Object) {
				if o.Text("spec", "mode") == "D" {
					o.Map("spec")["mode"] = "A"
				}
			})},
		{name: "omits false where the default is true", v1: `live: {type: boolean, default: true}`, v2: `live: {type: boolean, default: true}`,
			want: []string{"error field-lost .spec.live"},
			handler: converting(func(o object.Object, _ string) error {
				if o.Map("spec")["live"] == false {
					delete(o.Map("spec"), "live")
				}
				return nil
			})},
		{name: "omits false", sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {paused: false}}`,
			want: []string{"warning zero-dropped .spec.paused"},
			handler: towards("v2", func(o object.Object) {
				if o.Map("spec")["paused"] == false {
					delete(o.Map("spec"), "paused")
				}
			})},
		{name: "empties free-form settings", handler: towards("v2", func(o object.Object) { clear(o.Map("spec", "config")) }),
			want: []string{"warning free-field-lost .spec.config"}},
		{name: "leaves a field to be pruned", v2: extraField, handler: towards("", nil), want: []string{"error field-pruned .spec.extra"}},
		{name: "renames to a field that the schema lacks", want: []string{"error field-pruned .spec.note"},
			handler: converting(func(o object.Object, version string) error {
				from, to := map[string]string{"v2": "note", "v1": "remark"}[version], map[string]string{"v2": "remark", "v1": "note"}[version]
				if value, has := o.Map("spec")[from]; has {
					o.Map("spec")[to] = value
					delete(o.Map("spec"), from)
				}
				return nil
			})},
		{name: "drops the labels of a template", v1: podField, v2: podField, want: []string{"error field-lost .spec.template.metadata.labels.app"},
			handler: towards("v2", func(o object.Object) { delete(o.Map("spec", "template", "metadata"), "labels") })},
		{name: "has a schema that prunes a template's metadata", handler: towards("", nil),
			v1: `pod: {type: object, properties: {metadata: {type: object}}}`, v2: `pod: {type: object, properties: {metadata: {type: object}}}`,
			sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {pod: {metadata: {labels: {app: x}}}}}`,
			want:   []string{"error metadata-pruned .spec.pod.metadata", "warning metadata-pruned .spec.pod.metadata"}},
		{name: "keeps a number that became a string", v1: `port: {type: integer}`, v2: `port: {type: string}`, handler: towards("", nil),
			want: []string{"error wrong-type .spec.port"}},
		{name: "replaces the annotations with its stash", want: []string{"error annotation-lost .metadata.annotations"},
			handler: towards("v1", func(o object.Object) {
				delete(o.Map("metadata"), "annotations")
				annotate(o, stashKey, "{}")
			})},
		{name: "copies only a part of ObjectMeta",
			want: []string{"warning metadata-restored .metadata.finalizers", "warning metadata-restored .metadata.ownerReferences"},
			handler: towards("v2", func(o object.Object) {
				delete(o.Map("metadata"), "finalizers")
				delete(o.Map("metadata"), "ownerReferences")
			})},
		{name: "stashes close to the limit", v2: extraField, handler: converting(stashing), sample: withExtra(220 << 10),
			want: []string{"warning annotations-near-limit .metadata.annotations"}},
		{name: "stashes over the limit", v2: extraField, handler: converting(stashing), sample: withExtra(300 << 10),
			want: []string{"error annotations-too-large .metadata.annotations"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t)
		})
	}
}

func TestEachFailureIsCaughtWithItsCodeAndPath(t *testing.T) {
	t.Parallel()
	for _, c := range []webhookCase{
		{name: "recovers from a panic with no spec", handler: widget.Handler(widget.Group, widget.CrashOnPartial), want: []string{"error partial-crash .spec"}},
		{name: "panics without a required field", v1: refField, v2: refField, want: []string{"error partial-crash .spec.ref.name"},
			handler: towards("v2", func(o object.Object) {
				if ref := o.Map("spec", "ref"); ref != nil {
					_ = ref["name"].(string)
				}
			})},
		{name: "panics without metadata", handler: towards("v2", func(o object.Object) { o.Map("metadata")["generateName"] = "" }),
			want: []string{"error partial-crash .metadata"}},
		{name: "writes into nil annotations when a list has two items", want: []string{"error webhook-crash .metadata.annotations"},
			handler: towards("v1", func(o object.Object) {
				if len(o.List("spec", "listeners")) > 1 && o.Name() != "" {
					o.Map("metadata", "annotations")[stashKey] = "{}"
				}
			})},
		{name: "refuses an object with no spec", want: []string{"warning partial-refused .spec"},
			handler: converting(func(o object.Object, _ string) error {
				if o.Map("spec") == nil {
					return errors.New("spec is required")
				}
				return nil
			})},
		{name: "refuses a valid sample", sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {note: odd, size: 1}}`,
			want: []string{"error conversion-refused .spec.note"},
			handler: converting(func(o object.Object, _ string) error {
				if o.Text("spec", "note") == "odd" {
					return errors.New("an odd note")
				}
				return nil
			})},
		{name: "refuses everything", handler: converting(func(object.Object, string) error { return errors.New("not implemented") }),
			want: []string{"error nothing-checked", "warning fields-not-exercised"}},
		{name: "does not copy ObjectMeta", handler: towards("v1", func(o object.Object) { clear(o.Map("metadata")) }),
			want: []string{"error identity-changed .metadata.name"}},
		{name: "drops the uid", handler: towards("v2", func(o object.Object) { delete(o.Map("metadata"), "uid") }),
			want: []string{"error identity-changed .metadata.uid"}},
		{name: "adds a label that is not valid", want: []string{"error metadata-invalid .metadata.labels"},
			handler: eachConverted(func(o object.Object) { o.Map("metadata")["labels"] = map[string]any{"app": "not valid!"} })},
		{name: "leaves apiVersion as it was", handler: eachConverted(func(o object.Object) { o["apiVersion"] = "example.com/v1" }),
			want: []string{"error response-version .apiVersion"}},
		{name: "does not echo the uid", handler: answering(func(_, response object.Object) { response["uid"] = "" }), want: []string{"error response-uid"}},
		{name: "leaves out the review's type", handler: answering(func(review, _ object.Object) { delete(review, "kind") }), want: []string{"error response-invalid"}},
		{name: "converts only the first object", want: []string{"error response-count"},
			handler: answering(func(_, response object.Object) { response["convertedObjects"] = response.List("convertedObjects")[:1] })},
		{name: "answers in another order", want: []string{"error response-order"},
			handler: answering(func(_, response object.Object) { slices.Reverse(response.List("convertedObjects")) })},
		{name: "decodes each object over the last", want: []string{"error batch-differs .status"},
			handler: answering(func(_, response object.Object) {
				var status any
				for _, item := range response.List("convertedObjects") {
					o := item.(map[string]any)
					if o["status"] == nil && status != nil {
						o["status"] = status
					}
					status = o["status"]
				}
			})},
		{name: "answers 500", handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "oops", http.StatusInternalServerError) }),
			want: []string{"error webhook-crash"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t)
		})
	}
}

func TestSoundWebhooksHaveNoError(t *testing.T) {
	t.Parallel()
	const class = "example.com/class"
	for _, c := range []webhookCase{
		{name: "controller-runtime", handler: widget.Handler(widget.Group)},
		{name: "pass-through", handler: http.HandlerFunc(passThrough), v1: `replicas: {type: integer}`, v2: `size: {type: integer}`,
			want: []string{"warning metadata-missing .metadata"}},
		{name: "stash annotation", v2: extraField, handler: converting(stashing), sample: withExtra(10)},
		{name: "an annotation that maps to a field", v2: `class: {type: string}`,
			sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, annotations: {` + class + `: gold}}, spec: {size: 1}}`,
			handler: converting(func(o object.Object, version string) error {
				if value := o.Text("metadata", "annotations", class); value != "" && version == "v2" && o.Map("spec") != nil {
					o.Map("spec")["class"] = value
					delete(o.Map("metadata", "annotations"), class)
				} else if value := o.Text("spec", "class"); value != "" {
					annotate(o, class, value)
					delete(o.Map("spec"), "class")
				}
				return nil
			})},
		{name: "sorts a list", handler: towards("v2", func(o object.Object) { slices.Reverse(o.List("spec", "listeners")) })},
		{name: "sorts a list and omits empty strings", v1: envField, v2: envField, want: []string{"warning list-reordered .spec.env"},
			sample: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {env: [{name: b, value: ""}, {name: c, value: ""}, {name: a, value: x}]}}`,
			handler: towards("v2", func(o object.Object) {
				slices.Reverse(o.List("spec", "env"))
				for _, item := range o.List("spec", "env") {
					if fields := item.(map[string]any); fields["value"] == "" {
						delete(fields, "value")
					}
				}
			})},
		{name: "a new default", v1: extraField, v2: `extra: {type: string, default: x}`, handler: towards("", nil)},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			checked := c.run(t).find(t, "checked").Message
			shares := regexp.MustCompile(`(\d+) of (\d+) at v`).FindAllStringSubmatch(checked, -1)
			if len(shares) != 2 || slices.ContainsFunc(shares, func(share []string) bool {
				done, _ := strconv.Atoi(share[1])
				return share[2] != strconv.Itoa(done+1)
			}) {
				t.Errorf("want every field of both versions exercised but the free-form spec.config, got %s", checked)
			}
		})
	}
}
