package yamlfile_test

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/yamlfile"
	"github.com/upgrade/upgrade/internal/yamlfile/yaml12"
)

func TestAFaultReadsTheSameInAManifestAndInAMigration(t *testing.T) {
	for fault, want := range map[string]string{
		"a:\n\tk: hunter2\n":                     "5: a tab",
		"a:\n\u00a0\u00a0k: hunter2\n":           "5: a non-breaking space",
		"k: a\nk: hunter2\n":                     `5: duplicate key "k"`,
		"a:\n    b: c\n    d: e\n  k: hunter2\n": "7: this line does not fit",
		"k: *hunter2\n":                          "4: an alias that has no anchor",
		"k: &hunter2 [*hunter2]\n":               "4: an alias inside its own anchor",
		"k: \"hunter2\nz: 1\n":                   "4: a quote that is never closed",
		"k: \"hunter2\\q\"\n":                    "4: an unknown escape",
		"k: @hunter2\n":                          "4: a value that starts with a reserved character",
		"k: hunter2: x\n":                        `4: a value that holds ": "`,
		"k: \"hunter2\" x\n":                     "4: a value that starts with a quote",
		"k: {a: ${hunter2}}\n":                   "4: inside { } or [ ], a value with ${...}",
		"k: [hunter2\nz: 1\n":                    "4: a bracket or brace that is not closed",
		"k: {[hunter2]: 1}\n":                    "4: a key that is a map or a list",
		"k: {<<: hunter2}\n":                     `4: "<<" merges a map`,
		"k: hunter2\x1b\n":                       "4: a control character (U+001B)",
		"k: .nan\n":                              "4: infinity or NaN",
		"k: hunter2\n=======\nk: b\n":            "5: a Git conflict marker",
		"k: hunter2\n```\n":                      "5: a Markdown code fence",
	} {
		_, asManifest := yamlfile.ParseObjects("f", []byte(header+fault))
		_, asMigration := yaml12.ParseStrict(header + fault)
		if asManifest == nil || asMigration == nil {
			t.Fatalf("%q: got %v and %v", fault, asManifest, asMigration)
		}
		got := strings.TrimPrefix(asManifest.Error(), "f:")
		if !strings.HasPrefix(got, want) || "line "+got != asMigration.Error() || strings.Contains(got, "hunter") {
			t.Errorf("%q: want %s, got\n%v\n%v", fault, want, asManifest, asMigration)
		}
	}
}
