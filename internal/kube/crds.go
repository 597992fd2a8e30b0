package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/fault"
)

// CRD reads a CRD from the cluster. It returns nil if there is none.
func (c *Client) CRD(ctx context.Context, name string) (*crd.Definition, error) {
	item, err := c.Get(ctx, CRDs, "", name)
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", name, err)
	}
	if !item.Exists() {
		return nil, nil
	}
	return crd.Parse(item.Raw)
}

// FindCRDs returns the CRDs that a name or a glob matches, in order of name. None is no error.
func (c *Client) FindCRDs(ctx context.Context, pattern string) ([]*crd.Definition, error) {
	if strings.Contains(pattern, "/") {
		return nil, fault.Usagef("%q is not the name of a CRD. Give its plural and its group alone, as in widgets.example.com", pattern)
	}
	names := []string{pattern}
	if crd.IsGlob(pattern) {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fault.Usagef("%q is not a valid glob: use one such as '*.example.com'", pattern)
		}
		names = nil
		err := Each(ctx, c, Query{Resource: CRDs, MetadataOnly: true}, func(item Item) error {
			if matches, _ := path.Match(pattern, item.Name()); matches {
				names = append(names, item.Name())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var found []*crd.Definition
	for _, name := range names {
		d, err := c.CRD(ctx, name)
		if err != nil {
			return nil, err
		}
		if d != nil {
			found = append(found, d)
		}
	}
	return found, nil
}

// ResourceOf returns the custom resource that a CRD defines, at one version.
func ResourceOf(d *crd.Definition, name string) Resource {
	return Resource{
		APIVersion: d.APIVersion(name), Kind: d.Spec.Names.Kind, Plural: d.Spec.Names.Plural,
		Namespaced: d.Spec.Scope == apiextensionsv1.NamespaceScoped, Persistent: true,
		HasStatus: slices.ContainsFunc(d.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Name == name && v.Subresources != nil && v.Subresources.Status != nil
		}),
	}
}

// RereadCRD reads a CRD again, and fails unless its storage version cannot have changed since it was read.
// To change it and change it back takes two generations.
func (c *Client) RereadCRD(ctx context.Context, read *crd.Definition) (*crd.Definition, error) {
	now, err := c.CRD(ctx, read.Name)
	if err == nil && (now == nil || now.UID != read.UID || now.Storage() != read.Storage() || now.Generation > read.Generation+1) {
		return nil, fault.Retryf("CRD %s changed during the rewrite, so objects may be stored in any version. "+
			"storedVersions was left as it is. Run again", read.Name)
	}
	return now, err
}
