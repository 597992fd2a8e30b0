package check

import (
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/helm"
)

// This file works out what an installer makes of a manifest and a live CRD. It is pure.

// method is how an installer writes.
type method string

const (
	serverSide method = "server-side apply"
	clientSide method = "client-side apply"
	// helmPatch is Helm's patch from the last release's manifest to the next.
	helmPatch method = "Helm's patch"
	replacing method = "a replacement"
)

// installer is who has installed a CRD, and so will most likely install the next release of it.
type installer struct {
	method  method
	manager string
	// forces says that it takes fields from other managers unasked.
	forces bool
	// previous is the manifest that it sent the last time, if that is known.
	previous object.Object
}

var (
	specPath     = object.Keys("spec")
	versionsPath = specPath.Key("versions")
	caBundlePath = object.Keys("spec", "conversion", "webhook", "clientConfig", "caBundle")
	// gitOps holds the managers of Argo CD and Flux that keep no Helm release.
	gitOps  = []string{"argocd-controller", "kustomize-controller"}
	forcing = append([]string{"helm-controller"}, gitOps...)
)

// installerOf goes by who owns the group. Whoever edits a CRD by hand takes its versions, but not that.
func installerOf(live object.Object) installer {
	var applier, updater, annotator object.Object
	for _, entry := range managedfields.Entries(live) {
		switch ownsGroup := managedfields.Names(entry, specPath.Key("group")); {
		case ownsGroup && managedfields.IsApply(entry) && entry.Text("time") >= applier.Text("time"):
			applier = entry
		case ownsGroup && !managedfields.IsApply(entry):
			updater = entry
		}
		if !managedfields.IsApply(entry) && managedfields.Names(entry, managedfields.LastApplied) {
			annotator = entry
		}
	}
	lastApplied, _ := live.Get(managedfields.LastApplied)
	text, _ := lastApplied.(string)
	previous, _ := object.Decode([]byte(text))
	manager, isOfRelease := applier.Text("manager"), helm.OwnerOf(live).Name != ""
	// An apply that changes nothing leaves no time. If it still owns the versions, nobody has changed those since.
	isLatest := annotator.Text("time") <= applier.Text("time") || applier.Text("time") == "" && managedfields.Names(applier, versionsPath)
	switch {
	case applier != nil && isLatest && (manager != "helm" || isOfRelease):
		return installer{method: serverSide, manager: manager, forces: slices.Contains(forcing, manager)}
	case isOfRelease && (previous == nil || updater.Text("manager") == "helm"):
		return installer{method: helmPatch, manager: updater.Text("manager")}
	case previous != nil:
		return installer{method: clientSide, previous: previous}
	case manager == "helm" || updater.Text("manager") == "helm":
		return byHand
	}
	return installer{method: replacing}
}

// byHand is how people apply what Helm leaves to them, and what is too large for client-side apply.
var byHand = installer{method: serverSide, manager: "kubectl", forces: true}

// sent returns a manifest as the installer sends it.
func (i installer) sent(manifest, live object.Object) object.Object {
	sent := manifest.Unassigned().Without(object.Keys("status")).Without(object.Keys("metadata", "namespace")).Without(managedfields.Path)
	if owner := helm.OwnerOf(live); owner.Name != "" && (i.method == helmPatch || i.manager == "helm" || i.manager == "helm-controller") {
		sent = sent.With(compare.Labels.Key(helm.ManagedByLabel), "Helm").With(compare.Annotations.Key(helm.NameAnnotation), owner.Name).
			With(compare.Annotations.Key(helm.NamespaceAnnotation), owner.Namespace)
	}
	if i.method == clientSide {
		sent = sent.With(managedfields.LastApplied, string(object.JSON(sent.Without(managedfields.LastApplied)))+"\n")
	}
	return sent
}

// merged returns the CRD as the server is asked to store it.
func (i installer) merged(manifest, live object.Object) (object.Object, error) {
	sent := i.sent(manifest, live)
	var patch []byte
	var err error
	switch {
	case live == nil || i.method == replacing:
		return sent, nil
	case i.method == clientSide:
		patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch(object.JSON(i.previous), object.JSON(sent), object.JSON(live))
	case i.previous != nil:
		patch, err = jsonpatch.CreateMergePatch(object.JSON(i.sent(i.previous, live)), object.JSON(sent))
	default:
		return i.withOthersFields(sent, live), nil
	}
	if err == nil {
		patch, err = jsonpatch.MergePatch(object.JSON(live), patch)
	}
	if err != nil {
		return nil, err
	}
	return object.Decode(patch)
}

// withOthersFields adds the fields that the manifest lacks and another manager owns.
func (i installer) withOthersFields(sent, live object.Object) object.Object {
	for _, field := range fieldsOf(live) {
		if _, has := sent.Get(field.Path); !has && len(i.othersOwning(live, field.Path)) > 0 {
			sent = sent.With(field.Path, field.Value)
		}
	}
	return sent
}

func (i installer) othersOwning(live object.Object, path object.Path) (managers []string) {
	for _, entry := range managedfields.Entries(live) {
		if manager := entry.Text("manager"); managedfields.Names(entry, path) && (manager != i.manager || i.method == serverSide && !managedfields.IsApply(entry)) {
			managers = append(managers, manager)
		}
	}
	return managers
}

// fieldsOf lists the spec's fields, the labels and the annotations. Each list of a CRD is one field.
func fieldsOf(definition object.Object) (fields []object.Leaf) {
	var visit func(path object.Path, value any)
	visit = func(path object.Path, value any) {
		below, isMap := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(below)) {
			visit(path.Key(key), below[key])
		}
		if !isMap && value != nil {
			fields = append(fields, object.Leaf{Path: path, Value: value})
		}
	}
	for _, path := range []object.Path{specPath, compare.Labels, compare.Annotations} {
		value, _ := definition.Get(path)
		visit(path, value)
	}
	return fields
}

// defaulted returns a CRD with the API server's defaults.
func defaulted(definition object.Object) (*crd.Definition, object.Object, error) {
	def, err := crd.Parse(object.JSON(definition))
	if err != nil {
		return nil, nil, err
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(def.CustomResourceDefinition)
	content, err := object.Decode(object.JSON(def.CustomResourceDefinition))
	return def, content, err
}

// leftovers lists the fields of a merged spec that are not as the manifest has them. Both have their defaults.
// A caBundle is not among them while the manifest has a webhook, since that is how injectors are meant to work.
func leftovers(merged, manifest object.Object) (paths []object.Path) {
	for _, field := range fieldsOf(merged) {
		wanted, _ := manifest.Get(field.Path)
		isInjected := slices.Equal(field.Path, caBundlePath) && manifest.Text("spec", "conversion", "strategy") == "Webhook"
		if field.Path.HasPrefix(specPath) && !object.Equal(wanted, field.Value) && !isInjected {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// annotationBytes is what the server holds against its limit of 256 KiB.
func annotationBytes(obj object.Object) (size int) {
	for key := range obj.Map("metadata", "annotations") {
		size += len(key) + len(obj.Text("metadata", "annotations", key))
	}
	return size
}
