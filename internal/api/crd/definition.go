// Package crd reads CustomResourceDefinitions, and predicts what their schemas do to an object
// with the API server's own code.
package crd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/upgrade/upgrade/internal/fault"
)

// Definition is a CustomResourceDefinition. It is safe for concurrent use, and must not be changed.
type Definition struct {
	*apiextensionsv1.CustomResourceDefinition
	// Source is the JSON that it was parsed from, if it was, with any keys that a CRD does not have.
	Source  []byte
	schemas map[string]func() *Schema
}

// New wraps a CRD.
func New(crd *apiextensionsv1.CustomResourceDefinition) *Definition {
	d := &Definition{CustomResourceDefinition: crd, schemas: map[string]func() *Schema{}}
	for _, v := range crd.Spec.Versions {
		d.schemas[v.Name] = sync.OnceValue(func() *Schema {
			// A CRD made through apiextensions v1beta1 may still prune nothing.
			if v.Schema == nil || crd.Spec.PreserveUnknownFields {
				return nil
			}
			return newSchema(v.Schema.OpenAPIV3Schema)
		})
	}
	return d
}

// Parse reads a CRD from JSON.
func Parse(data []byte) (*Definition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := json.Unmarshal(data, &crd); err != nil {
		return nil, fmt.Errorf("not a valid CustomResourceDefinition: %w", err)
	}
	def := New(&crd)
	def.Source = data
	return def, nil
}

// IsGlob reports whether a CRD argument is a pattern, which takes permission to list CRDs.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }

// NoMatch is the error for a name or a glob that matches no CRD.
func NoMatch(pattern string) error {
	return fault.Refusedf("no CRD matches %q. Check the name with `kubectl get crd`; if the CRD need not be installed, mark it optional", pattern)
}

// Storage returns the version in which objects are written now.
func (d *Definition) Storage() string {
	for _, v := range d.Spec.Versions {
		if v.Storage {
			return v.Name
		}
	}
	return ""
}

// Served returns the versions that are served.
func (d *Definition) Served() []string {
	var served []string
	for _, v := range d.Spec.Versions {
		if v.Served {
			served = append(served, v.Name)
		}
	}
	return served
}

// Serves reports whether a version is served.
func (d *Definition) Serves(name string) bool { return slices.Contains(d.Served(), name) }

// Lists reports whether a version is in spec.versions, served or not.
func (d *Definition) Lists(name string) bool { return d.schemas[name] != nil }

// Version returns an entry of spec.versions, or nil.
func (d *Definition) Version(name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	for i := range d.Spec.Versions {
		if d.Spec.Versions[i].Name == name {
			return &d.Spec.Versions[i]
		}
	}
	return nil
}

// Readable returns the storage version if it is served, and otherwise one that is. It is "" if none is.
func (d *Definition) Readable() string {
	if served := d.Served(); len(served) > 0 && !d.Serves(d.Storage()) {
		return served[0]
	} else if len(served) == 0 {
		return ""
	}
	return d.Storage()
}

// SchemasAgree reports whether every version has room for all that another can hold, so that none needs a webhook.
func (d *Definition) SchemasAgree() bool {
	for _, from := range d.Spec.Versions {
		for _, to := range d.Spec.Versions {
			if len(d.Schema(from.Name).Dropped(d.Schema(to.Name))) > 0 {
				return false
			}
		}
	}
	return true
}

// WithoutUnusedSchemas is for a reader of many CRDs, who needs the schemas only of those that have a webhook.
func (d *Definition) WithoutUnusedSchemas() *Definition {
	light := *d.CustomResourceDefinition
	light.Spec.Versions = slices.Clone(light.Spec.Versions)
	for i := 0; i < len(light.Spec.Versions) && !d.HasWebhook(); i++ {
		light.Spec.Versions[i].Schema = nil
	}
	return New(&light)
}

// DeadWebhookCure says what to do about a conversion webhook that does not answer. It offers to take that out only if the schemas agree.
func (d *Definition) DeadWebhookCure() string {
	const cure = "bring the webhook back"
	if !d.SchemasAgree() {
		return cure
	}
	return cure + ". If it is gone for good, the versions' schemas agree, so do without it: kubectl patch crd " + d.Name +
		` --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`
}

// OldStored returns the versions other than the storage version in which objects may still be stored.
func (d *Definition) OldStored() []string {
	return slices.DeleteFunc(slices.Clone(d.Status.StoredVersions), func(name string) bool { return name == d.Storage() })
}

// HasWebhook reports whether a webhook converts between versions. Without one, only apiVersion changes.
func (d *Definition) HasWebhook() bool {
	return d.Spec.Conversion != nil && d.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// ClientConfig says how to reach the conversion webhook. A manifest may leave out any part of it, or all.
func (d *Definition) ClientConfig() apiextensionsv1.WebhookClientConfig {
	if !d.HasWebhook() || d.Spec.Conversion.Webhook == nil || d.Spec.Conversion.Webhook.ClientConfig == nil {
		return apiextensionsv1.WebhookClientConfig{}
	}
	return *d.Spec.Conversion.Webhook.ClientConfig
}

// Webhook says where the conversion webhook is, for messages: "Service widgets/webhook".
func (d *Definition) Webhook() string {
	switch config := d.ClientConfig(); {
	case config.URL != nil:
		return *config.URL
	case config.Service != nil:
		return "Service " + config.Service.Namespace + "/" + config.Service.Name
	}
	return "see the CRD's spec.conversion"
}

// APIVersion returns group/version.
func (d *Definition) APIVersion(name string) string { return d.Spec.Group + "/" + name }

// Schema returns the schema of a version. It is nil, and allows everything, where there is none to apply.
func (d *Definition) Schema(name string) *Schema {
	if !d.Lists(name) {
		return nil
	}
	return d.schemas[name]()
}

// VersionsChanged returns a time, on the server's clock, after which spec.versions did not change.
// It is zero if managedFields do not tell.
func (d *Definition) VersionsChanged() time.Time {
	var latest time.Time
	for _, entry := range d.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:versions"`)) {
			// The times are cut to whole seconds.
			if at := entry.Time.Add(time.Second); at.After(latest) {
				latest = at
			}
		}
	}
	return latest
}

// Older reports whether version a comes before b: v1alpha1, v1beta1, v1, v2alpha1, v2.
// Kubernetes' own order is by stability first, and would put v2alpha1 before v1.
func Older(a, b string) bool {
	var majorA, majorB int
	_, errA := fmt.Sscanf(a, "v%d", &majorA)
	_, errB := fmt.Sscanf(b, "v%d", &majorB)
	if errA == nil && errB == nil && majorA != majorB {
		return majorA < majorB
	}
	return version.CompareKubeAwareVersionStrings(a, b) < 0
}

// Superseded reports whether a version is unserved, or older than the storage version.
// managedFields entries should no longer name it.
func (d *Definition) Superseded(version string) bool {
	return version != d.Storage() && (!d.Serves(version) || Older(version, d.Storage()))
}

// IsOld reports a version that is to be retired: one that is Superseded or, after a way back, a newer one that was stored.
func (d *Definition) IsOld(version string) bool {
	return d.Superseded(version) || slices.Contains(d.OldStored(), version)
}
