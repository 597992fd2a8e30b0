package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/crds/diff"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// replaced is the Helm release that the input takes the place of.
type replaced struct {
	id helm.ID
	// record is zero if it could not be read.
	record  helm.Release
	ownsAny bool
	// isWhole says that the input is all of the next release, so that what it lacks goes.
	isWhole bool
	// deleted has the names of the CRDs that Helm will delete.
	deleted []string
}

// checkRelease finds what `helm upgrade` does to the CRDs, besides changing them.
func (c *Checker) checkRelease(ctx context.Context, upgrades []*upgrade) {
	r := &c.replaced
	r.id, r.isWhole = c.findRelease(ctx, upgrades), c.Release.Name != "" || c.Input.isRendered()
	if r.ownsAny = slices.ContainsFunc(c.installed, r.owns); r.id.Name != "" {
		err := helm.Each(ctx, c.optional(), r.id, func(release helm.Release) {
			if r.record.Name == "" {
				r.id, r.record = release.ID, release
			}
		})
		switch {
		case err != nil && slices.ContainsFunc(upgrades, func(u *upgrade) bool { return u.live != nil && installerOf(u.current).method == helmPatch }):
			c.couldNotSee("the record of the Helm release "+r.id.String()+" was not read, so its patch of the CRDs is worked out from their managers", err)
		case err == nil && c.Release.Name != "" && !r.exists():
			c.add(report.Warning, Unchecked, "", "", fault.Advice{What: "there is no Helm release " + r.id.String(), Fix: "check --release and -n, unless this is its first install"})
		}
	}
	for _, u := range upgrades {
		u.checkHelmTakesIt()
	}
	for _, live := range c.installed {
		stays := slices.ContainsFunc(c.Input.CRDs, func(m Manifest) bool { return m.Name == live.Name() && m.IsTemplate() })
		if r.has(live) && !stays && live.Text("metadata", "annotations", helm.KeepAnnotation) != "keep" {
			c.reportDeletion(ctx, live.Name())
		}
	}
}

// exists reports that the input is an upgrade, and no first install.
func (r replaced) exists() bool { return r.record.Name != "" || r.ownsAny }

// has reports that a CRD is among the release's templates. Helm deletes by its stored manifest, whoever owns the CRD by now.
func (r replaced) has(live object.Object) bool {
	if r.record.Name == "" {
		return r.owns(live)
	}
	return r.record.Find(kube.CRDs.Kind, live.Name()) != nil
}

func (r replaced) owns(live object.Object) bool {
	owner := helm.OwnerOf(live)
	return owner.Name != "" && owner.Name == r.id.Name && owner.Namespace == cmp.Or(r.id.Namespace, owner.Namespace)
}

func (c *Checker) reportDeletion(ctx context.Context, name string) {
	isWanted := slices.ContainsFunc(c.Input.CRDs, func(m Manifest) bool { return m.Name == name })
	if !c.replaced.isWhole && !isWanted {
		c.couldNotSee(fmt.Sprintf("the Helm release %s has CRDs that the input lacks. If the input is all of the next chart, "+
			"Helm deletes those with their objects: give --release to check that", c.replaced.id), nil)
		return
	}
	c.replaced.deleted = append(c.replaced.deleted, name)
	severity, what := report.Error, "`helm upgrade` will delete the CRD, and with it every object of that kind"
	if def, err := c.optional().CRD(ctx, name); err == nil && def != nil && def.Readable() != "" {
		first, err := kube.First(ctx, c.optional(), kube.Query{Resource: kube.ResourceOf(def, def.Readable()), MetadataOnly: true})
		if err == nil && !first.Exists() && !isWanted {
			severity, what = report.Warning, "`helm upgrade` will delete the CRD, which has no objects"
		}
	}
	why := "The release has it among its templates, and the input does not"
	if !c.replaced.isWhole {
		why += ". If a template includes that file, pipe in the rendered chart"
	}
	c.add(severity, "helm-deletes-crd", nameOf(name), "", fault.Advice{What: what, Why: why,
		By: "the Helm release " + c.replaced.id.String(), Fix: fmt.Sprintf("have Helm keep it: kubectl annotate crd %s %s=keep", name, helm.KeepAnnotation)})
}

// isByHelm reports that Helm installed a CRD, from its templates or from crds/.
func (u *upgrade) isByHelm() bool {
	return helm.OwnerOf(u.current).Name != "" || slices.Contains(managedfields.Of(u.current, versionsPath), "helm")
}

// checkHelmTakesIt finds a CRD that Helm will leave as it is, or refuse to touch.
func (u *upgrade) checkHelmTakesIt() {
	if !u.replaced.isWhole {
		return
	}
	live, id := u.current, u.replaced.id
	switch {
	case u.manifest.isInCRDsFolder && u.route == nil && (live == nil && u.replaced.exists() || u.isByHelm() && !diff.IsSameSpec(u.live, u.manifest.Definition)):
		u.add(report.Warning, "helm-skips-crd", u.name(), "", fault.Advice{What: "`helm upgrade` will not apply the CRD, as it is in crds/",
			Fix: "apply it yourself first, with the chart's crds/ in FOLDER: kubectl apply --server-side --force-conflicts -f FOLDER"})
	case live == nil || !u.manifest.IsTemplate() || u.manifest.Found.Source == "" || u.replaced.owns(live):
	case id.Name != "" || u.isByHelm():
		id = cmp.Or(id, helm.ID{Namespace: "NAMESPACE", Name: "RELEASE"})
		keep := ""
		if helm.OwnerOf(live).Name != "" { // Or that release deletes it, once it drops it.
			keep = " " + helm.KeepAnnotation + "=keep"
		}
		u.add(report.Error, "helm-ownership", u.name(), "", fault.Advice{
			What: "`helm upgrade` will fail with \"invalid ownership metadata\", as the CRD is among the templates and the release does not own it",
			Fix: fmt.Sprintf("hand it to the release: kubectl annotate crd %[1]s --overwrite %s=%s %s=%s%s\nkubectl label crd %[1]s --overwrite %[7]s=Helm",
				u.live.Name, helm.NameAnnotation, id.Name, helm.NamespaceAnnotation, cmp.Or(id.Namespace, "NAMESPACE"), keep, helm.ManagedByLabel)})
	}
}

// isUnknownToHelm reports an object among a chart's templates whose version is not served yet.
func (u *upgrade) isUnknownToHelm(source string, obj object.Object, version string) bool {
	isServed := u.live != nil && u.live.Serves(version)
	return source != "" && !isServed && u.replaced.exists() && obj.Text("metadata", "annotations", helm.HookAnnotation) == ""
}
