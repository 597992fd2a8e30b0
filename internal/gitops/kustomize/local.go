package kustomize

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/upgrade/upgrade/internal/api/object"
)

// kustomize's loader fetches a URL and runs git by itself, and has no option against that.
// So it is never shown the name of anything that is not here.

var (
	errRemote = errors.New("it reads a file from a URL")
	// remoteName matches the forms in which kustomize takes a repository.
	remoteName = regexp.MustCompile(`(?i)://|^git::|^[^/]*@|^github\.com[:/]`)
)

// localOnly returns a kustomization without what needs the network or another program, and names that.
func localOnly(dir string, data []byte) (k types.Kustomization, omitted []string, err error) {
	if err := k.Unmarshal(data); err != nil {
		return types.Kustomization{}, nil, err
	}
	k.FixKustomization()
	omit := func(what string) bool {
		omitted = append(omitted, what)
		return true
	}
	for _, names := range []*[]string{&k.Resources, &k.Components, &k.Generators, &k.Transformers, &k.Validators} {
		isConfig := names != &k.Resources && names != &k.Components
		*names = slices.DeleteFunc(*names, func(name string) bool {
			if isConfig && slices.ContainsFunc(configsIn(dir, name), isPlugin) {
				return omit("a plugin")
			}
			_, err := os.Stat(filepath.Join(dir, name))
			return err != nil && !isInline(name) && remoteName.MatchString(name) && omit("a remote resource")
		})
		for i, name := range *names {
			var inline []object.Object
			if isConfig && isInline(name) {
				inline = configsIn(dir, name)
			}
			if slices.ContainsFunc(inline, readsURL) {
				err = errRemote
			} else if len(inline) == 0 && !filepath.IsAbs(name) {
				(*names)[i] = "./" + name // So that it is not taken for a repository's name.
			}
		}
	}
	if len(k.HelmCharts) > 0 && omit("a Helm chart") {
		k.HelmCharts, k.HelmGlobals = nil, nil
	}
	if slices.ContainsFunc(otherFiles(k), isURL) {
		err = errRemote
	}
	if len(omitted) > 0 { // kustomize refuses one with nothing in it.
		k.MetaData = &types.ObjectMeta{Name: "local"}
	}
	return k, omitted, err
}

// otherFiles lists the files that a kustomization names and that cannot be folders.
func otherFiles(k types.Kustomization) []string {
	names := slices.Concat(k.Configurations, k.Crds, generatorInputs(k), []string{k.OpenAPI["path"]})
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Repositories still use it.
		names = append(names, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // The same.
		names = append(names, string(patch))
	}
	for _, replacement := range k.Replacements {
		names = append(names, replacement.Path)
	}
	return names
}

var urlName = regexp.MustCompile(`(?i)^(?:[^=\n]*=)?https?:`)

func isURL(name string) bool { return urlName.MatchString(name) }

// isInline tells YAML from the name of a file.
func isInline(text string) bool { return strings.Contains(text, "\n") || strings.HasPrefix(text, "{") }

// configsIn returns the documents of an entry of generators or transformers. A folder has none of its own.
func configsIn(dir, entry string) (configs []object.Object) {
	values, _ := parseValues("", entry)
	if !isInline(entry) {
		values, _ = readValues(filepath.Join(dir, entry))
	}
	for _, value := range values {
		if config := object.Of(value); config != nil {
			configs = append(configs, config)
		}
	}
	return configs
}

func isBuiltIn(config object.Object) bool {
	return config.APIVersion() == konfig.BuiltinPluginApiVersion
}

func isPlugin(config object.Object) bool {
	return !isBuiltIn(config) || config.Kind() == "HelmChartInflationGenerator"
}

// readsURL reports the configuration of a built-in generator or transformer that names a file by a URL.
func readsURL(config object.Object) bool {
	return isBuiltIn(config) && slices.ContainsFunc(object.Leaves(nil, config), func(leaf object.Leaf) bool {
		text, _ := leaf.Value.(string)
		return isURL(text) && slices.ContainsFunc(leaf.Path, func(segment object.Segment) bool {
			return slices.Contains([]string{"path", "paths", "files", "env", "envs", "targetfilepath"}, strings.ToLower(segment.Key))
		})
	})
}
