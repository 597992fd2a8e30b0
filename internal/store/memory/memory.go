// Package memory is the store for manifests and test cases. It cannot convert, default or validate.
package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/redact"
	"github.com/upgrade/upgrade/internal/store"
)

// Record is one object through all the steps. One that is moved or recreated keeps its Record, and so its place.
type Record struct {
	// Object is nil once it is deleted.
	Object object.Object
	// Position is "file:line", of its source if it was created. It is empty in a test case.
	Position string
	// Refusal is why a step has refused it. Later steps pass it by.
	Refusal error
	// made are the objects that were created from it.
	made []*Record
}

func (r *Record) String() string {
	if r.Position == "" {
		return r.Object.String()
	}
	return fmt.Sprintf("%s (%s)", r.Object, r.Position)
}

// Descendants returns what is left of the objects that were made from r, or from those.
func (r *Record) Descendants() []object.Object {
	var objects []object.Object
	for _, made := range r.made {
		if made.Object != nil {
			objects = append(objects, made.Object)
		}
		objects = append(objects, made.Descendants()...)
	}
	return objects
}

// Store is a store.Store. Its walks visit one object at a time, in the order of the files, which is why it needs no lock.
type Store struct {
	Findings *fault.Findings
	Secrets  *redact.Flow
	// Written names the objects that were changed, created or deleted.
	Written []string
	// Elsewhere, if set, returns another store in which a lookup may find what this one lacks, or nil.
	Elsewhere func(object.Key) *Store

	// whole says that it stands for a cluster, and its objects are all there are. Manifests are only a part of one,
	// have no uids, and do not set status.
	whole   bool
	records []*Record
	// named has more than one record only for objects that leave their name to generateName.
	named map[object.Key][]*Record
}

// OfManifests returns a store over the objects of some files.
func OfManifests(findings *fault.Findings, secrets *redact.Flow, records []*Record) *Store {
	m := &Store{Findings: findings, Secrets: secrets, named: map[object.Key][]*Record{}}
	for _, r := range records {
		m.add(r)
	}
	return m
}

// OfCase returns a store over the objects of a test case. Nobody reads its findings: they repeat the refusals
// that a case may well want.
func OfCase(objects []object.Object) *Store {
	m := OfManifests(&fault.Findings{}, &redact.Flow{}, nil)
	m.whole = true
	for _, obj := range objects {
		m.add(&Record{Object: obj})
	}
	return m
}

func (m *Store) add(r *Record) {
	m.records = append(m.records, r)
	m.named[r.Object.Key()] = append(m.named[r.Object.Key()], r)
}

// Objects returns what the store holds now.
func (m *Store) Objects() []object.Object {
	var objects []object.Object
	for _, r := range m.records {
		if r.Object != nil {
			objects = append(objects, r.Object)
		}
	}
	return objects
}

// replace puts next, which is nil for a deletion, in the place of an object as it was read.
func (m *Store) replace(read, next object.Object) error {
	r := m.recordOf(read)
	if r == nil {
		return kube.ErrConflict
	}
	m.named[read.Key()] = slices.DeleteFunc(m.named[read.Key()], func(other *Record) bool { return other == r })
	r.Object = next
	if next != nil {
		m.named[next.Key()] = append(m.named[next.Key()], r)
		m.Secrets.Note(read, next)
	}
	m.Written = append(m.Written, read.String())
	return nil
}

func (m *Store) recordOf(read object.Object) *Record {
	for _, r := range m.named[read.Key()] {
		if object.Equal(r.Object, read) {
			return r
		}
	}
	return nil
}

// born gives a new object the uid that a server would, where it stands in for one.
func (m *Store) born(obj object.Object) object.Object {
	if !m.whole {
		return obj
	}
	return obj.WithNewUID()
}

// Open implements store.Store. Every kind exists, at every version.
func (m *Store) Open(_ context.Context, q store.Query) (store.Collection, error) {
	return &Collection{m, q}, nil
}

