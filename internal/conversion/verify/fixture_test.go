package verify_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestMain(m *testing.M) {
	utilruntime.PanicHandlers = nil // controller-runtime would log the stack of each panic that these tests cause.
	m.Run()
}

// widgets returns the Widget CRD with more fields in the spec of v1 and of v2, each given as YAML.
func widgets(t *testing.T, v1, v2 string) *crd.Definition {
	t.Helper()
	definition := widget.NewCRD()
	for version, text := range map[string]string{"v1": v1, "v2": v2} {
		var fields map[string]apiextensionsv1.JSONSchemaProps
		if err := yaml.UnmarshalStrict([]byte(text), &fields); err != nil {
			t.Fatal(err)
		}
		for name, schema := range fields {
			testenv.SpecFields(definition, version)[name] = schema
		}
	}
	return crd.New(definition)
}

func parse(t *testing.T, text string) object.Object {
	t.Helper()
	objs, err := testenv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return objs[0]
}

// converting is the sound conversion, and then change.
func converting(change func(o object.Object, version string) error) http.Handler {
	return testenv.Converter(func(o object.Object, version string) error {
		if err := testenv.ConvertWidget(o, version); err != nil {
			return err
		}
		return change(o, version)
	})
}

// towards is the sound conversion, with a change on the way to one version.
func towards(version string, change func(o object.Object)) http.Handler {
	return converting(func(o object.Object, to string) error {
		if to == version {
			change(o)
		}
		return nil
	})
}

// answering is the sound conversion, with a change to each ConversionReview that it answers.
func answering(change func(review, response object.Object)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		testenv.Converter(testenv.ConvertWidget).ServeHTTP(answer, r)
		review, _ := object.Decode(answer.Body.Bytes())
		change(review, review.Map("response"))
		_, _ = w.Write(object.JSON(review))
	})
}

func eachConverted(change func(o object.Object)) http.Handler {
	return answering(func(_, response object.Object) {
		for _, item := range response.List("convertedObjects") {
			change(item.(map[string]any))
		}
	})
}

// passThrough changes apiVersion and nothing else, not even absent metadata.
func passThrough(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	_, _ = body.ReadFrom(r.Body)
	review, _ := object.Decode(body.Bytes())
	request := review.Map("request")
	for _, item := range request.List("objects") {
		item.(map[string]any)["apiVersion"] = request["desiredAPIVersion"]
	}
	review["response"] = map[string]any{"uid": request["uid"], "convertedObjects": request["objects"], "result": map[string]any{"status": "Success"}}
	_, _ = w.Write(object.JSON(review))
}

const stashKey = "example.com/stash"

func annotate(o object.Object, key, value string) {
	if o.Map("metadata") == nil {
		o["metadata"] = map[string]any{}
	}
	if o.Map("metadata", "annotations") == nil {
		o.Map("metadata")["annotations"] = map[string]any{}
	}
	o.Map("metadata", "annotations")[key] = value
}

// stashing keeps spec.extra, which only v2 has, in an annotation at v1.
func stashing(o object.Object, version string) error {
	if extra, has := o.Map("spec")["extra"]; has && version == "v1" {
		annotate(o, stashKey, string(object.JSON(extra)))
		delete(o.Map("spec"), "extra")
	}
	if text := o.Text("metadata", "annotations", stashKey); text != "" && version == "v2" && o.Map("spec") != nil {
		var extra any
		if err := json.Unmarshal([]byte(text), &extra); err != nil {
			return err
		}
		o.Map("spec")["extra"] = extra
		delete(o.Map("metadata", "annotations"), stashKey)
	}
	return nil
}

type result struct {
	findings []report.Finding
	err      error
}

func offline(t *testing.T, def *crd.Definition, handler http.Handler, opts verify.Options) result {
	t.Helper()
	var hook *webhook.Client
	if handler != nil {
		hook = webhook.ForHandler(def, handler)
	}
	var findings fault.Findings
	err := verify.Offline(t.Context(), hook, def, opts, &findings)
	return result{findings.List(), err}
}

func (r result) String() string {
	var text strings.Builder
	for _, f := range r.findings {
		fmt.Fprintf(&text, "\n%s %s %s: %s: %s %s", f.Severity, f.Code, f.Path, f.Object, f.Message, object.JSON(f.Example))
		for _, line := range f.Paths {
			fmt.Fprintf(&text, "\n    %+v", line)
		}
	}
	return fmt.Sprintf("%s\nerror: %v", &text, r.err)
}

// grave lists the errors and warnings as "severity code path", sorted and without repeats.
func (r result) grave() []string {
	var lines []string
	for _, f := range r.findings {
		for _, line := range append([]report.PathChange{{Path: f.Path}}, f.Paths...) {
			if f.Severity != report.Info {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Code, " ", line.Path)))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func (r result) find(t *testing.T, code string) report.Finding {
	t.Helper()
	i := slices.IndexFunc(r.findings, func(f report.Finding) bool { return f.Code == code })
	if i < 0 {
		t.Fatalf("want a finding %s, got %s", code, r)
	}
	return r.findings[i]
}
