package kube

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Resource is a kind at one version, as a cluster serves it.
type Resource struct {
	APIVersion, Kind string
	// Plural is the name in URLs and in RBAC.
	Plural     string
	Namespaced bool
	// HasStatus says that status is a subresource.
	HasStatus bool
	// StorageHash identifies the storage version. Only discovery sets it, and not for every kind.
	StorageHash string
	// Persistent is set by discovery for a resource that can be listed and deleted.
	Persistent bool
	// aliases has the other names by which kubectl knows it, and isNative says that discovery shows it to be no CRD's.
	aliases  string
	isNative bool
}

// IsBuiltIn reports whether Kubernetes itself serves the resource. Of one that was discovered, it knows that for a new group too.
func (r Resource) IsBuiltIn() bool { return r.isNative || IsBuiltIn(r.Group()) }

// KeepsStatus reports whether a new object needs a write of its own for its status. Controllers rebuild that of built-in kinds.
func (r Resource) KeepsStatus() bool { return r.HasStatus && !r.IsBuiltIn() }

// The built-in resources that upgrade uses for its own ends.
var (
	ConfigMaps = Resource{APIVersion: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true}
	Secrets    = Resource{APIVersion: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true}
	Events     = Resource{APIVersion: "v1", Kind: "Event", Plural: "events", Namespaced: true}
	Leases     = Resource{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Plural: "leases", Namespaced: true}
	CRDs       = Resource{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions", HasStatus: true}
)

// Group returns the API group.
func (r Resource) Group() string { return object.Group(r.APIVersion) }

// Version returns the version.
func (r Resource) Version() string { return object.Version(r.APIVersion) }

// GroupKind returns the kind, without its version.
func (r Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group(), Kind: r.Kind}
}

// GroupResource returns the resource as RBAC names it.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group(), Resource: r.Plural}
}

// Status returns the status subresource as RBAC names it.
func (r Resource) Status() schema.GroupResource {
	return schema.GroupResource{Group: r.Group(), Resource: r.Plural + "/status"}
}

// IsStatus reports whether a change must go to the status subresource.
func (r Resource) IsStatus(change object.Change) bool {
	return r.HasStatus && change.Path[0].Key == "status"
}

// SplitStatus parts changes into those of one write each: the main resource's, then those of status. None is empty.
func (r Resource) SplitStatus(changes []object.Change) [][]object.Change {
	parts := [][]object.Change{
		slices.DeleteFunc(slices.Clone(changes), r.IsStatus),
		slices.DeleteFunc(slices.Clone(changes), func(change object.Change) bool { return !r.IsStatus(change) }),
	}
	return slices.DeleteFunc(parts, func(part []object.Change) bool { return len(part) == 0 })
}

// IsStorage reports whether discovery says that this is the version in which a custom resource is stored.
func (r Resource) IsStorage() bool {
	sum := sha256.Sum256([]byte(r.APIVersion + "/" + r.Kind))
	return r.StorageHash == base64.StdEncoding.EncodeToString(sum[:8])
}

// Path returns the URL path of an object, or with no name that of a list.
func (r Resource) Path(namespace, name string) string {
	path := versionPath(r.APIVersion)
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	path += "/" + r.Plural
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

func versionPath(apiVersion string) string {
	if object.Group(apiVersion) == "" {
		return "/api/" + apiVersion
	}
	return "/apis/" + apiVersion
}

// HasEndpoints reports whether a Service leads anywhere: to a name, or to an endpoint that is ready.
func (c *Client) HasEndpoints(ctx context.Context, namespace, name string) (ready bool, err error) {
	service, err := c.Get(ctx, Guess("v1", "Service"), namespace, name)
	if err != nil || !service.Exists() || service.Text("spec", "type") == "ExternalName" {
		return service.Exists(), err
	}
	query := Query{Resource: Guess("discovery.k8s.io/v1", "EndpointSlice"), Namespace: namespace, Labels: "kubernetes.io/service-name=" + name}
	err = Each(ctx, c, query, func(slice Item) error {
		for _, item := range slice.List("endpoints") {
			endpoint, _ := item.(map[string]any)
			ready = ready || object.Object(endpoint).Map("conditions")["ready"] != false
		}
		return nil
	})
	return ready, err
}

// Version returns the API server's release.
func (c *Client) Version(ctx context.Context) (*utilversion.Version, error) {
	var info version.Info
	if err := c.getJSON(ctx, "/version", &info); err != nil {
		return nil, err
	}
	return utilversion.ParseGeneric(info.GitVersion)
}

// getJSON decodes the answer to a GET into a typed value, which a 404 leaves as it is.
func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.Do(ctx, Request{Method: http.MethodGet, Path: path})
	if IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("GET %s: the answer is not what a Kubernetes API server sends: %w", path, err)
	}
	return nil
}
