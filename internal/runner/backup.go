package runner

import (
	"errors"
	"os"
	"sync"

	"github.com/upgrade/upgrade/internal/document"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/owners"
)

// backup appends objects to a file that kubectl can apply.
type backup struct {
	file *os.File

	mu sync.Mutex
	// saved holds uids. A second copy would be of a half-migrated object, and would win when the file is applied.
	saved map[string]bool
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
			return errors.Join(fault.Usagef("--backup: others could read the file, and that cannot be changed: %w", err), file.Close())
		}
	}
	r.backup = &backup{file: file, saved: map[string]bool{}}
	if regular && info.Size() > 0 && !endsLine(r.Backup, info.Size()) {
		r.backup.lead = "\n"
	}
	err = work()
	if regular {
		err = errors.Join(err, file.Sync())
	}
	return errors.Join(err, file.Close())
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

// save appends the views of one object.
func (b *backup) save(views ...object.Object) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.saved[views[0].UID()] {
		return nil
	}
	text := b.lead
	for _, view := range views {
		// An apply fails on a uid or a resourceVersion that is not the live one, and on managedFields.
		text += "---\n" + document.Render(view.Unassigned().Without(owners.Path))
	}
	if _, err := b.file.WriteString(text); err != nil {
		return fault.Fatal(fault.Refusedf("it could not be backed up, so it was not changed: %w", err))
	}
	b.saved[views[0].UID()], b.lead = true, ""
	return nil
}
