package conversion_test

import (
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/pkg/conversion"
)

const wholeCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: Cg==, service: {namespace: a, name: b, path: /convert, port: 443}}
  versions:
    - name: v1
      served: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [ports]
              x-kubernetes-validations: [{rule: "self.mode == 'a' || size(self.ports) > 0"}]
              properties:
                mode: {type: string, enum: [a, b], default: a}
                note: {type: string, maxLength: 9}
                labels:
                  type: object
                  additionalProperties: {type: string, x-kubernetes-validations: [{rule: "self != ''"}]}
                raw: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations: [{rule: "self.all(p, p.name != 'x')"}]
                  items: {type: object, properties: {name: {type: string}}}
    - name: v2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}
`

func decodeCRD(t *testing.T) object.Object {
	t.Helper()
	var whole object.Object
	if err := yaml.Unmarshal([]byte(wholeCRD), &whole); err != nil {
		t.Fatal(err)
	}
	return whole
}

func TestAClientConfigWithOnlyACABundleStillGivesTheHandlersAnswer(t *testing.T) {
	partial := decodeCRD(t).Without(object.Keys("spec", "conversion", "webhook", "clientConfig", "service"))
	_, err := conversion.Check(t.Context(), object.JSON(partial), http.NotFoundHandler(), conversion.Options{})
	if err == nil || !strings.Contains(err.Error(), "HTTP 404") {
		t.Errorf("got %v", err)
	}
}

func TestNoPartOfACRDIsNeededToAvoidAPanic(t *testing.T) {
	whole := decodeCRD(t)
	places := map[string]object.Path{}
	for _, leaf := range object.Leaves(nil, whole) {
		for end := range leaf.Path {
			places[leaf.Path[:end+1].String()] = leaf.Path[:end+1]
		}
	}
	sample := t.TempDir() + "/sample.yaml"
	const content = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a},
  spec: {ports: [{name: a}, {name: b}], tags: [a, b], labels: {a: b}}}`
	if err := os.WriteFile(sample, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	check := func(name string, partial object.Object, handler http.Handler) {
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("%s: %v\n%s", name, cause, debug.Stack())
			}
		}()
		_, _ = conversion.Check(t.Context(), object.JSON(partial), handler, conversion.Options{Samples: []string{sample}})
	}
	for name, place := range places {
		for _, handler := range []http.Handler{nil, http.NotFoundHandler(), widget.Handler(widget.Group)} {
			check("without "+name, whole.Without(place), handler)
		}
		if place[len(place)-1].Key == "maxLength" {
			check("with -1 at "+name, whole.With(place, -1), http.NotFoundHandler())
		}
	}
}
