package edit

import (
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	writeAtV2 = "set: {path: .apiVersion, value: $GROUP/v2}"
)

// refusesEdit runs a migration, and wants it to exit 3 with no Widget written.
func refusesEdit(r *kit.Release, text string, texts ...string) testenv.Result {
	r.T.Helper()
	before := r.Revisions()
	result := r.Migration(text).Run("run").Want(r.T, 3, texts...)
	before.WantSame(r.T, r.Revisions())
	return result
}

// wantPaused wants each Widget to differ from before by spec.paused and its owner alone.
func wantPaused(r *kit.Release, before []object.Object) {
	r.T.Helper()
	r.WantSpec(len(before), "paused", true)
	for i, o := range r.Stored() {
		var others []any
		for _, entry := range kit.FieldEntries(o) {
			if entry.Map("fieldsV1", "f:spec", "f:paused") == nil {
				others = append(others, map[string]any(entry))
			}
		}
		rest := o.Without(object.Keys("spec", "paused")).With(object.Keys("metadata", "managedFields"), others)
		if want, got := kit.WidgetData(before[i]), kit.WidgetData(rest); want != got {
			r.T.Fatalf("%s changed\nfrom %s\nto   %s", o, want, got)
		}
	}
}

func TestAnEditPassesTheGate(t *testing.T) {
	t.Parallel()
	t.Run("lossy webhook", func(t *testing.T) {
		r := kit.OldRelease(t, kit.TypedWebhook, 3)
		r.Break(widget.DropLabels)
		r.AddV2()
		for _, text := range []string{kit.EditingV2(kit.PauseWidget), kit.Editing(kit.PauseWidget), kit.Editing(writeAtV2, kit.PauseWidget)} {
			refusesEdit(r, text).WantFinding(t, report.Error, "conversion-loss", ".metadata.labels.app")
		}
	})
	t.Run("no webhook", func(t *testing.T) {
		r := kit.NewRelease(t, kit.ForgottenWebhook, 3)
		for _, text := range []string{kit.EditingV2(kit.PauseWidget), kit.Editing(kit.PauseWidget), kit.Editing(writeAtV2, kit.PauseWidget)} {
			refusesEdit(r, text, ".spec.size")
		}
	})
}

func TestAnEditSelectsAndWritesPastAStaleCache(t *testing.T) {
	r := kit.OldRelease(t, kit.TypedWebhook, 5)
	r.Break(widget.DropLabels)
	r.AddV2()
	r.WarmCache()
	r.Mend()
	before := r.Stored()
	r.Migration(strings.Replace(kit.EditingV2(kit.PauseWidget), "kind: Widget", "kind: Widget, labelSelector: app=shop", 1)).
		Run("run").Want(t, 0).WantCounts(t, 1, 5, 5, 0)
	wantPaused(r, before)
}

func TestAnEditKeepsManagedFieldsWhenTheWebhookGoesBad(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*kit.Release){
		"dies": func(r *kit.Release) { r.Webhook.Stop() },
		"dies, and answers are lost": func(r *kit.Release) {
			r.Webhook.Stop()
			r.Proxy.Hook(func(request testenv.Request) testenv.Action {
				return testenv.Action{DropAfter: kit.WritesWidget(request) && strings.Contains(string(request.Body), "/spec/paused")}
			})
		},
		"fails 15%": func(r *kit.Release) { r.Webhook.Serve(kit.FailingNowAndThen()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := kit.NewRelease(t, kit.TypedWebhook, 12)
			r.WarmCache()
			set, before := r.Migration(kit.EditingV2(kit.PauseWidget)), r.Stored()
			r.AtWrite(2, func() { breakIt(r) })
			set.Run("run", "--wait-timeout=2s", "--concurrency=4")
			for _, o := range r.Stored() {
				if !slices.Contains(kit.OwnersOfSpec(o, "note"), testenv.Manager) {
					t.Fatalf("%s lost its managedFields: %s", o, object.JSON(o))
				}
			}
			r.Webhook.Stop()
			r.NoError(nil, r.Webhook.Start())
			r.Mend()
			r.Proxy.Hook(nil)
			set.Run("run").Want(t, 0)
			wantPaused(r, before)
		})
	}
}

