package restore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// This file puts one object back.

var statusPath = object.Keys("status")

// wholeValue is the edit of a write that gives all of an object. A default may put back what that leaves out.
var wholeValue = &write.Edit{Sets: []object.Path{nil}}

// target is a saved object, in the form in which it can be written now.
type target struct {
	*Restorer
	state.Saved
	objects store.Collection
	// content has no managedFields, and entries has those.
	content object.Object
	entries []object.Object
	changed bool
}

func (r *Restorer) putBack(ctx context.Context, saved state.Saved) (changed bool, err error) {
	if saved.Flaw != nil {
		return false, saved.Flaw
	}
	if saved.Views[0].IsSecret() {
		r.findings().Hidden.AddSecret(saved.Views[0])
		ctx = redact.Withhold(ctx, &r.findings().Hidden)
	}
	t, err := r.targetOf(ctx, saved)
	if err != nil {
		return false, err
	}
	const tries = 40
	for range tries {
		err = t.write(ctx)
		if !errors.Is(err, kube.ErrConflict) && !errors.Is(err, kube.ErrGone) && !errors.Is(err, kube.ErrExists) {
			break
		}
		if err = kube.Pause(ctx); err != nil {
			break
		}
		err = fault.Busyf("it kept changing through %d tries. Run again when its writers are quieter", tries)
	}
	if into := saved.Replacement; err == nil && into != nil && (into.Kind != saved.Key().Kind || object.Group(into.APIVersion) != saved.Key().Group) {
		r.findings().Warn("copy-kept", t.content.String(), "", fmt.Sprintf(
			"it was saved for a move to %s %s, and any copy there is left as it is. If that is not wanted, stop its operator, take its finalizers off and delete it", into.APIVersion, into.Kind))
	}
	return t.changed, err
}

// targetOf picks the version at which to write, and refuses an object that does not fit there whole.
func (r *Restorer) targetOf(ctx context.Context, saved state.Saved) (*target, error) {
	first := saved.Views[0]
	anyVersion, err := r.open(ctx, first.APIVersion(), first.Kind(), false)
	if errors.Is(err, store.ErrAbsent) {
		return nil, fault.Refusedf("the cluster has no kind %s in %s. Install its CRD first", first.Kind(), first.APIVersion())
	}
	if err != nil {
		return nil, err
	}
	def, err := r.definitionOf(ctx, anyVersion.Resource())
	if err != nil {
		return nil, err
	}
	t := &target{Restorer: r, Saved: saved, content: contentOf(saved.Views, def)}
	t.objects, err = r.open(ctx, t.content.APIVersion(), t.content.Kind(), true)
	if _, isUnserved := errors.AsType[*store.Unserved](err); isUnserved {
		return nil, fault.Refusedf("it was saved at %s, but %s. Serve that version again, with `upgrade apply` and the CRD of that time", first.APIVersion(), err.Error())
	}
	if err != nil {
		return nil, err
	}
	schema, err := t.objects.Schema(ctx)
	if err != nil {
		return nil, err
	}
	if lost := (compare.Tolerance{Ignore: r.Safety.Ignore}).Lost(t.content, schema.Prune(t.content)); len(lost) > 0 {
		return nil, fault.Refusedf("the schema of %s has no %s, so the server would drop it. First go back to the CRD of that time, with `upgrade apply`",
			t.content.APIVersion(), compare.Paths(lost))
	}
	t.content = schema.Default(schema.Prune(t.content))
	// An entry at a version that the CRD lacks would have them all erased.
	relabeller := managedfields.Relabeller{To: t.content.APIVersion(), Schema: schema, Stale: func(version string) bool { return def != nil && !def.Serves(version) }}
	owned, _, err := relabeller.Apply(object.Object{}.With(managedfields.Path, saved.ManagedFields))
	if err != nil {
		return nil, fault.Refusedf("%w", err)
	}
	t.entries = managedfields.Entries(owned)
	return t, nil
}

