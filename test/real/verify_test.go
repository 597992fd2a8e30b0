package real

import (
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/conversion"
	"github.com/upgrade/upgrade/pkg/report"
)

// errorsOf returns the code and the first path of each error.
func errorsOf(findings []report.Finding) (errs []string) {
	for _, finding := range findings {
		if finding.Severity == report.Error {
			errs = append(errs, finding.Code+" "+finding.Path)
		}
	}
	return errs
}

func (o operator) wantReadable(t *testing.T, findings []report.Finding) {
	t.Helper()
	const most = 6
	errs, lines := errorsOf(findings), 0
	if len(errs) > most || len(errs) < len(o.worst) || !slices.Equal(errs[:len(o.worst)], o.worst) {
		t.Errorf("want at most %d errors that start with %q, got %q", most, o.worst, errs)
	}
	for _, finding := range findings[:len(errs)] {
		lines += len(fault.PathLines(finding))
	}
	t.Logf("%d errors with %d lines of paths: %q", len(errs), lines, errs)
}

func TestKnownFaultsHeadAShortReport(t *testing.T) {
	for _, o := range operators {
		t.Run(o.kind, func(t *testing.T) {
			t.Parallel()
			findings, _ := conversion.CheckFile(t.Context(), o.file(t, o.crd), o.handler, conversion.Options{})
			o.wantReadable(t, findings)
		})
	}
}

// wantGreenUntilSomethingIsLost adds what verify finds to an accept file. No file accepts a crash.
func (r *release) wantGreenUntilSomethingIsLost(file string) {
	t := r.t
	r.wantReadable(t, r.run("verify", "--write-accept", file).Report.Findings)
	crashes := slices.DeleteFunc(slices.Clone(r.worst), func(fault string) bool { return !strings.HasPrefix(fault, "webhook-crash") })
	if result := r.run("verify", "--accept", file); !slices.Equal(errorsOf(result.Report.Findings), crashes) || (result.Code == 0) != (len(crashes) == 0) {
		t.Errorf("want the errors %q with the accept file, got %s", crashes, result)
	}
	options := conversion.Options{Accept: file}
	if findings, err := conversion.CheckFile(t.Context(), r.file(t, r.crd), r.handler, options); !slices.Equal(errorsOf(findings), crashes) {
		t.Errorf("want the errors %q with the accept file, got %v", crashes, err)
	}
	if findings, _ := conversion.CheckFile(t.Context(), r.file(t, r.crd), r.losing(t), options); len(errorsOf(findings)) <= len(crashes) {
		t.Errorf("the accept file hides the loss of %s", r.converted)
	}
}
