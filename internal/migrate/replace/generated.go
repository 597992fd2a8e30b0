package replace

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// allocations returns where a Service has ports and addresses that no other may have.
func allocations(service object.Object) []object.Path {
	if !isService(service) {
		return nil
	}
	paths := []object.Path{object.Keys("spec", "healthCheckNodePort")}
	if service.Text("spec", "clusterIP") != "None" {
		paths = append(paths, object.Keys("spec", "clusterIP"), object.Keys("spec", "clusterIPs"))
	}
	for i := range service.List("spec", "ports") {
		paths = append(paths, object.Keys("spec", "ports").Index(i).Key("nodePort"))
	}
	return paths
}

// withoutAllocations leaves those out of a Service that the original has; all, if that is not on the cluster.
func withoutAllocations(next object.Object, original kube.Item) object.Object {
	for _, path := range allocations(next) {
		wanted, isSet := next.Get(path)
		if isSet && (!original.Exists() || slices.ContainsFunc(allocations(original.Object), func(held object.Path) bool {
			value, _ := original.Get(held)
			return object.Equal(value, wanted)
		})) {
			next = next.Without(path)
		}
	}
	return next
}

// withoutGenerated leaves out what the server makes anew in a create that lacks it. An edit removes such a field
// in order to get another value, so it is no fault that one comes.
func withoutGenerated(obj, next object.Object) object.Object {
	paths := allocations(obj)
	if isService(obj) {
		for _, key := range []string{"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"} {
			paths = append(paths, object.Keys("spec", key))
		}
	}
	if obj.GroupKind() == (schema.GroupKind{Group: "batch", Kind: "Job"}) {
		paths = []object.Path{object.Keys("spec", "selector")}
		template := object.Keys("spec", "template", "metadata")
		for _, whole := range []object.Path{compare.Labels, template, template.Key("labels")} {
			if _, kept := next.Get(whole); !kept {
				paths = append(paths, whole)
			}
		}
		for _, labels := range []object.Path{compare.Labels, template.Key("labels")} {
			for _, key := range []string{"controller-uid", "job-name"} {
				paths = append(paths, labels.Key(key), labels.Key("batch.kubernetes.io/"+key))
			}
		}
	}
	for _, path := range paths {
		obj = obj.Without(path)
	}
	return obj
}
