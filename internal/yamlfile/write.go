package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/upgrade/upgrade/internal/fault"
)

// Write replaces all of the files or none. Each keeps its mode, and a symbolic link keeps pointing at its file.
// Every new content is on disk before the first rename, so only a kill between two renames leaves some files
// old and some new. No file is ever half written.
func Write(files []Rewritten) error {
	var staged []string
	defer func() {
		for _, temporary := range staged {
			_ = os.Remove(temporary) // It is gone already if it was renamed.
		}
	}()
	for _, file := range files {
		temporary, err := stage(realPath(file.Before.Path), file.After.Data)
		if err != nil {
			return fault.Refusedf("%s: %w. Nothing was written. Make the file and its folder writable, with room to spare",
				file.Before.Path, cause(err))
		}
		staged = append(staged, temporary)
	}
	for _, file := range files {
		if now, err := os.ReadFile(file.Before.Path); err != nil || !bytes.Equal(now, file.Before.Data) {
			return fault.Retryf("%s changed after it was read. Nothing was written. Run the command again", file.Before.Path)
		}
	}
	for i, file := range files {
		if err := os.Rename(staged[i], realPath(file.Before.Path)); err != nil {
			return fault.Refusedf("%s: %w. %s", file.Before.Path, cause(err), restore(files[:i]))
		}
	}
	return nil
}

// restore puts back the files that were replaced, and says how that went.
func restore(files []Rewritten) string {
	var left []string
	for _, file := range files {
		target := realPath(file.Before.Path)
		temporary, err := stage(target, file.Before.Data)
		if err != nil || os.Rename(temporary, target) != nil {
			_ = os.Remove(temporary) // There is none if it could not be staged.
			left = append(left, file.Before.Path)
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

// cause leaves out the path that a system error names, which may be a temporary one.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return failed.Err
	}
	return err
}
