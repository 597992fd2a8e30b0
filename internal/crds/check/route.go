package check

import (
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
)

// This file is what `apply` and a check tell each other.

// Route says that `apply` takes a CRD to its next release. The check then leaves out what that cures by itself.
type Route struct {
	// Next is the CRD as it will be. Live, if set, stands in for the present one.
	Next, Live   *crd.Definition
	HelmReleases bool
	// IsDown says that the live webhook has been waited for in vain.
	IsDown bool
	// IsCheckedLater leaves out the objects, and Skip the whole CRD.
	IsCheckedLater, Skip bool
}

// Installer is who will most likely install the next release of a CRD.
type Installer struct {
	// Entry is its entry in managedFields, or nil.
	Entry        object.Object
	IsClientSide bool
	// Labels and Annotations are the marks by which Helm knows its own objects.
	Labels, Annotations map[string]string
}

// InstallerOf tells by the managers of a live CRD.
func InstallerOf(live object.Object) (found Installer) {
	others := managedfields.Without(managedfields.Entries(live), kube.Manager)
	i := installerOf(managedfields.With(live, others))
	found.IsClientSide = i.method == clientSide
	ownsGroup := func(entry object.Object) bool { return managedfields.Names(entry, specPath.Key("group")) }
	for _, fits := range []func(object.Object) bool{
		func(entry object.Object) bool {
			return i.method == serverSide && managedfields.IsApply(entry) && entry.Text("manager") == i.manager && ownsGroup(entry)
		},
		func(entry object.Object) bool {
			return found.IsClientSide && (managedfields.Names(entry, managedfields.LastApplied) || entry.Text("manager") == "kubectl-client-side-apply")
		},
		ownsGroup,
	} {
		if at := slices.IndexFunc(others, fits); at >= 0 && found.Entry == nil {
			found.Entry = others[at]
		}
	}
	if owner := helm.OwnerOf(live); owner.Name != "" {
		found.Labels = map[string]string{helm.ManagedByLabel: "Helm"}
		found.Annotations = map[string]string{helm.NameAnnotation: owner.Name, helm.NamespaceAnnotation: owner.Namespace}
	}
	return found
}

// AsInCRDsFolder returns the input with every CRD taken to be in a chart's crds/.
func (in Input) AsInCRDsFolder() Input {
	in.CRDs = slices.Clone(in.CRDs)
	for i := range in.CRDs {
		in.CRDs[i].isInCRDsFolder = true
	}
	return in
}
