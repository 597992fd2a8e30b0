package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Input is the manifests of a release.
type Input struct {
	CRDs []Manifest
	// Others are the objects that are not CRDs.
	Others []yamlfile.Found
}

// Manifest is one CRD of a release.
type Manifest struct {
	*crd.Definition
	Found yamlfile.Found
	// isInCRDsFolder says that it is in a chart's crds/, which Helm installs once, and never upgrades or deletes.
	isInCRDsFolder bool
}

// Read reads a release from files, folders and stdin. Unless it may be empty, one with no CRD is an error,
// since a check of nothing would pass.
func Read(paths []string, stdin io.Reader, findings *fault.Findings, mayBeEmpty bool) (input Input, err error) {
	files, err := yamlfile.Load(paths, stdin)
	if err != nil {
		return input, err
	}
	built := buildCRDs(paths, findings)
	for _, file := range files {
		for _, skipped := range file.Skipped {
			if skipped.Opaque && len(file.Objects) == 0 && bytes.Contains(file.Data, []byte("\nkind: "+kube.CRDs.Kind)) {
				findings.Info(Unchecked, skipped.Path, "", "it seems to hold a CRD, but is "+skipped.Reason+". Pass the rendered manifests")
			} else {
				findings.Info("file-skipped", skipped.Path, "", skipped.Reason)
			}
		}
		for _, found := range file.Objects {
			if err := input.add(built.take(found), file, findings); err != nil {
				return input, err
			}
		}
	}
	for _, found := range built.rest() {
		if err := input.add(found, &yamlfile.File{Path: found.Position}, findings); err != nil {
			return input, err
		}
	}
	if len(input.CRDs) == 0 && (!mayBeEmpty || len(input.Others) == 0) {
		return input, fault.Usagef("no CustomResourceDefinition was found in %s. For a chart, pipe in `helm template --include-crds`. "+
			"If it has none any more, give `check` its --release", strings.Join(paths, ", "))
	}
	return input, nil
}

func (in *Input) add(found yamlfile.Found, file *yamlfile.File, findings *fault.Findings) error {
	if found.Object.GroupKind() != kube.CRDs.GroupKind() {
		in.Others = append(in.Others, found)
		return nil
	}
	def, err := crd.Parse(object.JSON(found.Object))
	switch {
	case isFragment(found.Object):
		findings.Info("file-skipped", found.Position, "", "a part of a CRD, such as a patch that is not in use")
		return nil
	case err != nil:
		return explain(found, file, err)
	case found.Object.APIVersion() != kube.CRDs.APIVersion:
		return fault.Usagef("%s: Kubernetes no longer serves %s. Convert the CRD to %s", found.Position, found.Object.APIVersion(), kube.CRDs.APIVersion)
	case def.Name == "" || def.Storage() == "":
		return fault.Usagef("%s: the CRD lacks a name or a storage version. If it is a patch, pass the rendered manifests", found.Position)
	}
	in.CRDs = append(in.CRDs, Manifest{def, found, isInCRDsFolder(found.Source, file.Path)})
	return nil
}

// isFragment reports what has nothing by which a CRD defines its kind.
func isFragment(obj object.Object) bool {
	spec := obj.Map("spec")
	return spec["group"] == nil && spec["names"] == nil && spec["scope"] == nil
}

// explain finds the value that has the wrong type. The decoder's error has no line, and leaves out the keys of maps.
func explain(found yamlfile.Found, file *yamlfile.File, err error) error {
	for _, leaf := range object.Leaves(nil, found.Object) {
		text, isText := leaf.Value.(string)
		var plain any
		if !isText || json.Unmarshal([]byte(text), &plain) != nil || len(file.Values()) == 0 {
			continue
		}
		alone := func(value any) error {
			_, err := crd.Parse(object.JSON(object.Object{}.With(leaf.Path, value)))
			return err
		}
		if alone(text) != nil && alone(plain) == nil {
			return fault.Usagef("%s: %s is in quotes, which makes it text. Take them off", file.Position(found.Place.Below(leaf.Path)), leaf.Path[len(leaf.Path)-1].Key)
		}
	}
	return fault.Usagef("%s: %w", found.Position, err)
}

// Definitions returns the CRDs. Of two that have one name it has the later, as a cluster would.
func (in Input) Definitions() (defs []*crd.Definition) {
	for _, m := range in.CRDs {
		defs = append(slices.DeleteFunc(defs, func(def *crd.Definition) bool { return def.Name == m.Name }), m.Definition)
	}
	return defs
}

func (in Input) all() []yamlfile.Found {
	all := slices.Clone(in.Others)
	for _, m := range in.CRDs {
		all = append(all, m.Found)
	}
	return all
}

// chart returns the name of the chart that Helm rendered the input from, or "".
func (in Input) chart() string {
	for _, found := range in.all() {
		if name, rest, _ := strings.Cut(found.Source, "/"); rest != "" && name != "crds" {
			return name
		}
	}
	return ""
}

func (in Input) isRendered() bool {
	return slices.ContainsFunc(in.all(), func(found yamlfile.Found) bool { return found.Source != "" })
}

func isInCRDsFolder(source, file string) bool {
	if source = "/" + source; source != "/" || file == yamlfile.Stdin {
		return strings.Contains(source, "/crds/") && !strings.Contains(source, "/templates/")
	}
	file, _ = filepath.Abs(file)
	for dir := filepath.Dir(file); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "..", "Chart.yaml")); err == nil {
			return filepath.Base(dir) == "crds"
		}
	}
	return false
}

// IsTemplate reports a CRD that would be in the manifest of a Helm release.
func (m Manifest) IsTemplate() bool {
	return !m.isInCRDsFolder && m.Annotations[helm.HookAnnotation] == ""
}

// declaring returns the manifest that the input has for a live object, or nil.
func (c *Checker) declaring(live object.Object) object.Object {
	for _, found := range c.Input.Others {
		if obj := found.Object; obj.Name() == live.Name() && obj.GroupKind() == live.GroupKind() && (live.Namespace() == "" || c.namespaceOf(obj) == live.Namespace()) {
			return obj
		}
	}
	return nil
}

// namespaceOf returns where a manifest goes. A rendered chart may leave that out.
func (c *Checker) namespaceOf(manifest object.Object) string {
	return cmp.Or(manifest.Namespace(), c.replaced.id.Namespace, c.Release.Namespace, "default")
}
