package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

func acceptFile(r *kit.Release, entries string) string {
	return filepath.Join(r.Env.Files(map[string]string{"accept.yaml": r.Expand("accepted: [" + entries + "]")}), "accept.yaml")
}

// shouting changes the note, with no way back.
var shouting = kit.FaultyUpward(func(o object.Object) {
	if note := o.Text("spec", "note"); note != "" {
		o.Map("spec")["note"] = strings.ToUpper(note)
	}
})

func TestTheWrittenAcceptFileLetsJustThatChangeThrough(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 2)
	serve := func(converter testenv.Converter) {
		r.Webhook.Serve(converter)
		r.FlushCache()
	}
	serve(shouting)
	r.Refuses(nil, "changes .spec.note", "--write-accept", `\"note 0\" is changed to \"NOTE 0\"`)

	file := filepath.Join(t.TempDir(), "accept.yaml")
	r.Refuses([]string{"--write-accept", file}).WantFinding(t, report.Info, "accept-written", "1 more change")
	if text, err := os.ReadFile(file); err != nil || !strings.Contains(string(text), "change: changed") || strings.Contains(string(text), "note 0") {
		t.Fatalf("want an entry with no live value, got %s: %v", text, err)
	}
	before := r.Revisions()
	r.Storage("--accept", file, "--write-accept", file).Want(t, 0)
	before.WantSame(t, r.Revisions())

	serve(kit.FaultyUpward(func(o object.Object) { delete(o.Map("spec"), "note") }))
	r.Refuses([]string{"--accept", file}, "drops .spec.note")

	serve(shouting)
	unused := acceptFile(r, "{crd: $CRD, path: .spec.nothing, change: dropped}")
	r.Storage("--accept", file, "--accept", unused).Want(t, 0).WantFinding(t, report.Info, "accept-unmatched", ".spec.nothing")
	r.WantOnly("v2")
	kit.WantJSON(t, "the note", r.Stored()[0].Text("spec", "note"), `"NOTE 0"`)
}

func TestAStepTakesItsOwnList(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 2)
	r.Webhook.Serve(shouting)
	r.AddV2()
	const accept = "    accept: [{crd: $CRD, path: .spec.*, change: changed}]\n"
	set := r.Migration(kit.EditingV2("set: {path: .spec.paused, value: true}"))
	set.Run("run", "--settle=0s").Want(t, 3, "changes .spec.note")
	set.Write("0001_test.yaml", kit.EditingV2("set: {path: .spec.paused, value: true}")+accept+"  - storage: {crd: $CRD}\n")
	set.Run("run", "--settle=0s").Want(t, 0)
	r.WantOnly("v2")
	r.WantSpec(2, "paused", true)
}

func TestAValueThatMovesForGoodNeedsNoFlag(t *testing.T) {
	r := kit.OldRelease(t, reshaping, 3)
	r.Webhook.Serve(kit.FaultyUpward(func(o object.Object) {
		if note := o.Text("spec", "note"); note != "" {
			o.Map("spec")["meta"] = map[string]any{"text": "was: " + note}
		}
	}))
	r.AddV2()
	r.Storage().Want(t, 0)
	r.WantOnly("v2")
	kit.WantJSON(t, "the text", r.Stored()[2].Text("spec", "meta", "text"), `"was: note 2"`)
}

func TestADefaultDoesNotTakeThePlaceOfAnEmptyValueUnseen(t *testing.T) {
	r := kit.OldRelease(t, kit.WithSpecField("v2", "remark", apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"none"`)}}), 0)
	r.Create("v1", "a", `{note: ""}`)
	r.Webhook.Serve(kit.ConvertingThen(func(o object.Object, version string) error {
		from, to := "note", "remark"
		if version == "v1" {
			from, to = to, from
		}
		if text := o.Text("spec", from); text != "" {
			o.Map("spec")[to] = text
		}
		delete(o.Map("spec"), from)
		return nil
	}))
	r.AddV2()
	r.Refuses(nil, "changes .spec.note")
}

func TestAValueThatConversionSetsIsNamedUntilItIsAccepted(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 1)
	r.Webhook.Serve(kit.FaultyUpward(func(o object.Object) {
		if o.Map("spec") != nil && o.Text("spec", "color") == "" {
			o.Map("spec")["color"] = "black"
		}
	}))
	r.AddV2()
	file := filepath.Join(t.TempDir(), "accept.yaml")
	r.Storage("--write-accept", file).Want(t, 0).WantFinding(t, report.Warning, "field-added", ".spec.color")
	r.Storage("--accept", file, "--strict").Want(t, 0)
	r.WantOnly("v2")
}
