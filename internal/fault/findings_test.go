package fault

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/upgrade/upgrade/pkg/report"
)

func TestAFindingCountsDistinctObjects(t *testing.T) {
	type added struct {
		object string
		count  int
	}
	for _, c := range []struct {
		added []added
		want  int
	}{
		{[]added{{"a", 0}, {"a", 0}}, 0},
		{[]added{{"a", 0}, {"b", 0}, {"b", 0}}, 2},
		{[]added{{"b", 0}, {"a", 0}, {"b", 0}}, 2},
		{[]added{{"a", 3}, {"b", 0}}, 4},
		{[]added{{"b", 3}, {"a", 2}, {"b", 3}}, 5},
		{[]added{{"a", 0}, {"a", 3}, {"a", 2}}, 3},
	} {
		var findings Findings
		for _, one := range c.added {
			findings.Add(report.Finding{Severity: report.Warning, Object: one.object, Count: one.count})
		}
		if got := findings.List(); len(got) != 1 || got[0].Object != "a" || got[0].Count != c.want {
			t.Errorf("%v: got %+v, want a count of %d", c.added, got, c.want)
		}
	}
}

func TestPastTheBoundObjectsAreStillCountedButNotRemembered(t *testing.T) {
	var findings Findings
	for range 2 {
		for i := range maxObjects + 10 {
			findings.Warn("many", strconv.Itoa(i), "", "")
		}
		findings.Warn("one", "a", "", "")
	}
	got := findings.List()
	if got[0].Count != maxObjects+20 || got[1].Count != 0 || findings.remembered != maxObjects+1 {
		t.Errorf("got %+v, with %d remembered", got, findings.remembered)
	}
	findings.Forget("many")
	if len(findings.List()) != 1 || findings.remembered != 1 {
		t.Errorf("left %+v, with %d remembered", findings.List(), findings.remembered)
	}
}

func TestWhatIsLeftOutIsCountedOnceAndSurvivesAdoption(t *testing.T) {
	var first, second Findings
	for range 2 {
		for i := range maxFindings + 50 {
			first.Warn("code", "a", "", strconv.Itoa(i))
		}
		first.Error("code", "a", "", "an error still has room")
	}
	list := first.List()
	if last := list[len(list)-1]; len(list) != maxFindings+2 || last.Code != tooMany || last.Count != 50 {
		t.Errorf("got %d findings, the last %+v", len(list), last)
	}
	second.Adopt(list)
	if !reflect.DeepEqual(second.List(), list) {
		t.Errorf("adopted %+v", second.List())
	}
}

func BenchmarkFindingsOf100000Objects(b *testing.B) {
	for b.Loop() {
		var findings Findings
		for i := range 100_000 {
			findings.Warn("code", strconv.Itoa(i), "", "message")
		}
	}
}

func TestBothDirectionsOfAChangeShareALine(t *testing.T) {
	got := PathLines(report.Finding{Paths: []report.PathChange{
		{Path: ".a", From: "v1", To: "v2", Change: "dropped", Message: "first"},
		{Path: ".b", From: "v1", To: "v2", Change: "dropped", Message: "one way"},
		{Path: ".a", From: "v2", To: "v1", Change: "dropped", Message: "second"},
		{Path: ".b", From: "v2", To: "v1", Change: "changed", Message: "another kind"},
	}})
	if want := []string{".a (v1 to v2, and the reverse): first", ".b (v1 to v2): one way", ".b (v2 to v1): another kind"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
