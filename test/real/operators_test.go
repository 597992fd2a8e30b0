// Package real tests the product on the conversions of other projects. Their code, CRDs and samples come from
// their Go modules, at the versions in go.mod.
package real

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	monitoringv1alpha1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1alpha1"
	monitoringv1beta1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1beta1"
	_ "github.com/prometheus-operator/prometheus-operator/pkg/namespacelabeler" // keeps the module that has the CRD in go.mod
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	metallbv1beta1 "go.universe.tf/metallb/api/v1beta1"
	metallbv1beta2 "go.universe.tf/metallb/api/v1beta2"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"knative.dev/pkg/apis"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) {
	utilruntime.PanicHandlers = nil // controller-runtime would log the stack of each panic.
	kit.Main(m)
}

// operator is one CRD of another project, on its way from one version to the next.
type operator struct {
	kind, old, next string
	// crd and samples are paths in the module.
	module, crd, samples string
	handler              http.Handler
	// accepted is a path at which the webhook makes a harmless change, and converted its place at the next version.
	accepted, converted string
	// worst has the code and the first path of the findings that must head the report.
	worst []string
}

var operators = []operator{
	{kind: "BGPPeer", old: "v1beta1", next: "v1beta2", module: "go.universe.tf/metallb",
		crd: "config/crd/bases/metallb.io_bgppeers.yaml", samples: "configsamples",
		handler:  hubAndSpoke(metallbv1beta1.AddToScheme, metallbv1beta2.AddToScheme),
		accepted: ".spec.ebgpMultiHop", converted: ".spec.ebgpMultiHop"},
	{kind: "AlertmanagerConfig", old: "v1alpha1", next: "v1beta1", module: "github.com/prometheus-operator/prometheus-operator",
		crd: "example/prometheus-operator-crd-full/monitoring.coreos.com_alertmanagerconfigs.yaml", samples: "example/user-guides/alerting",
		handler:  hubAndSpoke(monitoringv1alpha1.AddToScheme, monitoringv1beta1.AddToScheme),
		accepted: ".spec.route.continue", converted: ".spec.route.continue",
		worst: []string{"webhook-crash .spec.receivers[].emailConfigs[].threading", "field-lost .spec.receivers[].pushoverConfigs[].ttl"}},
	tekton("Task", ".spec.params[].type", ".spec.params[].type"),
	tekton("TaskRun", ".spec.timeout", ".spec.timeout"),
	tekton("Pipeline", ".spec.params[].type", ".spec.params[].type"),
	tekton("PipelineRun", ".spec.serviceAccountName", ".spec.taskRunTemplate.serviceAccountName", "field-lost .spec.taskRunSpecs[].metadata.annotations"),
}

func scheme(adders ...func(*runtime.Scheme) error) *runtime.Scheme {
	scheme := runtime.NewScheme()
	for _, add := range adders {
		utilruntime.Must(add(scheme))
	}
	return scheme
}

// hubAndSpoke is the handler that controller-runtime serves.
func hubAndSpoke(adders ...func(*runtime.Scheme) error) http.Handler {
	return conversion.NewWebhookHandler(scheme(adders...), conversion.NewRegistry())
}

// tekton calls the conversions as Knative's webhook does, whose handler cannot be had without a cluster:
// v1beta1 converts both ways, and the result gets its defaults.
func tekton(kind, accepted, converted string, worst ...string) operator {
	types := scheme(tektonv1beta1.AddToScheme, tektonv1.AddToScheme)
	convert := func(o object.Object, version string) error {
		ctx := context.Background()
		old, _ := types.New(tektonv1beta1.SchemeGroupVersion.WithKind(kind))
		next, _ := types.New(tektonv1.SchemeGroupVersion.WithKind(kind))
		in, out, run := old, next, old.(apis.Convertible).ConvertTo
		if version == "v1beta1" {
			in, out, run = next, old, old.(apis.Convertible).ConvertFrom
		}
		if err := json.Unmarshal(object.JSON(o), in); err != nil {
			return err
		}
		if err := run(ctx, next.(apis.Convertible)); err != nil {
			return err
		}
		out.(apis.Defaultable).SetDefaults(ctx)
		data, err := json.Marshal(out)
		if err != nil {
			return err
		}
		result, err := object.Decode(data)
		clear(o)
		maps.Copy(o, result)
		o["kind"] = kind
		return err
	}
	return operator{kind: kind, old: "v1beta1", next: "v1", module: "github.com/tektoncd/pipeline",
		crd: "config/300-crds/300-" + strings.ToLower(kind) + ".yaml", samples: "examples/v1", handler: testenv.Converter(convert),
		accepted: accepted, converted: converted, worst: worst}
}

// file returns where a file of the operator's module is.
func (o operator) file(t *testing.T, name string) string {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", o.module).Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), name)
}
