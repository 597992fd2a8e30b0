package replace

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

// Service is the kind whose Endpoints are looked for before it is deleted.
var Service = schema.GroupKind{Kind: "Service"}

// checkDeletable refuses an object that must not be deleted, even for a moment, for what goes along with it.
// Deleting as Orphan spares only what the garbage collector would delete.
func (r *replacer) checkDeletable(ctx context.Context, obj object.Object) error {
	if risk := riskOfDeleting(obj); risk != "" && !r.Unverified {
		return fault.Refusedf("deleting it can delete %s, then add `unverified: true`", risk)
	}
	switch obj.GroupKind() {
	case schema.GroupKind{Kind: "Namespace"}, kube.CRDs.GroupKind():
		return fault.Refusedf("deleting it would delete everything in it. Use an edit")
	case Service:
		return r.checkEndpoints(ctx, obj)
	case schema.GroupKind{Kind: "ServiceAccount"}:
		return r.checkTokens(ctx, obj)
	}
	return nil
}

// riskOfDeleting says what may go along with an object that the API does not show, and what to do first.
func riskOfDeleting(obj object.Object) string {
	isScratch := func(value any) bool {
		volume, _ := value.(map[string]any)
		return volume["emptyDir"] != nil || volume["ephemeral"] != nil
	}
	switch kind := obj.Kind(); {
	case obj.GroupKind().Group != "":
	case kind == "PersistentVolume", kind == "PersistentVolumeClaim":
		return "the volume's data. Set the volume's reclaim policy to Retain"
	case kind == "Node":
		return "the pods that are bound to it. Drain it"
	case kind == "Pod" && obj.Text("spec", "nodeName") != "" && slices.ContainsFunc(obj.List("spec", "volumes"), isScratch):
		return "what its emptyDir and ephemeral volumes hold. Save that"
	case kind == "Service" && len(obj.List("status", "loadBalancer", "ingress")) > 0:
		return "its load balancer and that one's address. Reserve the address"
	}
	return ""
}

// checkEndpoints refuses a Service whose Endpoints no controller would make again. They cannot be saved and put back
// either: the endpoints controller deletes them by name, at any time after the Service has gone.
func (r *replacer) checkEndpoints(ctx context.Context, service object.Object) error {
	if len(service.Map("spec", "selector")) > 0 {
		return nil
	}
	var endpoints kube.Item
	all, err := store.OpenServed(ctx, r.Store, "v1", "Endpoints", store.Query{})
	if err == nil {
		endpoints, err = all.Get(ctx, service.Namespace(), service.Name())
	}
	switch {
	case kube.IsForbidden(err) && service.Text("spec", "type") == "ExternalName":
		return nil
	case kube.IsForbidden(err):
		return r.cannotLook("it has no selector, and the API server deletes its Endpoints with it", "get endpoints")
	case endpoints.Exists():
		return fault.Refusedf("it has no selector, and the API server would delete %s with it. "+
			"In earlier steps, create an EndpointSlice with those addresses, which stays, "+
			"and delete the Endpoints", endpoints)
	}
	return err
}

// checkTokens refuses a ServiceAccount that has a token in a Secret. That is bound to its uid.
func (r *replacer) checkTokens(ctx context.Context, account object.Object) error {
	tokens, err := r.tokens.get(account.Namespace(), func() (map[string][]object.Object, error) {
		return r.index(ctx, "v1", "Secret", account.Namespace(), func(secret object.Object) []string {
			if secret.Text("type") != "kubernetes.io/service-account-token" {
				return nil
			}
			return []string{secret.Text("metadata", "annotations", "kubernetes.io/service-account.name")}
		})
	})
	switch {
	case kube.IsForbidden(err):
		return r.cannotLook("the token controller deletes its token Secrets with it", "list secrets")
	case len(tokens[account.Name()]) > 0:
		return fault.Refusedf("the token controller would delete %s with it, and a new one would hold another token. "+
			"Use an edit, or delete that Secret in an earlier step", tokens[account.Name()][0])
	}
	return err
}

func (r *replacer) cannotLook(why, permission string) error {
	if r.Unverified {
		return nil
	}
	return fault.Refusedf("%s. Whether it has any cannot be seen without the permission to %s. "+
		"Grant that, or accept the risk with `unverified: true`", why, permission)
}
