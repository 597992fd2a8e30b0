package memory

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// Write implements store.Collection.
func (c *Collection) Write(_ context.Context, req store.Request) (kube.Item, error) {
	after := req.After
	switch {
	case !req.Base.Exists():
		return kube.Item{Object: after}, c.create(after, req.Source)
	case after == nil:
	case c.whole:
		after = after.FoldStringData()
	case !object.Equal(req.Base.Object["status"], after["status"]):
		c.Findings.Info("status-skipped", c.query.Position, "", "changes to status are not made in files")
		if after = withStatusOf(req.Base.Object, after); object.Equal(after, req.Base.Object) {
			return req.Base, write.ErrUnchanged
		}
	}
	return kube.Item{Object: after}, c.replace(req.Base.Object, after)
}

func withStatusOf(original, next object.Object) object.Object {
	if status, ok := original["status"]; ok {
		return next.With(object.Keys("status"), status)
	}
	return next.Without(object.Keys("status"))
}

// Admit implements store.Collection.
func (c *Collection) Admit(obj, source object.Object) (object.Object, error) {
	r := c.Resource()
	if c.whole {
		// A case whose objects have namespaces stands for a cluster, which refuses this.
		if r.Namespaced && r.IsBuiltIn() && obj.Namespace() == "" && source.Namespace() != "" {
			return nil, store.ErrNoNamespace
		}
		return obj.FoldStringData(), nil
	}
	admitted := withoutUnknownOwners(obj)
	if len(admitted.Owners()) < len(obj.Owners()) && len(c.find(obj.Namespace(), obj.Name())) == 0 {
		c.Findings.Info("owner-left-out", obj.String(), ".metadata.ownerReferences",
			"only a cluster knows its owner's uid, so the manifest has no reference to it")
	}
	return admitted, nil
}

// withoutUnknownOwners leaves out the references that have no uid. A manifest has none to give, and a server would refuse them.
func withoutUnknownOwners(obj object.Object) object.Object {
	path := object.Keys("metadata", "ownerReferences")
	known := slices.DeleteFunc(slices.Clone(obj.List("metadata", "ownerReferences")), func(value any) bool {
		reference, _ := value.(map[string]any)
		return object.IsEmpty(reference["uid"], object.Unset)
	})
	if len(known) == len(obj.Owners()) {
		return obj
	}
	if len(known) == 0 {
		return obj.Without(path)
	}
	return obj.With(path, known)
}

func (c *Collection) create(obj, source object.Object) error {
	if !c.Resource().Namespaced {
		obj = obj.Without(object.Keys("metadata", "namespace"))
	}
	if len(c.named[obj.Key()]) > 0 {
		return kube.ErrExists
	}
	parent := c.recordOf(source)
	if parent == nil {
		return kube.ErrConflict
	}
	made := &Record{Object: c.born(obj), Position: parent.Position}
	parent.made = append(parent.made, made)
	c.add(made)
	c.Secrets.Note(source, obj)
	c.Written = append(c.Written, obj.String())
	return nil
}

// Replace puts next in the place of an object, and returns the one that its children are to name, or nil if they can
// stay as they are. It refuses if another object has next's name and is not the same.
func (c *Collection) Replace(original, next object.Object) (owner object.Object, err error) {
	if !c.whole {
		next = withStatusOf(original, next)
	}
	if next.Key() == original.Key() {
		// It keeps what a server assigned, so its children still name it, as they do once their controller has adopted them.
		return nil, c.replace(original, next.Apply(object.Diff(original.Unassigned(), original)))
	}
	twins := c.named[next.Key()]
	if len(twins) == 0 || next.Name() == "" {
		owner = c.born(next)
		return owner, c.replace(original, owner)
	}
	if _, has := twins[0].Object["status"]; !has || !c.whole {
		next = withStatusOf(twins[0].Object, next)
	}
	if differing := compare.Differing(next.FoldStringData(), twins[0].Object.FoldStringData()); len(differing) > 0 {
		return nil, fault.Refusedf("its target, %s, exists already and differs in %s. Delete one of the two, or make them match",
			twins[0], compare.Paths(differing))
	}
	return twins[0].Object, c.replace(original, nil)
}
