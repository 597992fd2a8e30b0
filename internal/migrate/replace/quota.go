package replace

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

// checkQuota refuses a recreate that a quota would not let back. The dry-run of its create has exceeded one,
// which it may only because the original is still counted. original is nil if an earlier step of a plan makes it.
func (r *replacer) checkQuota(ctx context.Context, original, next object.Object, exceeded kube.Quota) error {
	wanted := usage(r.to.Resource, next)
	maps.Copy(wanted, exceeded.Requested)
	freed := wanted
	if original != nil {
		freed = usage(r.to.Resource, original)
	}
	quotas, err := r.quotas(ctx, next.Namespace())
	if kube.IsForbidden(err) {
		r.Findings.Info("unchecked", next.String(), "", "the ResourceQuota "+exceeded.Name+" is full, "+
			"and whether another is over its limit cannot be seen without the right to list them")
		quotas, err = []kube.Quota{exceeded}, nil
	}
	for _, quota := range quotas {
		if name := overLimit(quota, wanted, freed); name != "" {
			used, hard := quota.Used[name], quota.Hard[name]
			return fault.Refusedf("the ResourceQuota %s would not let it be created again: %s is at %s of %s. "+
				"Raise that quota first", quota.Name, name, &used, &hard)
		}
	}
	return err
}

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

// overLimit returns a resource of which a quota has too little left for what is wanted, once some has been freed.
func overLimit(quota kube.Quota, wanted, freed kube.Amounts) string {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		amount, needed := wanted[name], quota.Used[name].DeepCopy()
		needed.Add(amount)
		needed.Sub(freed[name])
		if hard, limited := quota.Hard[name]; limited && !amount.IsZero() && needed.Cmp(hard) > 0 {
			return name
		}
	}
	return ""
}

// quotas returns those of a namespace, whatever their scopes, and in a plan as earlier steps leave them.
func (r *replacer) quotas(ctx context.Context, namespace string) (quotas []kube.Quota, err error) {
	type resourceQuota struct {
		Spec   struct{ Hard kube.Amounts }
		Status struct{ Used kube.Amounts }
	}
	all, err := store.OpenServed(ctx, r.Store, kube.ResourceQuotas.APIVersion, kube.ResourceQuotas.Kind, store.Query{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = store.All(ctx, all, "", func(_ context.Context, item kube.Item) error {
		var quota resourceQuota
		err := json.Unmarshal(object.JSON(item.Object), &quota)
		mu.Lock()
		defer mu.Unlock()
		quotas = append(quotas, kube.Quota{Name: item.Name(), Used: quota.Status.Used, Hard: quota.Spec.Hard})
		return err
	})
	slices.SortFunc(quotas, func(a, b kube.Quota) int { return strings.Compare(a.Name, b.Name) })
	return quotas, err
}
