package spec

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
)

func TestABadAcceptFileNamesItsLine(t *testing.T) {
	const start = "accepted:\n- crd: widgets.example.com\n"
	for text, want := range map[string]string{
		"acepted: []":                                               "a.yaml:1",
		start + "  path: .spec.a":                                   "change",
		start + "  change: dropped":                                 "path",
		start + "  path: .spec.a\n  change: lost":                   "a.yaml:4",
		start + "  path: spec.a\n  change: dropped":                 "a.yaml:3",
		start + "  path: .a\n  change: added\n  form: v1":           "a.yaml:5",
		start + "  path: .a\n  change: changed\n  values: {a: [b]}": "a.yaml:5",
	} {
		if _, err := ParseAccepted("a.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want an error with %q, got %v", text, want, err)
		}
	}
}

func TestAddingToAnAcceptFileKeepsWhatItHas(t *testing.T) {
	change := verdict.Change{CRD: "widgets.example.com", From: "v1", To: "v2", Kind: verdict.Changed, IsEnum: true,
		Path: object.Keys("spec", "a: b #c").Any(), Before: "no", After: "1.0\n"}
	var draft verdict.Draft
	draft.Add(change)
	const entry = "- crd: '*'\n  path: .spec.**.x  # why\n  change: dropped"
	for _, c := range []struct {
		text    string
		entries int
	}{
		{"", 1},
		{"accepted:\n", 1},
		{"# accepted: []\n", 1},
		{"accepted:\n" + entry, 2},
		{"\ufeff# ours\r\naccepted:\r\n" + strings.ReplaceAll(entry, "\n", "\r\n") + "\r\n", 2},
		{"accepted:\n    " + strings.ReplaceAll(entry, "\n", "\n    ") + "\n", 2},
	} {
		data, added, err := AppendAccepted("a.yaml", []byte(c.text), &draft)
		if err != nil || added != 1 || !strings.HasPrefix(string(data), c.text) {
			t.Fatalf("%q became %q, with %d added: %v", c.text, data, added, err)
		}
		accepted, err := ParseAccepted("a.yaml", data)
		if err != nil || len(accepted) != c.entries {
			t.Fatalf("%q has %d entries: %v", data, len(accepted), err)
		}
		inline, err := ParseAccepted("--accept", []byte(InlineAccepted(accepted[c.entries-1])))
		if err != nil || !slices.Equal(inline[0].Path, change.Path) || !maps.Equal(inline[0].Values, map[string]string{"no": "1.0\n"}) {
			t.Errorf("%q does not read back: %v", data, err)
		}
		if again, added, _ := AppendAccepted("a.yaml", data, &draft); added != 0 || string(again) != string(data) {
			t.Errorf("%q became %q", data, again)
		}
	}
	if _, _, err := AppendAccepted("a.yaml", []byte("accepted: [{crd: '*', path: .a, change: added}]"), &draft); err == nil {
		t.Error("want an error for a list in flow style")
	}
}
