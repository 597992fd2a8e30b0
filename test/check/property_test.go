package check

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

var seeds = flag.Int("seeds", 15, "how many random changes of a CRD to judge")

// installers really install a CRD. Each also returns what its user would give to check.
var installers = []struct {
	name  string
	tool  string
	flags []string
}{
	{"server-side", "kubectl", []string{"apply", "--server-side"}},
	{"client-side", "kubectl", []string{"apply"}},
	{"replace", "kubectl", []string{"replace"}},
	{"helm", "helm", nil},
	{"helm-patch", "helm", []string{"--server-side=false"}},
}

const fields = `size: {type: integer}, note: {type: string}, spare: {type: string}, mode: {type: string, enum: [A, B, C]},
  ports: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}},
  config: {type: object, x-kubernetes-preserve-unknown-fields: true}`

// change is a way in which a CRD's next release can differ. It sets a path of the CRD, of a version or of a version's spec.
type change struct{ of, path, value string }

var changes = []change{
	{"spec", ".properties.note", "null"}, {"spec", ".properties.spare", "null"}, {"spec", ".properties.ports.items.properties.port", "null"},
	{"spec", ".properties.size.maximum", "5"}, {"spec", ".properties.size.minimum", "0"}, {"spec", ".properties.size.type", "string"},
	{"spec", ".properties.size.type", "number"}, {"spec", ".properties.size.multipleOf", "2"},
	{"spec", ".properties.mode.enum", "[A, B]"}, {"spec", ".properties.mode.enum", "[A, B, C, D]"},
	{"spec", ".properties.note.pattern", "'^[a-z]+$'"}, {"spec", ".properties.note.maxLength", "3"}, {"spec", ".properties.note.format", "date"},
	{"spec", ".properties.note.format", "unheard-of"}, {"spec", ".properties.note.default", "none"}, {"spec", ".properties.tier", "{type: string, default: free}"},
	{"spec", ".required", "[size]"}, {"spec", ".required", "[note]"}, {"spec", ".properties.ports.maxItems", "1"},
	{"spec", ".properties.ports", `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
  items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}}`},
	{"spec", ".properties.config", "{type: object, properties: {a: {type: string}}}"},
	{"spec", `["x-kubernetes-validations"]`, "[{rule: '!has(self.size) || self.size < 7'}]"},
	{"spec", `["x-kubernetes-validations"]`, "[{rule: 'self.mode == oldSelf.mode'}]"},
	{"spec", `["x-kubernetes-validations"]`, "[{rule: 'self.unheardOf'}]"},
	{"spec", ".properties.size.default", "many"},
	{"version", ".served", "false"}, {"version", ".subresources", "{status: {}}"}, {"version", ".deprecated", "true"},
	{"version", ".subresources", "{scale: {specReplicasPath: .spec.note, statusReplicasPath: .status.replicas}}"},
	{"crd", ".spec.scope", "Cluster"}, {"crd", ".spec.names.kind", "Gizmo"}, {"crd", ".spec.names.shortNames", "[wd]"},
	{"crd", ".spec.names.shortNames", "[gadget]"}, {"crd", ".spec.conversion", "null"},
	{"crd", ".spec.versions[0]", "null"}, {"crd", ".spec.versions[1]", "null"}, {"storage", "", ""},
}

func (c change) apply(o operator, def object.Object, random *rand.Rand) object.Object {
	versions := def.List("spec", "versions")
	if c.of == "storage" {
		for i := range versions {
			def = def.With(object.Keys("spec", "versions").Index(i).Key("storage"), i == len(versions)-1)
		}
		return def
	}
	version := fmt.Sprintf(".spec.versions[%d]", random.IntN(len(versions)))
	path, err := object.ParsePath(map[string]string{"version": version, "spec": version + ".schema.openAPIV3Schema.properties.spec"}[c.of] + c.path)
	if err != nil {
		o.t.Fatal(err)
	}
	if value := o.env.Object("value: " + c.value)["value"]; value != nil {
		return def.With(path, value)
	}
	if changed := def.Without(path); len(changed.List("spec", "versions")) == 1 {
		return changed.With(object.Keys("spec", "versions").Index(0).Key("storage"), true)
	} else if len(changed.List("spec", "versions")) > 1 {
		return changed
	}
	return def
}

func randomSpec(random *rand.Rand) string {
	var parts []string
	for _, choices := range [][]string{
		{"size: 2", "size: 4", "size: 9"}, {"note: abc", "note: A b"}, {"mode: A", "mode: C"}, {"config: {a: x}", "config: {b: x}"},
		{"ports: [{name: a}]", "ports: [{name: a, port: 1}, {name: b}]", "ports: [{name: a}, {name: a}]"},
	} {
		if i := random.IntN(len(choices) + 1); i < len(choices) {
			parts = append(parts, choices[i])
		}
	}
	return "{marker: 1, " + strings.Join(parts, ", ") + "}"
}

// trial is one seed.
type trial struct {
	operator
	random    *rand.Rand
	installer int
	manifests []object.Object
}

func (r trial) install(def object.Object, isFirst bool) testenv.Result {
	i := installers[r.installer]
	switch {
	case i.tool == "helm":
		return r.helm(r.chart([]object.Object{def}), i.flags...)
	case isFirst && i.name == "replace":
		return r.kubectl(def, "create")
	}
	return r.kubectl(def, i.flags...)
}

