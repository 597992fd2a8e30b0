package step

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/owners"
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

// warnOfGit warns of each change that a later sync will undo. after is nil where the whole object goes.
func (r *run) warnOfGit(before, after object.Object) {
	if !r.onCluster() {
		return
	}
	paths := []object.Path{nil}
	if after != nil {
		paths = nil
		for _, change := range object.Diff(before, after) {
			paths = append(paths, change.Path)
		}
	}
	for _, path := range paths {
		for _, manager := range owners.Of(before, path) {
			if tool := gitTool(manager); tool != "" {
				r.Findings.Warn("gitops-managed", before.String(), path.Pattern().String(), fmt.Sprintf(
					"%s (manager %q) owns this, and will put it back from its source. Migrate that too: upgrade files --dir %s --from %d --to %d --write PATH",
					tool, manager, cmp.Or(r.Dir, "migrations"), max(r.Migration.Version, 1)-1, r.Migration.Version))
			}
		}
	}
}
