package check

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// operator is a group of its own, whose CRDs come by real kubectl and Helm.
type operator struct {
	t                *testing.T
	env              *testenv.Env
	group, namespace string
}

func newOperator(t *testing.T) operator {
	t.Helper()
	t.Parallel()
	return anotherOperator(t)
}

func anotherOperator(t *testing.T) operator {
	env := kit.Env(t)
	return operator{t, env, testenv.Unique("g") + ".example.com", env.Namespace()}
}

// crd returns a CRD with one version, and with these fields in its spec.
func (o operator) crd(kind, fields string) object.Object {
	plural := strings.ToLower(kind) + "s"
	return o.env.Object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + plural + "." + o.group + `},
spec: {group: ` + o.group + `, scope: Namespaced, names: {kind: ` + kind + `, plural: ` + plural + `}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + fields + `}}}}}}]}}`)
}

func (o operator) object(kind, version, name, spec string) object.Object {
	return testenv.Ref(o.group+"/"+version, kind, o.namespace, name).With(object.Keys("spec"), map[string]any(o.env.Object(spec)))
}

func stream(objs ...object.Object) (text string) {
	for _, obj := range objs {
		text += "---\n" + string(object.JSON(obj)) + "\n"
	}
	return text
}

func (o operator) tool(name, stdin string, args ...string) testenv.Result {
	return o.env.Run(testenv.Command{Path: o.env.Tool(name), Args: args, Stdin: stdin})
}

func (o operator) kubectl(obj object.Object, args ...string) testenv.Result {
	return o.tool("kubectl", stream(obj), append(args, "-f", "-")...)
}

// chart returns a folder with these templates, and these CRDs in crds/.
func (o operator) chart(templates []object.Object, crds ...object.Object) string {
	files := map[string]string{"Chart.yaml": "{apiVersion: v2, name: " + o.namespace + ", version: 1.0.0}",
		"templates/all.yaml": stream(append(templates, testenv.Ref("v1", "ConfigMap", o.namespace, "settings"))...)}
	if len(crds) > 0 {
		files["crds/all.yaml"] = stream(crds...)
	}
	return o.env.Files(files)
}

func (o operator) helm(chart string, flags ...string) testenv.Result {
	return o.tool("helm", "", append([]string{"upgrade", "--install", "op", chart, "-n", o.namespace}, flags...)...)
}

func (o operator) rendered(chart string) string {
	return o.tool("helm", "", "template", "op", chart, "-n", o.namespace, "--include-crds").Want(o.t, 0).Stdout
}

func (o operator) check(manifests string, flags ...string) testenv.Result {
	return o.env.Run(testenv.Command{Args: append([]string{"check", "-"}, flags...), Stdin: manifests})
}

// follow runs the commands with which a text report ends. FILE stands for the manifests.
func follow(t *testing.T, env *testenv.Env, result testenv.Result, manifests string) {
	t.Helper()
	_, commands, found := strings.Cut(result.Stdout, "To run, in this order:\n")
	binary, err := env.Binary()
	if !found || err != nil {
		t.Fatalf("want commands from %s: %v", result, err)
	}
	dir := env.Files(map[string]string{"next.yaml": manifests})
	script := strings.NewReplacer("  upgrade ", binary+" ", "  kubectl ", env.Tool("kubectl")+" ", "FILE", filepath.Join(dir, "next.yaml"), "FOLDER", dir).Replace(commands)
	env.Run(testenv.Command{Path: "/bin/sh", Args: []string{"-ec", script}, Env: []string{"UPGRADE_SETTLE=1s"}}).Want(t, 0)
}

// await returns once a version is served with a schema that has a field in its spec.
func (o operator) await(kind, version, field string) {
	o.t.Helper()
	path := "/apis/" + o.group + "/" + version + "/namespaces/" + o.namespace + "/" + strings.ToLower(kind) + "s?dryRun=All&fieldValidation=Strict"
	o.env.Eventually("the field "+field, func() error {
		_, err := o.env.Do(o.t.Context(), http.MethodPost, path, "application/json", object.JSON(o.object(kind, version, "probe", "{"+field+": 1}")))
		if err != nil && !strings.Contains(err.Error(), " is invalid") {
			return err
		}
		return nil
	})
}

const size = "size: {type: integer}"

func TestAFieldThatTheInstallerLeavesBehindIsNamed(t *testing.T) {
	for name, install := range map[string][]string{"server-side": {"apply", "--server-side"}, "client-side": {"apply"}} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			next := o.crd("Widget", size)
			old := next.With(object.Keys("spec", "conversion"), map[string]any(o.env.Object(
				"{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}")))
			o.kubectl(old, install...).Want(t, 0)
			o.await("Widget", "v1", "size")
			o.env.Patch(old, `{spec: {names: {shortNames: [w]}}}`)
			o.check(stream(old)).Want(t, 0, "crd-leftover", ".spec.names.shortNames", testenv.Manager)

			o.env.Patch(old, `{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":`+string(object.JSON(o.env.Webhook(http.NotFoundHandler()).CABundle))+`}}}}}`)
			result, dryRun := o.check(stream(next)), o.kubectl(next, append(install, "--dry-run=server")...)
			if (result.Code == 0) != (dryRun.Code == 0) {
				t.Fatalf("check says %s\nand kubectl %s", result, dryRun)
			}
			follow(t, o.env, result, stream(next))
			o.check(stream(next)).Want(t, 0, "is ready")
			o.kubectl(next, install...).Want(t, 0)
		})
	}
}

