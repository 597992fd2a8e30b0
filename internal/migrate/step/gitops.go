package step

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// gitTool returns the tool behind a field manager that applies from Git or a chart, or "".
func gitTool(manager string) string {
	switch {
	case strings.HasPrefix(manager, "argocd"):
		return "Argo CD"
	case manager == "kustomize-controller" || manager == "helm-controller":
		return "Flux"
	case manager == "helm":
		return "Helm"
	}
	return ""
}

// warnOfGit warns of each change that a later sync will undo.
func (r *run) warnOfGit(mutation object.Mutation) {
	if r.GitAdvice == "" {
		return
	}
	before, after := mutation.Before, mutation.After
	paths := []object.Path{nil}
	if after != nil {
		paths = nil
		for _, change := range object.Diff(before, after) {
			paths = append(paths, change.Path)
		}
	}
	for _, path := range paths {
		for _, manager := range managedfields.Of(before, path) {
			if tool := gitTool(manager); tool != "" {
				r.Findings.Warn("gitops-managed", before.String(), path.Pattern().String(), fmt.Sprintf(
					"%s (manager %q) owns this, and will put it back from its source. Migrate that too%s", tool, manager, r.GitAdvice))
			}
		}
	}
}

// GitAdvice ends a sentence with the command that runs a migration of a folder over manifests.
func GitAdvice(m *spec.Migration, dir string) string {
	advice := fmt.Sprintf(": upgrade files --dir %s --from %d --to %d", ShellWord(dir), m.Version-1, m.Version)
	if dir == "" || m.Version == 0 {
		advice = fmt.Sprintf(", with a numbered copy of %s alone in DIR: upgrade files --dir DIR", m.File)
	}
	for _, key := range slices.Sorted(maps.Keys(m.Declared)) {
		// The value is left out, as it may be confidential.
		if byDefault := m.Declared[key]; byDefault == nil || *byDefault != m.Params[key] {
			advice += " --param " + key + "=VALUE"
		}
	}
	return advice + " --write PATH"
}

var plainWord = regexp.MustCompile(`^[\w./=:@+-]+$`)

// ShellWord quotes text for a command in advice, if a shell needs that.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
