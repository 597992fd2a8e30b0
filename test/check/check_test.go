package check

import (
	"path/filepath"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// nextCRD returns the manifest of the live CRD, changed.
func nextCRD(r *kit.Release, change func(*testenv.CRD)) string {
	next := &testenv.CRD{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: r.CRDName}, Spec: r.CRD().Spec,
	}
	change(next)
	return string(object.JSON(next)) + "\n"
}

// runCheck pipes a manifest into `upgrade check -`, which must write nothing.
func runCheck(r *kit.Release, manifest string, args ...string) testenv.Result {
	r.T.Helper()
	command, writes := r.Command(append([]string{"check", "-"}, args...)...), len(r.Proxy.Writes())
	command.Stdin = manifest
	result := r.Env.Run(command)
	if sent := r.Proxy.Writes()[writes:]; len(sent) > 0 {
		r.T.Fatalf("check sent %v", sent)
	}
	return result
}

func withoutV1(crd *testenv.CRD) { crd.Spec.Versions = crd.Spec.Versions[1:] }

func TestCheckFindsAStoredVersionThatWouldBeDropped(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 2)
	next := nextCRD(r, withoutV1)
	runCheck(r, next).Want(t, 3).
		WantFinding(t, report.Error, "stored-version-dropped", "v1", "upgrade storage "+r.CRDName).
		WantFinding(t, report.Error, "stale-managed-fields", "w-0000", "upgrade storage "+r.CRDName)
	r.Migrates(kit.SizeRenamed)
	runCheck(r, next, "--strict").Want(t, 0)

	r.Env.Patch(r.Ref("v1", "w-0001"), "spec: {note: from an old client}")
	runCheck(r, next).Want(t, 3).WantFinding(t, report.Error, "stale-managed-fields", "w-0001")
	r.Migrates(kit.SizeRenamed)
	runCheck(r, next).Want(t, 0)
	r.RemoveV1()
}

func TestCheckAsksForAReleaseInBetween(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 0)
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Versions[0].Name = "v2" })).Want(t, 3).
		WantFinding(t, report.Error, "stored-version-dropped", "a release in between")
}

func TestCheckFindsObjectsThatTheNewSchemaRefusesOrPrunes(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 3)
	r.Env.Patch(r.Sample(1), "spec: {listeners: [{name: web, port: 80}]}")
	pruning := nextCRD(r, func(crd *testenv.CRD) { delete(testenv.SpecFields(crd, "v1"), "listeners") })
	runCheck(r, pruning).Want(t, 3).WantFinding(t, report.Error, "field-pruned", "w-0001", "--ignore '.spec.listeners'", "upgrade run --phase pre")
	runCheck(r, pruning, "--ignore=.spec.listeners").Want(t, 0)

	for want, schema := range map[string]apiextensionsv1.JSONSchemaProps{
		"less than or equal to 2": {Type: "integer", Maximum: new(2.0)},
		"too many":                {Type: "integer", XValidations: apiextensionsv1.ValidationRules{{Rule: "self < 3", Message: "too many"}}},
	} {
		runCheck(r, nextCRD(r, func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["size"] = schema })).Want(t, 3).
			WantFinding(t, report.Error, "object-invalid", "w-0002", ".spec.size", want, "upgrade run --phase pre")
	}

	runCheck(r, nextCRD(r, func(crd *testenv.CRD) {
		root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		spec := root.Properties["spec"]
		spec.Required = []string{"tier"}
		spec.Properties["tier"] = apiextensionsv1.JSONSchemaProps{Type: "string", Default: &apiextensionsv1.JSON{Raw: []byte(`"basic"`)}}
		root.Properties["spec"] = spec
	}), "--strict").Want(t, 0)
}

func TestCheckJudgesRulesAsAnUpdateWould(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	ruling := func(rule apiextensionsv1.ValidationRule) string {
		return nextCRD(r, func(crd *testenv.CRD) {
			root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
			spec := root.Properties["spec"]
			spec.XValidations = apiextensionsv1.ValidationRules{rule}
			root.Properties["spec"] = spec
		})
	}
	// The Widget has no color, so every update of it would fail.
	runCheck(r, ruling(apiextensionsv1.ValidationRule{Rule: "self.color == oldSelf.color"})).Want(t, 3).WantFinding(t, report.Error, "object-invalid", "no such key")
	runCheck(r, ruling(apiextensionsv1.ValidationRule{Rule: "self.size == oldSelf.size"}), "--strict").Want(t, 0)
}

func TestCheckLetsPassWhatWasInvalidBeforeAndFindsWhatIsNew(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	colours := func(names ...string) apiextensionsv1.JSONSchemaProps {
		schema := apiextensionsv1.JSONSchemaProps{Type: "string"}
		for _, name := range names {
			schema.Enum = append(schema.Enum, apiextensionsv1.JSON{Raw: object.JSON(name)})
		}
		return schema
	}
	r.Update(func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["colour"] = colours("blue") })
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) { testenv.SpecFields(crd, "v1")["colour"] = colours("blue", "green") })).Want(t, 0)
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) {
		testenv.SpecFields(crd, "v1")["size"] = apiextensionsv1.JSONSchemaProps{Type: "integer", XValidations: apiextensionsv1.ValidationRules{{Rule: "self > 5", Message: "too few"}}}
	})).Want(t, 3).WantFinding(t, report.Error, "object-invalid", "too few")
}

