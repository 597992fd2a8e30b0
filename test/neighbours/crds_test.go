package neighbours

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/testenv"
)

// schema is what sets one custom kind apart from the others.
type schema struct {
	// listType is "map" or "atomic". Without one, the whole object is free-form.
	listType string
	// hasV2 adds a version that discovery prefers, so the garbage collector writes at it.
	hasV2       bool
	v2LacksSize bool
}

// defaultedPath is a field that every schema but the free-form one has a default for.
var defaultedPath = path{"spec", "tier"}

type (
	props      = apiextensionsv1.JSONSchemaProps
	properties = map[string]props
)

func (s schema) crd(r resource, storageVersion string) *testenv.CRD {
	crd := &testenv.CRD{
		ObjectMeta: metav1.ObjectMeta{Name: r.plural + "." + r.group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: r.group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: r.kind, Plural: r.plural},
		},
	}
	versions := []string{"v1"}
	if s.hasV2 {
		versions = append(versions, "v2")
	}
	for _, version := range versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: version == storageVersion,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: s.root(version)},
			Subresources: &apiextensionsv1.CustomResourceSubresources{
				Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
			},
		})
	}
	return crd
}

func (s schema) root(version string) *props {
	if s.listType == "" {
		return &props{Type: "object", XPreserveUnknownFields: new(true)}
	}
	text := props{Type: "string"}
	items := props{Type: "array", XListType: &s.listType, Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{
		Type: "object", Required: []string{"host"},
		Properties: properties{"host": text, "value": text, "class": text, "note": text},
	}}}
	if s.listType == "map" {
		items.XListMapKeys = []string{"host"}
	}
	settings := props{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &text}}
	tier := props{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"standard"`)}}
	spec := properties{"items": items, "settings": settings, "size": text, "tier": tier}
	if version == "v2" && s.v2LacksSize {
		delete(spec, "size")
	}
	status := properties{"items": items, "settings": settings, "seen": text, "adopted": text}
	return &props{Type: "object", Properties: properties{
		"spec":   {Type: "object", Properties: spec},
		"status": {Type: "object", Properties: status},
	}}
}
