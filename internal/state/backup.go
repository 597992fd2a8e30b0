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
	// saved holds a resourceVersion by uid. A second copy would be of a half-migrated object, and would win when
	// the file is applied.
	saved map[string]string
	// lead ends a line that the file was left in the middle of, where "---" would not begin a document.
	lead string
}

// OpenBackup opens a file that only its owner can read.
func OpenBackup(path string) (*Backup, error) {
	const private = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, private)
	if err != nil {
		return nil, fault.Usagef("--backup: %w", err)
	}
	info, err := file.Stat()
	b := &Backup{file: file, regular: err == nil && info.Mode().IsRegular(), saved: map[string]string{}}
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
func (b *Backup) Record(m object.Mutation) (err error) {
	if m.Before == nil || m.FollowUp {
		return nil
	}
	// What a write drops or moves may show only at an older version, so that view comes first.
	views := []object.Object{m.Before}
	if m.Views != nil {
		if views, err = m.Views(); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, done := b.saved[views[0].UID()]; done {
		return nil
	}
	text := b.lead
	for _, view := range views {
		text += "---\n" + yamlfile.Render(applicable(view, m.After == nil))
	}
	if _, err := b.file.WriteString(text); err != nil {
		return fault.Fatalf("it could not be backed up, so it was not changed: %w", err)
	}
	b.saved[views[0].UID()], b.lead = views[0].ResourceVersion(), ""
	return nil
}

// Retract is for a Mutation that did not land. The next try appends the newer content, which then wins.
func (b *Backup) Retract(m object.Mutation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !m.FollowUp && b.saved[m.Before.UID()] == m.Before.ResourceVersion() {
		delete(b.saved, m.Before.UID())
	}
}

// applicable leaves out what an apply fails on: managedFields, and a uid or a resourceVersion that is not the live one.
// A Job has its uid in its selector and labels too, which must stay for as long as it does.
func applicable(obj object.Object, going bool) object.Object {
	obj = obj.Unassigned().Without(managedfields.Path)
	if !going || obj.GroupKind() != (schema.GroupKind{Group: "batch", Kind: "Job"}) || obj.Map("spec")["manualSelector"] == true {
		return obj
	}
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		obj = obj.Without(object.Keys("metadata", "labels", label)).Without(object.Keys("spec", "template", "metadata", "labels", label))
	}
	return obj.Without(object.Keys("spec", "selector"))
}
