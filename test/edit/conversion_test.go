package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	pauseWidget = "set: {path: .spec.paused, value: true}"
	writeAtV2   = "set: {path: .apiVersion, value: $GROUP/v2}"
)

// editingV2 is editing, with the Widgets matched at v2.
func editingV2(operations ...string) string {
	return strings.Replace(editing(operations...), "$GROUP/v1", "$GROUP/v2", 1)
}

// refusesEdit runs a migration, and wants it to exit 3 with no Widget written.
func (r *retirement) refusesEdit(text string, texts ...string) testenv.Result {
	r.t.Helper()
	before := r.Revisions()
	result := r.migration(text).Run("run").Want(r.t, 3, texts...)
	before.WantSame(r.t, r.Revisions())
	return result
}

// wantPaused wants each Widget to differ from before by spec.paused and its owner alone.
func (r *retirement) wantPaused(before []object.Object) {
	r.t.Helper()
	r.WantSpec(len(before), "paused", true)
	for i, o := range r.Stored() {
		var others []any
		for _, entry := range fieldEntries(o) {
			if entry.Map("fieldsV1", "f:spec", "f:paused") == nil {
				others = append(others, map[string]any(entry))
			}
		}
		rest := o.Without(object.Keys("spec", "paused")).With(object.Keys("metadata", "managedFields"), others)
		if want, got := widgetData(before[i]), widgetData(rest); want != got {
			r.t.Fatalf("%s changed\nfrom %s\nto   %s", o, want, got)
		}
	}
}

func TestAnEditPassesTheGate(t *testing.T) {
	t.Parallel()
	t.Run("lossy webhook", func(t *testing.T) {
		r := oldRelease(t, typedWebhook, 3)
		r.Break(widget.DropLabels)
		r.AddV2()
		for _, text := range []string{editingV2(pauseWidget), editing(pauseWidget), editing(writeAtV2, pauseWidget)} {
			r.refusesEdit(text).WantFinding(t, report.Error, "conversion-loss", ".metadata.labels.app")
		}
	})
	t.Run("no webhook", func(t *testing.T) {
		r := newRelease(t, forgottenWebhook, 3)
		for _, text := range []string{editingV2(pauseWidget), editing(pauseWidget), editing(writeAtV2, pauseWidget)} {
			r.refusesEdit(text, ".spec.size")
		}
	})
}

func TestAnEditSelectsAndWritesPastAStaleCache(t *testing.T) {
	r := oldRelease(t, typedWebhook, 5)
	r.Break(widget.DropLabels)
	r.AddV2()
	r.WarmCache()
	r.Mend()
	before := r.Stored()
	r.migration(strings.Replace(editingV2(pauseWidget), "kind: Widget", "kind: Widget, labelSelector: app=shop", 1)).
		Run("run").Want(t, 0).WantCounts(t, 1, 5, 5, 0)
	r.wantPaused(before)
}

func TestAnEditKeepsManagedFieldsWhenTheWebhookGoesBad(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*retirement){
		"dies": func(r *retirement) { r.Webhook.Stop() },
		"dies, and answers are lost": func(r *retirement) {
			r.Webhook.Stop()
			r.proxy.Hook(func(request testenv.Request) testenv.Action {
				return testenv.Action{DropAfter: writesWidget(request) && strings.Contains(string(request.Body), "/spec/paused")}
			})
		},
		"fails 15%": func(r *retirement) { r.Webhook.Serve(failingNowAndThen()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelease(t, typedWebhook, 12)
			r.WarmCache()
			set, before := r.migration(editingV2(pauseWidget)), r.Stored()
			r.atWrite(2, func() { breakIt(r) })
			set.Run("run", "--wait-timeout=2s", "--concurrency=4")
			for _, o := range r.Stored() {
				if !slices.Contains(ownersOfSpec(o, "note"), testenv.Manager) {
					t.Fatalf("%s lost its managedFields: %s", o, object.JSON(o))
				}
			}
			r.Webhook.Stop()
			r.noError(nil, r.Webhook.Start())
			r.Mend()
			r.proxy.Hook(nil)
			set.Run("run").Want(t, 0)
			r.wantPaused(before)
		})
	}
}

