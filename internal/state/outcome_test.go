package state

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
)

func ownedBy(manager, field string) string {
	return ", metadata: {managedFields: [{manager: " + manager + ", fieldsV1: {'f:" + field + "': {}}}]}"
}

func wantReverted(t *testing.T, name string, edits []Edit, now, want, wantLeft string) {
	t.Helper()
	obj, left := parsed(t, now), []string(nil)
	for _, r := range Reversals(edits) {
		obj, left = Reverted(obj, r.Fields["u"], noSchema)
	}
	if obj = obj.Without(object.Keys("metadata")); !object.Equal(obj, parsed(t, want)) || strings.Join(left, " ") != wantLeft {
		t.Errorf("%s: got %s and left %q, want {%s} and %q", name, object.JSON(obj), left, want, wantLeft)
	}
}

func TestAnUndoRevertsOnlyWritesThatLanded(t *testing.T) {
	set := Edit{UID: "u", Fields: []FieldEdit{{Path: ".tls", New: true, Added: true}}}
	removal := Edit{UID: "u", Fields: []FieldEdit{{Path: ".old", Old: "x", Removed: true}}}
	landed, unmade := Edit{Landed: []int{0}}, Edit{Unmade: []int{0}}
	for name, c := range map[string]struct {
		edits           []Edit
		now, want, left string
	}{
		"a write that landed":                 {[]Edit{set, landed}, "tls: true" + ownedBy("user", "tls"), "", ""},
		"a write that lost to the same value": {[]Edit{set, unmade}, "tls: true", "tls: true", ""},
		"a removal that both made":            {[]Edit{removal, unmade}, "", "", ""},
		"no outcome, and the field is ours":   {[]Edit{set}, "tls: true" + ownedBy("upgrade", "tls"), "", ""},
		"no outcome, and the field is theirs": {[]Edit{set}, "tls: true" + ownedBy("user", "tls"), "tls: true", ".tls"},
		"no outcome, and no owner":            {[]Edit{set}, "tls: true", "", ""},
	} {
		wantReverted(t, name, c.edits, c.now, c.want, c.left)
	}
}

func TestAnUndoFindsTheItemThatTheFirstReleaseKnewByIndex(t *testing.T) {
	line := func(within map[string]string, paths ...string) []Edit {
		edit := Edit{UID: "u"}
		for _, path := range paths {
			edit.Fields = append(edit.Fields, FieldEdit{Path: path, New: "gw", Added: true, Within: within})
		}
		return []Edit{edit}
	}
	first, named := line(nil, ".l[0].from"), line(map[string]string{".l[0].name": "a"}, ".l[0].from")
	const both = "l: [{port: 1, from: gw}, {port: 2, from: gw}]"
	for name, c := range map[string]struct {
		edits           []Edit
		now, want, left string
	}{
		"the only item with the value":   {first, "l: [{port: 1, from: gw}, {port: 2}]", "l: [{port: 1}, {port: 2}]", ""},
		"every item was written":         {line(nil, ".l[0].from", ".l[1].from"), both, "l: [{port: 1}, {port: 2}]", ""},
		"a lookalike in a changed list":  {first, both + ownedBy("user", "l"), both, ".l[0].from"},
		"a lookalike in our own list":    {first, both + ownedBy("upgrade", "l"), "l: [{port: 1}, {port: 2, from: gw}]", ""},
		"a named item that moved":        {named, "l: [{name: b, from: gw}, {name: a, from: gw}]", "l: [{name: b, from: gw}, {name: a}]", ""},
		"a named item that has gone now": {named, "l: [{name: b, from: gw}]", "l: [{name: b, from: gw}]", ".l[0].from"},
	} {
		wantReverted(t, name, c.edits, c.now, c.want, c.left)
	}
}
