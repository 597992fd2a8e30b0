package verify_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

func TestFaultsThatAFilledObjectHides(t *testing.T) {
	t.Parallel()
	const store = `store: {type: object, properties: {type: {type: string, enum: [Disk, Memory]}, path: {type: string}},
  x-kubernetes-validations: [{rule: "!has(self.path) || !has(self.type) || self.type == 'Disk'"}]}`
	const email = `email: {type: object, properties: {to: {type: string}, thread: {type: object, properties: {by: {type: string}}}}}`
	const disks = `disks: {type: array, items: {type: object, properties: {name: {type: string}%s}}}`
	const port = `port: {type: integer, maximum: 65535}`
	for _, c := range []webhookCase{
		{name: "forgets an enum value that a rule keeps out", v1: store, v2: store, want: []string{"error field-lost .spec.store.type"},
			handler: towards("v2", func(o object.Object) {
				if o.Text("spec", "store", "type") == "Memory" {
					o.Map("spec", "store")["type"] = "Disk"
				}
			})},
		{name: "invents a field", want: []string{"error field-added .spec.note"},
			handler: towards("v2", func(o object.Object) {
				if spec := o.Map("spec"); spec != nil && spec["note"] == nil {
					spec["note"] = "none"
				}
			})},
		{name: "holds a duration in whole seconds", v1: `timeout: {type: string}`, v2: `seconds: {type: integer}`,
			want: []string{"error field-lost .spec.timeout"},
			handler: converting(func(o object.Object, _ string) error {
				spec := o.Map("spec")
				if timeout, err := time.ParseDuration(spec.Text("timeout")); err == nil {
					spec["seconds"] = int64(timeout / time.Second)
					delete(spec, "timeout")
				} else if seconds, has := spec["seconds"]; has {
					spec["timeout"] = string(object.JSON(seconds)) + "s"
					delete(spec, "seconds")
				}
				return nil
			})},
		{name: "restores more than it had to stash", v2: extraField, want: []string{"error edit-overridden .spec.note"},
			handler: converting(func(o object.Object, version string) error {
				const key = "example.com/note"
				if note := o.Text("spec", "note"); version == "v1" && note != "" {
					annotate(o, key, note)
				} else if note := o.Text("metadata", "annotations", key); note != "" && o.Map("spec") != nil {
					o.Map("spec")["note"] = note
					delete(o.Map("metadata", "annotations"), key)
				}
				return stashing(o, version)
			})},
		{name: "stashes by the index", v1: fmt.Sprintf(disks, ""), v2: fmt.Sprintf(disks, ", iops: {type: integer}"),
			want: []string{"error edit-overridden .spec.disks"}, handler: converting(stashingByIndex)},
		{name: "takes false for true", want: []string{"error field-lost .spec.paused"},
			handler: towards("v2", func(o object.Object) {
				if o.Map("spec")["paused"] != nil {
					o.Map("spec")["paused"] = true
				}
			})},
		{name: "holds a port in a byte", v1: port, v2: port, want: []string{"error field-lost .spec.port"},
			handler: towards("v2", func(o object.Object) {
				if port, has := o.Map("spec")["port"].(int64); has {
					o.Map("spec")["port"] = port % 256
				}
			})},
		{name: "forgets to map an enum", v1: `mode: {type: string, enum: [fast]}`, v2: `mode: {type: string, enum: [Fast]}`,
			want: []string{"warning invalid-result .spec.mode"}, handler: towards("", nil)},
		{name: "panics where an optional field is unset", v1: email, v2: email, want: []string{"error webhook-crash .spec.email.thread"},
			handler: towards("v2", func(o object.Object) {
				if email := o.Map("spec", "email"); email != nil {
					_ = email["thread"].(map[string]any)
				}
			})},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t)
		})
	}
}

// stashingByIndex keeps the iops of each disk in an annotation at v1.
func stashingByIndex(o object.Object, version string) error {
	var all []any
	_ = json.Unmarshal([]byte(o.Text("metadata", "annotations", stashKey)), &all)
	delete(o.Map("metadata", "annotations"), stashKey)
	for i, item := range o.List("spec", "disks") {
		if disk := item.(map[string]any); version == "v1" {
			all = append(all, disk["iops"])
			delete(disk, "iops")
			annotate(o, stashKey, string(object.JSON(all)))
		} else if i < len(all) && all[i] != nil {
			disk["iops"] = all[i]
		}
	}
	return nil
}

// forgetting loses note and colour both ways, and the fields that only one version has.
func forgetting(more ...string) func(object.Object, string) error {
	return func(o object.Object, _ string) error {
		for _, field := range append(more, "note", "colour", "legacy", "extra") {
			delete(o.Map("spec"), field)
		}
		return nil
	}
}

func TestEachCauseIsOneFindingAndTheWorstComesFirst(t *testing.T) {
	t.Parallel()
	got := offline(t, widgets(t, `legacy: {type: string}`, extraField), converting(forgetting()), verify.Options{})
	var lines []string
	for _, finding := range got.findings {
		for _, line := range fault.PathLines(finding) {
			place, _, _ := strings.Cut(line, ":")
			lines = append(lines, finding.Cause+" "+place)
		}
		if slices.ContainsFunc(finding.Paths, func(at report.PathChange) bool { return at.Before == "" || at.Change != "dropped" }) {
			t.Errorf("want a value before for each path in %s", got)
		}
	}
	want := []string{"both-have-it .spec.colour (v1 to v2, and the reverse)", "both-have-it .spec.note (v1 to v2, and the reverse)",
		"removed .spec.legacy (v1 to v2)", "no-room .spec.extra (v2 to v1)"}
	if !slices.Equal(lines, want) || got.findings[3].Severity != report.Info {
		t.Errorf("want three errors with the lines %q, got %q in %s", want, lines, got)
	}
}

func TestWithItsDraftAcceptedOnlyANewLossFails(t *testing.T) {
	t.Parallel()
	def, draft := widgets(t, `legacy: {type: string}`, extraField), &verdict.Draft{}
	offline(t, def, converting(forgetting()), verify.Options{Draft: draft})
	for seed := range uint64(3) {
		opts := verify.Options{Accept: draft.Entries(nil), Seed: seed}
		if got := offline(t, def, converting(forgetting()), opts); got.err != nil || len(got.grave()) > 0 {
			t.Errorf("seed %d: want no fault, got %s", seed, got)
		}
		if got := offline(t, def, converting(forgetting("color")), opts); !slices.Equal(got.grave(), []string{"error field-lost .spec.color"}) {
			t.Errorf("seed %d: want the new loss alone, got %s", seed, got)
		}
	}
}
