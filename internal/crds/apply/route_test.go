package apply

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/literal"
)

// definition reads words such as "v1 v2* -v3 hook stored:v1,v2". A star marks the storage version, a dash one that is
// not served, and a plus one with a field of its own.
func definition(text string) *crd.Definition {
	def := &apiextensionsv1.CustomResourceDefinition{}
	for word := range strings.FieldsSeq(text) {
		if stored, ok := strings.CutPrefix(word, "stored:"); ok {
			def.Status.StoredVersions = strings.Split(stored, ",")
			continue
		}
		if word == "hook" {
			def.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
			continue
		}
		name, schema := strings.Trim(word, "-*+"), &apiextensionsv1.JSONSchemaProps{Type: "object"}
		if strings.Contains(word, "+") {
			schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{name: {Type: "string"}}
		}
		def.Spec.Versions = append(def.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Served: word[0] != '-',
			Storage: strings.Contains(word, "*"), Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}})
		if strings.Contains(word, "*") && def.Status.StoredVersions == nil {
			def.Status.StoredVersions = []string{name}
		}
	}
	return changed(crd.New(def), func(*apiextensionsv1.CustomResourceDefinitionSpec) {})
}

// words writes the stages, with a bar where a later phase begins.
func words(stages []stage) string {
	var list []string
	phase := BeforeRelease
	for _, s := range stages {
		for ; phase < s.phase; phase++ {
			list = append(list, "|")
		}
		word := string(s.action)
		if s.action == switchStorage || s.action == rewrite {
			word += ">" + s.def.Storage()
		}
		list = append(list, word)
	}
	return strings.Join(list, " ")
}

func TestRoutes(t *testing.T) {
	some := facts{hasObjects: true, provesFirst: true}
	down, withHelm := facts{hasObjects: true, isDown: true}, facts{hasObjects: true, helmReleases: true}
	for _, c := range []struct {
		name, live, wanted string
		facts              facts
		want               string
	}{
		{"no version changes", "v1*", "v1*", some, "apply"},
		{"a version that nothing uses goes", "v1 v2* hook", "v2*", some, "apply"},
		{"managedFields name one that goes", "v1 v2*", "v2*", facts{hasObjects: true, named: []string{"v1"}}, "| | storage>v2 unserve relabel apply"},
		{"managedFields name one that stays", "v1 v2*", "v1 v2*", facts{hasObjects: true, named: []string{"v1"}}, "apply"},
		{"forward", "v1*", "v1 v2*", some, "apply | | storage>v2"},
		{"forward through a new webhook", "v1*", "v1 v2* hook", some, "serve prove apply | | storage>v2"},
		{"forward before that webhook runs", "v1*", "v1 v2* hook", facts{hasObjects: true}, "apply | | storage>v2"},
		{"a skipped release", "v1*", "v2*", some, "switch>v2 | | storage>v2 unserve relabel apply"},
		{"a skipped release with no objects", "v1*", "v2*", facts{}, "switch>v2 | | storage>v2 apply"},
		{"the old version stays listed, unserved", "v1*", "-v1 v2*", some, "switch>v2 | | storage>v2 unserve relabel apply"},
		{"a stored version that is unserved already", "-v1 v2* stored:v1,v2", "-v1 v2*", some, "apply"},
		{"only the new webhook knows the new version", "v1*", "v2 v3* hook", some, "serve | prove switch>v3 | storage>v3 unserve relabel apply"},
		{"the new webhook does not know the old version", "v1* v2 hook", "v2 v3* hook", facts{hasObjects: true},
			"prove switch>v2 storage>v2 unserve relabel apply | | storage>v3"},
		{"neither webhook knows both ends", "v1 v2* hook stored:v1,v2", "v3*", some,
			"storage>v2 unserve relabel switch>v3 | | storage>v3 unserve relabel apply"},
		{"the way back", "v1 v2* hook", "v1*", some, "prove switch>v1 storage>v1 unserve relabel apply"},
		{"the way back to a version that is not served", "-v1 v2* hook", "v1*", some, "serve check prove switch>v1 storage>v1 unserve relabel apply"},
		{"the webhook goes and both versions stay", "v1 v2* hook stored:v1,v2", "v1 v2*", some, "storage>v2 apply"},
		{"a dead webhook", "v1 v2* hook stored:v1,v2", "v2*", down, "drop-webhook check | | storage>v2 unserve relabel apply"},
		{"a dead webhook and one stored version", "v1+ v2+* hook", "v1+*", down, "drop-webhook switch>v1 | | storage>v1 unserve relabel apply"},
		{"a dead webhook that is needed", "v1+ v2+* hook stored:v1,v2", "v2+*", down, "none"},
		{"Helm's records follow the objects", "v1*", "v2*", withHelm, "switch>v2 | | storage>v2 helm-releases unserve relabel apply"},
		{"Helm's records alone", "v1 v2* hook", "v2*", withHelm, "helm-releases apply"},
	} {
		stages, whyNot := plan(definition(c.live), definition(c.wanted), c.facts)
		got := words(stages)
		if whyNot != "" {
			got = "none"
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestWhatAnInjectorPutInIsKept(t *testing.T) {
	parse := func(metadata, config string) *crd.Definition {
		def, err := crd.Parse(object.JSON(literal.FromYAML(t, object.Decode, `{metadata: {`+metadata+`}, spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {`+config+`}}}}}`)))
		if err != nil {
			t.Fatal(err)
		}
		return def
	}
	const (
		fields    = `f:conversion: {f:webhook: {f:clientConfig: {f:caBundle: {}, f:service: {f:namespace: {}}}}}`
		injector  = `managedFields: [{manager: injector, fieldsV1: {f:spec: {` + fields + `}}}]`
		installer = `managedFields: [{manager: helm, fieldsV1: {f:spec: {f:group: {}, ` + fields + `}}}]`
	)
	for _, c := range []struct{ owner, manifest, want string }{
		{injector, "service: {name: a, namespace: default}", "live in ops"},
		{injector, "service: {name: a, namespace: default}, caBundle: Cg==", "live in ops"},
		{injector, "service: {name: a, namespace: ops}, caBundle: b3du", "live in ops"},
		{injector, "service: {name: a, namespace: new}, caBundle: b3du", "own in new"},
		{installer, "service: {name: a, namespace: new}", "live in new"},
		{installer, "service: {name: a, namespace: ops}, caBundle: b3du", "own in ops"},
	} {
		config := withInjected(parse("", c.manifest), parse(c.owner, "service: {name: a, namespace: ops}, caBundle: bGl2ZQ==")).ClientConfig()
		if got := string(config.CABundle) + " in " + config.Service.Namespace; got != c.want {
			t.Errorf("%s under %s: got %s, want %s", c.manifest, c.owner, got, c.want)
		}
	}
}

func TestWithNoInstallerOnlyTheGroupStaysOurs(t *testing.T) {
	live := literal.FromYAML(t, object.Decode, `{metadata: {managedFields: [{manager: upgrade, operation: Apply, fieldsV1: {f:spec: {f:group: {}, f:versions: {}}}},
  {manager: upgrade, operation: Update, fieldsV1: {f:spec: {f:conversion: {}}}}]}}`)
	got := string(object.JSON(managedfields.With(live, handedOver(live, nil)).ManagedFields()))
	if want := `[{"fieldsV1":{"f:spec":{"f:group":{}}},"manager":"upgrade","operation":"Apply"}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
