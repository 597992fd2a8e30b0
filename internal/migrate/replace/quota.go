package replace

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// checkQuota refuses a recreate that a quota would not let back. The dry-run of its create has exceeded one,
// which it may only because the original is still counted.
func (r *replacer) checkQuota(ctx context.Context, original kube.Item, next object.Object, exceeded kube.Quota) error {
	counts, one := r.countNames(), resource.MustParse("1")
	wanted, freed := maps.Clone(exceeded.Requested), maps.Clone(exceeded.Requested)
	if original.Exists() && slices.ContainsFunc(slices.Collect(maps.Keys(wanted)), func(name string) bool { return !slices.Contains(counts, name) }) {
		// The same refusal of a second original tells what the first takes up.
		again := withoutAllocations(original.Object, original)
		_, err := r.to.Predict(ctx, write.Request{After: again}, write.DryRun)
		if fault.ExitCode(err) == fault.ExitRetry && !kube.IsConflict(err) {
			return err
		}
		second, _ := kube.ExceededQuota(err)
		freed = kube.Amounts{}
		maps.Copy(freed, second.Requested)
	}
	for _, name := range counts {
		wanted[name], freed[name] = one, one
	}
	others, err := r.quotas(ctx, next.Namespace())
	for _, quota := range append([]kube.Quota{exceeded}, others...) {
		if name := overLimit(quota, wanted, freed); name != "" {
			used, hard := quota.Used[name], quota.Hard[name]
			return fault.Refusedf("the ResourceQuota %s would not let it be created again: %s is at %s of %s. "+
				"Raise that quota first",
				quota.Name, name, &used, &hard)
		}
	}
	return err
}

// countNames returns the names by which a quota counts the objects of the kind.
func (r *replacer) countNames() []string {
	names := []string{"count/" + r.to.Resource.GroupResource().String()}
	if r.to.Resource.Group() == "" {
		names = append(names, r.to.Resource.Plural)
	}
	return names
}

// overLimit returns a resource of which a quota has too little left for what is wanted, once some has been freed.
func overLimit(quota kube.Quota, wanted, freed kube.Amounts) string {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		needed := quota.Used[name].DeepCopy()
		needed.Add(wanted[name])
		needed.Sub(freed[name])
		if hard, limited := quota.Hard[name]; limited && needed.Cmp(hard) > 0 {
			return name
		}
	}
	return ""
}

// quotas returns those of a namespace that count all its objects, if they may be read. A refusal names only one.
func (r *replacer) quotas(ctx context.Context, namespace string) (quotas []kube.Quota, err error) {
	type resourceQuota struct {
		Status struct{ Used, Hard kube.Amounts }
	}
	err = kube.Each(ctx, r.env.Client, kube.Query{Resource: kube.ResourceQuotas, Namespace: namespace}, func(item kube.Item) error {
		quota, err := kube.Into[resourceQuota](item)
		if err == nil && item.List("spec", "scopes") == nil && item.Map("spec", "scopeSelector") == nil {
			quotas = append(quotas, kube.Quota{Name: item.Name(), Used: quota.Status.Used, Hard: quota.Status.Hard})
		}
		return err
	})
	if kube.IsForbidden(err) {
		return nil, nil
	}
	return quotas, err
}
