package testenv

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
)

// WidgetOptions vary the CRD of examples/widget.
type WidgetOptions struct {
	// Group is the API group. The default is a new one, so that tests can run in parallel.
	Group         string
	ClusterScoped bool
	// NoWebhook makes the conversion strategy None. v2 then prunes spec.size, unless SameSchema.
	NoWebhook bool
	// SameSchema gives v2 the schema of v1, so that it has spec.size too.
	SameSchema bool
	// Alter changes the new release's CRD, whose versions are v1 and v2, before anything is installed.
	Alter func(*CRD)
}

// Widgets is a Widget CRD that a test takes through the life of a version: AddV2, StopServingV1, RemoveV1.
// Each change returns once the server acts on it.
type Widgets struct {
	// Group is like "g-abc.example.com". V1 and V2 are apiVersions.
	Group, CRDName, V1, V2 string
	// Namespace is a new one for the Widgets, or "" if they are cluster-scoped.
	Namespace string
	// Webhook is nil under NoWebhook. It serves the typed webhook of examples/widget. With SameSchema or Alter,
	// which the types cannot follow, it serves a Converter that keeps every field.
	Webhook *Webhook

	env     *Env
	release *CRD
	sound   http.Handler
}

// Widgets installs the old release, which has v1 alone.
func (e *Env) Widgets(options WidgetOptions) *Widgets {
	e.T.Helper()
	group := options.Group
	if group == "" {
		group = Unique("g") + "." + widget.Group
	}
	w := &Widgets{Group: group, CRDName: "widgets." + group, V1: group + "/v1", V2: group + "/v2", env: e, release: widget.NewCRD()}
	w.release.Name, w.release.Spec.Group, w.release.Spec.Conversion = w.CRDName, group, nil
	if options.ClusterScoped {
		w.release.Spec.Scope = apiextensionsv1.ClusterScoped
	} else {
		w.Namespace = e.Namespace()
	}
	w.sound = widget.Handler(group)
	if options.Alter != nil {
		w.sound = Converter(ConvertWidget)
	}
	if options.SameSchema {
		w.release.Spec.Versions[1].Schema = w.release.Spec.Versions[0].Schema.DeepCopy()
		w.sound = Converter(func(object.Object, string) error { return nil })
	}
	if !options.NoWebhook {
		w.Webhook = e.Webhook(w.sound)
		w.release.Spec.Conversion = w.Webhook.Conversion()
	}
	if options.Alter != nil {
		options.Alter(w.release)
	}

	old := w.release.DeepCopy()
	old.Spec.Versions, old.Spec.Conversion = old.Spec.Versions[:1], nil
	old.Spec.Versions[0].Storage = true
	e.ApplyCRD(old)
	e.T.Cleanup(func() {
		// A CRD whose webhook is gone keeps the server busy and stalls the garbage collector. Deleting it
		// through the API would need that webhook, and a request for each object.
		if _, err := e.etcd.Delete(context.Background(), prefix("apiextensions.k8s.io", "customresourcedefinitions")+w.CRDName); err != nil {
			e.T.Error(err)
		}
	})
	return w
}

// ConvertWidget is the sound conversion as a Converter, for a test to add its own fault to.
func ConvertWidget(o object.Object, version string) error {
	from, to := "size", "replicas"
	if version == "v1" {
		from, to = to, from
	}
	spec := o.Map("spec")
	if value, ok := spec[from]; ok {
		spec[to] = value
		delete(spec, from)
	}
	return nil
}

// SpecFields returns the schemas of the spec's fields at a version, for Alter and Update to change.
func SpecFields(crd *CRD, version string) map[string]apiextensionsv1.JSONSchemaProps {
	return findVersion(crd, version).Schema.OpenAPIV3Schema.Properties["spec"].Properties
}

func findVersion(crd *CRD, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	return &crd.Spec.Versions[slices.IndexFunc(crd.Spec.Versions,
		func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Name == name })]
}

// AddV2 installs the new release, which serves v1 and v2 and stores v2.
func (w *Widgets) AddV2() {
	w.env.T.Helper()
	w.env.ApplyCRD(w.release)
}

// AddV2BehindService is AddV2 with the webhook behind a Service that has no endpoints. The API server calls it
// at its cluster IP, but will not proxy to it, so a command has no direct route.
func (w *Widgets) AddV2BehindService() {
	w.env.T.Helper()
	service := w.env.Create(w.env.Object(w.Expand(`{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: $NAMESPACE}, spec: {ports: [{port: 443}]}}`)))
	hook := must(StartWebhookAt(service.Text("spec", "clusterIP")+":0", w.sound, "hook."+w.Namespace+".svc"))(w.env)
	w.env.T.Cleanup(hook.Stop)
	port := int32(must(netip.ParseAddrPort(hook.Address()))(w.env).Port())
	w.env.Patch(service, fmt.Sprintf(`{spec: {ports: [{port: %d}]}}`, port))
	w.Webhook = hook
	w.release.Spec.Conversion.Webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{CABundle: hook.CABundle,
		Service: &apiextensionsv1.ServiceReference{Namespace: w.Namespace, Name: "hook", Path: new("/convert"), Port: &port}}
	w.AddV2()
}

// StopServingV1 keeps v1 in the CRD, with served: false.
func (w *Widgets) StopServingV1() {
	w.env.T.Helper()
	w.Update(func(crd *CRD) { findVersion(crd, "v1").Served = false })
}