func TestAnEditAtAnotherVersionThanTheStoredOne(t *testing.T) {
	t.Parallel()
	t.Run("goes on where nothing is lost", func(t *testing.T) {
		r := newRelease(t, typedWebhook, 2)
		r.Create("v2", "x-new", "{replicas: 2}")
		before := r.Stored()
		r.migration(editing(pauseWidget)).Run("run").Want(t, 0)
		r.wantPaused(before)
	})
	t.Run("reads again on a conflict", func(t *testing.T) {
		r := newRelease(t, typedWebhook, 1)
		r.atWrite(1, func() { r.noError(r.env.Cluster.Patch(t.Context(), r.Ref("v1", "w-0000"), "spec: {note: theirs}")) })
		r.migration(editing(pauseWidget)).Run("run").Want(t, 0)
		r.WantSpec(1, "note", "theirs")
		r.WantSpec(1, "paused", true)
	})
	t.Run("goes on where the webhook stashes the new field", func(t *testing.T) {
		r := newRelease(t, withSpecField("v2", "tier", stringField), 0)
		r.Webhook.Serve(stashing("v2", "tier"))
		r.env.Create(r.Sample(0).With(object.Keys("apiVersion"), r.V2).With(object.Keys("spec"), r.env.Object("{replicas: 2, tier: gold}")))
		before := r.Stored()
		r.migration(editing(pauseWidget)).Run("run").Want(t, 0)
		r.wantPaused(before)
	})
	for name, noWebhook := range map[string]bool{"a webhook": false, "no webhook": true} {
		t.Run("refuses to drop the new field with "+name, func(t *testing.T) {
			options := withSpecField("v2", "tier", stringField)
			options.NoWebhook, options.SameSchema = noWebhook, true
			r := newRelease(t, options, 0)
			r.Create("v2", "x-new", "{size: 2, tier: gold}")
			r.refusesEdit(editing(pauseWidget), "x-new", ".spec.tier", r.V2)
		})
	}
}

func TestAnEditThatSetsTheVersionCuresARenameWithNoWebhook(t *testing.T) {
	r := newRelease(t, forgottenWebhook, 3)
	before := r.Stored()
	set := r.migration(editing(writeAtV2, "rename: {from: .spec.size, to: .spec.replicas}") +
		"  - storage: {crd: $CRD, renamed: {.spec.size: .spec.replicas}}\n")
	revisions := r.Revisions()
	set.Run("plan").Want(t, 0)
	revisions.WantSame(t, r.Revisions())

	set.Run("run").Want(t, 0)
	r.wantOnly("v2")
	for i, o := range r.Stored() {
		if want := before[i].Map("spec"); !object.Equal(o["spec"], want.Without(object.Keys("size")).With(object.Keys("replicas"), want["size"])) {
			t.Errorf("%v became %v", want, o["spec"])
		}
		if !slices.Contains(ownersOfSpec(o, "replicas"), testenv.Manager) || !slices.Contains(ownersOfSpec(o, "note"), testenv.Manager) {
			t.Errorf("the first manager no longer owns its fields: %s", object.JSON(o))
		}
	}
	revisions = r.Revisions()
	set.Run("mark", "pending", "1").Want(t, 0)
	set.Run("run").Want(t, 0)
	revisions.WantSame(t, r.Revisions())
}

func TestAnEditThatSetsTheVersionLeavesTheRenameToAWebhook(t *testing.T) {
	r := newRelease(t, typedWebhook, 3)
	before := r.Stored()
	r.migration(editing(writeAtV2, "rename: {from: .spec.size, to: .spec.replicas}", pauseWidget)).Run("run").Want(t, 0)
	r.wantPaused(before)
	r.wantStoredAt(map[string]int{"v2": 3})
	r.refusesEdit(editing("set: {path: .apiVersion, value: $GROUP/v3}"), "not a served version")
}
