package offline

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/conversion"
	"github.com/upgrade/upgrade/pkg/report"
)

// checkConversion gives a webhook and the Widget CRD, changed by alter, to the check that needs no cluster.
func checkConversion(t *testing.T, alter func(*testenv.CRD), handler http.Handler) testenv.Result {
	t.Helper()
	crd := widget.NewCRD()
	if alter != nil {
		alter(crd)
	}
	findings, err := conversion.Check(t.Context(), object.JSON(crd), handler, conversion.Options{})
	return testenv.Result{Report: report.Report{Findings: findings}, Stdout: string(object.JSON(findings)), Stderr: fmt.Sprint(err)}
}

func TestConversionIsCheckedBetweenEveryOrderedPairOfVersions(t *testing.T) {
	t.Parallel()
	withV3 := func(crd *testenv.CRD) {
		v3 := *crd.Spec.Versions[1].DeepCopy()
		v3.Name, v3.Storage = "v3", false
		crd.Spec.Versions = append(crd.Spec.Versions, v3)
	}
	for _, faulty := range []string{"v1 v2", "v2 v1", "v1 v3", "v3 v1", "v2 v3", "v3 v2"} {
		t.Run(faulty, func(t *testing.T) {
			kit.WantFaults(t, checkConversion(t, withV3, kit.ConvertingThen(func(o object.Object, version string) error {
				if object.Version(o.APIVersion())+" "+version == faulty {
					delete(o.Map("spec"), "note")
				}
				return nil
			})), "error field-lost .spec.note")
		})
	}
}

func TestConversionFaultsInMetadataConditionsAndPartialObjects(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault func(object.Object)
		want  string
	}{
		"drops the namespace": {func(o object.Object) { delete(o.Map("metadata"), "namespace") }, "error identity-changed .metadata.namespace"},
		"drops managedFields": {func(o object.Object) { delete(o.Map("metadata"), "managedFields") }, "warning metadata-restored .metadata.managedFields"},
		"keeps only the conditions that it knows": {func(o object.Object) {
			if conditions := o.List("status", "conditions"); conditions != nil {
				o.Map("status")["conditions"] = slices.DeleteFunc(conditions, func(c any) bool { return c.(map[string]any)["type"] != "Ready" })
			}
		}, "error field-lost .status.conditions[]"},
		"crashes on null metadata": {func(o object.Object) {
			if metadata, has := o["metadata"]; has && metadata == nil {
				panic(http.ErrAbortHandler)
			}
		}, "error partial-crash .metadata"},
		"crashes on a status alone": {func(o object.Object) {
			if o["status"] != nil && o["spec"] == nil && o["metadata"] == nil {
				panic(http.ErrAbortHandler)
			}
		}, "error partial-crash"},
	} {
		t.Run(name, func(t *testing.T) {
			kit.WantFaults(t, checkConversion(t, nil, kit.FaultyUpward(test.fault)), test.want)
		})
	}
}

func TestALabelOrAnAnnotationThatConversionAddsIsInformation(t *testing.T) {
	t.Parallel()
	result := checkConversion(t, nil, kit.FaultyUpward(func(o object.Object) {
		for _, key := range []string{"labels", "annotations"} {
			o["metadata"] = o.With(object.Keys("metadata", key, "example.com/converted"), "yes")["metadata"]
		}
	}))
	kit.WantFaults(t, result)
	result.WantFinding(t, report.Info, "label-added", "example.com/converted").WantFinding(t, report.Info, "annotation-added", "example.com/converted")
}
