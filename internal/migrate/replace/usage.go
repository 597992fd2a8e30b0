package replace

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// usage returns what an object takes of a quota. The server tells that only of the first quota that is exceeded.
func usage(r kube.Resource, obj object.Object) kube.Amounts {
	count := func(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
	amounts := kube.Amounts{"count/" + r.GroupResource().String(): count(1)}
	if r.Group() != "" {
		return amounts
	}
	switch phase := obj.Text("status", "phase"); {
	case r.Kind == "Pod" && obj.UID() != "" && (phase == "Succeeded" || phase == "Failed"):
		return amounts
	case r.Kind == "Pod":
		var pod corev1.Pod
		_ = json.Unmarshal(object.JSON(obj), &pod) // The server has validated it.
		for name, amount := range podresource.PodRequests(&pod, podresource.PodResourcesOptions{}) {
			amounts[string(name)], amounts["requests."+string(name)] = amount, amount
		}
		for name, amount := range podresource.PodLimits(&pod, podresource.PodResourcesOptions{}) {
			amounts["limits."+string(name)] = amount
		}
	case r.Kind == "Service":
		var service corev1.Service
		_ = json.Unmarshal(object.JSON(obj), &service)
		ports, balanced := service.Spec.Ports, service.Spec.Type == corev1.ServiceTypeLoadBalancer
		if !ptr.Deref(service.Spec.AllocateLoadBalancerNodePorts, true) {
			ports = slices.DeleteFunc(ports, func(port corev1.ServicePort) bool { return port.NodePort == 0 })
		}
		if balanced || service.Spec.Type == corev1.ServiceTypeNodePort {
			amounts["services.nodeports"] = count(len(ports))
		}
		if balanced {
			amounts["services.loadbalancers"] = count(1)
		}
	case r.Kind == "PersistentVolumeClaim":
		var claim corev1.PersistentVolumeClaim
		_ = json.Unmarshal(object.JSON(obj), &claim)
		class, size := ptr.Deref(claim.Spec.StorageClassName, "")+".storageclass.storage.k8s.io/", *claim.Spec.Resources.Requests.Storage()
		amounts["requests.storage"], amounts[class+"requests.storage"], amounts[class+r.Plural] = size, size, count(1)
	}
	amounts[r.Plural] = count(1)
	return amounts
}

// quota is a ResourceQuota.
type quota struct {
	kube.Quota
	scopes
}

// scopes says which objects a quota counts.
type scopes struct {
	Scopes        []string
	ScopeSelector corev1.ScopeSelector
}

// counts takes what scopesOf gives.
func (s scopes) counts(of labels.Set) bool {
	var selector metav1.LabelSelector
	for _, name := range s.Scopes {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: name, Operator: metav1.LabelSelectorOpExists})
	}
	for _, e := range s.ScopeSelector.MatchExpressions {
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: string(e.ScopeName), Operator: metav1.LabelSelectorOperator(e.Operator), Values: e.Values})
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err != nil || parsed.Empty() || of != nil && parsed.Matches(of)
}

// scopesOf returns the scopes that an object is in, as labels. It is nil for a kind that no scope can hold.
func scopesOf(obj object.Object) labels.Set {
	in := labels.Set{}
	class := func(scope corev1.ResourceQuotaScope, field string) {
		if name := obj.Text("spec", field); name != "" {
			in[string(scope)] = name
		}
	}
	either := func(holds bool, scope corev1.ResourceQuotaScope) {
		if !holds {
			scope = "Not" + scope
		}
		in[string(scope)] = ""
	}
	switch obj.APIVersion() + " " + obj.Kind() {
	case "v1 PersistentVolumeClaim":
		class(corev1.ResourceQuotaScopeVolumeAttributesClass, "volumeAttributesClassName")
	case "v1 Pod":
		class(corev1.ResourceQuotaScopePriorityClass, "priorityClassName")
		either(obj.Map("spec")["activeDeadlineSeconds"] != nil, corev1.ResourceQuotaScopeTerminating)
		takes := growth(usage(kube.Resource{APIVersion: "v1", Kind: "Pod"}, obj.Unassigned()), nil)
		either(!slices.ContainsFunc([]string{"cpu", "memory", "limits.cpu", "limits.memory"}, func(name string) bool {
			_, has := takes[name]
			return has
		}), corev1.ResourceQuotaScopeBestEffort)
		either(slices.ContainsFunc(object.Leaves(nil, obj.Map("spec")["affinity"]), func(leaf object.Leaf) bool {
			return slices.Contains(leaf.Path, object.Segment{Key: "namespaceSelector"}) ||
				slices.Contains(leaf.Path, object.Segment{Key: "namespaces"}) && !object.IsEmpty(leaf.Value, object.EmptyList)
		}), corev1.ResourceQuotaScopeCrossNamespacePodAffinity)
	default:
		return nil
	}
	return in
}
