package apply

import (
	"bytes"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// This file is about who owns what in a CRD. It is pure.

var (
	specPath       = object.Keys("spec")
	groupPath      = specPath.Key("group")
	conversionPath = specPath.Key("conversion")
	clientPath     = conversionPath.Key("webhook").Key("clientConfig")
)

func objectOf(def *crd.Definition) object.Object {
	obj, _ := object.Decode(def.Source) // It has been parsed.
	return obj
}

// isInjected reports a field that was put in by someone who does not install the CRD.
func isInjected(live object.Object, path object.Path) bool {
	return slices.ContainsFunc(managedfields.Entries(live), func(entry object.Object) bool {
		installs := slices.ContainsFunc([]object.Path{groupPath, specPath.Key("versions"), managedfields.LastApplied}, func(own object.Path) bool {
			return managedfields.Names(entry, own)
		})
		return managedfields.Names(entry, path) && !installs && entry.Text("manager") != kube.Manager
	})
}

// withInjected gives a CRD what its manifest leaves to an injector: the caBundle, and the Service where the same one
// has corrected that. Many manifests hold a newline in the place of a caBundle.
func withInjected(def, live *crd.Definition) *crd.Definition {
	return changed(def, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		if !def.HasWebhook() || spec.Conversion.Webhook == nil || spec.Conversion.Webhook.ClientConfig == nil {
			return
		}
		config := spec.Conversion.Webhook.ClientConfig
		hasOwn := len(bytes.TrimSpace(config.CABundle)) > 0
		if !hasOwn {
			config.CABundle = nil
		}
		if live == nil || !live.HasWebhook() {
			return
		}
		present, obj := live.ClientConfig(), objectOf(live)
		byInjector := isInjected(obj, clientPath.Key("caBundle"))
		if !hasOwn || byInjector && def.Webhook() == live.Webhook() {
			config.CABundle = present.CABundle
		}
		if hasOwn || !byInjector || config.Service == nil || present.Service == nil {
			return
		}
		if isInjected(obj, clientPath.Key("service").Key("namespace")) {
			config.Service.Namespace = present.Service.Namespace
		}
		if isInjected(obj, clientPath.Key("service").Key("name")) {
			config.Service.Name = present.Service.Name
		}
	})
}

// keepsConversion reports an operator that puts its webhook into the CRD by itself, and versions that need one.
func keepsConversion(manifest, live *crd.Definition) bool {
	return live != nil && live.HasWebhook() && manifest.Spec.Conversion == nil && !manifest.SchemasAgree() &&
		isInjected(objectOf(live), conversionPath.Key("strategy"))
}

func isOurs(entry object.Object) bool {
	return entry.Text("manager") == kube.Manager && entry.Text("subresource") == ""
}

// handedOver returns a CRD's entries with all that we own given to the entry of its installer. With none, which may be
// nil, we keep the group alone: that cannot change, so whoever installs the CRD next meets no conflict.
func handedOver(live, installer object.Object) []object.Object {
	var entries []object.Object
	for _, entry := range managedfields.Entries(live) {
		switch {
		case !isOurs(entry):
		case installer != nil:
			entry = installer.With(object.Keys("fieldsV1"), entry["fieldsV1"]).With(object.Keys("time"), entry["time"])
		case managedfields.Names(entry, groupPath):
			entry = entry.With(object.Keys("fieldsV1"), map[string]any{"f:spec": map[string]any{"f:group": map[string]any{}}})
		default:
			continue
		}
		entries = append(entries, entry)
	}
	if len(entries) == 0 { // The server ignores an empty list.
		return managedfields.Entries(live)
	}
	return managedfields.Merged(entries)
}