func TestACRDThatOutgrowsClientSideApply(t *testing.T) {
	o := newOperator(t)
	o.kubectl(o.crd("Widget", size), "apply").Want(t, 0)
	o.await("Widget", "v1", "size")
	next := o.crd("Widget", "size: {type: integer, description: "+strings.Repeat("x", 256<<10)+"}")
	o.check(stream(next)).Want(t, 0, "too-large-for-apply", "--server-side", "Read the warnings")
	o.kubectl(next, "apply").Want(t, 1, "Too long")
	o.kubectl(next, "apply", "--server-side", "--force-conflicts").Want(t, 0)
}

func TestANameThatIsTaken(t *testing.T) {
	o := newOperator(t)
	short := func(def object.Object) object.Object {
		return def.With(object.Keys("spec", "names", "shortNames"), []any{"wd"})
	}
	o.kubectl(short(o.crd("Widget", size)), "create").Want(t, 0)
	o.await("Widget", "v1", "size")
	o.check(stream(short(o.crd("Gadget", size)))).Want(t, 3, "name wd is taken", "widgets."+o.group)
	o.check(stream(short(o.crd("Gadget", size)), o.crd("Widget", size))).Want(t, 0, "is ready")
}

func TestHelmDeletesNoCRDUnannounced(t *testing.T) {
	o := newOperator(t)
	widgets, gadgets := o.crd("Widget", size), o.crd("Gadget", size)
	o.helm(o.chart([]object.Object{widgets, gadgets})).Want(t, 0)
	var objects []object.Object
	for _, kind := range []string{"Widget", "Gadget"} {
		o.await(kind, "v1", "size")
		objects = append(objects, o.env.Create(o.object(kind, "v1", "a", "{size: 1}")))
	}
	o.check(stream(widgets)).Want(t, 0, "give --release", "not all could be checked")
	o.check(stream(widgets), "--release=op", "-n", o.namespace).Want(t, 3, "gadgets."+o.group)
	o.check(o.rendered(o.chart(nil))).Want(t, 4, "--release")
	o.check(o.rendered(o.chart(nil)), "--release=op", "-n", o.namespace).Want(t, 3, "gadgets."+o.group, "widgets."+o.group)
	o.check(o.rendered(o.chart([]object.Object{o.crd("Sprocket", size)}))).Want(t, 3, "gadgets."+o.group)

	next := o.chart(nil, widgets)
	follow(t, o.env, o.check(o.rendered(next)).Want(t, 3, "helm-deletes-crd"), "")
	o.check(o.rendered(next)).Want(t, 0, "is ready")
	o.helm(next).Want(t, 0)
	for _, obj := range append(objects, widgets, gadgets) {
		if o.env.Get(obj).Terminating() {
			t.Errorf("%s is being deleted", obj)
		}
	}
}

func TestACRDInHelmsCRDsFolder(t *testing.T) {
	o := newOperator(t)
	old, next := o.crd("Widget", size), o.crd("Widget", size+", more: {type: integer}")
	o.helm(o.chart(nil, old)).Want(t, 0)
	o.await("Widget", "v1", "size")
	o.check(o.rendered(o.chart(nil, old))).Want(t, 0, "is ready")
	follow(t, o.env, o.check(o.rendered(o.chart(nil, next))).Want(t, 0, "helm-skips-crd"), stream(next))
	o.await("Widget", "v1", "more")

	templated := o.chart([]object.Object{next})
	o.helm(templated).Want(t, 1, "invalid ownership metadata")
	follow(t, o.env, o.check(o.rendered(templated), "--release=op", "-n", o.namespace).Want(t, 3, "helm-ownership"), "")
	o.check(o.rendered(templated)).Want(t, 0)
	o.helm(templated).Want(t, 0)
}

func TestTheInputsOwnObjectsAreChecked(t *testing.T) {
	o := newOperator(t)
	next := o.crd("Widget", "size: {type: integer, maximum: 5}")
	o.check(stream(next, o.object("Widget", "v1", "a", "{size: 5}"))).Want(t, 0, "is ready")
	o.check(stream(next, o.object("Widget", "v1", "a", "{size: 6, sise: 1}"), o.object("Widget", "v2", "b", "{}"))).
		Want(t, 3, "less than or equal to 5", ".spec.sise", "does not serve v2")
}

