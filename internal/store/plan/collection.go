package store

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// planned is a Collection on a cluster, seen through an Overlay. Its Env makes every write a dry-run.
type planned struct {
	*live
	// local says that an earlier step made or changed the kind's CRD, so the server cannot judge its objects.
	// unborn says that the server does not have the kind at all.
	local, unborn bool
}

func namespaceKey(name string) object.Key {
	return object.Key{GroupKind: schema.GroupKind{Kind: "Namespace"}, Name: name}
}

func (c Cluster) openPlanned(ctx context.Context, req Request) (Collection, error) {
	l, err := c.openLive(ctx, req)
	if _, unserved := errors.AsType[*Unserved](err); err != nil && !unserved && !errors.Is(err, ErrAbsent) {
		return nil, err
	}
	if err == nil {
		name := l.resource.GroupResource().String()
		if entry, ok := c.Overlay.get(object.Key{GroupKind: kube.CRDs.GroupKind(), Name: name}); ok && entry.content == nil {
			return nil, ErrAbsent
		}
		if c.Overlay.Retired(name) {
			r := l.resource
			l = c.collection(r, req, func() (*write.Writer, error) {
				def, err := c.Env.Client.CRD(ctx, name)
				if err != nil {
					return nil, err
				}
				return write.OpenDefined(ctx, c.Env, r, def, nil, req.Safety)
			})
		}
	}
	for _, key := range c.Overlay.keys(kube.CRDs.GroupKind(), func(entry overlaid) bool { return entry.content != nil }) {
		entry, _ := c.Overlay.get(key)
		def, parseErr := crd.Parse(entry.content)
		if parseErr != nil || def.Spec.Names.Kind != req.Kind {
			continue
		}
		for _, apiVersion := range req.APIVersions {
			if object.Group(apiVersion) == def.Spec.Group && def.Serves(object.Version(apiVersion)) {
				return c.openLocal(ctx, req, def, kube.ResourceOf(def, object.Version(apiVersion)), err != nil), nil
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return &planned{live: l}, nil
}

func (c Cluster) openLocal(ctx context.Context, req Request, def *crd.Definition, r kube.Resource, unborn bool) Collection {
	return &planned{local: true, unborn: unborn, live: c.collection(r, req, func() (*write.Writer, error) {
		return write.OpenDefined(ctx, c.Env, r, def, nil, req.Safety)
	})}
}

func (p *planned) key(namespace, name string) object.Key {
	if !p.resource.Namespaced {
		namespace = ""
	}
	return object.Key{GroupKind: p.resource.GroupKind(), Namespace: namespace, Name: name}
}

// view returns an object as the earlier steps left it, given how the cluster has it.
func (p *planned) view(key object.Key, onCluster kube.Item) (kube.Item, error) {
	if namespace, ok := p.Overlay.get(namespaceKey(key.Namespace)); ok && namespace.content == nil {
		return kube.Item{}, nil
	}
	entry, ok := p.Overlay.get(key)
	if !ok {
		return onCluster, nil
	}
	obj := entry.decode()
	if obj == nil || obj.APIVersion() == p.resource.APIVersion {
		return kube.Item{Object: obj, Raw: entry.content}, nil
	}
	writer, err := p.writer()
	if err != nil {
		return kube.Item{}, err
	}
	if converted, ok := writer.Convert(obj); ok {
		return kube.Item{Object: converted, Raw: object.JSON(converted)}, nil
	}
	p.Env.Unchecked(obj.String(), "an earlier step changes it at another version, which only the server could convert, so this step saw it without that change")
	return onCluster, nil
}

func (p *planned) Walk(ctx context.Context, label string, tally *fault.Tally, visit kube.Visit) error {
	touched, incomplete := p.Overlay.state(p.resource.GroupKind())
	if incomplete {
		p.Env.Unchecked(p.resource.Kind, "earlier steps change more objects than a plan can remember, so this step saw some without those changes")
	}
	created := p.Overlay.keys(p.resource.GroupKind(), isCreated)
	see := func(ctx context.Context, key object.Key, onCluster kube.Item) error {
		item, err := p.view(key, onCluster)
		if err != nil || !item.Exists() || !p.req.Selects(item.Object) {
			return err
		}
		return visit(ctx, item)
	}
	if !p.unborn {
		err := p.walk(ctx, label, tally, !touched, func(ctx context.Context, item kube.Item) error {
			if entry, _ := p.Overlay.get(item.Key()); entry.created {
				return nil
			}
			return see(ctx, item.Key(), item)
		})
		if err != nil {
			return err
		}
	}
	for _, key := range created {
		if err := tally.Absorb(object.Name(key.Kind, key.Namespace, key.Name), see(ctx, key, kube.Item{})); err != nil {
			return err
		}
	}
	return nil
}

func (p *planned) Get(ctx context.Context, namespace, name string) (item kube.Item, err error) {
	if !p.unborn {
		if item, err = p.live.Get(ctx, namespace, name); err != nil {
			return item, err
		}
	}
	return p.view(p.key(namespace, name), item)
}

// dependsOnPlan reports whether the server could not judge an object, for want of what an earlier step makes.
func (p *planned) dependsOnPlan(obj object.Object) bool {
	namespace, _ := p.Overlay.get(namespaceKey(obj.Namespace()))
	if !p.local && !namespace.created {
		return false
	}
	p.Env.Unchecked(obj.String(), "checked locally only: it depends on a namespace or a CRD that an earlier step makes or changes")
	return true
}

// rehearseCreate returns an object as it would be stored.
func (p *planned) rehearseCreate(ctx context.Context, obj object.Object) (object.Object, error) {
	writer, err := p.writer()
	if err != nil {
		return nil, err
	}
	if p.dependsOnPlan(obj) {
		return writer.ValidateCreate(ctx, obj)
	}
	stored, err := writer.RehearseCreate(ctx, obj)
	if errors.Is(err, kube.ErrExists) && p.Overlay.Has(obj.Key()) {
		err = nil // The object that the cluster has will have gone.
	}
	if touched, _ := p.Overlay.state(obj.GroupKind()); touched && kube.IsAllocated(err) {
		p.Env.Unchecked(obj.String(), "its port or address is taken now, but an earlier step may free it")
		return obj, nil
	}
	return stored, err
}

func withNewUID(obj object.Object) object.Object {
	return obj.With(object.Keys("metadata", "uid"), string(uuid.NewUUID()))
}

func (p *planned) Create(ctx context.Context, obj, _ object.Object) error {
	if entry, _ := p.Overlay.get(obj.Key()); entry.content != nil {
		return kube.ErrExists
	}
	stored, err := p.rehearseCreate(ctx, obj)
	if err == nil && !p.Overlay.putNew(obj.Key(), withNewUID(stored)) {
		err = kube.ErrExists
	}
	return err
}

func (p *planned) Update(ctx context.Context, base kube.Item, after object.Object, edit *write.Edit) error {
	writer, err := p.writer()
	if err != nil {
		return err
	}
	key, changes := base.Key(), object.Diff(base.Object, after)
	entry, written := p.Overlay.get(key)
	stored := kube.Item{Object: after}
	switch {
	case entry.created || p.local:
		if !p.dependsOnPlan(after) {
			p.Env.Unchecked(after.String(), "checked as a create, as an earlier step makes it: the rules for updates and for status had no say")
		}
		if err = writer.CheckEdit(ctx, base, after, edit); err == nil {
			_, err = p.rehearseCreate(ctx, after)
		}
	case written:
		// The server has not seen the earlier changes, so it is asked about all of them together.
		if err = writer.CheckEdit(ctx, base, after, edit); err == nil {
			err = p.rehearseTogether(ctx, writer, after, edit, slices.ContainsFunc(changes, writer.IsStatus))
		}
		stored.Object = writer.Schema().Default(after)
	default:
		stored, err = writer.Edit(ctx, base, after, edit)
	}
	if key.GroupKind == kube.CRDs.GroupKind() && p.Overlay.Retired(key.Name) && kube.Says(err, "status.storedVersions") {
		p.Env.Unchecked(base.String(), "the server cannot judge this change until an earlier step has trimmed storedVersions")
		stored.Object, err = after, nil
	}
	if err != nil {
		return err
	}
	if after.Terminating() && len(after.List("metadata", "finalizers")) == 0 {
		stored.Object = nil
	}
	p.Overlay.put(key, stored.Object, entry.created)
	return nil
}

func (p *planned) rehearseTogether(ctx context.Context, writer *write.Writer, after object.Object, edit *write.Edit, status bool) error {
	onCluster, err := writer.Get(ctx, after.Namespace(), after.Name())
	if err != nil || !onCluster.Exists() {
		return err
	}
	changes := slices.DeleteFunc(object.Diff(onCluster.Object, after), func(change object.Change) bool {
		return writer.IsStatus(change) != status || object.IsAssigned(change.Path) || change.Path.HasPrefix(managedfields.Path)
	})
	if _, err = writer.Edit(ctx, onCluster, onCluster.Apply(changes), edit); errors.Is(err, write.ErrUnchanged) {
		return nil // It takes back what the earlier steps did.
	}
	return err
}

func (p *planned) Delete(ctx context.Context, item kube.Item, propagation metav1.DeletionPropagation) error {
	if entry, _ := p.Overlay.get(item.Key()); !entry.created {
		// A dry-run does not change the resourceVersion, but the one that a later read finds may be newer.
		if err := write.Deleter(p.Env, p.resource).RehearseDelete(ctx, item.Without(object.Keys("metadata", "resourceVersion")), propagation); err != nil {
			return err
		}
	}
	if len(item.List("metadata", "finalizers")) == 0 {
		p.Overlay.put(item.Key(), nil, false)
		return nil
	}
	// It stays until its finalizers are gone, and a later step may be the one that removes them.
	entry, _ := p.Overlay.get(item.Key())
	p.Overlay.put(item.Key(), item.With(object.Keys("metadata", "deletionTimestamp"), p.Env.Client.Now().UTC().Format(time.RFC3339)), entry.created)
	return nil
}

func (p *planned) Replacer(_ context.Context, how Replacement) (Replace, int, error) {
	into := how.Into.(*planned)
	h, err := p.handover(into.live, how)
	return func(ctx context.Context, original kube.Item, next object.Object) error {
		onCluster := original
		if p.Overlay.Has(original.Key()) {
			onCluster = kube.Item{}
		}
		var stored object.Object
		var err error
		if into.dependsOnPlan(next) {
			stored, err = h.To.ValidateCreate(ctx, next)
		} else {
			stored, err = h.Rehearse(ctx, onCluster, next)
		}
		if err != nil {
			return err
		}
		stored = withNewUID(next.Union(stored))
		if how.Adopt != nil {
			if err := how.Adopt(ctx, original.Object, stored); err != nil {
				return err
			}
		}
		p.Overlay.put(original.Key(), nil, false)
		p.Overlay.put(stored.Key(), stored, true)
		return nil
	}, 0, err
}

func (p *planned) At(ctx context.Context, matched kube.Item, apiVersion string) (Collection, kube.Item, object.Object, error) {
	into := &planned{live: p.at(ctx, apiVersion), local: p.local, unborn: p.unborn}
	if !p.Overlay.Has(matched.Key()) {
		_, base, content, err := p.live.At(ctx, matched, apiVersion)
		return into, base, content, err
	}
	base, err := into.Get(ctx, matched.Namespace(), matched.Name())
	if err == nil && !base.Exists() {
		err = kube.ErrGone
	}
	return into, base, base.Union(matched.Object), err
}
