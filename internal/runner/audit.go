package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/crds/audit"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// Audit reports the CRDs that need attention, of all or of those that some names or globs match. It returns how many it looked at.
func (r *Runner) Audit(ctx context.Context, patterns []string) (count int, err error) {
	if err := r.Wait(ctx); err != nil {
		return 0, err
	}
	r.Client = r.Client.DryRunOnly()
	if patterns, err = r.fullNames(ctx, patterns, isCustom); err != nil {
		return 0, err
	}
	defs, err := r.auditedCRDs(ctx, patterns)
	if err != nil {
		return 0, err
	}
	quick := r.Client.WithWaitTimeout(min(r.Client.WaitTimeout(), audit.Wait))
	r.Report.CRDs = audit.Auditor{Client: quick, Findings: r.Findings}.CRDs(ctx, defs)
	if len(patterns) == 0 {
		r.auditSets(ctx, quick)
	}
	switch {
	case ctx.Err() != nil:
		return len(defs), context.Cause(ctx)
	case r.Findings.Has(report.Error):
		return len(defs), fault.Refusedf("something is broken now. Each finding names its cure")
	case r.ExitCode && len(r.Report.CRDs) > 0:
		return len(defs), fault.Refusedf("there is something to do for %s, and --exit-code is set", fault.Count(len(r.Report.CRDs), "CRD"))
	}
	return len(defs), nil
}

func (r *Runner) auditedCRDs(ctx context.Context, patterns []string) (defs []*crd.Definition, err error) {
	if len(patterns) == 0 {
		err = kube.Each(ctx, r.Client, kube.Query{Resource: kube.CRDs}, func(item kube.Item) error {
			def, err := crd.Parse(item.Raw)
			if err == nil {
				defs = append(defs, def.WithoutUnusedSchemas())
			}
			return err
		})
		return defs, err
	}
	for _, pattern := range patterns {
		found, err := r.Client.FindCRDs(ctx, pattern)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fault.Refusedf("no CRD matches %q. Check the name with `kubectl get crd`", pattern)
		}
		defs = append(defs, slices.DeleteFunc(found, func(def *crd.Definition) bool {
			return slices.ContainsFunc(defs, func(known *crd.Definition) bool { return known.Name == def.Name })
		})...)
	}
	return defs, nil
}

func (r *Runner) auditSets(ctx context.Context, client *kube.Client) {
	homes, err := state.FindHomes(ctx, client)
	if err != nil {
		r.Findings.Info("unchecked", "", "", "no set of migrations was looked for. The cause: "+kube.Cause(err))
	}
	for _, home := range homes {
		name := "ConfigMap " + home.Namespace + "/" + home.LedgerName()
		ledger, err := state.Read(ctx, client, home)
		if err != nil {
			r.Findings.Warn("unchecked", name, "", "the ledger could not be read. The cause: "+kube.Cause(err))
			continue
		}
		set := report.Set{Namespace: home.Namespace, Name: home.Name, Migrations: r.shown(assess(nil, ledger.Entries(), nil))}
		for _, m := range set.Migrations {
			if m.State == report.Failed {
				r.Findings.Error("migration-failed", name, "", fault.Advice{What: fmt.Sprintf("migration %d (%s) has failed", m.Version, m.Name),
					Why: "The cause: " + fault.Cut(m.Error, 300), Fix: fmt.Sprintf("see all of it: upgrade status --name %s -n %s", home.Name, home.Namespace)}.String())
			}
		}
		if len(set.Migrations) > 0 {
			r.Report.Sets = append(r.Report.Sets, set)
		}
	}
}
