package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// namesOf returns what no two CRDs of a group may share. Resources and kinds are two sets of names.
func namesOf(names apiextensionsv1.CustomResourceDefinitionNames) (all []string) {
	for _, name := range slices.Concat([]string{names.Plural, cmp.Or(names.Singular, strings.ToLower(names.Kind))}, names.ShortNames) {
		all = append(all, "name "+name)
	}
	return append(all, "kind "+names.Kind, "kind "+cmp.Or(names.ListKind, names.Kind+"List"))
}

// checkNames finds names that are taken. The server stores such a CRD, and then does not serve it under them.
func (c *Checker) checkNames(ctx context.Context, upgrades []*upgrade) {
	holders := map[string]string{}
	hold := func(group, holder string, names []string) {
		for _, name := range names {
			holders[group+" "+name] = cmp.Or(holders[group+" "+name], holder)
		}
	}
	asks := func(u *upgrade) []string {
		return slices.DeleteFunc(namesOf(u.next.Spec.Names), func(name string) bool {
			return u.live != nil && slices.Contains(namesOf(u.live.Status.AcceptedNames), name)
		})
	}
	for _, u := range upgrades {
		hold(u.next.Spec.Group, u.next.Name, slices.DeleteFunc(namesOf(u.next.Spec.Names), func(name string) bool { return slices.Contains(asks(u), name) }))
	}
	for _, other := range c.installed {
		_, group, _ := strings.Cut(other.Name(), ".")
		isWanted := slices.ContainsFunc(upgrades, func(u *upgrade) bool { return u.next.Spec.Group == group && len(asks(u)) > 0 })
		if !isWanted || slices.ContainsFunc(upgrades, func(u *upgrade) bool { return u.next.Name == other.Name() }) || slices.Contains(c.replaced.deleted, other.Name()) {
			continue
		}
		if def, err := c.optional().CRD(ctx, other.Name()); err != nil {
			c.couldNotSee("the other CRDs of "+group+" were not looked at, for names that collide", err)
		} else if def != nil {
			hold(group, def.Name, namesOf(def.Status.AcceptedNames))
		}
	}
	for _, u := range upgrades {
		for _, name := range asks(u) {
			if holder := holders[u.next.Spec.Group+" "+name]; holder != "" && holder != u.next.Name {
				effect := "The CRD is stored, but never served"
				if u.live != nil {
					effect = "The CRD goes on under the names that it has"
				}
				c.add(report.Error, "name-conflict", u.name(), ".spec.names", fault.Advice{What: fmt.Sprintf("the %s is taken", name),
					Why: effect, By: holder, Fix: "take the name out of one of the two CRDs"})
			}
		}
		hold(u.next.Spec.Group, u.next.Name, asks(u))
	}
}
