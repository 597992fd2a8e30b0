// Package offline runs migrations with no cluster: over manifests on disk, and over test cases. The steps are those
// of a real run, on a store in memory.
package offline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/write"
)

// record is one object through all the steps. One that is moved or recreated keeps its record, and so its place.
type record struct {
	// current is nil once it is deleted.
	current object.Object
	// position is "file:line", of its source if it was created. It is empty in a test case.
	position string
	// made are the objects that were created from it.
	made []*record
}

func (r *record) String() string {
	if r.position == "" {
		return r.current.String()
	}
	return fmt.Sprintf("%s (%s)", r.current, r.position)
}

// descendants returns what is left of the objects that were made from r, or from those.
func (r *record) descendants() []object.Object {
	var objects []object.Object
	for _, made := range r.made {
		if made.current != nil {
			objects = append(objects, made.current)
		}
		objects = append(objects, made.descendants()...)
	}
	return objects
}

// memory is a store.Store that cannot convert, default or validate. Its walks visit one object at a time,
// in the order of the files, which is why it needs no lock.
type memory struct {
	mode     step.Mode
	findings *fault.Findings
	secrets  *secrets

	records []*record
	// named has more than one record only for objects that leave their name to generateName.
	named map[object.Key][]*record
	// written names the objects that were changed, created or deleted.
	written []string
}

func newMemory(mode step.Mode, findings *fault.Findings, secrets *secrets, records []*record) *memory {
	m := &memory{mode: mode, findings: findings, secrets: secrets, named: map[object.Key][]*record{}}
	for _, r := range records {
		m.add(r)
	}
	return m
}

func (m *memory) add(r *record) {
	m.records = append(m.records, r)
	m.named[r.current.Key()] = append(m.named[r.current.Key()], r)
}

func (m *memory) objects() []object.Object {
	var objects []object.Object
	for _, r := range m.records {
		if r.current != nil {
			objects = append(objects, r.current)
		}
	}
	return objects
}

// replace puts next, which is nil for a deletion, in the place of an object as it was read.
func (m *memory) replace(read, next object.Object) error {
	r := m.find(read)
	if r == nil {
		return kube.ErrConflict
	}
	m.named[read.Key()] = slices.DeleteFunc(m.named[read.Key()], func(other *record) bool { return other == r })
	if r.current = next; next != nil {
		m.named[next.Key()] = append(m.named[next.Key()], r)
		m.secrets.note(read, next)
	}
	m.written = append(m.written, read.String())
	return nil
}

func (m *memory) find(read object.Object) *record {
	for _, r := range m.named[read.Key()] {
		if object.Equal(r.current, read) {
			return r
		}
	}
	return nil
}

// born gives a new object the uid that a server would, where it stands in for one.
func (m *memory) born(obj object.Object) object.Object {
	if m.mode != step.Test {
		return obj
	}
	return withNewUID(obj)
}

// Open implements store.Store. Every kind exists, at every version.
func (m *memory) Open(_ context.Context, req store.Request) (store.Collection, error) {
	return &collection{m, req}, nil
}

