package testenv

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
)

// CRD is short for the typed CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

const crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// GetCRD reads a CRD.
func (c *Cluster) GetCRD(ctx context.Context, name string) (*CRD, error) {
	answer, err := c.Do(ctx, http.MethodGet, crdPath+"/"+name, "", nil)
	if err != nil {
		return nil, err
	}
	var crd CRD
	return &crd, json.Unmarshal(answer, &crd)
}

// ApplyCRD creates a CRD or replaces its spec, and returns once requests and discovery follow the new spec.
//
// Nothing in a CRD's status tells when that is. So each version gets a printer column that names the spec,
// and a list in table form shows which spec the server is using.
func (c *Cluster) ApplyCRD(ctx context.Context, crd *CRD) error {
	crd = crd.DeepCopy()
	crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	mark := markSpec(&crd.Spec)
	err := Poll(ctx, "the CRD "+crd.Name+" to be written", func() error {
		err := c.writeCRD(ctx, crd)
		if err != nil && !apierrors.IsConflict(err) {
			return finalError{err}
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.pollEach(ctx, "the CRD "+crd.Name+" to take effect", func(ctx context.Context) error {
		if err := c.established(ctx, crd.Name); err != nil {
			return err
		}
		return errors.Join(c.discovered(ctx, crd), c.serving(ctx, crd, mark))
	})
}

func markSpec(spec *apiextensionsv1.CustomResourceDefinitionSpec) string {
	column := apiextensionsv1.CustomResourceColumnDefinition{Name: "Generation", Type: "integer", JSONPath: ".metadata.generation", Priority: 1}
	for i := range spec.Versions {
		spec.Versions[i].AdditionalPrinterColumns = slices.DeleteFunc(spec.Versions[i].AdditionalPrinterColumns,
			func(other apiextensionsv1.CustomResourceColumnDefinition) bool { return other.Name == column.Name })
	}
	column.Description = fmt.Sprintf("spec %x", sha256.Sum256(object.JSON(spec)))
	for i := range spec.Versions {
		spec.Versions[i].AdditionalPrinterColumns = append(spec.Versions[i].AdditionalPrinterColumns, column)
	}
	return column.Description
}

func (c *Cluster) writeCRD(ctx context.Context, crd *CRD) error {
	live, err := c.GetCRD(ctx, crd.Name)
	switch {
	case apierrors.IsNotFound(err):
		_, err = c.Do(ctx, http.MethodPost, crdPath, jsonType, object.JSON(crd))
	case err == nil:
		live.Spec = crd.Spec
		_, err = c.Do(ctx, http.MethodPut, crdPath+"/"+crd.Name, jsonType, object.JSON(live))
	}
	return err
}

// established also backdates the condition: for 5 seconds after it, the server holds every create for 2.
func (c *Cluster) established(ctx context.Context, name string) error {
	live, err := c.GetCRD(ctx, name)
	if err != nil {
		return err
	}
	condition := apihelpers.FindCRDCondition(live, apiextensionsv1.Established)
	if condition == nil || condition.Status != apiextensionsv1.ConditionTrue {
		return fmt.Errorf("it is not established: %v", live.Status.Conditions)
	}
	if time.Since(condition.LastTransitionTime.Time) < time.Minute {
		condition.LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Minute))
		_, err = c.Do(ctx, http.MethodPut, crdPath+"/"+name+"/status", jsonType, object.JSON(live))
	}
	return err
}

func (c *Cluster) discovered(ctx context.Context, crd *CRD) error {
	storage, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(crd.Spec.Group + "/" + storage + "/" + crd.Spec.Names.Kind))
	for _, version := range crd.Spec.Versions {
		resource, err := c.discover(ctx, crd.Spec.Group+"/"+version.Name, crd.Spec.Names.Kind)
		switch {
		case !version.Served && !apierrors.IsNotFound(err):
			return fmt.Errorf("discovery still has %s", version.Name)
		case version.Served && err != nil:
			return err
		case version.Served && resource.StorageVersionHash != base64.StdEncoding.EncodeToString(sum[:8]):
			return fmt.Errorf("discovery of %s has another storage version", version.Name)
		case version.Served:
			// The list of all groups is kept by another controller.
			groups, err := c.Do(ctx, http.MethodGet, "/apis", "", nil)
			if err != nil || !bytes.Contains(groups, []byte(`"`+crd.Spec.Group+"/"+version.Name+`"`)) {
				return errors.Join(fmt.Errorf("/apis lacks %s", version.Name), err)
			}
		}
	}
	return nil
}

func (c *Cluster) serving(ctx context.Context, crd *CRD, mark string) error {
	// A list with a limit and no selector is served even while the cache cannot fill, and a list of an empty
	// namespace converts nothing. Without namespaces, one version that can be listed has to do.
	scope := ""
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		scope = "/namespaces/testenv-empty"
	}
	var errs []error
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		path := fmt.Sprintf("/apis/%s/%s%s/%s?limit=1", crd.Spec.Group, version.Name, scope, crd.Spec.Names.Plural)
		table, err := c.send(ctx, http.MethodGet, path, http.Header{"Accept": {"application/json;as=Table;g=meta.k8s.io;v=v1"}}, nil)
		if bytes.Contains(table, []byte(mark)) {
			return nil
		}
		errs = append(errs, fmt.Errorf("%s is not served by the new spec", version.Name), err)
	}
	return errors.Join(errs...)
}
