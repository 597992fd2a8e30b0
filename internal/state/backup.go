package state

import (
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Backup appends objects to a file, as they were before their first write. It is safe for concurrent use.
type Backup struct {
	file    *os.File
	regular bool

	mu sync.Mutex
	// saved holds the resourceVersion of each object that the file has. A second copy would be of a half-migrated one.
	// It is empty once that copy is retracted.
	saved map[object.Key]string
	home  Home
	// lead ends a line that the file was left in the middle of, where "---" would not begin a document.
	lead string
}

// OpenBackup opens a file that only its owner can read. home is that of the run, and may have no name.
func OpenBackup(path string, home Home) (*Backup, error) {
	const private = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, private)
	if err != nil {
		return nil, fault.Usagef("--backup: %w", err)
	}
	info, err := file.Stat()
	b := &Backup{file: file, regular: err == nil && info.Mode().IsRegular(), saved: map[object.Key]string{}, home: home}
	if b.regular && info.Mode().Perm() != private {
		if err := file.Chmod(private); err != nil {
			_ = file.Close()
			return nil, fault.Usagef("--backup: others could read the file, and that cannot be changed: %w", err)
		}
	}
	if b.regular && info.Size() > 0 && !endsLine(path, info.Size()) {
		b.lead = "\n"
	}
	return b, nil
}

// Close returns once the file is on disk.
func (b *Backup) Close() (err error) {
	if b.regular {
		err = b.file.Sync()
	}
	return fault.Join(err, b.file.Close())
}

func endsLine(path string, size int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var last [1]byte
	_, err = file.ReadAt(last[:], size-1)
	return err == nil && last[0] == '\n'
}

// Record saves the object that a Mutation is about to change or delete.
func (b *Backup) Record(m object.Mutation) error {
	if m.Before == nil || m.FollowUp {
		return nil
	}
	views, err := viewsOf(m)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	key := m.Before.Key()
	revision, isRepeat := b.saved[key]
	if revision != "" {
		return nil
	}
	first := note{UID: m.Before.UID(), ManagedFields: m.Before.ManagedFields(), IsRepeat: isRepeat, WasDeleted: m.After == nil}
	if m.Replacement != nil {
		first.Replacement = &Type{m.Replacement.APIVersion(), m.Replacement.Kind()}
	}
	if b.home.Name != "" {
		first.Set, first.SetNamespace = b.home.Name, b.home.Namespace
	}
	text := b.lead
	for i, view := range views {
		if view = view.Unassigned().Without(managedfields.Path); m.After == nil {
			view = Creatable(view)
		}
		if i > 0 {
			first = note{UID: first.UID}
		}
		first.Size = sizeOf(view)
		text += "---\n" + notePrefix + first.String() + "\n" + yamlfile.Render(view)
	}
	if _, err := b.file.WriteString(text); err != nil {
		return fault.Fatalf("it could not be backed up, so it was not changed: %w", err)
	}
	b.saved[key], b.lead = m.Before.ResourceVersion(), ""
	return nil
}

// viewsOf returns what together is all of an object. What a write drops or moves may show only at an older version.
func viewsOf(m object.Mutation) ([]object.Object, error) {
	if m.Views == nil {
		return []object.Object{m.Before}, nil
	}
	return m.Views()
}

// Retract is for a Mutation that did not land. The next try appends the newer content, which then wins.
func (b *Backup) Retract(m object.Mutation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if key := m.Before.Key(); m.Before != nil && !m.FollowUp && b.saved[key] == m.Before.ResourceVersion() {
		b.saved[key] = ""
	}
}

// Creatable leaves out what belongs to one life of an object: managedFields, and what the server assigns.
// A Job has its uid in its selector and labels too.
func Creatable(obj object.Object) object.Object {
	obj = obj.Unassigned().Without(managedfields.Path)
	if obj.GroupKind() != (schema.GroupKind{Group: "batch", Kind: "Job"}) || obj.Map("spec")["manualSelector"] == true {
		return obj
	}
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		obj = obj.Without(object.Keys("metadata", "labels", label)).Without(object.Keys("spec", "template", "metadata", "labels", label))
	}
	return obj.Without(object.Keys("spec", "selector"))
}