// NamespacedKinds implements store.Store.
func (m *memory) NamespacedKinds(context.Context) ([]kube.Resource, error) {
	var kinds []kube.Resource
	for _, obj := range m.objects() {
		if kind := kube.Guess(obj.APIVersion(), obj.Kind()); obj.Namespace() != "" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

type collection struct {
	*memory
	req store.Request
}

func (c *collection) Resource() kube.Resource { return kube.Guess(c.req.APIVersions[0], c.req.Kind) }

// checkVersion refuses an object that a cluster would have converted for the step. One at a newer version is
// taken to be past the step.
func (c *collection) checkVersion(obj object.Object) error {
	if slices.Contains(c.req.APIVersions, obj.APIVersion()) {
		return nil
	}
	for _, wanted := range c.req.APIVersions {
		if object.Group(wanted) == obj.GroupKind().Group && crd.Older(object.Version(obj.APIVersion()), object.Version(wanted)) {
			return fault.Refusedf("it is at %s, the step is written for %s, and only a cluster can convert it. "+
				"Bring it to that version first, by hand or in a step that sets .apiVersion; or list its version in the step",
				obj.APIVersion(), strings.Join(c.req.APIVersions, " or "))
		}
	}
	return nil
}

func (c *collection) isKind(obj object.Object) bool {
	return obj.Kind() == c.req.Kind && slices.ContainsFunc(c.req.APIVersions, func(apiVersion string) bool {
		return object.Group(apiVersion) == object.Group(obj.APIVersion())
	})
}

func (c *collection) Walk(ctx context.Context, _ string, tally *fault.Tally, visit kube.Visit) error {
	for _, r := range c.records {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		obj := r.current
		if obj == nil {
			continue
		}
		c.warnOfMisspelling(r)
		if !c.isKind(obj) {
			continue
		}
		if !c.req.Selects(obj) {
			c.warnOfNoNamespace(r)
			continue
		}
		name, err := r.String(), c.checkVersion(obj)
		if slices.Contains(c.req.APIVersions, obj.APIVersion()) {
			err = visit(ctx, kube.Item{Object: obj})
		}
		if err := tally.Absorb(name, err); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) Get(_ context.Context, namespace, name string) (kube.Item, error) {
	if !c.Resource().Namespaced {
		namespace = ""
	}
	for _, apiVersion := range c.req.APIVersions {
		key := object.Key{GroupKind: schema.GroupKind{Group: object.Group(apiVersion), Kind: c.req.Kind}, Namespace: namespace, Name: name}
		if found := c.named[key]; len(found) > 0 {
			if err := c.checkVersion(found[0].current); err != nil {
				return kube.Item{}, fmt.Errorf("reading %s: %w", found[0], err)
			}
			return kube.Item{Object: found[0].current}, nil
		}
	}
	return kube.Item{}, nil
}

func (c *collection) Create(_ context.Context, obj, source object.Object) error {
	if !c.Resource().Namespaced {
		obj = obj.Without(object.Keys("metadata", "namespace"))
	}
	if len(c.named[obj.Key()]) > 0 {
		return kube.ErrExists
	}
	parent := c.find(source)
	if parent == nil {
		return kube.ErrConflict
	}
	made := &record{current: c.born(obj), position: parent.position}
	parent.made = append(parent.made, made)
	c.add(made)
	c.secrets.note(source, obj)
	c.written = append(c.written, obj.String())
	return nil
}

func (c *collection) Update(_ context.Context, base kube.Item, after object.Object, _ *write.Edit) error {
	if c.mode == step.Test {
		after = after.FoldStringData()
	}
	return c.replace(base.Object, after)
}

func (c *collection) Delete(_ context.Context, item kube.Item, _ metav1.DeletionPropagation) error {
	return c.replace(item.Object, nil)
}

func (c *collection) Replacer(_ context.Context, how store.Replacement) (store.Replace, int, error) {
	return func(ctx context.Context, original kube.Item, next object.Object) error {
		if c.mode == step.Files {
			next = carried(original.Object, next, object.Keys("status"))
		}
		if next.Key() == original.Key() {
			// It keeps what a server assigned, so its children still name it, as they do once their controller has adopted them.
			for _, change := range object.Diff(original.Unassigned(), original.Object) {
				next = next.With(change.Path, change.New)
			}
			return c.replace(original.Object, next)
		}
		moved := c.born(next)
		inPlace := moved
		if twins := c.named[next.Key()]; len(twins) > 0 && next.Name() != "" {
			if lacking := (compare.Tolerance{Typed: kube.IsBuiltIn(next.GroupKind().Group)}).Lacks(next, twins[0].current); len(lacking) > 0 {
				return fault.Refusedf("its target, %s, exists already and differs in %s. Delete one of the two, or make them match", twins[0], compare.Paths(lacking))
			}
			moved, inPlace = twins[0].current, nil
		}
		if err := c.replace(original.Object, inPlace); err != nil || how.Adopt == nil {
			return err
		}
		return how.Adopt(ctx, original.Object, moved)
	}, 0, nil
}

// carried returns next with what original has, or lacks, at a path.
func carried(original, next object.Object, path object.Path) object.Object {
	if value, ok := original.Get(path); ok {
		return next.With(path, value)
	}
	return next.Without(path)
}
