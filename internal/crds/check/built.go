package check

import (
	"os"
	"slices"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// builtCRDs are those that the kustomizations of the input's folders render. kubebuilder's config/crd keeps the
// conversion webhook in a patch, so its files alone would be another CRD than the one that is installed.
type builtCRDs struct {
	all   []yamlfile.Found
	taken map[string]bool
}

func buildCRDs(paths []string, findings *fault.Findings) builtCRDs {
	built := builtCRDs{taken: map[string]bool{}}
	builder := kustomize.Builder{Tree: &kustomize.Tree{}, Traced: []string{kube.CRDs.Kind}}
	for _, path := range paths {
		k := builder.Open(yamlfile.RealPath(path))
		if path == "-" || k == nil || k.IsComponent {
			continue
		}
		objects, err := builder.Build(k, os.ReadFile)
		if err != nil {
			findings.Warn(Unchecked, path, "", fault.Advice{What: "its kustomization cannot be built here, so its files are read without their patches",
				Why: "The cause: " + err.Error(), Fix: "pass the rendered manifests"}.String())
		}
		for _, found := range objects {
			if found.Object.GroupKind() == kube.CRDs.GroupKind() {
				built.all = append(built.all, yamlfile.Found{Object: found.Object, Position: path})
			}
		}
	}
	return built
}

// take returns an object of a file as it renders, if it is such a CRD.
func (b builtCRDs) take(found yamlfile.Found) yamlfile.Found {
	isSame := func(other yamlfile.Found) bool { return other.Object.Key() == found.Object.Key() }
	if i := slices.IndexFunc(b.all, isSame); i >= 0 && !isFragment(found.Object) {
		found.Object, b.taken[found.Object.Name()] = b.all[i].Object, true
	}
	return found
}

// rest returns those that come from outside the folders.
func (b builtCRDs) rest() []yamlfile.Found {
	return slices.DeleteFunc(slices.Clone(b.all), func(found yamlfile.Found) bool { return b.taken[found.Object.Name()] })
}
