package real

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// release is an operator whose samples were applied at the old version, and whose CRD now stores the next.
type release struct {
	operator
	t   *testing.T
	env *testenv.Env
	def *crd.Definition
	// served is the webhook that the API server calls, and direct the same conversion for the test's own use.
	served    *testenv.Webhook
	direct    *webhook.Client
	manifests []object.Object
}

const manager = "gitops"

func read(t *testing.T, file string) []object.Object {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	objs, err := testenv.Parse(string(data))
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return objs
}

func (o operator) release(t *testing.T) *release {
	t.Helper()
	r := &release{operator: o, t: t, env: kit.Env(t)}
	var err error
	if r.def, err = crd.Parse(object.JSON(read(t, o.file(t, o.crd))[0])); err != nil {
		t.Fatal(err)
	}
	r.served, r.direct = r.env.Webhook(o.handler), webhook.ForHandler(r.def, o.handler)
	r.store(o.old)
	namespace := r.env.Namespace()
	for i, sample := range r.samples() {
		manifest := testenv.Ref(r.def.APIVersion(o.old), o.kind, namespace, fmt.Sprintf("%s%d", sample.Name(), i)).Union(sample.Without(object.Keys("metadata")))
		for _, path := range []object.Path{compare.Labels, compare.Annotations} {
			if value, has := sample.Get(path); has {
				manifest = manifest.With(path, value)
			}
		}
		r.env.Apply(manager, manifest)
		r.manifests = append(r.manifests, manifest)
	}
	r.store(o.next)
	return r
}

// store installs the CRD with a storage version.
func (r *release) store(version string) {
	definition := &testenv.CRD{Spec: *r.def.Spec.DeepCopy()}
	definition.Name, definition.Spec.Conversion = r.def.Name, r.served.Conversion()
	definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = testenv.Unique("a new spec empties the cache")
	for i := range definition.Spec.Versions {
		definition.Spec.Versions[i].Storage = definition.Spec.Versions[i].Name == version
	}
	r.env.ApplyCRD(definition)
}

// samples returns ours and the project's own, at the old version.
func (r *release) samples() (samples []object.Object) {
	files := []string{"testdata/samples.yaml"}
	err := filepath.WalkDir(r.file(r.t, r.operator.samples), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".yaml") {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		r.t.Fatal(err)
	}
	for _, file := range files {
		for _, sample := range read(r.t, file) {
			if sample.Kind() == r.kind {
				samples = append(samples, r.at(r.old, sample))
			}
		}
	}
	return samples
}

// at returns a manifest as it would be written for a version, or nil if the webhook refuses it.
func (r *release) at(version string, manifest object.Object) object.Object {
	if object.Version(manifest.APIVersion()) == version {
		return manifest
	}
	converted, err := r.direct.Convert(r.t.Context(), []object.Object{manifest}, r.def.APIVersion(version))
	if err != nil {
		return nil
	}
	return converted[0].Without(object.Keys("status"))
}

// run runs a command on the CRD.
func (r *release) run(command string, args ...string) testenv.Result {
	return r.env.Run(testenv.Command{Args: append([]string{command, r.def.Name, "-o", "json"}, args...), Env: []string{"UPGRADE_SETTLE=0s"}})
}

// losing is the operator's conversion, but that it drops the field at the accepted path on the way to the next version.
func (o operator) losing(t *testing.T) http.Handler {
	path, err := object.ParsePath(o.converted)
	if err != nil {
		t.Fatal(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		answer := httptest.NewRecorder()
		o.handler.ServeHTTP(answer, request)
		review, _ := object.Decode(answer.Body.Bytes())
		items := review.List("response", "convertedObjects")
		for i := range items {
			converted := object.Object(items[i].(map[string]any))
			for _, place := range converted.Expand(path) {
				if object.Version(converted.APIVersion()) == o.next {
					converted = converted.Without(place)
				}
			}
			items[i] = map[string]any(converted)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(object.JSON(review))
	})
}
