package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Item is an object, and the bytes in which the server sent it. Both are nil for one that does not exist.
type Item struct {
	object.Object
	Raw []byte
}

// Exists reports whether there is an object.
func (i Item) Exists() bool { return i.Object != nil }

// Item decodes one object of the resource.
func (r Resource) Item(raw []byte) (Item, error) {
	obj, err := object.Decode(raw)
	if err != nil {
		return Item{}, fmt.Errorf("the API server sent a %s that is not JSON", r.Kind)
	}
	// Items of built-in lists have no type, and those of metadata-only lists have another.
	obj["apiVersion"], obj["kind"] = r.APIVersion, r.Kind
	return Item{obj, raw}, nil
}

func (c *Client) item(ctx context.Context, r Resource, req Request) (Item, error) {
	raw, err := c.Do(ctx, req)
	if err != nil {
		return Item{}, err
	}
	return r.Item(raw)
}

// Get reads an object from etcd, converted afresh. An object that is absent is no error.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string) (Item, error) {
	return c.get(ctx, r, namespace, name, nil)
}

// GetCached reads an object from the watch cache, converted as the webhook behaved when the cache was filled.
func (c *Client) GetCached(ctx context.Context, r Resource, namespace, name string) (Item, error) {
	return c.get(ctx, r, namespace, name, url.Values{"resourceVersion": {"0"}})
}

func (c *Client) get(ctx context.Context, r Resource, namespace, name string, query url.Values) (Item, error) {
	if name == "" || name == "." || name == ".." || r.Namespaced && namespace == "" {
		return Item{}, nil // No object has such a name, and the path would address something else.
	}
	item, err := c.item(ctx, r, Request{Method: http.MethodGet, Path: r.Path(namespace, name), Query: query})
	// A 404 that names no object says that the resource is not served, which proves nothing about the object.
	if details := answer(err).status.Details; IsNotFound(err) && details != nil && details.Name != "" {
		return Item{}, nil
	}
	return item, err
}

// Write holds the options of a write.
type Write struct {
	DryRun bool
	// Status sends it to the status subresource.
	Status bool
	// Strict makes a field that the schema lacks an error, where the server would drop it.
	Strict bool
	// Manager is the field manager, if not our own. Force lets an apply take fields from others.
	Manager string
	Force   bool
	// Warned is that of the Request.
	Warned func(text string)
}

func (w Write) request(method, path string, body []byte) Request {
	query := url.Values{"fieldManager": {Manager}}
	if w.Manager != "" {
		query.Set("fieldManager", w.Manager)
	}
	if w.Force {
		query.Set("force", "true")
	}
	if w.DryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	if w.Strict {
		query.Set("fieldValidation", metav1.FieldValidationStrict)
	}
	if w.Status {
		path += "/status"
	}
	return Request{Method: method, Path: path, Query: query, Body: body, Warned: w.Warned}
}

// Create creates an object.
func (c *Client) Create(ctx context.Context, r Resource, obj object.Object, w Write) (Item, error) {
	return c.item(ctx, r, w.request(http.MethodPost, r.Path(obj.Namespace(), ""), object.JSON(obj)))
}

// Update replaces an object, which must have a resourceVersion. It is for upgrade's own objects:
// those of users go through package write.
func (c *Client) Update(ctx context.Context, r Resource, obj object.Object) (Item, error) {
	return c.item(ctx, r, Write{}.request(http.MethodPut, r.Path(obj.Namespace(), obj.Name()), object.JSON(obj)))
}

// Patch patches the object that has the namespace and name of target.
func (c *Client) Patch(ctx context.Context, r Resource, target object.Object, kind types.PatchType, patch []byte, w Write) (Item, error) {
	req := w.request(http.MethodPatch, r.Path(target.Namespace(), target.Name()), patch)
	req.ContentType = string(kind)
	return c.item(ctx, r, req)
}

// Delete deletes the object if it still has the uid of target, and its resourceVersion if target has one.
func (c *Client) Delete(ctx context.Context, r Resource, target object.Object, propagation metav1.DeletionPropagation, dryRun bool) error {
	options := metav1.DeleteOptions{PropagationPolicy: &propagation, Preconditions: metav1.NewUIDPreconditions(target.UID())}
	if version := target.ResourceVersion(); version != "" {
		options.Preconditions.ResourceVersion = &version
	}
	req := Request{Method: http.MethodDelete, Path: r.Path(target.Namespace(), target.Name())}
	if dryRun {
		// With a body, the server reads the options there and ignores the query, which is for the fence.
		options.DryRun, req.Query = []string{metav1.DryRunAll}, url.Values{"dryRun": {metav1.DryRunAll}}
	}
	req.Body = object.JSON(options)
	_, err := c.Do(ctx, req)
	return err
}

// Into decodes the item into a typed value.
func Into[T any](item Item) (*T, error) {
	typed := new(T)
	if err := json.Unmarshal(item.Raw, typed); err != nil {
		return nil, fmt.Errorf("reading %s: %w", item.Object, err)
	}
	return typed, nil
}