// definitionOf returns nil for a built-in kind, and for a CRD that may not be read.
func (r *Restorer) definitionOf(ctx context.Context, resource kube.Resource) (*crd.Definition, error) {
	if resource.IsBuiltIn() {
		return nil, nil
	}
	name := resource.GroupResource().String()
	return once(&r.kinds, name, func() (*crd.Definition, error) {
		def, err := r.Cluster.Env().Client.CRD(ctx, name)
		if kube.IsForbidden(err) {
			return nil, nil
		}
		return def, err
	})
}

// contentOf makes one object of its views. With no webhook they are one document, and only the storage version can
// keep all of that. With one, an older view was saved because it holds more.
func contentOf(views []object.Object, def *crd.Definition) object.Object {
	content := views[0]
	if def == nil || def.HasWebhook() || !def.Serves(def.Storage()) {
		return content
	}
	for _, view := range views[1:] {
		content = content.Union(view)
	}
	return content.With(object.Keys("apiVersion"), def.APIVersion(def.Storage()))
}

// write does what is left to do. After a kill that may be the status, or the managers alone.
func (t *target) write(ctx context.Context) error {
	live, err := t.objects.Get(ctx, t.content.Namespace(), t.content.Name())
	switch {
	case err != nil:
		return err
	case live.Terminating():
		return fault.Refusedf("it is being deleted, with finalizers %v. Let that end, then run again", live.List("metadata", "finalizers"))
	case t.keepsOthers && live.UID() == t.UID: // Its delete was not made.
		return nil
	}
	content, err := t.withLiveOwners(ctx, t.content, live.Object)
	if err == nil {
		content, err = t.withLiveTies(ctx, content, live.Object)
	}
	switch {
	case err != nil:
		return err
	case !live.Exists():
		err = t.create(ctx, content)
	case t.keepsOthers && isWrittenByOthers(live.Object):
		if len(compare.Differing(content.Without(statusPath), state.Creatable(live.Object).Without(statusPath))) > 0 {
			t.findings().Warn("changed-since", live.String(), "", "another object of this name was made after it was deleted, so that was left as it is")
		}
		return nil
	case !t.keepsOthers:
		err = t.update(ctx, live, content)
	}
	if err != nil {
		return err
	}
	if t.objects.Resource().KeepsStatus() {
		err = t.amend(ctx, func(obj object.Object) object.Object { return withStatus(obj, content) })
	}
	if entries := managedfields.Entries(managedfields.FollowOwners(managedfields.With(t.content, t.entries), content)); err == nil && (live.Exists() || !t.IsPlan) {
		err = t.amend(ctx, func(obj object.Object) object.Object { return withManagers(obj, entries) })
	}
	return err
}

func (t *target) create(ctx context.Context, content object.Object) error {
	schema, err := t.objects.Schema(ctx)
	if err != nil {
		return err
	}
	// The server judges the status only once the object exists.
	if problems := schema.ValidateUpdate(ctx, content, content); len(problems) > 0 {
		return fault.Refusedf("the schema of %s refuses its .%s (%s). First go back to the CRD of that time, with `upgrade apply`", content.APIVersion(), problems[0].Field, problems[0].Type)
	}
	return t.send(ctx, write.Request{After: state.Creatable(content), Edit: wholeValue})
}

func (t *target) send(ctx context.Context, req write.Request) error {
	_, err := t.objects.Write(ctx, store.Request{Request: req, Source: req.Base.Object})
	if errors.Is(err, write.ErrUnchanged) {
		return nil
	}
	t.changed = t.changed || err == nil
	return err
}

func (t *target) update(ctx context.Context, live kube.Item, content object.Object) error {
	// What belongs to this life of the object stays.
	after := content.Apply(object.Diff(state.Creatable(live.Object), live.Object))
	if t.objects.Resource().HasStatus {
		after = withStatus(after, live.Object)
	}
	if object.Equal(after, live.Object) {
		return nil
	}
	if err := t.dryRunStatus(ctx, live, content); err != nil {
		return err
	}
	err := t.send(ctx, write.Request{Base: live, After: after, Edit: wholeValue, HandOver: len(t.entries) == 0})
	// What an update cannot change came with another life of the object. If a create is refused too, nothing is deleted.
	if kube.Code(err) != http.StatusUnprocessableEntity || live.UID() == t.UID || errors.Is(err, kube.ErrConflict) {
		return err
	}
	if !t.MayRecreate {
		return fault.Refusedf("%w\nTo have it recreated, give --name and -n, which say where it is saved meanwhile", err)
	}
	return t.recreate(ctx, live, content)
}

