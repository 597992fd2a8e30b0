package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/version"
	"github.com/upgrade/upgrade/pkg/report"
)

// Begin starts the report's header. user is the name to go by if the server tells none.
func (r *Runner) Begin(kubeContext, user string) {
	if user != "" {
		user += " (unconfirmed)"
	}
	r.Report.Header = &report.Header{Server: r.Client.Server(), Context: kubeContext, User: user, Version: version.String(), StartedAt: now()}
}

// End completes it. A run with nothing to do, as at each start of an operator, sends no request for that.
func (r *Runner) End(ctx context.Context, isRun bool, outcome error) {
	header := r.Report.Header
	if header == nil {
		return
	}
	isWorthAsking := r.Worked || !isRun || fault.ExitCode(outcome) == fault.ExitRefused
	isKnown := r.Client.HasAnswered() || kube.IsForbidden(outcome)
	if isWorthAsking && isKnown && ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		header.User = cmp.Or(r.Client.Once().Urgent().User(ctx), header.User)
	}
	header.FinishedAt = now()
}
