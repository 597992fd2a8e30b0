package releases_test

import (
	"context"
	"errors"
	"testing"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/releases"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

func TestAManifestIsConvertedAsTheServerHasIt(t *testing.T) {
	schemaOf := func(fields string) *crd.Schema {
		return literal.FromYAML(t, crd.Parse, "{spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: "+
			fields+"}}}}}]}}").Schema("v1")
	}
	from := schemaOf("{enabled: {type: boolean, default: true}, mode: {type: string, default: retain}}")
	convert := func(_ context.Context, obj object.Object) (object.Object, error) {
		spec := map[string]any{"disabled": obj.Map("spec")["enabled"] != true}
		if mode, has := obj.Map("spec")["mode"]; has {
			spec["tier"] = mode
		}
		return obj.With(object.Keys("spec"), spec), nil
	}
	for _, c := range []struct {
		spec, tier, want string
		warns            bool
	}{
		{"{}", "retain", `{"disabled":false}`, false},
		{"{}", "delete", `{"disabled":false}`, true},
		{"{enabled: false, mode: retain}", "delete", `{"disabled":true,"tier":"retain"}`, false},
	} {
		to := schemaOf("{disabled: {type: boolean}, tier: {type: string, default: " + c.tier + "}}")
		got, err := releases.AsStored(t.Context(), literal.FromYAML(t, object.Decode, "{spec: "+c.spec+"}"), from, to, convert)
		unfit, warns := errors.AsType[*releases.Unfit](err)
		if spec := string(object.JSON(got["spec"])); spec != c.want || warns != c.warns || warns && unfit.Path.String() != ".spec.tier" {
			t.Errorf("%s with the default %s: got %s, %v", c.spec, c.tier, spec, err)
		}
	}
}
