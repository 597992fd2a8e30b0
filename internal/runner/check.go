package runner

import (
	"context"
	"fmt"
	"os"

	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/helm"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/pkg/report"
)

// Check finds out what applying the next release would break. With a set, that includes its pending migrations.
// release, if set, names the Helm release that the input replaces.
func (r *Runner) Check(ctx context.Context, input check.Input, release string) (err error) {
	var h history
	if len(r.Set) > 0 {
		h, err = r.readHistory(ctx)
	} else {
		err = r.Wait(ctx)
	}
	if err != nil {
		return err
	}
	r.Report.Migrations, r.Client = h.report(), r.Client.DryRunOnly()
	return r.check(ctx, check.Checker{Input: input, Release: helm.ID{Name: release}, Pending: r.pending(h)})
}

// check completes a checker from the options, and runs it.
func (r *Runner) check(ctx context.Context, checker check.Checker) error {
	checker.Walker, checker.Findings = kube.Walker{Client: r.Client.DryRunOnly(), Progress: r.Progress}, r.Findings
	checker.Release.Namespace, checker.Ignore, checker.Accept = r.Home.Namespace, r.StorageOptions.Ignore, r.Accept
	if err := checker.Run(ctx); err != nil {
		return err
	}
	if r.Findings.Has(report.Error) {
		return fault.Refusedf("the cluster is not ready for these CRDs. Each finding names its cure")
	}
	return nil
}

// pending prepares the steps that have yet to run, for a check to try.
func (r *Runner) pending(h history) (pending check.Pending) {
	if len(r.Set) > 0 {
		pending.Flags = fmt.Sprintf("--name %s -n %s", r.Home.Name, r.Home.Namespace)
		if info, err := os.Stat(r.Dir); err == nil && info.IsDir() && !r.InPod { // Else they are built in, or the advice is for another machine.
			pending.Flags += " --dir " + step.ShellWord(r.Dir)
		}
	}
	var secrets redact.Flow
	s := r.newSession()
	for _, i := range h.due("", r.To) {
		m, err := h[i].Bind(r.Params)
		if err != nil {
			r.Findings.Info(check.Unchecked, h[i].File, "", "its steps were not tried, for want of a --param. The cause: "+err.Error())
			pending.Set = append(pending.Set, h[i].Migration)
			continue
		}
		pending.Set = append(pending.Set, m)
		entry, err := resume(m, h[i].entry, r.ObjectNamespaces)
		if err != nil {
			r.Findings.Error("migration-refused", h[i].File, "", err.Error())
		}
		for j := range m.Steps {
			env := step.Env{Migration: m, Findings: r.Findings, Home: r.Home, Scope: store.Scope{Only: r.ObjectNamespaces},
				Confidential: step.FollowSecrets(&secrets, m, &m.Steps[j])}
			if env.Store = new(s.store(task{env: env})); m.Steps[j].Storage == nil && !entry.Steps[j].Done {
				pending.Trials = append(pending.Trials, step.NewTrial(env, &m.Steps[j]))
			}
		}
	}
	return pending
}