func TestCheckFindsAFieldThatOnlyAServedVersionLosesAndAMisspeltKey(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	r.Migrates()
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) { delete(testenv.SpecFields(crd, "v1"), "note") })).Want(t, 3).WantFinding(t, report.Error, "field-pruned", ".spec.note")
	runCheck(r, strings.ReplaceAll(nextCRD(r, func(*testenv.CRD) {}), `"subresources"`, `"subresource"`)).Want(t, 3).WantFinding(t, report.Error, "crd-refused", "subresource")
}

func TestCheckFindsARenameWithNoWebhook(t *testing.T) {
	t.Parallel()
	t.Run("never had one", func(t *testing.T) {
		r := kit.OldRelease(t, kit.ForgottenWebhook, 1)
		runCheck(r, nextCRD(r, func(crd *testenv.CRD) {
			v2 := crd.Spec.Versions[0].DeepCopy()
			v2.Name, crd.Spec.Versions[0].Storage = "v2", false
			crd.Spec.Versions = append(crd.Spec.Versions, *v2)
			delete(testenv.SpecFields(crd, "v2"), "size")
		})).Want(t, 3).WantFinding(t, report.Error, "field-pruned", ".spec.size")
	})
	t.Run("removed while v1 is stored", func(t *testing.T) {
		r := kit.NewRelease(t, kit.TypedWebhook, 1)
		next := nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Conversion = nil })
		runCheck(r, next).Want(t, 3).WantFinding(t, report.Error, "field-pruned", ".spec.size", "upgrade storage "+r.CRDName)
		r.Migrates()
		runCheck(r, next).Want(t, 0)
	})
}

func TestCheckSaysWhatOnlyTheNewWebhookCanShow(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 1)
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) {
		v2 := crd.Spec.Versions[0].DeepCopy()
		v2.Name, crd.Spec.Versions[0].Storage = "v2", false
		crd.Spec.Versions, crd.Spec.Conversion = append(crd.Spec.Versions, *v2), r.Webhook.Conversion()
	})).Want(t, 0).WantFinding(t, report.Info, "unchecked", "upgrade verify")
}

func TestCheckFindsPendingMigrationsThatWouldBeStranded(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 1)
	set := r.Migration(kit.Editing(kit.RenameColour))
	set.Write("0002_storage.yaml", "steps:\n  - storage: {crd: $CRD, version: v3}\n")
	next := nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Versions[0].Served = false })
	ofSet := []string{"--name", set.Name, "-n", set.Namespace, "--dir", set.Dir}
	runCheck(r, next, ofSet...).Want(t, 3).
		WantFinding(t, report.Error, "migration-version-dropped", "0001_test.yaml", "upgrade run --to 1").
		WantFinding(t, report.Error, "storage-version-too-old", "0002_storage.yaml")
	set.Remove("0002_storage.yaml")
	set.Run("run", "--to=1").Want(t, 0)
	runCheck(r, next, ofSet...).Want(t, 0)
}

func TestCheckLetsTheServerJudgeTheCRD(t *testing.T) {
	r := kit.OldRelease(t, kit.PlainConversion, 1)
	rescoped := nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Scope = apiextensionsv1.ClusterScoped })
	runCheck(r, rescoped).Want(t, 3).WantFinding(t, report.Error, "crd-refused", "immutable")
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) { crd.Name, crd.Spec.Group = "widgets.new."+r.Group, "new."+r.Group })).Want(t, 0)

	r.Proxy = r.Env.ProxyAs(r.Env.User(testenv.Allow("", r.Group, "widgets", "list"),
		testenv.Allow("", "apiextensions.k8s.io", "customresourcedefinitions", "get")).Config)
	runCheck(r, rescoped).Want(t, 3).WantFinding(t, report.Info, "unchecked").WantFinding(t, report.Error, "crd-refused", ".spec.scope")
}

func TestCheckReadsFilesFoldersAndRenderedCharts(t *testing.T) {
	r := kit.NewRelease(t, kit.PlainConversion, 0)
	const other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
	next := nextCRD(r, withoutV1)
	dir := r.Env.Files(map[string]string{"crds/widgets.json": next, "settings.yaml": other, "values.yaml": "replicas: 1\n"})
	for _, path := range []string{dir, filepath.Join(dir, "crds", "widgets.json")} {
		r.Env.Run(r.Command("check", path)).Want(t, 3, "stored-version-dropped")
	}
	runCheck(r, "---\n# Source: chart/templates/empty.yaml\n---\n"+other+"---\n# Source: chart/crds/widgets.yaml\n"+next).Want(t, 3, "stored-version-dropped")
	runCheck(r, other).Want(t, 4, "--include-crds")
	runCheck(r, nextCRD(r, func(crd *testenv.CRD) { crd.Spec.Versions = nil })).Want(t, 4, "storage version")
}
