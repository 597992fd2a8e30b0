// Package widget is the API of a small sample operator: the Widget CRD of its old and new release, and a
// conversion webhook on controller-runtime with switches for the faults that real webhooks have had.
package widget

import (
	_ "embed" // for the manifests

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// Group is the API group in the manifests.
const Group = "example.com"

var (
	//go:embed crds/old.yaml
	oldRelease string
	//go:embed crds/new.yaml
	newRelease string
)

// OldCRD returns the CRD of the old release, which has v1 alone.
func OldCRD() *apiextensionsv1.CustomResourceDefinition { return parse(oldRelease) }

// NewCRD returns the CRD of the new release, which serves v1 and v2, stores v2 and converts by webhook.
func NewCRD() *apiextensionsv1.CustomResourceDefinition { return parse(newRelease) }

func parse(manifest string) *apiextensionsv1.CustomResourceDefinition {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.UnmarshalStrict([]byte(manifest), &crd); err != nil {
		panic(err)
	}
	return &crd
}