// NamespacedKinds implements store.Store.
func (m *Store) NamespacedKinds(context.Context) ([]kube.Resource, error) {
	var kinds []kube.Resource
	for _, obj := range m.Objects() {
		if kind := kube.Guess(obj.APIVersion(), obj.Kind()); obj.Namespace() != "" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// Collection is a store.Collection in memory.
type Collection struct {
	*Store
	query store.Query
}

// Resource implements store.Collection.
func (c *Collection) Resource() kube.Resource {
	return kube.Guess(c.query.APIVersions[0], c.query.Kind)
}

// Schema implements store.Collection.
func (c *Collection) Schema(context.Context) (*crd.Schema, error) { return nil, nil }

// At implements store.Collection. Each object has the version that it says.
func (c *Collection) At(context.Context, kube.Item, string) (store.Collection, kube.Item, object.Object, error) {
	return nil, kube.Item{}, nil, nil
}

// Lookup implements store.Collection.
func (c *Collection) Lookup(ctx context.Context, namespace, name string) (kube.Item, error) {
	item, err := c.Get(ctx, namespace, name)
	if err != nil || item.Exists() || c.whole {
		return item, err
	}
	if c.Elsewhere != nil {
		if other := c.Elsewhere(c.keyOf(c.query.APIVersions[0], namespace, name)); other != nil {
			item, err = (&Collection{other, c.query}).Get(ctx, namespace, name)
		}
	}
	if err == nil && !item.Exists() {
		err = store.ErrUnknown
	}
	return item, err
}

// List implements store.Collection.
func (c *Collection) List(q store.Query) store.Collection {
	if !c.whole {
		c.Findings.Warn("partial-list", q.Position, "", "list sees only the "+q.Kind+" objects in these files, and the cluster may have more")
	}
	return &Collection{c.Store, q}
}

// checkVersion refuses an object that a cluster would have converted for the step. One at a newer version is
// taken to be past the step.
func (c *Collection) checkVersion(obj object.Object) error {
	if slices.Contains(c.query.APIVersions, obj.APIVersion()) {
		return nil
	}
	for _, wanted := range c.query.APIVersions {
		if object.Group(wanted) == obj.GroupKind().Group && crd.Older(object.Version(obj.APIVersion()), object.Version(wanted)) {
			return fault.Refusedf("it is at %s, the step is written for %s, and only a cluster can convert it. "+
				"Bring it to that version first, by hand or in a step that sets .apiVersion; or list its version in the step",
				obj.APIVersion(), strings.Join(c.query.APIVersions, " or "))
		}
	}
	return nil
}

func (c *Collection) isKind(obj object.Object) bool {
	return obj.Kind() == c.query.Kind && slices.ContainsFunc(c.query.APIVersions, func(apiVersion string) bool {
		return object.Group(apiVersion) == object.Group(obj.APIVersion())
	})
}

// Walk implements store.Collection.
func (c *Collection) Walk(ctx context.Context, s store.Selection, visit kube.Visit) error {
	for _, r := range c.records {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		obj := r.Object
		if obj == nil || r.Refusal != nil {
			continue
		}
		c.warnOfMisspelling(r)
		if !c.isKind(obj) {
			continue
		}
		if !c.query.Selects(obj) {
			c.warnOfNoNamespace(r)
			continue
		}
		name, err := r.String(), c.checkVersion(obj)
		if slices.Contains(c.query.APIVersions, obj.APIVersion()) && s.Admits(kube.Item{Object: obj}) {
			err = visit(ctx, kube.Item{Object: obj})
		}
		r.Refusal = err
		if err := s.Tally.Absorb(name, err); err != nil {
			return err
		}
	}
	return nil
}

// Get implements store.Collection.
func (c *Collection) Get(_ context.Context, namespace, name string) (kube.Item, error) {
	found := c.find(namespace, name)
	if len(found) == 0 {
		return kube.Item{}, nil
	}
	if err := c.checkVersion(found[0].Object); err != nil {
		return kube.Item{}, fmt.Errorf("reading %s: %w", found[0], err)
	}
	return kube.Item{Object: found[0].Object}, nil
}

func (c *Collection) keyOf(apiVersion, namespace, name string) object.Key {
	if !c.Resource().Namespaced {
		namespace = ""
	}
	return object.Key{GroupKind: schema.GroupKind{Group: object.Group(apiVersion), Kind: c.query.Kind}, Namespace: namespace, Name: name}
}

func (c *Collection) find(namespace, name string) (found []*Record) {
	for _, apiVersion := range c.query.APIVersions {
		found = append(found, c.named[c.keyOf(apiVersion, namespace, name)]...)
	}
	return found
}
