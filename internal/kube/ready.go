package kube

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

var jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}

// Ready reports whether an object is ready, and if not, why. Neither why nor the error names the object.
//
// Ready is kstatus's Current, but a Job must be Complete. Only a failed Job is an error: whatever else
// kstatus calls Failed, such as a Deployment past its progress deadline, can still recover.
func Ready(obj object.Object) (ready bool, why string, err error) {
	const longest = 300
	if obj.GroupKind() == jobKind {
		if failed := condition(obj, "Failed"); failed != nil {
			cause := cmp.Or(failed.Text("message"), failed.Text("reason"), "no reason is given")
			return false, "", fault.Refusedf("the Job failed: %s. Read its logs, then run it again", fault.Cut(cause, longest))
		}
		if condition(obj, "Complete") == nil {
			return false, "the Job is not complete", nil
		}
		return true, "", nil
	}
	result, unreadable := status.Compute(&unstructured.Unstructured{Object: obj})
	switch {
	case unreadable != nil:
		return false, "", fault.Refusedf("its status does not follow the Kubernetes conventions (%s), so readiness cannot be told. "+
			"Use a step with `wait: {until: ...}`", fault.Cut(unreadable.Error(), longest))
	case result.Status != status.CurrentStatus:
		return false, fault.Cut(cmp.Or(result.Message, fmt.Sprint("it is ", result.Status)), longest), nil
	}
	return true, "", nil
}

// condition returns the status condition of a type if it is True.
func condition(obj object.Object, kind string) object.Object {
	for _, item := range obj.List("status", "conditions") {
		if entry, _ := item.(map[string]any); entry["type"] == kind && entry["status"] == "True" {
			return entry
		}
	}
	return nil
}
