package widget

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Every field is a pointer or omitzero, so that conversion neither drops a zero value nor invents one.
// Server-side apply sends a webhook parts of objects, and an invented zero value stops it from pruning.

// V1 is a Widget at v1.
type V1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   *V1Spec `json:"spec,omitzero"`
	Status *Status `json:"status,omitzero"`
}

// V2 is a Widget at v2.
type V2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   *V2Spec `json:"spec,omitzero"`
	Status *Status `json:"status,omitzero"`
}

// V1Spec is the spec at v1.
type V1Spec struct {
	Size *int32 `json:"size,omitzero"`
	Settings
}

// V2Spec is the spec at v2.
type V2Spec struct {
	Replicas *int32 `json:"replicas,omitzero"`
	Settings
}

// Settings is the part of the spec that both versions share.
type Settings struct {
	Note      *string         `json:"note,omitzero"`
	Colour    *string         `json:"colour,omitzero"`
	Color     *string         `json:"color,omitzero"`
	Paused    *bool           `json:"paused,omitzero"`
	Quota     *int64          `json:"quota,omitzero"`
	Listeners []Listener      `json:"listeners,omitzero"`
	Config    json.RawMessage `json:"config,omitzero"`
}

// Listener is a port that a Widget serves.
type Listener struct {
	Name *string `json:"name,omitzero"`
	Port *int32  `json:"port,omitzero"`
}

// Status is the status at both versions.
type Status struct {
	Phase      *string     `json:"phase,omitzero"`
	Conditions []Condition `json:"conditions,omitzero"`
}

// Condition is one aspect of a Widget's health.
type Condition struct {
	Type    *string `json:"type,omitzero"`
	Status  *string `json:"status,omitzero"`
	Message *string `json:"message,omitzero"`
}

// DeepCopyObject implements runtime.Object.
func (w *V1) DeepCopyObject() runtime.Object { return deepCopy(w) }

// DeepCopyObject implements runtime.Object.
func (w *V2) DeepCopyObject() runtime.Object { return deepCopy(w) }

// deepCopy stands in for generated code. The webhook never calls it, so its speed does not matter.
func deepCopy[T V1 | V2](in *T) *T {
	out := new(T)
	data, err := json.Marshal(in)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		panic(err)
	}
	return out
}
