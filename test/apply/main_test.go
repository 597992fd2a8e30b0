// Package apply tests `apply`, the hook that applies CRDs, and the rewriting of Helm's records.
package apply

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }

// manifest returns the Widget CRD with some versions, of which the last is stored. A dash marks one that is not served.
// With sameSchema, v2 has spec.size too.
func manifest(r *kit.Release, sameSchema bool, versions ...string) object.Object {
	def := widget.NewCRD()
	def.APIVersion, def.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	def.Name, def.Spec.Group, def.Spec.Conversion = r.CRDName, r.Group, nil
	all := def.Spec.Versions
	if def.Spec.Versions = nil; sameSchema {
		all[1].Schema = all[0].Schema
	}
	for i, name := range versions {
		version := all[slices.Index([]string{"v1", "v2"}, strings.TrimPrefix(name, "-"))]
		version.Served, version.Storage = name[0] != '-', i == len(versions)-1
		def.Spec.Versions = append(def.Spec.Versions, version)
	}
	if len(versions) > 1 && r.Webhook != nil {
		def.Spec.Conversion = r.Webhook.Conversion()
	}
	return r.Env.Object(string(object.JSON(def))).Without(object.Keys("status"))
}

func stream(objs ...object.Object) (text string) {
	for _, obj := range objs {
		text += "---\n" + string(object.JSON(obj)) + "\n"
	}
	return text
}

func file(r *kit.Release, objs ...object.Object) string {
	return filepath.Join(r.Env.Files(map[string]string{"crds.yaml": stream(objs...)}), "crds.yaml")
}

func apply(r *kit.Release, wanted object.Object, flags ...string) testenv.Result {
	r.T.Helper()
	return r.Env.Run(r.Command(append([]string{"apply", file(r, wanted)}, flags...)...))
}

func tool(r *kit.Release, name string, args ...string) testenv.Result {
	return r.Env.Run(testenv.Command{Path: r.Env.Tool(name), Args: args, Env: []string{"KUBECACHEDIR=" + r.T.TempDir()}})
}

// wantVersions checks spec.versions, written as for manifest with a star on the storage version.
func wantVersions(r *kit.Release, want string) {
	r.T.Helper()
	var got []string
	for _, version := range r.CRD().Spec.Versions {
		got = append(got, map[bool]string{false: "-"}[version.Served]+version.Name+map[bool]string{true: "*"}[version.Storage])
	}
	if strings.Join(got, " ") != want {
		r.T.Fatalf("the CRD has %v, want %s", got, want)
	}
}

// writesNothing runs a command that is to leave the cluster alone.
func writesNothing(r *kit.Release, run func()) {
	r.T.Helper()
	before := len(r.Proxy.Writes())
	run()
	if writes := r.Proxy.Writes()[before:]; len(writes) > 0 {
		r.T.Fatalf("it wrote %v", writes)
	}
}
