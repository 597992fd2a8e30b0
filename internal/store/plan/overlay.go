package plan

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
)

// maxOverlayBytes caps what a plan remembers of its own writes.
const maxOverlayBytes = 96 << 20

// overlay holds what the steps of a plan would have written, so that later steps see it.
// The zero value is ready to use, and it is safe for concurrent use.
type overlay struct {
	creating sync.Mutex

	mu      sync.Mutex
	kinds   map[schema.GroupKind]map[object.Key]overlaid
	bytes   int
	dropped map[schema.GroupKind]bool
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
func (o *overlay) put(key object.Key, obj object.Object, created bool) {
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
func (o *overlay) putNew(key object.Key, obj object.Object) bool {
	o.creating.Lock()
	defer o.creating.Unlock()
	if entry, _ := o.get(key); entry.content != nil {
		return false
	}
	o.put(key, obj, true)
	return true
}

func (o *overlay) get(key object.Key) (overlaid, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry, ok := o.kinds[key.GroupKind][key]
	return entry, ok
}

// keys returns the keys of a kind whose entries pass a test, in order.
func (o *overlay) keys(kind schema.GroupKind, test func(overlaid) bool) []object.Key {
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
func (o *overlay) state(kind schema.GroupKind) (touched, incomplete bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.kinds[kind]) > 0, o.dropped[kind]
}

func isCreated(entry overlaid) bool { return entry.created && entry.content != nil }

func (o *overlay) has(key object.Key) bool {
	_, ok := o.get(key)
	return ok
}