func TestAnEditAtAnotherVersionThanTheStoredOne(t *testing.T) {
	t.Parallel()
	t.Run("goes on where nothing is lost", func(t *testing.T) {
		r := kit.NewRelease(t, kit.TypedWebhook, 2)
		r.Create("v2", "x-new", "{replicas: 2}")
		before := r.Stored()
		r.Migration(kit.Editing(kit.PauseWidget)).Run("run").Want(t, 0)
		wantPaused(r, before)
	})
	t.Run("reads again on a conflict", func(t *testing.T) {
		r := kit.NewRelease(t, kit.TypedWebhook, 1)
		r.AtWrite(1, func() { r.NoError(r.Env.Cluster.Patch(t.Context(), r.Ref("v1", "w-0000"), "spec: {note: theirs}")) })
		r.Migration(kit.Editing(kit.PauseWidget)).Run("run").Want(t, 0)
		r.WantSpec(1, "note", "theirs")
		r.WantSpec(1, "paused", true)
	})
	t.Run("goes on where the webhook stashes the new field", func(t *testing.T) {
		r := kit.NewRelease(t, kit.WithSpecField("v2", "tier", kit.StringField), 0)
		r.Webhook.Serve(kit.Stashing("v2", "tier"))
		r.Env.Create(r.Sample(0).With(object.Keys("apiVersion"), r.V2).With(object.Keys("spec"), r.Env.Object("{replicas: 2, tier: gold}")))
		before := r.Stored()
		r.Migration(kit.Editing(kit.PauseWidget)).Run("run").Want(t, 0)
		wantPaused(r, before)
	})
	for name, noWebhook := range map[string]bool{"a webhook": false, "no webhook": true} {
		t.Run("refuses to drop the new field with "+name, func(t *testing.T) {
			options := kit.WithSpecField("v2", "tier", kit.StringField)
			options.NoWebhook, options.SameSchema = noWebhook, true
			r := kit.NewRelease(t, options, 0)
			r.Create("v2", "x-new", "{size: 2, tier: gold}")
			refusesEdit(r, kit.Editing(kit.PauseWidget), "x-new", ".spec.tier", r.V2)
		})
	}
}

func TestAnEditThatSetsTheVersionCuresARenameWithNoWebhook(t *testing.T) {
	r := kit.NewRelease(t, kit.ForgottenWebhook, 3)
	before := r.Stored()
	set := r.Migration(kit.Editing(writeAtV2, "rename: {from: .spec.size, to: .spec.replicas}") +
		"  - storage: {crd: $CRD, renamed: {.spec.size: .spec.replicas}}\n")
	revisions := r.Revisions()
	set.Run("plan").Want(t, 0)
	revisions.WantSame(t, r.Revisions())

	set.Run("run").Want(t, 0)
	r.WantOnly("v2")
	for i, o := range r.Stored() {
		if want := before[i].Map("spec"); !object.Equal(o["spec"], want.Without(object.Keys("size")).With(object.Keys("replicas"), want["size"])) {
			t.Errorf("%v became %v", want, o["spec"])
		}
		if !slices.Contains(kit.OwnersOfSpec(o, "replicas"), testenv.Manager) || !slices.Contains(kit.OwnersOfSpec(o, "note"), testenv.Manager) {
			t.Errorf("the first manager no longer owns its fields: %s", object.JSON(o))
		}
	}
	revisions = r.Revisions()
	set.Run("mark", "pending", "1").Want(t, 0)
	set.Run("run").Want(t, 0)
	revisions.WantSame(t, r.Revisions())
}

func TestAnEditThatSetsTheVersionLeavesTheRenameToAWebhook(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 3)
	before := r.Stored()
	r.Migration(kit.Editing(writeAtV2, "rename: {from: .spec.size, to: .spec.replicas}", kit.PauseWidget)).Run("run").Want(t, 0)
	wantPaused(r, before)
	r.WantStoredAt(map[string]int{"v2": 3})
	refusesEdit(r, kit.Editing("set: {path: .apiVersion, value: $GROUP/v3}"), "not a served version")
}
