package cli

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestAFullReportIsAdoptedAsItIs(t *testing.T) {
	var findings fault.Findings
	for i := range 250 {
		findings.Warn("code", "a", "", strconv.Itoa(i))
	}
	var a app
	a.adopt(report.Report{Findings: findings.List()})
	if got := a.findings.List(); !reflect.DeepEqual(got, findings.List()) {
		t.Errorf("it ends with %+v", got[len(got)-1])
	}
}
