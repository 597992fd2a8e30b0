package store

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
)

// maxOverlayBytes caps what a plan remembers of its own writes.
const maxOverlayBytes = 96 << 20

// Overlay holds what the steps of a plan would have written, so that later steps see it.
// The zero value is ready to use, and it is safe for concurrent use.
type Overlay struct {
	creating sync.Mutex

	mu      sync.Mutex
	kinds   map[schema.GroupKind]map[object.Key]overlaid
	bytes   int
	dropped map[schema.GroupKind]bool
	retired map[string]bool
	trims   bool
}

type overlaid struct {
	// content is JSON, which takes far less memory than maps. It is nil for a deleted object.
	content []byte
	// created says that the cluster does not have this object.
	created bool
}

func (o overlaid) decode() object.Object {
	obj, _ := object.Decode(o.content)
	return obj
}

// put records an object, or with nil its deletion. Past the cap it records only that it could not.
func (o *Overlay) put(key object.Key, obj object.Object, created bool) {
	entry := overlaid{created: created}
	if obj != nil {
		entry.content = object.JSON(obj)
	}
	const overhead = 200
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kinds == nil {
		o.kinds, o.dropped = map[schema.GroupKind]map[object.Key]overlaid{}, map[schema.GroupKind]bool{}
	}
	growth := len(entry.content) + overhead
	if old, ok := o.kinds[key.GroupKind][key]; ok {
		growth -= len(old.content) + overhead
	}
	if o.bytes+growth > maxOverlayBytes {
		o.dropped[key.GroupKind] = true
		return
	}
	if o.kinds[key.GroupKind] == nil {
		o.kinds[key.GroupKind] = map[object.Key]overlaid{}
	}
	o.bytes += growth
	o.kinds[key.GroupKind][key] = entry
}

// putNew records a created object, unless another has just taken its name.
func (o *Overlay) putNew(key object.Key, obj object.Object) bool {
	o.creating.Lock()
	defer o.creating.Unlock()
	if entry, _ := o.get(key); entry.content != nil {
		return false
	}
	o.put(key, obj, true)
	return true
}

func (o *Overlay) get(key object.Key) (overlaid, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry, ok := o.kinds[key.GroupKind][key]
	return entry, ok
}

// keys returns the keys of a kind whose entries pass a test, in order.
func (o *Overlay) keys(kind schema.GroupKind, test func(overlaid) bool) []object.Key {
	o.mu.Lock()
	defer o.mu.Unlock()
	var keys []object.Key
	for key, entry := range o.kinds[kind] {
		if test(entry) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b object.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return keys
}

// state reports whether anything of a kind was written, and whether any of that was not kept.
func (o *Overlay) state(kind schema.GroupKind) (touched, incomplete bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.kinds[kind]) > 0, o.dropped[kind]
}

func isCreated(entry overlaid) bool { return entry.created && entry.content != nil }

// Gone records that an object would no longer exist.
func (o *Overlay) Gone(key object.Key) { o.put(key, nil, false) }

// Has reports whether an object was written.
func (o *Overlay) Has(key object.Key) bool {
	_, ok := o.get(key)
	return ok
}

// Lookup implements retire.Plan.
func (o *Overlay) Lookup(key object.Key) (object.Object, bool) {
	entry, ok := o.get(key)
	if entry.created {
		return nil, ok // Created counts it.
	}
	return entry.decode(), ok
}

// Created implements retire.Plan.
func (o *Overlay) Created(kind schema.GroupKind) int { return len(o.keys(kind, isCreated)) }

// Retire implements retire.Plan.
func (o *Overlay) Retire(crd string, trims bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.retired == nil {
		o.retired = map[string]bool{}
	}
	o.retired[crd], o.trims = true, o.trims || trims
}

// Trims reports whether the storedVersions of any CRD would be trimmed.
func (o *Overlay) Trims() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.trims
}

// Retired implements retire.Plan.
func (o *Overlay) Retired(crd string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.retired[crd]
}
