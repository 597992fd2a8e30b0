package testenv

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Manager is the field manager of every write here but Apply.
const Manager = "testenv"

// Do sends a request as the administrator. It waits out a 429, which a resource answers while its cache fills.
// Any other failure is an error that k8s.io/apimachinery/pkg/api/errors understands.
func (c *Cluster) Do(ctx context.Context, method, path, contentType string, body []byte) (answer []byte, err error) {
	_ = Poll(ctx, path, func() error {
		answer, err = c.send(ctx, method, path, http.Header{"Content-Type": {contentType}}, body)
		if apierrors.IsTooManyRequests(err) {
			return err
		}
		return nil
	})
	return answer, err
}

func (c *Cluster) send(ctx context.Context, method, path string, header http.Header, body []byte) ([]byte, error) {
	host, isOther := ctx.Value(hostKey{}).(string)
	if !isOther {
		host = c.Config.Host
	}
	request, err := http.NewRequestWithContext(ctx, method, host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("User-Agent", Manager)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	var status metav1.Status
	if json.Unmarshal(answer, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s %s: %s", method, path, answer)}
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// Parse reads YAML documents, and leaves out the empty ones.
func Parse(text string) ([]object.Object, error) {
	var objects []object.Object
	reader := kyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err != nil {
			return nil, err
		}
		if string(document) == "null" {
			continue
		}
		o, err := object.Decode(document)
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
}

// Ref returns just enough of an object to name it to Get, Patch or Delete.
func Ref(apiVersion, kind, namespace, name string) object.Object {
	metadata := map[string]any{"name": name}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	return object.Object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}
}

func versionPath(apiVersion string) string {
	if object.Group(apiVersion) == "" {
		return "/api/" + apiVersion
	}
	return "/apis/" + apiVersion
}

func (c *Cluster) discover(ctx context.Context, apiVersion, kind string) (metav1.APIResource, error) {
	var list metav1.APIResourceList
	answer, err := c.Do(ctx, http.MethodGet, versionPath(apiVersion), "", nil)
	if err == nil {
		err = json.Unmarshal(answer, &list)
	}
	if err != nil {
		return metav1.APIResource{}, err
	}
	for _, resource := range list.APIResources {
		if resource.Kind == kind && !strings.Contains(resource.Name, "/") {
			return resource, nil
		}
	}
	return metav1.APIResource{}, apierrors.NewNotFound(schema.GroupResource{Group: apiVersion, Resource: "kinds"}, kind)
}

// Path returns the URL path of an object, or of its collection if it has no name.
func (c *Cluster) Path(ctx context.Context, o object.Object) (string, error) {
	resource, known := c.resources.Load(o.GroupKind())
	if !known {
		var err error
		if resource, err = c.discover(ctx, o.APIVersion(), o.Kind()); err != nil {
			return "", err
		}
		c.resources.Store(o.GroupKind(), resource)
	}
	path := versionPath(o.APIVersion())
	if o.Namespace() != "" {
		path += "/namespaces/" + o.Namespace()
	}
	path += "/" + resource.(metav1.APIResource).Name
	if o.Name() != "" {
		path += "/" + url.PathEscape(o.Name())
	}
	return path, nil
}

func (c *Cluster) call(ctx context.Context, method string, o object.Object, suffix, contentType string, body []byte) (object.Object, error) {
	path, err := c.Path(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	answer, err := c.Do(ctx, method, path+suffix, contentType, body)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return object.Decode(answer)
}

const (
	jsonType       = "application/json"
	mergePatchType = "application/merge-patch+json"
	applyType      = "application/apply-patch+yaml"
)

// Create creates an object. Where status is a subresource, the server ignores it: use PatchStatus.
func (c *Cluster) Create(ctx context.Context, o object.Object) (object.Object, error) {
	collection := Ref(o.APIVersion(), o.Kind(), o.Namespace(), "")
	return c.call(ctx, http.MethodPost, collection, "", jsonType, object.JSON(o))
}

// CreateMany creates build(0) to build(n-1), several at a time. build is called from one goroutine.
func (c *Cluster) CreateMany(ctx context.Context, n int, build func(i int) object.Object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		o := build(i)
		group.Go(func() error {
			_, err := c.Create(ctx, o)
			return err
		})
	}
	group.Go(ctx.Err)
	return group.Wait()
}

// Get reads the object that o names, at o's apiVersion.
func (c *Cluster) Get(ctx context.Context, o object.Object) (object.Object, error) {
	return c.call(ctx, http.MethodGet, o, "", "", nil)
}

// List reads every object of a kind in a namespace, or in all if that is "".
func (c *Cluster) List(ctx context.Context, apiVersion, kind, namespace string) ([]object.Object, error) {
	list, err := c.call(ctx, http.MethodGet, Ref(apiVersion, kind, namespace, ""), "", "", nil)
	if err != nil {
		return nil, err
	}
	var objects []object.Object
	for _, item := range list.List("items") {
		o := object.Object(item.(map[string]any))
		o["apiVersion"], o["kind"] = apiVersion, kind // lists of built-in kinds leave these out
		objects = append(objects, o)
	}
	return objects, nil
}

// Update replaces an object.
func (c *Cluster) Update(ctx context.Context, o object.Object) (object.Object, error) {
	return c.call(ctx, http.MethodPut, o, "", jsonType, object.JSON(o))
}

// Patch sends a merge patch, written in YAML or JSON.
func (c *Cluster) Patch(ctx context.Context, o object.Object, patch string) (object.Object, error) {
	return c.patch(ctx, o, "", patch)
}

// PatchStatus is Patch on the status subresource.
func (c *Cluster) PatchStatus(ctx context.Context, o object.Object, patch string) (object.Object, error) {
	return c.patch(ctx, o, "/status", patch)
}

func (c *Cluster) patch(ctx context.Context, o object.Object, subresource, patch string) (object.Object, error) {
	body, err := yaml.YAMLToJSONStrict([]byte(patch))
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPatch, o, subresource, mergePatchType, body)
}

// Apply is server-side apply, without force.
func (c *Cluster) Apply(ctx context.Context, manager string, o object.Object) (object.Object, error) {
	return c.call(ctx, http.MethodPatch, o, "?fieldManager="+url.QueryEscape(manager), applyType, object.JSON(o))
}

// Delete deletes an object. It does not wait for finalizers.
func (c *Cluster) Delete(ctx context.Context, o object.Object) error {
	_, err := c.call(ctx, http.MethodDelete, o, "", "", nil)
	return err
}
