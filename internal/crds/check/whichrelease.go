package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// This file works out which Helm release the input replaces.

// releases returns those that match an id and fit.
func (c *Checker) releases(ctx context.Context, id helm.ID, fits func(helm.Release) bool) (ids []helm.ID, err error) {
	err = helm.Each(ctx, c.optional(), id, func(release helm.Release) {
		if fits(release) && !slices.Contains(ids, release.ID) {
			ids = append(ids, release.ID)
		}
	})
	return ids, err
}

// findRelease goes by the flag, else by the owner of most of the input's CRDs, else by the chart.
func (c *Checker) findRelease(ctx context.Context, upgrades []*upgrade) (found helm.ID) {
	if c.Release.Name != "" {
		return c.namedRelease(ctx)
	}
	votes := map[helm.ID]int{}
	for _, u := range upgrades {
		if owner := helm.OwnerOf(u.current); owner.Name != "" {
			if votes[owner]++; votes[owner] > votes[found] {
				found = owner
			}
		}
	}
	chart := c.Input.chart()
	switch {
	case chart == "":
		return found
	case found.Name == "":
		return c.releaseOfChart(ctx, chart, upgrades)
	}
	hasChart := func(release helm.Release) bool { return release.Chart == chart }
	if own, err := c.releases(ctx, found, hasChart); err != nil || len(own) > 0 {
		return found
	}
	// Either the owner changes its chart, or the CRDs move to another release.
	others, _ := c.releases(ctx, helm.ID{}, hasChart)
	if len(others) == 0 {
		return found
	}
	owner := found
	if len(others) == 1 && (others[0].Namespace == c.Release.Namespace || owner.Namespace != c.Release.Namespace) {
		found = others[0]
	}
	c.add(report.Warning, Unchecked, "", "", fault.Advice{What: fmt.Sprintf("the input is taken to replace the Helm release %s, which is a guess", found),
		Why: fmt.Sprintf("%s owns its CRDs, and %s has its chart", owner, others[0]), Fix: "give --release"})
	return found
}

func (c *Checker) namedRelease(ctx context.Context) (found helm.ID) {
	if named, _ := c.releases(ctx, c.Release, func(helm.Release) bool { return true }); len(named) == 1 {
		return named[0]
	}
	for _, live := range c.installed { // -n may be the ledger's namespace, and not the release's.
		if owner := helm.OwnerOf(live); owner.Name == c.Release.Name && found != c.Release {
			found = owner
		}
	}
	return cmp.Or(found, c.Release)
}

// releaseOfChart picks among the releases of the input's chart, none of which owns one of its CRDs. The chart's name is not
// enough: Argo CD renders charts too, and static manifests keep the comments of `helm template`.
func (c *Checker) releaseOfChart(ctx context.Context, chart string, upgrades []*upgrade) helm.ID {
	if slices.ContainsFunc(upgrades, func(u *upgrade) bool { return slices.Contains(gitOps, installerOf(u.current).manager) }) {
		return helm.ID{}
	}
	ids, err := c.releases(ctx, helm.ID{}, func(release helm.Release) bool {
		isShared := func(other yamlfile.Found) bool { return release.Find(other.Object.Kind(), other.Object.Name()) != nil }
		isTemplate := func(live object.Object) bool { return release.Find(kube.CRDs.Kind, live.Name()) != nil }
		return release.Chart == chart && (slices.ContainsFunc(c.Input.Others, isShared) || slices.ContainsFunc(c.installed, isTemplate))
	})
	if near := slices.DeleteFunc(slices.Clone(ids), func(id helm.ID) bool { return id.Namespace != c.Release.Namespace }); len(near) > 0 {
		ids = near
	}
	if len(ids) == 1 {
		return ids[0]
	}
	mayBeDropped := func(live object.Object) bool {
		owner := helm.OwnerOf(live)
		return owner.Name != "" && (err != nil || slices.Contains(ids, owner) || owner.Namespace == c.Release.Namespace ||
			slices.ContainsFunc(upgrades, func(u *upgrade) bool { return strings.HasSuffix(live.Name(), "."+u.manifest.Spec.Group) }))
	}
	const unknown = "it is not known which Helm release the input replaces, and so which CRDs it drops"
	switch {
	case !slices.ContainsFunc(c.installed, mayBeDropped):
	case err != nil:
		c.couldNotSee(unknown+". If it replaces one, give --release", err)
	default:
		c.add(report.Warning, Unchecked, "", "", fault.Advice{What: unknown, Fix: "if it replaces one, give --release"})
	}
	return helm.ID{}
}
