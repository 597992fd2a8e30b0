package real

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

// nextApplies has the applies for every field of the samples, each at both versions.
func (r *release) nextApplies() (applies []kit.Apply) {
	seen := map[string]bool{}
	for _, manifest := range r.manifests {
		applies = append(applies, kit.NextApplies(manager, manifest, r.def.Schema(r.old), seen)...)
	}
	for _, apply := range slices.Clone(applies) {
		if apply.Manifest = r.at(r.next, apply.Manifest); apply.Manifest != nil {
			applies = append(applies, apply)
		}
	}
	return applies
}

func TestStorageKeepsDataAndOwnership(t *testing.T) {
	for _, o := range operators {
		t.Run(o.kind, func(t *testing.T) {
			t.Parallel()
			r := o.release(t)
			file := filepath.Join(t.TempDir(), "accept.yaml")
			r.run("storage", "--write-accept", file)
			needed := slices.DeleteFunc(r.accepted(file), func(e *verdict.Entry) bool { return e.Kind == verdict.Added }) // Those only warn.
			if slices.ContainsFunc(needed, func(e *verdict.Entry) bool { return e.Kind != verdict.Emptied }) {
				t.Fatalf("want storage to ask about nothing but empty values, see %s", file)
			}
			r.wantGreenUntilSomethingIsLost(file)
			r.wantPlantedLossRefused(file)

			applies := r.nextApplies()
			oracle := kit.AskOracle(t, r.env, applies)
			oracle.Normal = func(obj object.Object) object.Object { return r.at(r.next, r.at(r.old, r.at(r.next, obj))) }
			var flags []string
			if len(needed) > 0 {
				flags = []string{"--accept", file}
			}
			result := r.run("storage", flags...).Want(t, 0)
			r.wantRetired()
			differences := oracle.Differences(t)
			for _, difference := range differences {
				if !r.isWarnedOf(difference, result.Report.Findings) {
					t.Error(difference)
				}
			}
			t.Logf("%d objects, %d accepted changes, %d applies, of which %d at %s differ as storage warned",
				len(r.manifests), len(needed), len(applies), len(differences), r.old)
		})
	}
}

func (r *release) accepted(file string) verdict.Accepted {
	data, err := os.ReadFile(file)
	if err != nil {
		r.t.Fatal(err)
	}
	accepted, err := spec.ParseAccepted(file, data)
	if err != nil {
		r.t.Fatal(err)
	}
	return accepted
}

// wantPlantedLossRefused leaves the sound webhook in place.
func (r *release) wantPlantedLossRefused(file string) {
	if !slices.ContainsFunc(r.accepted(file), func(e *verdict.Entry) bool { return e.From == r.old && e.Path.String() == r.operator.accepted }) {
		r.t.Fatalf("the accept file has no entry for %s", r.operator.accepted)
	}
	r.served.Serve(r.losing(r.t))
	r.store(r.next)
	before := r.env.Revisions(r.def.Spec.Group, r.def.Spec.Names.Plural)
	r.run("storage", "--accept", file).Want(r.t, 3).WantFinding(r.t, report.Error, "conversion-loss", r.operator.accepted)
	before.WantSame(r.t, r.env.Revisions(r.def.Spec.Group, r.def.Spec.Names.Plural))
	r.served.Serve(r.handler)
	r.store(r.next)
}

func (r *release) wantRetired() {
	for _, stored := range r.env.Stored(r.def.Spec.Group, r.def.Spec.Names.Plural) {
		for _, labelled := range append(kit.FieldEntries(stored.Object), stored.Object) {
			if labelled.APIVersion() != r.def.APIVersion(r.next) {
				r.t.Fatalf("etcd holds another version than %s: %s", r.next, object.JSON(stored.Object))
			}
		}
	}
	kit.WantJSON(r.t, "storedVersions", r.env.GetCRD(r.def.Name).Status.StoredVersions, `["`+r.next+`"]`)
}

// isWarnedOf reports an apply at the old version that differs only where storage said that it would.
func (r *release) isWarnedOf(difference kit.Difference, findings []report.Finding) bool {
	var warned []object.Path
	for _, finding := range findings {
		if path, err := object.ParsePath(finding.Path); err == nil && finding.Code == "apply-at-old-version" {
			warned = append(warned, path)
		}
	}
	leavesOutOne := difference.LeftOut != nil && slices.ContainsFunc(warned, func(path object.Path) bool { return path.HasPrefix(difference.LeftOut) })
	return object.Version(difference.Manifest.APIVersion()) == r.old &&
		(leavesOutOne || !slices.ContainsFunc(difference.Leaves, func(leaf object.Leaf) bool { return !leaf.Path.Under(warned) }))
}
