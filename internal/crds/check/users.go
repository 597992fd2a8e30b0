package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/pkg/report"
)

// checkUsers looks through the rest of the cluster for what names a version that goes. Each look needs permissions of its own,
// and is taken only where it could find something.
func (c *Checker) checkUsers(ctx context.Context, upgrades []*upgrade) {
	those := func(wanted func(*upgrade) bool) []*upgrade {
		return slices.DeleteFunc(slices.Clone(upgrades), func(u *upgrade) bool { return !wanted(u) })
	}
	losing := those(func(u *upgrade) bool { return len(u.going()) > 0 })
	if losing = slices.DeleteFunc(losing, func(u *upgrade) bool { return u.route != nil && u.route.HelmReleases }); len(losing) > 0 {
		c.checkHelmManifests(ctx, losing)
	}
	dropping := those(func(u *upgrade) bool {
		return len(u.going()) > 0 || len(slices.DeleteFunc(listed(u.live), u.next.Lists)) > 0
	})
	if len(dropping) > 0 {
		c.checkAdmission(ctx, dropping)
	}
	if scaled := those(func(u *upgrade) bool { return hasScale(u.live) && (len(u.going()) > 0 || !hasScale(u.next)) }); len(scaled) > 0 {
		c.checkScaleTargets(ctx, scaled)
	}
	if owning := those(func(u *upgrade) bool { return len(u.going()) > 0 && u.hasObjects }); len(owning) > 0 {
		c.checkOwnerReferences(ctx, owning)
	}
}

// referenced returns the upgrade whose kind a reference names, and whether it names a version that goes.
func referenced(upgrades []*upgrade, reference object.Object) (_ *upgrade, goes bool) {
	for _, u := range upgrades {
		if reference.Kind() == u.live.Spec.Names.Kind && object.Group(reference.APIVersion()) == u.live.Spec.Group {
			return u, slices.Contains(u.going(), object.Version(reference.APIVersion()))
		}
	}
	return nil, false
}

// moveTo says what a user of a version that goes is to name in its place.
func (u *upgrade) moveTo() string {
	if successor := u.successor(); successor != "" {
		return u.live.APIVersion(successor)
	}
	return u.next.APIVersion(u.next.Storage()) + ", under a release in between that serves both,"
}

func (c *Checker) checkHelmManifests(ctx context.Context, upgrades []*upgrade) {
	err := helm.Each(ctx, c.optional(), helm.ID{}, func(release helm.Release) {
		for _, obj := range release.Objects {
			u, goes := referenced(upgrades, obj)
			// Helm reads a release's manifest before it changes the CRDs among its templates. What it drops, it deletes afterwards.
			isKept := func(next yamlfile.Found) bool {
				return next.Object.Name() == obj.Name() && next.Object.GroupKind() == obj.GroupKind()
			}
			if !goes || release.ID == c.replaced.id && c.replaced.isWhole && u.manifest.IsTemplate() && slices.ContainsFunc(c.Input.Others, isKept) {
				continue
			}
			c.add(report.Error, "helm-release-version", "Release "+release.String(), "", fault.Advice{
				What: fmt.Sprintf("Helm's manifest has %s %s, which the next CRD does not serve", obj.Kind(), obj.APIVersion()),
				Why:  "Such a release can then be neither upgraded nor uninstalled",
				Fix:  "move each release to a chart that has " + u.moveTo() + " first\nor have `upgrade apply` rewrite their stored manifests, with --helm-releases"})
		}
	})
	if err != nil {
		c.couldNotSee("the records of Helm releases were not read, for manifests that name a version which goes", err)
	}
}

// eachOfKind visits the objects of a kind at the cluster's preferred version, or as the input has them. A kind that
// the cluster lacks has none.
func (c *Checker) eachOfKind(ctx context.Context, group, kind string, visit func(object.Object)) {
	resources, err := c.optional().DiscoverGroup(ctx, group)
	if i := slices.IndexFunc(resources, func(r kube.Resource) bool { return r.Kind == kind }); i >= 0 {
		err = kube.Each(ctx, c.optional(), kube.Query{Resource: resources[i]}, func(item kube.Item) error {
			if next := c.declaring(item.Object); next != nil {
				visit(next)
			} else if !c.replaced.isWhole || !c.replaced.owns(item.Object) { // Helm deletes that one.
				visit(item.Object)
			}
			return nil
		})
	}
	if err != nil {
		c.couldNotSee("no "+kind+" was looked at, for a version that goes", err)
	}
}

