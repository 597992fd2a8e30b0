package verdict_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/fault"
)

func pattern(t *testing.T, text string) object.Path {
	t.Helper()
	path, err := object.ParsePattern(text)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnEntryCoversOneKindOfChangeAtOnePath(t *testing.T) {
	change := verdict.Change{CRD: "widgets.example.com", From: "v1", To: "v2", Kind: verdict.Changed,
		Place: pattern(t, ".spec.rules[3].mode"), Before: "Fast", After: "Quick"}
	for _, c := range []struct {
		name  string
		alter func(*verdict.Entry)
		want  bool
	}{
		{"as it is", func(*verdict.Entry) {}, true},
		{"a glob", func(e *verdict.Entry) { e.CRD = "*.example.com" }, true},
		{"any versions", func(e *verdict.Entry) { e.From, e.To = "", "" }, true},
		{"any depth", func(e *verdict.Entry) { e.Path = pattern(t, ".spec.**.mode") }, true},
		{"its values", func(e *verdict.Entry) { e.Values = map[string]string{"Fast": "Quick"} }, true},
		{"another CRD", func(e *verdict.Entry) { e.CRD = "gadgets.example.com" }, false},
		{"the other direction", func(e *verdict.Entry) { e.From, e.To = "v2", "v1" }, false},
		{"another kind", func(e *verdict.Entry) { e.Kind = verdict.Dropped }, false},
		{"what lies above", func(e *verdict.Entry) { e.Path = pattern(t, ".spec.rules") }, false},
		{"one level too few", func(e *verdict.Entry) { e.Path = pattern(t, ".spec.*.mode") }, false},
		{"another value before", func(e *verdict.Entry) { e.Values = map[string]string{"Slow": "Quick"} }, false},
		{"another value after", func(e *verdict.Entry) { e.Values = map[string]string{"Fast": ""} }, false},
	} {
		entry := &verdict.Entry{CRD: change.CRD, From: "v1", To: "v2", Path: pattern(t, ".spec.rules[].mode"), Kind: verdict.Changed}
		c.alter(entry)
		accepted := verdict.Accepted{entry}
		covered := accepted.Covers(change)
		var findings fault.Findings
		if accepted.ReportUnmatched(&findings); covered != c.want || (len(findings.List()) == 0) != c.want {
			t.Errorf("%s: covered is %v, and the findings are %v", c.name, covered, findings.List())
		}
	}
}

func TestADraftHasNoValueThatTheSchemaDoesNotSpellOut(t *testing.T) {
	trip := verdict.Trip{Def: definition(t), From: "v1", To: "v2"}
	changes := []verdict.Change{
		trip.Change(verdict.Changed, pattern(t, ".spec.mode"), "Fast", "Quick"),
		trip.Change(verdict.Changed, pattern(t, ".spec.mode"), "Slow", nil),
		trip.Change(verdict.Changed, pattern(t, ".spec.note"), "hunter2", "hunter"),
		trip.Change(verdict.Dropped, pattern(t, ".spec.tags.customer"), "hunter2", nil),
		trip.Change(verdict.Dropped, pattern(t, ".spec.tier"), "free", nil),
		trip.Change(verdict.Emptied, pattern(t, ".spec.paused"), false, nil),
	}
	var draft verdict.Draft
	for _, change := range changes {
		draft.Add(change)
	}
	entries := draft.Entries(nil)
	var got []string
	for _, e := range entries {
		got = append(got, fmt.Sprint(e.Kind, " ", e.Path, " ", e.Values))
	}
	want := []string{"changed .spec.mode map[Fast:Quick Slow:]", "changed .spec.note map[]", "emptied .spec.paused map[]",
		"dropped .spec.tags[] map[]", "dropped .spec.tier map[free:]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if refused, again := entries.Refused(changes), draft.Entries(entries); len(refused)+len(again) > 0 {
		t.Errorf("with the draft accepted, %v is still refused, and %v is drafted again", refused, again)
	}
	if entries.Covers(trip.Change(verdict.Dropped, pattern(t, ".spec.tier"), "gold", nil)) {
		t.Error("an entry for a default covers a value that somebody set")
	}
}
