package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

// warnOfNamespaceFlag is for someone who takes the -n of `run FILE` for what it is to kubectl.
func (r *Runner) warnOfNamespaceFlag(ctx context.Context, set spec.Set) {
	if !r.OneOff || !r.NamespaceWasGiven || len(r.ObjectNamespaces) > 0 {
		return
	}
	severity := report.Warning
	if r.Home.Name != "" { // -n then says where the lock is.
		severity = report.Info
	}
	for _, m := range set {
		for _, s := range m.Steps {
			if s.Wait != nil || s.Assert != nil || s.Storage != nil || s.Match.Namespace == r.Home.Namespace {
				continue
			}
			if !slices.ContainsFunc(s.Match.APIVersions, func(apiVersion string) bool {
				resource, _, err := r.Client.Find(ctx, apiVersion, s.Match.Kind)
				return resource.Namespaced || err != nil
			}) {
				continue
			}
			where := "every namespace"
			if s.Match.Namespace != "" {
				where = "the namespace " + s.Match.Namespace
			}
			message := "-n does not limit the objects, so this step acts on " + where +
				". To touch nothing outside " + r.Home.Namespace + ", pass --object-namespace " + r.Home.Namespace
			r.Findings.Add(report.Finding{Severity: severity, Code: "every-namespace", Object: s.Position, Message: message})
			if r.Plan == nil {
				r.Client.Log.Warn(message, "step", s.Position)
			}
		}
	}
}
