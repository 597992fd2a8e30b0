package storage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// reshaping has a map env at v1 that is a keyed list at v2, and a note that moves below meta.
var reshaping = testenv.WidgetOptions{Alter: func(definition *testenv.CRD) {
	type fields = map[string]apiextensionsv1.JSONSchemaProps
	v1, v2 := testenv.SpecFields(definition, "v1"), testenv.SpecFields(definition, "v2")
	v1["env"] = apiextensionsv1.JSONSchemaProps{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &kit.StringField}}
	v2["env"] = apiextensionsv1.JSONSchemaProps{Type: "array", XListType: new("map"), XListMapKeys: []string{"name"},
		Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &apiextensionsv1.JSONSchemaProps{
			Type: "object", Required: []string{"name", "value"}, Properties: fields{"name": kit.StringField, "value": kit.StringField}}}}
	v2["meta"] = apiextensionsv1.JSONSchemaProps{Type: "object", Properties: fields{"text": kit.StringField}}
	delete(v2, "note")
}}

// reshape is the sound conversion for that. order puts the names of env in order.
func reshape(order func([]string)) testenv.Converter {
	return kit.ConvertingThen(func(o object.Object, version string) error {
		spec := o.Map("spec")
		if env := spec.Map("env"); env != nil && version == "v2" {
			names, items := slices.Collect(maps.Keys(env)), []any{}
			order(names)
			for _, name := range names {
				items = append(items, map[string]any{"name": name, "value": env[name]})
			}
			spec["env"] = items
		} else if items := spec.List("env"); items != nil {
			env := map[string]any{}
			for _, item := range items {
				variable := object.Object(item.(map[string]any))
				env[variable.Text("name")] = variable.Text("value")
			}
			spec["env"] = env
		}
		if note := spec.Text("note"); note != "" {
			spec["meta"] = map[string]any{"text": note}
			delete(spec, "note")
		} else if note := spec.Text("meta", "text"); note != "" {
			spec["note"] = note
			delete(spec, "meta")
		}
		return nil
	})
}

var sortedReshape = reshape(slices.Sort[[]string])

// The specs of two managers, at each version. Their values are equal, so that only the conversion can tell whose is whose.
var shares = map[string]map[string]string{
	"v1": {"flux": "{size: 3, note: x, env: {A: x, C: x}}", "tuner": "{colour: x, env: {B: x}}"},
	"v2": {"flux": "{replicas: 3, meta: {text: x}, env: [{name: A, value: x}, {name: C, value: x}]}", "tuner": "{colour: x, env: [{name: B, value: x}]}"},
}

func applyShares(r *kit.Release, version string) {
	for _, manager := range []string{"flux", "tuner"} {
		r.Env.Apply(manager, cartWidget(r, version, shares[version][manager]))
	}
}

// oracleOf asks what each manager's next apply does, at some versions.
func oracleOf(r *kit.Release, versions ...string) kit.Oracle {
	var applies []kit.Apply
	for _, version := range versions {
		for manager, spec := range shares[version] {
			applies = append(applies, kit.NextApplies(manager, cartWidget(r, version, spec), crd.New(r.CRD()).Schema(version), map[string]bool{})...)
		}
	}
	return kit.AskOracle(r.T, r.Env, applies)
}

func reshapedRelease(t *testing.T) *kit.Release {
	t.Helper()
	r := kit.OldRelease(t, reshaping, 0)
	r.Webhook.Serve(sortedReshape)
	return r
}

func TestEachManagersNextApplyDoesWhatItWouldHave(t *testing.T) {
	r := reshapedRelease(t)
	applyShares(r, "v1")
	r.AddV2()
	oracle := oracleOf(r, "v1", "v2")
	r.Storage("--strict").Want(t, 0)
	r.WantOnly("v2")
	oracle.WantSame(t)

	r.StopServingV1()
	r.RemoveV1()
	r.Env.Apply("flux", cartWidget(r, "v2", "{env: [{name: C, value: x}]}"))
	stored := r.Stored()[0].Map("spec")
	if want := r.Env.Object("{colour: x, env: [{name: B, value: x}, {name: C, value: x}]}"); !object.Equal(stored, want) {
		t.Errorf("the spec is %s, want %s", object.JSON(stored), object.JSON(want))
	}
}

func TestOwnershipFollowsOnTheWayBack(t *testing.T) {
	r := reshapedRelease(t)
	r.AddV2()
	applyShares(r, "v2")
	r.Update(func(definition *testenv.CRD) {
		definition.Spec.Versions[0].Storage, definition.Spec.Versions[1].Storage = true, false
	})
	oracle := oracleOf(r, "v1", "v2")
	r.Storage("--strict").Want(t, 0)
	r.WantOnly("v1")
	oracle.WantSame(t)
}