func served(def object.Object) (versions []string) {
	for _, item := range def.List("spec", "versions") {
		if version := object.Object(item.(map[string]any)); version["served"] == true {
			versions = append(versions, version.Text("name"))
		}
	}
	return versions
}

// views returns the spec of each object at each version.
func (r trial) views(versions []string) map[string]object.Object {
	views := map[string]object.Object{}
	for _, manifest := range r.manifests {
		for _, version := range versions {
			obj, _ := r.env.Cluster.Get(r.t.Context(), manifest.With(object.Keys("apiVersion"), r.group+"/"+version))
			views[manifest.Name()+" at "+version] = obj.Map("spec")
		}
	}
	return views
}

// aftermath applies the CRD, and then writes each object as its users would. It returns what failed, and what values changed.
func (r trial) aftermath(old, next object.Object) (failures, changed []string) {
	both := slices.DeleteFunc(served(next), func(version string) bool { return !slices.Contains(served(old), version) })
	before := r.views(both)
	if result := r.install(next, false); result.Code != 0 {
		return []string{result.Output()}, nil
	}
	for _, version := range served(next) {
		r.await("Widget", version, "next")
	}
	for _, condition := range r.env.GetCRD(next.Name()).Status.Conditions {
		if condition.Type == "NamesAccepted" && condition.Status != "True" {
			failures = append(failures, condition.Message)
		}
	}
	try := func(method, path, contentType string, body object.Object) {
		if _, err := r.env.Do(r.t.Context(), method, path, contentType, object.JSON(body)); err != nil {
			failures = append(failures, fmt.Sprint(method, " ", path, ": ", err))
		}
	}
	for _, manifest := range r.manifests {
		at := func(apiVersion string) string {
			return "/apis/" + apiVersion + "/namespaces/" + r.namespace + "/widgets"
		}
		try(http.MethodPatch, at(manifest.APIVersion())+"/"+manifest.Name()+"?fieldManager=gitops", "application/apply-patch+yaml", manifest)
		for _, version := range both {
			try(http.MethodPatch, at(r.group+"/"+version)+"/"+manifest.Name(), "application/merge-patch+json", object.Object{}.With(object.Keys("metadata", "labels", version), "x"))
			try(http.MethodPost, at(r.group+"/"+version)+"?dryRun=All", "application/json",
				manifest.With(object.Keys("apiVersion"), r.group+"/"+version).With(object.Keys("metadata", "name"), "copy"))
		}
	}
	for name, after := range r.views(both) {
		for _, difference := range object.Diff(before[name], after) {
			changed = append(changed, ".spec"+difference.Path.Pattern().String())
		}
	}
	return failures, changed
}

func TestTheServerBearsOutTheVerdict(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed, " ", installers[seed%len(installers)].name), func(t *testing.T) {
			r := trial{operator: newOperator(t), random: rand.New(rand.NewPCG(uint64(seed), 0)), installer: seed % len(installers)}
			old := r.crd("Widget", fields+", marker: {type: integer}")
			if r.random.IntN(2) == 0 {
				first := object.Object(old.List("spec", "versions")[0].(map[string]any))
				old = old.With(object.Keys("spec", "versions"), []any{map[string]any(first),
					map[string]any(first.With(object.Keys("name"), "v2").With(object.Keys("storage"), false))})
			}
			r.kubectl(r.crd("Gadget", size), "create").Want(t, 0)
			r.install(old, true).Want(t, 0)
			for i := range 2 {
				version := served(old)[r.random.IntN(len(served(old)))]
				r.await("Widget", version, "marker")
				r.manifests = append(r.manifests, r.object("Widget", version, fmt.Sprint("w", i), randomSpec(r.random)))
				r.env.Apply("gitops", r.manifests[i])
			}
			next, made := old, []change{}
			for range 1 + r.random.IntN(2) {
				made = append(made, changes[r.random.IntN(len(changes))])
				next = made[len(made)-1].apply(r.operator, next, r.random)
			}
			for i := range next.List("spec", "versions") { // By this, the test knows when the server acts on the new CRD.
				path, _ := object.ParsePath(fmt.Sprintf(".spec.versions[%d].schema.openAPIV3Schema.properties.spec.properties.next.type", i))
				next = next.With(path, "integer")
			}
			input := stream(next)
			if installers[r.installer].tool == "helm" {
				input = r.rendered(r.chart([]object.Object{next}))
			}
			result := r.check(input, "-o", "json")
			failures, changed := r.aftermath(old, next)

			isNamed := func(path string) bool {
				return slices.ContainsFunc(result.Report.Findings, func(f report.Finding) bool { return f.Path != "" && strings.HasPrefix(path, f.Path) })
			}
			outcome := "passes"
			switch {
			case result.Code == 0 && (len(failures) > 0 || slices.ContainsFunc(changed, func(path string) bool { return !isNamed(path) })):
				t.Fatalf("after %v, check passed and the server had %q and changed %q:\n%s", made, failures, changed, result)
			case result.Code == 3 && len(failures) == 0 && !slices.ContainsFunc(changed, isNamed):
				t.Fatalf("after %v, check refused and the server had no fault, and changed %q:\n%s", made, changed, result)
			case result.Code == 3:
				outcome = "refuses"
			case result.Code != 0:
				t.Fatalf("after %v: %s", made, result)
			}
			t.Log("check rightly", outcome)
		})
	}
}
