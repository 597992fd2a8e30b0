package fault

import (
	"errors"
	"fmt"
	"testing"

	"github.com/upgrade/upgrade/pkg/report"
)

func TestTheOutermostClassGivesTheExitCode(t *testing.T) {
	refused := Refusedf("no")
	for _, c := range []struct {
		err       error
		exit      int
		oneObject bool
	}{
		{nil, ExitDone, false},
		{errors.New("unknown"), ExitRetry, false},
		{Usagef("flag"), ExitUsage, false},
		{fmt.Errorf("wrapped: %w", refused), ExitRefused, true},
		{Fatal(refused), ExitRefused, false},
		{Retryf("gave up: %w", refused), ExitRetry, false},
	} {
		if ExitCode(c.err) != c.exit || OneObject(c.err) != c.oneObject {
			t.Errorf("%v: exit %d, one object %t", c.err, ExitCode(c.err), OneObject(c.err))
		}
	}
}

func TestFindingsOfOneCauseAreCountedAndAFloodHidesNoError(t *testing.T) {
	var findings Findings
	for _, name := range []string{"b", "a", "c"} {
		findings.Warn("a-cause", name, ".spec", "same")
	}
	for i := range 10 * maxFindings {
		findings.Warn("flood", "x", "", fmt.Sprint(i))
	}
	findings.Error("late", "y", "", "must be seen")
	list := findings.List()
	if len(list) > maxFindings+2 || list[0].Severity != report.Error || list[1].Object != "a" || list[1].Count != 3 {
		t.Errorf("got %d findings, beginning %+v", len(list), list[:2])
	}
}

func TestTextIsCutOnACharacterAndCannotSteerATerminal(t *testing.T) {
	if got := Cut("aéééé", 7); got != "aé..." {
		t.Errorf("cut to %q", got)
	}
	if got := Printable("a\x1b[2J\r\u202e\n\té"); got != `a\x1b[2J\r\u202e`+"\n\té" {
		t.Errorf("printed as %q", got)
	}
}