func TestAChartsCRDsFolderIsKnownByItsPlace(t *testing.T) {
	o := newOperator(t)
	widgets := o.crd("Widget", size)
	o.helm(o.chart([]object.Object{widgets})).Want(t, 0)
	o.env.Upgrade("check", filepath.Join(o.chart(nil, widgets), "crds")).Want(t, 3, "helm-deletes-crd")
	o.check(o.rendered(o.chart(nil, o.crd("Gadget", size)))).Want(t, 0, "helm-deletes-crd", "which has no objects", "helm-skips-crd")

	using := o.chart([]object.Object{widgets, o.object("Gadget", "v1", "a", "{size: 1}")}, o.crd("Gadget", size))
	o.check(o.rendered(using)).Want(t, 3, "no matches for kind")
	o.helm(using).Want(t, 1, "no matches for kind")
}

func TestHelmTakesOverACRDThatKubectlApplied(t *testing.T) {
	o := newOperator(t)
	o.helm(o.chart(nil)).Want(t, 0)
	o.kubectl(o.crd("Widget", size), "apply").Want(t, 0)
	next := o.chart([]object.Object{o.crd("Widget", size+", more: {type: integer}")})
	follow(t, o.env, o.check(o.rendered(next)).Want(t, 3, "helm-ownership"), "")
	o.check(o.rendered(next)).Want(t, 3, "apply-conflict", "--force-conflicts")
	o.helm(next).Want(t, 1, "conflict")
	o.helm(next, "--force-conflicts").Want(t, 0)
}

func TestACRDThatMovesToAnotherRelease(t *testing.T) {
	t.Parallel()
	for _, keeps := range []bool{true, false} {
		o, next := anotherOperator(t), anotherOperator(t)
		widgets := o.crd("Widget", size)
		o.helm(o.chart([]object.Object{widgets})).Want(t, 0)
		o.await("Widget", "v1", "size")
		widget := o.env.Create(o.object("Widget", "v1", "a", "{size: 1}"))
		next.helm(next.chart(nil)).Want(t, 0)
		taking, dropping := next.chart([]object.Object{widgets}), o.chart(nil)
		follow(t, o.env, o.check(next.rendered(taking)).Want(t, 3, "helm-ownership", "which is a guess"), "")
		next.helm(taking, "--force-conflicts").Want(t, 0)
		if !keeps {
			o.tool("kubectl", "", "annotate", "crd", widgets.Name(), "helm.sh/resource-policy-").Want(t, 0)
			follow(t, o.env, o.check(o.rendered(dropping), "--release=op", "-n", o.namespace).Want(t, 3, "helm-deletes-crd"), "")
		}
		o.check(o.rendered(dropping), "--release=op", "-n", o.namespace).Want(t, 0, "is ready")
		o.helm(dropping).Want(t, 0)
		if o.env.Get(widget).Terminating() || o.env.Get(widgets).Terminating() {
			t.Error("the CRD is being deleted")
		}
	}
}

func TestAReleaseThatChangesItsChart(t *testing.T) {
	o, other := newOperator(t), anotherOperator(t)
	widgets := o.crd("Widget", size)
	o.helm(o.chart([]object.Object{widgets})).Want(t, 0)
	other.helm(other.chart(nil)).Want(t, 0)
	o.check(o.rendered(other.chart(nil, widgets)), "-n", o.namespace).Want(t, 3, "helm-deletes-crd", "which is a guess")
}

func TestAChartsNameAloneNamesNoRelease(t *testing.T) {
	o := newOperator(t)
	o.helm(o.chart(nil)).Want(t, 0)
	old, next := o.crd("Widget", size), o.crd("Widget", size+", more: {type: integer}")
	o.kubectl(old, "apply").Want(t, 0)
	o.check("---\n# Source: "+o.namespace+"/templates/crds.yaml\n"+string(object.JSON(next))).Want(t, 0, "is ready")
	o.env.Apply("argocd-controller", old) // Unlike kubectl, this leaves the client-side manager's entry.
	o.check(o.rendered(o.chart([]object.Object{next}))).Want(t, 0, "is ready")
}

func TestAManifestKeepsTheFieldsThatNobodyApplied(t *testing.T) {
	t.Parallel()
	for verb, code := range map[string]int{"create": 0, "apply": 3} {
		o := anotherOperator(t)
		o.kubectl(o.crd("Widget", size), "apply").Want(t, 0)
		o.await("Widget", "v1", "size")
		o.kubectl(o.object("Widget", "v1", "a", "{size: 1}"), verb).Want(t, 0)
		next := o.crd("Widget", size+", more: {type: integer}")
		versions, _ := next.Get(object.Keys("spec", "versions"))
		object.Object(versions.([]any)[0].(map[string]any)).Map("schema", "openAPIV3Schema", "properties", "spec")["required"] = []any{"size"}
		o.check(stream(next, o.object("Widget", "v1", "a", "{more: 2}"))).Want(t, code)
	}
}