// dryRunStatus keeps an object from being put back by half. A rule that spans its spec and status may refuse either alone.
func (t *target) dryRunStatus(ctx context.Context, live kube.Item, content object.Object) error {
	after := withStatus(live.Object, content)
	if t.IsPlan || !t.objects.Resource().KeepsStatus() || object.Equal(after, live.Object) {
		return nil
	}
	_, err := t.objects.Write(ctx, store.Request{Request: write.Request{Base: live, After: after, Edit: wholeValue}, DryRun: true})
	if errors.Is(err, write.ErrUnchanged) {
		return nil
	}
	return err
}

func (t *target) recreate(ctx context.Context, live kube.Item, content object.Object) error {
	t.recreating.Lock()
	defer t.recreating.Unlock()
	match := spec.Match{APIVersions: []string{content.APIVersion()}, Kind: content.Kind(), Namespace: content.Namespace(), Name: content.Name()}
	result, err := t.Execute(ctx, t.stepOf(spec.VerbRecreate, match), step.Env{Override: &step.Override{
		Selects: func(obj object.Object) bool { return obj.UID() == live.UID() },
		Edit: func(_ context.Context, obj object.Object) (object.Object, error) {
			return withManagers(state.Creatable(content).With(managedfields.Path, obj.ManagedFields()), t.entries), nil
		},
	}})
	t.changed = t.changed || result.Changed > 0
	return err
}

func (r *Restorer) stepOf(verb spec.Verb, match spec.Match) *spec.Step {
	match.Optional = true
	return &spec.Step{Verb: verb, Match: match, Ignore: r.Safety.Ignore, Unverified: r.Safety.Unverified}
}

// amend changes the object as it is now, if that changes anything.
func (t *target) amend(ctx context.Context, change func(object.Object) object.Object) error {
	read := func() (kube.Item, error) { return t.objects.Get(ctx, t.content.Namespace(), t.content.Name()) }
	return kube.Reread(ctx, read, func(item kube.Item) error {
		if after := change(item.Object); !object.Equal(after, item.Object) {
			return t.send(ctx, write.Request{Base: item, After: after, Edit: wholeValue})
		}
		return nil
	})
}

func withStatus(obj, source object.Object) object.Object {
	if status, has := source["status"]; has {
		return obj.With(statusPath, status)
	}
	return obj.Without(statusPath)
}

// withManagers gives an object its saved entries, and keeps those of managers that have come since.
func withManagers(obj object.Object, saved []object.Object) object.Object {
	if len(saved) == 0 {
		return obj
	}
	present := managedfields.Entries(obj)
	entries := slices.Concat(saved, slices.DeleteFunc(managedfields.Without(present, kube.Manager), func(entry object.Object) bool {
		return slices.ContainsFunc(saved, func(old object.Object) bool {
			return old.Text("manager") == entry.Text("manager") && old.Text("operation") == entry.Text("operation") && old.Text("subresource") == entry.Text("subresource")
		})
	}))
	isPresent := func(entry object.Object) bool {
		return slices.ContainsFunc(present, func(other object.Object) bool { return object.Equal(entry, other) })
	}
	if len(entries) == len(present) && !slices.ContainsFunc(entries, func(entry object.Object) bool { return !isPresent(entry) }) {
		return obj // The order is the server's.
	}
	return managedfields.With(obj, entries)
}

// isWrittenByOthers reports an object in which someone else owns more than metadata and status, or of which that is not known.
func isWrittenByOthers(obj object.Object) bool {
	entries := managedfields.Entries(obj)
	return len(entries) == 0 && len(compare.Content(obj).Without(object.Keys("metadata"))) > 2 ||
		slices.ContainsFunc(managedfields.Without(entries, kube.Manager), func(entry object.Object) bool {
			return len(entry.Map("fieldsV1").Without(object.Keys("f:metadata")).Without(object.Keys("f:status"))) > 0
		})
}