// scalers has the kinds that scale another object, with the field that names it.
var scalers = []struct{ group, kind, field string }{
	{"autoscaling", "HorizontalPodAutoscaler", "scaleTargetRef"},
	{"autoscaling.k8s.io", "VerticalPodAutoscaler", "targetRef"},
	{"keda.sh", "ScaledObject", "scaleTargetRef"},
}

func (c *Checker) checkScaleTargets(ctx context.Context, upgrades []*upgrade) {
	for _, scaler := range scalers {
		c.eachOfKind(ctx, scaler.group, scaler.kind, func(obj object.Object) {
			target, path := obj.Map("spec", scaler.field), ".spec."+scaler.field
			switch u, goes := referenced(upgrades, target); {
			case u != nil && !hasScale(u.next):
				c.add(report.Error, "scale-target", obj.String(), path, fault.Advice{
					What: "it scales a kind that loses its /scale subresource, " + u.live.Name, Fix: "keep the subresource, or delete the autoscaler"})
			case goes:
				c.add(report.Warning, "scale-target", obj.String(), path, fault.Advice{
					What: fmt.Sprintf("it scales %s %s, which the next CRD does not serve", target.Kind(), target.APIVersion()),
					Why:  "Kubernetes' own autoscaler goes by the group and the kind alone, but others do not", Fix: "name " + u.next.APIVersion(u.next.Readable()) + " there"})
			}
		})
	}
}

// checkOwnerReferences lists the metadata of every kind.
func (c *Checker) checkOwnerReferences(ctx context.Context, upgrades []*upgrade) {
	const what = " could not be looked at, for ownerReferences that name a version which goes"
	client := c.optional()
	kinds, err := client.PersistentKinds(ctx)
	if err != nil {
		c.couldNotSee("some kinds"+what, err)
	}
	var mu sync.Mutex
	var unseen []string
	var group errgroup.Group
	group.SetLimit(8)
	for _, kind := range slices.DeleteFunc(kinds, func(r kube.Resource) bool { return r.Kind == kube.Events.Kind }) {
		group.Go(func() error {
			err := eachDiscovered(ctx, client, kind, func(item kube.Item) error {
				for _, owner := range item.Owners() {
					if u, goes := referenced(upgrades, owner); goes {
						u.reportChild(item.Object, owner)
					}
				}
				return nil
			})
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				unseen = append(unseen, kind.GroupResource().String())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		slices.Sort(unseen)
		c.couldNotSee(fmt.Sprintf("%s (%s)%s", fault.Count(len(unseen), "kind"), fault.Cut(strings.Join(unseen, ", "), 120), what), err)
	}
}

// eachDiscovered lists the metadata of a kind that discovery named. That lags behind a CRD which has just changed or gone.
func eachDiscovered(ctx context.Context, client *kube.Client, kind kube.Resource, visit func(kube.Item) error) error {
	return client.Await(ctx, func() error {
		err := kube.Each(ctx, client, kube.Query{Resource: kind, MetadataOnly: true}, visit)
		if !kube.IsNotFound(err) || kind.IsBuiltIn() {
			return err
		}
		switch def, readErr := client.CRD(ctx, kind.GroupResource().String()); {
		case readErr != nil:
			return err
		case def == nil:
			return nil
		case def.Readable() == "":
			return err
		default:
			kind = kube.ResourceOf(def, def.Readable())
			return kube.NotYet(err)
		}
	})
}

func (u *upgrade) reportChild(child, owner object.Object) {
	when := "run first"
	if u.route != nil {
		when = "afterwards, run"
	} else if !u.next.Serves(u.live.Storage()) {
		when = "once " + u.next.Storage() + " is the storage version, run"
	}
	u.add(report.Warning, "stale-owner-reference", child.String(), ".metadata.ownerReferences", fault.Advice{
		What: fmt.Sprintf("owned by %s %s, which the next CRD does not serve", owner.Kind(), owner.APIVersion()),
		Why:  "Unless the operator writes that reference again, it is not collected when its owner is deleted",
		Fix:  fmt.Sprintf("%s: upgrade storage %s --children %s/%s", when, u.live.Name, child.APIVersion(), child.Kind())})
}