func TestOwnershipThatCannotBeWorkedOutKeepsTheVersion(t *testing.T) {
	for name, cure := range map[string]func(*kit.Release) []string{
		"a route": func(r *kit.Release) []string { return []string{"--webhook-url=https://" + r.Webhook.Address()} },
		"a hint":  func(*kit.Release) []string { return []string{"--renamed=.spec.note=.spec.meta.text"} },
	} {
		t.Run(name, func(t *testing.T) {
			r := reshapedRelease(t)
			r.Env.Apply("flux", cartWidget(r, "v1", "{note: x}"))
			r.Env.Apply("tuner", cartWidget(r, "v1", "{size: 3}"))
			r.AddV2BehindService()
			r.Webhook.Serve(kit.ConvertingThen(func(o object.Object, version string) error {
				if note := o.Text("spec", "note"); note != "" {
					o.Map("spec")["meta"] = map[string]any{"text": "<" + note + ">"}
					delete(o.Map("spec"), "note")
				} else if text := o.Text("spec", "meta", "text"); text != "" && version == "v1" {
					o.Map("spec")["note"] = strings.Trim(text, "<>")
					delete(o.Map("spec"), "meta")
				}
				return nil
			}))
			r.Storage("--ignore=.spec.note").Want(t, 3, "none is retired").WantFinding(t, report.Warning, "unmapped-owned-path", ".spec.note")
			r.WantStoredVersions("v1", "v2")
			if owners := kit.OwnersOfSpec(r.Stored()[0], "note"); !slices.Equal(owners, []string{"flux"}) {
				t.Errorf("want flux's entry left as it was, got %s", object.JSON(r.Stored()[0]))
			}

			r.Storage(cure(r)...).Want(t, 0)
			r.WantOnly("v2")
			r.Env.Apply("flux", cartWidget(r, "v2", "{}"))
			kit.WantJSON(t, "the spec", r.Stored()[0]["spec"], `{"replicas":3}`)
		})
	}
}

func TestAWebhookThatVariesHarmlesslyCanFinish(t *testing.T) {
	const stamp = "example.com/converted"
	r := kit.OldRelease(t, reshaping, 0)
	for i := range 10 {
		r.Create("v1", fmt.Sprint("w-", i), "{env: {A: a, B: b, C: c, D: d, E: e}}")
	}
	var calls atomic.Uint64
	shuffled := reshape(func(names []string) {
		slices.Sort(names)
		rand.New(rand.NewPCG(1, calls.Add(1))).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	})
	r.Webhook.Serve(testenv.Converter(func(o object.Object, version string) error {
		if version == "v2" && o.Name() != "" {
			o["metadata"] = o.With(object.Keys("metadata", "annotations", stamp), fmt.Sprint("call ", calls.Add(1)))["metadata"]
		} else {
			delete(o.Map("metadata", "annotations"), stamp)
		}
		return shuffled(o, version)
	}))
	r.AddV2()
	file := acceptFile(r, `{crd: $CRD, path: '.metadata.annotations["`+stamp+`"]', change: added}`)
	r.Storage("--accept", file).Want(t, 0)
	r.WantOnly("v2")
	for _, stored := range r.Stored() {
		if len(stored.List("spec", "env")) != 5 {
			t.Errorf("etcd holds %s", object.JSON(stored))
		}
	}
}

func TestStorageWithNoFlagsTakesFewRequests(t *testing.T) {
	const objects, most = 200, 1.6
	r := kit.NewRelease(t, kit.TypedWebhook, objects)
	r.Migrates("--strict")
	each := float64(len(r.Proxy.Requests())) / objects
	if t.Logf("%.2f requests an object", each); each > most {
		t.Errorf("want at most %v", most)
	}
}

func TestStorageOwnsNoDefaultOfTheNewVersion(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v2", "tier", apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"free"`)}}), 0)
	r.Env.Apply("flux", cartWidget(r, "v1", "{size: 3}"))
	r.AddV2()
	r.Storage("--strict").Want(t, 0)
	stored := r.Stored()[0]
	if owners := kit.OwnersOfSpec(stored, "tier"); stored.Text("spec", "tier") != "free" || owners != nil {
		t.Errorf("want the default with no owner, got %s", object.JSON(stored))
	}
	r.Env.Apply("flux", cartWidget(r, "v2", "{replicas: 3, tier: gold}"))
}

func TestClientSideApplyRemovesARenamedFieldAtEitherVersion(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			r := kit.OldRelease(t, kit.TypedWebhook, 0)
			r.Env.ApplyClientSide(cartWidget(r, "v1", "{size: 3, note: gift}"))
			r.AddV2()
			r.Storage("--strict").Want(t, 0)
			r.Env.ApplyClientSide(cartWidget(r, version, "{note: gift}"))
			kit.WantJSON(t, "the spec", r.Stored()[0]["spec"], `{"note":"gift"}`)
		})
	}
}
