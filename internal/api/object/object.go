// Package object holds Kubernetes objects as JSON values, with the one way to name them, to address
// their fields and to compare them. It imports nothing from this module.
//
// A value is nil, bool, int64, float64, string, []any or map[string]any, as in client-go's unstructured.
// Objects are shared between goroutines and caches, so nothing changes one in place: With and Without copy.
package object

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Object is the content of one Kubernetes object.
type Object map[string]any

// Of returns a value as an Object, which is nil unless the value is a map.
func Of(value any) Object {
	content, _ := value.(map[string]any)
	return content
}

// IsEncrypted reports a document that SOPS has encrypted.
func (o Object) IsEncrypted() bool { return o.Map("sops")["mac"] != nil }

// Decode parses JSON and keeps integers exact.
func Decode(data []byte) (Object, error) {
	var content map[string]any
	if err := kjson.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	if content == nil {
		return nil, errors.New("null is not an object")
	}
	return content, nil
}

// JSON encodes a value with sorted keys. It panics on what is not a JSON value, which is a bug in the caller.
func JSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Readable encodes a value for people: as JSON, but with <, > and & left as they are.
func Readable(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(out.Bytes())
}

// Text returns the string at a path, or "".
func (o Object) Text(keys ...string) string {
	text, _ := o.at(keys).(string)
	return text
}

// List returns the list at a path, or nil.
func (o Object) List(keys ...string) []any {
	list, _ := o.at(keys).([]any)
	return list
}

// Map returns the map at a path, or nil.
func (o Object) Map(keys ...string) Object {
	content, _ := o.at(keys).(map[string]any)
	return content
}

func (o Object) at(keys []string) any {
	var value any = map[string]any(o)
	for _, key := range keys {
		content, _ := value.(map[string]any)
		value = content[key]
	}
	return value
}

// APIVersion returns apiVersion.
func (o Object) APIVersion() string { return o.Text("apiVersion") }

// Kind returns kind.
func (o Object) Kind() string { return o.Text("kind") }

// Name returns metadata.name.
func (o Object) Name() string { return o.Text("metadata", "name") }

// Namespace returns metadata.namespace.
func (o Object) Namespace() string { return o.Text("metadata", "namespace") }

// UID returns metadata.uid.
func (o Object) UID() string { return o.Text("metadata", "uid") }

// ResourceVersion returns metadata.resourceVersion.
func (o Object) ResourceVersion() string { return o.Text("metadata", "resourceVersion") }

// ManagedFields returns metadata.managedFields.
func (o Object) ManagedFields() []any { return o.List("metadata", "managedFields") }

// Owners returns metadata.ownerReferences. Each has an apiVersion and a kind, as an object has.
func (o Object) Owners() []Object {
	var references []Object
	for _, value := range o.List("metadata", "ownerReferences") {
		reference, _ := value.(map[string]any)
		references = append(references, reference)
	}
	return references
}

// Terminating reports whether the object is being deleted.
func (o Object) Terminating() bool { return o.Text("metadata", "deletionTimestamp") != "" }

// Labels returns a copy of metadata.labels.
func (o Object) Labels() map[string]string {
	labels := map[string]string{}
	for key, value := range o.Map("metadata", "labels") {
		labels[key], _ = value.(string)
	}
	return labels
}

// GroupKind returns the kind, without its version.
func (o Object) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: Group(o.APIVersion()), Kind: o.Kind()}
}

// IsSecret reports whether the object's values must never be printed.
func (o Object) IsSecret() bool { return o.GroupKind() == Secret }

// Secret is the kind whose values are never printed.
var Secret = schema.GroupKind{Kind: "Secret"}

// String names the object as every message does: "Widget shop/cart".
func (o Object) String() string { return Name(o.Kind(), o.Namespace(), o.Name()) }

// Name names an object that is not at hand.
func Name(kind, namespace, name string) string {
	if namespace == "" {
		return kind + " " + name
	}
	return kind + " " + namespace + "/" + name
}

// Key identifies an object whatever version it is read at.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

// Key returns the object's key.
func (o Object) Key() Key { return Key{o.GroupKind(), o.Namespace(), o.Name()} }

// Group returns the group of an apiVersion: "apps" for "apps/v1", and "" for "v1".
func Group(apiVersion string) string {
	return apiVersion[:max(strings.IndexByte(apiVersion, '/'), 0)]
}

// Version returns the version of an apiVersion.
func Version(apiVersion string) string {
	return apiVersion[strings.IndexByte(apiVersion, '/')+1:]
}

// assigned are the keys of metadata that only a server sets.
var assigned = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink",
	"deletionTimestamp", "deletionGracePeriodSeconds"}

// IsAssigned reports whether only a server sets the field at path.
func IsAssigned(path Path) bool {
	for _, key := range assigned {
		if path.HasPrefix(Keys("metadata", key)) {
			return true
		}
	}
	return false
}

// Unassigned returns the object without the metadata that only a server sets.
func (o Object) Unassigned() Object {
	for _, key := range assigned {
		o = o.Without(Keys("metadata", key))
	}
	return o
}

// FoldStringData does what the server does with a Secret's stringData, so that it can be compared with what is stored.
func (o Object) FoldStringData() Object {
	if !o.IsSecret() {
		return o
	}
	for key, value := range o.Map("stringData") {
		text, ok := value.(string)
		if !ok {
			return o // The server refuses it.
		}
		o = o.With(Keys("data", key), base64.StdEncoding.EncodeToString([]byte(text)))
	}
	return o.Without(Keys("stringData"))
}

// WithNewUID returns the object with a uid, as a server would give it.
func (o Object) WithNewUID() Object { return o.With(Keys("metadata", "uid"), string(uuid.NewUUID())) }
