package kube

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// builtInGroups are the groups with a dot that Kubernetes serves itself. Others under k8s.io,
// such as gateway.networking.k8s.io, come from CRDs.
var builtInGroups = strings.Fields(`admissionregistration apiextensions apiregistration authentication authorization
	certificates coordination discovery events flowcontrol.apiserver internal.apiserver lifecycle networking node
	rbac.authorization resource scheduling storage storagemigration`)

// clusterKinds are the built-in kinds that have no namespace.
var clusterKinds = strings.Fields(`APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle
	CSIDriver CSINode CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema IngressClass IPAddress MutatingAdmissionPolicy
	MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy
	PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass StorageVersionMigration ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)

// statuslessKinds are the common built-in kinds that have no status subresource.
var statuslessKinds = strings.Fields(`ClusterRole ClusterRoleBinding ConfigMap ControllerRevision CSIDriver CSINode Endpoints
	EndpointSlice Event IngressClass Lease LimitRange MutatingWebhookConfiguration NetworkPolicy PodTemplate PriorityClass
	Role RoleBinding RuntimeClass Secret ServiceAccount StorageClass ValidatingWebhookConfiguration`)

// NamespacedBuiltIns returns the built-in kinds that count as the contents of a namespace, for when no cluster can say.
func NamespacedBuiltIns() []Resource {
	var resources []Resource
	for _, group := range []string{
		"v1 ConfigMap Endpoints LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
		"apps/v1 ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
		"autoscaling/v2 HorizontalPodAutoscaler",
		"batch/v1 CronJob Job",
		"coordination.k8s.io/v1 Lease",
		"discovery.k8s.io/v1 EndpointSlice",
		"networking.k8s.io/v1 Ingress NetworkPolicy",
		"policy/v1 PodDisruptionBudget",
		"rbac.authorization.k8s.io/v1 Role RoleBinding",
		"resource.k8s.io/v1 ResourceClaim ResourceClaimTemplate",
		"storage.k8s.io/v1 CSIStorageCapacity",
	} {
		words := strings.Fields(group)
		for _, kind := range words[1:] {
			resources = append(resources, Guess(words[0], kind))
		}
	}
	return resources
}

// IsBuiltIn reports whether Kubernetes itself serves the group. A CRD's group must have a dot.
func IsBuiltIn(group string) bool {
	prefix, ok := strings.CutSuffix(group, ".k8s.io")
	return !strings.Contains(group, ".") || ok && slices.Contains(builtInGroups, prefix)
}

// Guess gives the resource that a kind most likely has, for when no cluster can say.
// It takes a custom kind to be namespaced and to have a status subresource.
func Guess(apiVersion, kind string) Resource {
	builtIn := IsBuiltIn(object.Group(apiVersion))
	// The kind may be as kubectl takes it: in lower case, or a plural.
	name := plural(strings.ToLower(kind))
	isIt := func(known string) bool { return plural(strings.ToLower(known)) == name }
	return Resource{
		APIVersion: apiVersion, Kind: kind, Plural: name,
		Namespaced: !builtIn || !slices.ContainsFunc(clusterKinds, isIt),
		HasStatus:  !builtIn || !slices.ContainsFunc(statuslessKinds, isIt),
	}
}

func plural(name string) string {
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case ends("ss", "us", "is", "as", "dns", "x", "ch", "sh"):
		return name + "es"
	case ends("s"):
		return name
	case ends("y") && !ends("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}
