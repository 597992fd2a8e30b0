package fault

import (
	"slices"
	"testing"

	"github.com/upgrade/upgrade/pkg/report"
)

func TestAMessageIsTakenApart(t *testing.T) {
	whole := Advice{What: "it is lost", Why: "Nobody sees that", By: "flux", Fix: "keep it. Or: upgrade run\nthen wait"}
	for message, want := range map[string]Advice{
		whole.String():                   whole,
		"it drops .spec.a":               {What: "it drops .spec.a"},
		"it is lost. Fix it. It is easy": {What: "it is lost", Fix: "Fix it. It is easy"},
		"it is lost. That hurts. Fix it": {What: "it is lost", Why: "That hurts", Fix: "Fix it"},
		"it is lost. Its entry is left":  {What: "it is lost", Why: "Its entry is left"},
	} {
		if got := AdviceOf(report.Finding{Severity: report.Error, Message: message}); got != want {
			t.Errorf("%q: got %+v", message, got)
		}
	}
}

func TestCommandsComeOnceAndInOrder(t *testing.T) {
	got := AroundRelease(Commands([]string{"mend it: upgrade run", "run first: upgrade storage a", "an upgrade is due", "upgrade each release",
		"store v1: kubectl patch crd a -p '{\"a\": 1}'\nthen run: upgrade storage a", "upgrade run --phase pre"}))
	want := []string{`kubectl patch crd a -p '{"a": 1}'`, "upgrade run --phase pre", "upgrade storage a", AfterRelease, "upgrade run"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFindingsAboutDifferentKindsStayApart(t *testing.T) {
	var findings Findings
	for _, name := range []string{"Widget a/b", "Widget a/a", "Gadget a/a", "CustomResourceDefinition a.example.com", "CustomResourceDefinition b.example.com"} {
		findings.Error("code", name, "", "the same")
	}
	list := findings.List()
	if len(list) != 4 || !slices.Equal(list[3].Objects, []string{"Widget a/a", "Widget a/b"}) {
		t.Errorf("got %+v", list)
	}
}
