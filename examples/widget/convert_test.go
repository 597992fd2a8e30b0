package widget_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
)

const full = `{"apiVersion": "example.com/v1", "kind": "Widget",
	"metadata": {"name": "cart", "labels": {"app": "shop"}, "annotations": {"owner": "a"}},
	"spec": {"size": 0, "note": "", "colour": "red", "color": "red", "paused": false, "quota": 9007199254740993,
		"listeners": [{"name": "web", "port": 0}, {"name": "bare"}], "config": {"big": 9223372036854775807, "list": [null]}},
	"status": {"phase": "Ready", "conditions": []}}`

func decode(t *testing.T, text string) object.Object {
	t.Helper()
	o, err := object.Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// convert returns nil if the webhook fails.
func convert(t *testing.T, o object.Object, version string, faults ...widget.Fault) object.Object {
	t.Helper()
	review := object.JSON(map[string]any{"request": map[string]any{"desiredAPIVersion": "example.com/" + version, "objects": []any{o}}})
	answer := httptest.NewRecorder()
	widget.Handler(widget.Group, faults...).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(review)))
	for _, converted := range decode(t, answer.Body.String()).List("response", "convertedObjects") {
		return converted.(map[string]any)
	}
	return nil
}

func TestEachFaultLosesItsOwnFieldAndNoOther(t *testing.T) {
	loses := map[widget.Fault][]string{
		widget.DropLabels:      {".metadata.labels"},
		widget.DropAnnotations: {".metadata.annotations"},
		widget.DropNote:        {".spec.note"},
		widget.DropStatus:      {".status"},
		widget.RoundQuota:      {".spec.quota"},
	}
	for _, fault := range append(widget.Faults(), "none") {
		before := decode(t, full)
		var changed []string
		for _, change := range object.Diff(before, convert(t, convert(t, before, "v2", fault), "v1", fault)) {
			changed = append(changed, change.Path.String())
		}
		if !slices.Equal(changed, loses[fault]) {
			t.Errorf("%s: a round trip changes %v, want %v", fault, changed, loses[fault])
		}
	}
}

func TestAPartialObjectStaysPartial(t *testing.T) {
	partial := decode(t, `{"apiVersion": "example.com/v1", "kind": "Widget", "status": {"phase": "Ready"}}`)
	want := decode(t, `{"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {}, "status": {"phase": "Ready"}}`)
	if got := convert(t, partial, "v2"); !object.Equal(got, want) {
		t.Errorf("got %s", object.JSON(got))
	}
	if got := convert(t, partial, "v2", widget.CrashOnPartial); got != nil {
		t.Errorf("want a failure, got %s", object.JSON(got))
	}
}

func TestTheNewReleaseKeepsV1AsItWas(t *testing.T) {
	if !reflect.DeepEqual(widget.OldCRD().Spec.Versions[0].Schema, widget.NewCRD().Spec.Versions[0].Schema) {
		t.Error("the two manifests have different schemas for v1")
	}
}
