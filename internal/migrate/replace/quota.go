package replace

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
)

// checkQuota refuses a recreate that a quota would not let back. The dry-run of its create has exceeded one,
// which it may only because the original is still counted. original is nil if an earlier step of a plan makes it.
func (r *replacer) checkQuota(ctx context.Context, original object.Object, shown preview, exceeded kube.Quota) error {
	c, next := claimOf(r.to.Resource, original, shown), shown.stored
	if original == nil {
		c.originalScopes, c.freed = c.nextScopes, c.wanted
	}
	quotas, err := r.quotas(ctx, next.Namespace())
	if kube.IsForbidden(err) {
		r.Findings.Info("unchecked", next.String(), "", "the ResourceQuota "+exceeded.Name+" is full, "+
			"and whether another is over its limit cannot be seen without the permission to list them")
		quotas, err = []quota{{Quota: exceeded}}, nil
	}
	return cmp.Or(err, c.check(quotas))
}

// budget holds the quotas of a namespace as they were before any object grew, and what was promised to each since.
type budget struct {
	mu     sync.Mutex
	quotas []quota
	claims map[string]claim
}

// reserveQuota sets aside what a replacement takes beyond its original. No dry-run shows the others that are
// on their way, or in a plan those before it.
func (r *replacer) reserveQuota(ctx context.Context, original object.Object, shown preview) error {
	c, next := claimOf(r.to.Resource, original, shown), shown.stored
	if len(growth(c.wanted, c.freed)) == 0 && maps.Equal(c.originalScopes, c.nextScopes) {
		return nil
	}
	b, err := r.budgets.get(next.Namespace(), func() (*budget, error) {
		quotas, err := r.quotas(ctx, next.Namespace())
		return &budget{quotas: quotas, claims: map[string]claim{}}, err
	})
	if kube.IsForbidden(err) {
		r.Findings.Info("unchecked", next.String(), "", "it takes more of any ResourceQuota than before, "+
			"and whether there is room for all such objects cannot be seen without the permission to list quotas")
		return nil
	}
	if err != nil {
		return err
	}
	return b.reserve(next.Name(), c)
}

func (b *budget) reserve(name string, c claim) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier, ok := b.claims[name]; ok {
		b.tally(earlier, (*resource.Quantity).Sub)
		delete(b.claims, name)
	}
	if err := c.check(b.quotas); err != nil {
		return err
	}
	b.tally(c, (*resource.Quantity).Add)
	b.claims[name] = c
	return nil
}

func (b *budget) tally(c claim, enter func(*resource.Quantity, resource.Quantity)) {
	for _, q := range b.quotas {
		for name, more := range growth(c.on(q)) {
			used := q.Used[name].DeepCopy()
			enter(&used, more)
			q.Used[name] = used
		}
	}
}

// claim is what a recreate asks of quotas, and gives back to them.
type claim struct {
	originalScopes, nextScopes labels.Set
	wanted, freed              kube.Amounts
}

// claimOf goes by the dry-run, as defaults and admission may add to what is asked for.
func claimOf(r kube.Resource, original object.Object, shown preview) claim {
	c := claim{scopesOf(original), scopesOf(shown.stored), usage(r, shown.stored.Unassigned()), usage(r, original)}
	maps.Copy(c.wanted, shown.requested)
	return c
}

// on returns the part of a claim that a quota counts.
func (c claim) on(q quota) (wanted, freed kube.Amounts) {
	if q.counts(c.nextScopes) {
		wanted = c.wanted
	}
	if q.counts(c.originalScopes) {
		freed = c.freed
	}
	return wanted, freed
}

func (c claim) check(quotas []quota) error {
	for _, q := range quotas {
		wanted, freed := c.on(q)
		if name := overLimit(q.Quota, wanted, freed); name != "" {
			used, hard := q.Used[name], q.Hard[name]
			return fault.Refusedf("the ResourceQuota %s would not let it be created again: %s is at %s of %s. "+
				"Raise that quota first, or run again if the step has made others smaller", q.Name, name, &used, &hard)
		}
	}
	return nil
}

func growth(wanted, freed kube.Amounts) kube.Amounts {
	more := kube.Amounts{}
	for name, amount := range wanted {
		amount = amount.DeepCopy()
		if amount.Sub(freed[name]); amount.Sign() > 0 {
			more[name] = amount
		}
	}
	return more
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

// quotas returns those of a namespace, in a plan as earlier steps leave them.
func (r *replacer) quotas(ctx context.Context, namespace string) (quotas []quota, err error) {
	type resourceQuota struct {
		Spec struct {
			Hard kube.Amounts
			scopes
		}
		Status struct{ Used kube.Amounts }
	}
	all, err := store.OpenServed(ctx, r.Store, kube.ResourceQuotas.APIVersion, kube.ResourceQuotas.Kind, store.Query{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = store.All(ctx, all, "", func(_ context.Context, item kube.Item) error {
		var read resourceQuota
		read.Status.Used = kube.Amounts{}
		err := json.Unmarshal(object.JSON(item.Object), &read)
		mu.Lock()
		defer mu.Unlock()
		quotas = append(quotas, quota{kube.Quota{Name: item.Name(), Used: read.Status.Used, Hard: read.Spec.Hard}, read.Spec.scopes})
		return err
	})
	slices.SortFunc(quotas, func(a, b quota) int { return strings.Compare(a.Name, b.Name) })
	return quotas, err
}
