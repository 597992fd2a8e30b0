package widget

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// Fault is a mistake that the webhook can be told to make.
type Fault string

// The faults that drop something do so from v1 to v2, where the loss would be stored.
const (
	DropLabels      Fault = "drop-labels"      // metadata.labels
	DropAnnotations Fault = "drop-annotations" // metadata.annotations
	DropNote        Fault = "drop-note"        // spec.note
	DropStatus      Fault = "drop-status"      // all of status
	RoundQuota      Fault = "round-quota"      // spec.quota passes through a float64, which only alters large values
	CrashOnPartial  Fault = "crash-on-partial" // panics, in both directions, on an object with no spec
)

// Faults lists every fault.
func Faults() []Fault {
	return []Fault{DropLabels, DropAnnotations, DropNote, DropStatus, RoundQuota, CrashOnPartial}
}

// Handler returns the conversion webhook for Widgets of an API group. With no faults it is sound.
func Handler(group string, faults ...Fault) http.Handler {
	scheme := runtime.NewScheme()
	kind := schema.GroupKind{Group: group, Kind: "Widget"}
	scheme.AddKnownTypeWithName(kind.WithVersion("v1"), &V1{})
	scheme.AddKnownTypeWithName(kind.WithVersion("v2"), &V2{})
	registry := conversion.NewRegistry()
	if err := registry.RegisterConverter(kind, converter(faults)); err != nil {
		panic(err) // only a second converter for the kind is refused
	}
	return conversion.NewWebhookHandler(scheme, registry)
}

type converter []Fault

func (c converter) has(fault Fault) bool { return slices.Contains(c, fault) }

// ConvertObject implements conversion.Converter.
func (c converter) ConvertObject(_ context.Context, src, dst runtime.Object) error {
	switch src := src.(type) {
	case *V1:
		c.up(src, dst.(*V2))
	case *V2:
		c.down(src, dst.(*V1))
	default:
		return fmt.Errorf("%T is not a Widget", src)
	}
	return nil
}

func (c converter) up(src *V1, dst *V2) {
	dst.ObjectMeta, dst.Status = c.metadata(src.ObjectMeta), src.Status
	if c.has(DropStatus) {
		dst.Status = nil
	}
	if src.Spec == nil && !c.has(CrashOnPartial) {
		return
	}
	dst.Spec = &V2Spec{Replicas: src.Spec.Size, Settings: src.Spec.Settings}
	if c.has(DropNote) {
		dst.Spec.Note = nil
	}
	if c.has(RoundQuota) && dst.Spec.Quota != nil {
		*dst.Spec.Quota = int64(float64(*dst.Spec.Quota))
	}
}

func (c converter) down(src *V2, dst *V1) {
	dst.ObjectMeta, dst.Status = src.ObjectMeta, src.Status
	if src.Spec == nil && !c.has(CrashOnPartial) {
		return
	}
	dst.Spec = &V1Spec{Size: src.Spec.Replicas, Settings: src.Spec.Settings}
}

func (c converter) metadata(meta metav1.ObjectMeta) metav1.ObjectMeta {
	if c.has(DropLabels) {
		meta.Labels = nil
	}
	if c.has(DropAnnotations) {
		meta.Annotations = nil
	}
	return meta
}
