package runner

import (
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// backup appends objects to a file that kubectl can apply.
type backup struct {
	file *os.File

	mu sync.Mutex
	// saved holds a resourceVersion by uid. A second copy would be of a half-migrated object, and would win when
	// the file is applied.
	saved map[string]string
	// lead ends a line that the file was left in the middle of, where "---" would not begin a document.
	lead string
}

func (r *Runner) withBackup(work func() error) error {
	if r.Backup == "" {
		return work()
	}
	const private = 0o600
	file, err := os.OpenFile(r.Backup, os.O_WRONLY|os.O_CREATE|os.O_APPEND, private)
	if err != nil {
		return fault.Usagef("--backup: %w", err)
	}
	info, err := file.Stat()
	regular := err == nil && info.Mode().IsRegular()
	if regular && info.Mode().Perm() != private {
		if err := file.Chmod(private); err != nil {
			return fault.Join(fault.Usagef("--backup: others could read the file, and that cannot be changed: %w", err), file.Close())
		}
	}
	r.backup = &backup{file: file, saved: map[string]string{}}
	if regular && info.Size() > 0 && !endsLine(r.Backup, info.Size()) {
		r.backup.lead = "\n"
	}
	err = work()
	if regular {
		err = fault.Join(err, file.Sync())
	}
	return fault.Join(err, file.Close())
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

// Save implements guard.Backup.
func (b *backup) Save(views []object.Object, going bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, done := b.saved[views[0].UID()]; done {
		return nil
	}
	text := b.lead
	for _, view := range views {
		text += "---\n" + yamlfile.Render(applicable(view, going))
	}
	if _, err := b.file.WriteString(text); err != nil {
		return fault.Fatalf("it could not be backed up, so it was not changed: %w", err)
	}
	b.saved[views[0].UID()], b.lead = views[0].ResourceVersion(), ""
	return nil
}

// Retract implements guard.Backup. The next try appends the newer content, which then wins.
func (b *backup) Retract(obj object.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.saved[obj.UID()] == obj.ResourceVersion() {
		delete(b.saved, obj.UID())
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
