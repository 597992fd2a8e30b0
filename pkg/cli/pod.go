package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	terminationLog = "/dev/termination-log"
	// The kubelet keeps the end of a longer message, which would lose the cause.
	longestTermination = 4096
	longestEvent       = 1024
	// eventTimeout leaves most of a grace period for the sidecar.
	eventTimeout = 3 * time.Second
)

// mayBeJob reports whether a command may be what a pod runs. The root stands for one that was misspelt.
// The sidecar flags of manifests are for the Job that it prints, and say nothing of this machine.
func mayBeJob(command *cobra.Command) bool {
	return !command.HasParent() || command.Flags().Lookup("sidecar") != nil && command.Name() != manifestsName
}

// tellPod leaves the outcome where Kubernetes shows it. Failing to do so changes nothing else.
func (a *app) tellPod(ctx context.Context) {
	// Another program's outcome is its own to tell.
	if !mayBeJob(a.command) || a.command.Name() == "wait" && a.ownsStdout {
		return
	}
	message := outcome(&a.report)
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		// The kubelet makes the file. Where it has not, there is nobody to read one.
		if file, err := os.OpenFile(terminationLog, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
			_, _ = file.WriteString(message)
			_ = file.Close()
		}
	}
	if !a.deservesEvent() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventTimeout)
	defer cancel()
	if _, err := a.runner.Client.Once().Urgent().Create(ctx, kube.Events, a.event(message), kube.Write{}); err != nil {
		a.log.Debug("the Event was not recorded", "cause", err.Error())
	}
}

// deservesEvent keeps two promises: a run with nothing to do writes nothing, and neither does one that was
// turned away for its flags or its permissions.
func (a *app) deservesEvent() bool {
	r := a.runner
	if r == nil || a.command.Name() != "run" || r.Plan != nil || r.Home.Validate() != nil {
		return false
	}
	if r.Worked && (len(a.report.Storage)+len(a.report.Route) > 0 || slices.ContainsFunc(a.report.Migrations, func(m report.Migration) bool { return m.Ran })) {
		return true
	}
	lacksPermissions := slices.ContainsFunc(a.report.Findings, func(f report.Finding) bool { return f.Code == "missing-right" && f.Severity == report.Error })
	return os.Getenv(render.EnvJobUID) != "" && !a.report.OK && a.report.ExitCode != fault.ExitUsage && !lacksPermissions
}

// event is about the Job, if this is one in the ledger's namespace, and otherwise about the ledger.
func (a *app) event(message string) object.Object {
	home := a.runner.Home
	about := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "namespace": home.Namespace, "name": home.LedgerName()}
	if name, uid := os.Getenv(render.EnvJobName), os.Getenv(render.EnvJobUID); name != "" && uid != "" && a.flags.run.Home.Namespace == "" {
		about = map[string]any{"apiVersion": "batch/v1", "kind": "Job", "namespace": home.Namespace, "name": name, "uid": uid}
	}
	kind, reason := "Normal", "MigrationSucceeded"
	if !a.report.OK {
		kind, reason = "Warning", "MigrationFailed"
	}
	now := a.runner.Client.Now().UTC().Format(time.RFC3339)
	return object.Object{
		"apiVersion": "v1", "kind": "Event", "metadata": map[string]any{"namespace": home.Namespace, "generateName": home.Name + "-"},
		"involvedObject": about, "type": kind, "reason": reason, "message": fault.Cut(message, longestEvent),
		"source": map[string]any{"component": kube.Manager}, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
	}
}

// outcome words a report with what matters most first, since its end may be cut.
func outcome(result *report.Report) string {
	var lines []string
	if !result.OK {
		lines = append(lines, fmt.Sprintf("Failed (exit %d): %s", result.ExitCode, result.Error))
	}
	for _, finding := range result.Findings {
		if finding.Severity == report.Error && finding.Code != "object-refused" && finding.Code != "missing-right" {
			lines = append(lines, strings.TrimSpace(finding.Object+" "+finding.Path)+": "+finding.Message)
		}
	}
	for _, m := range result.Migrations {
		changed := 0
		for _, s := range m.Steps {
			changed += s.Changed
		}
		if m.Ran {
			lines = append(lines, fmt.Sprintf("Migration %s: %s, %s changed.", title(m), m.State, fault.Count(changed, "object")))
		}
	}
	for _, s := range result.Storage {
		lines = append(lines, fmt.Sprintf("Storage of %s: %s, %s changed.", s.Target, s.State, fault.Count(s.Changed, "object")))
	}
	for _, stage := range result.Route {
		lines = append(lines, fmt.Sprintf("CRD %s, %s: %s.", stage.CRD, stage.Detail, stage.State))
	}
	if len(lines) == 0 {
		lines = append(lines, "Done; nothing was changed.")
	}
	for _, finding := range result.Findings {
		if finding.Severity == report.Warning {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("warning[%s] %s", finding.Code, finding.Object))+": "+finding.Message)
		}
	}
	return fault.Cut(fault.Printable(strings.Join(lines, "\n")), longestTermination)
}
