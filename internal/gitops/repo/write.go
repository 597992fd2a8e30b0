package repo

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// Drafts are the new contents of files, until Write.
type Drafts struct {
	Spool  *Spool
	list   []draft
	byPath map[string]int
}

type draft struct {
	name, path    string
	before, after Blob
}

// Put notes what a file holds, and is to hold.
func (d *Drafts) Put(name string, before, after []byte) {
	if d.byPath == nil {
		d.byPath = map[string]int{}
	}
	path := yamlfile.RealPath(name)
	d.byPath[path], d.list = len(d.list), append(d.list, draft{name, path, d.Spool.Put(before), d.Spool.Put(after)})
}

// Has reports whether the file at a real path is to change.
func (d *Drafts) Has(path string) bool {
	_, has := d.byPath[path]
	return has
}

// Read returns what the file at a real path will hold.
func (d *Drafts) Read(path string) ([]byte, error) {
	if i, has := d.byPath[path]; has {
		return d.Spool.Get(d.list[i].after), d.Spool.Err()
	}
	return os.ReadFile(path)
}

// Write replaces all of the files or none. Each keeps its mode, and a symbolic link keeps pointing at its file.
// Every new content is on disk before the first rename, so only a kill between two renames leaves some files
// old and some new. No file is ever half written.
func (d *Drafts) Write() error {
	var staged []string
	defer func() {
		for _, temporary := range staged {
			_ = os.Remove(temporary) // It is gone already if it was renamed.
		}
	}()
	for _, file := range d.list {
		temporary, err := stage(file.path, d.Spool.Get(file.after))
		if err != nil {
			return fault.Refusedf("%s: %w. Nothing was written. Make the file and its folder writable, with room to spare", file.name, fault.Cause(err))
		}
		staged = append(staged, temporary)
	}
	for _, file := range d.list {
		if now, err := os.ReadFile(file.path); err != nil || !bytes.Equal(now, d.Spool.Get(file.before)) {
			return fault.Join(d.Spool.Err(), fault.Retryf("%s changed after it was read. Nothing was written. Run the command again", file.name))
		}
	}
	if err := d.Spool.Err(); err != nil {
		return err
	}
	for i, file := range d.list {
		if err := os.Rename(staged[i], file.path); err != nil {
			return fault.Refusedf("%s: %w. %s", file.name, fault.Cause(err), d.restore(d.list[:i]))
		}
	}
	return nil
}

// restore puts back the files that were replaced, and says how that went.
func (d *Drafts) restore(files []draft) string {
	var left []string
	for _, file := range files {
		temporary, err := stage(file.path, d.Spool.Get(file.before))
		if err != nil || d.Spool.Err() != nil || os.Rename(temporary, file.path) != nil {
			_ = os.Remove(temporary) // There is none if it could not be staged.
			left = append(left, file.name)
		}
	}
	if len(left) > 0 {
		return fmt.Sprintf("These files are migrated and could not be put back: %q. Fix the cause and run the command again", left)
	}
	return "Nothing was written. Fix the cause and run the command again"
}

// stage writes data to a new file beside target, with target's mode and, where that is allowed, its owner.
func stage(target string, data []byte) (string, error) {
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(target), ".upgrade-*.tmp")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	keepOwner(file, info)
	if err = fault.Join(err, file.Chmod(info.Mode()), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}
