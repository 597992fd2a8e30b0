// Package verify finds the faults of a CRD's conversion before they reach stored data. It writes nothing.
// It may import webhook, loss, crd, sweep, kube, rights, object, fault and report.
//
// Objects come from three sources (the schema, samples, the cluster) and take two routes (straight to
// the webhook, or through the API server by reads and dry-runs). Each way there and back is a trip,
// and one judge reads all trips.
package verify

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/rights"
	"github.com/upgrade/upgrade/internal/sweep"
)

// DefaultLive is how many live objects are checked one by one, unless Options say otherwise.
const DefaultLive = 40

// Options tune a check. The zero value is ready to use.
type Options struct {
	// Samples are objects to check besides live and generated ones. Those of other kinds are left out.
	Samples []object.Object
	// Ignore covers the losses that the user accepts.
	Ignore []object.Path
	// WebhookURL leads to the webhook in place of the CRD's address. InPod allows a call to its Service.
	WebhookURL string
	InPod      bool
	// Seed picks the generated values.
	Seed uint64
	// Live is how many live objects are checked one by one. Fifty times as many are listed to choose from.
	Live int
	// Namespaces, if any, limit the live objects and the dry-runs.
	Namespaces []string
	// Namespace is an existing one, for dry-run creates.
	Namespace string
	// Retiring says that `storage` follows for this CRD. What that cures is then a warning, so that it gets to run.
	Retiring bool
	Progress sweep.Progress
}

// Rights lists what Run needs on a custom resource. RBAC does not tell a dry-run from a write.
func Rights(resource schema.GroupResource, namespaces []string) []rights.Right {
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	status := schema.GroupResource{Group: resource.Group, Resource: resource.Resource + "/status"}
	var list []rights.Right
	for _, namespace := range namespaces {
		list = append(list, rights.On(resource, namespace, "", "get", "list", "create", "patch")...)
		list = append(list, rights.On(status, namespace, "", "patch")...)
	}
	return list
}
