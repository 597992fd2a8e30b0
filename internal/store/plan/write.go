package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// Write implements store.Collection. It predicts the write, and remembers the result for later steps.
func (c *Collection) Write(ctx context.Context, req store.Request) (kube.Item, error) {
	mutation := object.Mutation{Before: req.Base.Object, After: req.After}
	var err error
	switch {
	case req.Rewrite: // It changes nothing that a diff shows or a later step sees.
		if !c.overlay().has(req.Base.Key()) {
			_, err = c.Live.Predict(ctx, req, write.AsNeeded)
		}
		mutation = object.Mutation{}
	case req.After == nil:
		err = c.delete(ctx, req)
	case !req.Base.Exists():
		err = c.create(ctx, req.After)
	default:
		err, mutation.Before = c.update(ctx, req), req.Source
	}
	if err != nil {
		return kube.Item{}, err
	}
	return kube.Item{Object: req.After, Raw: req.Base.Raw}, c.record(ctx, mutation)
}

func (c *Collection) record(ctx context.Context, mutation object.Mutation) error {
	err := c.store.live.Writes.Record(ctx, mutation)
	if err == nil {
		c.store.diff.add(mutation)
		c.store.plan.changesRules.CompareAndSwap(false, setsRules(c.Resource().GroupKind()))
		c.store.plan.changesReads.CompareAndSwap(false, definesKinds(c.Resource().GroupKind()))
	}
	return err
}

// dependsOnPlan reports whether the server could not judge an object, for want of what an earlier step makes.
func (c *Collection) dependsOnPlan(obj object.Object) bool {
	namespace, _ := c.overlay().get(namespaceKey(obj.Namespace()))
	if !c.local && !namespace.created {
		return false
	}
	c.store.leaveUnchecked(obj.String(), "checked locally only: it depends on a namespace or a CRD that an earlier step makes or changes")
	return true
}

// predictCreate returns an object as it would be stored.
func (c *Collection) predictCreate(ctx context.Context, obj object.Object) (object.Object, error) {
	depth := write.DryRun
	if c.dependsOnPlan(obj) {
		depth = write.SchemaOnly
	}
	p, err := c.Live.Predict(ctx, store.Request{Request: write.Request{After: obj}}, depth)
	if errors.Is(err, kube.ErrExists) && c.overlay().has(obj.Key()) {
		err = nil // The object that the cluster has will have gone.
	}
	if touched, _ := c.overlay().state(obj.GroupKind()); touched && kube.IsAllocated(err) {
		c.store.leaveUnchecked(obj.String(), "its port or address is taken now, but an earlier step may free it")
		return obj, nil
	}
	return p.Expected, err
}

func (c *Collection) create(ctx context.Context, obj object.Object) error {
	if entry, _ := c.overlay().get(obj.Key()); entry.content != nil {
		return kube.ErrExists
	}
	stored, err := c.predictCreate(ctx, obj)
	if err == nil && !c.overlay().putNew(obj.Key(), stored.WithNewUID()) {
		err = kube.ErrExists
	}
	return err
}

func (c *Collection) update(ctx context.Context, req store.Request) error {
	key, after := req.Base.Key(), req.After
	entry, written := c.overlay().get(key)
	depth := write.AsNeeded
	if written || c.local {
		depth = write.SchemaOnly
	}
	asCreate := entry.created || c.local
	if asCreate && !c.dependsOnPlan(after) {
		c.store.leaveUnchecked(after.String(), "checked as a create, as an earlier step makes it: the rules for updates and for status had no say")
	}
	p, err := c.Live.Predict(ctx, req, depth)
	stored := p.Expected
	switch {
	case err != nil:
	case asCreate:
		stored = after
		_, err = c.predictCreate(ctx, after)
	case written:
		err = c.predictTogether(ctx, req)
	}
	if _, trimmed := c.store.plan.trimmed[key.Name]; trimmed && key == crdKey(key.Name) && kube.Says(err, "status.storedVersions") {
		c.store.leaveUnchecked(req.Base.String(), "the server cannot judge this change until an earlier step has trimmed storedVersions")
		stored, err = after, nil
	}
	if err != nil {
		return err
	}
	if after.Terminating() && len(after.List("metadata", "finalizers")) == 0 {
		stored = nil
	}
	c.overlay().put(key, stored, entry.created)
	return nil
}