// RemoveV1 takes v1 out of the CRD. The server refuses that while storedVersions has it.
func (w *Widgets) RemoveV1() {
	w.env.T.Helper()
	w.Update(func(crd *CRD) {
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions,
			func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Name == "v1" })
	})
}

// Update changes the spec of the live CRD.
func (w *Widgets) Update(change func(*CRD)) {
	w.env.T.Helper()
	crd := w.CRD()
	change(crd)
	w.env.ApplyCRD(crd)
}

// FlushCache makes the server forget its cached conversions, as any change to the CRD's spec does.
func (w *Widgets) FlushCache() {
	w.env.T.Helper()
	w.Update(func(crd *CRD) { crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = Unique("flushed") })
}

// WarmCache returns once the cache of each served version holds every Widget, as the webhook converts it now.
// What is cached already stays: to cache a fault, call Break, FlushCache and then this.
func (w *Widgets) WarmCache() {
	w.env.T.Helper()
	want := len(w.Revisions())
	for _, version := range w.CRD().Spec.Versions {
		if !version.Served {
			continue
		}
		w.env.check(w.env.pollEach(w.env.T.Context(), "the cache of "+version.Name, func(ctx context.Context) error {
			list, err := w.env.call(ctx, http.MethodGet, Ref(w.Group+"/"+version.Name, "Widget", "", ""), "?resourceVersion=0", "", nil)
			if got := len(list.List("items")); err == nil && got != want {
				return fmt.Errorf("it has %d Widgets of %d", got, want)
			}
			return err
		}))
	}
}

// Break serves the typed webhook with these faults.
func (w *Widgets) Break(faults ...widget.Fault) { w.Webhook.Serve(widget.Handler(w.Group, faults...)) }

// Mend serves the sound webhook again.
func (w *Widgets) Mend() { w.Webhook.Serve(w.sound) }

// CRD reads the live CRD.
func (w *Widgets) CRD() *CRD {
	w.env.T.Helper()
	return w.env.GetCRD(w.CRDName)
}

// StoredVersions reads status.storedVersions.
func (w *Widgets) StoredVersions() []string {
	w.env.T.Helper()
	return w.CRD().Status.StoredVersions
}

// Rule matches writes to these Widgets, but not to their status.
func (w *Widgets) Rule() Rule { return Rule{Group: w.Group, Resource: "widgets"} }

// Expand replaces $GROUP, $CRD and $NAMESPACE in a manifest or a migration.
func (w *Widgets) Expand(text string) string {
	return strings.NewReplacer("$GROUP", w.Group, "$CRD", w.CRDName, "$NAMESPACE", w.Namespace).Replace(text)
}

// WidgetName is the name that Sample gives: "w-0007".
func WidgetName(i int) string { return fmt.Sprintf("w-%04d", i) }

// Ref names a Widget at a version, such as "v1".
func (w *Widgets) Ref(version, name string) object.Object {
	return Ref(w.Group+"/"+version, "Widget", w.Namespace, name)
}

// Sample returns a v1 Widget with the label app=shop, the annotation example.com/owner=team-a,
// and the spec {size: i+1, note: "note i", colour: red}.
func (w *Widgets) Sample(i int) object.Object {
	o := w.Ref("v1", WidgetName(i))
	o.Map("metadata")["labels"] = map[string]any{"app": "shop"}
	o.Map("metadata")["annotations"] = map[string]any{"example.com/owner": "team-a"}
	o["spec"] = map[string]any{"size": int64(i + 1), "note": fmt.Sprint("note ", i), "colour": "red"}
	return o
}

// Fill creates Sample(0) to Sample(n-1).
func (w *Widgets) Fill(n int) {
	w.env.T.Helper()
	w.env.CreateMany(n, w.Sample)
}

// Create creates a Widget at a version, with a spec in YAML.
func (w *Widgets) Create(version, name, spec string) object.Object {
	w.env.T.Helper()
	o := w.Ref(version, name)
	o["spec"] = map[string]any(w.env.Object(spec))
	return w.env.Create(o)
}

// Get reads a Widget at a version.
func (w *Widgets) Get(version, name string) object.Object {
	w.env.T.Helper()
	return w.env.Get(w.Ref(version, name))
}

// List reads the Widgets of all namespaces at a version. The cache may answer; Stored is the truth.
func (w *Widgets) List(version string) []object.Object {
	w.env.T.Helper()
	return w.env.List(w.Group+"/"+version, "Widget", "")
}

// Stored reads the Widgets from etcd, ordered by namespace and name.
func (w *Widgets) Stored() []object.Object {
	w.env.T.Helper()
	var objects []object.Object
	for _, stored := range w.env.Stored(w.Group, "widgets") {
		objects = append(objects, stored.Object)
	}
	return objects
}

// StoredAt counts the Widgets in etcd by version: {"v1": 3, "v2": 97}.
func (w *Widgets) StoredAt() map[string]int {
	w.env.T.Helper()
	counts := map[string]int{}
	for _, o := range w.Stored() {
		counts[object.Version(o.APIVersion())]++
	}
	return counts
}

// Revisions takes a snapshot of the Widgets in etcd.
func (w *Widgets) Revisions() Revisions {
	w.env.T.Helper()
	return w.env.Revisions(w.Group, "widgets")
}
