package conversion_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/pkg/conversion"
)

const crds = "../../examples/widget/crds"

func TestASoundWebhookPassesWithTheCRDsOfAFolder(t *testing.T) {
	findings, err := conversion.CheckFile(t.Context(), crds, widget.Handler(widget.Group), conversion.Options{})
	var got []string
	for _, finding := range findings {
		got = append(got, fmt.Sprint(finding.Severity, " ", finding.Code))
	}
	// Each version has the free-form spec.config.
	if err != nil || !slices.Equal(got, []string{"info checked", "info fields-not-exercised", "info fields-not-exercised"}) {
		t.Errorf("got %v, %v", findings, err)
	}
}

func TestTheErrorListsEachFaultWithItsExample(t *testing.T) {
	definition := widget.NewCRD()
	definition.Spec.Conversion = nil // as controller-gen writes it
	sample := filepath.Join(t.TempDir(), "cart.yaml")
	if err := os.WriteFile(sample, []byte(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: cart}, spec: {note: hello}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	handler := widget.Handler(widget.Group, widget.DropLabels, widget.DropNote)
	_, err := conversion.Check(t.Context(), object.JSON(definition), handler, conversion.Options{Samples: []string{sample}})
	for _, want := range []string{"2 faults", "label-lost: generated Widget", "field-lost: sample Widget cart", `example: {"apiVersion":"example.com/v1"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in %v", want, err)
		}
	}
}

func TestACRDThatDeclaresNoWebhookMayBeUnknownToTheHandlerOnlyIfItsSchemasAgree(t *testing.T) {
	definition, handler := widget.NewCRD(), widget.Handler("other.example.com")
	definition.Spec.Conversion = nil
	if _, err := conversion.Check(t.Context(), object.JSON(definition), handler, conversion.Options{}); err == nil {
		t.Error("want an error for schemas that differ")
	}
	definition.Spec.Versions[1].Schema = definition.Spec.Versions[0].Schema
	if _, err := conversion.Check(t.Context(), object.JSON(definition), handler, conversion.Options{}); err != nil {
		t.Error(err)
	}
}

func TestACheckThatCannotRunIsAnError(t *testing.T) {
	sound := widget.Handler(widget.Group)
	for want, c := range map[string]struct {
		path    string
		handler http.Handler
		opts    conversion.Options
	}{
		"absent.yaml":            {"absent.yaml", sound, conversion.Options{}},
		"two or more versions":   {crds + "/old.yaml", sound, conversion.Options{}},
		"not a plain path":       {crds, sound, conversion.Options{Ignore: []string{"spec"}}},
		"no sample is of a kind": {crds, sound, conversion.Options{Samples: []string{crds}}},
		"HTTP 404":               {crds, http.NotFoundHandler(), conversion.Options{}},
		"nothing-checked":        {crds, widget.Handler("other.example.com"), conversion.Options{}},
		"schemas-differ":         {crds, nil, conversion.Options{}},
	} {
		if _, err := conversion.CheckFile(t.Context(), c.path, c.handler, c.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in %v", want, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := conversion.CheckFile(ctx, crds, sound, conversion.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("want the context's error, got %v", err)
	}
}

func TestThePackageBringsInNeitherTestingNorControllerRuntime(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	if slices.Contains(strings.Fields(string(deps)), "testing") || strings.Contains(string(deps), "controller-runtime") {
		t.Error("a user's program would link one of them")
	}
}