// predictTogether asks the server about a change together with the earlier ones, which it has not seen.
func (c *Collection) predictTogether(ctx context.Context, req store.Request) error {
	onCluster, err := c.Live.Get(ctx, req.After.Namespace(), req.After.Name())
	if err != nil || !onCluster.Exists() {
		return err
	}
	isStatus := c.Resource().IsStatus
	status := slices.ContainsFunc(object.Diff(req.Base.Object, req.After), isStatus)
	changes := slices.DeleteFunc(object.Diff(onCluster.Object, req.After), func(change object.Change) bool {
		return isStatus(change) != status || object.IsAssigned(change.Path) || change.Path.HasPrefix(managedfields.Path)
	})
	req.Base, req.After = onCluster, onCluster.Apply(changes)
	if _, err = c.Live.Predict(ctx, req, write.AsNeeded); errors.Is(err, write.ErrUnchanged) {
		return nil // It takes back what the earlier steps did.
	}
	return err
}

// PredictDelete asks the server whether an object could be deleted, unless an earlier step makes it.
func (c *Collection) PredictDelete(ctx context.Context, obj object.Object, propagation metav1.DeletionPropagation) error {
	if entry, _ := c.overlay().get(obj.Key()); entry.created {
		return nil
	}
	// A dry-run does not change the resourceVersion, but the one that a later read finds may be newer.
	base := kube.Item{Object: obj.Without(object.Keys("metadata", "resourceVersion"))}
	_, err := c.Live.Predict(ctx, store.Request{Request: write.Request{Base: base, Propagation: propagation}}, write.DryRun)
	return err
}

func (c *Collection) delete(ctx context.Context, req store.Request) error {
	obj := req.Base.Object
	if err := c.PredictDelete(ctx, obj, req.Propagation); err != nil {
		return err
	}
	entry, _ := c.overlay().get(obj.Key())
	if len(obj.List("metadata", "finalizers")) == 0 {
		c.overlay().put(obj.Key(), nil, false)
		return nil
	}
	// It stays until its finalizers are gone, and a later step may be the one that removes them.
	now := c.store.Env().Client.Now().UTC().Format(time.RFC3339)
	c.overlay().put(obj.Key(), obj.With(object.Keys("metadata", "deletionTimestamp"), now), entry.created)
	return nil
}

// PredictReplacement returns what would be stored in the place of original, with a uid. dryRun asks the server,
// and gets an original that does not exist if the server does not have that as it is here.
func (c *Collection) PredictReplacement(ctx context.Context, original kube.Item, next object.Object,
	dryRun func(onCluster kube.Item) (object.Object, error),
) (stored object.Object, err error) {
	switch {
	case c.dependsOnPlan(next):
		stored, err = c.predictCreate(ctx, next)
	case c.overlay().has(original.Key()):
		stored, err = dryRun(kube.Item{})
	default:
		stored, err = dryRun(original)
	}
	if stored == nil {
		stored = next
	} else if status, ok := next["status"]; ok { // A create leaves it out.
		stored = stored.With(object.Keys("status"), status)
	}
	return managedfields.With(stored.Unassigned(), managedfields.Entries(next)).WithNewUID(), err
}

// Replaced remembers that stored has taken the place of the object that a Mutation began with.
func (c *Collection) Replaced(ctx context.Context, mutation object.Mutation, stored object.Object) error {
	c.overlay().put(mutation.Before.Key(), nil, false)
	c.overlay().put(stored.Key(), stored, true)
	return c.record(ctx, mutation)
}
